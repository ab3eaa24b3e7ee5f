"""The rules that make a graph cheaper for inference and keep its outputs."""

from collections import Counter

import numpy as np
from attrs import evolve

from zoo.base.arrays import Weights
from zoo.graph import ops, sampling
from zoo.graph.focus import FOCUS_AS_CONV
from zoo.graph.graph import Graph
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule, rewrite


def for_inference(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    users = Counter(node.owner for node in graph.nodes)
    shared = {owner for owner, count in users.items() if count > 1}
    changing_weights = (DENSE_AS_CONV, FOLD_SCALE, FIX_AFFINE, FOCUS_AS_CONV, FIX_POSITIONS)
    return rewrite(
        graph, weights, (DROP_DROPOUT, MERGE_PADDING, *(_sparing(rule, shared) for rule in changing_weights))
    )


def _sparing(rule: Rule, owners: set[str]) -> Rule:
    """The rule, but not for nodes that use the weights of these owners."""

    def check(match: Match) -> bool:
        return owners.isdisjoint(node.owner for node in match.nodes.values()) and rule.check(match)

    return evolve(rule, check=check)


DROP_DROPOUT = Rule(
    Pattern("dropout", ops.Dropout),
    check=lambda match: not match.is_output("dropout"),
    replace=lambda match: Replacement(match["dropout"].inputs[0]),
)


def _only_pads_convs(match: Match) -> bool:
    pad = match["pad"].op
    assert isinstance(pad, ops.Pad)
    if any(pad.channels) or match.is_output("pad") or match.is_feature("pad"):
        return False
    return all(isinstance(node.op, ops.Conv) and node.op.padding != "same" for node in match.readers("pad"))


def _pad_in_conv(match: Match) -> Replacement:
    conv, pad = match["conv"], match["pad"]
    assert isinstance(conv.op, ops.Conv) and conv.op.padding != "same" and isinstance(pad.op, ops.Pad)
    top, bottom, left, right = (own + added for own, added in zip(conv.op.padding, pad.op.sides, strict=True))
    padded = evolve(conv, op=evolve(conv.op, padding=(top, bottom, left, right)), inputs=pad.inputs)
    return Replacement(conv.name, (padded,))


# Zeros around a map become the padding of the convs that read it.
MERGE_PADDING = Rule(Pattern("conv", ops.Conv, (Pattern("pad", ops.Pad),)), _only_pads_convs, _pad_in_conv)


def _pointwise_conv(match: Match) -> Replacement:
    dense = match["dense"]
    assert isinstance(dense.op, ops.Dense)
    conv = evolve(dense, op=ops.Conv(filters=dense.op.units, kernel=(1, 1), bias=dense.op.bias))
    kernel = match.tensors("dense")["weight"][..., None, None]  # (out, in, 1, 1)
    return Replacement(conv.name, (conv,), {conv.tensor("weight"): kernel})


# A dense layer on a map becomes a 1x1 conv, which the engines fuse with what follows it.
DENSE_AS_CONV = Rule(Pattern("dense", ops.Dense), lambda match: match.type("dense").kind == "map", _pointwise_conv)


def _alone_reads_layer(match: Match) -> bool:
    return len(match.readers("layer")) == 1 and not match.is_output("layer")


def _scaled_layer(match: Match) -> Replacement:
    layer, scaling = match["layer"], match["scaling"].op
    assert isinstance(layer.op, ops.Conv | ops.ConvTranspose | ops.Dense)
    vectors = {role: array.astype(np.float64) for role, array in match.tensors("scaling").items()}
    gamma = vectors["weight"]
    if isinstance(scaling, ops.BatchNorm):
        gamma = scaling.gain(gamma, vectors["running_var"])
    own = match.tensors("layer")
    kernel = own["weight"]
    bias = (own.get("bias", 0) - vectors.get("running_mean", 0.0)) * gamma + vectors.get("bias", 0.0)
    by_filter = gamma.astype(kernel.dtype).reshape(-1, *[1] * (kernel.ndim - 1))
    weights = {layer.tensor("weight"): kernel * by_filter, layer.tensor("bias"): bias.astype(kernel.dtype)}
    scaled = evolve(layer, op=evolve(layer.op, bias=True), sized=layer.sized or match["scaling"].sized)
    return Replacement(layer.name, (scaled,), weights)


# A batch norm or a Scale goes into the conv or dense layer that feeds it alone.
FOLD_SCALE = Rule(
    Pattern("scaling", ops.BatchNorm | ops.Scale, (Pattern("layer", ops.Conv | ops.ConvTranspose | ops.Dense),)),
    _alone_reads_layer,
    _scaled_layer,
)


def _affine_of_constants(match: Match) -> Replacement:
    affine, tensors = match["affine"], match.tensors("affine")
    rescale = ops.Rescale((float(tensors["weight"][0]),), (float(tensors["bias"][0]),))
    return Replacement(affine.name, (evolve(affine, op=rescale),))


# The two numbers of an Affine become constants, which every engine applies in one pass.
FIX_AFFINE = Rule(Pattern("affine", ops.Affine), lambda match: True, _affine_of_constants)


def _resampled_positions(match: Match) -> Replacement:
    position = match["position"]
    assert isinstance(position.op, ops.GridPosition)
    patches, tokens = position.inputs
    table = sampling.resample_positions(position.op, match.type_of(patches), match.tensors("position")["weight"])
    fixed = evolve(position, op=ops.Position(position.op.init), inputs=(tokens,))
    return Replacement(position.name, (fixed,), {fixed.tensor("weight"): table})


# Position embeddings are resampled once, and not for each picture.
FIX_POSITIONS = Rule(Pattern("position", ops.GridPosition), lambda match: True, _resampled_positions)
