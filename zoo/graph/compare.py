"""Telling apart models whose tensors have the same shapes, such as the two placements of ResNet-50's stride."""

import math

from attrs import asdict

from zoo.base.errors import abridge
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.optimize import DROP_DROPOUT
from zoo.graph.rewrite import rewrite

# These act only in training, or show in the shapes already.
_IGNORED_FIELDS = ("init", "momentum", "filters", "units")

Traits = dict[str, object]


def difference(source: Graph, model: Graph) -> str | None:
    """The first thing that layers of one name do differently in inference."""
    source_nodes = {node.name: node for node in _without_dropout(source).nodes}
    for node in _without_dropout(model).nodes:
        if node.name not in source_nodes or node.name in source.heads:
            continue
        if phrase := _first_difference(node.name, _behaviour(source_nodes[node.name]), _behaviour(node)):
            return phrase
    return None


def paired_difference(source: Graph, model: Graph, pairs: dict[str, str]) -> str | None:
    """The same for graphs with unlike names, as far as `pairs` of the source's layer and the model's show it."""
    for source_layer, model_layer in pairs.items():
        there, here = _geometry(source, source_layer), _geometry(model, model_layer)
        if there.keys() == here.keys() and (phrase := _first_difference(model_layer, there, here)):
            return phrase
    return None


def _without_dropout(graph: Graph) -> Graph:
    return rewrite(graph, {}, [DROP_DROPOUT])[0]


def _behaviour(node: Node) -> Traits:
    fields = {key: value for key, value in asdict(node.op).items() if key not in _IGNORED_FIELDS}
    return {"type": type(node.op).__name__, **fields, "input": abridge(node.inputs)}


def _geometry(graph: Graph, name: str) -> Traits:
    op = graph[name].op
    if isinstance(op, ops.BatchNorm | ops.LayerNorm | ops.GroupNorm):
        return {"epsilon": op.epsilon}
    if not isinstance(op, ops.Conv):
        return {}
    source = graph[name].inputs[0]
    top, _, left, _ = op.sides(*graph.shapes[source][1:])
    if source != INPUT and isinstance(pad := graph[source].op, ops.Pad):
        top += pad.sides[0]
        left += pad.sides[2]
    return {"stride": op.stride, "dilation": op.dilation, "padding at the top and left": (top, left)}


def _first_difference(layer: str, there: Traits, here: Traits) -> str | None:
    for key, ours in here.items():
        theirs = there.get(key)
        near = isinstance(ours, float) and isinstance(theirs, float) and math.isclose(ours, theirs, rel_tol=2e-3)
        if ours != theirs and not near:
            return f"layer {layer} has {key} {theirs} there and {ours} here"
    return None
