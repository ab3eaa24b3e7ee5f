"""Non-maximum suppression."""

import numpy as np

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY
from zoo.tasks.detection.overlap import extents, iou

_MOST_CANDIDATES = 30_000


def suppress(corners: Array, scores: Array, least_score: float, most_iou: float, most: int) -> tuple[Array, Array]:
    """Of the boxes of one class that overlap by more than `most_iou`, keep the best.

    `corners` are (boxes, 4) and `scores` (boxes, classes). Returns the kept boxes' indices and classes, best first.
    """
    boxes, labels = np.nonzero(scores >= least_score)
    order = np.argsort(-scores[boxes, labels], kind="stable")[:_MOST_CANDIDATES]
    boxes, labels = boxes[order], labels[order]
    low, high = corners[boxes, :2], corners[boxes, 2:]
    alive = np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < most and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        rivals = np.flatnonzero(alive & (labels == labels[best]))
        alive[rivals] = iou(NUMPY, extents(low[rivals], high[rivals]), extents(low[best], high[best])) <= most_iou
        alive[best] = False
    return boxes[kept], labels[kept]
