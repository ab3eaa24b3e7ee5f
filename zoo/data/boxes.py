"""From the boxes that an annotation file gives to sound ones, as fractions of the upright picture."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Array
from zoo.base.errors import abridge
from zoo.base.progress import progress
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.images import UnreadableImage, stored_size
from zoo.data.labels import sorted_classes, tidied

log = logging.getLogger(__name__)

# A target is an array of rows: x1, y1, x2, y2, the class, and the kind.
CLASS, KIND = 4, 5
PLAIN, DIFFICULT, CROWD = 0, 1, 2
_SLACK = 0.005  # an overhang below this share of the picture is rounding, and not worth a note
_MOST_NOTES = 20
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
    size: tuple[float, float] | None = (1, 1)


def dataset(
    origin: str, annotations: Iterable[Annotation], count: int, classes: Iterable[str] | None = None
) -> Dataset:
    """Unsound boxes are clipped or dropped, and their files named. The classes are those given, or else those met."""
    paths, notes, labels, targets = [], list[tuple[str, str]](), [], np.empty(count, object)
    for index, each in enumerate(progress(annotations, "reading boxes", count)):
        corners, kept, faults = _sound(each)
        notes += [(each.source, fault) for fault in faults]
        paths.append(str(each.image))
        labels.append([tidied(box.label) for box in kept])
        targets[index] = np.column_stack([corners, np.zeros(len(kept)), [box.kind for box in kept]]).astype(np.float32)
    if classes is None:
        names = sorted_classes(origin, (label for each in labels for label in each))
    else:
        names = tuple(dict.fromkeys(map(tidied, classes)))
    places = {name: place for place, name in enumerate(names)}
    for target, own in zip(targets, labels, strict=True):
        target[:, CLASS] = [places[label] for label in own]
    for source, fault in notes[:_MOST_NOTES]:
        log.warning("%s: %s.", source, fault)
    if rest := dict.fromkeys(Path(source).name for source, _ in notes[_MOST_NOTES:]):
        log.warning("boxes are also mended in %s.", abridge(rest, 100))
    return Dataset(origin, ListedExamples(paths, targets), names)


def _sound(annotation: Annotation) -> tuple[Array, list[Box], list[str]]:
    with np.errstate(all="ignore"):
        corners, faults = _fractions(annotation)
        clipped = np.clip(corners, 0, 1)
        keep = np.isfinite(corners).all(1) & (clipped[:, 2:] - clipped[:, :2] > 1e-6).all(1)
        overhang = keep & (np.abs(clipped - corners) > _SLACK).any(1)
    if not keep.all():
        faults.append(f"dropped {np.count_nonzero(~keep)} of its boxes, as empty, inverted or outside the picture")
    if overhang.any():
        faults.append(f"clipped {np.count_nonzero(overhang)} of its boxes to the picture")
    return clipped[keep], [box for box, kept in zip(annotation.boxes, keep, strict=True) if kept], faults


def _fractions(annotation: Annotation) -> tuple[Array, list[str]]:
    corners, told = np.array([box.corners for box in annotation.boxes]).reshape(-1, 4), annotation.size
    if told == (1, 1) or not annotation.boxes:
        return corners, []
    try:
        width, height, orientation = stored_size(annotation.image)
    except UnreadableImage:  # it is named when the images are read
        return corners / np.tile(told or np.maximum(corners[:, 2:].max(0), 1), 2), []
    upright = (height, width) if orientation in _TURNS else (width, height)
    corners = corners / np.tile(told or upright, 2)
    if told in (None, upright):
        return corners, []
    if told != (width, height):
        return corners, [f"it is for a picture of another size than {upright[0]}x{upright[1]}, so its boxes are scaled"]
    corners = corners[:, [1, 0, 3, 2]]  # it was labelled as it is stored, on its side
    for axis in np.flatnonzero(_TURNS[orientation]):
        corners[:, [axis, axis + 2]] = 1 - corners[:, [axis + 2, axis]]
    return corners, []
