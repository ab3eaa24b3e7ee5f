"""Multi-label classification. An example's target is a vector with 1 for each label that it has, and 0 for the rest."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from PIL import Image

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.base.versions import added_field
from zoo.data import kinds
from zoo.data.dataset import Dataset
from zoo.data.evidence import Source
from zoo.data.preprocessing import Frame
from zoo.graph.adapt import with_classes, with_record
from zoo.graph.initializers import initial_weights
from zoo.graph.pointwise import sigmoid
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import BinaryClassification, Classification, Embedding, MultiLabel, Regression
from zoo.tasks import classes
from zoo.tasks.class_scores import MACRO_SCORES, score_classes, share_of
from zoo.tasks.class_weights import note_imbalance, read_class_weights, weigh_classes
from zoo.tasks.drawing import draw_labels
from zoo.tasks.labelling import LabellingTask
from zoo.tasks.results import Answer, Prediction, Scores, Selection
from zoo.tasks.task import Scorer, Start, Targets

log = logging.getLogger(__name__)

_THRESHOLD = 0.5


@frozen
class MultiLabelSettings:
    """The recipe's fields for the binary cross-entropy.

    Attributes:
        label_smoothing: Moves each target this share of the way to 0.5.
        class_weights: How much each label's positives count: a list, a mapping from names, or `balanced`, which is the
            negatives over the positives.
    """

    label_smoothing: float = field(default=0.0, validator=within(0, 1))
    class_weights: Any = added_field(version=2, default=None, converter=read_class_weights)


class MultiLabelTask(LabellingTask):
    NAME = "multi_label"
    RECORDS = (MultiLabel,)
    ADOPTS = (Classification, BinaryClassification, Embedding)
    ADOPTS_IF_NAMED = (Regression,)  # to which columns of 0 and 1 are numbers
    DATA = kinds.LABEL_SETS
    METRIC = "map"
    OPTIONS = ("top_k", "score_threshold", "draw")
    SETTINGS = MultiLabelSettings

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        if spec.returns_list:
            return None
        spec = cls.ending_in_scores(spec)
        if spec.graph.link_function() == "softmax":
            raise ZooError(
                f"{spec.name} ends in a softmax, which chooses one class, so it cannot give several labels. "
                "Leave out task, or train it on multi-label data first."
            )
        return with_record(spec, MultiLabel())

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        """The loss is a mean over the labels, so a rate that suits SGD would depend on their number."""
        return super().usual_preset(spec, start) if start == "from_weights" else "from_scratch_adamw"

    @classmethod
    def claims(cls, source: Source) -> bool:
        return kinds.holds_label_sets(source)

    def align(self, dataset: Dataset) -> Dataset:
        model_index, names = classes.renumber(dataset, self.spec, np.arange(len(dataset.classes)))

        def reorder(target: Array) -> Array:
            marks = np.zeros(len(names), np.float32)
            marks[model_index[target > 0]] = 1
            return marks

        return dataset.with_targets(reorder, names)

    def strata(self, dataset: Dataset) -> Array:
        """Each example's rarest label, so that rare labels are on both sides."""
        counts = count_labels(dataset)
        label_sets = (np.flatnonzero(target).tolist() for target in dataset.targets())
        return np.array([min(labels, key=counts.__getitem__, default=-1) for labels in label_sets])

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        counts = count_labels(train)
        if not counts.any():
            raise ZooError(f"no training image of {train.origin} has a label. Add some.")
        if not isinstance(spec.task, MultiLabel):
            log.info("the task is multi_label: each label gets a sigmoid of its own.")
        graph = spec.graph if spec.graph.link_function() == "sigmoid" else spec.graph.without_ending()
        spec = with_record(evolve(spec, graph=graph), MultiLabel())
        if spec.num_classes != len(train.classes):  # a classifier of two classes may have one output
            spec = with_classes(spec, len(train.classes))
            weights = weights | initial_weights(spec.graph, seed, spec.graph.head_params)
        spec, weights = classes.with_data_classes(spec, weights, train, seed)
        if spec.labels == train.classes:
            weights = weights | _prior_biases(spec, weights, counts, len(train))
        return spec, weights

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        return {"probabilities": target}

    def sample_targets(self) -> Targets:
        return {"probabilities": np.zeros(self.spec.num_classes, np.float32)}

    def fit_settings(self, settings: MultiLabelSettings, train: Dataset) -> MultiLabelSettings:
        """A weight is that of a label's positives. When balanced, they count as much as its negatives."""
        positives = count_labels(train)
        if settings.class_weights is None:
            note_imbalance(train.classes, positives)
            return settings
        negatives = len(train) - positives
        balanced = np.where((positives > 0) & (negatives > 0), negatives / np.maximum(positives, 1), 1.0)
        return evolve(settings, class_weights=weigh_classes(settings.class_weights, train.classes, balanced))

    def loss(self, settings: MultiLabelSettings, data_format: DataFormat) -> Loss:
        num_labels = self.spec.num_classes
        smoothing = settings.label_smoothing
        weights = settings.class_weights or (1.0,) * num_labels

        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            logits = xp.reshape(outputs[0], [-1, num_labels])  # the head may give a 1x1 map
            present = xp.tensor(targets["probabilities"], logits) * (1 - smoothing) + smoothing / 2
            of_positives = xp.tensor(weights, logits) * present * xp.softplus(-logits)
            of_negatives = (1 - present) * xp.softplus(logits)
            return {"binary_cross_entropy": xp.mean(of_positives + of_negatives)}

        return Loss(terms, {"probabilities": (num_labels,)})

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        probabilities = self.probabilities(outputs[0].ravel())
        ranking = np.argsort(-probabilities, kind="stable")
        best = ranking[probabilities[ranking] >= threshold_of(keep)][: keep.top_k].tolist()
        return Answer(tuple(Prediction(index, self.spec.label(index), float(probabilities[index])) for index in best))

    def probabilities(self, outputs: Array) -> Array:
        """Of the same shape. An imported model may end in its own sigmoid."""
        scores = outputs.astype(np.float64)
        return scores if self.spec.graph.link_function() else sigmoid(scores)

    def agree(self, first: Answer, second: Answer) -> bool:
        return {each.index for each in first.predictions} == {each.index for each in second.predictions}

    def check_scorable(self, dataset: Dataset) -> None:
        if not any(target.any() for target in dataset.targets()):
            raise ZooError(f"none of the images to score in {dataset.origin} has a label. Add some.")

    def score_names(self) -> tuple[str, ...]:
        return ("map", *MACRO_SCORES, "micro_f1")

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        return _LabelScores(dataset.classes, self.probabilities, threshold_of(keep))

    def draw(self, image: Image.Image, answer: Answer) -> Image.Image:
        return draw_labels(image, answer.predictions)


