"""Weights from a whole foreign model whose exporter folded its batch norms, and so lost its names.

Its layers are paired with the graph's by walking both from their outputs to the input.
"""

import numpy as np

from zoo.base.arrays import Weights
from zoo.base.errors import Misfit
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.normalizing import has_batch_norm, make_placeholder
from zoo.graph.ops import Op
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import Lifted, try_lift
from zoo.weights.mapping import Row

# A layer with a kernel, or the input; and what is done to its value on the way to a later one.
_Feed = tuple[str, frozenset[object]]

# These differ between exports of one model, or show in the order of the feeds.
_UNTELLING = ops.BatchNorm | ops.Dropout | ops.Pad | ops.Flatten | ops.Expand | ops.Reshape | ops.Concat | ops.Add


def find_folded_model(checkpoint: Checkpoint, graph: Graph) -> Lifted | None:
    """The checkpoint's own model, if it has none of the batch norms that the graph has."""
    lifted = try_lift(checkpoint.foreign) if has_batch_norm(graph) else None
    return lifted if lifted and not has_batch_norm(lifted.spec.graph) else None


def take_by_wiring(folded: Lifted, graph: Graph) -> tuple[Weights, list[Row]]:
    """Each norm of the graph only adds its conv's bias. Raises Misfit with a clause, where the two are wired apart."""
    source = folded.spec.graph
    in_source = {row.target: row.source for row in folded.rows}
    weights: Weights = {}
    rows = []
    for there, here in _pair_layers(source, graph).items():
        kernel, bias = source.tensor(there, "weight"), source.tensor(there, "bias")
        norm = graph.norm_after(here)
        taken = {graph.tensor(here, "weight"): kernel, graph.tensor(norm or here, "bias"): bias}
        for ours, theirs in taken.items():
            if theirs in folded.weights:
                weights[ours] = folded.weights[theirs]
                rows.append(Row(in_source.get(theirs, theirs), ours, weights[ours].shape))
        width = len(folded.weights[kernel])
        made_up = {graph.tensor(here, "bias"): np.zeros(width, np.float32)}
        if norm:
            made_up |= make_placeholder(graph[norm], width)
        for name, array in made_up.items():
            if name in graph.params and name not in weights:
                weights[name] = array
                rows.append(Row(None, name, array.shape, "folded into the conv in the source"))
    return weights, rows


def _pair_layers(source: Graph, graph: Graph) -> dict[str, str]:
    """The outputs may be decoded or joined in the source, so what follows the last layers is not compared."""
    feeds_there, feeds_here = _trace_feeds(source), _trace_feeds(graph)
    last_there, last_here = _last_layers(source, feeds_there), _last_layers(graph, feeds_here)
    if len(last_there) != len(last_here):
        raise Misfit(f"it ends in {len(last_there)} layers, and the model in {len(last_here)}")
    pairs = {INPUT: INPUT}
    waiting = list(zip(last_there, last_here, strict=True))
    while waiting:
        there, here = waiting.pop()
        if pairs.get(there) == here:
            continue
        if there in pairs or here in pairs.values():
            raise Misfit(f"its layers around {there} are wired otherwise than those around {here}")
        pairs[there] = here
        theirs, ours = feeds_there[source[there].inputs[0]], feeds_here[graph[here].inputs[0]]
        if [way for _, way in theirs] != [way for _, way in ours]:
            raise Misfit(f"other activations, pools or shortcuts lead to its {there} than to {here}")
        waiting += [(their_layer, our_layer) for (their_layer, _), (our_layer, _) in zip(theirs, ours, strict=True)]
    del pairs[INPUT]
    return pairs


def _last_layers(graph: Graph, feeds: dict[str, list[_Feed]]) -> list[str]:
    return list(dict.fromkeys(layer for output in graph.outputs for layer, _ in feeds[output]))


def _trace_feeds(graph: Graph) -> dict[str, list[_Feed]]:
    """For each value, the nearest layers before it, in order."""
    feeds: dict[str, list[_Feed]] = {INPUT: [(INPUT, frozenset())]}
    depths = {INPUT: 0}  # in layers with a kernel
    for node in graph.nodes:
        depths[node.name] = max(depths[name] for name in node.inputs)
        if graph.has_kernel(node.name):
            depths[node.name] += 1
            feeds[node.name] = [(node.name, frozenset())]
        elif isinstance(node.op, ops.Table):  # it reads its input only for the batch's size
            feeds[node.name] = []
        else:
            is_unordered = isinstance(node.op, ops.Add | ops.Multiply)
            inputs = sorted(node.inputs, key=depths.__getitem__) if is_unordered else node.inputs
            traits = _traits_of(node.op)
            ways = ((layer, way | traits) for name in inputs for layer, way in feeds[name])
            feeds[node.name] = list(dict.fromkeys(ways))
    return feeds


def _traits_of(op: Op) -> set[object]:
    if isinstance(op, _UNTELLING):
        return set()
    return {(type(op), op.kernel, op.stride)} if isinstance(op, ops.Window) else {op}
