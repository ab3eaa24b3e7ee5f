"""`zoo data`: how a data set is read, and what is wrong with it."""

import logging
from typing import Any

import click
from attrs import asdict

from zoo.cli import options
from zoo.cli.output import print_json, print_table, say
from zoo.data.splits import MaskSummary, SplitSummary
from zoo.evaluation.inspection import Inspection, inspect_data

log = logging.getLogger(__name__)

_MOST_CLASSES = 100


@click.command("data")
@click.argument("path")
@click.option(
    "--task",
    metavar="NAME",
    help="classification, multi_label, detection, segmentation or regression. The default is told from the data.",
)
@options.reader
@options.boxes
@options.ignore
@click.option(
    "--draw", metavar="PICTURE", help="Write a contact sheet of examples, with their labels as they are read."
)
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Show a data set's format, classes, splits, counts and problems. PATH is a folder, a file of labels or a zip."""
    inspection = inspect_data(**arguments)
    if arguments["draw"]:
        log.info("wrote %s.", arguments["draw"])
    if as_json:
        print_json(asdict(inspection))
        return
    say(f"task: {inspection.task}")
    say(f"format: {inspection.format}")
    say()
    _print_counts(inspection)
    say()
    for problem in inspection.problems:
        say(f"problem: {problem}")
    if not inspection.problems:
        say("no problems found.")


def _print_counts(inspection: Inspection) -> None:
    splits = inspection.splits.values()
    rows: list[list[object]] = [["images", *(split.images for split in splits)]]
    if any(split.boxes is not None for split in splits):
        rows.append(["boxes", *(split.boxes for split in splits)])
    has_counts = any(split.per_class for split in splits)
    for name in inspection.classes[:_MOST_CLASSES]:
        rows.append([f"  {name}", *(_describe_class(split, name) if has_counts else "" for split in splits)])
    if with_masks := [split for split in splits if isinstance(split, MaskSummary)]:
        rows.append(["ignored", *(f"{split.ignored_share:.2%} of pixels" for split in with_masks)])
    print_table(["", *inspection.splits], rows, right=inspection.splits)
    if len(inspection.classes) > _MOST_CLASSES:
        say(f"and {len(inspection.classes) - _MOST_CLASSES} more classes, which --json lists.")


def _describe_class(split: SplitSummary, name: str) -> str:
    count = split.per_class.get(name, 0)
    if isinstance(split, MaskSummary):
        return f"{count} with {split.pixel_shares.get(name, 0):6.2%} of pixels"
    return str(count)
