"""Tables of images, as people and spreadsheets save them."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from zoo.base import limits
from zoo.base.errors import ZooError, abridge, reason
from zoo.base.notes import note
from zoo.data.prefetch import spread
from zoo.data.readers.csv_numbers import TRUTHS, as_mark
from zoo.data.readers.image_paths import ImageIndex, is_image_path
from zoo.data.split_names import WHOLE, split_named
from zoo.files.tables import unescape_formula
from zoo.files.text import read_text

LABEL_TITLES = ("label", "labels", "class", "class name", "category", "target", "label name", "class id")
_SPLIT_TITLES = ("split", "set", "subset")
_SPLIT_FLAGS = {
    "is val": ("val", "train"),
    "is test": ("test", "train"),
    "is training": ("train", "test"),
    "is training img": ("train", "test"),
    "is valid": ("val", "train"),
    "is train": ("train", "test"),
}  # the splits of true and of false
_IMAGE_TITLES = ("image|img|file|photo|picture", "name|id")  # the more telling first
_LEADERBOARDS = {"publictest": "val", "privatetest": "test"}
_ROW_NUMBER_TITLES = ("", "id", "index", "idx", "no", "#", "image id", "unnamed: 0")
_SEPARATORS = ",;\t|"
_SNIFF_CHARACTERS = 2**16
_SAMPLED_LINES = 20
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


@frozen(slots=False)
class Table:
    path: Path
    header: list[str]  # empty if it has none
    lines: list[Line]  # from the first image on, less blank ones and comments
    image_column: int
    index: ImageIndex
    split: str = WHOLE  # of the lines that state none
    is_named: bool = False  # by the user, who then means all of it, unless it has several splits

    def names_known_images(self) -> bool:
        return any(self.index.has(line.cell(self.image_column)) for line in spread(self.lines, _SAMPLED_LINES))

    @property
    def titles(self) -> list[str]:
        return [re.sub(r"[\s_]+", " ", cell.lower()) for cell in self.header]

    def find_column(self, titles: tuple[str, ...]) -> int | None:
        """The column with the first of these titles that the table has."""
        columns = {title.replace(" ", ""): column for column, title in reversed(list(enumerate(self.titles)))}
        wanted = [title.replace(" ", "") for title in titles]
        return next((columns[title] for title in wanted if title in columns), None)

    def identify(self, line: Line) -> tuple[str, str]:
        """A line's image, as it is typed, and its split. Two splits may each have an image of one name."""
        split_column = self._split_column
        return line.cell(self.image_column), "" if split_column is None else line.cell(split_column)

    def filled_cells(self, column: int) -> list[str]:
        return [cell for line in self.lines if (cell := line.cell(column))]

    def other_columns(self) -> list[int]:
        """Those that hold something, but not the path, the split or the row's number."""
        filled = {column for line in self.lines for column, cell in enumerate(line.cells) if cell}
        for column, title in enumerate(self.titles):
            if title in _ROW_NUMBER_TITLES and self._holds_ids(column):
                filled.discard(column)
        return sorted(filled - {self.image_column, self._split_column})

    def note_left_out(self, used: list[int], kind: str) -> None:
        """Name the columns besides these. `kind` follows "columns", and says what they are."""
        if others := [column for column in self.other_columns() if column not in used]:
            titles = [self.header[column] if column < len(self.header) else column + 1 for column in others]
            note(f"{self.path}: columns {kind} are left out: {abridge(titles)}.")
        if empty := [title for column, title in enumerate(self.header) if title and not self.filled_cells(column)]:
            note(f"{self.path}: empty columns are left out: {abridge(empty)}.")

    def _holds_ids(self, column: int) -> bool:
        cells = [line.cell(column) for line in self.lines]
        are_distinct = len(set(cells)) == len(cells)
        return are_distinct and not any(map(_FRACTION.fullmatch, cells))

    @cached_property
    def _split_column(self) -> int | None:
        """The one titled so, or else one that holds nothing but the names of several splits."""
        titled = self.find_column((*_SPLIT_TITLES, *_SPLIT_FLAGS))
        if titled is not None:
            return titled
        columns = set(range(len(self.lines[0].cells))) - {self.image_column, self.find_column(LABEL_TITLES)}
        for column in sorted(columns) if len(self.lines[0].cells) > 2 else ():
            if _split_of_cell(self.lines[0].cell(column)):
                splits = set(map(_split_of_cell, {line.cell(column) for line in self.lines}))
                if None not in splits and len(splits) > 1:
                    return column
        return None

    def image_lines(self, columns: list[int]) -> list[ImageLine]:
        """Each line, checked, with its cells in these columns."""
        split_column = self._split_column
        width = max(len(self.header), self.image_column + 1, max(columns) + 1, (split_column or 0) + 1)
        title = self.titles[split_column] if split_column is not None and split_column < len(self.header) else ""
        lines = []
        for line in self.lines:
            where = f"{self.path}, line {line.number}"
            if any(line.cells[width:]):
                raise ZooError(f"{where} has more cells than the others. Quote any text that holds the separator.")
            image = line.cell(self.image_column)
            if not is_image_path(image) and not self.index.has(image):
                raise ZooError(
                    f"{where}: {image!r:.80} is not the path or the name of an image. Correct or remove the line."
                )
            split = self.split if split_column is None else _parse_split(line.cell(split_column), title, where)
            lines.append(ImageLine(where, split, image, [line.cell(column) for column in columns]))
        paths = self.index.resolve(self.path, [line.image for line in lines], [line.split for line in lines])
        splits = [line.split for line in lines]
        if split_column is None and self.split == WHOLE:
            of_folders = _splits_of_folders(self.path, paths)
            if WHOLE not in of_folders and not (self.is_named and len(set(of_folders)) == 1):
                splits = of_folders
        return [
            ImageLine(line.where, split, path, line.cells)
            for line, split, path in zip(lines, splits, paths, strict=True)
        ]


