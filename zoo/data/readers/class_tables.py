"""The files that name the classes of masks, and perhaps give their ids and colours."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

from zoo.base.errors import ZooError, abridge, reason
from zoo.base.notes import note
from zoo.data.image_names import mentions_images, stem_of
from zoo.data.labels import tidy_name
from zoo.data.listing import Folder
from zoo.data.segmentation.class_table import ClassTable, is_background
from zoo.data.segmentation.values import name_colour, pack_colours
from zoo.data.split_names import split_named
from zoo.files.text import peek, read_labels, read_text, read_yaml

_EXTENSIONS = (".txt", ".csv", ".tsv", ".json", ".yaml", ".yml", ".names")
_WORD = "class(?:es)?|labels?|categories|colou?rs?|palette|names|codes|legend"
_USUAL_NAME = re.compile(rf"(?:[\W_]*(?:{_WORD}|id2|dict|list|map|mapping|table|ids?|seg|rgb))+", re.I)
_LIKELY_NAME = re.compile(rf"(?<![a-z])(?:{_WORD})(?![a-z])", re.I)
_SETTINGS = ("data.yaml", "dataset.yaml", "dataset.json", "meta.json")  # which may have a table among other things
_TABLE_KEYS = ("classes", "labels", "names", "categories", "id2label", "class_names", "label2id")
# Titles and keys, in small letters and without spaces. The more telling come first.
_NAME_TITLES = ("name", "classname", "labelname", "classnames", "names", "title", "class", "label", "category")
_ID_TITLES = ("pixelvalue", "id", "classid", "labelid", "index", "idx", "value", "pixel", "label", "class")
_COLOUR_TITLES = ("color", "colour", "rgb", "hex", "colorrgb", "hexcolor", "rgbvalues", "colorcode", "hexcode")
_CHANNEL_TITLES = (("r", "g", "b"), ("red", "green", "blue"))
_TITLES = {*_NAME_TITLES, *_ID_TITLES, *_COLOUR_TITLES, *_CHANNEL_TITLES[0], *_CHANNEL_TITLES[1]}
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 5
_HEX = re.compile(r"#([0-9a-f]{6})(?:[0-9a-f]{2})?\b", re.I)
_LEVEL = r"(\d{1,3})(?:\.0+)?"
_TRIPLE = re.compile(rf"(?:rgb)?[(\[]?(?<![\w.-]){_LEVEL}[\s,;]+{_LEVEL}[\s,;]+{_LEVEL}(?![\s,;]*\d)(?!\w)[)\]]?")
_ID_FIRST = re.compile(r"(-?\d+)(?:[\s:,;=|]+(.*))")
_ID_LAST = re.compile(r"(.*?)\s*[\t:,;=|]\s*(-?\d+)")
_COMMENT = re.compile(r"#([\s#]|$|\w+:\w+:)")
_PUNCTUATION = " \t:,;=|\"'"


class _Entry(NamedTuple):
    name: str | None = None
    id: int | None = None
    colour: int | None = None


def find_around(top: Folder, mask_folders: Iterable[Folder]) -> list[Path]:
    """From the masks up to the top. The table of a single split, which the user named, may lie above it."""
    folders = [above for folder in mask_folders for above in folder.lineage()]
    files = find_files([*folders, top, *(folder for folder in top.subfolders if not folder.has_images())])
    if files or not split_named(top.name):
        return files
    return find_files([Folder(Path(top.path).absolute().parent)])


def find_files(folders: Iterable[Folder]) -> list[Path]:
    files = []
    for folder in dict.fromkeys(folders):
        names = [name for name in folder.files_ending(*_EXTENSIONS) if _may_be_table(name)]
        image_stems = set(map(stem_of, folder.images)) if names else set()
        files += [Path(folder.join(name)) for name in names if stem_of(name) not in image_stems]
    return [file for file in files if not mentions_images(peek(file))]


def _may_be_table(name: str) -> bool:
    stem = stem_of(name)
    is_named_so = _USUAL_NAME.fullmatch(stem) or _LIKELY_NAME.search(stem) or name.lower().endswith(".names")
    return name.lower() in _SETTINGS or bool(is_named_so and not split_named(stem))


def read_tables(files: list[Path]) -> ClassTable | None:
    """Several must agree. One may have the names, and another the colours."""
    usual = [file for file in files if _USUAL_NAME.fullmatch(file.stem)]
    tables = list(map(_read_table, usual)) or list(filter(None, map(_try_table, files)))
    plain = _merge([table for table in tables if not table.colours])
    coloured = _merge([table for table in tables if table.colours])
    if plain is None or coloured is None:
        return plain or coloured
    ids = {name: each for each, name in plain.names.items()}
    if ids.keys() >= set(coloured.names.values()):
        return evolve(plain, colours={colour: ids[coloured.names[each]] for colour, each in coloured.colours.items()})
    if plain.names.keys() == coloured.names.keys() and all(map(_HEX.fullmatch, coloured.names.values())):
        return evolve(plain, colours=coloured.colours)
    raise _disagreement(plain, coloured)


def _try_table(file: Path) -> ClassTable | None:
    try:
        has_only_settings = file.name.lower() in _SETTINGS and not _read_entries(file)
        return None if has_only_settings else _read_table(file)
    except ZooError as error:
        note(f"no classes are taken from {file.name}: {error}")
        return None


def _merge(tables: list[ClassTable]) -> ClassTable | None:
    """Each split may have its own, which lacks the classes that the split lacks."""
    if not tables:
        return None
    merged, *others = tables
    for table in others:
        names, colours = table.names | merged.names, table.colours | merged.colours
        if not (table.names.items() <= names.items() and table.colours.items() <= colours.items()):
            raise _disagreement(merged, table)
        merged = evolve(merged, names=names, colours=colours)
    return merged


def _disagreement(first: ClassTable, second: ClassTable) -> ZooError:
    return ZooError(f"{first.origin} and {second.origin} give the masks other classes. Keep one, or make them agree.")


def _read_table(file: Path) -> ClassTable:
    entries = [entry for entry in _read_entries(file) if entry.name != "__ignore__"]  # LabelMe's, before the class 0
    states_ids = all(entry.id is not None for entry in entries)
    names: dict[int, str] = {}
    colours: dict[int, int] = {}
    for place, entry in enumerate(entries):
        each = entry.id if states_ids and entry.id is not None else place
        name = tidy_name(entry.name or ("" if entry.colour is None else name_colour(entry.colour))).strip()
        if not name:
            raise ZooError(f"{file} has no name for the class {each}. Give it one.")
        if each < 0:
            continue
        if names.setdefault(each, name) != name:
            raise ZooError(f"{file} gives the id {each} to {abridge([names[each], name])}. Give each its own.")
        if entry.colour is not None and colours.setdefault(entry.colour, each) != each:
            first = names[colours[entry.colour]]
            note(f"{file}: {first!r} and {name!r} have one colour, which stands for the first.", "colours are shared")
    if not names:
        raise ZooError(f"{file} names no classes. Give one a line, or remove the file.")
    return ClassTable(str(file), names, colours, states_ids=states_ids)


def _read_entries(file: Path) -> list[_Entry]:
    try:
        if file.suffix.lower() == ".json":
            return _read_structure(json.loads(read_text(file)), file)
        if file.suffix.lower() in (".yaml", ".yml"):
            return _read_structure(read_yaml(file), file)
        return _read_text(file)
    except (ValueError, RecursionError, csv.Error) as error:
        raise ZooError(f"{file} cannot be read as a table of classes: {reason(error)}. Correct it.") from error


def _read_text(file: Path) -> list[_Entry]:
    lines = [line.strip() for line in read_text(file).splitlines() if line.strip(_PUNCTUATION)]
    lines = [line for line in lines if not _COMMENT.match(line)]
    for start, line in enumerate(lines[:_MOST_TITLE_LINES]):
        separator = max(_SEPARATORS, key=line.count)
        rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        titles = list(map(_simplify_title, next(rows)))
        if _are_titles(titles, may_stand_alone=start == 0 and file.suffix.lower() != ".txt"):
            return [_read_record(dict(zip(titles, row, strict=False))) for row in rows]
    if lines and _are_titles(list(map(_simplify_title, lines[0].split())), may_stand_alone=False):
        del lines[0]
    entries = list(map(_read_line, lines))
    coloured = [entry.colour is not None for entry in entries]
    numbered = [entry.id is not None for entry in entries]
    if all(coloured) or all(numbered):
        return entries
    if len(lines) == 1:
        return [_Entry(name) for name in re.split(f"[{_SEPARATORS}]", lines[0].strip(_PUNCTUATION))]
    for has_form in (coloured, numbered):
        if has_form.count(True) > 2 * has_form.count(False) and not is_background(lines[has_form.index(False)]):
            raise ZooError(f"{file}: {lines[has_form.index(False)]!r:.80} is unlike the other lines. Correct it.")
    return [_Entry(name.strip('"')) for name in read_labels(file) if name in lines]


def _simplify_title(title: object) -> str:
    return re.sub("[^a-z]", "", str(title).lower())


def _are_titles(cells: list[str], may_stand_alone: bool) -> bool:
    titles = _TITLES.intersection(cells)
    if len(cells) == 1:
        return may_stand_alone and cells[0] in _NAME_TITLES
    return len(titles) > 1 and (len(titles) > 2 or not titles <= set(_CHANNEL_TITLES[1]))


def _read_line(line: str) -> _Entry:
    """A name, an id and a colour in any order. CVAT's lines go on after the colour."""
    colour = None
    first_cell, _, _ = line.partition("\t")  # a name after a tab may start with a number
    if match := _HEX.search(line) or _TRIPLE.fullmatch(first_cell) or _TRIPLE.search(line):
        colour = _read_colour(match[0])
        before, after = line[: match.start()], line[match.end() :]
        line = before if before.endswith(":") else f"{before.strip(_PUNCTUATION)}\t{after.strip(_PUNCTUATION)}"
        line = line.strip(_PUNCTUATION)
        if line.isdecimal():
            return _Entry(None, int(line), colour)
    if match := _ID_FIRST.fullmatch(line):
        return _Entry(match[2].strip(_PUNCTUATION), int(match[1]), colour)
    if match := _ID_LAST.fullmatch(line):
        return _Entry(match[1].strip(_PUNCTUATION), int(match[2]), colour)
    return _Entry(line, None, colour)


