"""`zoo train`: train or fine-tune a model, in a run's folder."""

import logging
from typing import Any

import click

from zoo.base.errors import abridge
from zoo.cli import options
from zoo.cli.output import print_json, say
from zoo.loading.request import given
from zoo.tasks.results import format_score
from zoo.training.run import train

log = logging.getLogger(__name__)


@click.command("train")
@click.argument("recipe", required=False, metavar="RECIPE|MODEL")
@click.option("--data", metavar="PATH", help="A data set. `zoo data` shows how it is read.")
@click.option("--out", required=True, metavar="DIR", help="The run's folder.")
@options.backend
@click.option("--pretrained", is_flag=True, help="Start from the model's default weights.")
@click.option("--epochs", type=click.IntRange(1), help="The passes over the data. The default is the preset's.")
@options.reader
@options.boxes
@options.ignore
@options.max_bad_records
@options.stated
@options.fields
@click.option("--workers", default=1, type=click.IntRange(1), help="Data-parallel processes on this machine.")
@click.option("--resume", is_flag=True, help="Go on from the folder's checkpoint, on either backend.")
@click.option("--overwrite", is_flag=True, help="Replace the run in the folder.")
@options.as_json
def command(
    recipe: str | None,
    data: str | None,
    pretrained: bool,
    epochs: int | None,
    reader: str | None,
    boxes: str | None,
    ignore: int | None,
    max_bad_records: int | None,
    stated: dict[str, Any],
    fields: dict[str, Any],
    as_json: bool,
    **settings: Any,
) -> None:
    """Train or fine-tune a model. --set takes the fields of the recipe and of the model."""
    flags = {"data": data, "pretrained": pretrained, "epochs": epochs, "reader": reader, "boxes": boxes}
    given_flags = {name: value for name, value in flags.items() if value}
    given_flags |= given(ignore=ignore, max_bad_records=max_bad_records)  # of which 0 counts too
    for name in given_flags.keys() & fields.keys():
        log.warning("%s is given both by a flag and by --set. The flag counts.", name)
    run = options.call(train, recipe, fields=fields | given_flags | stated, **settings)
    if as_json:
        print_json(
            {
                "best": str(run.best),
                "last": str(run.last),
                "steps": run.steps,
                "metric": run.metric,
                "best_score": run.best_score,
                "skipped": len(run.skipped_images),
                "skipped_images": run.skipped_images,
                "history": run.history,
            }
        )
    else:
        score = "" if run.best_score is None else f" ({run.metric} {format_score(run.metric, run.best_score)})"
        say(f"best: {run.best}{score}")
        say(f"last: {run.last} (step {run.steps})")
        if run.skipped_images:
            say(f"skipped {len(run.skipped_images)} unreadable: {abridge(run.skipped_images)}")
