"""`zoo eval`: score models on labelled data."""

import logging
import time
from pathlib import Path
from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json
from zoo.cli.score_tables import print_scores
from zoo.data.options import MAX_BAD_RECORDS, ReadOptions
from zoo.evaluation import score_sheet
from zoo.evaluation.evaluate import Evaluator, Settings
from zoo.evaluation.recorders import ConfusionPicture
from zoo.evaluation.result import Evaluation
from zoo.files.paths import as_path
from zoo.loading.reference import parse_model
from zoo.loading.sources import check_exists
from zoo.tasks.results import Selection

log = logging.getLogger(__name__)

_FACTS = ("model", "data", "split", "precision", "engine", "count")


@click.command("eval")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--data", required=True, multiple=True, metavar="PATH", help="A data set, or one split. May be repeated.")
@options.backend
@click.option("--split", metavar="NAME[,NAME]", help="The default is test, or else val; for regression, every split.")
@click.option("--batch-size", default=32, show_default=True, type=click.IntRange(1))
@click.option("--precision", default="float32", metavar="NAME[,NAME]", help="float32, bfloat16, float16, int8 or auto.")
@options.engine
@click.option("--calibrate", metavar="DIR", help="Typical images, for int8. The default is the train split.")
@options.stated
@click.option("--score-threshold", type=click.FloatRange(0, 1), help="The least score of a box.  [default: 0.001]")
@options.nms_threshold
@options.reader
@options.boxes
@options.max_bad_records
@click.option("--confusion", metavar="PICTURE", help="Draw the confusion matrix. Several models get numbered names.")
@click.option("--out", metavar="DIR", help="Keep the scores there as they come, in scores.csv and scores.png.")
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
    max_bad_records: int | None,
    confusion: str | None,
    out: str | None,
    stated: dict[str, Any],
    as_json: bool,
    **other_settings: Any,
) -> None:
    """Score models: top-1 and top-5, COCO mAP, or mean accuracy; overall, and for each class or output."""
    if max_bad_records is None:
        max_bad_records = MAX_BAD_RECORDS
    settings = Settings(
        splits=_split_names(split),
        precisions=_split_names(precision) or (precision,),
        keep=Selection(score_threshold=score_threshold, nms_threshold=nms_threshold),
        reading=ReadOptions(reader=reader, boxes=boxes, max_bad_records=max_bad_records),
        options=stated,
        **other_settings,
    )
    if out:
        score_sheet.check_free(as_path(out))
    for model in models[1:]:  # a misspelt one should not wait for the others
        check_exists(parse_model(model))
    evaluator = Evaluator(data, settings)
    results: list[Evaluation] = []
    began = time.monotonic()
    for number, model in enumerate(models, 1):
        recorders = [ConfusionPicture(_name_picture(confusion, number, len(models)))] if confusion else []
        model_results = []
        for result in evaluator.evaluations(model, recorders):
            model_results.append(result)
            results.append(result)
            if out:
                score_sheet.write(as_path(out), results)
        if len(models) > 1:
            seconds_a_model = (time.monotonic() - began) / number
            _log_progress(model, model_results, seconds_a_model * (len(models) - number))
    if as_json:
        print_json([_to_json(result) for result in results])
    else:
        print_scores(results, several_datasets=len(data) > 1)


def _split_names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _name_picture(confusion: str, number: int, model_count: int) -> Path:
    path = as_path(confusion)
    return path.with_stem(f"{path.stem}-{number}") if model_count > 1 else path


def _log_progress(model: str, results: list[Evaluation], seconds_left: float) -> None:
    scores = ", ".join(f"{result.split} {result.overall[result.metric]:.2%}" for result in results)
    minutes, seconds = divmod(seconds_left, 60)
    log.info("%s: %s, %d:%02d left", model, scores, minutes, seconds)


def _to_json(result: Evaluation) -> dict[str, Any]:
    facts = {name: getattr(result, name) for name in _FACTS}
    skipped = {"skipped": len(result.skipped_images), "skipped_images": result.skipped_images}
    return facts | skipped | result.overall | result.costs | result.itemized
