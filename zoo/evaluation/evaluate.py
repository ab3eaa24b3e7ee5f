"""Scoring models on labelled data."""

import gc
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median
from typing import Any

from attrs import asdict, field, frozen

from zoo.backends import lookup as backends
from zoo.base.errors import ZooError, unknown
from zoo.base.schema import structure, within
from zoo.data.images import Picture
from zoo.data.prefetch import spread
from zoo.data.splits import WHOLE, Splits
from zoo.files import plots
from zoo.files.paths import PathLike, as_path
from zoo.graph.spec import ModelSpec
from zoo.inference import engines
from zoo.inference.predictor import MOST_TO_CALIBRATE, Predictor
from zoo.inference.scoring import Trace, score
from zoo.loading import snapshot
from zoo.loading.resolve import Assembly
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import MAX_BAD_RECORDS, Scores, Selection, TaskModule

log = logging.getLogger(__name__)

_EXACT = "float32"


@frozen(kw_only=True)
class Evaluation(Scores):
    """A model's scores on one split. `metric` names the chief one.

    Where a precision other than float32 is asked for, `agreement` is the share of pictures that get float32's answer,
    `size_mb` the size of the weights, counted from their number, and `images_per_second` the speed of the model alone.
    """

    model: str
    data: str
    split: str
    count: int
    metric: str
    precision: str
    engine: str
    agreement: float | None = None
    size_mb: float | None = None
    images_per_second: float | None = None

    @property
    def costs(self) -> dict[str, float]:
        found = {key: getattr(self, key) for key in ("agreement", "size_mb", "images_per_second")}
        return {key: value for key, value in found.items() if value is not None}


@frozen(kw_only=True)
class Settings:
    """The arguments of `evaluate`, for several splits and precisions."""

    backend: str | None
    splits: tuple[str, ...]
    precisions: tuple[str, ...]
    engine: str | None
    calibrate: Any
    batch_size: int = field(validator=within(1))
    input_size: int | tuple[int, int] | None
    keep: Selection
    max_bad_records: int = field(validator=within(0))


def evaluate(
    model: PathLike | backends.Model,
    /,
    data: PathLike,
    *,
    backend: str | None = None,
    split: str | None = None,
    precision: str = "float32",
    engine: str | None = None,
    calibrate: Picture | Iterable[Picture] | None = None,
    batch_size: int = 32,
    input_size: int | tuple[int, int] | None = None,
    score_threshold: float | None = None,
    nms_threshold: float | None = None,
    max_bad_records: int = MAX_BAD_RECORDS,
    confusion: PathLike | None = None,
) -> Evaluation:
    """Score a name, saved file or built model on the data's test split, or else its val split, or on `split`.

    Unless they are given, `engine` is native, but openvino for int8; and int8 calibrates on the train split.
    `confusion` is a picture to write. Raises ZooError for an unreadable image, or a class that the model lacks.
    """
    given = {"backend": backend, "splits": [] if split is None else [split], "precisions": [precision]}
    given_too = {"engine": engine, "calibrate": calibrate, "batch_size": batch_size, "input_size": input_size}
    keep = {"score_threshold": score_threshold, "nms_threshold": nms_threshold}
    settings = structure({**given, **given_too, "keep": keep, "max_bad_records": max_bad_records}, Settings, "evaluate")
    try:
        return next(Evaluator([data], settings).evaluations(model, confusion))
    finally:
        gc.collect()  # the generator is left before its own collection


