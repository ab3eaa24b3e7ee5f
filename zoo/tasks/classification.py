"""Classification. An example's target is the index of its class."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.tensor_ops import NUMPY, Loss, Tensor, TensorOps
from zoo.base.versions import added_field
from zoo.data import kinds
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.graph.adapt import with_record, with_size
from zoo.graph.normalizing import needs_norms, norms_of_convs
from zoo.graph.pointwise import sigmoid
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import BinaryClassification, Classification, Embedding, MultiLabel, Regression
from zoo.tasks import classes
from zoo.tasks.class_scores import MACRO_SCORES, score_classes
from zoo.tasks.class_weights import balance, note_imbalance, read_class_weights, weigh_classes
from zoo.tasks.labelling import LabellingTask
from zoo.tasks.losses import weighted_cross_entropy
from zoo.tasks.results import Answer, Prediction, Scores, Selection
from zoo.tasks.task import Scorer, Start, Targets

log = logging.getLogger(__name__)

_TOP_K = 5
_ON_WINDOWS = "fine_tune_on_windows"
_SIDES_FOR_WINDOWS = range(192, 257)  # of the input. A window of a larger one would show too little


@frozen
class ClassificationSettings:
    """The recipe's fields for the cross-entropy.

    Attributes:
        label_smoothing: The share of each target that is spread over all classes.
        class_weights: How much each class counts in the loss: `balanced`, `tempered`, a list, or a mapping from names.
    """

    label_smoothing: float = field(default=0.1, validator=within(0, 1))
    class_weights: Any = added_field(version=2, default=None, converter=read_class_weights)


class ClassificationTask(LabellingTask):
    NAME = "classification"
    RECORDS = (Classification, BinaryClassification)
    ADOPTS = (Embedding, Regression, MultiLabel)
    DATA = kinds.CLASSES
    METRIC = "top1"
    OPTIONS = ("top_k", "confusion")
    SETTINGS = ClassificationSettings

    def __init__(self, spec: ModelSpec) -> None:
        if spec.num_classes == 1:
            spec = evolve(spec, task=BinaryClassification(doubt="ends in one number, and does not say what it means"))
        super().__init__(spec)

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        if spec.returns_list:
            return None
        spec = cls.ending_in_scores(spec)
        if spec.graph.output_types[0].channels == 1:
            return with_record(spec, BinaryClassification())
        return with_record(spec, type(spec.task)() if type(spec.task) in cls.RECORDS else Classification())

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        preset = super().usual_preset(spec, start)
        if preset == "fine_tune" and _suits_windows(spec, cls.presets()[_ON_WINDOWS]["window"]):
            return _ON_WINDOWS
        return preset

    def align(self, dataset: Dataset) -> Dataset:
        if _scores_classes_apart(self.spec):
            log.warning(
                "%s scores each class apart from the others, as for pictures with several labels. Only its best "
                "class is scored here, against one label a picture. To score all, give the task multi_label.",
                self.spec.name,
            )
        model_index, names = classes.renumber(dataset, self.spec, np.arange(len(dataset.classes)))
        return dataset.with_targets(lambda target: model_index[target], names)

    def strata(self, dataset: Dataset) -> Array:
        return np.array(list(dataset.targets()))

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        if len(train.classes) < 2:
            raise ZooError(f"{train.origin} has only the class {train.classes[0]!r}. A classifier needs two or more.")
        if _scores_classes_apart(spec):
            log.warning("%s scores each class apart from the others. It is trained to choose one of them.", spec.name)
        if _scores_classes_apart(spec) or isinstance(spec.task, Regression):
            spec = evolve(spec, graph=spec.graph.without_ending(), task=Classification())
        spec = evolve(spec, task=type(spec.task)())  # training leaves no doubt of the task
        return classes.with_data_classes(spec, weights, train, seed)

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        return self._one_hot(int(target))

    def sample_targets(self) -> Targets:
        return self._one_hot(0)

    def _one_hot(self, index: int) -> Targets:
        probabilities = np.zeros(self.spec.num_classes, np.float32)
        probabilities[index] = 1
        return {"probabilities": probabilities}

    def fit_settings(self, settings: ClassificationSettings, train: Dataset) -> ClassificationSettings:
        counts = np.bincount(self.strata(train), minlength=len(train.classes))
        if settings.class_weights is None:
            note_imbalance(train.classes, counts)
            return settings
        return evolve(settings, class_weights=weigh_classes(settings.class_weights, train.classes, balance(counts)))

    def loss(self, settings: ClassificationSettings, data_format: DataFormat) -> Loss:
        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            logits, probabilities = self.loss_arguments(xp, outputs, targets)
            loss = weighted_cross_entropy(xp, logits, probabilities, settings.label_smoothing, settings.class_weights)
            return {"cross_entropy": loss}

        return Loss(terms, {"probabilities": (self.spec.num_classes,)})

    def loss_arguments(self, xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> tuple[Any, Any]:
        width = self.spec.graph.output_types[0].channels
        logits = xp.reshape(outputs[0], [-1, width])  # the head may give a 1x1 map
        if width == 1:  # the softmax of (0, z) ends in sigmoid(z)
            logits = xp.concat([logits * 0, logits], 1)
        return logits, targets["probabilities"]

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        probabilities = self._probabilities(outputs[0].reshape(1, -1))[0]
        best = np.argsort(-probabilities, kind="stable")[: keep.top_k or _TOP_K].tolist()
        return Answer(tuple(Prediction(index, self.spec.label(index), float(probabilities[index])) for index in best))

    def _probabilities(self, outputs: Array) -> Array:
        """(batch, classes). An imported model may end in its own softmax or sigmoid."""
        scores = outputs.reshape(len(outputs), -1).astype(np.float64)
        if not self.spec.graph.link_function():
            scores = NUMPY.softmax(scores) if isinstance(self.spec.task, Classification) else sigmoid(scores)
        if isinstance(self.spec.task, BinaryClassification):
            return np.concatenate([1 - scores, scores], axis=1)
        return scores

    def score_names(self) -> tuple[str, ...]:
        accuracies = ("top1", "top5") if self.spec.num_classes > 5 else ("top1",)
        return (*accuracies, *MACRO_SCORES)

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        # Logits keep their order where probabilities would round to a tie.
        is_binary = isinstance(self.spec.task, BinaryClassification)
        return _Accuracy(dataset.classes, self._probabilities if is_binary else np.asarray)


def _suits_windows(spec: ModelSpec, window: int) -> bool:
    """Whether it is a conv net with batch norms, of about ImageNet's input size, that also takes a smaller one."""
    graph = spec.graph
    has_usual_size = all(side in _SIDES_FOR_WINDOWS for side in spec.input_size)
    if not has_usual_size or graph.fixed_size or needs_norms(graph) or not norms_of_convs(graph):
        return False
    try:
        return with_size(spec, (window, window)).graph.output_types == graph.output_types
    except ZooError:  # as from a pool that spans the last map
        return False


