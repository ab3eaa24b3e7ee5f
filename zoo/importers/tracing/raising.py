"""The rules that turn traced arithmetic into the layers that it spells. What no rule knows stays general."""

import math

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array
from zoo.graph import ops, pointwise
from zoo.graph.graph import INPUT, Node
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule
from zoo.importers.tracing.norms import LARGEST_LAYER_NORM_EPSILON

_LONGEST_SPELLING = 8  # of an activation, in nodes
# Dense where activations bend, and then far out, where a bound would show.
_PROBES = np.concatenate([np.linspace(-8, 8, 257), np.logspace(-6, 30, 37), -np.logspace(-6, 30, 37)])


def _pointwise_sources(match: Match) -> list[str]:
    """The values from which the node may follow by pointwise ops alone, nearest first."""
    sources = list(dict.fromkeys(match["last"].inputs))
    for name in sources:
        if name != INPUT and len(sources) < _LONGEST_SPELLING and pointwise.is_pointwise(match.node(name).op):
            sources += [source for source in dict.fromkeys(match.node(name).inputs) if source not in sources]
    return sources


def _evaluate(match: Match, name: str, known: dict[str, Array], within: list[str]) -> Array | None:
    """A node's values at the probes. None if it depends on more than the known value."""
    if name in known:
        return known[name]
    if name == INPUT or name not in within or not pointwise.is_pointwise(match.node(name).op):
        return None
    inputs = []
    for source in match.node(name).inputs:
        if (values := _evaluate(match, source, known, within)) is None:
            return None
        inputs.append(values)
    known[name] = pointwise.compute(match.node(name).op, *inputs)
    return known[name]


def _name_activation(values: Array) -> ops.Activation | None:
    slope = float(values[0] / _PROBES[0])
    candidates = [ops.Activation(function) for function in pointwise.ACTIVATIONS]
    if 0 < slope < 1:
        candidates.append(ops.Activation("leaky_relu", slope))
    for candidate in candidates:
        expected = pointwise.compute(candidate, _PROBES)
        if (np.abs(values - expected) <= 1e-6 * (np.abs(expected) + np.minimum(np.abs(_PROBES), 1))).all():
            return candidate
    return None


def _spelt_activation(match: Match) -> Node | None:
    last = match["last"]
    sources = _pointwise_sources(match)
    with np.errstate(all="ignore"):
        for source in sources:
            values = _evaluate(match, last.name, {source: _PROBES}, [last.name, *sources])
            if values is not None and (activation := _name_activation(values)):
                return Node(last.name, activation, (source,))
    return None


def _as_activation(match: Match) -> Replacement:
    node = _spelt_activation(match)
    assert node is not None
    return Replacement(node.name, (node,))


# Exporters spell hard-swish, GELU, SiLU and their kin in many ways, so each is known by its values and not by its ops.
ACTIVATION = Rule(
    Pattern("last", ops.Multiply | ops.Rescale | ops.Clip | ops.Binary),
    lambda match: _spelt_activation(match) is not None,
    _as_activation,
)

_CENTRED = Pattern("centred", ops.Binary)
_VARIANCE = Pattern("variance", ops.Reduce, (Pattern("square", ops.Power | ops.Multiply, (_CENTRED,)),))
_DEVIATION = Pattern("root", ops.Math, (Pattern("epsilon", ops.Rescale, (_VARIANCE,)),))


def _is_layer_norm(match: Match) -> bool:
    centred, square, epsilon = match["centred"], match["square"], match["epsilon"].op
    assert isinstance(epsilon, ops.Rescale)
    if centred.op != ops.Binary("subtract") or centred.inputs[1] == INPUT:
        return False
    x, mean = centred.inputs[0], match.node(centred.inputs[1])
    over_channels = ops.Reduce("mean", (match.type("centred").channel_axis,))
    squares = square.op == ops.Power(2.0) or square.inputs == (centred.name, centred.name)
    return (
        squares
        and (mean.op, mean.inputs) == (over_channels, (x,))
        and match["variance"].op == over_channels
        and (match["root"].op, match["last"].op) == (ops.Math("sqrt"), ops.Binary("divide"))
        and epsilon.scale == (1.0,)
        and len(epsilon.offset) == 1
        and 0 < epsilon.offset[0] <= LARGEST_LAYER_NORM_EPSILON
    )


def _as_layer_norm(match: Match) -> Replacement:
    epsilon = match["epsilon"].op
    assert isinstance(epsilon, ops.Rescale)
    node = Node(match["last"].name, ops.LayerNorm(epsilon.offset[0]), match["centred"].inputs[:1])
    channels = match.type("last").channels
    weights = {
        node.tensor("weight"): np.ones(channels, np.float32),
        node.tensor("bias"): np.zeros(channels, np.float32),
    }
    return Replacement(node.name, (node,), weights)


