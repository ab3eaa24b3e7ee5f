"""A table of images and classes: one column of labels, or a column of 0 and 1 for each class."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.labels import of_names
from zoo.data.readers import csv_boxes, csv_files
from zoo.data.readers.csv_numbers import TRUTHS, as_mark
from zoo.data.readers.csv_rows import LABEL_TITLES, ImageLine, Table
from zoo.data.readers.label_lists import PLAIN_SEPARATORS, find_joined, split_at, whole_number

LIST_TITLES = ("labels", "tags", "classes", "categories", "genres")
_MISSING_VALUE = re.compile(r"nan|#?n/a|null|#[a-z/0]+[!?]", re.I)
NO_CLASS = "unlabeled"  # the column in which Roboflow marks an image without one

Labelled = list[tuple[ImageLine, str]]


def find_named(source: Source) -> Evidence | None:
    return evidence(source, csv_files.find_named(source), partial(_interpret_table, source))


def find_others(source: Source) -> Evidence | None:
    return evidence(source, csv_files.find_others(source), partial(_interpret_table, source))


def evidence(source: Source, files: list[csv_files.TableFile], interpret: csv_files.Interpret) -> Evidence | None:
    """For labels of whole images. A table of boxes gives those only to a user who names the reader."""

    def interpret_unless_boxes(table: Table) -> dict[str, Dataset]:
        if csv_boxes.find_box_columns(table) and source.options.reader is None:
            raise ZooError(
                f"{table.path} holds boxes, which are for a detector such as yolov3_resnet18. To take its classes for "
                "those of the whole images, give --reader csv."
            )
        return interpret(table)

    most = Strength.WEAK if files and csv_boxes.holds_boxes(files[0]) else Strength.STATED
    return csv_files.evidence(source, files, interpret_unless_boxes, most)


def label_columns(table: Table) -> list[int]:
    """The column whose title says that it holds the labels, or else all that could."""
    is_roboflows = table.path.stem.lower() == "_classes"  # whose titles are the classes, and one may be `target`
    titled = None if is_roboflows and len(table.other_columns()) > 1 else table.find_column(LABEL_TITLES)
    return table.other_columns() if titled is None else [titled]


def _interpret_table(source: Source, table: Table) -> dict[str, Dataset]:
    """A user who names the reader has said that the table is for a classifier."""
    columns = label_columns(table)
    labelled = _read_labels(table, columns[0]) if len(columns) == 1 else _read_marks(table, columns)
    if len(columns) == 1 and source.options.reader is None:
        _refuse_several_labels(labelled, is_list=table.find_column(LIST_TITLES) == columns[0])
    note_missing_values(table, {label for _, label in labelled})
    _note_lists(table, {label for _, label in labelled})
    paths = defaultdict(list)  # by split
    names = defaultdict(list)
    for line, label in labelled:
        paths[line.split].append(line.image)
        names[line.split].append(label)
    return {split: of_names(str(table.path), paths[split], names[split]) for split in paths}


def _read_labels(table: Table, column: int) -> Labelled:
    labelled = []
    for line in table.image_lines([column]):
        (label,) = line.cells
        if not label:
            raise ZooError(
                f"{line.where} has no label. Add one, or remove the line. If none is right, give the task multi_label."
            )
        refuse_json(line)
        labelled.append((line, whole_number(label)))
    return labelled


def refuse_json(line: ImageLine) -> None:
    if re.match(r"\[?\s*\{", line.cells[0]):
        raise ZooError(f"{line.where} has JSON for its label. Export boxes as COCO or YOLO, and classes as text.")


def _read_marks(table: Table, columns: list[int]) -> Labelled:
    cells = {as_mark(line.cell(column)) for line in table.lines for column in columns}
    has_titles = all(column < len(table.header) and table.header[column] for column in columns)
    if not columns or not has_titles or not cells <= TRUTHS.keys():
        raise ZooError(f"cannot tell which column of {table.path} holds the labels. Give it the title `label`.")
    titles = [table.header[column] for column in columns]
    labelled = []
    for line in table.image_lines(columns):
        marked = [title for title, cell in zip(titles, line.cells, strict=True) if TRUTHS[as_mark(cell)]]
        if len(marked) > 1:
            raise _multi_label_error(f"{line.where} marks both {marked[0]!r:.40} and {marked[1]!r:.40}")
        if marked and marked[0].lower() != NO_CLASS:
            labelled.append((line, marked[0]))
        else:
            note(f"{line.where} marks no class, so it is left out.", "lines mark no class")
    return labelled


def note_missing_values(table: Table, labels: set[str]) -> None:
    if missing := sorted(label for label in labels if _MISSING_VALUE.fullmatch(label)):
        note(f"{table.path}: {abridge(missing)} is read as a class. If it stands for no label, remove those lines.")


def _with_separators(labels: Iterable[str]) -> list[str]:
    return sorted(label for label in labels if len(split_at(PLAIN_SEPARATORS, label)) > 1)


def _note_lists(table: Table, labels: set[str]) -> None:
    if joined := _with_separators(labels):
        note(f"{table.path}: {joined[0]!r:.60} is read as one class. If it is a list, give the task multi_label.")


def _refuse_several_labels(labelled: Labelled, is_list: bool) -> None:
    remedy = " If it is right as it stands, give --reader csv."
    first_labels: dict[str, str] = {}  # by image
    for line, label in labelled:
        if (first := first_labels.setdefault(line.image, label)) != label:
            raise _multi_label_error(f"{line.where} gives {label!r:.40} to an image that has {first!r:.40}", remedy)
    lines = {label: line for line, label in reversed(labelled)}
    if is_list and (listed := _with_separators(lines)):
        raise _multi_label_error(f"{lines[listed[0]].where} has several labels in {listed[0]!r:.60}", remedy)
    for separators, is_telling in ((PLAIN_SEPARATORS, True), (",", is_list), (" ", is_list)):
        if joined := find_joined(list(lines), separators, is_telling):
            raise _multi_label_error(f"{lines[joined].where} has several labels in {joined!r:.60}", remedy)


def _multi_label_error(finding: str, remedy: str = "") -> ZooError:
    return ZooError(
        f"{finding}. That is multi-label data, and a classifier takes one class an image. Keep one label for each, or "
        f"give the task multi_label.{remedy}"
    )
