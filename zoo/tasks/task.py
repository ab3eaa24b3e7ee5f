"""What a task owns. Training, the Predictor, evaluation and export know a task only through this class."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from attrs import frozen
from PIL import Image

from zoo.backends.final_boxes import BoxChoice
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Postprocess, Tensor, TensorOps
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Source
from zoo.data.given import Data, open_splits
from zoo.data.options import BY_EVIDENCE, ReadOptions
from zoo.data.preprocessing import Frame
from zoo.data.splits import Splits
from zoo.files.text import read_packaged_yaml
from zoo.graph.adapt import without_last_reshape
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import TaskRecord
from zoo.tasks.results import Answer, Scores, Selection

Targets = dict[str, Array]  # what the loss takes for one example, by name
Start = Literal["from_scratch", "from_weights"]


class Scorer(Protocol):
    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        """Take a batch of each output, and each picture's frame and target."""

    def result(self) -> Scores: ...


@frozen
class NoSettings:
    pass


class Task(ABC):
    """A task, for one model. Maps come to it with channels last.

    A subclass is listed in `zoo.tasks.lookup.TASKS`. Its class methods serve before there is a model for the data.
    """

    NAME: ClassVar[str]
    RECORDS: ClassVar[tuple[type[TaskRecord], ...]]  # a model that has one of these is for this task
    ADOPTS: ClassVar[tuple[type[TaskRecord], ...]] = ()  # a model that has one of these can be trained into it
    ADOPTS_IF_NAMED: ClassVar[tuple[type[TaskRecord], ...]] = ()  # likewise, but never for the data's sake
    DATA: ClassVar[DataKind]  # the kind of target that it takes, with the readers for it
    METRIC: ClassVar[str]  # the score that decides which weights are best; higher is better
    OPTIONS: ClassVar[tuple[str, ...]] = ()  # those of predict, eval and export that mean something for it
    SETTINGS: ClassVar[type] = NoSettings  # an attrs class of the recipe's fields that are its own
    SCORES_EVERY_SPLIT: ClassVar[bool] = False  # unless one is named
    SIZE_FOLLOWS_DATA: ClassVar[bool] = False  # whether a named model is trained at the shape of the data's pictures

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.check_model()

    @classmethod
    def serves(cls, spec: ModelSpec) -> bool:
        """Whether this is the model's own task."""
        return type(spec.task) in cls.RECORDS

    @abstractmethod
    def check_model(self) -> None:
        """Raise ZooError if the model's outputs cannot serve this task."""

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        """The trained model with one of RECORDS, where the user names this task. None if its outputs cannot serve."""
        return spec if type(spec.task) in cls.RECORDS else None

    def check_options(self, options: Mapping[str, object]) -> None:
        """Refuse any that is given and that would do nothing."""
        for name, value in options.items():
            if value is not None and value is not False and name not in self.OPTIONS:
                raise ZooError(f"{self.spec.name} is for {self.NAME}, where {name} does nothing. Leave it out.")

    # Defaults

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        """Named sets of a recipe's fields, which take the place of the usual defaults."""
        return {cls.NAME: {}}

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        """For a model whose family names none."""
        return next(iter(cls.presets()))

    # Data

    @classmethod
    def open_splits(cls, data: Data, options: ReadOptions = BY_EVIDENCE) -> Splits:
        return open_splits(data, cls.DATA, options)

    def read_options(self, options: ReadOptions) -> ReadOptions:
        """The user's, with what the model remembers of how its training data was read."""
        return options

    @classmethod
    def claims(cls, source: Source) -> bool:
        """Whether the data can only be meant for this task, so that it should adopt a model of another."""
        return False

    @abstractmethod
    def align(self, dataset: Dataset) -> Dataset:
        """The data set with its targets and classes in the model's order."""

    def strata(self, dataset: Dataset) -> Array:
        """A number for each example. Validation holds out the same share of each."""
        return np.zeros(len(dataset))

    # Training

    def check_trainable(self) -> None:  # noqa: B027  most models are
        """Raise ZooError if we have no loss for the model."""

    @classmethod
    @abstractmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        """The model to start from, given one with as many outputs as the data has classes or columns."""

    def training_spec(self) -> ModelSpec:
        """The model as the loss wants it."""
        return self.spec

    @abstractmethod
    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        """For one augmented input of this size. A batch pads each array with zeros along its first axis."""

    @abstractmethod
    def sample_targets(self) -> Targets:
        """Any that the loss takes, for timing."""

    def mix_targets(self, own: Targets, other: Targets, share: float) -> Targets:
        """Those of a mixup, in which the own picture has this share."""
        return {name: own[name] * share + other[name] * (1 - share) for name in own}

    def fit_settings(self, settings: Any, train: Dataset) -> Any:
        """The recipe's SETTINGS as `loss` takes them: with what depends on the aligned training data worked out."""
        return settings

    @abstractmethod
    def loss(self, settings: Any, data_format: DataFormat) -> Loss:
        """`settings` are of the class SETTINGS. The loss gets its maps in `data_format`."""

    def loss_arguments(self, xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> tuple[Any, Any]:
        """What a user's `loss(outputs, targets)` gets. One number for each class or label comes as (batch, width)."""
        output, *other_outputs = self.spec.graph.output_types
        if other_outputs or not output.is_one_place:
            return outputs, dict(targets)
        (target,) = targets.values()
        return xp.reshape(outputs[0], [-1, output.channels]), target

    # Answers and scores

    @abstractmethod
    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        """From one picture's outputs."""

    def summarize_answer(self, answer: Answer) -> Answer:
        """As much of it as `agree` needs. One is kept for each picture of a split."""
        return answer

    def agree(self, first: Answer, second: Answer) -> bool:
        """Whether two answers for one picture are the same to a user."""
        return first.predictions[0].index == second.predictions[0].index

    def check_scorable(self, dataset: Dataset) -> None:  # noqa: B027  most data sets are
        """Raise ZooError if an aligned data set can give no score."""

    def score_names(self) -> tuple[str, ...]:
        """Those of the overall scores that its scorer gives."""
        return (self.METRIC,)

    @abstractmethod
    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer: ...

    def draw(self, image: Image.Image, answer: Answer) -> Image.Image:
        """A copy of the picture with the answers on it. Only a task with `draw` among its OPTIONS is asked."""
        raise NotImplementedError

    def postprocess(self) -> Postprocess:
        """What `decode` adds to an export. Only a task with that among its OPTIONS is asked."""
        raise NotImplementedError

    def box_choice(self, keep: Selection) -> BoxChoice:
        """What `nms` adds to an export, after `postprocess`. Only a task with that among its OPTIONS is asked."""
        raise NotImplementedError


def trunk_presets() -> dict[str, dict[str, Any]]:
    return dict(read_packaged_yaml(Path(__file__).with_name("trunk_presets.yaml")))


def ending_in_one_place(spec: ModelSpec, task: str) -> ModelSpec:
    """A model of one output, for a task that reads one number for each class or label, less any last reshape."""
    spec = without_last_reshape(spec)
    check_one_place(spec, task)
    return spec


def check_one_place(spec: ModelSpec, task: str) -> None:
    """For a task that reads one number for each class or label."""
    output = spec.graph.output_types[0]
    if not output.is_one_place:
        raise ZooError(
            f"{spec.name} ends in {'a map' if output.kind == 'map' else output.kind} of shape {output.shape}, and "
            f"{task} needs one number for each class or label. End it in a global pool, or take its raw outputs "
            "from Predictor.run."
        )