class Evaluator:
    """Scores models on the same data, which it opens once."""

    def __init__(self, datasets: Sequence[PathLike], settings: Settings) -> None:
        self._paths, self._settings = [str(as_path(each, "data")) for each in datasets], settings
        self._opened: dict[tuple[str, str], tuple[Splits, list[str]]] = {}
        for precision in (each for each in settings.precisions if each not in engines.PRECISIONS):
            raise unknown("precision", precision, engines.PRECISIONS)
        engines.check_calibrated(settings.calibrate, settings.precisions)

    def evaluations(self, model: PathLike | backends.Model, confusion: PathLike | None) -> Iterator[Evaluation]:
        """One for each split and precision."""
        settings = self._settings
        if confusion is not None:
            plots.check_name(confusion)
        found = snapshot.take(model, settings.input_size)
        spec, task, backend = found.spec, tasks.of(found.spec), settings.backend or backends.owner_name(model)
        tasks.check_options(spec, asdict(settings.keep) | {"confusion": confusion})
        chosen = [(data, name) for data in self._paths for name in self._open(task, data)[1]]
        if confusion and len(chosen) * len(settings.precisions) > 1:
            raise ZooError("a confusion matrix is of one split and precision. Name one, or leave it out.")
        # All are made first, so that a precision that cannot be had is refused before any long wait.
        predictors = {
            each: self._predictor(found, backend, each) for each in dict.fromkeys((_EXACT, *settings.precisions))
        }
        compares, title = len(predictors) > 1, spec.name if snapshot.is_live(model) else os.fspath(model)
        for data, name in chosen:
            dataset, exact = task.aligned(self._open(task, data)[0][name], spec), None
            for wanted, predictor in predictors.items():
                trace = Trace() if compares else None
                scores = score(predictor, dataset, settings.batch_size, settings.keep, trace)
                exact = exact or trace
                if wanted not in settings.precisions:
                    continue
                if confusion and scores.confusion:
                    plots.confusion(confusion, scores.confusion)
                figures: dict[str, Any] = asdict(scores, recurse=False) | {
                    "precision": predictor.precision,
                    "engine": self._engine(wanted),
                }
                if trace and exact:
                    figures["agreement"] = fmean(map(task.agree, trace.answers, exact.answers))
                    figures["size_mb"] = _size(spec, predictor.precision) / 1e6
                    figures["images_per_second"] = median(trace.speeds)
                yield Evaluation(**figures, model=title, data=data, split=name, count=len(dataset), metric=task.METRIC)
        predictors.clear()
        gc.collect()  # a traced graph holds a copy of the weights, in a cycle

    def _open(self, task: TaskModule, data: str) -> tuple[Splits, list[str]]:
        if (task.NAME, data) not in self._opened:
            splits = task.open_splits(data, self._settings.max_bad_records)
            names = (
                list(map(splits.named, self._settings.splits)) or list(splits)[: None if task.SCORES_EVERY_SPLIT else 1]
            )
            if names[0] in (WHOLE, "train"):
                which = "the training" if names[0] == "train" else "all"
                log.warning("scoring %s images of %s. Any that the model was trained on flatter it.", which, data)
            self._opened[task.NAME, data] = splits, names
        return self._opened[task.NAME, data]

    def _engine(self, precision: str) -> str:
        """Where one precision is asked for, float32 runs on its engine too."""
        first, *others = self._settings.precisions
        return engines.chosen(self._settings.engine, precision if others else first)

    def _predictor(self, found: Assembly, backend: str | None, precision: str) -> Predictor:
        calibrate = self._settings.calibrate if precision == engines.CALIBRATED else None
        splits = self._open(tasks.of(found.spec), self._paths[0])[0]
        if precision == engines.CALIBRATED and calibrate is None and "train" in splits:
            log.info("calibrating on the train split of %s.", self._paths[0])
            calibrate = list(
                map(lambda i: splits["train"][i].picture, spread(range(len(splits["train"])), MOST_TO_CALIBRATE))
            )
        return Predictor(
            found, backend=backend, precision=precision, engine=self._engine(precision), calibrate=calibrate
        )


def _size(spec: ModelSpec, precision: str) -> int:
    """In bytes. int8 keeps its vectors, and a scale for each filter, in float32."""
    params = spec.graph.params.values()
    if precision == engines.CALIBRATED:
        return sum(
            param.size + 4 * param.shape[0] if len(param.shape) in (2, 4) else 4 * param.size for param in params
        )
    return sum(param.size for param in params) * (4 if precision == _EXACT else 2)
