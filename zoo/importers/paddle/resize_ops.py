"""Paddle's interpolations. Fluid's first ones have "_v1" after their name."""

from functools import partial

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.importers.paddle.arguments import channels_first, in_own_layout, numbers
from zoo.importers.tracing import resizing
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand


@frozen
class _Axis:
    old: int
    new: int
    scale: float | None  # where it decides the step between two outputs

    def coordinates(self, alignment: resizing.Alignment) -> tuple[float, float]:
        return resizing.coordinates(alignment, self.old, self.new, self.scale)

    def nearest(self, aligns_corners: bool) -> Array:
        """In float32, whose rounding decides on a tie."""
        check_size([self.new])
        _, step = self.coordinates("align_corners" if aligns_corners else "asymmetric")
        places = np.float32(step) * np.arange(self.new, dtype=np.float32)
        return np.asarray(np.floor(places.astype(np.float64) + (0.5 if aligns_corners else 0)))


def _read_axes(call: Call, old: tuple[int, ...], is_v1: bool) -> list[_Axis]:
    """A list of size tensors counts first, then one size tensor, then the scale, and last the stated size."""
    call.ignore("out_d")  # of volumes
    stated = [call.get("out_h", 0), call.get("out_w", 0)]
    scales = numbers(call, 3, "scale", [])
    scales = scales * 2 if len(scales) == 1 else scales
    if min(scales, default=0) <= 0 or call.slot(2):
        scales = [None, None]
    elif len(scales) == len(old):
        stated = [int(np.float32(length) * np.float32(scale)) for length, scale in zip(old, scales, strict=True)]
    new = [int(length) for length in numbers(call, 2, "size", None) or numbers(call, 1, "size", stated)]
    if not len(old) == len(new) == len(scales) == 2 or min(new) < 1:
        raise Unsupported(f"resizes {old} to {tuple(new)[:6]}, and we resize only a map's rows and columns")
    return [_Axis(*axis) for axis in zip(old, new, [None, None] if is_v1 else scales, strict=True)]


def _interpolate(method: str, is_v1: bool, call: Call) -> Operand:
    call.choose("interp_method", method)
    x = channels_first(call)
    axes = _read_axes(call, x.shape[2:], is_v1)
    aligns_corners, mode = call.choose("align_corners", True, False), call.choose("align_mode", 1, 0)
    if all(axis.old == axis.new for axis in axes):
        return call.x
    if method == "nearest":
        return in_own_layout(call, resizing.nearest(x, *(axis.nearest(aligns_corners) for axis in axes)))
    alignment: resizing.Alignment = "asymmetric" if mode == 1 and method == "bilinear" else "half_pixel"
    grid = [axis.coordinates("align_corners" if aligns_corners else alignment) for axis in axes]
    y = resizing.interpolate(x, [axis.new for axis in axes], grid, "linear" if method == "bilinear" else "cubic")
    return in_own_layout(call, y)


CONVERTERS: dict[str, Converter] = {
    f"{method}_interp{suffix}": partial(_interpolate, method, bool(suffix))
    for method in ("nearest", "bilinear", "bicubic")
    for suffix in ("", "_v1")
}
