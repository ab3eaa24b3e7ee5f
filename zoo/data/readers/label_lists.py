"""Cells that list several labels, such as `red;round`, and telling them from names such as `hot dog`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from attrs import frozen

from zoo.data.readers.csv_numbers import as_mark

PLAIN_SEPARATORS = ";|"  # which names seldom hold, unlike commas and spaces

_BRACKETED = re.compile(r"\[.*\]|\(.*\)", re.S)
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")


@frozen
class Notation:
    """How the cells of a column list labels. Unless it `is_sure`, they could as well be long names."""

    split: Callable[[str], list[str]]
    is_sure: bool = True
    has_marks: bool = False  # whether a cell has a 0 or a 1 for every label


def whole_number(cell: str) -> str:
    """A spreadsheet may have turned the class 3 into 3.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def find_notation(cells: Collection[str], expects_lists: bool) -> Notation | None:
    """From the different cells that are not empty. None if each is one name."""
    if not cells:
        return None
    if _are_rows_of_marks(cells):
        return Notation(_marked_places, has_marks=True)
    if all(map(_BRACKETED.fullmatch, cells)):
        return Notation(_split_bracketed)
    if any(separator in cell for cell in cells for separator in PLAIN_SEPARATORS):
        is_sure = expects_lists or find_joined(cells, PLAIN_SEPARATORS, is_telling=True) is not None
        return Notation(partial(split_at, PLAIN_SEPARATORS), is_sure)
    for separator in ", ":
        if find_joined(cells, separator, expects_lists):
            return Notation(partial(split_at, separator), _are_combinations(cells, separator))
    return None


def split_at(separators: str, cell: str) -> list[str]:
    return [name for part in re.split(f"[{separators}]", cell) if (name := part.strip())]


def find_joined(labels: Collection[str], separators: str, is_telling: bool) -> str | None:
    """A label that is a list of others. Names have spaces and commas too, so those need more evidence."""
    parts = {label: [part.strip(" []'\"") for part in re.split(f"[{separators}]", label)] for label in labels}
    alone = {names[0] for names in parts.values() if len(names) == 1}
    places = defaultdict(set)  # of each name in the lists
    for names in parts.values():
        for place, name in enumerate(names):
            places[name].add(place)
    for label, names in parts.items():
        has_known_name = any(name in alone or len(places[name]) > 1 for name in names)
        are_numbers = separators == " " and all(map(str.isdecimal, names))
        if len(names) > 1 and (are_numbers or alone.issuperset(names) or (is_telling and has_known_name)):
            return label
    return None


def _are_combinations(cells: Collection[str], separator: str) -> bool:
    """A few labels make many lists, whereas long names need about as many words as there are names."""
    words = {word for cell in cells for word in split_at(separator, cell)}
    return len(cells) > len(words) or all(map(str.isdecimal, words))


def _split_bracketed(cell: str) -> list[str]:
    """As Python, JSON and NumPy print a list."""
    inner = cell[1:-1].strip()
    if _QUOTED.match(inner):
        return [name for single, double in _QUOTED.findall(inner) if (name := (single or double).strip())]
    return split_at(", " if re.fullmatch(r"[\d, ]*", inner) else ",;", inner)


def _split_marks(cell: str) -> list[str]:
    return [as_mark(mark) for mark in split_at(r",;|\s", cell.strip("[]()"))]


def _are_rows_of_marks(cells: Collection[str]) -> bool:
    """Whether each has a 0 or a 1 for every label, as PaddleClas's lists have. A list of labels repeats none."""
    rows = list(map(_split_marks, cells))
    are_marks = len(set(map(len, rows))) == 1 and all({"0", "1"}.issuperset(row) for row in rows)
    return are_marks and len(rows[0]) > 1 and (len(rows) > 1 or len(set(rows[0])) < len(rows[0]))


def _marked_places(cell: str) -> list[str]:
    return [str(place) for place, mark in enumerate(_split_marks(cell)) if mark == "1"]
