"""A checkpoint's layers, for a target that needs no model."""

import math

from attrs import evolve

from zoo.base.errors import ZooError, abridge
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats.file_format import LayerWriter
from zoo.weights.mapping import Row, left_out_rows
from zoo.weights.matching.grouping import Layer, group
from zoo.weights.matching.order import sort_by_counters
from zoo.weights.matching.overrides import Overrides
from zoo.weights.matching.transfer import hwc_to_chw
from zoo.weights.namings import strip_wrappers


def bare_layers(
    checkpoint: Checkpoint, overrides: Overrides, target_format: str, writer: LayerWriter
) -> tuple[list[Layer], list[Row]]:
    """The layers in canonical layout, under the names that the target gives them."""
    if checkpoint.cut or (checkpoint.flat_kernels and checkpoint.format != target_format):
        raise ZooError(f"{checkpoint.origin} does not hold its kernels' shapes. Name the model with --model.")
    grouping = group(checkpoint, overrides)
    if grouping.strays:
        raise ZooError(
            f"cannot tell what {abridge(grouping.strays)} in {checkpoint.origin} are for. "
            "Give each a role, or null to leave it out, under param_name_map in --map."
        )
    layers = list(grouping.layers)
    ordered = grouping.order is not None
    notes = {}
    if grouping.layout.flatten == "HWC" and (flatten := _find_flatten(layers, ordered, checkpoint.origin)):
        dense, channels = flatten
        kernel = hwc_to_chw(dense.tensors["weight"], channels)
        layers[layers.index(dense)] = evolve(dense, tensors=dense.tensors | {"weight": kernel})
        notes[dense.sources["weight"]] = "inputs reordered from HWC to CHW"
    renamed = writer.rename_in_order(layers) if ordered else layers
    layers = [
        evolve(new, name=overrides.layer_name_map.get(old.name) or strip_wrappers(new.name))
        for old, new in zip(layers, renamed, strict=True)
    ]
    if len({layer.name for layer in layers}) < len(layers):
        raise ZooError("in the map: two layers have one target. Give each its own.")
    rows = [
        Row(source, writer.tensor_name(layer, role), layer.tensors[role].shape, notes.get(source, ""))
        for layer in layers
        for role, source in layer.sources.items()
    ]
    return layers, rows + left_out_rows(grouping.left_out)


def _find_flatten(layers: list[Layer], ordered: bool, origin: str) -> tuple[Layer, int] | None:
    """The dense layer that reads a flattened map, since no layer's width fits it; and that map's channels."""
    filters = {layer.name: layer.shape[0] for layer in layers if layer.kind == "conv"}
    if not filters:
        return None
    conv_order = list(filters) if ordered else sort_by_counters(list(filters))
    channels = filters[conv_order[-1]] if conv_order else max(filters.values())
    unfed = _unfed_dense_layers([layer for layer in layers if layer.kind == "dense"], ordered, channels)
    if not unfed:
        return None
    area, left_over = divmod(unfed[0].shape[1], channels)
    is_square_map = not left_over and math.isqrt(area) ** 2 == area
    if len(unfed) > 1 or not is_square_map or not conv_order:
        raise ZooError(
            f"{unfed[0].name} in {origin} may read a flattened map, whose order differs by framework, and the "
            "shapes do not settle it. Name the model with --model, or give the layers' order in --map; "
            "if it reads no such map, put `layout: {flatten: CHW}` there."
        )
    return unfed[0], channels


def _unfed_dense_layers(dense: list[Layer], ordered: bool, channels: int) -> list[Layer]:
    """Those whose input is as wide as neither the pooled last conv nor an earlier dense layer."""
    by_name = {layer.name: layer for layer in dense}
    order = list(by_name) if ordered else sort_by_counters(list(by_name))

    def is_fed(layer: Layer) -> bool:
        earlier = order[: order.index(layer.name)] if order else [name for name in by_name if name != layer.name]
        return layer.shape[1] in {channels, *(by_name[name].shape[0] for name in earlier)}

    unfed = [layer for layer in dense if not is_fed(layer)]
    if not unfed and not any(layer.shape[1] == channels for layer in dense):
        return dense  # they only seem to feed each other
    return unfed
