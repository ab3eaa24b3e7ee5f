"""Lists as PaddleClas and Caffe take them: a line for each image, with its path, a space and its class's number."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import extension_pattern
from zoo.data.labels import numbered, of_name_sets, of_names
from zoo.data.listing import Folder
from zoo.data.readers.image_lists import find_lists, find_lists_near, peek_line, read_lines
from zoo.data.readers.image_paths import ImageIndex, is_image_path, note_unlisted
from zoo.data.readers.label_lists import find_notation
from zoo.data.split_names import WHOLE, split_in, split_named
from zoo.files.text import read_labels

_NAMES_FILE = re.compile(r"(.*[_-])?(labels?|class(es)?)([_-]?(list|names))?\.txt", re.I)
_NO_LABEL = re.compile(r"\.(xml|json|txt)$|[a-z].*(\s+\d+){4}$", re.I)
_SEVERAL_LABELS = re.compile(r"\d+([\s,]+\d+)+")

Pairs = list[tuple[str, str]]  # an image and its label
# From each split's file and pairs, and the files that may name the classes.
Interpret = Callable[[dict[str, Path], dict[str, Pairs], list[Path]], dict[str, Dataset]]


def find(source: Source) -> Evidence | None:
    return _find(source, _of_classes)


def find_label_sets(source: Source) -> Evidence | None:
    return _find(source, _of_label_sets)


def has_several_labels(source: Source) -> bool:
    _, files = _find_files(source)
    try:
        labels = {label for file in files.values() if _has_labels(file) for _, label in _read_pairs(file)}
    except ZooError:  # it is refused when it is read
        return False
    notation = find_notation(labels, expects_lists=False)
    if notation is None or not notation.is_sure:
        return False
    # Boxes are lists of numbers too, but never hold fewer than four, nor only 0 and 1.
    lengths = [len(notation.split(label)) for label in labels]
    return max(lengths) > 1 and (min(lengths) < 4 or notation.has_marks)


def _find(source: Source, interpret: Interpret) -> Evidence | None:
    folder, files = _find_files(source)
    if not files:
        return None
    names_files = [Path(folder.join(name)) for name in folder.files_ending(".txt") if _NAMES_FILE.fullmatch(name)]
    explained = [str(file) for file in files.values()]
    strength = Strength.STATED if source.is_file or len(files) > 1 else Strength.LIKELY
    return Evidence(strength, partial(_read_splits, source, files, names_files, interpret), explained)


def _find_files(source: Source) -> tuple[Folder, dict[str, Path]]:
    if source.is_file:
        return source.folder, {WHOLE: source.path} if is_spaced_list(source.path) else {}
    return find_lists_near(source.folder, _has_labels)


def find_unlabelled(source: Source) -> Evidence | None:
    """Lists that only state the splits of images in class folders, as Food-101's do."""
    index = ImageIndex(source.folder)
    for folder in [] if source.is_file else [source.folder, *source.folder.subfolders]:
        files = find_lists(folder)
        first_line = peek_line(files["train"]) if "train" in files else ""
        if first_line and index.has(first_line) and _starts_in_class_folder(first_line, source.folder):
            explained = [str(file) for file in files.values()]
            return Evidence(Strength.LIKELY, partial(_read_unlabelled, source, files, index), explained)
    return None


def _starts_in_class_folder(line: str, top: Folder) -> bool:
    """A class's folder has others beside it, as that of a detector's images has not."""
    *folder_names, _ = re.split(r"[/\\]", line)
    if not folder_names or split_named(folder_names[-1]):
        return False
    neighbours = ([child.name for child in folder.subfolders if child.images] for folder in top.walk())
    return any(folder_names[-1] in names and len(names) > 1 for names in neighbours)


def _read_unlabelled(source: Source, files: dict[str, Path], index: ImageIndex) -> dict[str, Dataset]:
    splits = {}
    for split, file in files.items():
        if texts := read_lines(file):
            paths = index.resolve(file, texts, [split] * len(texts))
            splits[split] = of_names(str(file), paths, [os.path.basename(os.path.dirname(path)) for path in paths])
    note_unlisted(source, (path for dataset in splits.values() for path in dataset.paths()))
    return splits


def is_spaced_list(file: Path) -> bool:
    """With tabs or commas, a file is a table."""
    return file.suffix.lower() == ".txt" and _has_labels(file) and not re.search(r"[\t,;|]", peek_line(file))


