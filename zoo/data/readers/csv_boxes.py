"""A table with a row for each box, as Roboflow, TensorFlow's detection API and Kaggle have them."""

import re
from functools import partial
from typing import NamedTuple

from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data import boxes
from zoo.data.annotations import Annotation, Box, Corners, around_centre, read_label, stated_size
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source
from zoo.data.readers import csv_files
from zoo.data.readers.csv_numbers import refuse_thousands_marks, respell
from zoo.data.readers.csv_rows import LABEL_TITLES, ImageLine, Table
from zoo.data.readers.label_lists import whole_number

# The titles of a box's columns, less spaces and underscores, and what its four numbers are.
_TITLES: dict[tuple[str, ...], str] = {
    ("xmin", "ymin", "xmax", "ymax"): "corners",
    ("x1", "y1", "x2", "y2"): "corners",
    ("left", "top", "right", "bottom"): "corners",
    ("xtl", "ytl", "xbr", "ybr"): "corners",
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"): "corner and size",
    ("x", "y", "w", "h"): "corner and size",
    ("x", "y", "width", "height"): "corner and size",
    ("xmin", "ymin", "w", "h"): "corner and size",
    ("xmin", "ymin", "width", "height"): "corner and size",
    ("left", "top", "width", "height"): "corner and size",
    ("xcenter", "ycenter", "w", "h"): "centre and size",
    ("xcenter", "ycenter", "width", "height"): "centre and size",
    ("cx", "cy", "w", "h"): "centre and size",
    ("bbox",): "corner and size",
}
_SIZE_TITLES = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_LABEL_TITLES = (*LABEL_TITLES, "name", "object")
_ONLY_CLASS = "object"  # of a table without labels


class _Columns(NamedTuple):
    box: list[int]
    form: str
    label: list[int]  # one column, or none
    size: list[int]  # two, or none


def find(source: Source) -> Evidence | None:
    files = csv_files.find_all(source)
    if not any(map(holds_boxes, files)):
        return None
    return csv_files.evidence(source, files, partial(_interpret_table, source))


def holds_boxes(file: csv_files.TableFile) -> bool:
    try:
        return find_box_columns(file.read()) is not None
    except ZooError:
        return False


def find_box_columns(table: Table) -> _Columns | None:
    if not table.header:
        return _find_untitled_columns(table)
    titles = [re.sub(r"[\s-]", "", title) for title in table.titles]
    for box_titles, form in _TITLES.items():
        if set(box_titles) <= set(titles):
            free = set(titles) - set(box_titles)
            size_titles = next((pair for pair in _SIZE_TITLES if set(pair) <= free), ())
            label = table.find_column(_LABEL_TITLES)
            labels = [] if label in (None, table.image_column) else [label]
            return _Columns(list(map(titles.index, box_titles)), form, labels, list(map(titles.index, size_titles)))
    return None


def _find_untitled_columns(table: Table) -> _Columns | None:
    """Keras RetinaNet's rows: a path, the corners, and a class's name."""
    first = next((line.cells for line in table.lines if all(line.cells)), [])
    if table.image_column != 0 or len(first) != 6:
        return None
    is_number = [bool(re.fullmatch(r"-?[\d.]+", cell)) for cell in first[1:]]
    return _Columns([1, 2, 3, 4], "corners", [5], []) if is_number == [True, True, True, True, False] else None


def _interpret_table(source: Source, table: Table) -> dict[str, Dataset]:
    columns = find_box_columns(table)
    if columns is None:
        raise ZooError(f"{table.path} has no columns of boxes. Give them the titles xmin, ymin, xmax and ymax.")
    if not columns.label:
        note(f"{table.path} has no column titled `class`, so every box is an `{_ONLY_CLASS}`.")
    plain_columns = [*columns.box, *columns.size] if len(columns.box) > 1 else columns.size  # of one number a cell
    refuse_thousands_marks([cell for column in plain_columns for cell in table.filled_cells(column)], table.path)
    splits = {}
    for split, lines in csv_files.by_split(table.image_lines([*columns.box, *columns.label, *columns.size])).items():
        annotations: dict[str, Annotation] = {}  # by image
        for line in lines:
            if line.image not in annotations:
                size_cells = line.cells[len(line.cells) - len(columns.size) :]
                size = stated_size(*_parse_numbers(size_cells, line)) if size_cells and all(size_cells) else None
                annotations[line.image] = Annotation(line.where, line.image, [], size)
            if box := _read_box(line, columns):
                annotations[line.image].boxes.append(box)
        splits[split] = boxes.dataset(str(table.path), list(annotations.values()), source.options)
    return splits


def _read_box(line: ImageLine, columns: _Columns) -> Box | None:
    """None for the row of an image without boxes."""
    cells = line.cells[: len(columns.box)]
    if len(cells) == 1:
        cells = re.findall(r"[^\s,;()\[\]]+", cells[0])
    if not any(cells):
        return None
    if len(cells) != 4:
        raise ZooError(f"{line.where}: the box is not four numbers. Correct or remove the line.")
    label = read_label(line.cells[len(columns.box)], line.where) if columns.label else _ONLY_CLASS
    return Box(_to_corners(_parse_numbers(cells, line), columns.form), whole_number(label))


def _parse_numbers(cells: list[str], line: ImageLine) -> list[float]:
    try:
        return [float(respell(cell)) for cell in cells]
    except ValueError:
        raise ZooError(f"{line.where}: {', '.join(cells)!r:.80} are not all numbers. Correct the line.") from None


def _to_corners(numbers: list[float], form: str) -> Corners:
    if form == "centre and size":
        return around_centre(*numbers)
    x, y, third, fourth = numbers
    return (x, y, third, fourth) if form == "corners" else (x, y, x + third, y + fourth)
