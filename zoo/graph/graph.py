"""The Graph: named ops in the order that they run, with the types, parameters and cost that follow from them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Reversible, Sequence
from functools import cached_property
from typing import Literal, TypeVar

from attrs import evolve, field, frozen

from zoo.base import limits
from zoo.base.arrays import Array, DataFormat, relayout
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.base.versions import added_field
from zoo.graph import ops
from zoo.graph.ops import Op, ShapeError
from zoo.graph.values import Param, Shape, ValueType, map_type

INPUT = "input"
T = TypeVar("T")

# What both frameworks accept as a layer's name.
_NAME = re.compile(r"[A-Za-z0-9]\w*(\.\w+)*", re.ASCII)


@frozen
class Node:
    """An op under a name, which is also the name of its value. `inputs` name the values that it reads.

    A node that `shares` uses the parameters of the layer of that name, and has none of its own. One that is `sized`
    holds numbers that an importer worked out from the input's size, or reads a node that does.
    """

    name: str
    op: Op
    inputs: tuple[str, ...] = field(validator=not_empty)
    shares: str = added_field(version=2, default="")
    sized: bool = added_field(version=2, default=False)

    @property
    def owner(self) -> str:
        """The layer that its parameters are named after. That one may have been cut off."""
        return self.shares or self.name

    @property
    def operands(self) -> tuple[str, ...]:
        """The inputs whose numbers it reads."""
        return self.inputs[:-1] if self.op.MEASURES_LAST_INPUT else self.inputs

    def output(self, earlier: Mapping[str, ValueType]) -> ValueType:
        """The type of its value, given those of all earlier nodes."""
        if self.name in earlier or not _NAME.fullmatch(self.name):
            raise ZooError(f"the layer name {self.name!r} must be unique, and made of letters, digits, _ and dots.")
        if missing := [name for name in self.inputs if name not in earlier]:
            raise ZooError(f"layer {self.name} reads {missing[0]!r}, which is not an earlier layer.")
        limits.check_layers(len(earlier))
        try:
            output = self.op.output(*(earlier[name] for name in self.inputs))
        except ShapeError as error:
            raise ShapeError(f"layer {self.name} {error}.") from None
        limits.check_numbers(math.prod(output.shape), f"the output of layer {self.name}")
        return output

    def tensor(self, role: str) -> str:
        """The canonical name of one of its parameters."""
        if isinstance(self.op, ops.Bare) and role == "weight":
            return self.owner
        return f"{self.owner}.{self.op.TENSOR_NAMES.get(role, role)}"


def find_ancestors(nodes: Reversible[Node], names: Iterable[str]) -> set[str]:
    """`Graph.ancestors`, for nodes in their order that need not make a Graph yet."""
    needed = set(names)
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(node.inputs)
    return needed


@frozen
class Graph:
    """A network from one image to its outputs.

    `outputs`, `heads` and `features` name nodes. Heads are the layers whose width follows the class count. Features
    are maps, one a stage, finest first. `output_names` are what users call the outputs, where a model's author chose
    names; `ModelSpec.output_names` fills in the usual ones.
    """

    input_shape: tuple[int, int, int] = field(validator=within(1))
    nodes: tuple[Node, ...] = field(repr=False)
    outputs: tuple[str, ...] = field(validator=not_empty)
    heads: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    output_names: tuple[str, ...] = added_field(version=2, default=())

    def __attrs_post_init__(self) -> None:
        types = self.types  # which checks each node
        if missing := [name for name in (*self.outputs, *self.heads, *self.features) if name not in types]:
            raise ZooError(f"the graph marks {missing[0]!r}, which is not one of its layers.")
        if INPUT in self.outputs:
            raise ZooError("the graph has no layer between its input and its output.")
        limits.check_numbers(math.prod(self.input_shape), "the input")
        limits.check_numbers(sum(param.size for param in self.params.values()), "the model's weights")
        self._check_owners()
        if not all(map(self.has_kernel, self.heads)):
            raise ZooError("a head must be a conv or a dense layer.")
        if self.output_names:
            self._check_output_names()

    def _check_owners(self) -> None:
        by_owner: dict[str, dict[str, Param]] = {}
        for node in self.nodes:
            params = self.layers.get(node.name, {})
            if by_owner.setdefault(node.owner, params) != params or not _NAME.fullmatch(node.owner):
                raise ZooError(f"layer {node.name} cannot share the weights of {node.owner!r}, which has others.")
        if len(self.params) < sum(map(len, by_owner.values())):
            raise ZooError("two tensors of the graph have one name. Rename a layer.")

    def _check_output_names(self) -> None:
        usable = {name for name in self.output_names if _NAME.fullmatch(name) and name != INPUT}
        if not len(usable) == len(self.output_names) == len(self.outputs):
            raise ZooError(
                f"each of the {len(self.outputs)} outputs needs a name of its own, made of letters, digits, _ and "
                f"dots, and other than {INPUT!r}."
            )

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def types(self) -> dict[str, ValueType]:
        """The type of every value, the input's too."""
        types = {INPUT: map_type(*self.input_shape)}
        for node in self.nodes:
            types[node.name] = node.output(types)
        return types

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {name: value.shape for name, value in self.types.items()}

    @cached_property
    def output_types(self) -> tuple[ValueType, ...]:
        return tuple(self.types[name] for name in self.outputs)

    def input_type(self, name: str) -> ValueType:
        """The type of a node's first input."""
        return self.types[self[name].inputs[0]]

    @cached_property
    def layers(self) -> dict[str, dict[str, Param]]:
        """The nodes that have parameters, each with its parameters by role."""
        by_node = {node.name: node.op.params(self.input_type(node.name)) for node in self.nodes}
        return {name: params for name, params in by_node.items() if params}

    @cached_property
    def params(self) -> dict[str, Param]:
        """Every parameter under its canonical name."""
        return {
            self.tensor(layer, role): param for layer, params in self.layers.items() for role, param in params.items()
        }

    def tensor(self, layer: str, role: str) -> str:
        """The canonical name of a layer's parameter."""
        return self[layer].tensor(role)

    def tensors(self, layer: str) -> dict[str, str]:
        """The canonical names of a node's parameters, by role."""
        return {role: self.tensor(layer, role) for role in self.layers.get(layer, ())}

    def has_kernel(self, name: str) -> bool:
        """Whether this is a conv or a dense layer."""
        return any(param.is_kernel for param in self.layers.get(name, {}).values())

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        """The nodes that read each value, in order."""
        readers: dict[str, list[Node]] = {name: [] for name in self.types}
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    @cached_property
    def strides(self) -> dict[str, float]:
        """For each map that follows the image's size, how many of the image's rows one of its rows stands for."""
        strides = {INPUT: 1.0}
        for node in self.nodes:
            input_strides = [strides[name] for name in node.inputs if name in strides]
            if input_strides and self.types[node.name].kind == "map":
                strides[node.name] = node.op.output_stride(min(input_strides))
        return strides

    @property
    def unlearnt(self) -> set[str]:
        """The input, and the values that follow from it without any parameters."""
        unlearnt = {INPUT}
        for node in self.nodes:
            if node.name not in self.layers and unlearnt.issuperset(node.inputs):
                unlearnt.add(node.name)
        return unlearnt

    @property
    def stem(self) -> tuple[str, ...]:
        """The convs that are the first layers with parameters to see the image."""
        unlearnt = self.unlearnt
        return tuple(node.name for node in self.nodes if isinstance(node.op, ops.Conv) and node.inputs[0] in unlearnt)

    @property
    def head_params(self) -> list[str]:
        """Those of the heads, and of the norms and scales that follow them."""
        layers = dict.fromkeys(self.heads)
        for node in self.nodes:
            if not self.has_kernel(node.name) and all(name in layers for name in node.inputs):
                layers[node.name] = None
        return [name for layer in layers for name in self.tensors(layer).values()]

    @cached_property
    def fixed_size(self) -> bool:
        """Whether the weights or the layers are tied to the input's height and width."""
        return any(node.sized or (node.op.FIXES_INPUT_SIZE and node.inputs[0] in self.strides) for node in self.nodes)

    @cached_property
    def widest_conv(self) -> float:
        """The most rows of the image between the outer taps of one conv."""
        on_image = [node for node in self.nodes if math.isfinite(self.strides.get(node.inputs[0], math.inf))]
        convs = [(node.op, node.inputs[0]) for node in on_image if isinstance(node.op, ops.Conv)]
        return max(((conv.span[0] - 1) * self.strides[source] for conv, source in convs), default=0)

    @property
    def grids(self) -> dict[str, Shape]:
        """For each position embedding, the rows and columns of its patches."""
        embeddings = [node.name for node in self.nodes if isinstance(node.op, ops.Position)]
        return {name: self.shapes[self.patches(name)][1:] for name in embeddings}

    def patches(self, tokens: str) -> str:
        """The map that these tokens were made from."""
        name = tokens
        while self.types[name].kind != "map":
            name = self[name].inputs[0]
        return name

    def macs(self, name: str) -> int:
        """The multiply-accumulates of one node for one image."""
        first, *others = (self.types[source] for source in self[name].inputs)
        return self[name].op.macs(first, self.types[name], *others)

    def only_reader(self, name: str) -> Node | None:
        """The node that alone reads this conv or dense layer, if there is one."""
        if name in self.outputs or not self.has_kernel(name) or len(self.readers[name]) != 1:
            return None
        return self.readers[name][0]

    def norm_after(self, name: str) -> str | None:
        """The batch norm that alone reads this conv or dense layer, if there is one."""
        reader = self.only_reader(name)
        return reader.name if reader and isinstance(reader.op, ops.BatchNorm) else None

    def _last_computation(self, output: int) -> Node:
        """The node that gives an output its numbers. Any after it only reshape them, or act in training."""
        node = self[self.outputs[output]]
        while isinstance(node.op, ops.Dropout | ops.Flatten | ops.Expand | ops.GlobalPool):
            if node.inputs[0] == INPUT or not self.input_type(node.name).is_one_place:
                break
            node = self[node.inputs[0]]
        return node

    def last_activation(self, output: int = 0) -> ops.Function | None:
        """The activation that an output ends in, if any."""
        op = self._last_computation(output).op
        return op.function if isinstance(op, ops.Activation) else None

    def link_function(self, output: int = 0) -> Literal["softmax", "sigmoid"] | None:
        """What turns an output's logits into probabilities, where the graph does that itself."""
        function = self.last_activation(output)
        return function if function == "softmax" or function == "sigmoid" else None

    def logits(self, output: int = 0) -> str:
        """An output's value before its link function, if it has one."""
        return self._last_computation(output).inputs[0] if self.link_function(output) else self.outputs[output]

    def without_ending(self) -> "Graph":
        """A graph of one output, less the activation or the rescaling that it ends in."""
        last = self._last_computation(0)
        is_ending = isinstance(last.op, ops.Activation | ops.Softmax | ops.Rescale)
        return self.ending_at(last.inputs) if is_ending else self

    def relayout_outputs(self, outputs: Sequence[Array], source: DataFormat, target: DataFormat) -> list[Array]:
        """A batch of each output, with the maps among them in another layout."""
        return [
            relayout(batch, source, target) if value.kind == "map" else batch
            for batch, value in zip(outputs, self.output_types, strict=True)
        ]

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These nodes and all that they depend on."""
        return find_ancestors(self.nodes, names)

    def ending_at(self, outputs: Iterable[str]) -> "Graph":
        """The graph with other outputs, less the nodes and marks that they do not need, and the old outputs' names."""
        outputs = tuple(outputs)
        needed = self.ancestors(outputs)
        return Graph(
            self.input_shape,
            nodes=tuple(node for node in self.nodes if node.name in needed),
            outputs=outputs,
            heads=tuple(name for name in self.heads if name in needed),
            features=tuple(name for name in self.features if name in needed),
        )

    def unused_name(self, name: str) -> str:
        """For a new node: this name, or one like it where an imported model has it already."""
        while name in self.types:
            name += "_"
        return name

    def followed_by(self, node: Node) -> "Graph":
        """The graph with one more node, which is its only output."""
        return evolve(self, nodes=(*self.nodes, node), outputs=(node.name,), output_names=())

    def run(self, x: T, apply: Callable[[Node, list[T]], T]) -> list[T]:
        """Feed `x` through the nodes and return the outputs. Each value is dropped after its last use."""
        values = {INPUT: x}
        for node in self.nodes:
            values[node.name] = apply(node, [values[name] for name in node.inputs])
            for name in node.inputs:
                if self.readers[name][-1] is node and name not in self.outputs:
                    values.pop(name, None)
        return [values[name] for name in self.outputs]
