"""Non-maximum suppression."""

import numpy as np

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY
from zoo.tasks.detection.overlap import extents, iou


def suppress(
    corners: Array, scores: Array, least_score: float, most_iou: float, most: int, across_classes: bool = False
) -> tuple[Array, Array]:
    """Of the boxes of one class, or of any, that overlap by more than `most_iou`, keep the best.

    `corners` are (boxes, 4) and `scores` (boxes, classes). Returns the kept boxes' indices and classes, best first.
    One box at a time is compared with the others, so memory is linear in their number.
    """
    boxes, labels = np.nonzero(scores >= least_score)
    order = np.argsort(-scores[boxes, labels], kind="stable")
    boxes, labels = boxes[order], labels[order]
    groups = np.zeros_like(labels) if across_classes else labels
    alive = np.ones(len(boxes), bool)
    alive_of_group: dict[int, Array] = {}
    kept: list[int] = []
    while len(kept) < most and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        group = int(groups[best])
        rivals = alive_of_group[group] if group in alive_of_group else np.flatnonzero(groups == group)
        theirs, own = corners.take(boxes[rivals], 0), corners[boxes[best]]
        alive[rivals] = iou(NUMPY, extents(theirs[:, :2], theirs[:, 2:]), extents(own[:2], own[2:])) <= most_iou
        alive[best] = False
        alive_of_group[group] = rivals[alive[rivals]]
    return boxes[kept], labels[kept]
