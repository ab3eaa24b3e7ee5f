"""`zoo eval`: score models on labelled data."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json
from zoo.cli.score_tables import print_scores
from zoo.data.options import MAX_BAD_RECORDS, ReadOptions
from zoo.evaluation import answer_table, score_sheet, scored_boxes
from zoo.evaluation.evaluator import Evaluator, Settings
from zoo.evaluation.recorders import ConfusionPicture, Recorder
from zoo.evaluation.report.report import Report
from zoo.evaluation.result import Evaluation
from zoo.files.new_files import FOLDER, check_new_file, suffix_of
from zoo.files.paths import as_path
from zoo.loading.reference import parse_model
from zoo.loading.sources import check_exists
from zoo.tasks.results import Selection, format_score

log = logging.getLogger(__name__)

_FACTS = ("model", "data", "split", "precision", "engine", "count")
# By the suffix of --out.
_RECORDINGS: dict[str, Callable[[Path], AbstractContextManager[Recorder]]] = {
    ".csv": answer_table.recording,
    ".json": scored_boxes.recording,
}


@click.command("eval")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--data", required=True, multiple=True, metavar="PATH", help="A data set, or one split. May be repeated.")
@options.backend
@click.option(
    "--split",
    metavar="NAME[,NAME]",
    help="The split to score. The default is test, or else val; for regression, every split.",
)
@options.batch_size(default=32)
@click.option(
    "--precision",
    default="float32",
    callback=options.mark_default_precision,
    metavar="NAME[,NAME]",
    help="float32, bfloat16, float16, int8 or auto. The default is float32; for an export or a file in int8, its own.",
)
@options.engine
@click.option("--calibrate", metavar="DIR", help="Typical images, for int8. The default is the train split.")
@options.stated
@click.option(
    "--score-threshold",
    type=click.FloatRange(0, 1),
    help="The least score of a box, or of one of several labels.  [default: 0.001 for a box, 0.5 for a label]",
)
@options.nms_threshold
@options.reader
@options.boxes
@options.ignore
@options.max_bad_records
@click.option("--confusion", metavar="PICTURE", help="Draw the confusion matrix.")
@click.option("--report", metavar="DIR", help="Write index.html there: the scores, and the worst mistakes.")
@click.option(
    "--out",
    metavar="PATH",
    help="A folder for the scores as they come, in scores.csv and scores.png; .csv for each image's truth and answer; "
    "or .json for COCO results.",
)
@options.as_json
def command(
    models: tuple[str, ...],
    data: tuple[str, ...],
    split: str | None,
    precision: str,
    score_threshold: float | None,
    nms_threshold: float | None,
    reader: str | None,
    boxes: str | None,
    ignore: int | None,
    max_bad_records: int | None,
    confusion: str | None,
    report: str | None,
    out: str | None,
    stated: dict[str, Any],
    as_json: bool,
    **other_settings: Any,
) -> None:
    """Score models: top-1, precision, recall and F1, mAP, mIoU or mean accuracy; overall, and by class or output.

    With several models, each gets a numbered file for --confusion and --out, and a numbered folder in --report.
    """
    if max_bad_records is None:
        max_bad_records = MAX_BAD_RECORDS
    settings = Settings(
        splits=_split_names(split),
        precisions=_split_names(precision) if "," in precision else (precision,),  # a default keeps its mark
        keep=Selection(score_threshold=score_threshold, nms_threshold=nms_threshold),
        reading=ReadOptions(reader=reader, boxes=boxes, ignore=ignore, max_bad_records=max_bad_records),
        options=stated,
        **other_settings,
    )
    recording = _RECORDINGS.get(suffix_of(out)) if out else None
    answer_files = _number_paths(out, len(models)) if out and recording else []
    for path in answer_files:
        check_new_file(path)
    sheet = _check_sheet(out) if out and not recording else None
    pictures = [ConfusionPicture(path) for path in _number_paths(confusion, len(models))] if confusion else []
    reports = [Report(folder) for folder in _number_folders(report, len(models))] if report else []
    for model in models[1:]:  # a misspelt one should not wait for the others
        check_exists(parse_model(model))
    evaluator = Evaluator(data, settings)
    results: list[Evaluation] = []
    began = time.monotonic()
    for index, model in enumerate(models):
        recorders: list[Recorder] = [each[index] for each in (pictures, reports) if each]
        model_results = []
        with ExitStack() as open_files:
            if recording:
                recorders.append(open_files.enter_context(recording(answer_files[index])))
            for result in evaluator.evaluations(model, recorders):
                model_results.append(result)
                results.append(result)
                if sheet:
                    score_sheet.write(sheet, results)
        if len(models) > 1:
            done = index + 1
            seconds_a_model = (time.monotonic() - began) / done
            _log_progress(model, model_results, seconds_a_model * (len(models) - done))
    if as_json:
        print_json([_to_json(result) for result in results])
    else:
        print_scores(results, several_datasets=len(data) > 1)


def _split_names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _check_sheet(out: str) -> Path:
    folder = as_path(out)
    score_sheet.check_free(folder)
    if suffix_of(out) != FOLDER:
        log.warning("--out %s is taken as a folder for the scores. For a file of answers, give .csv or .json.", out)
    return folder


def _number_paths(text: str, model_count: int) -> list[Path]:
    """A path for each model."""
    path = as_path(text)
    if model_count == 1:
        return [path]
    return [path.with_stem(f"{path.stem}-{number}") for number in range(1, model_count + 1)]


def _number_folders(text: str, model_count: int) -> list[Path]:
    folder = as_path(text)
    return [folder] if model_count == 1 else [folder / str(number) for number in range(1, model_count + 1)]


def _log_progress(model: str, results: list[Evaluation], seconds_left: float) -> None:
    scores = ", ".join(
        f"{result.split} {format_score(result.metric, result.overall[result.metric])}" for result in results
    )
    minutes, seconds = divmod(seconds_left, 60)
    log.info("%s: %s, %d:%02d left", model, scores, minutes, seconds)


def _to_json(result: Evaluation) -> dict[str, Any]:
    facts = {name: getattr(result, name) for name in _FACTS}
    skipped = {"skipped": len(result.skipped_images), "skipped_images": result.skipped_images}
    return facts | skipped | result.overall | result.costs | result.itemized