def threshold_of(keep: Selection) -> float:
    return _THRESHOLD if keep.score_threshold is None else keep.score_threshold


def count_labels(dataset: Dataset) -> Array:
    """The examples that have each label."""
    return sum(dataset.targets(), np.zeros(len(dataset.classes)))


def _prior_biases(spec: ModelSpec, weights: Weights, counts: Array, num_examples: int) -> Weights:
    """A new head starts at each label's frequency, as in RetinaNet, so its first steps need not learn that."""
    log_odds = np.log((counts + 1) / (num_examples - counts + 1)).astype(np.float32)
    biases = [name for name in spec.graph.head_params if name.endswith(".bias")]
    return {name: log_odds for name in biases if weights[name].shape == log_odds.shape and not weights[name].any()}


def average_precision(is_true: Array, scores: Array) -> float:
    """The mean, over the true examples, of the precision at their score. It is scikit-learn's: not interpolated."""
    true_scores = np.sort(scores[is_true])
    hits = len(true_scores) - np.searchsorted(true_scores, true_scores)
    answers = len(scores) - np.searchsorted(np.sort(scores), true_scores)
    return float(np.mean(hits / answers)) if len(true_scores) else 0.0


class _LabelScores:
    def __init__(self, names: tuple[str, ...], probabilities: Callable[[Array], Array], threshold: float) -> None:
        self._names = names
        self._probabilities = probabilities
        self._threshold = threshold
        self._outputs: list[Array] = []  # each (batch, labels)
        self._truths: list[Array] = []

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        self._outputs.append(outputs[0].reshape(len(targets), -1).copy())
        self._truths.append(np.stack(targets) > 0)

    def result(self) -> Scores:
        truth = np.concatenate(self._truths)  # (examples, labels)
        scores = self._probabilities(np.concatenate(self._outputs))
        answers = scores >= self._threshold
        hits, true, predicted = (truth & answers).sum(0), truth.sum(0), answers.sum(0)
        precisions = list(map(average_precision, truth.T, scores.T))
        by_label = score_classes(self._names, hits, true, predicted)
        micro_f1 = float(share_of(2 * hits.sum(), true.sum() + predicted.sum()))
        overall = {"map": float(np.mean(precisions))} | by_label.overall | {"micro_f1": micro_f1}
        per_class = {self._names[index]: precisions[index] for index in np.flatnonzero(true)}
        return Scores(overall, {"per_class": per_class} | by_label.itemized)
