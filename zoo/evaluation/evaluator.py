"""Scoring several models, splits and precisions on the same data."""

import gc
import logging
from collections.abc import Generator, Iterator, Sequence
from statistics import fmean, median
from typing import Any

from attrs import asdict, evolve, field, fields_dict, frozen

from zoo.backends import lookup as backends
from zoo.backends.precision import CALIBRATED, check_precision_name
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.data.given import Data, DataArgument, GivenData, is_path
from zoo.data.options import ReadOptions
from zoo.data.prefetch import spread
from zoo.data.split_names import WHOLE
from zoo.data.splits import Splits
from zoo.evaluation.recorders import Pass, Recorder
from zoo.evaluation.result import Evaluation
from zoo.evaluation.trials import Trial, plan_trials
from zoo.files.paths import as_path
from zoo.inference.compiled import CompiledModel, ReadyModel
from zoo.inference.engines import EXPORTED, NATIVE, pick_engine, would_run_int8
from zoo.inference.exported import ExportedModel
from zoo.inference.scoring import Trace, score
from zoo.inference.skipping import SkippedPictures, name_examples
from zoo.loading.defaults import warn_of_default_preprocessing
from zoo.loading.reference import Live, Loaded, ModelArgument, Ref, backend_of, parse_model
from zoo.loading.resolve import load_to_run
from zoo.quantization import calibration
from zoo.tasks import lookup as tasks
from zoo.tasks.detection.task import SCORE_TO_RANK
from zoo.tasks.results import Selection
from zoo.tasks.task import Task

log = logging.getLogger(__name__)

_EXACT = "float32"


@frozen(kw_only=True)
class Settings:
    """The arguments of `evaluate`, for several splits and precisions."""

    backend: str | None
    splits: tuple[str, ...]
    precisions: tuple[str, ...]
    engine: str | None
    calibrate: Any
    batch_size: int = field(validator=within(1))
    options: Any  # the model's, which loading checks
    keep: Selection
    reading: ReadOptions


@frozen(eq=False)
class _OpenData:
    splits: Splits
    to_score: list[str]


