"""DETR's loss, over either backend's tensors. The Hungarian match runs on the host, and takes no gradient."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY, Arithmetic, Tensor, TensorOps
from zoo.tasks.detection.overlap import Boxes, extents, generalized_iou, share_inside
from zoo.tasks.detection.true_boxes import TrueBoxes, find_objects, has_area

# The match weighs its costs as the loss does its terms.
_L1_WEIGHT = 5.0
_GIOU_WEIGHT = 2.0
_NO_OBJECT_WEIGHT = 0.1


class _QueryTargets(NamedTuple):
    """For each query, with a further axis as noted."""

    classes: Tensor  # one for each class and for no object: what its cross-entropy counts for
    weight: Tensor  # what its box counts for
    boxes: Tensor  # 4: the true box's centre and size, or else its own


def to_corners(xp: Arithmetic, boxes: Tensor) -> Tensor:
    """From centres and sizes, (batch, count, 4)."""
    centres, halves = boxes[:, :, :2], boxes[:, :, 2:] * 0.5
    return xp.concat([centres - halves, centres + halves], 2)


def detr_terms(
    xp: TensorOps, logits_by_layer: list[Tensor], boxes_by_layer: list[Tensor], targets: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Each term is a sum over the decoder's layers, which are matched apart. True corners are in fractions."""
    logits, boxes = xp.concat(logits_by_layer, 1), xp.concat(boxes_by_layer, 1)  # (batch, layers * queries, ...)
    _, count, width = logits.shape
    inputs = [logits, boxes, targets["boxes"], targets["labels"], targets["scores"]]
    shapes = [(count, width), (count,), (count, 4)]
    wanted = _QueryTargets(*xp.on_host(partial(_find_targets, len(logits_by_layer)), inputs, shapes))

    overlaps = generalized_iou(xp, _extents_of(boxes), _extents_of(wanted.boxes))
    return {
        "class": -xp.sum(xp.log_softmax(logits) * wanted.classes),
        "l1": xp.sum(xp.sum(abs(boxes - wanted.boxes), -1) * wanted.weight) * _L1_WEIGHT,
        "giou": xp.sum((1 - overlaps) * wanted.weight) * _GIOU_WEIGHT,
    }


def match(logits: Array, predicted: Array, boxes: Array, labels: Array) -> tuple[Array, Array]:
    """For one picture, the queries that are objects and the number of each one's box. Boxes are centres and sizes."""
    distances = np.abs(predicted[:, None] - boxes).sum(2)  # (queries, count)
    overlaps = generalized_iou(NUMPY, _extents_of(predicted[:, None]), _extents_of(boxes))
    costs = _L1_WEIGHT * distances - _GIOU_WEIGHT * overlaps - NUMPY.softmax(logits)[:, labels]
    from scipy.optimize import linear_sum_assignment  # which would slow every command's start

    queries, owners = linear_sum_assignment(np.nan_to_num(costs))  # a NaN shows in the loss, which the loop reports
    return queries, owners


def _to_centres(corners: Array) -> Array:
    low, high = corners[:, :2], corners[:, 2:]
    return np.hstack([(low + high) / 2, high - low])


def _extents_of(boxes: Tensor) -> Boxes:
    centres, halves = boxes[..., :2], boxes[..., 2:] * 0.5
    return extents(centres - halves, centres + halves)


def _find_targets(
    num_layers: int, logits: Array, predicted: Array, corners: Array, labels: Array, scores: Array
) -> list[Array]:
    """In each layer, the classes' weights add up to 1 over the batch, and the boxes' are shares of all true boxes."""
    num_classes = logits.shape[2] - 1
    truths = [find_objects(*picture, num_classes, "DETR") for picture in zip(corners, labels, scores, strict=True)]
    num_boxes = max(scores[has_area(corners)].sum(), 1)
    by_layer = []
    for layer in zip(np.split(logits, num_layers, 1), np.split(predicted, num_layers, 1), strict=True):
        by_picture = map(_targets_of_picture, *layer, truths)
        classes, weight, matched = map(np.stack, zip(*by_picture, strict=True))
        by_layer.append((classes / max(classes.sum(), _NO_OBJECT_WEIGHT), weight / num_boxes, matched))
    return [np.concatenate(parts, 1) for parts in zip(*by_layer, strict=True)]


def _targets_of_picture(logits: Array, predicted: Array, true: TrueBoxes) -> _QueryTargets:
    """A box counts for its score. With 0 it takes no query, and the queries mostly inside it are no background."""
    count, width = logits.shape
    boxes, ignored = _to_centres(true.corners), _to_centres(true.ignored)
    inside = share_inside(NUMPY, _extents_of(predicted[:, None]), _extents_of(ignored))
    queries, owners = match(logits, predicted, boxes, true.labels)

    classes, weight, matched = np.zeros((count, width)), np.zeros(count), predicted.copy()
    classes[~(inside > 0.5).any(1), -1] = _NO_OBJECT_WEIGHT
    classes[queries, -1] = 0
    classes[queries, true.labels[owners]] = true.scores[owners]
    weight[queries] = true.scores[owners]
    matched[queries] = boxes[owners]
    return _QueryTargets(classes, weight, matched)
