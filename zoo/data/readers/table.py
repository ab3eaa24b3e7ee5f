"""A CSV file of image paths and labels, or a folder with train.csv, val.csv and test.csv."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from zoo.data.dataset import SPLITS, WHOLE, Dataset, of_names
from zoo.data.images import is_image_name
from zoo.errors import ZooError, abridge, reason
from zoo.text import read_text

_EXTENSIONS = (".csv", ".tsv")
_LABEL_TITLES = ("label", "labels", "class", "class name", "classname", "category", "target")
_SPLIT_TITLES = ("split", "set", "subset")
_ROW_NUMBER_TITLES = ("", "id", "index", "idx", "no", "#", "image id", "unnamed: 0")
_MAX_BYTES = 2**30
Row = tuple[int, list[str]]  # with its line number


def read(path: Path) -> dict[str, Dataset]:
    if path.is_file():
        return _splits(path) if path.suffix.lower() in (*_EXTENSIONS, ".txt") else {}
    files = [
        each for each in sorted(path.iterdir()) if each.suffix.lower() in _EXTENSIONS and each.stem.lower() in SPLITS
    ]
    found: dict[str, Dataset] = {}
    for file in files:
        for name, dataset in _splits(file).items():
            split = SPLITS[file.stem.lower()] if name == WHOLE else name
            if (other := found.setdefault(split, dataset)) is not dataset:
                raise ZooError(f"{other.origin} and {file} both hold a {split} split. Keep one.")
    return found


def _splits(path: Path) -> dict[str, Dataset]:
    header, rows, image = _rows(path)
    titles = [re.sub(r"[\s_]+", " ", cell.lower()) for cell in header]
    split = next((titles.index(title) for title in _SPLIT_TITLES if title in titles), None)
    label = next((titles.index(title) for title in _LABEL_TITLES if title in titles), None)
    if label is None:
        filled = {column for _, cells in rows for column, cell in enumerate(cells) if cell} - {image, split}
        filled -= {column for column, title in enumerate(titles) if title in _ROW_NUMBER_TITLES}
        if len(filled) != 1:
            raise ZooError(f"cannot tell which column of {path} holds the labels. Give it the title `label`.")
        label = filled.pop()
    width = max(len(header), image + 1, label + 1)
    found: dict[str, tuple[list[str], list[str]]] = {}
    for line, cells in rows:
        where = f"{path}, line {line}"
        if any(cells[width:]):
            raise ZooError(f"{where} has more cells than the others. Quote any text that holds the separator.")
        cells += [""] * width
        if not _is_image(cells[image]):
            raise ZooError(f"{where}: {cells[image]!r:.80} is not the path of an image. Correct or remove the line.")
        if not cells[label]:
            raise ZooError(f"{where} has no label. Add one, or remove the line.")
        if split is not None and cells[split].lower() not in SPLITS:
            raise ZooError(
                f"{where}: the split {cells[split]!r:.40} is none of {abridge(dict.fromkeys(SPLITS.values()))}."
            )
        paths, names = found.setdefault(WHOLE if split is None else SPLITS[cells[split].lower()], ([], []))
        paths.append(_locate(path.parent, cells[image]))
        # A spreadsheet may have turned the class 3 into 3.0.
        names.append(unicodedata.normalize("NFC", re.sub(r"^(\d+)[.,]0+$", r"\1", cells[label])))
    return {name: of_names(str(path), *columns) for name, columns in found.items()}


def _is_image(cell: str) -> bool:
    return is_image_name(re.split(r"[/\\]", cell)[-1])


def _locate(folder: Path, cell: str) -> str:
    """Paths start at the file's own folder, and may have been typed on Windows or a Mac."""
    spellings = [cell, cell.replace("\\", "/"), *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))]
    paths = [os.path.join(folder, spelling) for spelling in dict.fromkeys(spellings)]
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])


def _rows(path: Path) -> tuple[list[str], list[Row], int]:
    """The header, if any; the rows from the first image on, less blank ones; and the column of the images."""
    text = read_text(path, _MAX_BYTES).rstrip("\x1a")

    def parse(source: str, separator: str) -> list[Row]:
        reader = csv.reader(io.StringIO(source), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [(line, cells) for line, cells in rows if any(cells)]

    def columns(rows: list[Row]) -> Counter[int]:
        return Counter(
            index for _, cells in rows if len(cells) > 1 for index, cell in enumerate(cells) if _is_image(cell)
        )

    try:
        rows = parse(text, max(",;\t|", key=lambda separator: columns(parse(text[: 2**16], separator)).total()))
    except csv.Error as error:
        raise ZooError(f"{path} is not a table: {reason(error)}. Check its quotes.") from None
    if not (counts := columns(rows)):
        raise ZooError(f"{path} has no column of image paths beside one of labels. Write rows such as: cats/1.jpg,cat")
    image = counts.most_common(1)[0][0]
    first = next(
        index for index, (_, cells) in enumerate(rows) if len(cells) > max(image, 1) and _is_image(cells[image])
    )
    for line, cells in rows[:first]:
        if any(map(_is_image, cells)):
            raise ZooError(f"{path}, line {line} has an image but no label beside it. Add one, or remove the line.")
    header = next((cells for _, cells in reversed(rows[:first]) if sum(map(bool, cells)) > 1), [])
    body = [
        row
        for row in rows[first:]
        if row[1] != header and (_is_image("".join(row[1][image : image + 1])) or not row[1][0].startswith("#"))
    ]
    for line, cells in body:
        if (
            any("\n" in cell for cell in cells)
            and sum(_is_image(part) for cell in cells for part in re.split(r"[\n,;\t|]", cell)) > 1
        ):
            raise ZooError(f"{path}: a quote before line {line} is never closed. Close or remove it.")
    return header, body, image