def _scores_classes_apart(spec: ModelSpec) -> bool:
    ends_in_sigmoids = isinstance(spec.task, Classification) and spec.graph.link_function() == "sigmoid"
    return ends_in_sigmoids or isinstance(spec.task, MultiLabel)


class _Accuracy:
    def __init__(self, names: tuple[str, ...], class_scores: Callable[[Array], Array]) -> None:
        self._names = names
        self._class_scores = class_scores  # from a batch of outputs, a score for each class
        self._pairs: Counter[tuple[int, int]] = Counter()  # by (true, predicted)
        self._in_top5 = 0

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        true = np.array(targets)  # (batch,)
        scores = self._class_scores(outputs[0]).reshape(len(true), -1)  # (batch, classes)
        top5 = np.argsort(-scores, 1, kind="stable")[:, :5]  # (batch, 5)
        self._pairs.update(zip(true.tolist(), top5[:, 0].tolist(), strict=True))
        is_possible = np.take_along_axis(scores, top5, 1) > -np.inf  # a class without a vote is no answer
        self._in_top5 += int(np.count_nonzero(is_possible & (top5 == true[:, None])))

    def result(self) -> Scores:
        names, pairs = self._names, self._pairs
        examples: Counter[int] = Counter()
        answers: Counter[int] = Counter()
        confusion: Counter[tuple[str, str]] = Counter()
        for (true, predicted), count in sorted(pairs.items()):
            examples[true] += count
            answers[predicted] += count
            confusion[names[true], names[predicted]] += count
        overall = {"top1": sum(pairs[index, index] for index in examples) / pairs.total()}
        if len(names) > 5:
            overall["top5"] = self._in_top5 / pairs.total()
        per_class = {names[index]: pairs[index, index] / count for index, count in examples.items()}
        seen = sorted(examples | answers)
        counts = np.array([(pairs[index, index], examples[index], answers[index]) for index in seen])  # (classes, 3)
        by_class = score_classes([names[index] for index in seen], *counts.T)
        return Scores(overall | by_class.overall, {"per_class": per_class} | by_class.itemized, confusion)
