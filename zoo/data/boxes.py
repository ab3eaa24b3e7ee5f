"""From the boxes that an annotation file gives to sound ones, as fractions of the upright picture."""

from collections.abc import Iterable
from itertools import chain, compress
from pathlib import Path

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import abridge
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data.annotations import CROWD, DIFFICULT, PLAIN, Annotation
from zoo.data.box_frames import SLACK, Placed, place_boxes
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.labels import sorted_classes, tidy_name
from zoo.data.options import ReadOptions

__all__ = ["CLASS", "CROWD", "DIFFICULT", "KIND", "LEAST_VISIBLE", "PLAIN", "dataset", "mend", "of_placed"]

# A target is an array of rows: x1, y1, x2, y2, the class, and the kind.
CLASS, KIND = 4, 5
LEAST_VISIBLE = 0.25  # a box of which augmentation leaves less is neither an object nor background
_LEAST_SIDE = 1e-6  # as a share of the picture
_MOST_NOTES = 20


def dataset(
    origin: str, annotations: list[Annotation], options: ReadOptions, classes: Iterable[str] | None = None
) -> Dataset:
    """Unsound boxes are clipped or dropped, and their files named. The classes are those given, or else those met."""
    return of_placed(origin, annotations, place_boxes(origin, annotations, options), classes)


def of_placed(
    origin: str, annotations: list[Annotation], placed: list[Placed], classes: Iterable[str] | None
) -> Dataset:
    labels = []  # of each picture's boxes
    targets = np.empty(len(annotations), object)  # of arrays [boxes, 6]
    faults: list[tuple[str, str]] = []  # a source, and what was wrong in it
    pairs = zip(annotations, placed, strict=True)
    for index, (annotation, (corners, placing_faults, _)) in enumerate(progress(pairs, "checking boxes", len(targets))):
        clipped, keep, box_faults = mend(corners)
        kept = list(compress(annotation.boxes, keep))
        labels.append([tidy_name(box.label) for box in kept])
        targets[index] = np.zeros((len(kept), KIND + 1), np.float32)
        targets[index][:, :CLASS] = clipped[keep]
        targets[index][:, KIND] = [box.kind for box in kept]
        faults += [(annotation.source, fault) for fault in placing_faults + box_faults]

    if classes is None:
        names = sorted_classes(origin, chain.from_iterable(labels))
    else:
        names = tuple(dict.fromkeys(map(tidy_name, classes)))
    class_index = {name: index for index, name in enumerate(names)}
    for target, box_labels in zip(targets, labels, strict=True):
        target[:, CLASS] = [class_index[label] for label in box_labels]

    _note_faults(faults)
    return Dataset(origin, ListedExamples([annotation.image for annotation in annotations], targets), names)


def _note_faults(faults: list[tuple[str, str]]) -> None:
    for source, fault in faults[:_MOST_NOTES]:
        note(f"{source}: {fault}.")
    other_files = dict.fromkeys(Path(source).name for source, _ in faults[_MOST_NOTES:])
    if other_files:
        note(f"boxes are also mended in {abridge(other_files, 100)}.")


def mend(corners: Array) -> tuple[Array, Array, list[str]]:
    """The corners clipped to the picture, which of the boxes are sound, and what was wrong."""
    with np.errstate(all="ignore"):
        clipped = np.clip(corners, 0, 1)
        x1, y1, x2, y2 = clipped.T
        has_area = (x2 - x1 > _LEAST_SIDE) & (y2 - y1 > _LEAST_SIDE)  # [boxes]
        keep = np.isfinite(corners).all(axis=1) & has_area
        overhangs = keep & (np.abs(clipped - corners) > SLACK).any(axis=1)
    faults = []
    if not keep.all():
        faults.append(f"dropped {np.count_nonzero(~keep)} of its boxes, as empty, inverted or outside the picture")
    if overhangs.any():
        faults.append(f"clipped {np.count_nonzero(overhangs)} of its boxes to the picture")
    return clipped, keep, faults
