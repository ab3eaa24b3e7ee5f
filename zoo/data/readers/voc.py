"""Pascal VOC XML: in Annotations/ beside JPEGImages/, or beside each image.

The splits are in ImageSets, in lists as PaddleDetection takes them, or else in the names of the folders.
"""

import os
import re
from functools import cache, partial
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.base.progress import progress
from zoo.data import boxes
from zoo.data.annotations import DIFFICULT, PLAIN, Annotation, Box, Size, stated_size
from zoo.data.dataset import Dataset
from zoo.data.evidence import Deferred, Evidence, LazySplits, Source, Strength
from zoo.data.image_names import is_image_name, stem_of
from zoo.data.listing import Folder
from zoo.data.readers.image_lists import find_lists, find_lists_near, peek_line, read_lines
from zoo.data.readers.image_paths import base_name, is_image_path, locate_tail, note_unlisted
from zoo.data.readers.label_files import Key, LabelledImage, drop_derived, note_background, note_orphans, pair_by_name
from zoo.data.readers.xml_files import parse_number, parse_xml
from zoo.data.split_names import SPLITS, WHOLE, split_in

_PADDLE_LINE = re.compile(r"(.+?\.\w+)[\s,;]+(.+\.xml)", re.I)

Pair = tuple[str, str | None]  # an image and its XML file
ByName = dict[str, list[LabelledImage]]  # under the names that ImageSets use; a.jpg and a.png share one


def find(source: Source) -> Evidence | None:
    if source.is_file:
        is_list = source.path.suffix.lower() == ".txt" and _is_paddle_list(source.path)
        return Evidence(Strength.STATED, partial(_read_paddle_lists, source, {WHOLE: source.path})) if is_list else None
    images, orphans = pair_by_name(source.folder, ".xml")
    files = [image.label_file for image in images if image.label_file]
    if not files and not orphans:
        return None
    image_sets = [folder for folder in source.folder.walk() if folder.name.lower() == "imagesets"]
    explained = [*files, *orphans]
    explained += [folder.join(name) for top in image_sets for folder in top.walk() for name in folder.files]
    if not image_sets and (lists := find_lists_near(source.folder, _is_paddle_list)[1]):
        explained += map(str, lists.values())
        return Evidence(Strength.STATED, partial(_read_paddle_lists, source, lists), explained)
    if not files:
        return None
    lists = {} if image_sets else _find_name_lists(source.folder, images)
    explained += map(str, lists.values())
    return Evidence(Strength.STATED, partial(_read_folder, source, images, orphans, lists), explained)


def _is_paddle_list(file: Path) -> bool:
    return bool(_PADDLE_LINE.fullmatch(peek_line(file)))


def _read_paddle_lists(source: Source, lists: dict[str, Path]) -> LazySplits:
    splits: dict[str, list[Pair]] = {}
    for split, file in lists.items():
        lines = read_lines(file)
        if split == "test" and lines and all(map(is_image_path, lines)):
            note(f"{file} has no XML files, so it gives no split.")
            continue
        for line in lines:
            match = _PADDLE_LINE.fullmatch(line)
            if not match:
                raise ZooError(f"{file}: {line!r:.80} is not an image and its XML file. Correct or remove the line.")
            image, xml = (os.path.normpath(locate_tail(file.parent, text)) for text in match.groups())
            splits.setdefault(split, []).append((image, xml))
    note_unlisted(source, (image for pairs in splits.values() for image, _ in pairs))
    return _defer(source, splits)


def _find_name_lists(top: Folder, images: list[LabelledImage]) -> dict[str, Path]:
    """Lists such as train.txt at the top, if they name these images."""
    stems = {stem_of(image.name) for image in images}

    def names_an_image(file: Path) -> bool:
        name = base_name(peek_line(file))
        return (stem_of(name) if is_image_name(name) else name) in stems

    return {split: file for split, file in find_lists(top).items() if names_an_image(file)}


def _read_folder(source: Source, images: list[LabelledImage], orphans: list[str], lists: dict[str, Path]) -> LazySplits:
    note_orphans(source.path, map(os.path.basename, orphans))
    images = drop_derived(source.path, images)
    splits: dict[str, list[LabelledImage]] = {}
    for root, by_name in _group_by_root(source.folder, images, lists).items():
        root_splits = _select_listed(_find_image_sets(source.folder, root) or lists, by_name)
        if not root_splits:
            root_splits = {split_in(root): list(chain.from_iterable(by_name.values()))}
        for split, split_images in root_splits.items():
            splits.setdefault(split, []).extend(split_images)
    listed = set(chain.from_iterable(splits.values()))
    if unlisted := [image.name for image in images if image not in listed]:
        note(f"{source.path}: left out {len(unlisted)} images that no split lists: {abridge(unlisted, 3)}.")
    return _defer(source, {split: [(image.path, image.label_file) for image in splits[split]] for split in splits})


