"""Putting back a transposed conv's `output_padding`, which Keras 3.12 leaves out of the config.

Without it the layer's output has another size. The config still records the true size, as the next layer's input.
"""

from collections.abc import Iterator
from typing import Any

from zoo.importers.keras import config
from zoo.importers.keras.call import as_list
from zoo.importers.keras.config import MODELS, LayerJson, Reference

Shape = list[int | None]

TRANSPOSED = ("Conv1DTranspose", "Conv2DTranspose")
# A Sequential records no shape for these, and they do not change it.
_ELEMENTWISE = ("Activation", "ReLU", "LeakyReLU", "ELU", "Dropout", "SpatialDropout1D", "SpatialDropout2D")


def restore(model: LayerJson) -> None:
    """Change the config in place. A layer stays as it is where no fixed size is recorded after it."""
    for outer in (layer for layer in config.walk(model) if layer["class_name"] in MODELS):
        layers = config.layers(outer)
        lacking = {place: layer for place, layer in enumerate(layers) if _lacks_padding(layer)}
        recorded = _find_output_shapes(layers) if lacking else {}
        for place, layer in lacking.items():
            before = _built_for(layer)
            if outer["class_name"] == "Sequential":
                after = _taken_by_next(layers[place + 1 :])
            else:
                after = recorded.get(config.name(layer))
            if before and after and (padding := _infer(config.options(layer), before, after)):
                layer["config"]["output_padding"] = padding


def _lacks_padding(layer: LayerJson) -> bool:
    return layer["class_name"] in TRANSPOSED and "output_padding" not in layer["config"]


def _built_for(layer: LayerJson) -> Shape | None:
    shape: Shape | None = config.plain(layer.get("build_config", {}).get("input_shape"))
    return shape


def _taken_by_next(later: list[LayerJson]) -> Shape | None:
    return next((_built_for(layer) for layer in later if layer["class_name"] not in _ELEMENTWISE), None)


def _find_output_shapes(layers: list[LayerJson]) -> dict[str, Shape]:
    """By a layer's name: the shape of its first call's output, as its readers have it."""
    tensors = _recorded_tensors([reader.get("inbound_nodes") for reader in layers])
    shapes = {Reference(*config.plain(x["keras_history"])): config.plain(x["shape"]) for x in tensors}
    return {source.layer: shape for source, shape in shapes.items() if source.call == source.output == 0}


def _recorded_tensors(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        yield value["config"]
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _recorded_tensors(item)


def _infer(options: dict[str, Any], before: Shape, after: Shape) -> list[int] | None:
    """Keras allows an output padding from 0 to under the stride. Any other size is that of a layer without one."""
    axes = slice(2, None) if options.get("data_format") == "channels_first" else slice(1, -1)
    rank = len(before) - 2
    kernels, strides, rates = (
        as_list(options.get(key, 1), rank) for key in ("kernel_size", "strides", "dilation_rate")
    )
    paddings = []
    for size, result, kernel, stride, rate in zip(before[axes], after[axes], kernels, strides, rates, strict=True):
        if size is None or result is None:
            return None
        span = (kernel - 1) * rate + 1
        kept = span % 2 if options.get("padding") == "same" else span
        paddings.append(result - (size - 1) * stride - kept)
    return paddings if all(0 <= padding < stride for padding, stride in zip(paddings, strides, strict=True)) else None
