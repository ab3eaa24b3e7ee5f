"""From the boxes that an annotation file gives to sound ones, as fractions of the upright picture."""

import logging
from collections.abc import Iterable
from itertools import chain, compress
from pathlib import Path

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Array
from zoo.base.errors import abridge
from zoo.base.progress import progress
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.images import UnreadableImage, stored_size
from zoo.data.labels import sorted_classes, tidy_name

log = logging.getLogger(__name__)

# A target is an array of rows: x1, y1, x2, y2, the class, and the kind.
CLASS, KIND = 4, 5
PLAIN, DIFFICULT, CROWD = 0, 1, 2
_SLACK = 0.005  # an overhang below this share of the picture is rounding, and not worth a note
_LEAST_SIDE = 1e-6  # as a share of the picture
_MOST_NOTES = 20
_FRACTIONS = (1, 1)  # the size that corners refer to when they are fractions already
# The EXIF orientations that swap x and y, and whether each is then mirrored.
_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


@frozen
class Box:
    corners: tuple[float, float, float, float]
    label: str
    kind: int = PLAIN


@frozen
class Annotation:
    """`size` is the width and height that the corners refer to: None for the picture's own, (1, 1) for fractions."""

    source: str  # for messages
    image: Path
    boxes: list[Box] = field(factory=list)
    size: tuple[float, float] | None = _FRACTIONS


def dataset(
    origin: str, annotations: Iterable[Annotation], count: int, classes: Iterable[str] | None = None
) -> Dataset:
    """Unsound boxes are clipped or dropped, and their files named. The classes are those given, or else those met."""
    paths = []
    labels = []  # of each picture's boxes
    targets = np.empty(count, object)  # of arrays [boxes, 6]
    notes: list[tuple[str, str]] = []  # a source, and what was wrong in it
    for index, annotation in enumerate(progress(annotations, "reading boxes", count)):
        corners, kept, faults = _mend_boxes(annotation)
        paths.append(str(annotation.image))
        labels.append([tidy_name(box.label) for box in kept])
        targets[index] = np.zeros((len(kept), KIND + 1), np.float32)
        targets[index][:, :CLASS] = corners
        targets[index][:, KIND] = [box.kind for box in kept]
        notes += [(annotation.source, fault) for fault in faults]

    if classes is None:
        names = sorted_classes(origin, chain.from_iterable(labels))
    else:
        names = tuple(dict.fromkeys(map(tidy_name, classes)))
    class_index = {name: index for index, name in enumerate(names)}
    for target, box_labels in zip(targets, labels, strict=True):
        target[:, CLASS] = [class_index[label] for label in box_labels]

    _log_notes(notes)
    return Dataset(origin, ListedExamples(paths, targets), names)


def _log_notes(notes: list[tuple[str, str]]) -> None:
    for source, fault in notes[:_MOST_NOTES]:
        log.warning("%s: %s.", source, fault)
    other_files = dict.fromkeys(Path(source).name for source, _ in notes[_MOST_NOTES:])
    if other_files:
        log.warning("boxes are also mended in %s.", abridge(other_files, 100))


def _mend_boxes(annotation: Annotation) -> tuple[Array, list[Box], list[str]]:
    """The corners of the sound boxes as clipped fractions, those boxes, and what was wrong."""
    with np.errstate(all="ignore"):
        corners, faults = _to_fractions(annotation)
        clipped = np.clip(corners, 0, 1)
        x1, y1, x2, y2 = clipped.T
        has_area = (x2 - x1 > _LEAST_SIDE) & (y2 - y1 > _LEAST_SIDE)  # [boxes]
        keep = np.isfinite(corners).all(axis=1) & has_area
        overhangs = keep & (np.abs(clipped - corners) > _SLACK).any(axis=1)
    if not keep.all():
        faults.append(f"dropped {np.count_nonzero(~keep)} of its boxes, as empty, inverted or outside the picture")
    if overhangs.any():
        faults.append(f"clipped {np.count_nonzero(overhangs)} of its boxes to the picture")
    return clipped[keep], list(compress(annotation.boxes, keep)), faults


def _to_fractions(annotation: Annotation) -> tuple[Array, list[str]]:
    """The corners as fractions of the upright picture, and what was wrong."""
    corners = np.array([box.corners for box in annotation.boxes]).reshape(-1, 4)  # [boxes, 4]
    labelled_size = annotation.size
    if labelled_size == _FRACTIONS or not annotation.boxes:
        return corners, []
    try:
        width, height, orientation = stored_size(annotation.image)
    except UnreadableImage:  # it is named when the images are read
        _, _, right, bottom = corners.max(axis=0)
        return corners / np.tile(labelled_size or np.maximum([right, bottom], 1), 2), []

    upright_size = (height, width) if orientation in _TURNS else (width, height)
    corners = corners / np.tile(labelled_size or upright_size, 2)
    if labelled_size in (None, upright_size):
        return corners, []
    if labelled_size == (width, height):  # it was labelled as it is stored, on its side
        return _turn_upright(corners, orientation), []
    width, height = upright_size
    return corners, [f"it is for a picture of another size than {width}x{height}, so its boxes are scaled"]


def _turn_upright(corners: Array, orientation: int) -> Array:
    y1, x1, y2, x2 = corners.T  # the stored x is the upright y
    mirrors_x, mirrors_y = _TURNS[orientation]
    if mirrors_x:
        x1, x2 = 1 - x2, 1 - x1
    if mirrors_y:
        y1, y2 = 1 - y2, 1 - y1
    return np.column_stack([x1, y1, x2, y2])
