"""What sets one kind of detector apart. Readers, augmentation, NMS, mAP and drawing are shared by all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.schema import within
from zoo.base.tensor_ops import Arithmetic, Tensor, TensorOps
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Suppression

IGNORE_THRESHOLD = 0.7
_NEVER = -1.0  # a score below every threshold


@frozen
class DetectionSettings:
    """The recipe's fields for YOLOv3's loss. Other detectors refuse them.

    Attributes:
        label_smoothing: How far the targets of the classes lie from 0 and 1.
        ignore_threshold: The overlap with a true box above which a prediction is not taught to be background.
    """

    label_smoothing: float = field(default=0.0, validator=within(0, 0.5))
    ignore_threshold: float = field(default=IGNORE_THRESHOLD, validator=within(0, 1))


class BoxCoder(ABC):
    """Between a model's raw outputs and boxes."""

    FINE_TUNING_PRESET: ClassVar[str] = "detection"
    FROM_SCRATCH_PRESET: ClassVar[str] = "detection"
    SETTINGS: ClassVar[tuple[str, ...]] = ()  # the fields of DetectionSettings that its loss reads

    _spec: ModelSpec
    suppression: Suppression

    @abstractmethod
    def __init__(self, spec: ModelSpec) -> None: ...

    @property
    @abstractmethod
    def num_candidates(self) -> int:
        """The boxes that `decode` gives for one picture."""

    @abstractmethod
    def decode(self, xp: Arithmetic, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Corners (batch, candidates, 4) in the input's pixels, and scores (batch, candidates, classes).

        The outputs are for an input of the spec's size, with channels last.
        """

    def check_trainable(self) -> None:  # noqa: B027  most are
        """Raise ZooError if there is no loss."""

    def with_prior(self, weights: Weights) -> Weights:
        """The weights with any new head set to expect few objects. At even odds, background swamps the first steps."""
        return weights

    def training_spec(self) -> ModelSpec:
        """The model with the outputs that the loss takes."""
        return self._spec

    def encode_corners(self, corners: Array, size: tuple[int, int]) -> Array:
        """True boxes as the loss takes them, from corners in the pixels of an input of this size."""
        return corners

    @abstractmethod
    def loss_terms(
        self,
        xp: TensorOps,
        outputs: list[Tensor],
        targets: Mapping[str, Tensor],
        settings: DetectionSettings,
        data_format: DataFormat,
    ) -> dict[str, Tensor]:
        """The targets are `boxes` (batch, count, 4) from `encode_corners`, and `labels` and `scores` (batch, count)."""


def ruling_out(xp: Arithmetic, scores: Tensor, classes: Sequence[int], num_classes: int) -> Tensor:
    """Scores (batch, candidates, classes) with which these classes are never an answer."""
    if not classes:
        return scores
    ceiling = np.full((1, 1, num_classes), np.finfo(np.float32).max)
    ceiling[..., classes] = _NEVER
    return xp.minimum(scores, xp.tensor(ceiling, scores))
