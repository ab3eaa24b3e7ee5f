"""Scoring models on labelled data."""

import gc
import logging
import os
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from attrs import asdict, frozen

from zoo import backend as backends
from zoo.data.dataset import WHOLE, Dataset
from zoo.data.prefetch import batched, prefetched
from zoo.data.preprocessing import Frame, framed
from zoo.data.splits import Splits
from zoo.errors import ZooError
from zoo.files import PathLike, as_path
from zoo.graph.arrays import Array
from zoo.inference.predictor import Predictor
from zoo.progress import bar
from zoo.schema import count, structure
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import Scores, Selection
from zoo.training import plots

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class Evaluation(Scores):
    """A model's scores on one split. `metric` names the chief one."""

    model: str
    data: str
    split: str
    count: int
    metric: str


def evaluate(
    model: PathLike | backends.Model,
    /,
    data: PathLike,
    *,
    backend: str | None = None,
    split: str | None = None,
    batch_size: int = 32,
    input_size: int | tuple[int, int] | None = None,
    score_threshold: float | None = None,
    nms_threshold: float | None = None,
    max_bad_records: int = 5,
    confusion: PathLike | None = None,
) -> Evaluation:
    """Score a name, saved file or built model on the data's test split, or else its val split, or on `split`.

    `confusion` is a picture to write. Raises ZooError for an unreadable image, or a class that the model lacks.
    """
    keep = structure({"score_threshold": score_threshold, "nms_threshold": nms_threshold}, Selection, "evaluate")
    splits = [] if split is None else [structure(split, str, "split")]
    return next(
        evaluations([model], [data], splits, backend, batch_size, input_size, keep, max_bad_records, [confusion])
    )


def evaluations(
    models: Sequence[PathLike | backends.Model],
    datasets: Sequence[PathLike],
    wanted: Sequence[str],
    backend: str | None,
    batch_size: int,
    input_size: int | tuple[int, int] | None,
    keep: Selection,
    max_bad_records: int,
    confusions: Sequence[PathLike | None],
) -> Iterator[Evaluation]:
    """Each model on each wanted split of each data set. The data is opened once."""
    batch_size, max_bad_records = count(batch_size, "batch_size"), count(max_bad_records, "max_bad_records", 0)
    for each in filter(None, confusions):
        plots.check_name(each)

    paths = [str(as_path(each, "data")) for each in datasets]

    @cache
    def opened(task_name: str, data: str) -> tuple[Splits, list[str]]:
        task = tasks.named(task_name)
        splits = task.open_splits(data, max_bad_records)
        names = list(map(splits.named, wanted)) or list(splits)[: None if task.SCORES_EVERY_SPLIT else 1]
        if names[0] in (WHOLE, "train"):
            which = "the training" if names[0] == "train" else "all"
            log.warning("scoring %s images of %s. Any that the model was trained on flatter it.", which, data)
        return splits, names

    for model, picture in zip(models, confusions, strict=True):
        predictor = Predictor(model, backend=backend, input_size=input_size)
        spec, task = predictor.spec, tasks.of(predictor.spec)
        tasks.check_options(spec, asdict(keep) | {"confusion": picture})
        title = os.fspath(model) if isinstance(model, str | os.PathLike) else spec.name
        chosen = [(data, name) for data in paths for name in opened(task.NAME, data)[1]]
        if picture and len(chosen) > 1:
            raise ZooError("a confusion matrix is of one split. Name one, or leave it out.")
        for data, name in chosen:
            dataset = task.aligned(opened(task.NAME, data)[0][name], spec)
            scores = score(predictor, dataset, batch_size, keep)
            if picture and scores.confusion:
                plots.confusion(picture, scores.confusion)
            found = asdict(scores, recurse=False)
            yield Evaluation(**found, model=title, data=data, split=name, count=len(dataset), metric=task.METRIC)
        del predictor
        gc.collect()  # its traced graph holds a copy of the weights, in a cycle


def score(predictor: Predictor, dataset: Dataset, batch_size: int, keep: Selection) -> Scores:
    """The data set is aligned with the model."""

    def load(indices: list[int]) -> tuple[Array, list[Frame], Array]:
        images, frames = zip(*(framed(dataset.picture(index), predictor.spec) for index in indices), strict=True)
        return np.stack(images), list(frames), dataset.targets[indices]

    scorer = tasks.of(predictor.spec).scorer(predictor.spec, dataset, keep)
    with bar("scoring", len(dataset), unit="image") as shown:
        for images, frames, targets in prefetched(load, batched(range(len(dataset)), batch_size), 2):
            scorer.add(predictor._outputs(images), frames, targets)
            shown.update(len(frames))
    return scorer.result()
