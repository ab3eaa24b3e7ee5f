"""Tables of image paths, as people and spreadsheets save them."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from attrs import frozen

from zoo.base import limits
from zoo.base.errors import ZooError, abridge, reason
from zoo.data.dataset import Dataset
from zoo.data.images import is_image_name
from zoo.data.splits import SPLITS, WHOLE
from zoo.files.text import read_text

_EXTENSIONS = (".csv", ".tsv")
_SPLIT_TITLES = ("split", "set", "subset")
_ROW_NUMBER_TITLES = ("", "id", "index", "idx", "no", "#", "image id", "unnamed: 0")
Row = tuple[int, list[str]]  # with its line number


@frozen
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    image: int  # the column of the paths

    @property
    def titles(self) -> list[str]:
        return [re.sub(r"[\s_]+", " ", cell.lower()) for cell in self.header]

    def column(self, titles: tuple[str, ...]) -> int | None:
        return next((self.titles.index(title) for title in titles if title in self.titles), None)

    def other_columns(self) -> list[int]:
        """Those that hold something, but not the path, the split or the row's number."""
        filled = {column for _, cells in self.rows for column, cell in enumerate(cells) if cell}
        filled -= {
            column
            for column, title in enumerate(self.titles)
            if title in _ROW_NUMBER_TITLES and self._names_rows(column)
        }
        return sorted(filled - {self.image, self.column(_SPLIT_TITLES)})

    def _names_rows(self, column: int) -> bool:
        cells = ["".join(cells[column : column + 1]) for _, cells in self.rows]
        return len(set(cells)) == len(cells) and not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells)

    def examples(self, columns: list[int]) -> Iterator[tuple[str, str, str, list[str]]]:
        """For each row: its place for messages, its split, its image, and its cells in these columns."""
        width, split = max(len(self.header), self.image + 1, max(columns) + 1), self.column(_SPLIT_TITLES)
        for line, cells in self.rows:
            where, image = f"{self.path}, line {line}", "".join(cells[self.image : self.image + 1])
            if any(cells[width:]):
                raise ZooError(f"{where} has more cells than the others. Quote any text that holds the separator.")
            cells = cells + [""] * width
            if not is_image(image):
                raise ZooError(f"{where}: {image!r:.80} is not the path of an image. Correct or remove the line.")
            if split is not None and cells[split].lower() not in SPLITS:
                raise ZooError(
                    f"{where}: the split {cells[split]!r:.40} is none of {abridge(dict.fromkeys(SPLITS.values()))}."
                )
            name = WHOLE if split is None else SPLITS[cells[split].lower()]
            yield where, name, locate(self.path.parent, image), [cells[column] for column in columns]


def tables(path: Path) -> Iterator[Table]:
    """A file, or a folder's train.csv, val.csv and test.csv."""
    if path.is_file():
        files = [path] if path.suffix.lower() in (*_EXTENSIONS, ".txt") else []
    else:
        files = [each for each in sorted(path.iterdir()) if each.suffix.lower() in _EXTENSIONS]
        files = [each for each in files if each.stem.lower() in SPLITS]
    return (Table(file, *_rows(file)) for file in files)


def splits(path: Path, interpret: Callable[[Table], dict[str, Dataset]]) -> dict[str, Dataset]:
    found: dict[str, Dataset] = {}
    for table in tables(path):
        for name, dataset in interpret(table).items():
            split = SPLITS[table.path.stem.lower()] if name == WHOLE and table.path != path else name
            if (other := found.setdefault(split, dataset)) is not dataset:
                raise ZooError(f"{other.origin} and {table.path} both hold a {split} split. Keep one.")
    return found


def is_image(cell: str) -> bool:
    return is_image_name(re.split(r"[/\\]", cell)[-1])


def locate(folder: Path, cell: str) -> str:
    """Paths start at the file's own folder, and may have been typed on Windows or a Mac."""
    spellings = [cell, cell.replace("\\", "/"), *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))]
    paths = [os.path.join(folder, spelling) for spelling in dict.fromkeys(spellings)]
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])


def _rows(path: Path) -> tuple[list[str], list[Row], int]:
    """The header, if any; the rows from the first image on, less blank ones; and the column of the images."""
    text = read_text(path, limits.CSV_BYTES).rstrip("\x1a")

    def parse(source: str, separator: str) -> list[Row]:
        reader = csv.reader(io.StringIO(source), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [(line, cells) for line, cells in rows if any(cells)]

    def columns(rows: list[Row]) -> Counter[int]:
        return Counter(
            index for _, cells in rows if len(cells) > 1 for index, cell in enumerate(cells) if is_image(cell)
        )

    try:
        rows = parse(text, max(",;\t|", key=lambda separator: columns(parse(text[: 2**16], separator)).total()))
    except csv.Error as error:
        raise ZooError(f"{path} is not a table: {reason(error)}. Check its quotes.") from None
    if not (counts := columns(rows)):
        raise ZooError(f"{path} has no column of image paths beside one of labels. Write rows such as: cats/1.jpg,cat")
    image = counts.most_common(1)[0][0]
    first = next(
        index for index, (_, cells) in enumerate(rows) if len(cells) > max(image, 1) and is_image(cells[image])
    )
    for line, cells in rows[:first]:
        if any(map(is_image, cells)):
            raise ZooError(f"{path}, line {line} has an image but no label beside it. Add one, or remove the line.")
    above = [cells for _, cells in reversed(rows[:first]) if sum(map(bool, cells)) > 1]
    header = next((cells for cells in above if any(cells[image : image + 1])), above[0] if above else [])  # not units
    body = [
        row
        for row in rows[first:]
        if row[1] != header and (is_image("".join(row[1][image : image + 1])) or not row[1][0].startswith("#"))
    ]
    for line, cells in body:
        if (
            any("\n" in cell for cell in cells)
            and sum(is_image(part) for cell in cells for part in re.split(r"[\n,;\t|]", cell)) > 1
        ):
            raise ZooError(f"{path}: a quote before line {line} is never closed. Close or remove it.")
    return header, body, image