def _split_of_cell(cell: str) -> str | None:
    return split_named(cell) or _LEADERBOARDS.get(cell.lower())


def _parse_split(cell: str, title: str, where: str) -> str:
    if title in _SPLIT_FLAGS and as_mark(cell) in TRUTHS:
        if_true, if_false = _SPLIT_FLAGS[title]
        return if_true if TRUTHS[as_mark(cell)] else if_false
    split = _split_of_cell(cell)
    if split is None:
        raise ZooError(f"{where}: the split {cell!r:.40} is none of train, val and test. Correct it.")
    return split


def _splits_of_folders(table: Path, paths: list[str]) -> list[str]:
    """The split of the folder that each image lies in."""

    @cache
    def split_of(folder: str) -> str:
        parts = Path(os.path.relpath(folder or ".", table.parent)).parts
        return next(filter(None, map(split_named, parts)), WHOLE)

    return [split_of(os.path.dirname(path)) for path in paths]


def read_table(path: Path, index: ImageIndex) -> Table:
    """Its images are paths, or else ids: the names of images in `index`, without their extension."""
    text = read_text(path, limits.CSV_BYTES)
    try:
        lines = _parse_lines(text, _guess_separator(text, is_image_path))
        if _count_images_by_column(lines, is_image_path):
            image_column, start = _find_paths(lines, path)
        else:
            lines = _parse_lines(text, _guess_separator(text, index.has))
            image_column, start = _find_ids(lines, index, path)
    except csv.Error as error:
        raise ZooError(f"{path} is not a table: {reason(error)}. Check its quotes.") from None

    header = _find_header(lines[:start], image_column)
    # Files that were joined together repeat their header.
    body = [line for line in lines[start:] if line.cells != header and not _is_comment(line, image_column)]
    if not body:
        raise ZooError(f"{path} has no rows. Write rows such as: cats/1.jpg,cat")
    for line in body:
        if _swallowed_other_lines(line):
            raise ZooError(f"{path}: a quote before line {line.number} is never closed. Close or remove it.")
    return Table(path, header, body, image_column, index)


def _find_paths(lines: list[Line], path: Path) -> tuple[int, int]:
    """The column of the paths, and the first line with one."""
    [(column, _)] = _count_images_by_column(lines, is_image_path).most_common(1)
    start = next(place for place, line in enumerate(lines) if column in _image_columns(line, is_image_path))
    for line in lines[:start]:
        if any(map(is_image_path, line.cells)):
            raise ZooError(
                f"{path}, line {line.number} has an image but no label beside it. Add one, or remove the line."
            )
    return column, start


def _find_ids(lines: list[Line], index: ImageIndex, path: Path) -> tuple[int, int]:
    """The same for ids. Labels and row numbers may be names of images too, so different ones are counted."""
    rows = [place for place, line in enumerate(lines) if len([cell for cell in line.cells if cell]) > 1]
    ids = {(column, lines[row].cell(column)) for row in rows for column in _image_columns(lines[row], index.has)}
    counts = Counter(column for column, _ in ids)
    if not counts:
        raise ZooError(
            f"{path} has no column of image paths or names beside one of labels. Write rows such as: cats/1.jpg,cat"
        )
    first = lines[rows[0]]

    def likeness(column: int) -> tuple[int, list[bool], int]:
        return counts[column], [bool(re.search(words, first.cell(column), re.I)) for words in _IMAGE_TITLES], -column

    column = max(counts, key=likeness)
    return column, rows[0] if index.has(first.cell(column)) else rows[0] + 1


def _parse_lines(text: str, separator: str) -> list[Line]:
    """Those that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = [Line(reader.line_num, [unescape_formula(cell.strip()) for cell in cells]) for cells in reader]
    return [line for line in lines if any(line.cells)]


def _guess_separator(text: str, is_image: Callable[[str], bool]) -> str:
    """The one that sets the most image paths apart."""

    def count_images(separator: str) -> int:
        lines = _parse_lines(text[:_SNIFF_CHARACTERS], separator)
        return _count_images_by_column(lines, is_image).total()

    return max(_SEPARATORS, key=count_images)


def _count_images_by_column(lines: list[Line], is_image: Callable[[str], bool]) -> Counter[int]:
    return Counter(column for line in lines for column in _image_columns(line, is_image))


def _image_columns(line: Line, is_image: Callable[[str], bool]) -> list[int]:
    """Where a line names images. A line of one cell has none: that is how a wrong separator looks."""
    if len(line.cells) == 1:
        return []
    return [column for column, cell in enumerate(line.cells) if is_image(cell)]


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
