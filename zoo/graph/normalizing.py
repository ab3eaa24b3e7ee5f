"""Layers that a model gets for its training, and folding them away again.

An exporter folds each batch norm into the conv before it. The model computes the same, but the usual rates ruin it.
"""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.graph.optimize import FOLD_SCALE
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule, rewrite

_FEWEST_FOLDED = 6  # a shallower net trains well without norms
# Before a norm, the size of a filter's weights changes no output, but it decides how far a step turns the filter.
_WEIGHT_SIZE = 0.1  # their root mean square
_SMALLEST_WEIGHT_SIZE = 1e-7  # a filter below it was pruned, or has died


@frozen(eq=False)
class Moments:
    """Of each channel of a value, over pictures and places."""

    mean: Array
    variance: Array


def folded_convs(graph: Graph) -> list[str]:
    """The convs that a batch norm may have been folded into. Those of a net that never had any look the same.

    A conv with a shared kernel is left out, as is one that sees a single place, such as a squeeze-and-excite's.
    """
    normalized = _normalized_later(graph)
    left_out = {*normalized, *_shared_layers(graph), *graph.heads, *graph.outputs}
    convs = [node.name for node in graph.nodes if isinstance(node.op, ops.Conv) and node.op.bias]
    return [name for name in convs if name not in left_out and not graph.types[name].is_one_place]


def _shared_layers(graph: Graph) -> set[str]:
    return {name for node in graph.nodes if node.shares for name in (node.name, node.shares)}


def _normalized_later(graph: Graph) -> set[str]:
    """The values that reach other layers only through a norm."""
    norms = {node.name for node in graph.nodes if isinstance(node.op, ops.BatchNorm | ops.LayerNorm | ops.GroupNorm)}
    normalized: set[str] = set()
    for node in reversed(graph.nodes):
        readers = [reader.name for reader in graph.readers[node.name]]
        if readers and all(name in norms or (name in normalized and name not in graph.layers) for name in readers):
            normalized.add(node.name)
    return normalized


def has_batch_norm(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.BatchNorm) for node in graph.nodes)


def has_layer_norm(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.LayerNorm) for node in graph.nodes)


def needs_norms(graph: Graph) -> bool:
    """Whether it is a deep conv net without batch norms. A net with layer norms takes a lower rate in any case."""
    return len(folded_convs(graph)) >= _FEWEST_FOLDED and not has_layer_norm(graph)


def insert_norms(graph: Graph, weights: Weights, moments: Mapping[str, Moments]) -> tuple[Graph, Weights]:
    """A batch norm after each of these convs, which takes the moments of its outputs away and puts them back."""
    rule = Rule(
        Pattern("conv", ops.Conv),
        check=lambda match: match["conv"].name in moments,
        replace=partial(_conv_and_norm, graph, moments),
    )
    graph, weights = rewrite(graph, weights, [rule])
    return graph, {name: weights[name].astype(np.float32, copy=False) for name in graph.params}


def _conv_and_norm(graph: Graph, moments: Mapping[str, Moments], match: Match) -> Replacement:
    conv, tensors = match["conv"], match.tensors("conv")
    assert isinstance(conv.op, ops.Conv)
    norm = Node(graph.unused_name(f"{conv.name}_bn"), ops.BatchNorm(), (conv.name,))
    weights = _split_conv(conv, norm, tensors["weight"], tensors["bias"], moments[conv.name])
    return Replacement(norm.name, (evolve(conv, op=evolve(conv.op, bias=False)), norm), weights)


def _split_conv(conv: Node, norm: Node, kernel: Array, bias: Array, moments: Moments) -> Weights:
    """A conv without a bias, and a norm with true statistics, which together compute what this kernel and bias do."""
    assert isinstance(norm.op, ops.BatchNorm)
    kernel = kernel.astype(np.float64)
    sizes = np.sqrt(np.mean(kernel**2, axis=(1, 2, 3)))
    gain = _WEIGHT_SIZE / np.where(sizes > _SMALLEST_WEIGHT_SIZE, sizes, _WEIGHT_SIZE)
    return {
        conv.tensor("weight"): kernel * gain[:, None, None, None],
        norm.tensor("running_mean"): (moments.mean - bias) * gain,
        norm.tensor("running_var"): moments.variance * gain**2,
        norm.tensor("weight"): np.sqrt(moments.variance * gain**2 + norm.op.epsilon) / gain,
        norm.tensor("bias"): moments.mean,
    }


