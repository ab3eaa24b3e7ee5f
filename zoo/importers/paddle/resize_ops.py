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
        """For a single output, Paddle's step is 0."""
        if self.new == 1:
            return -0.5 if alignment == "half_pixel" else 0.0, 0.0
        return resizing.coordinates(alignment, self.old, self.new, self.scale)

    def nearest(self, aligns_corners: bool) -> Array:
        """In float32, whose rounding decides on a tie."""
        check_size([self.new])
        _, step = self.coordinates("align_corners" if aligns_corners else "asymmetric")
        places = np.float32(step) * np.arange(self.new, dtype=np.float32)
        return np.asarray(np.floor(places.astype(np.float64) + (0.5 if aligns_corners else 0)))


def _scaled_length(length: int, scale: float) -> int:
    """Paddle once stored the scale in float32, and multiplied in that. Now it does both in float64."""
    is_float32 = float(np.float32(scale)) == scale
    if is_float32 and int(np.float32(length) * np.float32(scale)) != int(length * scale):
        raise Unsupported(f"scales {length} pixels by {scale:g}, which Paddle's versions round in two ways")
    return int(length * scale)


def _read_axes(call: Call, old: tuple[int, ...]) -> list[_Axis]:
    """A list of size tensors counts first, then one size tensor, then the scale, and last the stated size."""
    call.ignore("out_d")  # of volumes
    stated = [call.get("out_h", 0), call.get("out_w", 0)]
    scales = numbers(call, 3, "scale", [])
    scales = scales * 2 if len(scales) == 1 else scales
    if min(scales, default=0) <= 0 or call.slot(2):
        scales = [None, None]
    elif len(scales) == len(old):
        stated = list(map(_scaled_length, old, scales))
    new = [int(length) for length in numbers(call, 2, "size", None) or numbers(call, 1, "size", stated)]
    if not len(old) == len(new) == len(scales) == 2 or min(new) < 1:
        raise Unsupported(f"resizes {old} to {tuple(new)[:6]}, and we resize only a map's rows and columns")
    if scales[0] and new != stated:
        raise Unsupported("has both a scale and another size, on which Paddle's versions disagree")
    return [_Axis(*axis) for axis in zip(old, new, scales, strict=True)]


def _interpolate(method: str, is_v1: bool, call: Call) -> Operand:
    call.choose("interp_method", method)
    x = channels_first(call)
    axes = _read_axes(call, x.shape[2:])
    aligns_corners, mode = call.choose("align_corners", True, False), call.choose("align_mode", 1, 0)
    if all(axis.old == axis.new for axis in axes):
        return call.x
    if is_v1 and not aligns_corners and any(axis.scale and axis.old * axis.scale != axis.new for axis in axes):
        raise Unsupported("has a scale that gives no whole size, on which Paddle's versions disagree")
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
