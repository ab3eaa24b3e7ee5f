"""Segmenting a large picture tile by tile. Only the picture, its mask and one batch are in memory."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.base.progress import progress
from zoo.base.schema import structure
from zoo.data.images import Picture
from zoo.data.prefetch import batched
from zoo.data.preprocessing import Frame, load, preprocess_planes
from zoo.inference.compiled import ReadyModel
from zoo.tasks.results import Answer
from zoo.tasks.segmentation.task import SegmentationTask

_SMALLEST_TILE = 16
_OVERLAP = 0.25  # the least share of a tile that its neighbour has too


class _Span(NamedTuple):
    """A tile along one axis."""

    seen: slice
    kept: slice  # up to the middle of each overlap, since a model knows least at a tile's edge

    @property
    def kept_of_seen(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def check_side(tile: object) -> int:
    side = structure(tile, int, "tile")
    if side < _SMALLEST_TILE:
        raise ZooError(f"tile is a side in pixels, of at least {_SMALLEST_TILE}, and not {side}. Try the input's size.")
    return side


def segment(model: ReadyModel, picture: Picture, side: int, batch_size: int) -> tuple[Answer, tuple[int, int]]:
    """The answer, and the picture's (width, height).

    A tile has the shape of the model's input, and this longer side. Each is resized as a picture of its own.
    """
    spec, task = model.spec, SegmentationTask(model.spec)
    planes = load(picture, spec.in_channels)
    width, height = planes[0].size
    tile_height, tile_width = (max(1, round(side * each / max(spec.input_size))) for each in spec.input_size)
    tiles = list(itertools.product(_lay_out(height, tile_height), _lay_out(width, tile_width)))

    def prepare(rows: _Span, columns: _Span) -> tuple[Array, Frame]:
        box = columns.seen.start, rows.seen.start, columns.seen.stop, rows.seen.stop
        return preprocess_planes([plane.crop(box) for plane in planes], spec)

    mask = np.empty((height, width), np.uint8)
    for batch in batched(progress(tiles, "tiles", len(tiles)), batch_size):
        inputs, frames = zip(*itertools.starmap(prepare, batch), strict=True)
        for (rows, columns), frame, *outputs in zip(batch, frames, *model.run_for_task(inputs), strict=True):
            mask[rows.kept, columns.kept] = task.find_mask(outputs, frame)[rows.kept_of_seen, columns.kept_of_seen]
    return task.describe_mask(mask), (width, height)


def _lay_out(length: int, tile: int) -> list[_Span]:
    """Evenly, with the first and the last at the picture's edges."""
    tile = min(tile, length)
    count = 1 + math.ceil((length - tile) / (tile * (1 - _OVERLAP)))
    starts = np.linspace(0, length - tile, count).round().astype(int).tolist()
    borders = [0, *((first + tile + second) // 2 for first, second in itertools.pairwise(starts)), length]
    return [
        _Span(slice(start, start + tile), slice(*kept))
        for start, kept in zip(starts, itertools.pairwise(borders), strict=True)
    ]
