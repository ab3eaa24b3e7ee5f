"""Splitting a graph in two, at the vector up to which training changes nothing."""

from collections.abc import Collection

from attrs import evolve

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node


def find_fixed_embedding(graph: Graph, frozen_layers: Collection[str]) -> str | None:
    """The last vector or 1x1 map that follows from the picture alone, and through which all of the computation passes.

    Before it lies no layer that learns, and no dropout.
    """
    fixed = {INPUT}
    for node in graph.nodes:
        learns = node.name in graph.layers and node.name not in frozen_layers
        is_random = isinstance(node.op, ops.Dropout) and node.op.rate > 0
        if not learns and not is_random and fixed.issuperset(node.inputs):
            fixed.add(node.name)
    candidates = [node.name for node in graph.nodes if node.name in fixed and graph.types[node.name].is_one_place]
    return next((name for name in reversed(candidates) if _parts_graph(graph, name)), None)


def _parts_graph(graph: Graph, name: str) -> bool:
    trunk = graph.ancestors([name])
    read_later = {source for node in graph.nodes if node.name not in trunk for source in node.inputs}
    return read_later & trunk == {name} and trunk.isdisjoint(graph.outputs)


def starting_at(graph: Graph, embedding: str) -> Graph:
    """All that follows this value, which it takes as a 1x1 map."""
    value = graph.types[embedding]
    if value.kind == "vector":
        entry = [Node(embedding, ops.Flatten(), (INPUT,))]
    else:
        flat = graph.unused_name(f"{embedding}_flat")
        entry = [Node(flat, ops.Flatten(), (INPUT,)), Node(embedding, ops.Expand(), (flat,))]
    trunk = graph.ancestors([embedding])
    nodes = (*entry, *(node for node in graph.nodes if node.name not in trunk))
    heads = tuple(name for name in graph.heads if name not in trunk)
    return evolve(graph, input_shape=(value.channels, 1, 1), nodes=nodes, heads=heads, features=())
