from pathlib import Path
from typing import Any

import click
from attrs import asdict

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.training.evaluation import evaluate

_MOST_CLASSES = 20


@click.command("eval")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--data", required=True, metavar="PATH", help="A data set, or one split of it.")
@options.backend
@click.option("--split", metavar="train|val|test", help="The default is test, or else val.")
@click.option("--batch-size", default=32, show_default=True, type=click.IntRange(1))
@click.option("--confusion", metavar="PICTURE", help="Draw the confusion matrix. Several models get numbered names.")
@options.as_json
def command(models: tuple[str, ...], confusion: str | None, as_json: bool, **how: Any) -> None:
    """Score classifiers: top-1, top-5 and the accuracy of each class."""
    results = []
    for number, model in enumerate(models, 1):
        picture = Path(confusion) if confusion else None
        if picture and len(models) > 1:
            picture = picture.with_stem(f"{picture.stem}-{number}")
        results.append(evaluate(model, confusion=picture, **how))
    if as_json:
        print_json([asdict(result, filter=lambda _, value: value is not None) for result in results])
        return
    rows = [
        [each.model, each.split, each.count, f"{each.top1:.2%}", "" if each.top5 is None else f"{each.top5:.2%}"]
        for each in results
    ]
    print_table(["model", "split", "count", "top-1", "top-5"], rows, right=["count", "top-1", "top-5"])
    say()
    classes = list(results[0].per_class)
    if len(classes) > _MOST_CLASSES:
        classes = sorted(classes, key=results[0].per_class.__getitem__)[:_MOST_CLASSES]
        say(f"the {_MOST_CLASSES} weakest classes; --json gives all")
    print_table(
        ["class", *models], [[name, *(f"{each.per_class[name]:.2%}" for each in results)] for name in classes], models
    )
