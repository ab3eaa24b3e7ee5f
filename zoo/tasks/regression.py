"""Regression, as a `TaskModule`."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, abridge
from zoo.base.tensor_ops import Loss
from zoo.data import labels
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.data.readers import csv_targets, tfrecord
from zoo.data.splits import Splits, reading
from zoo.files.paths import PathLike, as_path
from zoo.graph import ops
from zoo.graph.graph import Node
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import BuiltSpec, ModelSpec, Regression
from zoo.models.dan import TRAITS
from zoo.tasks import classes, classification
from zoo.tasks.losses import mean_squared_error
from zoo.tasks.protocol import Prediction, Scores, Selection

log = logging.getLogger(__name__)

NAME, METRIC, SCORES_EVERY_SPLIT = "regression", "mean_accuracy", True
OPTIONS: tuple[str, ...] = ("average",)
_SIGMOID = ops.Activation("sigmoid")

mixed, sample_target = classification.mixed, classification.sample_target


def suits(data: PathLike) -> bool:
    """Whether the data can only be meant for regression."""
    path = as_path(data, "data")
    with reading(path):
        return bool(tfrecord.files(path)) or csv_targets.is_plain(path)


def open_splits(data: PathLike, max_bad_records: int) -> Splits:
    return Splits(
        data,
        (partial(tfrecord.read, max_bad_records=max_bad_records), csv_targets.read),
        "images with numbers. Give a CSV of paths and targets, TFRecord files, or a folder with either",
    )


def adapted(spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
    """A new head ends in a sigmoid if all targets lie from 0 to 1, and else in their mean and deviation."""
    graph, targets = spec.graph, np.stack(list(train.targets()))
    last, unit = graph[graph.outputs[0]], targets.min() >= 0 and targets.max() <= 1
    nameless = train.classes == labels.numbered(spec.num_classes)
    same = isinstance(spec.task, Regression) and spec.labels and (nameless or classes.has_the_same(spec, train))
    if same and (unit or last.op != _SIGMOID):
        return spec, weights
    if spec.labels:
        log.warning("%s has other targets than %s, so the head is new.", train.origin, spec.name)
    source = last.inputs[0] if isinstance(last.op, ops.Activation | ops.Rescale) else last.name
    units = ops.Rescale(tuple(targets.std(0, np.float64).tolist()), tuple(targets.mean(0, np.float64).tolist()))
    end = Node("outputs", _SIGMOID if unit else units, (source,))
    graph = graph.ending_at([source])
    graph = evolve(graph, nodes=(*graph.nodes, end), outputs=(end.name,))
    names = spec.labels if same else TRAITS if nameless and spec.num_classes == len(TRAITS) else train.classes
    spec = evolve(spec, graph=graph, task=Regression(), labels=names, label_ids=())
    return spec, weights | initial_weights(graph, seed, graph.head_params)


def aligned(dataset: Dataset, spec: ModelSpec) -> Dataset:
    """Columns are found by their titles. Without titles, they are in the model's order."""
    names = tuple(map(spec.label, range(spec.num_classes)))
    if len(dataset.classes) == len(names) and (dataset.classes == labels.numbered(len(names)) or not spec.labels):
        return evolve(dataset, classes=names)
    found = labels.by_name(dataset.classes, spec)
    if absent := [name for index, name in enumerate(names) if found.count(index) != 1]:
        raise ZooError(
            f"{dataset.origin} has the columns {abridge(dataset.classes)}, and {spec.name} needs one for each of "
            f"{abridge(absent)}. Give the columns those titles."
        )
    return dataset.with_targets(lambda row: row[[found.index(i) for i in range(len(names))]], names)


def target(stored: Array, spec: ModelSpec, frame: Frame, size: tuple[int, int]) -> Array:
    return stored


def objective(built: BuiltSpec, smoothing: float, ignore_threshold: float) -> tuple[ModelSpec, Loss]:
    return built.spec, lambda xp, outputs, targets: mean_squared_error(xp, outputs[0], targets)


def decode(spec: ModelSpec, outputs: list[Array], frame: Frame, keep: Selection) -> tuple[Prediction, ...]:
    return tuple(Prediction(index, spec.label(index), score) for index, score in enumerate(outputs[0].ravel().tolist()))


class _Errors:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._sums, self._count = names, np.zeros(len(names)), 0

    def add(self, outputs: list[Array], frames: list[Frame], targets: Array) -> None:
        self._sums += np.abs(outputs[0].reshape(targets.shape).astype(np.float64) - targets).sum(0)
        self._count += len(targets)

    def result(self) -> Scores:
        accuracies = 1 - self._sums / self._count
        return Scores(
            mean_accuracy=float(accuracies.mean()), per_output=dict(zip(self._names, accuracies.tolist(), strict=True))
        )


def agree(first: Sequence[Prediction], second: Sequence[Prediction]) -> bool:
    """Whether each output is within 0.01, or 1% for one above 1."""
    return all(math.isclose(a.score, b.score, rel_tol=0.01, abs_tol=0.01) for a, b in zip(first, second, strict=True))


def scorer(spec: ModelSpec, dataset: Dataset, keep: Selection) -> _Errors:
    return _Errors(dataset.classes)
