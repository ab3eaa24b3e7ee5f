"""Scoring a classifier on a labelled data set."""

import logging
import os
from collections import Counter

import numpy as np
from attrs import evolve, field, frozen

from zoo import backend as backends
from zoo.data import labels, splits
from zoo.data.dataset import WHOLE, Dataset
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import preprocess
from zoo.errors import ZooError, abridge, suggest
from zoo.files import PathLike
from zoo.graph.arrays import Array, relayout
from zoo.inference.predictor import Predictor
from zoo.progress import bar
from zoo.schema import count
from zoo.spec import Classification, ModelSpec
from zoo.training import plots

log = logging.getLogger(__name__)


@frozen
class Evaluation:
    """Accuracies are fractions. `top5` is None for five classes or fewer."""

    model: str
    split: str
    count: int
    top1: float
    top5: float | None
    per_class: dict[str, float] = field(repr=False)


def evaluate(
    model: PathLike | backends.Model,
    /,
    data: PathLike,
    *,
    backend: str | None = None,
    split: str | None = None,
    batch_size: int = 32,
    confusion: PathLike | None = None,
) -> Evaluation:
    """Score a name, saved file or built model on the data's test split, or else its val split, or on `split`.

    `confusion` is a picture to write. Raises ZooError for an unreadable image, or a class that the model lacks.
    """
    batch_size = count(batch_size, "batch_size")
    if confusion is not None:
        plots.check_name(confusion)
    split, dataset = splits.for_evaluation(data, split)
    if split in (WHOLE, "train"):
        log.warning(
            "scoring %s images of %s. Any that the model was trained on flatter it.",
            split.replace("train", "the training"),
            data,
        )
    predictor = Predictor(model, backend=backend)
    spec = predictor.spec
    if not isinstance(spec.task, Classification) or spec.num_classes < 2:
        raise ZooError(f"{spec.name} is not a classifier of two or more classes, and only those can be scored.")
    indices = _indices(dataset, spec)
    pairs, in_top5 = tally(predictor, evolve(dataset, targets=np.array(indices)[dataset.targets]), batch_size)
    totals = Counter[int]()
    for (target, _), number in pairs.items():
        totals[target] += number
    names = {index: spec.label(index) for pair in pairs for index in pair} | dict(
        zip(indices, dataset.classes, strict=True)
    )
    if confusion is not None:
        plots.confusion(confusion, pairs, names)
    return Evaluation(
        os.fspath(model) if isinstance(model, str | os.PathLike) else spec.name,
        split,
        len(dataset),
        accuracy(pairs),
        in_top5 / len(dataset) if spec.num_classes > 5 else None,
        {names[index]: pairs[index, index] / totals[index] for index in sorted(totals)},
    )


def accuracy(pairs: Counter[tuple[int, int]]) -> float:
    return sum(number for (target, guess), number in pairs.items() if target == guess) / pairs.total()


def tally(predictor: Predictor, dataset: Dataset, batch_size: int) -> tuple[Counter[tuple[int, int]], int]:
    """How often each (class, guess) came up, and how often the class was among the five best guesses."""

    def load(indices: list[int]) -> tuple[Array, Array]:
        images = np.stack([preprocess(dataset.picture(index), predictor.spec) for index in indices])
        return relayout(images, "NHWC", predictor.data_format), dataset.targets[indices]

    pairs, in_top5 = Counter[tuple[int, int]](), 0
    with bar("scoring", len(dataset), unit="image") as shown:
        for images, targets in prefetched(load, batched(range(len(dataset)), batch_size), 2):
            scores = np.asarray(predictor.run(images)).reshape(len(targets), -1)
            if not np.isfinite(scores).all():
                raise ZooError(f"the outputs of {predictor.spec.name} are not finite. Check its weights.")
            best = np.argsort(-scores, 1, kind="stable")[:, :5]
            pairs.update(zip(targets.tolist(), best[:, 0].tolist(), strict=True))
            in_top5 += int((best == targets[:, None]).sum())
            shown.update(len(targets))
    return pairs, in_top5


def _indices(dataset: Dataset, spec: ModelSpec) -> list[int]:
    classes, found = dataset.classes, labels.by_name(dataset.classes, spec)
    if None not in found:
        return [index for index in found if index is not None]
    unmatched = not any(index is not None for index in found)
    if unmatched and all(name.isdecimal() and len(name) < 9 and int(name) < spec.num_classes for name in classes):
        log.warning("the classes of %s are taken as indices of %s, from 0.", dataset.origin, spec.name)
        return list(map(int, classes))
    if not spec.labels and len(classes) == spec.num_classes:
        log.warning("%s has no labels, so its classes are taken to be %s, in that order.", spec.name, abridge(classes))
        return list(range(len(classes)))
    strangers = [name for name, index in zip(classes, found, strict=True) if index is None]
    remedy = suggest(strangers[0], spec.labels) if spec.labels else "Give it labels with `zoo convert --labels`."
    raise ZooError(
        f"{dataset.origin} has classes that match no single label of {spec.name}: {abridge(strangers)}. {remedy}"
    )
