"""Resizing a map, in NCHW."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.shapes import take
from zoo.importers.tracing.tensor import Operand
from zoo.importers.tracing.windows import on_maps

Alignment = Literal["half_pixel", "align_corners", "asymmetric"]
Method = Literal["linear", "cubic"]

_LARGEST_UPSAMPLE = 8  # past this factor, a bilinear Upsample is slower on Paddle than the matrices


def coordinates(alignment: Alignment, old: int, new: int, scale: float | None = None) -> tuple[float, float]:
    """Where the first output lies in the input, and the step to the next. `scale` is a stated new / old."""
    if alignment == "align_corners":
        return 0.0, (old - 1) / (new - 1) if new > 1 else 0.0
    step = 1 / scale if scale else old / new
    return (step - 1) / 2 if alignment == "half_pixel" else 0.0, step


def nearest(x: Operand, rows: Array, columns: Array) -> Operand:
    """The pixels in these rows and columns. Each runtime rounds its own way, so the reader works them out."""
    picked = [
        np.clip(indices, 0, old - 1).astype(np.int64) for indices, old in zip((rows, columns), x.shape[2:], strict=True)
    ]
    down, across = map(_count_repeats, picked, x.shape[2:])
    if down and across and (down, across) != (1, 1):
        return on_maps(x, lambda value: current().add(ops.Upsample((down, across)), value))
    return take(take(x, picked[0], 2), picked[1], 3)


def _count_repeats(indices: Array, length: int) -> int:
    """How often they pick each of so many entries, one after the other. 0 if they do anything else."""
    times = len(indices) // length
    return times if times and np.array_equal(indices, np.arange(length).repeat(times)) else 0


def interpolate(
    x: Operand,
    size: Sequence[int],
    grid: Sequence[tuple[float, float]],
    method: Method = "linear",
    *,
    cubic_slope: float = -0.75,
    antialias: bool = False,
    repeats_edge: bool = True,
) -> Operand:
    """`grid` has the `coordinates` of the rows and of the columns. The options are those of `ops.Resample`."""
    height, width = map(int, size)
    (top, down), (left, across) = grid
    op = ops.Resample(
        size=(height, width), method=method, start=(float(top), float(left)), step=(float(down), float(across))
    )
    if op.size == x.shape[2:] and op.start == (0, 0) and op.step == (1, 1):
        return x
    if x.shape[2:] == (1, 1):
        return nearest(x, np.zeros(height), np.zeros(width))
    factor = (height // x.shape[2], width // x.shape[3])
    whole = [
        coordinates("half_pixel", old, old * times) for old, times in zip(x.shape[2:], factor, strict=True) if times
    ]
    is_whole = (
        len(whole) == 2
        and op.size == (x.shape[2] * factor[0], x.shape[3] * factor[1])
        and np.allclose(grid, whole, 0, 1e-9)
    )
    if method == "linear" and is_whole and max(factor) <= _LARGEST_UPSAMPLE:
        return on_maps(x, lambda value: current().add(ops.Upsample(factor, "bilinear"), value))
    op = evolve(op, cubic_slope=float(cubic_slope), antialias=antialias, repeats_edge=repeats_edge)
    return on_maps(x, lambda value: current().add(op, value))
