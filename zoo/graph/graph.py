"""The Graph: named ops in the order that they run, with the shapes, parameters and cost that follow from them."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

from attrs import evolve, field, frozen

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.schema import not_empty, within
from zoo.graph import ops
from zoo.graph.ops import Op, Param, Shape, ShapeError

INPUT = "input"
T = TypeVar("T")

# What both frameworks accept as a layer's name.
_NAME = re.compile(r"[A-Za-z0-9]\w*(\.\w+)*", re.ASCII)


@frozen
class Node:
    name: str
    op: Op
    inputs: tuple[str, ...] = field(validator=not_empty)

    def shape(self, shapes: dict[str, Shape]) -> Shape:
        """The output shape, given those of all earlier nodes."""
        if self.name in shapes or not _NAME.fullmatch(self.name):
            raise ZooError(f"the layer name {self.name!r} must be unique, and made of letters, digits, _ and dots.")
        if missing := [name for name in self.inputs if name not in shapes]:
            raise ZooError(f"layer {self.name} reads {missing[0]!r}, which is not an earlier layer.")
        limits.check_layers(len(shapes))
        try:
            shape = self.op.shape(*(shapes[name] for name in self.inputs))
        except ShapeError as error:
            raise ShapeError(f"layer {self.name} {error}.") from None
        limits.check_numbers(math.prod(shape), f"the output of layer {self.name}")
        return shape


@frozen
class Graph:
    """`heads` are the layers whose width follows the class count. `features` are maps, one a stride, finest first."""

    input_shape: tuple[int, int, int] = field(validator=within(1))
    nodes: tuple[Node, ...] = field(repr=False)
    outputs: tuple[str, ...] = field(validator=not_empty)
    heads: tuple[str, ...] = ()
    features: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        shapes = self.shapes
        if missing := [name for name in (*self.outputs, *self.heads, *self.features) if name not in shapes]:
            raise ZooError(f"the graph marks {missing[0]!r}, which is not one of its layers.")
        if INPUT in self.outputs:
            raise ZooError("the graph has no layer between its input and its output.")
        limits.check_numbers(math.prod(self.input_shape), "the input")
        limits.check_numbers(sum(param.size for param in self.params.values()), "the model's weights")
        if len(self.params) < sum(map(len, self.layers.values())):
            raise ZooError("two tensors of the graph have one name. Rename a layer.")
        if not all(name != INPUT and isinstance(self[name].op, ops.Conv | ops.Dense) for name in self.heads):
            raise ZooError("a head must be a conv or a dense layer.")

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        shapes: dict[str, Shape] = {INPUT: self.input_shape}
        for node in self.nodes:
            shapes[node.name] = node.shape(shapes)
        return shapes

    @cached_property
    def layers(self) -> dict[str, dict[str, Param]]:
        """The nodes that have parameters, each with its parameters by role."""
        found = {node.name: node.op.params(self.shapes[node.inputs[0]]) for node in self.nodes}
        return {name: params for name, params in found.items() if params}

    @cached_property
    def params(self) -> dict[str, Param]:
        """Every tensor under its canonical name."""
        return {name: self.layers[layer][role] for layer in self.layers for role, name in self.tensors(layer).items()}

    def tensor(self, layer: str, role: str) -> str:
        """The canonical name."""
        return layer if isinstance(self[layer].op, ops.Bare) and role == "weight" else f"{layer}.{role}"

    def tensors(self, layer: str) -> dict[str, str]:
        """The canonical names of a node's tensors, by role."""
        return {role: self.tensor(layer, role) for role in self.layers.get(layer, ())}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {name: [] for name in self.shapes}
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    @cached_property
    def strides(self) -> dict[str, float]:
        """For each map, how many input rows one of its rows stands for."""
        strides = {INPUT: 1.0}
        for node in self.nodes:
            known = [strides[name] for name in node.inputs if name in strides]
            if known and len(self.shapes[node.name]) == 3:
                down = node.op.stride[0] if isinstance(node.op, ops.Window) else 1
                up = node.op.factor[0] if isinstance(node.op, ops.Upsample) else 1
                strides[node.name] = min(known) * down / up
        return strides

    @property
    def stem(self) -> tuple[str, ...]:
        """The convs that are the first layers with parameters to see the image."""
        raw = {INPUT}
        for node in self.nodes:
            if node.name not in self.layers and raw.issuperset(node.inputs):
                raw.add(node.name)
        return tuple(node.name for node in self.nodes if isinstance(node.op, ops.Conv) and node.inputs[0] in raw)

    @property
    def head_params(self) -> list[str]:
        return [name for head in self.heads for name in self.tensors(head).values()]

    @property
    def fixed_size(self) -> bool:
        """Whether a flatten or tokens tie the weights to the input's height and width."""
        ties = (node for node in self.nodes if isinstance(node.op, ops.Flatten | ops.ClassToken))
        return any(node.inputs[0] in self.strides for node in ties)

    @property
    def grids(self) -> dict[str, Shape]:
        """For each position embedding, the rows and columns of its patches."""
        names = (node.name for node in self.nodes if isinstance(node.op, ops.Position))
        return {name: self.shapes[self.patches(name)][1:] for name in names}

    def patches(self, tokens: str) -> str:
        """The map that these tokens were made from."""
        while not isinstance(self[tokens].op, ops.ClassToken):
            tokens = self[tokens].inputs[0]
        return self[tokens].inputs[0]

    def macs(self, name: str) -> int:
        """The multiply-accumulates of one node for one image. Only convs, dense layers and attention count."""
        if isinstance(self[name].op, ops.Attention):
            return 2 * self.shapes[name][0] * self.shapes[name][1] ** 2
        if not isinstance(self[name].op, ops.Conv | ops.Dense):
            return 0
        return self.layers[name]["weight"].size * math.prod(self.shapes[name][1:])

    def only_reader(self, name: str) -> Node | None:
        """The node that alone reads this conv or dense layer, if there is one."""
        if name == INPUT or name in self.outputs or not isinstance(self[name].op, ops.Conv | ops.Dense):
            return None
        return self.readers[name][0] if len(self.readers[name]) == 1 else None

    def norm_after(self, name: str) -> str | None:
        """The same, if it is a batch norm."""
        reader = self.only_reader(name)
        return reader.name if reader and isinstance(reader.op, ops.BatchNorm) else None

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These nodes and all that they depend on."""
        needed = set(names)
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
        return needed

    def ending_at(self, outputs: Iterable[str]) -> "Graph":
        """The graph with other outputs, less the nodes and marks that they do not need."""
        outputs = tuple(outputs)
        needed = self.ancestors(outputs)
        return evolve(
            self,
            nodes=tuple(node for node in self.nodes if node.name in needed),
            outputs=outputs,
            heads=tuple(name for name in self.heads if name in needed),
            features=tuple(name for name in self.features if name in needed),
        )

    def run(self, x: T, apply: Callable[[Node, list[T]], T]) -> list[T]:
        """Feed `x` through the nodes and return the outputs. Each value is dropped after its last use."""
        values = {INPUT: x}
        for node in self.nodes:
            values[node.name] = apply(node, [values[name] for name in node.inputs])
            for name in node.inputs:
                if self.readers[name][-1] is node and name not in self.outputs:
                    values.pop(name, None)
        return [values[name] for name in self.outputs]
