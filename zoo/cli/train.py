from typing import Any

import click

from zoo.cli import options
from zoo.cli.output import print_json, say
from zoo.training.run import train


@click.command("train")
@click.argument("recipe", required=False, metavar="RECIPE|MODEL")
@click.option("--data", metavar="PATH", help="Class folders, a CSV of paths and labels, CIFAR or Flowers-102.")
@click.option("--out", required=True, metavar="DIR", help="The run's folder.")
@options.backend
@click.option("--pretrained", is_flag=True, help="Start from the model's default weights.")
@click.option("--epochs", type=click.IntRange(1))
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
    fields: dict[str, Any],
    as_json: bool,
    **how: Any,
) -> None:
    """Train or fine-tune a classifier. --set takes the fields of the recipe and of the model."""
    flags = {key: value for key, value in {"data": data, "pretrained": pretrained, "epochs": epochs}.items() if value}
    run = options.call(train, recipe, fields=fields | flags, **how)
    if as_json:
        summary = {"steps": run.steps, "best_top1": run.best_top1, "history": run.history}
        print_json({"best": str(run.best), "last": str(run.last)} | summary)
    else:
        say(f"best: {run.best}" + (f" (top-1 {run.best_top1:.2%})" if run.best_top1 is not None else ""))
        say(f"last: {run.last} (step {run.steps})")
