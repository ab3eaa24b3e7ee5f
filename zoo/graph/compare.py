"""Telling apart models whose tensors have the same shapes, such as the two placements of ResNet-50's stride."""

import math

from attrs import asdict

from zoo.base.errors import abridge
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.optimize import drop_dropout


def difference(source: Graph, model: Graph) -> str | None:
    """The first thing that layers of one name do differently in inference."""
    theirs = {node.name: node for node in drop_dropout(source).nodes}
    for node in drop_dropout(model).nodes:
        other = theirs.get(node.name)
        if other is not None and node.name not in source.heads:
            there, here = (_behaviour(each.op) | {"input": abridge(each.inputs)} for each in (other, node))
            if found := _first_difference(node.name, there, here):
                return found
    return None


def paired_difference(source: Graph, model: Graph, pairs: dict[str, str]) -> str | None:
    """The same for graphs with unlike names, as far as their paired layers show it."""
    for theirs, ours in pairs.items():
        there, here = _geometry(source, theirs), _geometry(model, ours)
        if there.keys() == here.keys() and (found := _first_difference(ours, there, here)):
            return found
    return None


def _behaviour(op: ops.Op) -> dict[str, object]:
    fields = {"type": type(op).__name__} | asdict(op)
    return {key: fields[key] for key in fields if key not in ("init", "momentum", "filters", "units")}


def _geometry(graph: Graph, name: str) -> dict[str, object]:
    op, source = graph[name].op, graph[name].inputs[0]
    if isinstance(op, ops.BatchNorm | ops.LayerNorm):
        return {"epsilon": op.epsilon}
    if not isinstance(op, ops.Conv):
        return {}
    before = None if source == INPUT else graph[source].op
    padded = before.sides if isinstance(before, ops.Pad) else ops.NO_PADDING
    sides = tuple(map(sum, zip(op.sides(*graph.shapes[source][1:]), padded, strict=True)))
    return {"stride": op.stride, "dilation": op.dilation, "padding at the top and left": sides[::2]}


def _first_difference(layer: str, there: dict[str, object], here: dict[str, object]) -> str | None:
    for key, ours in here.items():
        theirs = there.get(key)
        near = isinstance(ours, float) and isinstance(theirs, float) and math.isclose(ours, theirs, rel_tol=2e-3)
        if ours != theirs and not near:
            return f"layer {layer} has {key} {theirs} there and {ours} here"
    return None
