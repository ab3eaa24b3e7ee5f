"""YOLO text whose lines are polygons: a class, and then x and y in turns, as fractions of the picture."""

import os
from contextlib import suppress
from functools import partial

import numpy as np
from attrs import evolve

from zoo.base.errors import ZooError
from zoo.base.notes import Notes, note
from zoo.data.annotations import LARGEST_FRACTION, LEAST_POLYGON_VALUES, around_centre
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.images import upright_size
from zoo.data.prefetch import spread
from zoo.data.readers import yolo_lines, yolo_txt
from zoo.data.readers.yolo_lines import Line
from zoo.data.segmentation.examples import Pair, read_splits
from zoo.data.segmentation.polygons import NO_CLASS, Region, number_labels, paint
from zoo.data.segmentation.values import StoredMask
from zoo.data.split_names import WHOLE

_SAMPLED_FILES = 20


def find(source: Source) -> Evidence | None:
    """They are a detector's labels too, so they are never more than likely."""
    found = yolo_txt.find_for(source, _of_polygons)
    if found is None or found.strength == Strength.WEAK:
        return None
    has_polygons = source.options.reader is not None or _has_polygons(spread(list(found.files), _SAMPLED_FILES))
    return evolve(found, strength=Strength.LIKELY) if has_polygons else None


def _has_polygons(files: list[str]) -> bool:
    """A long line may also be a box with landmarks."""
    lines = []
    with Notes().collecting():
        for file in files:
            with suppress(ZooError):  # it may be a list of images or names
                lines += yolo_lines.read_lines(file)
        return yolo_lines.decide_long_lines("", lines) == "polygon"


def _of_polygons(source: Source, split: yolo_txt.Split) -> Dataset:
    origin = str(source.path)
    lines = [line for each in split.lines.values() for line in each]
    boxes = [line.where for line in lines if len(line.values) < LEAST_POLYGON_VALUES]
    if split.settings.has_poses or (boxes and len(boxes) == len(lines)):
        raise ZooError(f"{origin} has boxes or poses, and no polygons. Export it for segmentation.")
    labels = {
        file: [yolo_txt.name_class(line, split.names_for(os.path.dirname(file))) for line in file_lines]
        for file, file_lines in split.lines.items()
    }
    table, ids = number_labels(origin, yolo_txt.join_classes(origin, split))
    if boxes:
        note(f"{origin}: {len(boxes)} lines have only a box, whose pixels are ignored, such as {boxes[0]}.")
    pairs = []
    for image, file in split.pairs:
        named_lines = zip(labels[file], split.lines[file], strict=True) if file else ()
        regions = [_to_region(line, ids[label]) for label, line in named_lines]
        regions.sort(key=lambda region: region.class_id != NO_CLASS)
        pairs.append(Pair(image, file or image, partial(_draw, file or image, image, regions)))
    return read_splits(origin, {WHOLE: pairs}, table, source.options)[WHOLE]


def _to_region(line: Line, class_id: int) -> Region:
    """With its outline as [points, 2], in fractions. A last, odd value is a confidence."""
    if len(line.values) < LEAST_POLYGON_VALUES:
        x1, y1, x2, y2 = around_centre(*line.values[:4])
        return Region(NO_CLASS, np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)]))
    points = np.reshape(line.values[: len(line.values) // 2 * 2], (-1, 2))
    if points.max() > LARGEST_FRACTION:
        raise ZooError(f"{line.where} is in pixels. Write fractions of the picture's width and height.")
    return Region(class_id, points)


def _draw(name: str, picture: str, regions: list[Region]) -> StoredMask:
    size = upright_size(picture)
    in_pixels = [Region(class_id, [(points * size).reshape(-1).tolist()]) for class_id, points in regions]
    return paint(name, in_pixels, size)
