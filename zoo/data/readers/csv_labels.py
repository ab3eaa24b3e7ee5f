"""A CSV file of image paths and labels, or a folder with train.csv, val.csv and test.csv."""

import re
from pathlib import Path

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset
from zoo.data.labels import of_names, tidied
from zoo.data.readers import csv_rows

LABEL_TITLES = ("label", "labels", "class", "class name", "classname", "category", "target")


def read(path: Path) -> dict[str, Dataset]:
    return csv_rows.splits(path, _splits)


def _splits(table: csv_rows.Table) -> dict[str, Dataset]:
    titled = table.column(LABEL_TITLES)
    columns = table.other_columns() if titled is None else [titled]
    if len(columns) != 1:
        raise ZooError(f"cannot tell which column of {table.path} holds the labels. Give it the title `label`.")
    found: dict[str, tuple[list[str], list[str]]] = {}
    for where, split, image, (label,) in table.examples(columns):
        if not label:
            raise ZooError(f"{where} has no label. Add one, or remove the line.")
        paths, names = found.setdefault(split, ([], []))
        paths.append(image)
        # A spreadsheet may have turned the class 3 into 3.0.
        names.append(tidied(re.sub(r"^(\d+)[.,]0+$", r"\1", label)))
    return {name: of_names(str(table.path), *lists) for name, lists in found.items()}
