"""A CSV file of image paths and numbers, or a folder with train.csv, val.csv and test.csv. Titles name the outputs."""

import logging
import re
from pathlib import Path

import numpy as np

from zoo.base.errors import ZooError, abridge
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.labels import numbered
from zoo.data.readers import csv_labels, csv_rows

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LARGEST = 1e18  # its square must fit float32


def read(path: Path) -> dict[str, Dataset]:
    return csv_rows.splits(path, _splits)


def is_plain(path: Path) -> bool:
    """Whether the column of labels, or else any other, is mostly numbers, some with a fraction: no classes."""
    for table in csv_rows.tables(path):
        titled = table.column(csv_labels.LABEL_TITLES)
        for cells in (_cells(table, column) for column in (table.other_columns() if titled is None else [titled])):
            numbers = [float(plain) for plain in map(_plain, cells) if _NUMBER.fullmatch(plain)]
            if 2 * len(numbers) > len(cells) and any(number % 1 for number in numbers):
                return True
    return False


def _cells(table: csv_rows.Table, column: int) -> list[str]:
    return [cell for _, cells in table.rows for cell in cells[column : column + 1] if cell]


def _splits(table: csv_rows.Table) -> dict[str, Dataset]:
    others, path = table.other_columns(), table.path
    columns = [
        column for column in others if any(re.match(r"[-+\u2212]?[.,]?\d", cell) for cell in _cells(table, column))
    ]
    if not columns:
        raise ZooError(f"{path} has no column of numbers beside its images. Write rows such as: 1.jpg,0.4,0.7")
    if columns != others:
        ignored = [
            table.header[each] if each < len(table.header) else each + 1 for each in others if each not in columns
        ]
        log.warning("%s: columns without numbers are left out: %s.", path, abridge(ignored))
    if empty := [title for column, title in enumerate(table.header) if title and not _cells(table, column)]:
        log.warning("%s: empty columns are left out: %s.", path, abridge(empty))
    names = tuple(table.header[column] for column in columns if column < len(table.header)) or numbered(len(columns))
    if len(set(names)) < len(columns):
        raise ZooError(f"each column of numbers in {path} needs a title of its own. Correct the header.")
    for column in columns:
        cells = _cells(table, column)
        commas = [cell for cell in cells if "," in cell]
        if commas and (all(map(_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in cells)):
            cell = next((cell for cell in commas if "." in cell), commas[0])
            raise ZooError(f"{path}: a comma or point in {cell!r:.40} may mark thousands. Write numbers such as 1234.5")
    found: dict[str, tuple[list[str], list[list[float]]]] = {}
    for where, split, image, cells in table.examples(columns):
        paths, rows = found.setdefault(split, ([], []))
        paths.append(image)
        rows.append([_number(cell, name, where) for cell, name in zip(cells, names, strict=True)])
    return {
        split: Dataset(str(path), ListedExamples(paths, np.array(rows, np.float32)), names)
        for split, (paths, rows) in found.items()
    }


def _plain(cell: str) -> str:
    return cell.replace("\u2212", "-").replace(",", ".")


def _number(cell: str, name: str, where: str) -> float:
    plain = _plain(cell)
    if not _NUMBER.fullmatch(plain) or abs(float(plain)) > _LARGEST:
        raise ZooError(f"{where}: {name} is {cell!r:.40}. Write a plain number such as 0.25, or remove the line.")
    return float(plain)
