"""YOLO text: a line `class x y width height` for each box, in labels/ beside images/, or beside each image.

The splits are in data.yaml or Darknet's .data file, in lists such as train.txt, or else in the names of the folders.
"""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from zoo.base import limits
from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data import boxes
from zoo.data.annotations import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.evidence import Deferred, Evidence, LazySplits, Source, Strength
from zoo.data.image_names import stem_of
from zoo.data.labels import numbered
from zoo.data.listing import Folder
from zoo.data.readers import image_lists, yolo_lines, yolo_settings
from zoo.data.readers.image_paths import is_image_path, locate_tail
from zoo.data.readers.label_files import LabelledImage, drop_derived, note_background, note_orphans
from zoo.data.readers.yolo_settings import Names, Settings
from zoo.data.split_names import SPLITS, split_in
from zoo.files.text import peek

_SAMPLED_FILES = 20


class _Folders:
    """Each folder listed once, by its absolute path. Lists and data.yaml may lead outside the source."""

    def __init__(self, top: Folder) -> None:
        self._by_path = {os.path.abspath(folder.path): folder for folder in top.walk()}
        self._label_files: dict[str, dict[str, str]] = {}

    def at(self, path: Path | str) -> Folder:
        path = os.path.abspath(path)
        return self._by_path.get(path) or self._by_path.setdefault(path, Folder(path))

    def label_files(self, image_folder: str) -> dict[str, str]:
        if image_folder not in self._label_files:
            self._label_files[image_folder] = self._list_label_files(Path(os.path.abspath(image_folder)))
        return self._label_files[image_folder]

    def label_file(self, image: str) -> str | None:
        folder, name = os.path.split(image)
        return self.label_files(folder).get(stem_of(name))

    def has_pairs(self, folder: Folder) -> bool:
        stems = self.label_files(folder.path).keys()
        return bool(stems) and not stems.isdisjoint(map(stem_of, folder.images))

    def _list_label_files(self, images: Path) -> dict[str, str]:
        """By stem. With labels/ in the place of an images/ in the path, the innermost first; or else beside them."""
        parts = images.parts
        places = [images]
        for index, part in enumerate(parts):
            if part.lower() in ("images", "jpegimages"):
                places += [Path(*parts[:index], name, *parts[index + 1 :]) for name in ("LABELS", "Labels", "labels")]
        files: dict[str, str] = {}
        for folder in map(self.at, filter(os.path.isdir, places)):
            files |= {stem_of(name): folder.join(name) for name in folder.files_ending(".txt")}
        return files


class Split(NamedTuple):
    """The images of one split, each with its label file if it has one; and the lines and class names of those files."""

    pairs: list[tuple[str, str | None]]
    lines: dict[str, list[yolo_lines.Line]]
    settings: Settings
    names_for: Callable[[str], Names]  # a folder of label files


Interpret = Callable[[Source, Split], Dataset]


def find(source: Source) -> Evidence | None:
    return find_for(source, _of_boxes)


def find_for(source: Source, interpret: Interpret) -> Evidence | None:
    if source.is_file and source.path.suffix.lower() not in yolo_settings.EXTENSIONS:
        return None
    folders = _Folders(source.folder)
    if not source.is_file and not any(map(folders.has_pairs, source.folder.walk())):
        return None
    images = _find_images(source.folder, folders)
    files = [image.label_file for image in images if image.label_file]
    if not files and not source.is_file:
        return None
    starts = [start for file in files[:_SAMPLED_FILES] if (start := peek(file).strip())]
    are_captions = bool(starts) and not any(re.match(r"[\d#]", start) for start in starts)
    strength = Strength.WEAK if are_captions else Strength.STATED
    explained = [*files, *_own_text_files(source.folder)]
    return Evidence(strength, partial(_read_splits, source, folders, images, interpret), explained)


def _own_text_files(top: Folder) -> list[str]:
    """Lists of images and of names, and label files without an image, which get notes of their own."""
    folders = [folder for folder in top.walk() if len(folder.parts) <= 1 or "labels" in map(str.lower, folder.parts)]
    return [folder.join(name) for folder in folders for name in folder.files_ending(".txt")]


def _find_images(top: Folder, folders: _Folders) -> list[LabelledImage]:
    """Those in a folder called images, or else all."""
    with_images = [folder for folder in top.walk() if folder.images]
    with_images = [folder for folder in with_images if "images" in map(str.lower, folder.parts)] or with_images
    return [
        LabelledImage(folder, name, folders.label_file(folder.join(name)))
        for folder in with_images
        for name in folder.images
    ]


def _read_splits(source: Source, folders: _Folders, images: list[LabelledImage], interpret: Interpret) -> LazySplits:
    top = source.folder
    around = [folders.at(path) for path in _enclosing_folders(Path(os.path.abspath(top.path)))]
    inner = _inner_top(top, images)
    if source.is_file:
        settings = yolo_settings.read_settings(source.path)
    else:
        settings = yolo_settings.find_settings([top, *around, *inner])
    # Settings above the folder are those of a whole data set, of which the user named a part.
    is_above = settings.file is not None and folders.at(settings.file.parent) in around
    places = {} if is_above else settings.places
    splits = _list_places(places or _find_lists([top, *inner]), folders)
    if splits:
        _note_unlisted(source, images, splits)
    else:
        for image in drop_derived(source.path, images):
            splits.setdefault(split_in(image.folder.parts), []).append(image.path)

    @cache
    def names_for(label_folder: str) -> Names:
        """labelImg keeps a list in each folder, and the order of each is its own."""
        folder = folders.at(label_folder)
        nearby = [folder, top, *around, *filter(None, [top.child("labels")]), *folder.lineage()]
        return settings.names or yolo_settings.find_names(nearby)

    def read(paths: list[str]) -> Dataset:
        return interpret(source, _read_split(source, folders, paths, settings, names_for))

    return {split: Deferred(partial(read, paths), paths) for split, paths in splits.items() if paths}


