"""Masks from the outlines of single objects, as COCO has them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.data.annotations import LEAST_POLYGON_VALUES, stated_size
from zoo.data.images import Size, UnreadableImage
from zoo.data.labels import tidy_name
from zoo.data.segmentation.class_table import BACKGROUND, ClassTable, is_background
from zoo.data.segmentation.values import StoredMask

NO_CLASS = -1
_LEAST_VISIBLE = 0.1  # of an object
_FARTHEST = 4  # of a point, in the picture's longer sides


class Region(NamedTuple):
    """`outline` is a list of polygons in pixels, each as x, y, x, y and so on; or a run-length encoding."""

    class_id: int
    outline: Any


class _Runs(NamedTuple):
    """An object's pixels, counted down the columns. Listed singly, those of many objects might not fit in memory."""

    gaps: Array  # before each run
    lengths: Array

    def places(self) -> Array:
        return np.asarray(np.arange(self.lengths.sum()) + np.repeat(np.cumsum(self.gaps), self.lengths))


def number_labels(origin: str, labels: Iterable[str]) -> tuple[ClassTable, dict[str, int]]:
    """The table with the background first, and the id of each label."""
    tidy_names = {label: BACKGROUND if is_background(label) else tidy_name(label) for label in labels}
    names = list(dict.fromkeys([BACKGROUND, *tidy_names.values()]))
    if len(names) > limits.MASK_CLASSES:
        raise ZooError(
            f"{origin} has {len(names)} classes with the background, and the limit is {limits.MASK_CLASSES}. "
            "Merge some, or leave some out."
        )
    table = ClassTable(origin, dict(enumerate(names)), is_exact=True)
    return table, {label: names.index(name) for label, name in tidy_names.items()}


def whole_size(width: float | str | None, height: float | str | None) -> Size | None:
    """That which a file states, if it knows one."""
    size = stated_size(width, height)
    return (int(size[0]), int(size[1])) if size else None


def blank_canvas(name: str, size: Size) -> Array:
    width, height = size
    if width * height > limits.IMAGE_PIXELS:
        raise UnreadableImage(
            f"{name} is for a picture of {width}x{height}, which is over the limit of {limits.IMAGE_PIXELS:,} pixels. "
            "Correct the size."
        )
    return np.zeros((height, width), np.int16)


def check_outline(values: Array, size: Size) -> None:
    """Of x and y in turns. Raises ValueError. Drawing takes time or memory for every step, outside the picture too."""
    if len(values) % 2 or not (np.abs(values) <= _FARTHEST * max(size)).all():
        raise ValueError("its points are not pairs of x and y in the picture's pixels")
    steps = np.abs(np.diff(values.reshape(-1, 2), axis=0)).max(axis=1)  # [edges]
    if steps.sum() > limits.OUTLINE_PIXELS:
        raise ValueError(f"it is longer than the limit of {limits.OUTLINE_PIXELS:,} pixels")


def paint(name: str, regions: Sequence[Region], size: Size) -> StoredMask:
    """A later region covers an earlier one. But files have no order of depth, so one that is all hidden goes on top."""
    canvas = blank_canvas(name, size).T.copy()  # COCO's pixels run down the columns
    pixels = canvas.reshape(-1)
    try:
        covered = [(region.class_id, _find_runs(region.outline, size)) for region in regions]
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else reason(error)
        raise UnreadableImage(f"{name} has an outline that cannot be drawn: {cause}. Correct or remove it.") from error
    for class_id, runs in covered:
        pixels[runs.places()] = class_id
    for class_id, runs in sorted(covered, key=lambda pair: -pair[1].lengths.sum()):
        places = runs.places()
        if class_id > 0 and np.count_nonzero(pixels[places] == class_id) < _LEAST_VISIBLE * len(places):
            pixels[places] = class_id
    return StoredMask(canvas.T)


def _find_runs(outline: Any, size: Size) -> _Runs:
    width, height = size
    encoding = outline if isinstance(outline, dict) else _encode_polygons(outline, size)
    if list(map(float, encoding["size"])) != [height, width]:
        raise ValueError(f"its run-length encoding has the size {encoding['size']!r:.40}, and not {[height, width]}")
    counts = encoding["counts"]
    lengths = np.array(_decompress(counts) if isinstance(counts, str) else counts, np.int64)
    if lengths.ndim != 1 or (lengths < 0).any() or sum(lengths.tolist()) != width * height:
        raise ValueError("its runs do not add up to the picture's pixels")
    return _Runs(*lengths[: len(lengths) // 2 * 2].reshape(-1, 2).T)


def _encode_polygons(outline: Any, size: Size) -> dict[str, Any]:
    from pycocotools import mask as coco_masks

    width, height = size
    is_one_polygon = bool(outline) and not isinstance(outline[0], list)
    polygons = [np.array(each, np.float64).reshape(-1) for each in ([outline] if is_one_polygon else outline)]
    for polygon in polygons:
        check_outline(polygon, size)
    with_area = [polygon.tolist() for polygon in polygons if len(polygon) >= LEAST_POLYGON_VALUES]
    if not with_area:
        return {"size": [height, width], "counts": [width * height]}
    encoding = coco_masks.merge(coco_masks.frPyObjects(with_area, height, width))
    return {"size": encoding["size"], "counts": encoding["counts"].decode()}


def _decompress(text: str) -> list[int]:
    """The lengths of the runs. pycocotools trusts them, and would give stale memory for too few.

    A number is written five bits a character, the lowest first, with a sixth that says that more follow. From the
    fourth on, it is the difference from the run two before.
    """
    lengths: list[int] = []
    number = shift = 0
    for character in text:
        more, bits = divmod(ord(character) - ord("0"), 32)
        if more not in (0, 1) or shift > 60:
            raise ValueError("its run-length encoding is garbled")
        number |= bits << shift
        shift += 5
        if not more:
            signed = number - (1 << shift) if bits >= 16 else number
            lengths.append(signed + lengths[-2] if len(lengths) > 2 else signed)
            number = shift = 0
    return lengths