class Evaluator:
    """Scores models on the same data, which it opens once."""

    def __init__(self, datasets: Sequence[DataArgument], settings: Settings) -> None:
        self._datasets: list[Data] = [
            str(as_path(data, "data")) if is_path(data) else GivenData(data) for data in datasets
        ]
        self._settings = settings
        self._opened: dict[tuple[str, Data, ReadOptions], _OpenData] = {}  # the first is the task
        for precision in settings.precisions:
            check_precision_name(precision)
        calibration.check_calibration_is_used(settings.calibrate, settings.precisions)

    def evaluations(
        self, model: ModelArgument, recorders: Sequence[Recorder] = ()
    ) -> Generator[Evaluation, None, None]:
        """One for each split and precision."""
        try:
            yield from self._evaluate(model, recorders)
        finally:
            gc.collect()  # a traced graph holds a copy of the weights, in a cycle

    def _evaluate(self, model: ModelArgument, recorders: Sequence[Recorder]) -> Iterator[Evaluation]:
        reference = parse_model(model)
        loaded, exported, settings = self._load(reference)
        title = loaded.spec.name if isinstance(reference, Live) else str(model)
        task = tasks.of(loaded.spec)
        task.check_options(asdict(self._settings.keep))
        warn_of_default_preprocessing(loaded.spec)
        most = 1 if recorders and not settings.splits else None  # of the splits that a task scores by default
        trials = [(data, trial) for data in self._datasets for trial in self._plan_trials(task, data, most)]
        if recorders and len(trials) * len(settings.precisions) > 1:
            raise ZooError(f"{recorders[0].title} is of one split and precision. Name one, or leave it out.")
        backend = settings.backend or backend_of(reference)
        _, first = trials[0]
        for recorder in recorders:
            recorder.begin(Pass(loaded, first.task, backend, first.dataset, first.as_read, settings.keep))
        # All are made first, so that a precision that cannot be had is refused before any long wait.
        models: dict[str, ReadyModel] = (
            {exported.precision: exported} if exported else self._compile(loaded, task, backend, settings)
        )
        if any(compiled.engine == NATIVE for compiled in models.values()):
            backends.announce_device(backend)
        for data, trial in trials:
            yield from self._score_split(trial, models, settings, recorders, title, data)

    def _load(self, reference: Ref) -> tuple[Loaded, ExportedModel | None, Settings]:
        """The model, which for an export is an outline without weights; and the settings as its file completes them."""
        settings = self._settings
        if settings.engine == EXPORTED:
            if len(settings.precisions) > 1:
                raise ZooError("an export runs in the precision that it was written in. Leave out precision.")
            exported = ExportedModel(reference, settings.precisions[0], settings.calibrate, settings.options)
            keep = exported.complete(settings.keep)
            if keep != settings.keep and (keep.score_threshold or 0) > SCORE_TO_RANK:
                log.warning(
                    "%s drops boxes with a score under %g, which lowers its mAP. To compare it with another model, "
                    "give both that --score-threshold.",
                    reference,
                    keep.score_threshold,
                )
            return Loaded(exported.spec, {}), exported, evolve(settings, precisions=(exported.precision,), keep=keep)
        keeps_int8 = any(would_run_int8(settings.engine, each, settings.calibrate) for each in settings.precisions)
        loaded = load_to_run(reference, options=settings.options, keeps_int8=keeps_int8)
        if loaded.int8 and CALIBRATED not in settings.precisions and len(settings.precisions) == 1:
            settings = evolve(settings, precisions=(CALIBRATED,))
        if loaded.int8:
            log.info("%s holds only int8, so float32 here computes with its rounded weights.", reference)
        return loaded, None, settings

    def _plan_trials(self, task: Task, data: Data, most: int | None) -> list[Trial]:
        opened, settings = self._open(task, data), self._settings
        names = opened.to_score[:most]
        return plan_trials(task, opened.splits, names, settings.batch_size, settings.reading.max_bad_records)

    def _score_split(
        self,
        trial: Trial,
        models: dict[str, ReadyModel],
        settings: Settings,
        recorders: Sequence[Recorder],
        title: str,
        data: Data,
    ) -> Iterator[Evaluation]:
        """float32 comes first, since the other precisions are compared with it."""
        task, dataset = trial.task, trial.dataset
        traces = {precision: Trace() for precision in models} if len(models) > 1 else {}
        skipped = SkippedPictures(dataset, settings.reading.max_bad_records)
        for precision, model in models.items():
            is_asked_for = precision in settings.precisions
            watchers = [recorder.add for recorder in recorders if is_asked_for]
            trace = traces.get(precision)
            scores = score(task, dataset, trial.run(model, skipped, trace), settings.keep, skipped, trace, watchers)
            if not is_asked_for:
                continue
            by_name: dict[str, Any] = scores.overall | scores.itemized
            evaluation = Evaluation(
                **{name: value for name, value in by_name.items() if name in fields_dict(Evaluation)},
                overall=scores.overall,
                itemized=scores.itemized,
                confusion=scores.confusion,
                model=title,
                data=str(data),
                split=trial.split,
                count=len(dataset) - len(skipped.numbers),
                skipped_images=name_examples(dataset, skipped.numbers),
                metric=task.METRIC,
                precision=model.precision,
                engine=model.engine,
            )
            if traces:
                evaluation = evolve(
                    evaluation,
                    agreement=_agreement(task, traces[precision], traces[_EXACT]),
                    size_mb=model.weight_bytes and model.weight_bytes / 1e6,
                    images_per_second=median(traces[precision].speeds),
                )
            for recorder in recorders:
                recorder.finish(scores, evaluation)
            yield evaluation

    def _open(self, task: Task, data: Data) -> _OpenData:
        reading = task.read_options(self._settings.reading)
        if (task.NAME, data, reading) not in self._opened:
            if reading.ignore != self._settings.reading.ignore:
                log.info("%s was trained to ignore the value %s in masks.", task.spec.name, reading.ignore)
            splits = task.open_splits(data, reading)
            usual = list(splits) if task.SCORES_EVERY_SPLIT else list(splits)[:1]
            to_score = list(map(splits.named, self._settings.splits)) or usual
            splits.announce(to_score)
            if to_score[0] in (WHOLE, "train"):
                which = "the training" if to_score[0] == "train" else "all"
                log.warning("scoring %s images of %s. Any that the model was trained on flatter it.", which, data)
            self._opened[task.NAME, data, reading] = _OpenData(splits, to_score)
        return self._opened[task.NAME, data, reading]

    def _compile(self, loaded: Loaded, task: Task, backend: str | None, settings: Settings) -> dict[str, ReadyModel]:
        models: dict[str, ReadyModel] = {}
        for precision in dict.fromkeys((_EXACT, *settings.precisions)):
            # Where one precision is asked for, float32 runs on its engine too.
            engine = pick_engine(settings.engine, precision if len(settings.precisions) > 1 else settings.precisions[0])
            calibrate = self._calibration_pictures(task) if precision == CALIBRATED and not loaded.int8 else None
            models[precision] = CompiledModel(loaded, backend, engine, precision, calibrate, settings.batch_size)
        return models

    def _calibration_pictures(self, task: Task) -> Any:
        splits = self._open(task, self._datasets[0]).splits
        if self._settings.calibrate is not None or "train" not in splits:
            return self._settings.calibrate
        log.info("calibrating on the train split of %s.", self._datasets[0])
        train = splits["train"]
        return [train[index].picture for index in spread(range(len(train)), calibration.MOST_PICTURES)]


def _agreement(task: Task, trace: Trace, exact: Trace) -> float:
    return fmean(task.agree(answer, exact.answers[number]) for number, answer in trace.answers.items())
