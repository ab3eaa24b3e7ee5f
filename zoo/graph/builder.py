"""The Builder, with which a family writes its Graph layer by layer."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from attrs import evolve, frozen

from zoo.base import schema
from zoo.graph import marks, ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.ops import Op, Padding, Pair
from zoo.graph.values import HE_NORMAL, ONES, UNIFORM, Init, ValueType, map_type


@frozen
class Value(ValueType):
    """The output of a layer, as the Builder hands it out: its `name`, `kind`, `shape` and `channels`."""

    name: str


def pair(value: int | Sequence[int]) -> Pair:
    height, width = value if isinstance(value, Sequence) else (value, value)
    return height, width


def _padding(value: int | Padding) -> Padding:
    return (value, value, value, value) if isinstance(value, int) else value


class Builder:
    """Collects the layers of a model, starting from its `input`.

    Each method takes values, adds one layer and returns its value. Layers with weights take a name, and the others
    are named for you. A value is a map (channels, height, width), tokens (channels, length) or a vector (channels,).
    A method raises ZooError for a name that is taken, or a value of the wrong kind or shape.

    Args:
        input_size: The input's side, or its (height, width).
        in_channels: The input's channels.
        epsilon: That of every batch norm.
        momentum: That of every batch norm: the share of the old statistics that a step keeps.
        same_padding: Whether convs pad as TensorFlow's SAME unless told otherwise.

    Example:
        >>> g = zoo.Builder(input_size=32)
        >>> x = g.relu(g.batch_norm("bn", g.conv("conv", g.input, 8, 3, stride=2)))
        >>> x.shape
        (8, 16, 16)
        >>> spec = zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(x), 10)))
    """

    def __init__(
        self,
        input_size: int | Pair = 224,
        in_channels: int = 3,
        *,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        same_padding: bool = False,
    ) -> None:
        self._same_padding = same_padding
        self._batch_norm = ops.BatchNorm(epsilon, momentum)
        self._input_shape = (in_channels, *pair(input_size))
        self._types = {INPUT: map_type(*self._input_shape)}
        self._nodes: list[Node] = []
        self._scopes: list[str] = []
        self.input = self._value(INPUT)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Put `name` and a dot before the names of the layers made inside, as in `with g.scope("layer1"):`."""
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def apply(self, op: Op, *inputs: Value, name: str | None = None) -> Value:
        """Add any op."""
        where = f"layer {self._scoped(name or type(op).__name__)}"
        checked = schema.structure(schema.unstructure(op), type(op), where)
        name = self._free_name(checked) if name is None else self._scoped(name)
        node = Node(name, checked, tuple(value.name for value in inputs))
        self._types[name] = node.output(self._types)
        self._nodes.append(node)
        return self._value(name)

    def node(self, value: Value) -> Node | None:
        """The layer that made a value; None for the input."""
        return next((node for node in reversed(self._nodes) if node.name == value.name), None)

    def include(self, graph: Graph, x: Value) -> list[Value]:
        """Add all the layers of another graph, reading `x`, and return its outputs."""
        return graph.run(x, lambda node, inputs: self.apply(node.op, *inputs, name=node.name))

    def finish(self, *outputs: Value, features: Sequence[Value] | None = None) -> Graph:
        """The Graph that computes these outputs, for a `ModelSpec`.

        Args:
            outputs: The model's outputs. The last conv or dense layer of each is its head.
            features: The maps for `features_only`, of which the last at each stride is kept. By default they are
                found: at each stride, the last map through which all of the computation passes.
        """
        names = tuple(value.name for value in outputs)
        graph = Graph(self._input_shape, tuple(self._nodes), names).ending_at(names)
        graph = evolve(graph, heads=marks.find_heads(graph))
        if features is None:
            return evolve(graph, features=marks.find_features(graph))
        by_stride = {graph.strides.get(value.name): value.name for value in features}
        return evolve(graph, features=tuple(by_stride.values()))

    def conv(
        self,
        name: str,
        x: Value,
        filters: int,
        kernel: int,
        stride: int = 1,
        *,
        padding: int | Padding | None = None,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
        init: Init = HE_NORMAL,
    ) -> Value:
        """A convolution of a map, with the tensors `name.weight` and perhaps `name.bias`.

        Args:
            name: The layer's name.
            x: The map.
            filters: The channels of the result.
            kernel: The window's side.
            stride: The window's step.
            padding: A number for every side, (top, bottom, left, right), or "same". The default is half the window.
            dilation: The step between the window's taps. It excludes a stride.
            groups: The parts into which the channels and filters are split. `x.channels` makes it depthwise.
            bias: Whether it has one.
            init: How the kernel starts.
        """
        if padding is None:
            padding = "same" if self._same_padding else kernel // 2 * dilation
        op = ops.Conv(
            filters=filters,
            kernel=pair(kernel),
            stride=pair(stride),
            padding=_padding(padding),
            dilation=pair(dilation),
            groups=groups,
            bias=bias,
            init=init,
        )
        return self.apply(op, x, name=name)

    def dense(self, name: str, x: Value, units: int, *, bias: bool = True, init: Init = UNIFORM) -> Value:
        """A dense layer from the channels of `x` to `units`, at each place of a map too.

        `bias` says whether it has one, and `init` how its kernel starts.
        """
        return self.apply(ops.Dense(units, bias, init), x, name=name)

    def batch_norm(self, name: str, x: Value, *, init: Init = ONES) -> Value:
        """A batch norm of a map or a vector. `init` is how its scale starts."""
        return self.apply(evolve(self._batch_norm, init=init), x, name=name)

    def layer_norm(self, name: str, x: Value, epsilon: float = 1e-6) -> Value:
        """A layer norm over the channels alone, at each place of a map too."""
        return self.apply(ops.LayerNorm(epsilon), x, name=name)

    def activation(self, x: Value, function: ops.Function, slope: float = 0.0) -> Value:
        """An activation `function` by name, such as "gelu", "silu" or "softmax". `slope` is that of "leaky_relu"."""
        return self.apply(ops.Activation(function, slope), x)

    def relu(self, x: Value) -> Value:
        """max(x, 0)."""
        return self.activation(x, "relu")

    def max_pool(self, x: Value, kernel: int, stride: int, padding: int | Padding = 0) -> Value:
        """The maximum over each window of a map. `kernel`, `stride` and `padding` are as for `conv`."""
        return self.apply(ops.MaxPool(kernel=pair(kernel), stride=pair(stride), padding=_padding(padding)), x)

    def avg_pool(self, x: Value, kernel: int, stride: int, padding: int | Padding = 0) -> Value:
        """The average over each window of a map. `kernel` and `stride` are as for `conv`.

        `padding` is 0 or that of "same", and is left out of the average.
        """
        return self.apply(ops.AvgPool(kernel=pair(kernel), stride=pair(stride), padding=_padding(padding)), x)

    def global_pool(self, x: Value, kind: Literal["average", "max"] = "average") -> Value:
        """A map to a vector, by the `kind` "average" or "max" of each channel."""
        return self.apply(ops.GlobalPool(kind), x)

    def upsample(self, x: Value, factor: int) -> Value:
        """A map with each pixel repeated `factor` times, across and down."""
        return self.apply(ops.Upsample(pair(factor)), x)

    def dropout(self, x: Value, rate: float) -> Value:
        """In training, the share `rate` of the numbers is zeroed and the others are scaled up. 0 adds no layer."""
        return self.apply(ops.Dropout(rate), x) if rate else x

    def drop_path(self, x: Value, rate: float) -> Value:
        """Stochastic depth: in training, the share `rate` of the examples loses all of `x`. 0 adds no layer."""
        return self.apply(ops.Dropout(rate, whole=True), x) if rate else x

    def expand(self, x: Value) -> Value:
        """A vector as a 1x1 map."""
        return self.apply(ops.Expand(), x)

    def multiply(self, *values: Value) -> Value:
        """The product of two or more values of one kind. Axes of length 1 are broadcast."""
        return self.apply(ops.Multiply(), *values)

    def flatten(self, x: Value) -> Value:
        """A map as a vector, in channel, height, width order. It ties the weights after it to the input's size."""
        return self.apply(ops.Flatten(), x)

    def add(self, *values: Value) -> Value:
        """The sum of two or more values of one kind. Axes of length 1 are broadcast."""
        return self.apply(ops.Add(), *values)

    def concat(self, *values: Value) -> Value:
        """Two or more maps of one size, or vectors, joined along the channels."""
        return self.apply(ops.Concat(), *values)

    def _value(self, name: str) -> Value:
        return Value(self._types[name].kind, self._types[name].shape, name)

    def _scoped(self, name: str) -> str:
        return ".".join([*self._scopes, name])

    def _free_name(self, op: Op) -> str:
        """relu, relu_1, relu_2 and so on, within the scope."""
        word = op.function if isinstance(op, ops.Activation) else type(op).__name__.lower()
        candidates = itertools.chain([word], (f"{word}_{count}" for count in itertools.count(1)))
        return next(name for name in map(self._scoped, candidates) if name not in self._types)
