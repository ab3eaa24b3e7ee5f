"""Pascal VOC XML: in Annotations/ beside JPEGImages/, or beside each image. ImageSets or folders give the splits."""

import codecs
import re
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from attrs import frozen

from zoo.base.errors import ZooError, abridge, reason
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import is_image_name, walk, walk_images
from zoo.data.readers.label_files import warn_of_background, warn_of_orphans
from zoo.data.splits import SPLITS, LazySplits, read_image_list, split_in
from zoo.files.text import read_text

_CONTAINERS = ("annotations", "jpegimages", "images", "labels")
_MASKS = re.compile("segmentation|mask", re.I)

# What an image and its XML file have in common: their folders, less the _CONTAINERS, and their stem.
Key = tuple[str, ...]


@frozen
class _LabelledImage:
    key: Key
    image: Path
    xml: Path | None


ByName = dict[str, list[_LabelledImage]]  # under the names that ImageSets use; a.jpg and a.png share one


def read(path: Path) -> LazySplits:
    if not path.is_dir():
        return {}
    splits: dict[str, list[_LabelledImage]] = {}
    for root, by_name in _group_by_root(path, _pair_files(path)).items():
        root_splits = _select_listed(_find_image_sets(path.joinpath(*root)), by_name)
        if not root_splits:
            root_splits = {split_in(root): list(chain.from_iterable(by_name.values()))}
        for split, images in root_splits.items():
            splits.setdefault(split, []).extend(images)
    return {split: partial(_read_split, str(path), images) for split, images in splits.items()}


def _pair_files(path: Path) -> list[_LabelledImage]:
    """The images under a folder, less segmentation masks, with their XML files. Empty if no image has one."""
    xml_files = {_key(file, path): file for file in walk(path, lambda name: name.lower().endswith(".xml"))}
    if not xml_files:
        return []
    pairs = []
    for image in walk_images(path):
        key = _key(image, path)
        pairs.append(_LabelledImage(key, image, xml_files.get(key)))
    labelled_folders = {pair.image.parent for pair in pairs if pair.xml}
    if not labelled_folders:
        return []
    image_keys = {pair.key for pair in pairs}
    warn_of_orphans(str(path), [file.name for key, file in xml_files.items() if key not in image_keys])

    def holds_masks(folder: Path) -> bool:
        return folder not in labelled_folders and bool(_MASKS.search(str(folder.relative_to(path))))

    return [pair for pair in pairs if not holds_masks(pair.image.parent)]


def _key(file: Path, root: Path) -> Key:
    folders = file.relative_to(root).parent.parts
    return *(folder for folder in folders if folder.lower() not in _CONTAINERS), file.stem


def _group_by_root(path: Path, pairs: list[_LabelledImage]) -> dict[Key, ByName]:
    """An image's root is the highest folder above it that has ImageSets, such as VOC2007, or else its own."""

    @cache
    def find_root(folders: Key) -> Key:
        for depth in range(len(folders)):
            if _find_image_sets(path.joinpath(*folders[:depth])):
                return folders[:depth]
        return folders

    by_root: dict[Key, ByName] = {}
    for pair in pairs:
        root = find_root(pair.key[:-1])
        name = "/".join(pair.key[len(root) :])
        by_root.setdefault(root, {}).setdefault(name, []).append(pair)
    return by_root


def _find_image_sets(root: Path) -> dict[str, Path]:
    """The file that lists each split."""
    folder = root / "ImageSets"
    if not folder.is_dir():
        return {}
    files = {file.stem.lower(): file for file in [*folder.glob("*.txt"), *folder.glob("Main/*.txt")]}
    by_split = {SPLITS[name]: file for name, file in sorted(files.items()) if name in SPLITS}
    if "trainval" in files and "train" not in by_split:
        by_split.pop("val", None)  # its images are among those trained on
        return by_split | {"train": files["trainval"]}
    if by_split and "default" in files:  # CVAT's name, which yields to a train.txt
        return {"train": files["default"]} | by_split
    return by_split


def _select_listed(image_sets: dict[str, Path], by_name: ByName) -> dict[str, list[_LabelledImage]]:
    """The images that each split's file lists. An empty file gives no split."""

    def to_name(line: str) -> str:
        line = line.replace("\\", "/")
        return Path(line).stem if is_image_name(line) and line not in by_name else line

    splits = {}
    for split, file in image_sets.items():
        names = [to_name(line) for line in read_image_list(file)]
        if absent := [name for name in names if name not in by_name]:
            raise ZooError(
                f"{file} lists images that are missing: {abridge(absent, 3)}. Add them, or remove the lines."
            )
        if names:
            splits[split] = [pair for name in dict.fromkeys(names) for pair in by_name[name]]
    return splits


def _read_split(origin: str, pairs: list[_LabelledImage]) -> Dataset:
    warn_of_background(origin, [pair.image.name for pair in pairs if pair.xml is None], "an XML file")
    return boxes.dataset(origin, map(_read_annotation, pairs), len(pairs))


def _read_annotation(pair: _LabelledImage) -> Annotation:
    if pair.xml is None:
        return Annotation(str(pair.image), pair.image)
    root = _parse_xml(pair.xml)
    objects = [_read_box(element, pair.xml) for element in root.findall("object")]
    return Annotation(str(pair.xml), pair.image, objects, _labelled_size(root, pair.xml))


def _read_box(element: ElementTree.Element, file: Path) -> Box:
    name = element.findtext("name", "").strip()
    if not name:
        raise ZooError(f"{file} has an object without a name. Give it one, or remove it.")
    x1, y1, x2, y2 = (_read_number(element, f"bndbox/{side}", file) for side in ("xmin", "ymin", "xmax", "ymax"))
    # The corners are the first and the last pixel inside, counted from 1. Tools that count from 0 give a 0.
    if x2 > x1 and y2 > y1:
        x1 = x1 - 1 if x1 >= 1 else x1
        y1 = y1 - 1 if y1 >= 1 else y1
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Box((x1, y1, x2, y2), name, boxes.DIFFICULT if is_difficult else boxes.PLAIN)


def _labelled_size(root: ElementTree.Element, file: Path) -> tuple[float, float] | None:
    def read_side(name: str) -> float:
        return _read_number(root, name, file) if root.findtext(name, "").strip() else 0.0

    width = read_side("size/width")
    height = read_side("size/height")
    return (width, height) if min(width, height) > 1 else None


def _parse_xml(file: Path) -> ElementTree.Element:
    """The root, with every tag in lower case and without its namespace."""
    text = read_text(file, encoding=_declared_encoding(file))
    if "<!ENTITY" in text:
        raise ZooError(f"{file} declares XML entities, which we do not expand. Remove its DOCTYPE.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ZooError(f"{file} is not sound XML: {reason(error)}. Correct it.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ZooError(f"{file} is not Pascal VOC: its root is <{root.tag:.40}>, not <annotation>. Move it away.")
    return root


def _declared_encoding(file: Path) -> str | None:
    """The encoding in the XML declaration, if Python knows it and it is no UTF, which `read_text` tells itself."""
    with file.open("rb") as stream, suppress(LookupError):
        if declared := re.match(rb"<\?xml[^>]*encoding=.(?!(?i:utf))([\w-]+)", stream.read(200)):
            return codecs.lookup(declared[1].decode()).name
    return None


def _read_number(element: ElementTree.Element, name: str, file: Path) -> float:
    text = element.findtext(name, "")
    try:
        return float(text)
    except ValueError:
        raise ZooError(f"{file}: {name} is {text!r:.40}. Write a number such as 12 or 12.5.") from None
