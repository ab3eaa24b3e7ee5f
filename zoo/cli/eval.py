import logging
import time
from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.data.splits import MAX_BAD_RECORDS
from zoo.evaluation import score_sheet
from zoo.evaluation.evaluate import Evaluation, Evaluator, Settings
from zoo.files.paths import as_path
from zoo.loading.reference import parse_model
from zoo.loading.sources import check_exists
from zoo.tasks.results import Selection

log = logging.getLogger(__name__)

_MOST_ITEMS = 20
_HEADINGS = {"per_class": "{} by class", "per_class_50": "map50 by class", "per_output": "{} by output"}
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
@options.input_size
@click.option("--score-threshold", type=click.FloatRange(0, 1), help="The least score of a box.  [default: 0.001]")
@options.nms_threshold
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
    max_bad_records: int | None,
    confusion: str | None,
    out: str | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Score models: top-1 and top-5, COCO mAP, or mean accuracy; overall, and for each class or output."""
    settings = Settings(
        splits=_names(split),
        precisions=_names(precision) or (precision,),
        keep=Selection(score_threshold=score_threshold, nms_threshold=nms_threshold),
        max_bad_records=MAX_BAD_RECORDS if max_bad_records is None else max_bad_records,
        **how,
    )
    if out:
        score_sheet.check_free(as_path(out))
    for model in models[1:]:  # a misspelt one should not wait for the others
        check_exists(parse_model(model))
    evaluator, results, began = Evaluator(data, settings), list[Evaluation](), time.monotonic()
    for number, model in enumerate(models, 1):
        picture = as_path(confusion) if confusion else None
        if picture and len(models) > 1:
            picture = picture.with_stem(f"{picture.stem}-{number}")
        first = len(results)
        for result in evaluator.evaluations(model, picture):
            results.append(result)
            if out:
                score_sheet.write(as_path(out), results)
        if len(models) > 1:
            left = divmod((time.monotonic() - began) / number * (len(models) - number), 60)
            shown = ", ".join(f"{each.split} {each.overall[each.metric]:.2%}" for each in results[first:])
            log.info("%s: %s, %d:%02d left", model, shown, *left)
    if as_json:
        print_json(
            [
                {key: getattr(each, key) for key in _FACTS} | each.overall | each.costs | each.itemized
                for each in results
            ]
        )
    else:
        _print(results, len(data) > 1)


def _names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _cells(values: dict[str, float], keys: list[str], shares: bool = True) -> list[str]:
    return [
        format(values[key], ".2%" if shares or key == "agreement" else ".1f") if key in values else "" for key in keys
    ]


def _print(results: list[Evaluation], several_sets: bool) -> None:
    metrics, costs = list(dict.fromkeys(key for each in results for key in each.overall)), list(results[0].costs)
    facts = ["model", *["data"] * several_sets, "split", *["precision", "engine"] * bool(costs), "count"]
    rows = [
        [*(getattr(each, key) for key in facts), *_cells(each.overall, metrics), *_cells(each.costs, costs, False)]
        for each in results
    ]
    print_table([*facts, *metrics, *costs], rows, right=["count", *metrics, *costs])
    titles = score_sheet.titles(results, by_model=not costs or len({each.model for each in results}) > 1)
    for kind, first in results[0].itemized.items():
        say()
        names = list(first)
        if len(names) > _MOST_ITEMS:
            names = sorted(names, key=first.__getitem__)[:_MOST_ITEMS]
            say(f"the {_MOST_ITEMS} weakest; --json gives all")
        columns = [_cells(each.itemized.get(kind, {}), names) for each in results]
        print_table([_HEADINGS.get(kind, kind).format(metrics[0]), *titles], zip(names, *columns, strict=True), titles)