# (x - mean) / sqrt(variance + epsilon) over the channels. The next rules give it its scale and its bias.
LAYER_NORM = Rule(Pattern("last", ops.Binary, (_CENTRED, _DEVIATION)), _is_layer_norm, _as_layer_norm)

_TABLE = Pattern("table", ops.Table)
_NORM = Pattern("layer", ops.LayerNorm | ops.GroupNorm)
_KERNEL_LAYER = Pattern("layer", ops.Conv | ops.ConvTranspose | ops.Dense)


def _alone_reads_layer(match: Match) -> bool:
    """A table that reads the layer takes only the batch's size from it."""
    own = {node.name for label, node in match.nodes.items() if label != "layer"}
    return not match.is_output("layer") and all(node.name in own for node in match.readers("layer"))


def _has_one_number_a_channel(match: Match) -> bool:
    table, layer = match.type("table"), match.type("layer")
    is_whole = len(match["last"].inputs) == 2 and _alone_reads_layer(match)
    return is_whole and math.prod(table.shape) == table.channels == layer.channels


def _is_neutral(match: Match, role: str) -> bool:
    return bool((match.tensors("layer")[role] == {"weight": 1, "bias": 0}[role]).all())


def _into_layer(match: Match, role: str, vector: Array) -> Replacement:
    layer = match["layer"]
    if isinstance(layer.op, ops.Conv | ops.ConvTranspose | ops.Dense):
        layer = evolve(layer, op=evolve(layer.op, bias=True))
    return Replacement(layer.name, (layer,), {layer.tensor(role): vector.reshape(-1)})


def _lacks_bias(match: Match) -> bool:
    return "bias" not in match.tensors("layer")


NORM_SCALE = Rule(
    Pattern("last", ops.Multiply, (_NORM, _TABLE)),
    lambda match: _has_one_number_a_channel(match) and _is_neutral(match, "weight") and _is_neutral(match, "bias"),
    lambda match: _into_layer(match, "weight", match.tensors("table")["weight"]),
)
NORM_BIAS = Rule(
    Pattern("last", ops.Add, (_NORM, _TABLE)),
    lambda match: _has_one_number_a_channel(match) and _is_neutral(match, "bias"),
    lambda match: _into_layer(match, "bias", match.tensors("table")["weight"]),
)
BIAS = Rule(
    Pattern("last", ops.Add, (_KERNEL_LAYER, _TABLE)),
    lambda match: _has_one_number_a_channel(match) and _lacks_bias(match),
    lambda match: _into_layer(match, "bias", match.tensors("table")["weight"]),
)


def _offset(match: Match) -> Array | None:
    op = match["last"].op
    assert isinstance(op, ops.Rescale)
    only_shifts = op.scale == (1.0,) and len(op.offset) == match.type("layer").channels
    return np.array(op.offset, np.float32) if only_shifts else None


# A bias of one channel, or of round numbers, was taken for a fixed offset.
OFFSET_AS_BIAS = Rule(
    Pattern("last", ops.Rescale, (_KERNEL_LAYER,)),
    lambda match: _offset(match) is not None and _lacks_bias(match) and _alone_reads_layer(match),
    lambda match: _into_layer(match, "bias", np.asarray(_offset(match))),
)


def _merge_rescalings(match: Match) -> Replacement:
    first, second = match["layer"].op, match["last"].op
    assert isinstance(first, ops.Rescale) and isinstance(second, ops.Rescale)
    scale = np.multiply(first.scale, second.scale)
    offset = np.multiply(first.offset, second.scale) + second.offset
    node = Node(match["last"].name, ops.Rescale(tuple(scale.tolist()), tuple(offset.tolist())), match["layer"].inputs)
    return Replacement(node.name, (node,))


RESCALINGS = Rule(Pattern("last", ops.Rescale, (Pattern("layer", ops.Rescale),)), _alone_reads_layer, _merge_rescalings)


def _unrepeated(match: Match, name: str) -> str:
    """The value before it was repeated along axes of length 1."""
    while name != INPUT and isinstance(op := match.node(name).op, ops.Take):
        source = match.node(name).inputs[0]
        if match.type_of(source).shape[op.axis] != 1:
            break
        name = source
    return name


def _with_broadcasting(match: Match) -> Node:
    return evolve(match["last"], inputs=tuple(_unrepeated(match, name) for name in match["last"].inputs))


def _broadcasting_suffices(match: Match) -> bool:
    node = _with_broadcasting(match)
    return node != match["last"] and node.op.output(*map(match.type_of, node.inputs)) == match.type("last")


# A squeeze-and-excite's gate is often expanded to the map that it scales.
BROADCAST = Rule(
    Pattern("last", ops.Elementwise),
    _broadcasting_suffices,
    lambda match: Replacement(match["last"].name, (_with_broadcasting(match),)),
)

RULES = (BROADCAST, BIAS, OFFSET_AS_BIAS, ACTIVATION, LAYER_NORM, NORM_SCALE, NORM_BIAS, RESCALINGS)
