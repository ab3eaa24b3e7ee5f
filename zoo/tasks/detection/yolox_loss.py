"""YOLOX's loss, over either backend's tensors. The assignment runs on the host, and takes no gradient."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from zoo.base.arrays import Array
from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.graph.task_records import Detection
from zoo.tasks.detection import simota
from zoo.tasks.detection.cells import Cells, decode_corners, encode_corners
from zoo.tasks.detection.maps import CLASSES, OBJECTNESS
from zoo.tasks.detection.overlap import extents, iou
from zoo.tasks.detection.true_boxes import find_objects

_IOU_WEIGHT = 5.0


class _CellTargets(NamedTuple):
    """Each is (batch, cells), with any further axis as noted. A cell without a box has itself for one."""

    weight: Tensor  # its box's score, or else 0
    is_background: Tensor
    corners: Tensor  # 4
    encoded: Tensor  # 4: the prediction that gives those corners
    classes: Tensor  # one a class: for its box's, the overlap with that box


def yolox_terms(xp: TensorOps, raw: Tensor, cells: Cells, targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`raw` is (batch, cells, channels). Each term is a sum over the batch, divided by its cells that are objects."""
    low, high = decode_corners(xp, raw, cells)
    inputs = [raw, xp.concat([low, high], 2), targets["boxes"], targets["labels"], targets["scores"]]
    count, num_classes = len(cells.stride), raw.shape[-1] - Detection.BOX_CHANNELS
    shapes = [(count,), (count,), (count, 4), (count, 4), (count, num_classes)]
    wanted = _CellTargets(*xp.on_host(partial(_find_targets, cells), inputs, shapes))

    overlaps = iou(xp, extents(low, high), extents(wanted.corners[:, :, :2], wanted.corners[:, :, 2:]))
    objectness, class_logits = raw[:, :, OBJECTNESS], raw[:, :, CLASSES]
    by_cell = {
        "iou": (1 - overlaps * overlaps) * _IOU_WEIGHT * wanted.weight,
        "objectness": xp.softplus(-objectness) * wanted.weight + xp.softplus(objectness) * wanted.is_background,
        "class": xp.sum(xp.softplus(class_logits) - class_logits * wanted.classes, -1) * wanted.weight,
        "l1": xp.sum(abs(raw[:, :, :4] - wanted.encoded), -1) * wanted.weight,
    }
    objects = xp.maximum(xp.sum(wanted.weight), 1.0)
    return {name: xp.sum(losses) / objects for name, losses in by_cell.items()}


def _find_targets(cells: Cells, *batches: Array) -> list[Array]:
    by_picture = [_targets_of_picture(cells, *picture) for picture in zip(*batches, strict=True)]
    return [np.stack(parts) for parts in zip(*by_picture, strict=True)]


def _targets_of_picture(
    cells: Cells, raw: Array, predicted: Array, boxes: Array, labels: Array, scores: Array
) -> _CellTargets:
    """A box with a score of 0 takes no cell, and the cells inside it are no background."""
    count, num_classes = raw[:, CLASSES].shape
    true = find_objects(boxes, labels, scores, num_classes, "YOLO")
    is_background = simota.cells_inside(true.ignored, cells).sum(0) == 0

    weight, classes = np.zeros(count), np.zeros((count, num_classes), np.float32)
    corners = np.hstack([cells.corner, cells.corner + cells.stride])
    if np.isfinite(raw).all():  # or else the loss is not finite either, which the loop reports
        raw, predicted, boxes = (each.astype(np.float64) for each in (raw, predicted, true.corners))
        taken = simota.assign(raw, predicted, boxes, true.labels, cells)
        weight[taken.cells] = true.scores[taken.boxes]
        is_background[taken.cells] = False
        corners[taken.cells] = boxes[taken.boxes]
        classes[taken.cells, true.labels[taken.boxes]] = taken.overlaps
    return _CellTargets(weight, is_background, corners, encode_corners(corners, cells), classes)
