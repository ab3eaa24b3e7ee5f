"""The box coder of YOLOX, whose maps predict one box from each cell."""

from collections.abc import Mapping

import numpy as np

from zoo.base.arrays import DataFormat, Weights
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.task_records import AnchorFreeDetection
from zoo.tasks.detection import maps
from zoo.tasks.detection.box_coder import BoxCoder, DetectionSettings
from zoo.tasks.detection.cells import cells_of, decode_corners
from zoo.tasks.detection.yolox_loss import yolox_terms


class AnchorFreeCoder(BoxCoder):
    FINE_TUNING_PRESET = "yolox_fine_tune"
    FROM_SCRATCH_PRESET = "yolox"

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._sizes = maps.sizes_of(spec.graph)
        self._cells = cells_of(spec.graph, self._sizes)
        self.suppression = AnchorFreeDetection.SUPPRESSION

    @property
    def num_candidates(self) -> int:
        return len(self._cells.stride)

    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        raw = maps.join_maps(xp, self._spec, outputs, self._sizes)
        return xp.concat(list(decode_corners(xp, raw, self._cells)), 2), maps.decode_scores(xp, raw)

    def with_prior(self, weights: Weights) -> Weights:
        graph = self._spec.graph
        layers = [layer for output in graph.outputs for layer in graph[output].inputs[1:]]  # all but the box's
        biases = [graph.tensor(layer, "bias") for layer in layers]
        return weights | {name: np.full_like(weights[name], maps.RARE) for name in biases if not weights[name].any()}

    def loss_terms(
        self,
        xp: TensorOps,
        outputs: list[Tensor],
        targets: Mapping[str, Tensor],
        settings: DetectionSettings,
        data_format: DataFormat,
    ) -> dict[str, Tensor]:
        raw, sizes = maps.join_for_loss(xp, BuiltSpec(self._spec, data_format), outputs)
        return yolox_terms(xp, raw, cells_of(self._spec.graph, sizes), targets)
