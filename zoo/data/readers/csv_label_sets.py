"""A table of images with any number of labels: a list in one cell, a row for each label, or a column for each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import starmap

from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.labels import of_name_sets
from zoo.data.readers import csv_boxes, csv_files, csv_labels
from zoo.data.readers.csv_numbers import NUMBER, as_mark
from zoo.data.readers.csv_rows import LABEL_TITLES, ImageLine, Table
from zoo.data.readers.label_lists import PLAIN_SEPARATORS, Notation, find_notation, split_at, whole_number

_PRESENT = ("1", "true", "yes", "y", "x", "✓", "✔")
_ABSENT = ("0", "-1", "false", "no", "n", "")
_LIST_TITLES = (*csv_labels.LIST_TITLES, "tag", "genre", "keywords", "attributes", "attribute ids", "finding labels")
_VERDICT_TITLES = ("confidence", "present", "value")  # of a column that says whether its row's label holds
_NUMBERED_TITLE = re.compile(r"(label|tag|class|category) ?\d+")
# Where fewer images than this have rows that differ, those are likelier to be slips in a table of classes.
_LEAST_REPEATED = 0.02

Labelled = list[tuple[ImageLine, list[str]]]


def find(source: Source) -> Evidence | None:
    files = csv_files.find_all(source)
    notation = cache(partial(_find_shared_notation, files))
    return csv_labels.evidence(source, files, partial(_interpret_table, notation))


def strength_of_several(source: Source) -> Strength | None:
    """Of the evidence for tables that surely give an image several labels; None if there are no such tables."""
    files = csv_files.find_all(source)
    tables = [table for table in _readable(files) if not csv_boxes.find_box_columns(table)]
    is_forced = source.options.reader is not None  # then a column of labels is taken as it stands
    if any(map(_has_several_columns, tables)) or (not is_forced and _has_several_in_column(tables)):
        return max(file.strength for file in files)
    return None


def _readable(files: list[csv_files.TableFile]) -> list[Table]:
    tables = []
    for file in files:
        try:
            tables.append(file.read())
        except ZooError:  # it is refused when its split is read
            continue
    return tables


def _has_several_columns(table: Table) -> bool:
    if len(csv_labels.label_columns(table)) == 1 or _list_column(table) is not None:
        return False
    if columns := _mark_columns(table):
        return any(sum(as_mark(line.cell(column)) in _PRESENT for column in columns) > 1 for line in table.lines)
    columns = _name_columns(table)
    return any(len({line.cell(column) for column in columns} - {""}) > 1 for line in table.lines)


def _has_several_in_column(tables: list[Table]) -> bool:
    columns = _list_columns(tables)
    cells = _different_cells(columns)
    if all(map(NUMBER.fullmatch, cells)) and not all(cell.lstrip("-+").isdecimal() for cell in cells):
        return False  # they are a regressor's, perhaps with decimal commas
    if any(starmap(_repeats_images, columns)):
        return True
    notation = find_notation(cells, any(table.find_column(_LIST_TITLES) == column for table, column in columns))
    return notation is not None and notation.is_sure and any(len(notation.split(cell)) > 1 for cell in cells)


def _list_columns(tables: list[Table]) -> list[tuple[Table, int]]:
    return [(table, column) for table in tables if (column := _list_column(table)) is not None]


def _different_cells(columns: list[tuple[Table, int]]) -> set[str]:
    return set(map(whole_number, {cell for table, column in columns for cell in table.filled_cells(column)}))


def _repeats_images(table: Table, column: int) -> bool:
    """Whether an image has a row for each of its labels."""
    labels = defaultdict(set)  # by image
    for line in table.lines:
        labels[table.identify(line)].add(line.cell(column))
    repeated = [cells for cells in labels.values() if len(cells) > 1 and len(set(map(whole_number, cells)) - {""}) > 1]
    return len(repeated) >= _LEAST_REPEATED * len(labels)


def _mark_columns(table: Table) -> list[int]:
    """Those with a title, in which most cells say yes or no."""

    def holds_marks(column: int) -> bool:
        counts = Counter(table.filled_cells(column))
        marks = sum(count for cell, count in counts.items() if as_mark(cell) in (*_PRESENT, *_ABSENT))
        return 2 * marks > counts.total()

    titled = [column for column in table.other_columns() if column < len(table.header) and table.header[column]]
    return list(filter(holds_marks, titled))


def _list_column(table: Table) -> int | None:
    """The one column that names the labels, if there is one."""
    columns = csv_labels.label_columns(table)
    column = columns[0] if len(columns) == 1 else table.find_column(_LIST_TITLES)
    if column is None:
        return None
    marks = _mark_columns(table)
    return None if column in marks and len(marks) > 1 else column  # one label may be called `target`


def _name_columns(table: Table) -> list[int]:
    """Those titled label1, label2 and so on. Without titles, all, if they share names."""
    columns = table.other_columns()
    if table.header:
        return [column for column, title in enumerate(table.titles) if _NUMBERED_TITLE.fullmatch(title)]
    names = [name for column in columns for name in set(table.filled_cells(column)) if not NUMBER.fullmatch(name)]
    return columns if len(set(names)) < len(names) else []


def _find_shared_notation(files: list[csv_files.TableFile]) -> Notation | None:
    """A small split may be too small to show how the labels are listed."""
    columns = _list_columns(_readable(files))
    are_predictions = any(table.find_column(("scores",)) is not None for table, _ in columns)
    if are_predictions or any(starmap(_repeats_images, columns)):  # spaces and commas are then parts of names
        return Notation(partial(split_at, PLAIN_SEPARATORS))
    cells = _different_cells(columns)
    notation = find_notation(cells, expects_lists=True)
    long_cells = sorted(cell for cell in cells if re.search("[ ,]", cell))
    if notation is None and long_cells:
        note(
            f"{files[0].path}: {long_cells[0]!r:.60} is read as one label. If it is several, part them with semicolons."
        )
    elif notation and not notation.is_sure:
        example = max(long_cells, key=lambda cell: len(notation.split(cell)))
        note(f"{files[0].path}: {example!r:.60} is read as several labels. If it is one, end it in a semicolon.")
    return notation


def _interpret_table(notation: Callable[[], Notation | None], table: Table) -> dict[str, Dataset]:
    classes = None
    column = _list_column(table)
    marks = _mark_columns(table)
    if column is not None and not _is_lone_mark(table, column, marks):
        labelled = _read_lists(table, column, notation())
    elif marks:
        classes, labelled = _read_marks(table, marks)
    elif columns := _name_columns(table):
        labelled = [(line, [whole_number(cell) for cell in line.cells if cell]) for line in table.image_lines(columns)]
    else:
        raise ZooError(
            f"cannot tell which columns of {table.path} hold the labels. Give a column of lists the title `labels`, "
            "or give each label a column of 0 and 1, with its name as the title."
        )
    csv_labels.note_missing_values(table, {name for _, names in labelled for name in names})
    splits: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # each image's labels
    for line, names in labelled:
        splits[line.split][line.image].update(names)
    return {split: of_name_sets(str(table.path), images, classes) for split, images in splits.items()}


def _is_lone_mark(table: Table, column: int, marks: list[int]) -> bool:
    """Whether the only column is that of one label, such as `smiling`."""
    titled = table.find_column((*LABEL_TITLES, *_LIST_TITLES))
    return marks == [column] and titled is None


def _read_lists(table: Table, column: int, notation: Notation | None) -> Labelled:
    """Open Images also has rows for labels that an image was found to lack."""
    verdict = table.find_column(_VERDICT_TITLES)
    verdicts = [verdict] if verdict in _mark_columns(table) else []
    labelled: Labelled = []
    for line in table.image_lines([column, *verdicts]):
        cell = whole_number(line.cells[0])
        csv_labels.refuse_json(line)
        is_denied = bool(verdicts) and as_mark(line.cells[1]) in _ABSENT
        if is_denied or not cell:
            labelled.append((line, []))
        else:
            labelled.append((line, notation.split(cell) if notation else [cell]))
    return labelled


def _read_marks(table: Table, columns: list[int]) -> tuple[list[str], Labelled]:
    """The labels, in the order of their columns, and each line's."""
    titles = [table.header[column] for column in columns]
    if len(set(titles)) < len(titles):
        raise ZooError(f"each column of labels in {table.path} needs a title of its own. Correct the header.")
    table.note_left_out(columns, "that are not of 0 and 1")
    lines = table.image_lines(columns)
    _refuse_uncertain(lines, titles)
    labelled = []
    for line in lines:
        names = [title for title, cell in zip(titles, line.cells, strict=True) if _is_present(cell, title, line)]
        if any(name.lower() == csv_labels.NO_CLASS for name in names):
            note(f"{line.where} is marked as unlabelled, so it is left out.", "lines are marked as unlabelled")
        else:
            labelled.append((line, names))
    return [title for title in titles if title.lower() != csv_labels.NO_CLASS], labelled


def _refuse_uncertain(lines: list[ImageLine], titles: list[str]) -> None:
    """CelebA writes -1 for no. CheXpert writes 0 for no, and -1 for uncertain."""
    first_places: dict[str, tuple[ImageLine, str]] = {}  # by cell
    for line in lines:
        for title, cell in zip(titles, line.cells, strict=True):
            first_places.setdefault(cell, (line, title))
    places = {as_mark(cell): place for cell, place in first_places.items()}
    if "0" in places and "-1" in places:
        line, title = places["-1"]
        raise ZooError(
            f"{line.where}: {title} is -1 in a table that also has 0, so it may mean uncertain. Write 1 or 0 for each."
        )


def _is_present(cell: str, title: str, line: ImageLine) -> bool:
    mark = as_mark(cell)
    if mark not in _PRESENT and mark not in _ABSENT:
        raise ZooError(
            f"{line.where}: {title} is {cell!r:.40}, and a label's column takes 1 or 0. Correct it. If the columns "
            "hold numbers, give the task regression."
        )
    return mark in _PRESENT
