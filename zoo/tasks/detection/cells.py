"""Where an anchor-free detector's predictions lie, and how one becomes a box."""

from functools import lru_cache

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.tensor_ops import Arithmetic, Tensor
from zoo.graph.graph import Graph
from zoo.tasks.detection.maps import CENTRE, MAX_LOG_SIZE, SIZE, MapSizes


@frozen(eq=False)
class Cells:
    """Those of all maps, by map, row and column, in the input's pixels."""

    corner: Array  # (cells, 2): x and y of the top left
    stride: Array  # (cells, 1)


def cells_of(graph: Graph, sizes: MapSizes) -> Cells:
    return _lay_out(tuple(graph.strides[name] for name in graph.outputs), sizes)


@lru_cache(maxsize=32)
def _lay_out(strides: tuple[float, ...], sizes: MapSizes) -> Cells:
    corners, cell_strides = [], []
    for stride, size in zip(strides, sizes, strict=True):
        row, column = np.indices(size).reshape(2, -1)
        corners.append(np.column_stack([column, row]) * stride)
        cell_strides.append(np.full((len(row), 1), stride))
    return Cells(np.concatenate(corners), np.concatenate(cell_strides))


def decode_corners(xp: Arithmetic, raw: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """From predictions (batch, cells, channels), the top left and the bottom right corners, each (batch, cells, 2)."""
    corner, stride = xp.tensor(cells.corner[None], raw), xp.tensor(cells.stride[None], raw)
    centres = raw[:, :, CENTRE] * stride + corner
    half_sizes = xp.exp(xp.minimum(raw[:, :, SIZE], MAX_LOG_SIZE)) * xp.tensor(cells.stride[None] / 2, raw)
    return centres - half_sizes, centres + half_sizes


def encode_corners(corners: Array, cells: Cells) -> Array:
    """The predictions (cells, 4) that give each cell's box."""
    low, high = corners[:, :2], corners[:, 2:]
    return np.hstack([((low + high) / 2 - cells.corner) / cells.stride, np.log((high - low) / cells.stride)])
