"""LabelMe's shapes, drawn into one mask an image as LabelMe draws them: each over the earlier ones."""

import base64
import json
import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from zoo.base import limits
from zoo.base.errors import ZooError, abridge, reason
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data.annotations import around_centre, around_points, read_label
from zoo.data.dataset import Dataset
from zoo.data.encoded import Encoded
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.images import Size, UnreadableImage, upright_size
from zoo.data.labels import sorted_classes, tidy_name
from zoo.data.prefetch import spread
from zoo.data.readers import class_tables, labelme
from zoo.data.segmentation.class_table import is_background
from zoo.data.segmentation.examples import Pair, read_splits
from zoo.data.segmentation.polygons import NO_CLASS, blank_canvas, check_outline, number_labels, whole_size
from zoo.data.segmentation.values import StoredMask, read_mask
from zoo.files import untrusted
from zoo.files.text import contains, read_text

_IGNORE = "__ignore__"
_LINE_WIDTH = 10  # in pixels; this and the next are LabelMe's
_POINT_RADIUS = 5
_SAMPLED_FILES = 20
_RECTANGLE = re.compile(rb'"shape_type"\s*:\s*"rectangle"')
_OUTLINE = re.compile(rb'"shape_type"\s*:\s*(null|"(polygon|mask|circle|linestrip)")|"fill_color"')
# The fewest points of each kind of shape.
_POINTS = {
    "polygon": 3, "oriented_rectangle": 3, "rotation": 3, "rectangle": 2, "circle": 2, "mask": 2, "line": 2,
    "linestrip": 2, "point": 1, "points": 1,
}  # fmt: skip


class _Shape(NamedTuple):
    label: str
    kind: str
    points: list[tuple[float, float]]
    picture: bytes  # of a mask shape, as PNG


class _Drawing(NamedTuple):
    shapes: list[_Shape]
    size: Size | None


def find(source: Source) -> Evidence | None:
    """Rectangles are for a detector first."""
    files = labelme.find_files(source)
    if files is None:
        return None
    sample = spread(files.paired, _SAMPLED_FILES)
    strength = Strength.WEAK
    if any(contains(file, _OUTLINE) for file in sample):
        strength = Strength.LIKELY if any(contains(file, _RECTANGLE) for file in sample) else Strength.STATED
    return Evidence(strength, partial(_read_splits, source, files), files.explained)


def _read_splits(source: Source, files: labelme.Files) -> dict[str, Dataset]:
    origin = str(source.path)
    splits = labelme.sort_into_splits(source, files)
    if unlabelled := [image.path for images in splits.values() for image in images if not image.label_file]:
        note(f"{origin}: left out {len(unlabelled)} images without a JSON file: {abridge(unlabelled, 3)}.")
    drawings = {file: _read_drawing(file) for file in progress(files.paired, "reading shapes", len(files.paired))}
    labels = {shape.label for drawing in drawings.values() for shape in drawing.shapes} - {_IGNORE}
    table, ids = number_labels(origin, _order_labels(source, labels))
    ids[_IGNORE] = NO_CLASS

    def pair(picture: str, file: str) -> Pair:
        return Pair(picture, file, partial(_draw, file, picture, drawings[file], ids))

    pairs = {
        split: [pair(image.path, image.label_file) for image in images if image.label_file]
        for split, images in splits.items()
    }
    return read_splits(origin, pairs, table, source.options)


def _order_labels(source: Source, labels: set[str]) -> list[str]:
    """As the list that LabelMe was started with has them, or else sorted."""
    lists = [file for file in class_tables.find_files([source.folder]) if file.suffix.lower() == ".txt"]
    table = class_tables.read_tables(lists)
    listed = [table.names[each] for each in sorted(table.names)] if table else []
    others = sorted_classes(str(source.path), labels - set(listed))
    if table and (unlisted := [label for label in others if not is_background(label)]):
        note(f"{table.origin} lacks the labels {abridge(unlisted)}, so they become the last classes.")
    return [*listed, *others]


def _read_drawing(file: str) -> _Drawing:
    shapes = []
    with untrusted.reading(file, labelme.KIND_OF_FILE):
        content = json.loads(read_text(file, limits.ANNOTATION_BYTES))
        for shape in content["shapes"]:
            kind = shape.get("shape_type") or "polygon"
            points = [(float(x), float(y)) for x, y in shape["points"]]
            if kind not in _POINTS:
                raise ZooError(f"{file} has a shape of the unknown type {kind!r:.40}. Make it a polygon.")
            if len(points) < _POINTS[kind] or not np.isfinite(points).all():
                note(f"{file}: a {kind} lacks some of its points, and is left out.", "files have unfinished shapes")
                continue
            picture = base64.b64decode(shape["mask"]) if kind == "mask" else b""
            shapes.append(_Shape(tidy_name(read_label(shape["label"], file)), kind, points, picture))
        return _Drawing(shapes, whole_size(content.get("imageWidth"), content.get("imageHeight")))


def _draw(file: str, picture: str, drawing: _Drawing, ids: dict[str, int]) -> StoredMask:
    canvas = Image.fromarray(blank_canvas(file, drawing.size or upright_size(picture)).astype(np.int32))
    pen = ImageDraw.Draw(canvas)
    for shape in drawing.shapes:
        try:
            check_outline(np.ravel(shape.points), canvas.size)
            _draw_shape(pen, shape, ids[shape.label], file)
        except (ValueError, OverflowError) as error:
            raise UnreadableImage(
                f"{file} has a {shape.kind} that cannot be drawn: {reason(error)}. Correct or remove it."
            ) from error
    return StoredMask(np.asarray(canvas))


def _draw_shape(pen: ImageDraw.ImageDraw, shape: _Shape, class_id: int, file: str) -> None:
    points = shape.points
    if shape.kind == "rectangle":
        pen.rectangle(around_points(points), class_id)
    elif shape.kind == "circle":
        diameter = 2 * math.dist(points[0], points[1])
        pen.ellipse(around_centre(*points[0], diameter, diameter), class_id)
    elif shape.kind in ("line", "linestrip"):
        pen.line(points, class_id, _LINE_WIDTH)
    elif shape.kind in ("point", "points"):
        for point in points:
            pen.ellipse(around_centre(*point, 2 * _POINT_RADIUS, 2 * _POINT_RADIUS), class_id)
    elif shape.kind == "mask":
        left, top, _, _ = around_points(points)
        stencil = read_mask(Encoded(f"a mask shape of {file}", shape.picture)).pixels > 0
        pen.bitmap((int(left), int(top)), Image.fromarray(stencil), class_id)
    else:
        pen.polygon(points, class_id)
