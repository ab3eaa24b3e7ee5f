"""The YOLOv3 loss (Redmon and Farhadi, 2018), over either backend's tensors.

Only the maps' sizes need be known when it is traced. So it never branches on a value: a condition becomes a mask of
zeros and ones, and a choice a product with one.
"""

import numpy as np
from attrs import frozen

from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.graph.spec import BuiltSpec
from zoo.tasks.detection.anchors import Level, decode_corners, decode_log_sizes, levels_of, slots_of
from zoo.tasks.detection.box_coder import DetectionSettings
from zoo.tasks.detection.maps import CENTRE, CLASSES, OBJECTNESS, join_for_loss
from zoo.tasks.detection.overlap import extents, iou

_TINY = 1e-6
_PAIRS_A_BLOCK = 2**19  # of a slot and a box, for each picture
_ASSUMED_COUNT = 1024  # the boxes of a picture, where the trace leaves their number open


@frozen(eq=False)
class _Assignment:
    """The slot that predicts each box: its `index` is (batch, count), and the rest (batch, count, 2), as in Slots."""

    index: Tensor
    origin: Tensor
    span: Tensor
    anchor: Tensor


@frozen(eq=False)
class _Truth:
    """A batch's boxes. The corners `low` and `high` are (batch, count, 2), and the rest (batch, count)."""

    low: Tensor
    high: Tensor
    is_box: Tensor
    slot: Tensor
    rank: Tensor


