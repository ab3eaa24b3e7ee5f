"""The box coder of YOLOv3 and its kin, whose maps predict each box from an anchor."""

from collections.abc import Mapping

import numpy as np

from zoo.base.arrays import DataFormat, Weights
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.task_records import Detection
from zoo.tasks.detection import maps
from zoo.tasks.detection.anchor_loss import AnchorLoss
from zoo.tasks.detection.anchors import decode_corners, levels_of, slots_of
from zoo.tasks.detection.box_coder import BoxCoder, DetectionSettings


class AnchorCoder(BoxCoder):
    SETTINGS = ("label_smoothing", "ignore_threshold")

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._sizes = maps.sizes_of(spec.graph)
        self._levels = levels_of(spec, self._sizes)
        self._channels = Detection.BOX_CHANNELS + spec.num_classes  # of one prediction
        self.suppression = Detection.SUPPRESSION

    @property
    def num_candidates(self) -> int:
        return sum(level.num_slots for level in self._levels)

    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        raw = maps.join_maps(xp, self._spec, outputs, self._sizes)
        return xp.concat(list(decode_corners(xp, raw, slots_of(self._levels))), 2), maps.decode_scores(xp, raw)

    def with_prior(self, weights: Weights) -> Weights:
        graph = self._spec.graph
        changed = {}
        for name in (graph.tensor(head, "bias") for head in graph.heads):
            if name in graph.params and not weights[name].any():
                bias = np.zeros_like(weights[name]).reshape(-1, self._channels)  # (anchors, channels)
                bias[:, maps.OBJECTNESS] = maps.RARE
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
        loss = AnchorLoss(xp, BuiltSpec(self._spec, data_format), settings)
        return {"yolo": loss(outputs, targets["boxes"], targets["labels"], targets["scores"])}
