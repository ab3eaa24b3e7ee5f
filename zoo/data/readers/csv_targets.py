"""A table of images and numbers. Its titles name the outputs."""

import re
from collections import defaultdict

import numpy as np

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.labels import numbered
from zoo.data.readers import csv_files, csv_labels, csv_rows
from zoo.data.readers.csv_numbers import NUMBER, refuse_thousands_marks, respell

_NUMBER_START = re.compile(r"[-+\u2212]?[.,]?\d")


def find(source: Source) -> Evidence | None:
    """Whole numbers may be classes, or marks for them."""
    files = csv_files.find_all(source)
    return csv_files.evidence(source, files, _interpret_table, _strength_of_fractions(files) or Strength.WEAK)


def strength_of_fractions(source: Source) -> Strength | None:
    """Of the evidence for a table whose targets cannot be classes; None if there is no such table."""
    return _strength_of_fractions(csv_files.find_all(source))


def _strength_of_fractions(files: list[csv_files.TableFile]) -> Strength | None:
    return max((file.strength for file in files if _holds_fractions(file)), default=None)


def _holds_fractions(file: csv_files.TableFile) -> bool:
    """Whether the column of labels, or else any other, is mostly numbers, some with a fraction."""
    try:
        table = file.read()
    except ZooError:  # it is refused when it is read for a task
        return False
    for column in csv_labels.label_columns(table):
        cells = [respell(cell) for cell in table.filled_cells(column)]
        numbers = [float(cell) for cell in cells if NUMBER.fullmatch(cell)]
        if 2 * len(numbers) > len(cells) and any(number % 1 for number in numbers):
            return True
    return False


def _interpret_table(table: csv_rows.Table) -> dict[str, Dataset]:
    columns = _find_number_columns(table)
    names = _name_columns(table, columns)
    for column in columns:
        refuse_thousands_marks(table.filled_cells(column), table.path)

    paths = defaultdict(list)  # by split
    rows = defaultdict(list)
    for line in table.image_lines(columns):
        numbers = [_parse_number(cell, name, line.where) for cell, name in zip(line.cells, names, strict=True)]
        paths[line.split].append(line.image)
        rows[line.split].append(numbers)

    splits = {}
    for split in paths:
        targets = np.array(rows[split], np.float32)  # [pictures, columns]
        splits[split] = Dataset(str(table.path), ListedExamples(paths[split], targets), names)
    return splits


def _find_number_columns(table: csv_rows.Table) -> list[int]:
    """Those in which any cell starts as a number. The others are named."""
    columns = [column for column in table.other_columns() if any(map(_NUMBER_START.match, table.filled_cells(column)))]
    if not columns:
        raise ZooError(f"{table.path} has no column of numbers beside its images. Write rows such as: 1.jpg,0.4,0.7")
    table.note_left_out(columns, "without numbers")
    return columns


def _name_columns(table: csv_rows.Table, columns: list[int]) -> tuple[str, ...]:
    titles = tuple(table.header[column] for column in columns if column < len(table.header))
    if not titles:
        return numbered(len(columns))
    if len(set(titles)) < len(columns):
        raise ZooError(f"each column of numbers in {table.path} needs a title of its own. Correct the header.")
    return titles


def _parse_number(cell: str, name: str, where: str) -> float:
    text = respell(cell)
    if not NUMBER.fullmatch(text) or abs(float(text)) > limits.REGRESSION_TARGET:
        raise ZooError(f"{where}: {name} is {cell!r:.40}. Write a plain number such as 0.25, or remove the line.")
    return float(text)
