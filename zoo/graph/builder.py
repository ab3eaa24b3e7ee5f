"""The Builder, with which a family writes its Graph layer by layer."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from attrs import evolve, frozen

from zoo.base import schema
from zoo.graph import marks, ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.ops import Init, Op, Padding, Pair, Shape


@frozen
class Value:
    """The output of a layer."""

    name: str
    shape: Shape

    @property
    def channels(self) -> int:
        return self.shape[0]


def pair(value: int | Sequence[int]) -> Pair:
    height, width = value if isinstance(value, Sequence) else (value, value)
    return height, width


def _padding(value: int | Padding) -> Padding:
    return (value, value, value, value) if isinstance(value, int) else value


class Builder:
    """Collects layers, starting from `input`. Layers with weights take a name; the others are named for you.

    `epsilon` and `momentum` hold for every batch norm. `same_padding` makes SAME the default of every conv.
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
        self._shapes: dict[str, Shape] = {INPUT: self._input_shape}
        self._nodes: list[Node] = []
        self._scopes: list[str] = []
        self.input = Value(INPUT, self._input_shape)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Put `name` and a dot before the names of the layers made inside."""
        self._scopes.append(name)
        try:
            yield
        finally:
            self._scopes.pop()

    def apply(self, op: Op, *inputs: Value, name: str | None = None) -> Value:
        """Add any op. Raises ZooError if the name is taken or the shapes do not fit."""
        op = schema.structure(schema.unstructure(op), type(op), f"layer {self._scoped(name or type(op).__name__)}")
        if name is None:
            kind = op.function if isinstance(op, ops.Activation) else type(op).__name__.lower()
            names = itertools.chain([kind], (f"{kind}_{count}" for count in itertools.count(1)))
            name = next(name for name in names if self._scoped(name) not in self._shapes)
        node = Node(self._scoped(name), op, tuple(value.name for value in inputs))
        self._shapes[node.name] = node.shape(self._shapes)
        self._nodes.append(node)
        return Value(node.name, self._shapes[node.name])

    def node(self, value: Value) -> Node | None:
        """The layer that made a value; None for the input."""
        return next((node for node in reversed(self._nodes) if node.name == value.name), None)

    def include(self, graph: Graph, x: Value) -> list[Value]:
        """Add all the layers of another graph, reading `x`, and return its outputs."""
        return graph.run(x, lambda node, inputs: self.apply(node.op, *inputs, name=node.name))

    def finish(self, *outputs: Value, features: Sequence[Value] | None = None) -> Graph:
        """The Graph, with its heads marked. The feature maps are the last at each stride, of the trunk or as given."""
        names = tuple(value.name for value in outputs)
        graph = Graph(self._input_shape, tuple(self._nodes), names).ending_at(names)
        graph = evolve(graph, heads=marks.find_heads(graph))
        given = {graph.strides.get(value.name): value.name for value in features or ()}
        return evolve(graph, features=marks.find_features(graph) if features is None else tuple(given.values()))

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
        init: Init = ops.HE_NORMAL,
    ) -> Value:
        """A convolution. The default padding is half the window on every side."""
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

    def dense(self, name: str, x: Value, units: int, *, bias: bool = True, init: Init = ops.UNIFORM) -> Value:
        return self.apply(ops.Dense(units, bias, init), x, name=name)

    def batch_norm(self, name: str, x: Value, *, init: Init = ops.ONES) -> Value:
        return self.apply(evolve(self._batch_norm, init=init), x, name=name)

    def layer_norm(self, name: str, x: Value, epsilon: float = 1e-6) -> Value:
        return self.apply(ops.LayerNorm(epsilon), x, name=name)

    def activation(self, x: Value, function: ops.Function, slope: float = 0.0) -> Value:
        return self.apply(ops.Activation(function, slope), x)

    def relu(self, x: Value) -> Value:
        return self.activation(x, "relu")

    def max_pool(self, x: Value, kernel: int, stride: int, padding: int | Padding = 0) -> Value:
        return self.apply(ops.MaxPool(kernel=pair(kernel), stride=pair(stride), padding=_padding(padding)), x)

    def avg_pool(self, x: Value, kernel: int, stride: int, padding: int | Padding = 0) -> Value:
        """An average over each window, leaving out the padding."""
        return self.apply(ops.AvgPool(kernel=pair(kernel), stride=pair(stride), padding=_padding(padding)), x)

    def global_pool(self, x: Value, kind: Literal["average", "max"] = "average") -> Value:
        return self.apply(ops.GlobalPool(kind), x)

    def upsample(self, x: Value, factor: int) -> Value:
        return self.apply(ops.Upsample(pair(factor)), x)

    def dropout(self, x: Value, rate: float) -> Value:
        return self.apply(ops.Dropout(rate), x) if rate else x

    def drop_path(self, x: Value, rate: float) -> Value:
        """Stochastic depth: in training, this share of the examples loses all of `x`."""
        return self.apply(ops.Dropout(rate, whole=True), x) if rate else x

    def expand(self, x: Value) -> Value:
        """A vector as a 1x1 map."""
        return self.apply(ops.Expand(), x)

    def multiply(self, *values: Value) -> Value:
        return self.apply(ops.Multiply(), *values)

    def flatten(self, x: Value) -> Value:
        return self.apply(ops.Flatten(), x)

    def add(self, *values: Value) -> Value:
        return self.apply(ops.Add(), *values)

    def concat(self, *values: Value) -> Value:
        return self.apply(ops.Concat(), *values)

    def _scoped(self, name: str) -> str:
        return ".".join([*self._scopes, name])
