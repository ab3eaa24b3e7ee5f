"""Finding how a model's own kernels follow from those of its int8 graph, which has folded norms and scaled channels."""

from collections.abc import Mapping

import numpy as np

from zoo.base.arrays import PARITY, Array, Weights, difference
from zoo.graph.graph import Graph
from zoo.graph.int8 import Unfolding
from zoo.quantization.equalization import by_group, gains_by_group


def find_unfoldings(own: Weights, graph: Graph, prepared: Weights, gains: Mapping[str, Array]) -> dict[str, Unfolding]:
    """`prepared` are the graph's weights with the gains, before any rounding. A rearranged kernel gets none."""
    unfoldings = {}
    for layer in filter(graph.has_kernel, graph.layers):
        node, name = graph[layer], graph.tensor(layer, "weight")
        if name not in own or own[name].size != prepared[name].size:
            continue
        folded = by_group(prepared[name], node.op)
        by_channel = gains_by_group(gains[node.inputs[0]], node.op)
        unfolded = own[name].reshape(folded.shape) / by_channel
        largest = np.abs(unfolded).reshape(*folded.shape[:2], -1).argmax(2)[..., None]
        factors = _divide(_pick(folded, largest), _pick(unfolded, largest))
        if difference(unfolded * factors, folded) <= PARITY:
            unfoldings[name] = Unfolding(_divide(np.ones_like(factors), factors), by_channel)
    return unfoldings


def _pick(kernel: Array, places: Array) -> Array:
    """One weight of each filter, as (groups, filters, 1, 1)."""
    return np.take_along_axis(kernel.reshape(*kernel.shape[:2], -1), places, 2)[..., None]


def _divide(top: Array, bottom: Array) -> Array:
    """0 for a filter that is all zeros, or that a norm has made so."""
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=np.abs(bottom) > 1e-20))
