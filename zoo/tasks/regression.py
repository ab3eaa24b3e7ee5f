"""Regression. An example's target is a row of numbers, one for each of the model's labels."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError, abridge
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data import kinds, labels
from zoo.data.dataset import Dataset
from zoo.data.evidence import Source
from zoo.data.preprocessing import Frame
from zoo.graph import ops
from zoo.graph.adapt import with_record
from zoo.graph.graph import Graph, Node
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import BIG_FIVE, BinaryClassification, Classification, Embedding, MultiLabel, Regression
from zoo.tasks import classes
from zoo.tasks.losses import mean_squared_error
from zoo.tasks.results import Answer, Prediction, Scores, Selection
from zoo.tasks.task import NoSettings, Scorer, Targets, Task, check_one_place, ending_in_one_place, trunk_presets

log = logging.getLogger(__name__)

_UNAUGMENTED = {"crop": "none", "flip": False}  # a target may depend on where things are
_PRESET = {
    "epochs": 10,
    "batch_size": 25,
    "optimizer": "adam",
    "learning_rate": 0.0005,
    "head_rate": 1,
    "weight_decay": 0,
    **_UNAUGMENTED,
}


class RegressionTask(Task):
    NAME = "regression"
    RECORDS = (Regression,)
    ADOPTS = (Classification, BinaryClassification, MultiLabel, Embedding)
    DATA = kinds.NUMBERS
    METRIC = "mean_accuracy"
    OPTIONS = ("average",)
    SCORES_EVERY_SPLIT = True

    def check_model(self) -> None:
        check_one_place(self.spec, self.NAME)

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        return None if spec.returns_list else with_record(ending_in_one_place(spec, cls.NAME), Regression())

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        return {"regression": _PRESET} | {name: fields | _UNAUGMENTED for name, fields in trunk_presets().items()}

    @classmethod
    def claims(cls, source: Source) -> bool:
        return kinds.holds_only_numbers(source)

    def align(self, dataset: Dataset) -> Dataset:
        """Columns are found by their titles. Without titles, they are in the model's order."""
        spec = self.spec
        names = tuple(map(spec.label, range(spec.num_classes)))
        if len(dataset.classes) == len(names) and (_is_untitled(dataset) or _has_no_titles(spec)):
            _warn_of_order(dataset, spec)
            return evolve(dataset, classes=names)
        outputs = labels.find_indices(dataset.classes, spec)  # for each column
        if absent := [name for index, name in enumerate(names) if outputs.count(index) != 1]:
            raise ZooError(
                f"{dataset.origin} has the columns {abridge(dataset.classes)}, and {spec.name} needs one for each of "
                f"{abridge(absent)}. Give the columns those titles."
            )
        columns = [outputs.index(index) for index in range(len(names))]
        return dataset.with_targets(lambda row: row[columns], names)

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        """A new head ends in a sigmoid if all targets lie from 0 to 1, and else in their mean and deviation."""
        targets = np.stack(list(train.targets()))  # (examples, columns)
        are_fractions = targets.min() >= 0 and targets.max() <= 1
        has_same_outputs = _regresses_the_same(spec, train)
        if has_same_outputs and (are_fractions or spec.graph.link_function() != "sigmoid"):
            _warn_of_order(train, spec)
            names = train.classes if _has_no_titles(spec) else spec.labels
            return evolve(spec, task=Regression(), labels=names), weights
        if spec.labels:
            log.warning("%s has other targets than %s, so the head is new.", train.origin, spec.name)
        graph = _with_last_op(spec.graph, ops.Activation("sigmoid") if are_fractions else _into_units_of(targets))
        names = spec.labels if has_same_outputs and not _has_no_titles(spec) else _column_names(train)
        spec = evolve(spec, graph=graph, task=Regression(), labels=names, label_ids=())
        return spec, weights | initial_weights(graph, seed, graph.head_params)

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        return {"values": target}

    def sample_targets(self) -> Targets:
        return {"values": np.zeros(self.spec.num_classes, np.float32)}

    def loss(self, settings: NoSettings, data_format: DataFormat) -> Loss:
        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {"squared_error": mean_squared_error(xp, outputs[0], targets["values"])}

        return Loss(terms, {"values": (self.spec.num_classes,)})

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        values = outputs[0].ravel().tolist()
        return Answer(tuple(Prediction(index, self.spec.label(index), value) for index, value in enumerate(values)))

    def agree(self, first: Answer, second: Answer) -> bool:
        """Whether each output is within 0.01, or 1% for one above 1."""
        pairs = zip(first.predictions, second.predictions, strict=True)
        return all(math.isclose(a.score, b.score, rel_tol=0.01, abs_tol=0.01) for a, b in pairs)

    def score_names(self) -> tuple[str, ...]:
        return ("mean_accuracy", "mae")

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        return _AbsoluteErrors(dataset.classes)


def _is_untitled(dataset: Dataset) -> bool:
    return dataset.classes == labels.numbered(len(dataset.classes))


def _has_no_titles(spec: ModelSpec) -> bool:
    return spec.labels in ((), labels.numbered(spec.num_classes))


def _warn_of_order(dataset: Dataset, spec: ModelSpec) -> None:
    if len(dataset.classes) > 1 and _has_no_titles(spec) and not _is_untitled(dataset):
        order = abridge(dataset.classes)
        log.warning("%s has no labels, so its outputs are taken to be %s, in that order.", spec.name, order)


def _regresses_the_same(spec: ModelSpec, train: Dataset) -> bool:
    if not isinstance(spec.task, Regression) or not spec.labels:
        return False
    return _is_untitled(train) or _has_no_titles(spec) or classes.has_same_classes(spec, train)


def _column_names(train: Dataset) -> tuple[str, ...]:
    return BIG_FIVE if _is_untitled(train) and len(train.classes) == len(BIG_FIVE) else train.classes


def _into_units_of(targets: Array) -> ops.Rescale:
    deviations = targets.std(0, np.float64)
    means = targets.mean(0, np.float64)
    return ops.Rescale(scale=tuple(deviations.tolist()), offset=tuple(means.tolist()))


def _with_last_op(graph: Graph, op: ops.Op) -> Graph:
    """The graph ending in this op, in place of any activation or rescaling that it ended in."""
    graph = graph.without_ending()
    return graph.followed_by(Node(graph.unused_name("outputs"), op, graph.outputs))


class _AbsoluteErrors:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._sums = np.zeros(len(names))
        self._count = 0

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        true = np.stack(targets)  # (batch, columns)
        self._sums += np.abs(outputs[0].reshape(true.shape).astype(np.float64) - true).sum(0)
        self._count += len(true)

    def result(self) -> Scores:
        errors = self._sums / self._count  # (columns,)
        accuracies = 1 - errors
        per_output = dict(zip(self._names, accuracies.tolist(), strict=True))
        overall = {"mean_accuracy": float(accuracies.mean()), "mae": float(errors.mean())}
        return Scores(overall, {"per_output": per_output})
