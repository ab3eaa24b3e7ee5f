"""Resampling as matrices, so that every backend computes the same numbers from a product that it has.

"linear" and "cubic" weigh the pixels around a place with a triangle and with Keys's cubic.
"area" is adaptive average pooling: output i is the mean of the pixels from floor(i * step) up to ceil((i + 1) * step).
"""

import math

import numpy as np

from zoo.base.arrays import Array
from zoo.graph.ops import Resample
from zoo.graph.values import ValueType


def matrices(op: Resample, x: ValueType) -> tuple[Array, Array]:
    """(new height, height) and (new width, width). The output is `rows @ map @ columns.T`."""
    return _axis_matrix(op, 0, x.shape[1]), _axis_matrix(op, 1, x.shape[2])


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
