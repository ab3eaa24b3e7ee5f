"""Matching a checkpoint to a Graph: group its tensors into layers, pair those with the graph's, and move them over."""

import logging
import re

from attrs import evolve, field, frozen

from zoo.base.arrays import Weights
from zoo.base.errors import Misfit, ZooError, abridge
from zoo.graph import ops
from zoo.graph.adapt import feature_maps
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.weights import namings
from zoo.weights.checkpoint import Checkpoint, Layout
from zoo.weights.foreign import Lifted
from zoo.weights.mapping import Row
from zoo.weights.matching.by_name import pair_by_name, pair_by_overrides
from zoo.weights.matching.by_structure import pair_by_structure
from zoo.weights.matching.by_wiring import find_folded_model, take_by_wiring
from zoo.weights.matching.grouping import Grouping, Pairs, group
from zoo.weights.matching.layout import infer_layout
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides
from zoo.weights.matching.own_names import defies_guessing, take_by_own_names
from zoo.weights.matching.transfer import reconcile_bias, transfer

log = logging.getLogger(__name__)

_TORCH_FORMATS = ("PyTorch", "safetensors")  # whose names can be ours, while a transposed conv lies as (in, out)


@frozen(eq=False)
class Match:
    weights: Weights = field(repr=False)  # under canonical names; what has no place keeps its own name
    rows: list[Row] = field(repr=False)
    by_name: bool = True  # whether the names vouch for the architecture
    backbone_only: bool = False


def match(checkpoint: Checkpoint, spec: ModelSpec, full_spec: ModelSpec, overrides: Overrides) -> Match:
    """`full_spec` is `spec` before any head was cut off. Shapes are left for `fitting` to judge."""
    if checkpoint.cut:
        if overrides != NO_OVERRIDES:
            raise ZooError(
                f"{checkpoint.origin} is a {checkpoint.format} file, which has no names to map. Leave out the map."
            )
        weights, backbone_only = checkpoint.cut(full_spec)
        return _match_bare_numbers(weights, full_spec.graph, backbone_only)

    graph = feature_maps(full_spec).graph if checkpoint.trunk_only else full_spec.graph
    if own := _match_own_names(checkpoint, graph, overrides):
        _check_variances(own.weights, checkpoint, spec)
        return own
    if overrides == NO_OVERRIDES and (folded := find_folded_model(checkpoint, graph)):
        return _match_folded(checkpoint, folded, graph, spec)
    naming = checkpoint.naming
    if naming and naming.refusal:
        raise ZooError(f"{_does_not_fit(checkpoint, spec)} it is {naming.title}, and {naming.refusal}.")
    if naming and naming.joined:
        checkpoint = evolve(checkpoint, tensors=namings.join(checkpoint.tensors, naming.joined))
    if naming and naming.training_only:
        unused = {
            name: "used only in training" for name in checkpoint.tensors if re.fullmatch(naming.training_only, name)
        }
        tensors = {name: array for name, array in checkpoint.tensors.items() if name not in unused}
        checkpoint = evolve(checkpoint, tensors=tensors, left_out=checkpoint.left_out | unused)
    grouping = group(checkpoint, overrides, graph)

    named = pair_by_name(grouping.layers, graph, naming)
    overridden = pair_by_overrides(grouping.layers, graph, overrides, spec.name)
    pairs = {source: target for source, target in named.items() if target not in overridden.values()} | overridden
    pairs |= _pair_the_rest(checkpoint, grouping, pairs, graph, spec, has_names=bool(named))

    _refuse_guesses_of_layout(checkpoint, pairs, graph)

    # A layer that has our name without any translation must have our tensors too.
    under_our_names = set(named) if naming is None else set()
    from_hwc = _flattens_in_hwc(grouping, under_our_names, overrides)
    weights, rows = transfer(grouping, pairs, graph, naming=naming, strict=under_our_names, from_hwc=from_hwc)
    _check_variances(weights, checkpoint, spec)
    return Match(weights, rows, by_name=bool(named), backbone_only=checkpoint.trunk_only)


def _match_own_names(checkpoint: Checkpoint, graph: Graph, overrides: Overrides) -> Match | None:
    is_ours = checkpoint.spec is not None or defies_guessing(graph)
    if not is_ours or evolve(overrides, layout=Layout()) != NO_OVERRIDES:
        return None
    if checkpoint.format in _TORCH_FORMATS and any(param.kind == "transposed_conv" for param in graph.params.values()):
        return None
    taken = take_by_own_names(checkpoint, graph, infer_layout(checkpoint, overrides.layout, graph))
    return Match(*taken, backbone_only=checkpoint.trunk_only) if taken else None