def _defer(source: Source, splits: dict[str, list[Pair]]) -> LazySplits:
    return {
        split: Deferred(partial(_read_split, source, pairs), [image for image, _ in pairs])
        for split, pairs in splits.items()
    }


def _group_by_root(top: Folder, images: list[LabelledImage], lists: dict[str, Path]) -> dict[Key, ByName]:
    """An image's root is the highest folder above it that has lists of splits, such as VOC2007, or else its own."""

    @cache
    def find_root(folders: Key) -> Key:
        for depth in range(len(folders)):
            if lists or _find_image_sets(top, folders[:depth]):
                return folders[:depth]
        return folders

    by_root: dict[Key, ByName] = {}
    for image in images:
        key = image.key
        root = find_root(key[:-1])
        by_root.setdefault(root, {}).setdefault("/".join(key[len(root) :]), []).append(image)
    return by_root


def _find_image_sets(top: Folder, root: Key) -> dict[str, Path]:
    """The file that lists each split."""
    folder: Folder | None = top
    for name in (*root, "ImageSets"):
        folder = folder.child(name) if folder else None
    files: dict[str, Path] = {}
    for place in filter(None, (folder, folder.child("Main") if folder else None)):
        files |= {stem_of(name).lower(): Path(place.join(name)) for name in place.files_ending(".txt")}
    by_split = {SPLITS[name]: file for name, file in sorted(files.items()) if name in SPLITS}
    if "trainval" in files and "train" not in by_split:
        by_split.pop("val", None)  # its images are among those trained on
        return by_split | {"train": files["trainval"]}
    if by_split and "default" in files:  # CVAT's name, which yields to a train.txt
        return {"train": files["default"]} | by_split
    return by_split


def _select_listed(image_sets: dict[str, Path], by_name: ByName) -> dict[str, list[LabelledImage]]:
    """The images that each split's file lists. An empty file gives no split."""

    def to_name(line: str) -> str:
        line = line.replace("\\", "/")
        if line in by_name or not is_image_path(line):
            return line
        parts = stem_of(line).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next(filter(by_name.__contains__, tails), parts[-1])

    splits = {}
    for split, file in image_sets.items():
        names = [to_name(line) for line in read_lines(file)]
        if absent := [name for name in names if name not in by_name]:
            raise ZooError(
                f"{file} lists images that are missing: {abridge(absent, 3)}. Add them, or remove the lines."
            )
        if names:
            splits[split] = [image for name in dict.fromkeys(names) for image in by_name[name]]
    return splits


def _read_split(source: Source, pairs: list[Pair]) -> Dataset:
    note_background(source.path, [os.path.basename(image) for image, xml in pairs if xml is None], "an XML file")
    annotations = [_read_annotation(*pair) for pair in progress(pairs, "reading boxes", len(pairs))]
    return boxes.dataset(str(source.path), annotations, source.options)


def _read_annotation(image: str, xml: str | None) -> Annotation:
    if xml is None:
        return Annotation(image, image)
    root = parse_xml(xml)
    if root.tag != "annotation":
        raise ZooError(f"{xml} is not Pascal VOC: its root is <{root.tag:.40}>, not <annotation>. Move it away.")
    return Annotation(
        xml, image, [_read_box(element, xml) for element in root.findall("object")], _read_size(root, xml)
    )


def _read_box(element: ElementTree.Element, file: str) -> Box:
    name = element.findtext("name", "").strip()
    if not name:
        raise ZooError(f"{file} has an object without a name. Give it one, or remove it.")
    sides = [f"bndbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
    x1, y1, x2, y2 = (parse_number(element.findtext(side), side, file) for side in sides)
    # The corners are the first and the last pixel inside, counted from 1. Tools that count from 0 give a 0.
    if x2 > x1 and y2 > y1:
        x1 = x1 - 1 if x1 >= 1 else x1
        y1 = y1 - 1 if y1 >= 1 else y1
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Box((x1, y1, x2, y2), name, DIFFICULT if is_difficult else PLAIN)


def _read_size(root: ElementTree.Element, file: str) -> Size | None:
    def read_side(name: str) -> float:
        return parse_number(root.findtext(name, "").strip() or "0", name, file)

    return stated_size(read_side("size/width"), read_side("size/height"))
