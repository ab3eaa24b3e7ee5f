"""Tables of image paths, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from zoo.base import limits
from zoo.base.errors import ZooError, abridge, reason
from zoo.data.dataset import Dataset
from zoo.data.readers.image_paths import is_image_path, locate
from zoo.data.splits import SPLITS, WHOLE
from zoo.files.text import read_text

_EXTENSIONS = (".csv", ".tsv")
_SPLIT_TITLES = ("split", "set", "subset")
_ROW_NUMBER_TITLES = ("", "id", "index", "idx", "no", "#", "image id", "unnamed: 0")
_SEPARATORS = ",;\t|"
_SNIFF_CHARACTERS = 2**16
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


class Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Empty beyond the line's end."""
        return self.cells[column] if column < len(self.cells) else ""


class ImageLine(NamedTuple):
    where: str  # for messages
    split: str
    image: str
    cells: list[str]  # of the columns that were asked for


@frozen
class Table:
    path: Path
    header: list[str]  # empty if it has none
    lines: list[Line]  # from the first image on, less blank ones and comments
    image_column: int

    @property
    def titles(self) -> list[str]:
        return [re.sub(r"[\s_]+", " ", cell.lower()) for cell in self.header]

    def find_column(self, titles: tuple[str, ...]) -> int | None:
        """The column with the first of these titles that the table has."""
        return next((self.titles.index(title) for title in titles if title in self.titles), None)

    def filled_cells(self, column: int) -> list[str]:
        return [cell for line in self.lines if (cell := line.cell(column))]

    def other_columns(self) -> list[int]:
        """Those that hold something, but not the path, the split or the row's number."""
        filled = {column for line in self.lines for column, cell in enumerate(line.cells) if cell}
        for column, title in enumerate(self.titles):
            if title in _ROW_NUMBER_TITLES and self._holds_ids(column):
                filled.discard(column)
        return sorted(filled - {self.image_column, self.find_column(_SPLIT_TITLES)})

    def _holds_ids(self, column: int) -> bool:
        cells = [line.cell(column) for line in self.lines]
        are_distinct = len(set(cells)) == len(cells)
        return are_distinct and not any(map(_FRACTION.fullmatch, cells))

    def image_lines(self, columns: list[int]) -> Iterator[ImageLine]:
        """Each line, checked, with its cells in these columns."""
        width = max(len(self.header), self.image_column + 1, max(columns) + 1)
        split_column = self.find_column(_SPLIT_TITLES)
        for line in self.lines:
            where = f"{self.path}, line {line.number}"
            if any(line.cells[width:]):
                raise ZooError(f"{where} has more cells than the others. Quote any text that holds the separator.")
            image = line.cell(self.image_column)
            if not is_image_path(image):
                raise ZooError(f"{where}: {image!r:.80} is not the path of an image. Correct or remove the line.")
            split = WHOLE if split_column is None else _parse_split(line.cell(split_column), where)
            cells = [line.cell(column) for column in columns]
            yield ImageLine(where, split, locate(self.path.parent, image), cells)


def read_tables(path: Path) -> Iterator[Table]:
    """A file, or a folder's train.csv, val.csv and test.csv."""
    if path.is_file():
        files = [path] if path.suffix.lower() in (*_EXTENSIONS, ".txt") else []
    else:
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _EXTENSIONS]
        files = [file for file in files if file.stem.lower() in SPLITS]
    return map(_read_table, files)


def read_splits(path: Path, interpret: Callable[[Table], dict[str, Dataset]]) -> dict[str, Dataset]:
    """The splits that `interpret` makes of each table. In a folder, one with no column of splits is its file's."""
    splits: dict[str, Dataset] = {}
    for table in read_tables(path):
        for split, dataset in interpret(table).items():
            if split == WHOLE and table.path != path:
                split = SPLITS[table.path.stem.lower()]
            if split in splits:
                raise ZooError(f"{splits[split].origin} and {table.path} both hold a {split} split. Keep one.")
            splits[split] = dataset
    return splits


def _parse_split(cell: str, where: str) -> str:
    if cell.lower() not in SPLITS:
        raise ZooError(f"{where}: the split {cell!r:.40} is none of {abridge(dict.fromkeys(SPLITS.values()))}.")
    return SPLITS[cell.lower()]


def _read_table(path: Path) -> Table:
    text = read_text(path, limits.CSV_BYTES).rstrip("\x1a")  # DOS's end of file
    try:
        lines = _parse_lines(text, _guess_separator(text))
    except csv.Error as error:
        raise ZooError(f"{path} is not a table: {reason(error)}. Check its quotes.") from None

    image_counts = _count_images_by_column(lines)
    if not image_counts:
        raise ZooError(f"{path} has no column of image paths beside one of labels. Write rows such as: cats/1.jpg,cat")
    [(image_column, _)] = image_counts.most_common(1)

    start = next(index for index, line in enumerate(lines) if image_column in _image_columns(line))
    for line in lines[:start]:
        if any(map(is_image_path, line.cells)):
            raise ZooError(
                f"{path}, line {line.number} has an image but no label beside it. Add one, or remove the line."
            )
    header = _find_header(lines[:start], image_column)
    # Files that were joined together repeat their header.
    body = [line for line in lines[start:] if line.cells != header and not _is_comment(line, image_column)]
    for line in body:
        if _swallowed_other_lines(line):
            raise ZooError(f"{path}: a quote before line {line.number} is never closed. Close or remove it.")
    return Table(path, header, body, image_column)


def _parse_lines(text: str, separator: str) -> list[Line]:
    """Those that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = [Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [line for line in lines if any(line.cells)]


def _guess_separator(text: str) -> str:
    """The one that sets the most image paths apart."""

    def count_images(separator: str) -> int:
        lines = _parse_lines(text[:_SNIFF_CHARACTERS], separator)
        return _count_images_by_column(lines).total()

    return max(_SEPARATORS, key=count_images)


def _count_images_by_column(lines: list[Line]) -> Counter[int]:
    return Counter(column for line in lines for column in _image_columns(line))


def _image_columns(line: Line) -> list[int]:
    """Where a line has image paths. A line of one cell has none: that is how a wrong separator looks."""
    if len(line.cells) == 1:
        return []
    return [column for column, cell in enumerate(line.cells) if is_image_path(cell)]


def _find_header(lines_above: list[Line], image_column: int) -> list[str]:
    """The last line of several titles. One with a title for the images goes first: a line of units has none."""
    candidates = [line for line in lines_above if len([cell for cell in line.cells if cell]) > 1]
    candidates = [line for line in candidates if line.cell(image_column)] or candidates
    return candidates[-1].cells if candidates else []


def _is_comment(line: Line, image_column: int) -> bool:
    return line.cell(0).startswith("#") and not is_image_path(line.cell(image_column))


def _swallowed_other_lines(line: Line) -> bool:
    """After a quote that is never closed, one cell holds the lines below, and so their images."""
    if not any("\n" in cell for cell in line.cells):
        return False
    parts = [part for cell in line.cells for part in re.split(f"[\n{_SEPARATORS}]", cell)]
    return len([part for part in parts if is_image_path(part)]) > 1
