"""Matching a checkpoint to a Graph: which tensor is which, and each in canonical form."""

import logging
import math

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.errors import Misfit, ZooError, abridge, unknown
from zoo.graph import ops
from zoo.graph.adapt import feature_maps
from zoo.graph.graph import INPUT, Graph
from zoo.graph.spec import ModelSpec
from zoo.graph.values import Shape
from zoo.weights import namings
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.mapping import Row, left_out_rows
from zoo.weights.matching import grouping as layers
from zoo.weights.matching.by_structure import Pairs, align
from zoo.weights.matching.grouping import Grouping, Layer
from zoo.weights.matching.overrides import NO_OVERRIDES, Overrides

log = logging.getLogger(__name__)


@frozen(eq=False)
class Match:
    weights: Weights = field(repr=False)  # under canonical names; what has no place keeps its own name
    rows: list[Row] = field(repr=False)
    by_name: bool = True  # whether the names vouch for the architecture
    backbone_only: bool = False


def match(checkpoint: Checkpoint, spec: ModelSpec, whole: ModelSpec, maps: Overrides) -> Match:
    """`whole` is `spec` before any head was cut off. Shapes are left for `fitting` to judge."""
    if checkpoint.cut:
        if maps != NO_OVERRIDES:
            raise ZooError(
                f"{checkpoint.origin} is a {checkpoint.format} file, which has no names to map. Leave out the map."
            )
        weights, backbone_only = checkpoint.cut(whole)
        rows = [Row("(next in the file)", name, array.shape) for name, array in weights.items()]
        for name in whole.graph.layers:
            if whole.graph.norm_after(name) and f"{name}.weight" in weights:
                _settle_bias(whole.graph, name, weights, rows)
        return Match(weights, rows, False, backbone_only)
    graph, start = whole.graph, f"{checkpoint.origin} does not fit {spec.name}:"
    if checkpoint.trunk_only:
        graph = feature_maps(whole).graph
    naming = checkpoint.naming
    if naming and naming.refusal:
        raise ZooError(f"{start} it is {naming.title}, and {naming.refusal}.")
    if naming and naming.joined:
        checkpoint = evolve(checkpoint, tensors=namings.join(checkpoint.tensors, naming.joined))
    grouping = layers.group(checkpoint, maps, graph)
    named = _by_name(grouping.layers, graph, naming)
    told = {source: target for source, target in maps.layer_name_map.items() if target is not None}
    told |= {
        layer.name: layer.name for layer in grouping.layers if _renamed(layer, maps) and layer.name in graph.layers
    }
    for target in told.values():
        if target not in graph.layers:
            raise ZooError(f"in the map: {unknown(f'layer of {spec.name}', target, graph.layers)}")
    if len(set(told.values())) < len(told):
        raise ZooError("in the map: two layers have one target. Give each its own.")
    pairs = {source: target for source, target in named.items() if target not in told.values()} | told
    try:
        pairs |= (aligned := _by_structure(grouping, pairs, graph, spec.graph))
        if named and (guessed := [f"{a} as {b}" for a, b in aligned.items() if b not in graph.heads]):
            log.warning("%s: taken by shape, not by name: %s.", checkpoint.origin, abridge(guessed))
    except Misfit as error:
        if not named:
            remedy = "Check the model and its cfg fields; `zoo show FILE` lists the tensors."
            raise Misfit(f"{start} {error}{_oddities(grouping)}\n{remedy}") from None
    except ZooError as error:
        raise ZooError(f"{checkpoint.origin} cannot be matched safely: {error}") from None
    # Only our own Keras models have our dotted names, and they flatten in our order. A checkpoint has no other sign.
    ours = bool(named) and naming is None and any("." in name for name in named) and not maps.layout.flatten
    strict = {source for source in named if naming is None}
    weights, rows = _transfer(grouping, pairs, graph, naming, strict, grouping.layout.flatten == "HWC" and not ours)
    for name, array in weights.items():
        if name.endswith(".running_var") and (array < 0).any():
            raise ZooError(
                f"{start} the variance {name} has negative values. If its tensors are mixed up, use param_name_map."
            )
    return Match(weights, rows, bool(named), checkpoint.trunk_only)


def _renamed(layer: Layer, maps: Overrides) -> bool:
    return any(source in maps.param_name_map for source in layer.sources.values())


def _by_name(found: list[Layer], graph: Graph, naming: namings.Naming | None) -> Pairs:
    """Pairs by name, if most names are the graph's. A few alone would be a coincidence."""
    names = {layer.name: layer.name if layer.name in graph.layers else namings.unwrapped(layer.name) for layer in found}
    if naming and naming.rename:
        names = {source: naming.rename(name, graph) for source, name in names.items()}
    prefix = next(iter(names.values()), "").partition(".")[0] + "."
    options = [
        names,
        {source: name.removeprefix(prefix) for source, name in names.items()},  # held by an outer module
    ]
    pairs = max(
        ({source: name for source, name in option.items() if name in graph.layers} for option in options), key=len
    )
    distinct = len(set(pairs.values())) == len(pairs)
    return pairs if distinct and 2 * len(pairs) > min(len(found), len(graph.layers)) else {}


def _by_structure(grouping: Grouping, pairs: Pairs, whole: Graph, cut: Graph) -> Pairs:
    rest = [layer for layer in grouping.layers if layer.name not in pairs]
    if not rest and pairs:
        return {}
    try:
        return align(rest, grouping.order, whole, set(pairs.values()))
    except Misfit:
        if cut.layers.keys() == whole.layers.keys():
            raise
        return align(rest, grouping.order, cut, set(pairs.values()))


