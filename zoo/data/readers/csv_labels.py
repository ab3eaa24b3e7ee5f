"""A table of images and classes: one column of labels, or a column of 0 and 1 for each class."""

import re
from collections import defaultdict
from functools import partial

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.labels import of_names
from zoo.data.readers import csv_boxes, csv_files
from zoo.data.readers.csv_rows import LABEL_TITLES, ImageLine, Table

_MARKS = {"1": True, "true": True, "0": False, "false": False}
_LIST_TITLES = ("labels", "tags", "classes", "categories", "genres")
_MISSING_VALUE = re.compile(r"nan|#?n/a|null|#[a-z/0]+[!?]", re.I)
_NO_CLASS = "unlabeled"  # the column in which Roboflow marks an image without one

Labelled = list[tuple[ImageLine, str]]


def find_named(source: Source) -> Evidence | None:
    return _evidence(source, csv_files.find_named(source))


def find_others(source: Source) -> Evidence | None:
    return _evidence(source, csv_files.find_others(source))


def _evidence(source: Source, files: list[csv_files.TableFile]) -> Evidence | None:
    most = Strength.WEAK if files and csv_boxes.holds_boxes(files[0]) else Strength.STATED
    return csv_files.evidence(source, files, partial(_interpret_table, source.options.reader is not None), most)


def label_columns(table: Table) -> list[int]:
    """The column whose title says that it holds the labels, or else all that could."""
    is_roboflows = table.path.stem.lower() == "_classes"  # whose titles are the classes, and one may be `target`
    titled = None if is_roboflows and len(table.other_columns()) > 1 else table.find_column(LABEL_TITLES)
    return table.other_columns() if titled is None else [titled]


def _interpret_table(is_forced: bool, table: Table) -> dict[str, Dataset]:
    """A user who names the reader has said that the table is for a classifier."""
    if csv_boxes.find_box_columns(table) and not is_forced:
        raise ZooError(
            f"{table.path} holds boxes, which are for a detector such as yolov3_resnet18. To take its classes for "
            "those of the whole images, give --reader csv."
        )
    columns = label_columns(table)
    labelled = _read_labels(table, columns[0]) if len(columns) == 1 else _read_marks(table, columns)
    if len(columns) == 1 and not is_forced:
        _refuse_several_labels(labelled, is_list=table.find_column(_LIST_TITLES) == columns[0])
    _note_missing_values(table, {label for _, label in labelled})
    paths = defaultdict(list)  # by split
    names = defaultdict(list)
    for line, label in labelled:
        paths[line.split].append(line.image)
        names[line.split].append(label)
    return {split: of_names(str(table.path), paths[split], names[split]) for split in paths}


def _whole_number(cell: str) -> str:
    """A spreadsheet may have turned the class 3 into 3.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def _read_labels(table: Table, column: int) -> Labelled:
    labelled = []
    for line in table.image_lines([column]):
        (label,) = line.cells
        if not label:
            raise ZooError(f"{line.where} has no label. Add one, or remove the line.")
        if re.match(r"\[?\s*\{", label):
            raise ZooError(f"{line.where} has JSON for its label. Export boxes as COCO or YOLO, and classes as text.")
        labelled.append((line, _whole_number(label)))
    return labelled


def _read_marks(table: Table, columns: list[int]) -> Labelled:
    cells = {_whole_number(line.cell(column)).lower() for line in table.lines for column in columns}
    has_titles = all(column < len(table.header) and table.header[column] for column in columns)
    if not columns or not has_titles or not cells <= _MARKS.keys():
        raise ZooError(f"cannot tell which column of {table.path} holds the labels. Give it the title `label`.")
    titles = [table.header[column] for column in columns]
    labelled = []
    for line in table.image_lines(columns):
        marked = [title for title, cell in zip(titles, line.cells, strict=True) if _MARKS[_whole_number(cell).lower()]]
        if len(marked) > 1:
            raise _multi_label_error(f"{line.where} marks both {marked[0]!r:.40} and {marked[1]!r:.40}")
        if marked and marked[0].lower() != _NO_CLASS:
            labelled.append((line, marked[0]))
        else:
            note(f"{line.where} marks no class, so it is left out.", "lines mark no class")
    return labelled


def _note_missing_values(table: Table, labels: set[str]) -> None:
    if missing := sorted(label for label in labels if _MISSING_VALUE.fullmatch(label)):
        note(f"{table.path}: {abridge(missing)} is read as a class. If it stands for no label, remove those lines.")


def _refuse_several_labels(labelled: Labelled, is_list: bool) -> None:
    remedy = " If it is right as it stands, give --reader csv."
    first_labels: dict[str, str] = {}  # by image
    for line, label in labelled:
        if (first := first_labels.setdefault(line.image, label)) != label:
            raise _multi_label_error(f"{line.where} gives {label!r:.40} to an image that has {first!r:.40}", remedy)
    lines = {label: line for line, label in reversed(labelled)}
    for separators, is_telling in ((";|", True), (",", is_list), (" ", is_list)):
        if joined := _find_joined(list(lines), separators, is_telling):
            raise _multi_label_error(f"{lines[joined].where} has several labels in {joined!r:.60}", remedy)


def _find_joined(labels: list[str], separators: str, is_telling: bool) -> str | None:
    """A label that is a list of others. Names have spaces and commas too, so those need more evidence."""
    parts = {label: [part.strip(" []'\"") for part in re.split(f"[{separators}]", label)] for label in labels}
    alone = {names[0] for names in parts.values() if len(names) == 1}
    places = defaultdict(set)  # of each name in the lists
    for names in parts.values():
        for place, name in enumerate(names):
            places[name].add(place)
    for label, names in parts.items():
        has_known_name = any(name in alone or len(places[name]) > 1 for name in names)
        are_numbers = separators == " " and all(map(str.isdecimal, names))
        if len(names) > 1 and (are_numbers or alone.issuperset(names) or (is_telling and has_known_name)):
            return label
    return None


def _multi_label_error(finding: str, remedy: str = "") -> ZooError:
    return ZooError(
        f"{finding}. That is multi-label data, and a classifier takes one class an image. Keep one label for each."
        + remedy
    )
