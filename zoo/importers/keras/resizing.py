"""Keras's layers that resize a map, which do as `tf.image.resize` does. The functions take NCHW."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.tracing import resizing
from zoo.importers.tracing.constants import check_size
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.reductions import matmul
from zoo.importers.tracing.shapes import pad, slice_along
from zoo.importers.tracing.tensor import Operand
from zoo.importers.tracing.windows import on_maps

_CUBIC_STEPS = 1024  # without antialiasing, TensorFlow looks its cubic up in a table


def _cubic(b: float, c: float, d: Array) -> Array:
    """Mitchell and Netravali's family, at these distances."""
    near = (12 - 9 * b - 6 * c) * d**3 + (12 * b + 6 * c - 18) * d**2 + 6 - 2 * b
    far = -(b + 6 * c) * d**3 + (6 * b + 30 * c) * d**2 - (12 * b + 48 * c) * d + 8 * b + 24 * c
    return np.where(d < 1, near, np.where(d < 2, far, 0)) / 6


_FILTERS: dict[str, Callable[[Array], Array]] = {
    "bicubic": partial(_cubic, 0, 1 / 2),
    "mitchellcubic": partial(_cubic, 1 / 3, 1 / 3),
    "lanczos3": lambda d: np.sinc(d) * np.sinc(d / 3) * (d <= 3),
    "lanczos5": lambda d: np.sinc(d) * np.sinc(d / 5) * (d <= 5),
    "gaussian": lambda d: np.exp(-2 * d**2) * (d < 1.5),
}
METHODS = ("bilinear", "nearest", "area", *_FILTERS)


def _centres(old: int, new: int) -> Array:
    """Those of the outputs, from the input's edge. They are rounded as TensorFlow's are."""
    check_size([new])
    return (np.arange(new, dtype=np.float32) + np.float32(0.5)) * (np.float32(old) / np.float32(new))


def _matrix(old: int, new: int, method: str, antialias: bool) -> Array:
    """(new, old)."""
    check_size([new, old])
    step = old / new
    centres = _centres(old, new).astype(np.float64)
    if method == "bicubic" and not antialias:
        centres = np.rint(centres * _CUBIC_STEPS) / _CUBIC_STEPS
    distances = np.abs(np.arange(old) + 0.5 - centres[:, None])
    if method == "area":
        weights = np.clip((step + 1) / 2 - distances, 0, min(step, 1))
    else:
        weights = _FILTERS[method](distances / (max(step, 1) if antialias else 1))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def resize(x: Operand, size: Sequence[int], method: str = "bilinear", antialias: bool = False) -> Operand:
    lengths = list(zip(x.shape[2:], size, strict=True))
    if method == "nearest":
        return resizing.nearest(x, *(np.floor(_centres(old, new)) for old, new in lengths))
    if method == "bilinear":
        grid = [resizing.coordinates("half_pixel", old, new) for old, new in lengths]
        return resizing.interpolate(x, size, grid, antialias=antialias, repeats_edge=not antialias)
    rows, columns = (_matrix(old, new, method, antialias) for old, new in lengths)
    return matmul(rows, matmul(x, columns.T))


def _centre(x: Operand, size: Sequence[int]) -> Operand:
    for axis, length in enumerate(size, 2):
        start = (x.shape[axis] - length) // 2
        x = slice_along(x, axis, start, start + length)
    return x


def _lengths_at_aspect(x: Operand, size: Sequence[int]) -> list[int]:
    """The height that gives its width the aspect of `size`, and the width that gives its height that."""
    return [x.shape[3] * size[0] // size[1], x.shape[2] * size[1] // size[0]]


def _crop_to_aspect(x: Operand, size: Sequence[int]) -> Operand:
    return _centre(x, np.clip(_lengths_at_aspect(x, size), 1, x.shape[2:]).tolist())


def resize_by_options(call: Call, size: Sequence[int], x: Operand) -> Operand:
    call.choose("fill_mode", "constant")
    fill = call.get("fill_value", 0.0)
    pads = call.get("pad_to_aspect_ratio", False)
    if call.get("crop_to_aspect_ratio", False):
        x = _crop_to_aspect(x, size)
    elif pads:
        margins = np.maximum(np.subtract(_lengths_at_aspect(x, size), x.shape[2:]), 0) // 2
        x = pad(x, [(margin, margin) for margin in (0, 0, *margins)], fill=fill)
    return resize(x, size, call.choose("interpolation", *METHODS), call.get("antialias", False))


def _resizing(call: Call) -> Operand:
    size = call.get("height"), call.get("width")
    return call.with_channels_first(call.operand(), partial(resize_by_options, call, size))


def _center_crop(call: Call) -> Operand:
    size = call.get("height"), call.get("width")

    def crop(x: Operand) -> Operand:
        fits = x.shape[2] >= size[0] and x.shape[3] >= size[1]
        return _centre(x, size) if fits else resize(_crop_to_aspect(x, size), size)

    return call.with_channels_first(call.operand(), crop)


def _upsample(call: Call) -> Operand:
    x = call.operand()
    down, across = [1, *as_list(call.get("size"), x.ndim - 2)][-2:]
    method = call.choose("interpolation", "nearest", *METHODS)

    def upsample(maps: Operand) -> Operand:
        if method in ("nearest", "bilinear"):
            return on_maps(maps, partial(current().add, ops.Upsample((down, across), method)))
        return resize(maps, (maps.shape[2] * down, maps.shape[3] * across), method)

    return call.with_channels_first(x, upsample)


LAYERS: dict[str, Converter] = {
    "Resizing": _resizing,
    "CenterCrop": _center_crop,
    "UpSampling1D": _upsample,
    "UpSampling2D": _upsample,
}
