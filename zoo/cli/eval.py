import logging
import time
from pathlib import Path

import click

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.files import as_path
from zoo.tasks.protocol import Selection
from zoo.training import score_sheet
from zoo.training.evaluation import Evaluation, evaluations

log = logging.getLogger(__name__)

_MOST_ITEMS = 20


@click.command("eval")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--data", required=True, multiple=True, metavar="PATH", help="A data set, or one split. May be repeated.")
@options.backend
@click.option("--split", metavar="NAME[,NAME]", help="The default is test, or else val; for regression, every split.")
@click.option("--batch-size", default=32, show_default=True, type=click.IntRange(1))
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
    backend: str | None,
    split: str | None,
    batch_size: int,
    input_size: tuple[int, int] | None,
    score_threshold: float | None,
    nms_threshold: float | None,
    max_bad_records: int | None,
    confusion: str | None,
    out: str | None,
    as_json: bool,
) -> None:
    """Score models: top-1 and top-5, COCO mAP, or mean accuracy; overall, and for each class or output."""
    pictures: list[Path | None] = [as_path(confusion) if confusion else None] * len(models)
    if len(models) > 1:
        pictures = [each and each.with_stem(f"{each.stem}-{number}") for number, each in enumerate(pictures, 1)]
    keep = Selection(score_threshold=score_threshold, nms_threshold=nms_threshold)
    splits, bad = split.split(",") if split else [], 5 if max_bad_records is None else max_bad_records
    results, began = list[Evaluation](), time.monotonic()
    for result in evaluations(models, data, splits, backend, batch_size, input_size, keep, bad, pictures):
        results.append(result)
        if out:
            score_sheet.write(as_path(out), results)
        if len(models) > 1:
            done = len(dict.fromkeys(each.model for each in results))
            left = divmod((time.monotonic() - began) / done * (len(set(models)) - done), 60)
            score = f"{result.metric} {result.overall[result.metric]:.2%}"
            log.info("%s on %s: %s, %d:%02d left", result.model, result.split, score, *left)
    if as_json:
        about = [{key: getattr(each, key) for key in ("model", "data", "split", "count")} for each in results]
        print_json([facts | each.overall | each.itemized for facts, each in zip(about, results, strict=True)])
    else:
        _print(results, len(data) > 1)


def _print(results: list[Evaluation], several_sets: bool) -> None:
    def cells(values: dict[str, float], keys: list[str]) -> list[str]:
        return [f"{values[key]:.2%}" if key in values else "" for key in keys]

    metrics = list(dict.fromkeys(key for each in results for key in each.overall))
    splits = [f"{each.split} of {each.data}" if several_sets else each.split for each in results]
    rows = [
        [each.model, split, each.count, *cells(each.overall, metrics)]
        for each, split in zip(results, splits, strict=True)
    ]
    print_table(["model", "split", "count", *metrics], rows, right=["count", *metrics])
    titles = [
        f"{each.model} ({split})" if len(set(splits)) > 1 else each.model
        for each, split in zip(results, splits, strict=True)
    ]
    for kind, first in results[0].itemized.items():
        say()
        names = list(first)
        if len(names) > _MOST_ITEMS:
            names = sorted(names, key=first.__getitem__)[:_MOST_ITEMS]
            say(f"the {_MOST_ITEMS} weakest; --json gives all")
        columns = [cells(each.itemized.get(kind, {}), names) for each in results]
        print_table([kind, *titles], zip(names, *columns, strict=True), titles)