def _enclosing_folders(root: Path) -> list[Path]:
    """Where a data set may have its top, if the user named only a part of it, such as images/val."""

    def is_part(folder: Path) -> bool:
        return folder.name.lower() == "images" or folder.name.lower().rstrip("0123456789") in SPLITS

    return [folder.parent for folder in (root, root.parent) if is_part(folder)]


def _inner_top(top: Folder, images: list[LabelledImage]) -> list[Folder]:
    """Where a data set has its top, if the user named the folder around it, as that around Darknet's data/."""
    holders = {image.folder.parts[:1] for image in images if image.label_file}
    return [folder for folder in top.subfolders if holders == {(folder.name,)} and folder.subfolders]


def _find_lists(tops: list[Folder]) -> dict[str, list[Path]]:
    lists = next(filter(None, map(image_lists.find_lists, tops)), {})
    return {split: [file] for split, file in lists.items()}


def _list_places(places: dict[str, list[Path]], folders: _Folders) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for split, split_places in places.items():
        for place in split_places:
            paths = _list_folder(folders.at(place), folders) if place.is_dir() else _read_listed_images(place)
            splits.setdefault(split, []).extend(paths)
    return splits


def _list_folder(top: Folder, folders: _Folders) -> list[str]:
    named = [(folder, name) for folder in top.walk() for name in folder.images]
    images = [LabelledImage(folder, name, folders.label_file(folder.join(name))) for folder, name in named]
    return [image.path for image in drop_derived(top.path, images)]


def _read_listed_images(file: Path) -> list[str]:
    lines = image_lists.read_lines(file)
    for line in lines:
        if not is_image_path(line):
            raise ZooError(f"{file}: {line!r:.80} is not the path of an image. Correct or remove the line.")
    return [str(Path(locate_tail(file.parent, line))) for line in lines]


def _note_unlisted(source: Source, images: list[LabelledImage], splits: dict[str, list[str]]) -> None:
    listed = {os.path.abspath(path) for paths in splits.values() for path in paths}
    unlisted = [image.path for image in images if image.label_file and os.path.abspath(image.path) not in listed]
    if unlisted and not source.is_file:
        note(f"{source.path}: left out {len(unlisted)} labelled images that no split lists: {abridge(unlisted, 3)}.")


def _read_split(
    source: Source, folders: _Folders, images: list[str], settings: Settings, names_for: Callable[[str], Names]
) -> Split:
    origin = str(source.path)
    pairs = [(image, folders.label_file(image)) for image in images]
    note_background(origin, [os.path.basename(image) for image, file in pairs if file is None], "a label file")
    folder_pairs = {(os.path.dirname(image), os.path.dirname(file)) for image, file in pairs if file}
    note_orphans(origin, [name for paths in folder_pairs for name in _find_orphans(*map(folders.at, paths))])

    files = [file for _, file in pairs if file]
    lines = {file: yolo_lines.read_lines(file) for file in progress(files, "reading labels", len(files))}
    return Split(pairs, lines, settings, names_for)


def _of_boxes(source: Source, split: Split) -> Dataset:
    origin = str(source.path)
    pairs, lines, settings, names_for = split
    files = [file for _, file in pairs if file]
    long_lines = source.options.box_answer("long_lines") or ("box" if settings.has_poses else None)
    long_lines = long_lines or yolo_lines.decide_long_lines(origin, [line for file in files for line in lines[file]])
    in_pixels = source.options.box_answer("unit") == "pixels"

    def annotate(image: str, file: str | None) -> Annotation:
        if file is None:
            return Annotation(image, image)
        names = names_for(os.path.dirname(file))
        file_boxes = [
            Box(yolo_lines.to_corners(line, long_lines, in_pixels), name_class(line, names)) for line in lines[file]
        ]
        return Annotation(file, image, file_boxes, in_fractions=True)

    annotations = [annotate(*pair) for pair in pairs]
    return boxes.dataset(origin, annotations, source.options, join_classes(origin, split))


def join_classes(origin: str, split: Split) -> Names:
    """To be called once `name_class` has passed every line."""
    name_lists = list(map(split.names_for, dict.fromkeys(map(os.path.dirname, split.lines))))
    if any(name_lists) and not all(name_lists):
        raise ZooError(f"only some label folders of {origin} have class names. Put one classes.txt at its top.")
    if any(name_lists):
        return tuple(name for names in name_lists for name in names)
    numbers = (int(line.class_number) for lines in split.lines.values() for line in lines)
    return numbered(1 + max(numbers, default=-1))


def _find_orphans(image_folder: Folder, label_folder: Folder) -> list[str]:
    """Label files without an image. Beside the images, any other text file may lie."""
    if label_folder is image_folder or not os.path.isdir(image_folder.path):
        return []
    stems = {"classes", *map(stem_of, image_folder.files)}
    return [name for name in label_folder.files_ending(".txt") if stem_of(name) not in stems]


def name_class(line: yolo_lines.Line, names: Names) -> str:
    count = len(names) or limits.NUMBERED_CLASSES
    number = line.class_number
    if not number.is_integer() or not 0 <= number < count:
        raise ZooError(f"{line.where} has the class {number:g}, and they run from 0 to {count - 1}. Correct it.")
    return names[int(number)] if names else str(int(number))