def _match_folded(checkpoint: Checkpoint, folded: Lifted, graph: Graph, spec: ModelSpec) -> Match:
    try:
        weights, rows = take_by_wiring(folded, graph)
    except Misfit as error:
        raise Misfit(
            f"{_does_not_fit(checkpoint, spec)} {error}. Check the model and its cfg fields, or open the file as it "
            "is, without a model."
        ) from None
    log.info(
        "%s has its batch norms folded into its convs, so those of %s only add a bias. `zoo train` measures them on "
        "its data; in a loop of your own, keep them frozen.",
        checkpoint.origin,
        spec.name,
    )
    return Match(weights, rows)


def _refuse_guesses_of_layout(checkpoint: Checkpoint, pairs: Pairs, graph: Graph) -> None:
    """Such a tensor could have the right shape, and its axes in the wrong order."""
    for name in pairs.values():
        op = graph[name].op
        if isinstance(op, ops.ConvTranspose) or (isinstance(op, ops.Table) and len(op.shape) > 1):
            raise ZooError(
                f"{checkpoint.origin} cannot be matched safely: nothing says how it lays out {name}, a "
                f"{type(op).__name__}. Give weights that were saved from this model, or import the source's own model."
            )


def _does_not_fit(checkpoint: Checkpoint, spec: ModelSpec) -> str:
    return f"{checkpoint.origin} does not fit {spec.name}:"


def _match_bare_numbers(weights: Weights, graph: Graph, backbone_only: bool) -> Match:
    """A file without names was cut by the graph itself, so only the biases are left to do."""
    rows = [Row("(next in the file)", name, array.shape) for name, array in weights.items()]
    for name in graph.layers:
        if graph.norm_after(name) and f"{name}.weight" in weights:
            reconcile_bias(graph, name, weights, rows)
    return Match(weights, rows, by_name=False, backbone_only=backbone_only)


def _pair_the_rest(
    checkpoint: Checkpoint, grouping: Grouping, pairs: Pairs, graph: Graph, spec: ModelSpec, has_names: bool
) -> Pairs:
    """Partners by shape and order, for the layers that are not in `pairs`."""
    try:
        by_shape = _pair_with_or_without_head(grouping, pairs, graph, spec.graph)
    except Misfit as error:
        if has_names:
            return {}  # `fitting` then says by name what is missing or extra
        remedy = "Check the model and its cfg fields; `zoo show FILE` lists the tensors."
        raise Misfit(f"{_does_not_fit(checkpoint, spec)} {error}{_describe_oddities(grouping)}\n{remedy}") from None
    except ZooError as error:
        raise ZooError(f"{checkpoint.origin} cannot be matched safely: {error}") from None
    guesses = [f"{source} as {target}" for source, target in by_shape.items() if target not in graph.heads]
    if has_names and guesses:
        log.warning("%s: taken by shape, not by name: %s.", checkpoint.origin, abridge(guesses))
    return by_shape


def _pair_with_or_without_head(grouping: Grouping, pairs: Pairs, full_graph: Graph, cut_graph: Graph) -> Pairs:
    unpaired = [layer for layer in grouping.layers if layer.name not in pairs]
    if pairs and not unpaired:
        return {}
    taken = set(pairs.values())
    try:
        return pair_by_structure(unpaired, grouping.order, full_graph, taken)
    except Misfit:
        if cut_graph.layers.keys() == full_graph.layers.keys():
            raise
        return pair_by_structure(unpaired, grouping.order, cut_graph, taken)


def _describe_oddities(grouping: Grouping) -> str:
    norms = [layer for layer in grouping.layers if layer.kind == "batch_norm"]
    oddities = {
        "batch norms without moving statistics": [norm.name for norm in norms if "running_var" not in norm.tensors],
        "tensors of no known role": list(grouping.strays),
    }
    return "".join(f"\n  {title}: {abridge(names, 3)}" for title, names in oddities.items() if names)


def _flattens_in_hwc(grouping: Grouping, under_our_names: set[str], overrides: Overrides) -> bool:
    # Only our own Keras models have our dotted names, and they flatten in our order. A checkpoint has no other sign.
    if not overrides.layout.flatten and any("." in name for name in under_our_names):
        return False
    return grouping.layout.flatten == "HWC"


def _check_variances(weights: Weights, checkpoint: Checkpoint, spec: ModelSpec) -> None:
    for name, array in weights.items():
        if name.endswith(".running_var") and (array < 0).any():
            raise ZooError(
                f"{_does_not_fit(checkpoint, spec)} the variance {name} has negative values. "
                "If its tensors are mixed up, use param_name_map."
            )
