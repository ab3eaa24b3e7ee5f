"""The YOLOv3 loss, over either backend's tensors. Only the maps' sizes need be known when it is traced."""

import numpy as np

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.graph.spec import BuiltSpec, Detection
from zoo.tasks.detection import yolo_boxes

_TINY = 1e-6


def check_settings(ignore_threshold: float, smoothing: float) -> None:
    if not (0 <= ignore_threshold <= 1 and 0 <= smoothing <= 0.5):
        raise ZooError("a detector's ignore_threshold must be between 0 and 1, and its smoothing between 0 and 0.5.")


class YoloLoss:
    """YOLOv3's loss: the sum over each picture's predictions, and the mean over the batch.

    A box goes to the anchor that is nearest in shape, in the cell of its centre, and small boxes weigh up to double.
    Other predictions are background, unless they overlap a box by more than `ignore_threshold`. With `smoothing`,
    the class targets are 1 - smoothing and smoothing.
    """

    def __init__(self, xp: TensorOps, built: BuiltSpec, ignore_threshold: float, smoothing: float) -> None:
        spec = built.spec
        if not isinstance(spec.task, Detection):
            raise ZooError(f"{spec.name} is not a detector, so it has no YOLO loss.")
        check_settings(ignore_threshold, smoothing)
        self._xp, self._task, self._strides, self._classes = xp, spec.task, yolo_boxes.strides(spec), spec.num_classes
        self._channels_first = built.data_format == "NCHW"
        self._ignore_threshold, self._smoothing = ignore_threshold, smoothing

    def __call__(self, outputs: list[Tensor], boxes: Tensor, labels: Tensor, scores: Tensor | None = None) -> Tensor:
        """`boxes` are (batch, count, 4): x1, y1, x2, y2 in the input's pixels. Rows without area are padding.

        `labels` and `scores` are (batch, count). A score weighs its box, as in mixup; with 0 it is only ignored.
        """
        xp = self._xp
        raw, sizes = self._flattened(outputs)
        boxes, labels = xp.tensor(boxes, raw), xp.tensor(labels, raw)
        scores = labels * 0 + 1 if scores is None else xp.tensor(scores, raw)
        if (
            len(boxes.shape) != 3
            or boxes.shape[2] != 4
            or not list(boxes.shape[:2]) == list(labels.shape) == list(scores.shape)
        ):
            raise ZooError(
                "the YOLO loss takes boxes of (batch, count, 4), and labels and scores of (batch, count), not "
                f"{tuple(boxes.shape)}, {tuple(labels.shape)} and {tuple(scores.shape)}."
            )
        if boxes.shape[1] == 0:
            boxes, labels, scores = raw[:, :1, :4] * 0, raw[:, :1, 0] * 0, raw[:, :1, 0] * 0
        extent = np.array(sizes[0][::-1]) * self._strides[0]
        low, high = (xp.minimum(xp.maximum(each, 0.0), extent) for each in (boxes[:, :, :2], boxes[:, :, 2:]))
        real = xp.tensor(high[:, :, 0] - low[:, :, 0] > _TINY, raw) * xp.tensor(
            high[:, :, 1] - low[:, :, 1] > _TINY, raw
        )
        centre, size = (low + high) / 2, xp.maximum(high - low, _TINY)
        where = yolo_boxes.slots(self._task, self._strides, sizes)
        table = xp.tensor(np.hstack([where.origin, where.span, where.anchor]), raw)
        place, own = self._assigned(centre, size, sizes)
        picked, weight = xp.pick(raw, place), scores * real

        offsets = (centre - own[:, :, :2]) / own[:, :, 2:4]
        misplacement = self._entropy(picked[:, :, :2], offsets) + abs(picked[:, :, 2:4] - xp.log(size / own[:, :, 4:]))
        smallness = 2 - size[:, :, 0] * size[:, :, 1] / float(extent.prod())
        wanted = xp.tensor(xp.one_hot(labels * real, self._classes), raw) * (1 - 2 * self._smoothing) + self._smoothing
        of_boxes = xp.sum(misplacement, -1) * smallness + xp.sum(self._entropy(picked[:, :, 5:], wanted), -1)
        of_boxes = of_boxes + xp.softplus(-picked[:, :, 4]) * self._last_in_place(place, weight)

        taken = xp.tensor(xp.tensor(np.arange(len(where.anchor))[:, None], raw) == place[:, None, :], raw)
        near = xp.tensor(self._overlaps(xp.stop_gradient(raw), table, low, high) > self._ignore_threshold, raw)
        background = 1 - xp.max(xp.maximum(taken, near) * real[:, None, :], -1)
        return xp.mean(xp.sum(of_boxes * weight, -1) + xp.sum(xp.softplus(raw[:, :, 4]) * background, -1))

    def _flattened(self, outputs: list[Tensor]) -> tuple[Tensor, tuple[tuple[int, int], ...]]:
        """(batch, slots, 5 + classes), and each map's rows and columns."""
        xp, width = self._xp, 5 + self._classes
        maps = [xp.tensor(each) for each in outputs]
        maps = [
            xp.transpose(each, [0, 2, 3, 1]) if self._channels_first and len(each.shape) == 4 else each for each in maps
        ]
        wanted = [len(anchors) * width for anchors in self._task.anchors]
        if [each.shape[-1] for each in maps] != wanted or any(
            len(each.shape) != 4 or None in each.shape[1:] for each in maps
        ):
            raise ZooError(f"the YOLO loss takes the model's list of maps, with known sizes and {wanted} channels.")
        rows = [xp.reshape(each, [-1, int(np.prod(each.shape[1:])) // width, width]) for each in maps]
        return xp.concat(rows, 1), tuple((int(each.shape[1]), int(each.shape[2])) for each in maps)

    def _assigned(self, centre: Tensor, size: Tensor, sizes: tuple[tuple[int, int], ...]) -> tuple[Tensor, Tensor]:
        """Each box's slot, and that slot's origin, span and anchor."""
        xp, rows, start = self._xp, [], 0
        reaches = self._task.reach or [1] * len(sizes)
        for anchors, stride, reach, (height, width) in zip(
            self._task.anchors, self._strides, reaches, sizes, strict=True
        ):
            rows += [[*each, stride, reach, width, height, len(anchors), start + i] for i, each in enumerate(anchors)]
            start += height * width * len(anchors)
        table = xp.tensor(np.array(rows, np.float64), size)
        shared = xp.minimum(size[:, :, :1], table[:, 0]) * xp.minimum(size[:, :, 1:], table[:, 1])
        likeness = shared / (size[:, :, :1] * size[:, :, 1:] + table[:, 0] * table[:, 1] - shared)
        best = xp.sum(xp.tensor(xp.one_hot(xp.argmax(likeness, -1), len(rows)), size)[:, :, :, None] * table, 2)
        anchor, stride, reach, cells = best[:, :, :2], best[:, :, 2:3], best[:, :, 3:4], best[:, :, 4:6]
        cell = xp.minimum(xp.floor(centre / stride), cells - 1)
        place = (cell[:, :, 1] * cells[:, :, 0] + cell[:, :, 0]) * best[:, :, 6] + best[:, :, 7]
        return place, xp.concat([(cell - (reach - 1) / 2) * stride, reach * stride, reach * stride, anchor], -1)

    def _last_in_place(self, place: Tensor, weight: Tensor) -> Tensor:
        """Boxes that share a slot all train its position and class, but only the last its objectness."""
        xp = self._xp
        rank = xp.cumsum(place * 0 + 1, 1) * xp.tensor(weight > 0, place)
        latest = xp.max(xp.tensor(place[:, :, None] == place[:, None, :], place) * rank[:, None, :], -1)
        return xp.tensor(rank == latest, place)

    def _overlaps(self, raw: Tensor, table: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """(batch, slots, boxes): the intersection over the union."""
        xp = self._xp
        centre = table[:, :2] + xp.sigmoid(raw[:, :, :2]) * table[:, 2:4]
        half = table[:, 4:] * xp.exp(xp.minimum(raw[:, :, 2:4], yolo_boxes.MAX_LOG_SIZE)) / 2
        start, end = centre - half, centre + half
        across, down = (
            xp.maximum(
                xp.minimum(end[:, :, axis, None], high[:, None, :, axis])
                - xp.maximum(start[:, :, axis, None], low[:, None, :, axis]),
                0.0,
            )
            for axis in (0, 1)
        )
        shared, sides = across * down, xp.maximum(high - low, _TINY)
        return shared / (4 * half[:, :, :1] * half[:, :, 1:] + sides[:, None, :, 0] * sides[:, None, :, 1] - shared)

    def _entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self._xp.softplus(logits) - logits * targets
