"""ONNX's Resize and Upsample."""

import math
from collections.abc import Callable

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.importers.tracing import resizing, shapes
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand

_MODES = (
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "asymmetric",
    "align_corners",
    "tf_half_pixel_for_nn",
)
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@frozen
class _Axis:
    old: int
    new: int
    stated_scale: float | None = None

    @property
    def scale(self) -> float:
        return self.stated_scale or self.new / self.old

    @property
    def changes(self) -> bool:
        return self.scale != 1

    def coordinates(self, mode: str) -> tuple[float, float]:
        if not self.changes:
            return 0.0, 1.0
        if mode == "align_corners":
            return resizing.coordinates("align_corners", self.old, self.new)
        if mode == "asymmetric":
            return resizing.coordinates("asymmetric", self.old, self.new, self.stated_scale)
        start, step = resizing.coordinates("half_pixel", self.old, self.new, self.stated_scale)
        shifts = {"tf_half_pixel_for_nn": 0.5, "half_pixel_symmetric": (self.old - self.new * step) / 2}
        return 0.0 if mode == "pytorch_half_pixel" and self.new == 1 else start + shifts.get(mode, 0.0), step

    def places(self, mode: str) -> Array:
        """The same as `coordinates` give, but rounded as in ONNX Runtime, which decides a nearest pixel on a tie."""
        check_size([self.new])
        outputs, scale = np.arange(self.new, dtype=np.float32), np.float32(self.scale)
        if not self.changes or mode == "asymmetric":
            return outputs / scale
        if mode == "align_corners":
            return outputs * (self.old - 1) / max(self.new - 1, 1)
        if mode == "tf_half_pixel_for_nn":
            return (outputs + 0.5) / scale
        shift = self.coordinates(mode)[0] - self.coordinates("half_pixel")[0]
        return np.float32(shift) + (outputs + 0.5) / scale - 0.5


def _by_scales(x: Operand, scales: dict[int, float]) -> list[_Axis]:
    axes = [
        _Axis(length, math.floor(np.float32(length) * np.float32(scales.get(axis, 1))), scales.get(axis, 1.0))
        for axis, length in enumerate(x.shape)
    ]
    if any(axis.new < 1 for axis in axes):
        raise Unsupported(f"resizes shape {x.shape} to nothing")
    if all(axis.new == axis.old for axis in axes) and any(axis.changes for axis in axes):
        raise Unsupported("has scales that leave the size as it is, on which runtimes disagree")
    return axes


def _read_axes(call: Call) -> list[_Axis]:
    x = call.x
    axes = [axis % x.ndim for axis in call.get("axes", range(x.ndim))]
    call.choose("keep_aspect_ratio_policy", "stretch")
    if sizes := call.integers(3, []):
        by_axis: dict[int, int] = dict(zip(axes, sizes, strict=True))
        return [_Axis(length, by_axis.get(axis, length)) for axis, length in enumerate(x.shape)]
    return _by_scales(x, dict(zip(axes, call.constant(2).tolist(), strict=True)))


def _resize(call: Call) -> Operand:
    if call.version < 11:
        return _upsample(call)
    call.ignore("extrapolation_value")  # of the mode tf_crop_and_resize, which is refused
    axes, mode = _read_axes(call), call.choose("coordinate_transformation_mode", *_MODES)
    rounding = _ROUNDINGS[call.choose("nearest_mode", *_ROUNDINGS)]
    method = call.choose("mode", "nearest", "linear", "cubic")
    options = {
        "cubic_slope": call.get("cubic_coeff_a", -0.75),
        "antialias": bool(call.choose("antialias", 0, 1)),
        "repeats_edge": not call.choose("exclude_outside", 0, 1),
    }
    if method == "nearest":
        return _pick_nearest(call.x, axes, [rounding(axis.places(mode)) for axis in axes])
    return _interpolate(call.x, axes, mode, method, options)


def _upsample(call: Call) -> Operand:
    """Before opset 11, the corner of a pixel counts and not its centre."""
    scales = call.get("scales") if call.version < 9 else call.constant(1).tolist()
    axes = _by_scales(call.x, dict(zip(range(call.x.ndim), scales, strict=True)))
    if call.choose("mode", "nearest", "linear", "bilinear") != "nearest":
        return _interpolate(call.x, axes, "asymmetric", "linear", {})
    return _pick_nearest(
        call.x, axes, [(np.ceil if axis.scale < 1 else np.floor)(axis.places("asymmetric")) for axis in axes]
    )


def _order_as_map(x: Operand, axes: list[_Axis]) -> list[int]:
    """The order that puts the two axes to resize last."""
    changing = {index for index, axis in enumerate(axes) if axis.changes}
    if x.ndim == 4 and changing <= {2, 3}:
        return [0, 1, 2, 3]
    if x.ndim == 4 and changing <= {1, 2}:
        return [0, 3, 1, 2]
    if x.ndim == 4 and len(changing) <= 2 and 0 not in changing:
        return sorted(range(4), key=changing.__contains__)
    raise Unsupported(
        f"resizes shape {x.shape} to {tuple(axis.new for axis in axes)}, and we resize only a map's rows and columns"
    )


def _pick_nearest(x: Operand, axes: list[_Axis], picks: list[Array]) -> Operand:
    if x.ndim != 4 or axes[0].changes or all(axis.changes for axis in axes[1:]):
        for index, (axis, picked) in enumerate(zip(axes, picks, strict=True)):
            x = shapes.take(x, picked.clip(0, axis.old - 1), index) if axis.changes else x
        return x
    order = _order_as_map(x, axes)
    y = resizing.nearest(shapes.transpose(x, order), picks[order[2]], picks[order[3]])
    return shapes.transpose(y, np.argsort(order))


def _interpolate(
    x: Operand, axes: list[_Axis], mode: str, method: resizing.Method, options: dict[str, object]
) -> Operand:
    if x.ndim == 3:  # as a map of one row
        row = _interpolate(shapes.expand_dims(x, [2]), [*axes[:2], _Axis(1, 1), axes[2]], mode, method, options)
        return shapes.squeeze(row, [2])
    order = _order_as_map(x, axes)
    spatial = [axes[index] for index in order[2:]]
    grid = [axis.coordinates(mode) for axis in spatial]
    if options.get("antialias") and mode == "align_corners":
        raise Unsupported("aligns the corners with antialias, on which runtimes disagree")
    y = resizing.interpolate(shapes.transpose(x, order), [axis.new for axis in spatial], grid, method, **options)  # type: ignore[arg-type]
    return shapes.transpose(y, np.argsort(order))


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _upsample}
