"""What the loop, the Predictor and `evaluate` need of a task. The module of each task implements it."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from attrs import field, fields_dict, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.schema import within
from zoo.base.tensor_ops import Loss
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.data.splits import Splits
from zoo.files.paths import PathLike
from zoo.graph.spec import BuiltSpec, ModelSpec

MAX_BAD_RECORDS = 5  # unless the user says otherwise


@frozen
class Prediction:
    """`box` is a detector's (x1, y1, x2, y2), in the pixels of the upright picture."""

    index: int
    label: str
    score: float
    box: tuple[float, ...] | None = None


@frozen(kw_only=True)
class Selection:
    """Which answers to keep. None takes the task's default."""

    top_k: int | None = field(default=None, validator=within(1))
    score_threshold: float | None = field(default=None, validator=within(0, 1))
    nms_threshold: float | None = field(default=None, validator=within(0, 1))


@frozen(kw_only=True)
class Scores:
    """Fractions. Those that do not belong to the task are None, as is `top5` for five classes or fewer."""

    top1: float | None = None
    top5: float | None = None
    map: float | None = None
    map50: float | None = None
    mean_accuracy: float | None = None
    per_class: dict[str, float] | None = field(default=None, repr=False)  # accuracy, or AP
    per_class_50: dict[str, float] | None = field(default=None, repr=False)  # AP at an overlap of 0.5
    per_output: dict[str, float] | None = field(default=None, repr=False)
    confusion: Counter[tuple[str, str]] | None = field(default=None, repr=False)  # by (true, predicted)

    @property
    def overall(self) -> dict[str, float]:
        return {key: value for key in fields_dict(Scores) if isinstance(value := getattr(self, key), float)}

    @property
    def itemized(self) -> dict[str, dict[str, float]]:
        return {key: value for key in fields_dict(Scores) if key.startswith("per_") and (value := getattr(self, key))}


class Scorer(Protocol):
    def add(self, outputs: list[Array], frames: list[Frame], targets: Array) -> None: ...

    def result(self) -> Scores: ...


class TaskModule(Protocol):
    """Maps come with channels last."""

    NAME: str
    METRIC: str  # the score that decides which weights are best
    OPTIONS: tuple[str, ...]  # those of `Predictor.predict` and the commands that mean something for it
    SCORES_EVERY_SPLIT: bool  # unless one is named

    def open_splits(self, data: PathLike, max_bad_records: int) -> Splits: ...

    def adapted(self, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        """The model to start from, given one with as many outputs as the data has classes or columns."""

    def aligned(self, dataset: Dataset, spec: ModelSpec) -> Dataset:
        """The data set with its targets and classes in the model's order."""

    def target(self, stored: Array, spec: ModelSpec, frame: Frame, size: tuple[int, int]) -> Array:
        """What the loss takes for one augmented input. A batch is padded with zeros along the first axis."""

    def sample_target(self, spec: ModelSpec) -> Array:
        """Any target that the loss takes, for timing."""

    def mixed(self, own: Array, other: Array, share: float) -> Array:
        """The target of a mixup of two pictures."""

    def objective(self, built: BuiltSpec, smoothing: float, ignore_threshold: float) -> tuple[ModelSpec, Loss]:
        """The model as it is trained, and the loss of its outputs."""

    def decode(self, spec: ModelSpec, outputs: list[Array], frame: Frame, keep: Selection) -> tuple[Prediction, ...]:
        """The answers for one picture."""

    def agree(self, first: Sequence[Prediction], second: Sequence[Prediction]) -> bool:
        """Whether two answers for one picture are the same to a user."""

    def scorer(self, spec: ModelSpec, dataset: Dataset, keep: Selection) -> Scorer: ...
