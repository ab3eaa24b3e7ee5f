"""Moving boxes with their picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.data import boxes
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.warps import Warp
from zoo.data.preprocessing import Frame

_KINDS_OF_BOX = len((boxes.PLAIN, boxes.DIFFICULT, boxes.CROWD))


@frozen
class BoxGeometry(Geometry):
    """A transform drops labels along with their boxes, so the label carries the kind: class + kind * num_classes."""

    KEYS = ("bboxes", "labels")
    IS_PLACED = True

    num_classes: int

    def warp(self, target: Array, frame: Frame, warps: Sequence[Warp], input_size: tuple[int, int]) -> Array:
        """Each box becomes the bounds of what still shows of it. Where that is little, it is ignored as a crowd is."""
        rows = []
        for (x1, y1, x2, y2), (*_, index, kind) in zip(frame.place(target[:, : boxes.CLASS]), target, strict=True):
            outline = _clip_polygon(np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)]), input_size)
            whole_area = (x2 - x1) * (y2 - y1)
            for warp in warps:
                outline = _clip_polygon(warp.move(outline), input_size)
                whole_area *= abs(np.linalg.det(warp.matrix[:, :2]))
            if area := _polygon_area(outline):
                fractions = outline / input_size
                is_sliver = area < boxes.LEAST_VISIBLE * whole_area
                rows.append([*fractions.min(axis=0), *fractions.max(axis=0), index, boxes.CROWD if is_sliver else kind])
        return np.array(rows, np.float32).reshape(-1, boxes.KIND + 1)

    def join(self, targets: Sequence[Array], frames: Sequence[Frame], size: tuple[int, int]) -> Array:
        """What overhangs stays, because the task asks how much of a box is left to see."""
        rows = [
            np.hstack([frame.place(target[:, : boxes.CLASS]) / np.tile(size, 2), target[:, boxes.CLASS :]])
            for target, frame in zip(targets, frames, strict=True)
        ]
        return np.concatenate(rows).astype(np.float32)

    def to_keys(self, target: Array, picture_size: tuple[int, int]) -> dict[str, Array]:
        corners = target[:, : boxes.CLASS] * np.tile(picture_size, 2)
        labels = target[:, boxes.CLASS] + target[:, boxes.KIND] * self.num_classes
        return {"bboxes": corners.astype(np.float32), "labels": labels.astype(np.int64)}

    def from_keys(self, result: Mapping[str, Any], target: Array, picture_size: tuple[int, int]) -> Array:
        corners = _read_corners(result["bboxes"])  # [boxes, 4]
        labels = self._read_labels(result["labels"])  # [boxes]
        if len(corners) != len(labels):
            raise ZooError(
                f"transform returned {len(corners)} bboxes and {len(labels)} labels. Drop each label with its box; in "
                'albumentations, label_fields=["labels"] does that.'
            )
        kinds, classes = np.divmod(labels, self.num_classes)
        # What overhangs stays, because the task asks how much of a box is left to see.
        rows = np.column_stack([corners / np.tile(picture_size, 2), classes, kinds])
        return rows.astype(np.float32)

    def _read_labels(self, given: object) -> Array:
        labels = _read_numbers(given, "labels").reshape(-1)
        is_known = (labels >= 0) & (labels < _KINDS_OF_BOX * self.num_classes) & (labels == np.round(labels))
        if not is_known.all():
            raise ZooError(
                f"transform returned the labels {abridge(labels[~is_known])}, and the model has {self.num_classes} "
                "classes. Return the labels that it was given, for the boxes that it keeps."
            )
        return labels


def _clip_polygon(points: Array, size: tuple[int, int]) -> Array:
    """The part of a convex polygon [points, 2] that is inside the picture, by Sutherland and Hodgman's method."""
    if ((points >= 0) & (points <= size)).all():
        return points
    for axis, side in enumerate(size):
        points = _cut_polygon(points, depths=points[:, axis])
        points = _cut_polygon(points, depths=side - points[:, axis])
    return points


def _cut_polygon(points: Array, depths: Array) -> Array:
    """The part on the inner side of a line. `depths` say how far inside each point is."""
    kept = []
    for index, (point, depth) in enumerate(zip(points, depths, strict=True)):
        previous, previous_depth = points[index - 1], depths[index - 1]
        if depth * previous_depth < 0:
            kept.append(point + (previous - point) * depth / (depth - previous_depth))
        if depth >= 0:
            kept.append(point)
    return np.array(kept).reshape(-1, 2)


def _polygon_area(points: Array) -> float:
    x, y = (points - points[:1]).T  # from its first point, which closes the shoelace formula's sum
    return float(abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2)


def _read_corners(given: object) -> Array:
    corners = _read_numbers(given, "bboxes")
    if not corners.size:
        return np.zeros((0, 4))
    remedy = "Return a row of x1, y1, x2, y2 for each box, in the pixels of the picture that it returns."
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ZooError(f"transform returned bboxes of shape {corners.shape}. {remedy}")
    is_sound = np.isfinite(corners).all(axis=1) & (corners[:, :2] <= corners[:, 2:]).all(axis=1)
    if not is_sound.all():
        first = corners[~is_sound][0].round(2).tolist()
        raise ZooError(f"transform returned the box {first}, whose corners are out of order or not finite. {remedy}")
    # A crop may leave a sliver in the first pixel too, but that starts at 0.
    if corners.min() >= 0 and corners.max() <= 1 and corners[:, :2].any():
        raise ZooError(f"transform returned bboxes between 0 and 1, as fractions of the picture. {remedy}")
    return corners


def _read_numbers(given: object, key: str) -> Array:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise ZooError(f"transform returned {key} {given!r:.80}. Return an array or a list of numbers.") from None
