"""COCO's average precision, with no limit on the boxes of a picture.

It equals that of pycocotools' COCOeval, which holds the overlap of every pair of boxes in the data set and visits each
in Python: minutes and gigabytes for crowded pictures. Here only a block of overlaps exists at a time.
"""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.data import boxes

_SCORE = boxes.KIND  # a prediction has its score where a true box has its kind
_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_PAIRS_A_BLOCK = 2**18
_WRONG, _RIGHT, _IGNORED = range(3)  # what a prediction is


@frozen(eq=False)
class Matches:
    """A picture's boxes, as AP judges them at an overlap of 0.5."""

    found: Array  # the predictions that took a plain true box
    false: Array  # those that took none
    missed: Array  # the plain true boxes that were not taken
    ignored: Array  # the crowd and difficult ones


def match_boxes(true: Array, predicted: Array) -> Matches:
    """Both are (boxes, 6), as for `precision_curves`."""
    predicted = predicted[_best_first(predicted)]
    verdicts, is_free = _judge_picture(true, predicted)
    is_plain = true[:, boxes.KIND] == boxes.PLAIN
    return Matches(
        found=predicted[verdicts[:, 0] == _RIGHT],
        false=predicted[verdicts[:, 0] == _WRONG],
        missed=true[is_plain & is_free[0]],
        ignored=true[~is_plain],
    )


def precision_curves(true: list[Array], predicted: list[Array]) -> dict[int, Array]:
    """For each class that has a plain true box, (overlaps, recalls). A row's mean is AP at 0.5, 0.55, ..., 0.95.

    Both hold an array (boxes, 6) for each picture: the corners, the class, and the kind or the score. Fractions of the
    picture serve as corners, because scaling an axis leaves overlaps as they are.
    """
    predicted = [rows[_best_first(rows)] for rows in predicted]
    verdicts = np.concatenate([_judge_picture(*pair)[0] for pair in zip(true, predicted, strict=True)])
    all_true, all_predicted = np.concatenate(true), np.concatenate(predicted)
    order = _best_first(all_predicted)
    verdicts, predicted_labels = verdicts[order], all_predicted[order, boxes.CLASS]
    labels, counts = np.unique(all_true[all_true[:, boxes.KIND] == boxes.PLAIN, boxes.CLASS], return_counts=True)
    return {
        int(label): np.array([_precisions(column, count) for column in verdicts[predicted_labels == label].T])
        for label, count in zip(labels, counts, strict=True)
    }


def _best_first(predicted: Array) -> Array:
    return np.argsort(-predicted[:, _SCORE], kind="stable")


def _judge_picture(true: Array, predicted: Array) -> tuple[Array, Array]:
    """Each prediction in turn takes the nearest true box that is free, a plain one if it can.

    One that takes a crowd box or VOC's `difficult` one is ignored, and a crowd box stays free. Returns the verdicts,
    (predictions, overlaps), and whether each true box is still free, (overlaps, true).
    """
    verdicts = np.full((len(predicted), len(_OVERLAPS)), _WRONG, np.int8)
    is_plain, is_crowd = (true[:, boxes.KIND] == kind for kind in (boxes.PLAIN, boxes.CROWD))
    is_free = np.ones((len(_OVERLAPS), len(true)), bool)
    for index, overlaps in _near_predictions(true, predicted):
        near = np.flatnonzero(overlaps >= _OVERLAPS[0])
        near = near[np.lexsort((overlaps[near], is_plain[near]))[::-1]]  # the one that it prefers comes first
        can_take = is_free[:, near] & (overlaps[near] >= _OVERLAPS[:, None])  # (overlaps, near)
        matched = np.flatnonzero(can_take.any(1))
        taken = near[can_take[matched].argmax(1)]
        verdicts[index, matched] = np.where(is_plain[taken], _RIGHT, _IGNORED)
        is_free[matched, taken] = is_crowd[taken]
    return verdicts, is_free


def _near_predictions(true: Array, predicted: Array) -> Iterator[tuple[int, Array]]:
    """Each prediction that is near a true box of its class: its index, and its overlap with every true box."""
    from pycocotools.mask import iou

    if not len(true):
        return
    true_boxes = _as_coco_boxes(true)
    is_crowd = (true[:, boxes.KIND] == boxes.CROWD).tolist()
    block_size = max(1, _PAIRS_A_BLOCK // len(true))
    for start in range(0, len(predicted), block_size):
        block = predicted[start : start + block_size]
        same_class = block[:, boxes.CLASS, None] == true[:, boxes.CLASS]
        overlaps = iou(_as_coco_boxes(block), true_boxes, is_crowd) * same_class  # (block, true)
        for row in np.flatnonzero(overlaps.max(1) >= _OVERLAPS[0]):
            yield start + int(row), overlaps[row]


def _as_coco_boxes(rows: Array) -> Array:
    """(boxes, 4): x, y, width and height."""
    corners = rows[:, :4].astype(np.float64)
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _precisions(verdicts: Array, num_true: int) -> Array:
    """For each of 101 recalls, the best precision at that recall or a higher one. Verdicts come best first."""
    num_right = np.cumsum(verdicts[verdicts != _IGNORED] == _RIGHT)
    precision = num_right / np.arange(1, len(num_right) + 1)
    precision = np.append(precision, 0)  # at the recalls that are never reached
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return np.asarray(envelope[np.searchsorted(num_right / num_true, _RECALLS)])
