"""Where the predictions of a YOLO with anchors lie, and how one becomes a box."""

import math
from functools import lru_cache

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Detection
from zoo.tasks.detection.maps import CENTRE, MAX_LOG_SIZE, SIZE, MapSizes


@frozen
class Level:
    """One output map. A box's centre ranges over `reach` cells."""

    anchors: tuple[tuple[float, float], ...]
    stride: float
    reach: float
    rows: int
    columns: int
    squares_sizes: bool

    @property
    def num_slots(self) -> int:
        return self.rows * self.columns * len(self.anchors)


@frozen(eq=False)
class Slots:
    """The places of the predictions, by level, row, column and anchor. Each is (slots, 2): x and y, in input pixels."""

    origin: Array  # the centre of a box whose sigmoids are 0
    span: Array  # how far the centre moves as they go to 1
    anchor: Array
    squares_sizes: bool


def levels_of(spec: ModelSpec, sizes: MapSizes) -> tuple[Level, ...]:
    record, graph = spec.task, spec.graph
    assert isinstance(record, Detection)
    levels = []
    for index, name in enumerate(graph.outputs):
        rows, columns = sizes[index]
        reach = record.reach[index] if record.reach else 1
        levels.append(Level(record.anchors[index], graph.strides[name], reach, rows, columns, record.squares_sizes))
    return tuple(levels)


@lru_cache(maxsize=32)
def slots_of(levels: tuple[Level, ...]) -> Slots:
    origins, spans, anchors = [], [], []
    for level in levels:
        row, column, anchor = np.indices((level.rows, level.columns, len(level.anchors))).reshape(3, -1)
        origins.append((np.column_stack([column, row]) - (level.reach - 1) / 2) * level.stride)
        spans.append(np.full((level.num_slots, 2), level.reach * level.stride))
        anchors.append(np.array(level.anchors)[anchor])
    return Slots(np.concatenate(origins), np.concatenate(spans), np.concatenate(anchors), levels[0].squares_sizes)


def decode_corners(xp: Arithmetic, raw: Tensor, slots: Slots) -> tuple[Tensor, Tensor]:
    """From predictions (batch, slots, channels), the top left and the bottom right corners, each (batch, slots, 2)."""
    origin, span, half_anchor = (xp.tensor(table[None], raw) for table in (slots.origin, slots.span, slots.anchor / 2))
    centres = xp.sigmoid(raw[:, :, CENTRE]) * span + origin
    if slots.squares_sizes:
        root = xp.sigmoid(raw[:, :, SIZE]) * 2.0
        half_sizes = root * root * half_anchor
    else:
        half_sizes = xp.exp(xp.minimum(raw[:, :, SIZE], MAX_LOG_SIZE)) * half_anchor
    return centres - half_sizes, centres + half_sizes


def decode_log_sizes(xp: TensorOps, raw: Tensor, squares_sizes: bool) -> Tensor:
    """From predictions (batch, count, channels), the logarithms of each box's width and height over its anchor's."""
    if squares_sizes:
        return (math.log(2) - xp.softplus(-raw[:, :, SIZE])) * 2
    return raw[:, :, SIZE]