def _has_labels(file: Path) -> bool:
    """PaddleDetection and PaddleSeg list an annotation file in the label's place, and Tiny ImageNet a box after it."""
    pair = _split_line(peek_line(file))
    return pair is not None and not _NO_LABEL.search(pair[1]) and not is_image_path(pair[1])


def _split_line(line: str) -> tuple[str, str] | None:
    """Both the path and the label may hold spaces. Quotes may stand around either, or around both."""
    match = re.fullmatch(rf'"?(.+?{extension_pattern()})"?[\s,;]+(?:"?([^"]+)"?|(.+))', line, re.I)
    return (match[1], match[2] or match[3]) if match else None


def _read_splits(
    source: Source, files: dict[str, Path], names_files: list[Path], interpret: Interpret
) -> dict[str, Dataset]:
    index = ImageIndex(source.folder)
    pairs = {}
    for split, file in files.items():
        if split == "test" and peek_line(file) and not _has_labels(file):
            note(f"{file} has no labels, so it gives no split.")
        elif listed := _read_pairs(file):
            texts, labels = zip(*listed, strict=True)
            paths = index.resolve(file, texts, [split_in([file.name])] * len(texts))
            pairs[split] = list(zip(paths, labels, strict=True))
    note_unlisted(source, (path for listed in pairs.values() for path, _ in listed))
    return interpret(files, pairs, [file for file in names_files if not _has_labels(file)])


def _of_classes(files: dict[str, Path], pairs: dict[str, Pairs], names_files: list[Path]) -> dict[str, Dataset]:
    for split, listed in pairs.items():
        if several := next((label for _, label in listed if _SEVERAL_LABELS.fullmatch(label)), None):
            raise ZooError(
                f"{files[split]}: {several!r:.80} has several numbers, as multi-label data or boxes have. A classifier "
                "takes one class an image. For several, give the task multi_label."
            )
    names = _name_classes([pair for listed in pairs.values() for pair in listed], names_files)
    return {
        split: of_names(str(files[split]), [path for path, _ in listed], [names[label] for _, label in listed])
        for split, listed in pairs.items()
    }


def _of_label_sets(files: dict[str, Path], pairs: dict[str, Pairs], names_files: list[Path]) -> dict[str, Dataset]:
    every_pair = [pair for listed in pairs.values() for pair in listed]
    notation = find_notation({cell for _, cell in every_pair}, expects_lists=True)
    lists = {cell: notation.split(cell) if notation else [cell] for _, cell in every_pair}
    names = _name_classes([(path, label) for path, cell in every_pair for label in lists[cell]], names_files)
    splits = {}
    for split, listed in pairs.items():
        images = defaultdict[str, set[str]](set)
        for path, cell in listed:
            images[path].update(names[label] for label in lists[cell])
        splits[split] = of_name_sets(str(files[split]), images)
    return splits


def _read_pairs(file: Path) -> Pairs:
    pairs = []
    for line in read_lines(file):
        pair = _split_line(line)
        if pair is None and line.startswith("#"):
            continue
        if pair is None:
            raise ZooError(f"{file}: {line!r:.80} is not an image's path and its class. Correct or remove the line.")
        pairs.append(pair)
    return pairs


def _name_classes(pairs: Pairs, names_files: list[Path]) -> dict[str, str]:
    """Numbers get their names from a list of them, or else from the folders, if each class has its own."""
    labels = {label for _, label in pairs}
    if not all(map(str.isdecimal, labels)):
        return {label: label for label in labels}
    if len(names_files) > 1:
        raise ZooError(f"{abridge(names_files)} could each name the classes. Keep one.")
    if names_files:
        return _names_from_file(names_files[0], labels)
    folders = {(label, os.path.basename(os.path.dirname(path))) for path, label in pairs}
    if len(folders) == len(labels) == len({folder for _, folder in folders}) > 1:
        return dict(folders)
    return {label: label for label in labels}


def _names_from_file(file: Path, labels: set[str]) -> dict[str, str]:
    names = read_labels(file)
    by_number = dict(zip(numbered(len(names)), names, strict=True))
    with_numbers = [re.fullmatch(r"(\d+)[\s:,]+(.+)", name) for name in names]
    if all(with_numbers):  # which do not run from 0, or `read_labels` would have taken them off
        by_number = {match[1]: match[2] for match in with_numbers if match}
    if unnamed := sorted(labels - by_number.keys()):
        raise ZooError(f"{file} has no name for the classes {abridge(unnamed)}. Give one a line, from class 0 on.")
    if empty := [name for number, name in by_number.items() if number not in labels]:
        note(f"{file}: these classes are empty, so they are left out: {abridge(empty)}.")
    return by_number
