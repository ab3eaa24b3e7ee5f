"""A graph whose ops each see few axes, because the kernels of TensorFlow, LiteRT and Paddle have limits of rank.

Axes that an op treats alike are merged before it and split again after it. Each layer keeps its name and its weights.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from attrs import evolve

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.values import Shape, ValueType

MOST_AXES = 4  # besides the batch


def with_few_axes(graph: Graph) -> Graph:
    """The same outputs from a graph in which only a Reshape reads a value of more than MOST_AXES."""
    if all(len(shape) <= MOST_AXES for shape in graph.shapes.values()):
        return graph
    draft = _Draft(graph)
    for node in graph.nodes:
        draft.add(node)
    outputs = tuple(draft.values[name] for name in graph.outputs)
    merged = evolve(graph, nodes=tuple(draft.nodes.values()), outputs=outputs)
    needed = merged.ancestors((*merged.outputs, *merged.features, *merged.layers))
    return evolve(merged, nodes=tuple(node for node in merged.nodes if node.name in needed))


class _Draft:
    def __init__(self, graph: Graph) -> None:
        self.nodes: dict[str, Node] = {}
        self.values = {INPUT: INPUT}  # what stands for each value of the old graph
        self._graph = graph
        self._types: dict[str, ValueType] = {INPUT: graph.types[INPUT]}
        self._node = graph.nodes[0]  # the one that is being replaced

    def add(self, node: Node) -> None:
        self._node = node
        inputs = [self.values[name] for name in node.inputs]
        if isinstance(node.op, ops.Table):
            value = self._keep(node.op, INPUT)
            if len(node.op.shape) > MOST_AXES:
                value = self._reshape(value, node.op.shape)
        elif isinstance(node.op, ops.Reshape) or len(self._shape(inputs[0])) <= MOST_AXES:
            value = self._keep(node.op, *inputs)
        else:
            value = self._reshape(self._merged(node.op, inputs), self._graph.shapes[node.name])
        self.values[node.name] = value

    def _merged(self, op: ops.Op, inputs: list[str]) -> str:
        """The op's numbers in their right order, but in any shape."""
        x = inputs[0]
        shape = self._shape(x)
        match op:
            case ops.Transpose():
                return self._transpose(x, op.axes)
            case ops.Elementwise():
                return self._keep(op, *self._align(inputs, own_axes=0))
            case ops.MatMul():
                return self._keep(op, *self._align(inputs, own_axes=2))
            case ops.Reduce():
                return self._reduce(x, op)
            case ops.Concat() | ops.Slice() | ops.Take() | ops.Softmax():
                return self._keep(evolve(op, axis=1), *(self._around(name, op.axis) for name in inputs))
        return self._keep(op, self._reshape(x, (math.prod(shape[:-1]), shape[-1])))

    def _reduce(self, x: str, op: ops.Reduce) -> str:
        shape = list(self._shape(x))
        for axis in op.axes:
            x = self._helper(evolve(op, axes=(1,)), self._reshape(x, _three_axes(shape, axis)))
            shape[axis] = 1
        return x

    def _transpose(self, x: str, axes: Sequence[int]) -> str:
        """Bring one run of neighbouring axes after another to its place."""
        shape = self._shape(x)
        wanted = [axis for axis in axes if shape[axis] > 1]
        waiting = sorted(wanted)
        placed = 1  # the length of the axes that have their place
        while waiting:
            start = stop = waiting.index(wanted[0])
            while stop < len(waiting) and waiting[stop] == wanted[stop - start]:
                stop += 1
            parts = waiting[:start], waiting[start:stop], waiting[stop:]
            skipped, run, rest = (math.prod(shape[axis] for axis in part) for part in parts)
            if start:
                x = self._helper(ops.Transpose((0, 2, 1, 3)), self._reshape(x, (placed, skipped, run, rest)))
            placed *= run
            wanted = wanted[stop - start :]
            del waiting[start:stop]
        return x

    def _align(self, inputs: list[str], own_axes: int) -> list[str]:
        """Merge the axes along which the same inputs are broadcast. The last `own_axes` stay as they are."""
        while True:
            shapes = [self._shape(name) for name in inputs]
            count = len(shapes[0]) - own_axes
            runs = _broadcast_runs(shape[:count] for shape in shapes)
            if len(runs) + own_axes <= MOST_AXES:
                break
            lengths = [max(column) for column in zip(*shapes, strict=True)]
            broadcast = [axis for run in runs for axis in run if any(shape[axis] == 1 for shape in shapes)]
            shortest = min(broadcast, key=lengths.__getitem__)
            inputs = [self._repeat(name, shortest, lengths[shortest]) for name in inputs]
        merged = []
        for name, shape in zip(inputs, shapes, strict=True):
            leading = [math.prod(shape[axis] for axis in run) for run in runs]
            merged.append(self._reshape(name, (*(leading or [1]), *shape[count:])))
        return merged

    def _repeat(self, x: str, axis: int, length: int) -> str:
        value = self._types[x]
        if value.shape[axis] == length:
            return x
        repeated = self._helper(ops.Take(1, (0,) * length), self._around(x, axis))
        return self._reshape(repeated, value.with_length(axis, length).shape)

    def _around(self, x: str, axis: int) -> str:
        return self._reshape(x, _three_axes(self._shape(x), axis))

    def _reshape(self, x: str, shape: Shape) -> str:
        return self._helper(ops.Reshape(shape), x)

    def _shape(self, name: str) -> Shape:
        return self._types[name].shape

    def _keep(self, op: ops.Op, *inputs: str) -> str:
        return self._append(evolve(self._node, op=op, inputs=inputs))

    def _helper(self, op: ops.Op, x: str) -> str:
        names = (f"{self._node.name}_step{number}" for number in itertools.count())
        name = next(name for name in names if name not in self._types and name not in self._graph.types)
        return self._append(Node(name, op, (x,), sized=self._node.sized))

    def _append(self, node: Node) -> str:
        source = self.nodes.get(node.inputs[0])
        if isinstance(node.op, ops.Reshape) and source and isinstance(source.op, ops.Reshape):
            node = evolve(node, inputs=source.inputs)
        self._types[node.name] = node.op.output(*(self._types[name] for name in node.inputs))
        self.nodes[node.name] = node
        return node.name


def _three_axes(shape: Sequence[int], axis: int) -> Shape:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _broadcast_runs(shapes: Iterable[Shape]) -> list[list[int]]:
    """The axes, in runs along which the same shapes have length 1. Those that are 1 in every shape are left out."""
    ones = [[length == 1 for length in column] for column in zip(*shapes, strict=True)]
    axes = [axis for axis, column in enumerate(ones) if not all(column)]
    return [list(run) for _, run in itertools.groupby(axes, ones.__getitem__)]
