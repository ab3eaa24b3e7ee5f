"""Which tables of a source hold its labels, and the splits that their rows fall into."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import cast

import numpy as np
from attrs import evolve, frozen

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import Notes, note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import stem_of
from zoo.data.listing import Folder
from zoo.data.readers import class_lists
from zoo.data.readers.csv_rows import LABEL_TITLES, ImageLine, Table, read_table
from zoo.data.readers.image_paths import ImageIndex, note_unlisted
from zoo.data.split_names import SPLITS, WHOLE, split_in, split_named
from zoo.files.text import peek

_EXTENSIONS = (".csv", ".tsv")
_ROBOFLOW_NAMES = ("_classes", "_annotations")
_OF_LABELS = re.compile("label|class|annot|truth|box", re.I)
_OF_ANSWERS = re.compile("submission|predict|result", re.I)
_MOST_TABLES = 20  # a folder with more has one for each image

Interpret = Callable[[Table], dict[str, Dataset]]  # makes splits of a table


@frozen(eq=False)
class TableFile:
    """`split` is what the file's name or folder says. `read` gives the same table each time."""

    path: Path
    split: str
    strength: Strength
    read: Callable[[], Table]


def find_named(source: Source) -> list[TableFile]:
    """The file that the user named; or a folder's train.csv, val.csv and test.csv, and the like of val_labels.csv."""
    index = ImageIndex(source.folder)
    if source.is_file:
        is_table = source.path.suffix.lower() in (*_EXTENSIONS, ".txt") and not class_lists.is_spaced_list(source.path)
        return [_table_file(source, source.path, WHOLE, Strength.STATED, index)] if is_table else []
    stems = {Path(source.folder.join(name)): stem_of(name) for name in source.folder.files_ending(*_EXTENSIONS)}
    splits = {path: SPLITS[stem.lower()] for path, stem in stems.items() if stem.lower() in SPLITS}
    if not splits:
        return []
    files = [_table_file(source, path, split, Strength.STATED, index) for path, split in splits.items()]
    others = _find_in_folder(source, source.folder, index)
    return files + [file for file in others if file.strength == Strength.STATED and file.split not in splits.values()]


def find_others(source: Source) -> list[TableFile]:
    """In a folder without those, the likeliest of the tables that name its images."""
    if source.is_file or any(stem_of(name).lower() in SPLITS for name in source.folder.files_ending(*_EXTENSIONS)):
        return []
    index = ImageIndex(source.folder)
    folders = [folder for folder in source.folder.walk() if len(folder.parts) <= 2]
    files = [file for folder in folders for file in _find_in_folder(source, folder, index)]
    strongest = max((file.strength for file in files), default=None)
    files = [file for file in files if file.strength == strongest]
    of_splits = [file for file in files if file.split != WHOLE]
    return of_splits if any(file.split == "train" for file in of_splits) else files


def find_all(source: Source) -> list[TableFile]:
    return find_named(source) or find_others(source)


def _table_file(source: Source, path: Path, split: str, strength: Strength, index: ImageIndex) -> TableFile:
    return TableFile(path, split, strength, cache(partial(_read_shared, source, path, index)))


def _read_shared(source: Source, path: Path, index: ImageIndex) -> Table:
    """It is parsed once for all readers, and each gets its notes."""
    if path not in source.parsed:
        notes = Notes()
        with notes.collecting():
            source.parsed[path] = read_table(path, index), notes
    table, notes = source.parsed[path]
    for line in notes.lines():
        note(line)
    return cast(Table, table)


def _find_in_folder(source: Source, folder: Folder, index: ImageIndex) -> list[TableFile]:
    names = [name for name in folder.files_ending(*_EXTENSIONS) if not _OF_ANSWERS.search(name)]
    files = []
    for name in names if len(names) <= _MOST_TABLES else ():
        stem = stem_of(name)
        if stem.lower() in SPLITS and not folder.parts:  # `find_named` has it
            continue
        is_named_so = stem.lower() in _ROBOFLOW_NAMES or split_named(stem) is not None
        folder_splits = filter(None, map(split_named, reversed(folder.parts)))
        split = split_named(stem) or split_in([stem, *folder_splits])
        file = _table_file(source, Path(folder.join(name)), split, Strength.STATED, index)
        try:
            table = file.read()
        except ZooError:  # it is some other table, which is noted as unread if it names images
            continue
        if not table.names_known_images():
            continue
        holds_labels = _OF_LABELS.search(stem) or table.find_column(LABEL_TITLES) is not None
        strength = Strength.LIKELY if holds_labels else Strength.WEAK
        files.append(file if is_named_so else evolve(file, strength=strength))
    return files


def evidence(
    source: Source, files: list[TableFile], interpret: Interpret, most: Strength = Strength.STATED
) -> Evidence | None:
    """It is no stronger than `most`."""
    if not files:
        return None
    strength = min(most, max(file.strength for file in files))
    return Evidence(strength, lambda: _read_splits(source, files, interpret), [str(file.path) for file in files])


def _read_splits(source: Source, files: list[TableFile], interpret: Interpret) -> dict[str, Dataset]:
    splits: dict[str, Dataset] = {}
    for file in files:
        if file.split == "test" and len(files) > 1 and _lacks_labels(file, files):
            note(f"{file.path} has no labels, so it gives no split.")
            continue
        table = evolve(file.read(), split=file.split, is_named=source.is_file)
        for split, dataset in interpret(table).items():
            if split in splits and not _are_alike(splits[split], dataset):
                tables = abridge([splits[split].origin, file.path])
                raise ZooError(f"two tables hold the same split of {source.path}: {tables}. Name one, or keep one.")
            splits.setdefault(split, dataset)
    note_unlisted(source, (path for dataset in splits.values() for path in dataset.paths()))
    return splits


def _are_alike(first: Dataset, second: Dataset) -> bool:
    """Whether two tables are forms of the same one."""
    are_same_images = first.classes == second.classes and list(first.paths()) == list(second.paths())
    return are_same_images and all(map(np.array_equal, first.targets(), second.targets()))


def _lacks_labels(test: TableFile, files: list[TableFile]) -> bool:
    """As a competition's test table does."""
    try:
        table = test.read()
    except ZooError:
        return not re.search(r"[,;\t|]", peek(test.path))
    if not table.other_columns():
        return True
    labelled = next(file for file in files if file is not test).read()
    lost_its_labels = table.find_column(LABEL_TITLES) is None and labelled.find_column(LABEL_TITLES) is not None
    return lost_its_labels and bool(table.titles) and set(table.titles) < set(labelled.titles)


def by_split(lines: list[ImageLine]) -> dict[str, list[ImageLine]]:
    splits = defaultdict(list)
    for line in lines:
        splits[line.split].append(line)
    return dict(splits)
