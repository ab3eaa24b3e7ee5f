"""SimOTA, which gives each true box the cells that predict it best (Ge et al., 2021, section 2.1).

This is the rule of the paper's code, release 0.3.0, with which the published weights were trained.
"""

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY
from zoo.tasks.detection.cells import Cells
from zoo.tasks.detection.maps import CLASSES, OBJECTNESS
from zoo.tasks.detection.overlap import extents, iou

_CENTRE_RADIUS = 2.5  # in cells
_MOST_CELLS = 10  # of one box
_IOU_WEIGHT = 3.0
_OFF_CENTRE_COST = 1e5
_TINY = 1e-8


@frozen(eq=False)
class Assignment:
    """The cells that are objects. Each has the number of its box, and its prediction's overlap with that."""

    cells: Array
    boxes: Array
    overlaps: Array


def assign(raw: Array, predicted: Array, boxes: Array, labels: Array, cells: Cells) -> Assignment:
    """For one picture. `raw` is (cells, channels), `predicted` its corners (cells, 4), and `boxes` are (count, 4)."""
    is_inside, is_near = cells_inside(boxes, cells), _cells_near_centre(boxes, cells)  # (count, cells)
    candidates = np.flatnonzero((is_inside | is_near).any(0))
    if not len(candidates):
        return Assignment(candidates, candidates, np.zeros(0))

    predicted = predicted[candidates]
    true = extents(boxes[:, None, :2], boxes[:, None, 2:])
    overlaps = iou(NUMPY, true, extents(predicted[:, :2], predicted[:, 2:]))  # (count, candidates)
    is_off_centre = ~(is_inside & is_near)[:, candidates]
    costs = _class_costs(raw[candidates], labels) - _IOU_WEIGHT * np.log(overlaps + _TINY)
    costs[is_off_centre] += _OFF_CENTRE_COST

    # A box takes as many cells as its best overlaps add up to.
    most = min(_MOST_CELLS, len(candidates))
    counts = np.maximum(np.partition(overlaps, -most)[:, -most:].sum(1).astype(np.int64), 1)
    last_costs = np.sort(np.partition(costs, most - 1)[:, :most])[np.arange(len(boxes)), counts - 1]
    is_taken = costs <= last_costs[:, None]

    takers = is_taken.sum(0)
    taken = np.flatnonzero(takers)
    owners = np.where(takers[taken] > 1, costs[:, taken].argmin(0), is_taken[:, taken].argmax(0))
    return Assignment(candidates[taken], owners, overlaps[owners, taken])


def cells_inside(boxes: Array, cells: Cells) -> Array:
    """(count, cells): whether a cell's centre is inside a box."""
    x, y = (cells.corner + cells.stride / 2).T
    left, top, right, bottom = boxes.T[:, :, None]
    return np.asarray((left < x) & (x < right) & (top < y) & (y < bottom))


def _cells_near_centre(boxes: Array, cells: Cells) -> Array:
    x, y = (cells.corner + cells.stride / 2).T
    centre_x, centre_y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T[:, :, None]
    radius = _CENTRE_RADIUS * cells.stride[:, 0]
    return np.asarray((np.abs(x - centre_x) < radius) & (np.abs(y - centre_y) < radius))


def _class_costs(raw: Array, labels: Array) -> Array:
    """(count, cells): the binary cross-entropy, over all classes, of the geometric mean of a class and objectness."""
    from scipy.special import log_expit  # which would slow every command's start

    log_present = (log_expit(raw[:, CLASSES]) + log_expit(raw[:, OBJECTNESS, None])) / 2  # (cells, classes)
    log_absent = np.log(np.maximum(-np.expm1(log_present), _TINY))
    return np.asarray((log_absent - log_present).T[labels] - log_absent.sum(1))
