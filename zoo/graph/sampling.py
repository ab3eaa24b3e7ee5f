"""Resampling as matrices, so that every backend computes the same numbers from a product that it has.

"linear" and "cubic" weigh the pixels around a place with a triangle and with Keys's cubic.
"area" is adaptive average pooling: output i is the mean of the pixels from floor(i * step) up to ceil((i + 1) * step).
"""

import math
from typing import Literal, get_args

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.graph.ops import AvgPool, GridPosition, Pair, Resample
from zoo.graph.values import ValueType, map_type

Convention = Literal["half_pixel", "align_corners", "asymmetric"]  # as ONNX's Resize names them

_ROUNDING = 1e-6  # weights that are this close count as the same


def matrices(op: Resample, x: ValueType) -> tuple[Array, Array]:
    """(new height, height) and (new width, width). The output is `rows @ map @ columns.T`."""
    return _axis_matrix(op, 0, x.shape[1]), _axis_matrix(op, 1, x.shape[2])


def position_matrices(op: GridPosition, patches: ValueType) -> tuple[Array, Array]:
    """The same from the op's grid to that of the patches. It is PyTorch's bicubic, or with antialiasing Pillow's."""
    channels, height, width = patches.shape
    start, step = zip(_grid("half_pixel", op.grid[0], height), _grid("half_pixel", op.grid[1], width), strict=True)
    bicubic = Resample(size=(height, width), method="cubic", start=start, step=step)
    if op.antialias:
        bicubic = evolve(bicubic, antialias=True, cubic_slope=-0.5, repeats_edge=False)
    return matrices(bicubic, map_type(channels, *op.grid))


def resample_positions(op: GridPosition, patches: ValueType, table: Array) -> Array:
    """What the op adds to the tokens of these patches: (1, 1 + patches, channels), in the table's type."""
    rows, columns = position_matrices(op, patches)
    learnt = table[0, 1:].astype(np.float64).reshape(*op.grid, -1)  # (rows, columns, C)
    resampled = np.tensordot(rows, columns @ learnt, 1)  # (H, W, C)
    return np.concatenate([table[:, :1], resampled.reshape(1, -1, patches.channels).astype(table.dtype)], 1)


def convention(op: Resample, x: ValueType) -> Convention | None:
    """Under which of these a framework's plain resize to the op's size, by the op's method, is the op."""
    if op.method == "area":
        return None
    own = matrices(op, x)
    for name in get_args(Convention):
        start, step = zip(*(_grid(name, old, new) for old, new in zip(x.shape[1:], op.size, strict=True)), strict=True)
        plain = matrices(evolve(op, start=start, step=step, antialias=False, repeats_edge=True), x)
        if all(np.abs(ours - theirs).max() < _ROUNDING for ours, theirs in zip(own, plain, strict=True)):
            return name  # type: ignore[no-any-return]
    return None


def as_pool(op: Resample, x: ValueType) -> AvgPool | None:
    """The same op as a pool, if it averages bins of one size."""
    _, height, width = x.shape
    if op.method != "area" or height % op.size[0] or width % op.size[1]:
        return None
    window: Pair = height // op.size[0], width // op.size[1]
    return AvgPool(kernel=window, stride=window) if max(window) <= limits.WINDOW else None


def _grid(name: Convention, old: int, new: int) -> tuple[float, float]:
    """The start and the step."""
    if name == "align_corners":
        return 0.0, (old - 1) / (new - 1) if new > 1 else 0.0
    step = old / new
    return (step - 1) / 2 if name == "half_pixel" else 0.0, step


def _axis_matrix(op: Resample, axis: int, length: int) -> Array:
    if op.method == "area":
        weights = _bins(length, op.size[axis])
    else:
        weights = _filter_taps(op, op.start[axis] + op.step[axis] * np.arange(op.size[axis]), op.step[axis], length)
    totals = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(totals, totals, 1))


def _bins(length: int, count: int) -> Array:
    outputs = np.arange(count)[:, None]
    pixels = np.arange(length)
    starts = outputs * length // count
    ends = -(-(outputs + 1) * length // count)
    return np.asarray((starts <= pixels) & (pixels < ends), np.float64)  # [count, length]


def _filter_taps(op: Resample, places: Array, step: float, length: int) -> Array:
    widening = min(max(step, 1.0), length) if op.antialias else 1.0
    reach = math.ceil(widening * (1 if op.method == "linear" else 2))
    pixels = np.floor(places).astype(int)[:, None] + np.arange(-reach, reach + 1)  # [outputs, taps]
    distances = np.abs(pixels - places[:, None]) / widening
    taps = np.maximum(1 - distances, 0) if op.method == "linear" else _cubic(distances, op.cubic_slope)
    if not op.repeats_edge:
        taps = taps * ((pixels >= 0) & (pixels < length))
    weights = np.zeros((len(places), length))
    np.add.at(weights, (np.arange(len(places))[:, None], pixels.clip(0, length - 1)), taps)
    return weights


def _cubic(distance: Array, slope: float) -> Array:
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * slope
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
