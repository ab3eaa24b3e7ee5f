"""The box coder of YOLOv3 and its kin, whose maps predict each box from an anchor."""

import math
from collections.abc import Mapping

import numpy as np

from zoo.base.arrays import DataFormat, Weights
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.task_records import Detection, Suppression
from zoo.tasks.detection.anchors import CLASSES, OBJECTNESS, decode_corners, levels_of, slots_of
from zoo.tasks.detection.box_coder import DetectionSettings
from zoo.tasks.detection.yolo_loss import YoloLoss

_OBJECT_PRIOR = 0.01


class AnchorCoder:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._levels = levels_of(spec)
        self._channels = Detection.BOX_CHANNELS + spec.num_classes  # of one prediction
        self.suppression = Suppression()

    @property
    def num_candidates(self) -> int:
        return sum(level.num_slots for level in self._levels)

    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """A class's score is its probability times the objectness."""
        # The product keeps Paddle from fusing a transpose with the reshape, at which it fails.
        by_level = [
            xp.reshape(output * 1.0, [-1, level.num_slots, self._channels])
            for output, level in zip(outputs, self._levels, strict=True)
        ]
        raw = xp.concat(by_level, 1)  # (batch, slots, channels)
        corners = xp.concat(list(decode_corners(xp, raw, slots_of(self._levels))), 2)
        return corners, xp.sigmoid(raw[:, :, CLASSES]) * xp.sigmoid(raw[:, :, OBJECTNESS : OBJECTNESS + 1])

    def check_trainable(self) -> None:
        """Each has the YOLO loss."""

    def with_prior(self, weights: Weights) -> Weights:
        graph = self._spec.graph
        changed = {}
        for name in (graph.tensor(head, "bias") for head in graph.heads):
            if name in graph.params and not weights[name].any():
                bias = np.zeros_like(weights[name]).reshape(-1, self._channels)  # (anchors, channels)
                bias[:, OBJECTNESS] = math.log(_OBJECT_PRIOR / (1 - _OBJECT_PRIOR))
                changed[name] = bias.ravel()
        return weights | changed

    def loss_terms(
        self,
        xp: TensorOps,
        outputs: list[Tensor],
        targets: Mapping[str, Tensor],
        settings: DetectionSettings,
        data_format: DataFormat,
    ) -> dict[str, Tensor]:
        loss = YoloLoss(xp, BuiltSpec(self._spec, data_format), settings.ignore_threshold, settings.label_smoothing)
        return {"yolo": loss(outputs, targets["boxes"], targets["labels"], targets["scores"])}