def _read_colour(value: object) -> int | None:
    """From `#ff8000`, `255, 128, 0` or a list. None for anything else."""
    text = " ".join(map(str, value[:3])) if isinstance(value, list) else str(value).strip()
    if match := _HEX.fullmatch(text):
        channels = list(bytes.fromhex(match[1]))
    elif match := _TRIPLE.fullmatch(text):
        channels = list(map(int, match.groups()))
    else:
        return None
    if max(channels) > 255:
        raise ValueError(f"the colour {text} has a number over 255")
    return int(pack_colours(np.array([channels], np.uint8))[0])


def _read_id(value: object) -> int | None:
    match = re.fullmatch(r"(-?\d+)(?:[.,]0+)?", str(value).strip())
    return int(match[1]) if match else None


def _is_text(cell: object) -> bool:
    return isinstance(cell, str) and any(map(str.isalpha, cell))


def _read_record(record: dict[str, Any]) -> _Entry:
    """A row under its titles, or an object of JSON. Under `label` or `class` may be a name or an id."""
    id_title = next((title for title in _ID_TITLES if _read_id(record.get(title)) is not None), None)
    others = [title for title, cell in record.items() if title not in _TITLES and _is_text(cell)]
    name_title = next((title for title in (*_NAME_TITLES, *others) if title in record and title != id_title), None)
    name = None if name_title is None or record[name_title] is None else str(record[name_title])
    colour = next((record[title] for title in _COLOUR_TITLES if title in record), None)
    if isinstance(colour, str) and re.fullmatch("[0-9a-fA-F]{6}", colour.strip()):
        colour = "#" + colour.strip()
    for titles in _CHANNEL_TITLES:
        if titles[0] in record:
            colour = [record.get(title) for title in titles]
    if isinstance(colour, list) and _read_colour(colour) is None:
        raise ValueError(f"{colour!r:.60} is no colour")
    return _Entry(name, _read_id(record[id_title]) if id_title else None, _read_colour(colour))


def _read_structure(content: Any, file: Path) -> list[_Entry]:
    if isinstance(content, dict):
        inner = next((content[key] for key in _TABLE_KEYS if isinstance(content.get(key), list | dict)), None)
        if inner is None and file.name.lower() in _SETTINGS:
            return []
        content = content if inner is None else inner
    if isinstance(content, dict):
        return [_join_entries(_read_value(key), _read_value(value)) for key, value in content.items()]
    if not isinstance(content, list):
        raise ValueError("it is no list or mapping")
    return list(map(_read_value, content))


def _read_value(value: Any) -> _Entry:
    if isinstance(value, dict):
        return _read_record({_simplify_title(key): each for key, each in value.items()})
    if (colour := _read_colour(value)) is not None:
        return _Entry(colour=colour)
    if (number := _read_id(value)) is not None:
        return _Entry(id=number)
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.60} is no name, id or colour")
    return _Entry(value)


def _join_entries(key: _Entry, value: _Entry) -> _Entry:
    if key.id is not None and value == _Entry(id=value.id):  # a class that is named by a number
        return _Entry(str(value.id), key.id)
    return _Entry(
        key.name or value.name,
        value.id if key.id is None else key.id,
        value.colour if key.colour is None else key.colour,
    )
