"""Writing CSV files, in which no text is taken for a spreadsheet's formula."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from zoo.files.paths import atomic

Cell = str | float | None
Row = list[tuple[str, Cell]]  # each cell with its column's title

_FORMULA = re.compile(r"'*[-=+@\t\r]")


def escape_formula(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def join_list(cells: Iterable[Cell]) -> str:
    return ";".join(map(_format, cells))


def _format(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.7g}"  # as many digits as float32 has
    return "" if cell is None else str(cell)


class ImageTable:
    """Its first column is `image`. The other titles are those of the first row."""

    def __init__(self, file: TextIO, folder: str) -> None:
        self._writer = csv.writer(file)
        self._folder = folder
        self._has_header = False

    def add(self, image: str | int, rows: Iterable[Row]) -> None:
        """`image` is a path, or the number of a picture that has no file."""
        name = self._spell_path(image) if isinstance(image, str) else image
        for row in rows:
            if not self._has_header:
                self._has_header = True
                self._write(["image", *(title for title, _ in row)])
            self._write([name, *(cell for _, cell in row)])

    def _write(self, cells: list[Cell]) -> None:
        self._writer.writerow(escape_formula(cell) if isinstance(cell, str) else _format(cell) for cell in cells)

    def _spell_path(self, image: str) -> str:
        """A relative path starts at the table's folder, where readers look for it."""
        path = str(Path(os.path.expanduser(image)))
        if not os.path.isabs(path) and self._folder != os.path.realpath(os.curdir):
            folder, name = os.path.split(path)
            path = os.path.relpath(os.path.join(os.path.realpath(folder), name), self._folder)
        needs_a_start = _FORMULA.match(path) or path.startswith(" ")
        return os.path.join(os.curdir, path) if needs_a_start else path


@contextmanager
def write_table(path: Path) -> Iterator[ImageTable]:
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        yield ImageTable(file, os.path.realpath(path.parent))
