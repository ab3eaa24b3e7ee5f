"""Giving a graph's heads another width, with the layers after them."""

import math
from collections.abc import Mapping

from attrs import evolve

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.ops import Op, ShapeError
from zoo.graph.values import HE_NORMAL, UNIFORM, Shape, map_type


def resize_heads(graph: Graph, widths: Mapping[str, int]) -> Graph:
    """The graph with these widths for its heads. Raises ShapeError where a later layer cannot follow."""
    by_owner = {graph[name].owner: width for name, width in widths.items()}
    types = {INPUT: map_type(*graph.input_shape)}
    nodes = []
    for node in graph.nodes:
        source = node.inputs[0]
        if node.owner in by_owner:
            node = evolve(node, op=_with_width(node.op, by_owner[node.owner]))
        elif types[source] != graph.types[source]:
            node = evolve(node, op=_follow(node, graph.shapes[source], types[source].shape))
        types[node.name] = node.output(types)
        nodes.append(node)
    return evolve(graph, nodes=tuple(nodes))


def _with_width(op: Op, width: int) -> Op:
    if isinstance(op, ops.Dense):
        return evolve(op, units=width)
    assert isinstance(op, ops.Conv | ops.ConvTranspose)
    # He's scale follows the number of filters, so a few classes would start with huge logits.
    return evolve(op, filters=width, init=UNIFORM if op.init == HE_NORMAL else op.init)


def _follow(node: Node, old: Shape, new: Shape) -> Op:
    """The op of a node after a head, whose input has another number of classes now."""
    op = node.op
    axis = next(axis for axis in range(len(old)) if old[axis] != new[axis])
    if isinstance(op, ops.Rescale) and max(len(op.scale), len(op.offset)) > 1:  # constants of the old classes
        return ops.Rescale(scale=(1.0,))
    if isinstance(op, ops.Slice | ops.Take) and op.axis == axis:
        raise ShapeError(f"layer {node.name} picks among the old classes.")
    if not isinstance(op, ops.Reshape):
        return op
    for place, length in enumerate(op.shape):
        if length == old[axis] and math.prod(op.shape[:place]) == math.prod(old[:axis]):
            return ops.Reshape((*op.shape[:place], new[axis], *op.shape[place + 1 :]))
    raise ShapeError(f"layer {node.name} mixes the classes with another axis.")
