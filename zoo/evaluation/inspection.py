"""`zoo.inspect_data`: how a data set is read, and what is wrong with it."""

from attrs import field, frozen

from zoo.base.errors import ZooError
from zoo.base.notes import Notes
from zoo.base.schema import structure
from zoo.data.choice import find_candidates
from zoo.data.evidence import Source, Strength, open_source
from zoo.data.leftovers import describe_unread
from zoo.data.options import ReadOptions
from zoo.data.splits import Splits, SplitSummary
from zoo.evaluation import contact_sheet
from zoo.files.paths import PathLike
from zoo.tasks import lookup as tasks
from zoo.tasks.task import Task


@frozen
class Inspection:
    """A data set as `train` and `evaluate` read it.

    Attributes:
        task: The task that it is read for.
        format: Its layout, by the name that `reader` takes.
        classes: The classes of all its splits, or a regression's columns.
        splits: The counts of each split. A data set without splits has one, called "all". With masks, they
            include `pixel_shares` and `ignored_share`.
        problems: What would ruin a result, what was left out, and what could be read in another way.
    """

    task: str
    format: str
    classes: tuple[str, ...] = field(repr=False)
    splits: dict[str, SplitSummary] = field(repr=False)
    problems: tuple[str, ...]


def inspect_data(
    path: PathLike,
    task: str | None = None,
    reader: str | None = None,
    *,
    boxes: str | None = None,
    ignore: int | None = None,
    draw: PathLike | None = None,
) -> Inspection:
    """Say how a data set is read, and what is wrong with it. No framework is loaded, and only masks are decoded.

    Args:
        path: A folder, a file of labels, or a zip archive.
        task: "classification", "multi_label", "detection", "segmentation" or "regression". The default is told from
            the data.
        reader: The layout to read where there are several, such as "voc", "coco", "csv" or "folders".
        boxes: How to read boxes where two ways fit: "pixels" or "fractions"; "upright" or "stored", for pictures that
            EXIF turns; "polygon" or "box", for YOLO's longer lines. Join several with commas.
        ignore: The value in masks that marks pixels without a class, as 255 does.
        draw: A picture file, for a contact sheet of examples with their labels.

    Returns:
        The Inspection.

    Raises:
        ZooError: If the data is in no layout that we read, or in two that disagree.

    Example:
        >>> inspection = zoo.inspect_data("photos")
        >>> inspection.task, inspection.format, len(inspection.classes)
        ('classification', 'folders', 3)
    """
    options = structure({"reader": reader, "boxes": boxes, "ignore": ignore}, ReadOptions, "inspect_data")
    if draw is not None:
        contact_sheet.check_name(draw)
    notes = Notes()
    with notes.collecting():
        source = open_source(path, options)
        task_class = _likeliest_task(source, notes) if task is None else tasks.named(task)
    splits = Splits.of_source(source, task_class.DATA)
    summaries = splits.summarize(splits)
    problems = (*splits.find_problems(summaries), *notes.lines())
    if draw is not None:
        contact_sheet.write(draw, {name: splits[name] for name in summaries}, task_class.DATA)
    return Inspection(task_class.NAME, splits.format, splits.join_classes(summaries), summaries, problems)


def _likeliest_task(source: Source, notes: Notes) -> type[Task]:
    """The one with the strongest evidence. Among equals, masks say most, then boxes, then a task that claims it."""
    strengths = {}
    for task in tasks.TASKS:
        if candidates := find_candidates(source, task.DATA):
            strengths[task] = candidates[0].evidence.strength
    if source.options.boxes is not None:
        strengths = {task: strength for task, strength in strengths.items() if task.DATA.has_boxes} or strengths
    if source.options.ignore is not None:
        strengths = {task: strength for task, strength in strengths.items() if task.DATA.has_masks} or strengths
    if not strengths:
        if source.options.reader is not None:
            raise ZooError(f"{source.path} is not in the layout {source.options.reader!r:.40}. Leave out --reader.")
        raise ZooError(
            f"{source.path} holds no labelled images in a layout that we read. Give class folders; a table or lists of "
            "images and labels; images/ and masks/; or the files of a tool that draws boxes or polygons."
            f"{describe_unread(source)}"
        )
    best, *others = sorted(
        strengths, key=lambda task: (strengths[task], _detail(task), tasks.claims(task, source)), reverse=True
    )
    # To a reader of classes, the folders and tables of masks look like labels too.
    told = {_detail(best), (False, False)} if best.DATA.has_masks else {_detail(best)}
    for other in others:
        are_masks_among_classes = other.DATA.has_masks and not best.DATA.has_boxes
        if _detail(other) not in told and (strengths[other] > Strength.WEAK or are_masks_among_classes):
            notes.add(f"{source.path} also has labels for {other.NAME}. To see those, give --task {other.NAME}.")
        told.add(_detail(other))
    return best


def _detail(task: type[Task]) -> tuple[bool, bool]:
    return task.DATA.has_masks, task.DATA.has_boxes
