"""Classification, as a `TaskModule`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import evolve

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.data.readers import cifar, csv_labels, flowers102, folders
from zoo.data.splits import Splits
from zoo.files.paths import PathLike
from zoo.graph import ops
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.tasks import classes
from zoo.tasks.losses import cross_entropy
from zoo.tasks.protocol import Prediction, Scores, Selection

NAME, METRIC, SCORES_EVERY_SPLIT = "classification", "top1", False
OPTIONS: tuple[str, ...] = ("top_k", "confusion", "label_smoothing")


def open_splits(data: PathLike, max_bad_records: int = 0) -> Splits:
    return Splits(
        data,
        (cifar.read, flowers102.read, csv_labels.read, folders.read),
        "labelled images. Give a folder with a folder for each class, a CSV of paths and labels, CIFAR, or Oxford "
        "Flowers-102",
    )


def adapted(spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
    if len(train.classes) < 2:
        raise ZooError(f"{train.origin} has only the class {train.classes[0]!r}. A classifier needs two or more.")
    if spec.graph[spec.graph.outputs[0]].op == ops.Activation("sigmoid"):
        raise ZooError(f"{spec.name} ends in a sigmoid, and training needs logits or a softmax.")
    return classes.for_data(spec, weights, train, seed)


def aligned(dataset: Dataset, spec: ModelSpec) -> Dataset:
    if spec.num_classes < 2:
        raise ZooError(f"{spec.name} has one output. Only a classifier of two or more classes can be scored.")
    table, names = classes.renumbered(dataset, spec, np.arange(len(dataset.classes)))
    return dataset.with_targets(table.__getitem__, names)


def target(stored: Array, spec: ModelSpec, frame: Frame, size: tuple[int, int]) -> Array:
    probabilities = np.zeros(spec.num_classes, np.float32)
    probabilities[stored] = 1
    return probabilities


def sample_target(spec: ModelSpec) -> Array:
    return np.eye(1, spec.num_classes, dtype=np.float32).ravel()


def mixed(own: Array, other: Array, share: float) -> Array:
    return own * share + other * (1 - share)


def objective(built: BuiltSpec, smoothing: float, ignore_threshold: float) -> tuple[ModelSpec, Loss]:
    """An imported model may end in a softmax, which the loss applies itself."""

    def loss(xp: TensorOps, outputs: list[Tensor], targets: Tensor) -> Tensor:
        return cross_entropy(xp, xp.reshape(outputs[0], [-1, targets.shape[1]]), targets, smoothing)

    spec = built.spec
    last = spec.graph[spec.graph.outputs[0]]
    return evolve(spec, graph=spec.graph.ending_at(last.inputs)) if last.op == ops.Activation("softmax") else spec, loss


def decode(spec: ModelSpec, outputs: list[Array], frame: Frame, keep: Selection) -> tuple[Prediction, ...]:
    scores = _probabilities(spec, outputs[0].ravel().astype(np.float64))
    best = np.argsort(-scores, kind="stable")[: keep.top_k or 5].tolist()
    return tuple(Prediction(index, spec.label(index), float(scores[index])) for index in best)


def _probabilities(spec: ModelSpec, scores: Array) -> Array:
    """An imported model may end in its own softmax or sigmoid, and one logit means a sigmoid."""
    last = spec.graph[spec.graph.outputs[0]].op
    if isinstance(last, ops.Activation) and last.function in ("softmax", "sigmoid"):
        return scores
    if len(scores) == 1:
        return np.asarray(np.exp(-np.logaddexp(0, -scores)))
    weights = np.exp(scores - scores.max())
    return np.asarray(weights / weights.sum())


class _Tally:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names, self._pairs, self._in_top5 = names, Counter[tuple[int, int]](), 0

    def add(self, outputs: list[Array], frames: list[Frame], targets: Array) -> None:
        best = np.argsort(-outputs[0].reshape(len(targets), -1), 1, kind="stable")[:, :5]
        self._pairs.update(zip(targets.tolist(), best[:, 0].tolist(), strict=True))
        self._in_top5 += int((best == targets[:, None]).sum())

    def result(self) -> Scores:
        names, pairs, totals, confusion = self._names, self._pairs, Counter[int](), Counter[tuple[str, str]]()
        for (true, guess), number in sorted(pairs.items()):
            totals[true] += number
            confusion[names[true], names[guess]] += number
        return Scores(
            top1=sum(pairs[index, index] for index in totals) / pairs.total(),
            top5=self._in_top5 / pairs.total() if len(names) > 5 else None,
            per_class={names[index]: pairs[index, index] / total for index, total in totals.items()},
            confusion=confusion,
        )


def agree(first: Sequence[Prediction], second: Sequence[Prediction]) -> bool:
    return first[0].index == second[0].index


def scorer(spec: ModelSpec, dataset: Dataset, keep: Selection) -> _Tally:
    return _Tally(dataset.classes)
