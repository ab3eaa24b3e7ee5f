"""LabelMe's JSON: a file of shapes for each image, beside it or in annotations/. The folders give the splits."""

import json
import math
import os
from functools import partial
from typing import Any, NamedTuple

from zoo.base import limits
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data import boxes
from zoo.data.annotations import Annotation, Box, Corners, around_centre, around_points, read_label, stated_size
from zoo.data.dataset import Dataset
from zoo.data.evidence import Deferred, Evidence, LazySplits, Source, Strength
from zoo.data.readers.label_files import LabelledImage, drop_derived, note_background, note_orphans, pair_by_name
from zoo.data.split_names import split_in
from zoo.files import untrusted
from zoo.files.text import peek, read_text

KIND_OF_FILE = "LabelMe JSON with shapes"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_SAMPLED_FILES = 5


class Files(NamedTuple):
    images: list[LabelledImage]
    paired: list[str]
    orphans: list[str]

    @property
    def explained(self) -> list[str]:
        return [*self.paired, *self.orphans]


def find(source: Source) -> Evidence | None:
    files = find_files(source)
    return Evidence(Strength.STATED, partial(_read_splits, source, files), files.explained) if files else None


def find_files(source: Source) -> Files | None:
    if source.is_file:
        return None
    images, orphans = pair_by_name(source.folder, ".json")
    files = [image.label_file for image in images if image.label_file]
    if not any(map(_is_labelme, files[:_SAMPLED_FILES])):
        return None
    return Files(images, files, list(filter(_is_labelme, orphans)))


def _is_labelme(file: str) -> bool:
    """The picture itself may come first, and fill the start of the file."""
    start = peek(file)
    return '"shapes"' in start or '"imageData"' in start


def sort_into_splits(source: Source, files: Files) -> dict[str, list[LabelledImage]]:
    note_orphans(source.path, map(os.path.basename, files.orphans))
    splits: dict[str, list[LabelledImage]] = {}
    for image in drop_derived(source.path, files.images):
        splits.setdefault(split_in(image.folder.parts), []).append(image)
    return splits


def _read_splits(source: Source, files: Files) -> LazySplits:
    return {
        split: Deferred(partial(_read_split, source, split_images), [image.path for image in split_images])
        for split, split_images in sort_into_splits(source, files).items()
    }


def _read_split(source: Source, images: list[LabelledImage]) -> Dataset:
    note_background(source.path, [image.name for image in images if not image.label_file], "a JSON file")
    annotations = list(map(_read_annotation, progress(images, "reading boxes", len(images))))
    return boxes.dataset(str(source.path), annotations, source.options)


def _read_annotation(image: LabelledImage) -> Annotation:
    file = image.label_file
    if file is None:
        return Annotation(image.path, image.path)
    with untrusted.reading(file, KIND_OF_FILE):
        content = json.loads(read_text(file, limits.ANNOTATION_BYTES))
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
        return Annotation(file, image.path, _read_boxes(content["shapes"], file), size)


def _read_boxes(shapes: list[dict[str, Any]], file: str) -> list[Box]:
    """The shapes of one group and label are the parts of one object."""
    objects: dict[object, Box] = {}
    for number, shape in enumerate(shapes):
        kind = shape.get("shape_type") or "polygon"
        label = read_label(shape["label"], file)
        if kind in _WITHOUT_AREA:
            note(f"{file}: its points and lines are left out, as they have no box.", "files have points or lines")
            continue
        corners = _enclose(kind, [(float(x), float(y)) for x, y in shape["points"]])
        is_part = shape.get("group_id") is not None and kind != "rectangle"
        key = (label, shape["group_id"]) if is_part else number
        if key in objects:
            others = objects[key].corners
            corners = around_points([corners[:2], corners[2:], others[:2], others[2:]])
        objects[key] = Box(corners, label)
    return list(objects.values())


def _enclose(kind: str, points: list[tuple[float, float]]) -> Corners:
    if kind != "circle":
        return around_points(points)
    centre, on_edge = points
    diameter = 2 * math.dist(centre, on_edge)
    return around_centre(*centre, diameter, diameter)