def _oddities(grouping: Grouping) -> str:
    bare = [
        layer.name for layer in grouping.layers if layer.kind == "batch_norm" and "running_var" not in layer.tensors
    ]
    lines = [("batch norms without moving statistics", bare), ("tensors of no known role", list(grouping.strays))]
    return "".join(f"\n  {title}: {abridge(names, 3)}" for title, names in lines if names)


def _transfer(
    grouping: Grouping, pairs: Pairs, graph: Graph, naming: namings.Naming | None, strict: set[str], from_hwc: bool
) -> tuple[Weights, list[Row]]:
    weights, rows = dict(grouping.strays), []
    place = {name: index for index, name in enumerate(graph.layers)}
    for layer in sorted(grouping.layers, key=lambda layer: place.get(pairs.get(layer.name, ""), len(place))):
        if layer.name not in pairs:
            weights |= {source: layer.tensors[role] for role, source in layer.sources.items()}
            continue
        name = pairs[layer.name]
        gain = naming.gains.get(namings.unwrapped(layer.name)) if naming else None
        flattened = _flattened(graph, graph[name].inputs[0]) if from_hwc and graph.types[name].kind == "vector" else []
        for role, array in layer.tensors.items():
            notes = []
            if role == "weight" and name in graph.layers:
                array = _reshaped(array, graph.layers[name]["weight"].shape)
            sizes = list(map(math.prod, flattened))
            reorders = any(size > shape[0] for size, shape in zip(sizes, flattened, strict=True))
            if reorders and (role == "weight" or layer.kind == "batch_norm") and array.shape[-1] == sum(sizes):
                parts = np.split(array, np.cumsum(sizes)[:-1], -1)
                parts = [hwc_to_chw(part, shape[0]) for part, shape in zip(parts, flattened, strict=True)]
                array = np.concatenate(parts, -1) if len(parts) > 1 else parts[0]
                notes.append("inputs reordered from HWC to CHW")
            if gain and role == "weight":
                array = array * array.dtype.type(gain)
                notes.append(f"times {gain}, for the dropout before it")
            weights[graph.tensor(name, role)] = array
            rows.append(Row(layer.sources[role], graph.tensor(name, role), array.shape, "; ".join(notes)))
    for source, name in pairs.items():
        if source not in strict and f"{name}.running_var" in weights and f"{name}.weight" not in weights:
            weights[f"{name}.weight"] = np.ones_like(weights[f"{name}.running_var"])
            rows.append(Row(None, f"{name}.weight", weights[f"{name}.weight"].shape, "ones: the source has no scale"))
        if f"{name}.weight" in weights and (source not in strict or "bias" not in graph.layers[name]):
            _settle_bias(graph, name, weights, rows)
    return weights, rows + left_out_rows(grouping.left_out)


def hwc_to_chw(array: Array, channels: int) -> Array:
    """Reorder the last axis, which spans a flattened map."""
    return array.reshape(*array.shape[:-1], -1, channels).swapaxes(-1, -2).reshape(array.shape)


def _flattened(graph: Graph, name: str) -> list[Shape]:
    """The shapes of the maps and vectors that lie end to end in this vector."""
    node = None if name == INPUT else graph[name]
    if node and isinstance(node.op, ops.Flatten):
        return [graph.shapes[node.inputs[0]]]
    keeps_order = ops.Dropout | ops.Activation | ops.BatchNorm | ops.LayerNorm | ops.L2Normalize | ops.Concat
    if node and isinstance(node.op, keeps_order):
        return [shape for source in node.inputs for shape in _flattened(graph, source)]
    return [(math.prod(graph.shapes[name]),)]


def _reshaped(kernel: Array, wanted: Shape) -> Array:
    """A flat kernel gets its shape, and a conv that spans its whole input is a dense layer."""
    if kernel.ndim == 1 and kernel.size == math.prod(wanted):
        return kernel.reshape(wanted)
    if kernel.ndim == 4 and kernel.shape[1] > 1 and wanted == (math.prod(kernel.shape[:2]), 1, *kernel.shape[2:]):
        return kernel.swapaxes(0, 1).reshape(wanted)  # Keras 3 names a depthwise kernel like any other
    if {kernel.ndim, len(wanted)} == {2, 4} and math.prod(kernel.shape[1:]) == math.prod(wanted[1:]):
        return kernel.reshape(len(kernel), *wanted[1:])
    return kernel


def _settle_bias(graph: Graph, name: str, weights: Weights, rows: list[Row]) -> None:
    """Where only one side has a bias: zeros for the model's, and the source's goes into the batch norm that follows."""
    bias, mean = f"{name}.bias", f"{graph.norm_after(name)}.running_mean"
    if bias in graph.params and bias not in weights:
        weights[bias] = np.zeros(len(weights[f"{name}.weight"]), weights[f"{name}.weight"].dtype)
        rows.append(Row(None, bias, weights[bias].shape, "zeros: the source has no bias"))
    elif (
        bias in weights and bias not in graph.params and mean in weights and weights[mean].shape == weights[bias].shape
    ):
        weights[mean] = weights[mean] - weights.pop(bias)
        index = next(index for index, row in enumerate(rows) if row.target == bias)
        rows[index] = Row(rows[index].source, mean, rows[index].shape, "a bias, folded into this mean")
