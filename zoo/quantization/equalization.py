"""Scaling channels so that they fill a value's one grid more evenly. The graph's outputs stay the same.

A layer that makes a channel multiplies it by a gain, and the layers that read it divide by that. Between them lie only
ops that a positive factor passes through, such as ReLU and pooling. Channels that are added share their gain.
See Nagel et al., 2019, https://arxiv.org/abs/1906.04721, and Xiao et al., 2022, https://arxiv.org/abs/2211.10438.
"""

from collections.abc import Collection, Mapping

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.quantization.ranges import Summary
from zoo.quantization.sites import own_layers

_STRENGTH = 0.7  # at 1 all channels would fill the grid, and leave no room for pictures unlike the calibration's
_MOST_GAIN = 16.0
_WEAK_SHARE = 0.25  # of a value's channels, which may only have been idle, and so count as the strongest among them

_FIXED = 0  # the number of every channel whose gain must be 1
_MIXERS = ops.Conv | ops.ConvTranspose | ops.Dense
_NORMS = ops.BatchNorm | ops.LayerNorm | ops.GroupNorm
_BY_CHANNEL = (
    ops.MaxPool | ops.AvgPool | ops.GlobalPool | ops.Upsample | ops.Resample | ops.PReLU | ops.Expand | ops.Stretch
)


def choose_gains(graph: Graph, summaries: Mapping[str, Summary], kept: Collection[str]) -> dict[str, Array]:
    """A gain for each channel of each value. `summaries` are of those to be rounded, and `kept` ones do not change."""
    families, fixed = _find_families(graph, kept)
    fill = np.zeros(1 + max(int(numbers.max()) for numbers in families.values()))  # the most of a grid that it takes
    for name, summary in summaries.items():
        reach = summary.reach
        if reach.any():
            shares = np.maximum(reach, np.quantile(reach, _WEAK_SHARE)) / reach.max()
            np.maximum.at(fill, families[name], np.maximum(shares, _MOST_GAIN ** (-1 / _STRENGTH)))
    gains = (np.where(fill > 0, fill, 1) ** -_STRENGTH).astype(np.float32)
    gains[fixed] = 1
    return {name: gains[numbers] for name, numbers in families.items()}


def apply_gains(graph: Graph, weights: Weights, gains: Mapping[str, Array]) -> Weights:
    scaled = dict(weights)
    for name in own_layers(graph):
        node, tensors = graph[name], graph.tensors(name)
        if isinstance(node.op, _MIXERS):
            kernel = weights[tensors["weight"]]
            divided = by_group(kernel, node.op) / gains_by_group(gains[node.inputs[0]], node.op)
            scaled[tensors["weight"]] = divided.reshape(kernel.shape)
        if isinstance(node.op, ops.Scale):
            scaled[tensors["weight"]] = weights[tensors["weight"]] / gains[node.inputs[0]]
        if isinstance(node.op, _MIXERS | _NORMS | ops.Scale):
            for tensor in (tensors[role] for role in ("weight", "bias") if role in tensors):
                scaled[tensor] = scaled[tensor] * gains[name].reshape(-1, *[1] * (scaled[tensor].ndim - 1))
    return scaled


def by_group(kernel: Array, op: ops.Op) -> Array:
    """(groups, filters, channels, taps)."""
    groups = _count_groups(op)
    return kernel.reshape(groups, len(kernel) // groups, kernel.shape[1], -1)


def gains_by_group(gains: Array, op: ops.Op) -> Array:
    """Those of a layer's input, to go with `by_group`."""
    return gains.reshape(_count_groups(op), 1, -1, 1)


def _count_groups(op: ops.Op) -> int:
    return op.groups if isinstance(op, ops.Conv) else 1


def _find_families(graph: Graph, kept: Collection[str]) -> tuple[dict[str, Array], int]:
    """A number for each channel of each value, the same for those that share a gain; and that of the fixed ones."""
    from scipy.sparse import coo_array, csgraph  # which would slow the start of every Predictor

    numbers = {INPUT: np.full(graph.input_shape[0], _FIXED)}
    ties: list[Array] = []  # each (2, channels)
    own, count = set(own_layers(graph)), 1

    def tie(first: Array, second: Array | int) -> None:
        ties.append(np.stack(np.broadcast_arrays(first, second)))

    for node in graph.nodes:
        inputs = [numbers[name] for name in node.operands]
        channels = graph.types[node.name].channels
        passed = _pass_through(graph, node, inputs)
        if passed is not None:
            numbers[node.name] = passed
            for other in inputs[1:]:
                if isinstance(node.op, ops.Elementwise):
                    tie(other, passed if isinstance(node.op, ops.Add) else _FIXED)
            continue
        if not (node.name in own and isinstance(node.op, _MIXERS | ops.Scale)):
            for each in inputs:
                tie(each, _FIXED)
        is_maker = node.name in own and isinstance(node.op, _MIXERS | _NORMS | ops.Scale)
        numbers[node.name] = np.arange(count, count + channels) if is_maker else np.full(channels, _FIXED)
        count += channels
    for name in (*graph.outputs, *kept):
        tie(numbers[name], _FIXED)
    pairs = np.concatenate(ties, 1)
    _, family = csgraph.connected_components(
        coo_array((np.ones(pairs.shape[1]), pairs), (count, count)), directed=False
    )
    return {name: family[each] for name, each in numbers.items()}, int(family[_FIXED])


def _pass_through(graph: Graph, node: Node, inputs: list[Array]) -> Array | None:
    """The numbers of the node's channels, if each is one of its inputs' and keeps that one's gain."""
    op, first = node.op, inputs[0]
    x, y = graph.input_type(node.name), graph.types[node.name]
    match op:
        case ops.Activation():
            return first if op.function in ("relu", "leaky_relu") else None
        case ops.Add():
            return first if all(len(each) == y.channels for each in inputs) else None
        case ops.Multiply():  # as by a gate, which is fixed
            return first if x.channels == y.channels else None
        case ops.Concat() if op.axis == x.channel_axis:
            return np.concatenate(inputs)
        case ops.Slice() if op.axis == x.channel_axis:
            return first[op.start : op.stop : op.step]
        case ops.Shuffle():
            return first[op.order(x.channels)]
        case ops.Pad():
            return np.pad(first, op.channels, constant_values=_FIXED)
        case ops.Flatten():
            return first if x.is_one_place else None
    return first if isinstance(op, _BY_CHANNEL) else None
