"""A checkpoint's layers for a target that needs no model."""

import math

from attrs import evolve

from zoo.base.errors import ZooError, abridge
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats import darknet, paddle_v2, pickled
from zoo.weights.matching import by_name as namings
from zoo.weights.matching import grouping as layers
from zoo.weights.matching.grouping import Layer
from zoo.weights.matching.match import Row, hwc_to_chw, left_out_rows
from zoo.weights.matching.order import counted
from zoo.weights.matching.overrides import Overrides


def bare_layers(checkpoint: Checkpoint, maps: Overrides, format: str) -> tuple[list[Layer], list[Row]]:
    """The layers in canonical layout, under the names that the target gives them."""
    shapeless = checkpoint.format in (darknet.FORMAT, paddle_v2.FORMAT)
    if shapeless and not checkpoint.format == format == paddle_v2.FORMAT:
        raise ZooError(f"{checkpoint.origin} does not hold its kernels' shapes. Name the model with --model.")
    grouping = layers.group(checkpoint, maps)
    if grouping.strays:
        raise ZooError(
            f"cannot tell what {abridge(grouping.strays)} in {checkpoint.origin} are for. "
            "Give each a role, or null to leave it out, under param_name_map in --map."
        )
    found, reordered = grouping.layers, None
    if grouping.layout.flatten == "HWC" and (after := _after_flatten(found, bool(grouping.order), checkpoint.origin)):
        reordered, channels = after
        tensors = reordered.tensors | {"weight": hwc_to_chw(reordered.tensors["weight"], channels)}
        found = [evolve(layer, tensors=tensors) if layer is reordered else layer for layer in found]
    numbered = paddle_v2.numbered(found) if format == paddle_v2.FORMAT and grouping.order else found
    named = [
        evolve(new, name=maps.layer_name_map.get(old.name) or namings.unwrapped(new.name))
        for old, new in zip(found, numbered, strict=True)
    ]
    if len({layer.name for layer in named}) < len(named):
        raise ZooError("in the map: two layers have one target. Give each its own.")
    moved = reordered.sources["weight"] if reordered else None
    rows = [
        Row(
            source,
            tensor_name(format, layer, role),
            layer.tensors[role].shape,
            "inputs reordered from HWC to CHW" * (source == moved),
        )
        for layer in named
        for role, source in layer.sources.items()
    ]
    return named, rows + left_out_rows(grouping.left_out)


def tensor_name(format: str, layer: Layer, role: str) -> str:
    suffixes = {paddle_v2.FORMAT: paddle_v2.SUFFIXES, pickled.PADDLE_FORMAT: pickled.PADDLE_SUFFIXES}.get(format, {})
    return f"{layer.name}.{suffixes.get(role, role)}" if suffixes else layer.tensor(role)


def _after_flatten(found: list[Layer], ordered: bool, origin: str) -> tuple[Layer, int] | None:
    """The dense layer that reads a flattened map, since no layer's width fits it; and that map's channels."""
    convs = {layer.name: layer.shape[0] for layer in found if layer.kind == "conv"}
    dense = [layer for layer in found if layer.kind == "dense"]
    sequence = list(convs) if ordered else counted(list(convs))
    widths = {convs[sequence[-1]]} if sequence else {max(convs.values(), default=0)}
    by_name = {layer.name: layer for layer in dense}
    chain = dense if ordered else [by_name[name] for name in counted(list(by_name)) or ()]

    def is_fed(layer: Layer) -> bool:
        others = chain[: chain.index(layer)] if chain else [other for other in dense if other is not layer]
        return layer.shape[1] in widths | {other.shape[0] for other in others}

    unfed = [layer for layer in dense if not is_fed(layer)]
    if not unfed and not any(layer.shape[1] in widths for layer in dense):
        unfed = dense  # they only seem to feed each other
    if not convs or not unfed:
        return None
    area, left_over = divmod(unfed[0].shape[1], width := widths.pop())
    if len(unfed) > 1 or left_over or math.isqrt(area) ** 2 != area or not sequence:
        raise ZooError(
            f"{unfed[0].name} in {origin} may read a flattened map, whose order differs by framework, and the "
            "shapes do not settle it. Name the model with --model, or give the layers' order in --map; "
            "if it reads no such map, put `layout: {flatten: CHW}` there."
        )
    return unfed[0], width