class AnchorLoss:
    """The sum over each picture's predictions, and the mean over the batch.

    A box goes to the anchor that is nearest in shape, in the cell of its centre, and small boxes weigh up to double.
    """

    def __init__(self, xp: TensorOps, built: BuiltSpec, settings: DetectionSettings) -> None:
        self._xp = xp
        self._built = built
        self._spec = built.spec
        self._settings = settings

    def __call__(self, outputs: list[Tensor], boxes: Tensor, labels: Tensor, scores: Tensor) -> Tensor:
        xp = self._xp
        raw, sizes = join_for_loss(xp, self._built, outputs)  # (batch, slots, channels)
        levels = levels_of(self._spec, sizes)
        input_size = np.array([levels[0].columns, levels[0].rows]) * levels[0].stride
        low = xp.minimum(xp.maximum(boxes[:, :, :2], 0.0), input_size)  # (batch, count, 2)
        high = xp.minimum(xp.maximum(boxes[:, :, 2:], 0.0), input_size)
        has_side = xp.tensor(high - low > _TINY, raw)
        is_box = has_side[:, :, 0] * has_side[:, :, 1]  # (batch, count)
        centre = (low + high) / 2
        size = xp.maximum(high - low, _TINY)
        weight = scores * is_box

        slot = self._assign(centre, size, levels)
        assigned = xp.pick(raw, slot.index)  # (batch, count, channels)
        centre_loss = self._binary_cross_entropy(assigned[:, :, CENTRE], (centre - slot.origin) / slot.span)
        size_loss = abs(decode_log_sizes(xp, assigned, levels[0].squares_sizes) - xp.log(size / slot.anchor))
        smallness = 2 - size[:, :, 0] * size[:, :, 1] / float(input_size.prod())
        box_loss = xp.sum(centre_loss + size_loss, -1) * smallness  # (batch, count)
        class_targets = self._smoothed_one_hot(labels * is_box, raw)
        class_loss = xp.sum(self._binary_cross_entropy(assigned[:, :, CLASSES], class_targets), -1)

        # Boxes that share a slot all train its position and class, but only the last its objectness.
        rank = xp.cumsum(weight * 0 + 1, 1) * xp.tensor(weight > 0, raw)  # (batch, count): from 1, or 0 if weightless
        truth = _Truth(low, high, is_box, slot.index, rank)
        is_background, last_rank = self._survey_slots(xp.stop_gradient(raw), levels, truth)
        is_last = xp.tensor(rank == xp.pick(last_rank[:, :, None], slot.index)[:, :, 0], raw)
        object_loss = xp.softplus(-assigned[:, :, OBJECTNESS]) * is_last
        of_boxes = xp.sum((box_loss + class_loss + object_loss) * weight, -1)  # (batch,)
        of_background = xp.sum(xp.softplus(raw[:, :, OBJECTNESS]) * is_background, -1)  # (batch,)
        return xp.mean(of_boxes + of_background)

    def _assign(self, centre: Tensor, size: Tensor, levels: tuple[Level, ...]) -> _Assignment:
        xp = self._xp
        level_of = [level for level in levels for _ in level.anchors]  # each of these has an entry for each anchor
        anchors = [anchor for level in levels for anchor in level.anchors]
        starts = np.cumsum([0, *(level.num_slots for level in levels)])
        first_slots = [
            starts[index] + place for index, level in enumerate(levels) for place in range(len(level.anchors))
        ]

        # Shapes are compared as if all boxes and anchors had their corner at the origin.
        box_ends = size[:, :, None, :]  # (batch, count, 1, 2)
        anchor_ends = xp.tensor(np.array(anchors, np.float64), size)  # (anchors, 2)
        likeness = iou(xp, extents(box_ends * 0, box_ends), extents(anchor_ends * 0, anchor_ends))
        is_nearest = xp.tensor(xp.one_hot(xp.argmax(likeness, -1), len(anchors)), size)  # (batch, count, anchors)

        def of_nearest(by_anchor: object) -> Tensor:
            """(batch, count, columns), from a number or a row of them for each anchor."""
            table = xp.tensor(np.array(by_anchor, np.float64).reshape(len(anchors), -1), size)
            return xp.sum(is_nearest[:, :, :, None] * table, 2)

        stride = of_nearest([level.stride for level in level_of])
        reach = of_nearest([level.reach for level in level_of])
        cells = of_nearest([(level.columns, level.rows) for level in level_of])
        anchors_a_cell = of_nearest([len(level.anchors) for level in level_of])[:, :, 0]
        cell = xp.minimum(xp.floor(centre / stride), cells - 1)  # (batch, count, 2): column and row
        cell_number = cell[:, :, 1] * cells[:, :, 0] + cell[:, :, 0]
        return _Assignment(
            index=cell_number * anchors_a_cell + of_nearest(first_slots)[:, :, 0],
            origin=(cell - (reach - 1) / 2) * stride,
            span=reach * stride,
            anchor=of_nearest(anchors),
        )

    def _smoothed_one_hot(self, labels: Tensor, like: Tensor) -> Tensor:
        smoothing = self._settings.label_smoothing
        return self._xp.tensor(self._xp.one_hot(labels, self._spec.num_classes), like) * (1 - 2 * smoothing) + smoothing

    def _survey_slots(self, raw: Tensor, levels: tuple[Level, ...], truth: _Truth) -> tuple[Tensor, Tensor]:
        """Two of (batch, slots): whether a slot is background, and the highest rank among its boxes.

        Background has no box, and predicts none well enough to be ignored. That compares every slot with every box,
        so it is done for a block of slots at a time.
        """
        xp = self._xp
        num_slots = sum(level.num_slots for level in levels)
        count = truth.slot.shape[1]
        block_size = max(1, _PAIRS_A_BLOCK // (_ASSUMED_COUNT if count in (None, -1) else count))
        low, high = decode_corners(xp, raw, slots_of(levels))  # (batch, slots, 2)
        true = extents(truth.low[:, None, :, :], truth.high[:, None, :, :])
        is_box, slot, rank = truth.is_box[:, None, :], truth.slot[:, None, :], truth.rank[:, None, :]
        # A zero that is made from the block before, so that a graph cannot run all blocks at once.
        zero = xp.tensor(0.0, raw)
        is_background, last_rank = [], []
        for start in range(0, num_slots, block_size):
            end = min(start + block_size, num_slots)
            predicted = extents(low[:, start:end, None, :] + zero, high[:, start:end, None, :] + zero)
            overlaps = iou(xp, predicted, true)  # (batch, block, count)
            is_near = xp.tensor(overlaps > self._settings.ignore_threshold, raw)
            is_assigned = xp.tensor(xp.tensor(np.arange(start, end)[:, None], raw) + zero == slot, raw)
            is_background.append(1 - xp.max(xp.maximum(is_assigned, is_near) * is_box, -1))
            last_rank.append(xp.max(is_assigned * rank, -1))
            zero = xp.minimum(xp.sum(is_background[-1] + last_rank[-1]), 0.0)
        return xp.concat(is_background, 1), xp.concat(last_rank, 1)

    def _binary_cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self._xp.softplus(logits) - logits * targets
