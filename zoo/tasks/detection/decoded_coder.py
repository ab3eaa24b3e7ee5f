"""The box coder of an imported detector, whose own layers decode its boxes."""

from collections.abc import Mapping
from typing import NoReturn

from zoo.base.arrays import DataFormat
from zoo.base.errors import NoLoss
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import DecodedDetection
from zoo.tasks.detection.box_coder import BoxCoder, DetectionSettings, ruling_out


class DecodedCoder(BoxCoder):
    def __init__(self, spec: ModelSpec) -> None:
        assert isinstance(spec.task, DecodedDetection)
        self._spec = spec
        self._background = [] if spec.task.background is None else [spec.task.background]
        self.suppression = spec.task.suppression

    @property
    def num_candidates(self) -> int:
        return self._spec.graph.output_types[0].shape[0]

    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        corners, scores = outputs
        return corners, ruling_out(xp, scores, self._background, self._spec.num_classes)

    def check_trainable(self) -> NoReturn:
        raise NoLoss(
            f"{self._spec.name} is an imported detector that decodes its own boxes, and we have no loss for its head. "
            "Train one of ours, such as yolox_nano, or take this one from zoo.load into a loop of your own."
        )

    def loss_terms(
        self,
        xp: TensorOps,
        outputs: list[Tensor],
        targets: Mapping[str, Tensor],
        settings: DetectionSettings,
        data_format: DataFormat,
    ) -> dict[str, Tensor]:
        self.check_trainable()
