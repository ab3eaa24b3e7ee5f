"""The tail of a Graph in NumPy: the plain arithmetic between a network's last maps and one of its values."""

import math
from collections.abc import Mapping

import numpy as np
from attrs import frozen

from zoo.base import limits
from zoo.base.arrays import Array, Weights
from zoo.graph import ops, pointwise
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.values import ValueType

_MOST_NUMBERS = 2**28  # in all of a tail's values, which it keeps in float32
_MOVES = (ops.ToTensor, ops.ToMap, ops.Reshape, ops.Flatten, ops.Transpose, ops.Slice, ops.Take, ops.Concat)
_ARITHMETIC = (ops.Elementwise, ops.Rescale, ops.Clip, ops.Power, ops.Softmax, ops.Reduce, ops.MatMul, ops.Table)
_FUNCTIONS = ("relu", "relu6", "sigmoid", "hard_sigmoid", "softmax", "softplus", "tanh", "exp", "log", "sqrt", "abs")


@frozen(eq=False)
class Tail:
    """`nodes` compute the value `end` from the `sources`. Values are for one example, in the shapes of the graph."""

    graph: Graph
    end: str
    nodes: tuple[Node, ...]
    sources: tuple[str, ...]

    def run(self, sources: Mapping[str, Array], weights: Weights) -> Array:
        values = dict(sources)
        with np.errstate(all="ignore"):
            for node in self.nodes:
                params = {role: weights[name] for role, name in self.graph.tensors(node.name).items()}
                if isinstance(node.op, ops.Table):
                    y = params["weight"]
                else:
                    y = _compute(
                        node.op, [values[name] for name in node.inputs], params, self.graph.input_type(node.name)
                    )
                values[node.name] = np.asarray(y, np.float32).reshape(self.graph.shapes[node.name])
        return values[self.end]


def find_tail(graph: Graph, end: str) -> Tail:
    """The nodes up to `end`, from the last on each path that is no plain arithmetic."""
    needed = {end}
    nodes = []
    for node in reversed(graph.nodes):
        if node.name in needed and _can_decode(graph, node):
            nodes.append(node)
            needed.remove(node.name)
            if not isinstance(node.op, ops.Table):  # which reads only the size of the batch
                needed.update(node.inputs)
    sources = tuple(name for name in (INPUT, *(node.name for node in graph.nodes)) if name in needed)
    if sum(math.prod(graph.shapes[name]) for name in (*sources, *(node.name for node in nodes))) > _MOST_NUMBERS:
        raise limits.TooLarge(f"its decoding passes the limit of {_MOST_NUMBERS:,} numbers. Take a smaller input.")
    return Tail(graph, end, tuple(reversed(nodes)), sources)


def _can_decode(graph: Graph, node: Node) -> bool:
    """Whether it can be a part of a detector's decoding. A kernel is, where it weighs the bins of a distance."""
    op = node.op
    if isinstance(op, ops.Activation | ops.Math):
        return op.function in _FUNCTIONS
    if isinstance(op, ops.Dense):
        return op.units == 1 and graph.input_type(node.name).kind == "tensor"
    if isinstance(op, ops.Conv):
        is_plain = op.kernel == op.stride == (1, 1) and op.pads_like_same
        return is_plain and op.filters == 1 and node.name not in graph.strides
    return isinstance(op, _MOVES + _ARITHMETIC) and not _adds_bias(graph, node)


def _adds_bias(graph: Graph, node: Node) -> bool:
    """Some exporters write a conv's bias as an op of its own."""
    if not isinstance(node.op, ops.Add | ops.Rescale) or not graph.has_kernel(node.inputs[0]):
        return False
    is_by_channel = all(graph.types[name].is_one_place for name in node.inputs[1:])
    return is_by_channel and not _can_decode(graph, graph[node.inputs[0]])


def _compute(op: ops.Op, inputs: list[Array], params: Weights, x_type: ValueType) -> Array:
    if pointwise.is_pointwise(op):
        return pointwise.compute(op, *inputs)
    x = inputs[0]
    match op:
        case ops.ToTensor():
            return np.moveaxis(x, 0, 2) if op.channels_last else x
        case ops.ToMap():
            return np.moveaxis(x, 2, 0) if op.channels_last else x
        case ops.Transpose():
            return x.transpose(op.axes)
        case ops.Slice():
            return x.take(range(x.shape[op.axis])[op.start : op.stop : op.step], op.axis)
        case ops.Take():
            return x.take(op.indices, op.axis)
        case ops.Concat():
            return np.concatenate(inputs, op.axis)
        case ops.Reshape() | ops.Flatten():
            return x
        case ops.MatMul():
            return np.asarray(x @ inputs[1])
        case ops.Rescale():
            return np.moveaxis(np.moveaxis(x, x_type.channel_axis, -1) * op.scale + op.offset, -1, x_type.channel_axis)
        case ops.Activation(function="softmax"):
            return _softmax(x, 0)
        case ops.Softmax():
            return np.log(_softmax(x, op.axis)) if op.log else _softmax(x, op.axis)
        case ops.Reduce():
            return np.asarray(getattr(x, op.function)(op.axes[0] if op.function == "argmax" else op.axes))
    assert isinstance(op, ops.Dense | ops.Conv)  # of one unit
    return np.asarray(np.moveaxis(x, x_type.channel_axis, -1) @ params["weight"].ravel() + params.get("bias", 0))


def _softmax(x: Array, axis: int) -> Array:
    shares = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(shares / shares.sum(axis, keepdims=True))