def make_placeholder(norm: Node, width: int) -> Weights:
    """The tensors of a batch norm that changes nothing in inference. It stands for one that was folded away."""
    assert isinstance(norm.op, ops.BatchNorm)
    values = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1 - norm.op.epsilon}
    return {norm.tensor(role): np.full(width, value, np.float32) for role, value in values.items()}


def is_placeholder(norm: Node, weights: Weights) -> bool:
    """Whether it has a trained bias, and has never seen a picture."""
    mean, variance, bias = (weights[norm.tensor(role)] for role in ("running_mean", "running_var", "bias"))
    return bool(bias.any() and not mean.any() and (variance == variance[0]).all())


def norms_of_convs(graph: Graph) -> list[Node]:
    """The batch norms that alone read a conv, where neither shares its tensors."""
    shared = _shared_layers(graph)
    convs = [node.name for node in graph.nodes if isinstance(node.op, ops.Conv) and node.name not in shared]
    return [graph[norm] for norm in map(graph.norm_after, convs) if norm and norm not in shared]


def renew_norms(graph: Graph, weights: Weights, moments: Mapping[str, Moments]) -> Weights:
    """The same function, in which these norms have the statistics that the moments of their outputs show."""
    renewed: Weights = {}
    for name, measured in moments.items():
        norm = graph[name]
        conv = graph[norm.inputs[0]]
        assert isinstance(norm.op, ops.BatchNorm)
        own = {role: weights[tensor].astype(np.float64) for role, tensor in graph.tensors(name).items()}
        scale = norm.op.gain(own["weight"], own["running_var"])
        bias = own["bias"] - own["running_mean"] * scale
        conv_bias = weights.get(conv.tensor("bias"), 0)  # it stays, so the mean takes it away again
        kernel = weights[conv.tensor("weight")] * scale[:, None, None, None]
        renewed |= _split_conv(conv, norm, kernel, bias + conv_bias * scale, measured)
        renewed[norm.tensor("running_mean")] += conv_bias
    return weights | {name: array.astype(np.float32) for name, array in renewed.items()}


def scale_input(graph: Graph, layer: str, factor: float) -> Graph:
    """The graph with a constant factor before this layer."""
    rescale = Node(graph.unused_name(f"{layer}_input"), ops.Rescale((factor,)), graph[layer].inputs)
    place = graph.nodes.index(graph[layer])
    scaled = evolve(graph[layer], inputs=(rescale.name,))
    return evolve(graph, nodes=(*graph.nodes[:place], rescale, scaled, *graph.nodes[place + 1 :]))


def fold_layers(graph: Graph, weights: Weights, layers: Collection[str]) -> tuple[Graph, Weights]:
    """The same function without these layers, which `insert_norms` and `scale_input` made."""
    fold_norm = evolve(FOLD_SCALE, check=lambda match: match["scaling"].name in layers)
    fold_factor = Rule(
        Pattern("layer", ops.Conv | ops.Dense, (Pattern("factor", ops.Rescale),)),
        check=lambda match: match["factor"].name in layers,
        replace=_factor_in_kernel,
    )
    graph, weights = rewrite(graph, weights, [fold_norm, fold_factor])
    return graph, {name: weights[name] for name in graph.params}


def _factor_in_kernel(match: Match) -> Replacement:
    layer, factor = match["layer"], match["factor"]
    assert isinstance(factor.op, ops.Rescale)
    kernel = match.tensors("layer")["weight"] * factor.op.scale[0]
    return Replacement(layer.name, (evolve(layer, inputs=factor.inputs),), {layer.tensor("weight"): kernel})
