"""A CSV file of image paths and labels, or a folder with train.csv, val.csv and test.csv."""

import re
from collections import defaultdict
from pathlib import Path

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset
from zoo.data.labels import of_names
from zoo.data.readers import csv_rows

_LABEL_TITLES = ("label", "labels", "class", "class name", "classname", "category", "target")


def read(path: Path) -> dict[str, Dataset]:
    return csv_rows.read_splits(path, _interpret_table)


def label_columns(table: csv_rows.Table) -> list[int]:
    """The column whose title says that it holds the labels, or else all that could."""
    titled = table.find_column(_LABEL_TITLES)
    return table.other_columns() if titled is None else [titled]


def _interpret_table(table: csv_rows.Table) -> dict[str, Dataset]:
    columns = label_columns(table)
    if len(columns) != 1:
        raise ZooError(f"cannot tell which column of {table.path} holds the labels. Give it the title `label`.")
    paths = defaultdict(list)  # by split
    names = defaultdict(list)
    for line in table.image_lines(columns):
        (label,) = line.cells
        if not label:
            raise ZooError(f"{line.where} has no label. Add one, or remove the line.")
        paths[line.split].append(line.image)
        # A spreadsheet may have turned the class 3 into 3.0.
        names[line.split].append(re.sub(r"^(\d+)[.,]0+$", r"\1", label))
    return {split: of_names(str(table.path), paths[split], names[split]) for split in paths}
