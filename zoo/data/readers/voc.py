"""Pascal VOC XML: in Annotations/ beside JPEGImages/, or beside each image. ImageSets or folders give the splits."""

import codecs
import logging
import re
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

from zoo.base.errors import ZooError, abridge, reason
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import is_image_name, walk, walk_images
from zoo.data.splits import SPLITS, Found, listed_lines, split_in
from zoo.files.text import read_text

log = logging.getLogger(__name__)

Pair = tuple[Path, Path | None]  # an image and its XML file
_CONTAINERS = ("annotations", "jpegimages", "images", "labels")
_MASKS = re.compile("segmentation|mask", re.I)


def read(path: Path) -> Found:
    if not path.is_dir():
        return {}
    files = {_key(file, path): file for file in walk(path, lambda name: name.lower().endswith(".xml"))}
    images = [(_key(image, path), image) for image in walk_images(path)] if files else []
    if not (places := {image.parent for key, image in images if key in files}):
        return {}
    if orphans := sorted(files[key].name for key in files.keys() - dict(images).keys()):
        log.warning("%s: no image has the name of %s, so they are left out.", path, abridge(orphans, 3))
    lists_in = cache(lambda folders: _lists(path.joinpath(*folders)))
    by_root: dict[tuple[str, ...], dict[str, list[Pair]]] = {}
    for key, image in images:
        if image.parent in places or not _MASKS.search(str(image.parent.relative_to(path))):
            depth = next((depth for depth in range(len(key)) if lists_in(key[:depth])), len(key) - 1)
            by_root.setdefault(key[:depth], {}).setdefault("/".join(key[depth:]), []).append((image, files.get(key)))
    splits: dict[str, list[Pair]] = {}
    for root, pairs in by_root.items():
        whole = [pair for each in pairs.values() for pair in each]
        for split, listed in (_listed(lists_in(root), pairs) or {split_in(root): whole}).items():
            splits.setdefault(split, []).extend(listed)
    return {split: partial(_dataset, str(path), listed) for split, listed in splits.items()}


def _key(file: Path, root: Path) -> tuple[str, ...]:
    """What an image and its XML file have in common."""
    return *(part for part in file.relative_to(root).parts[:-1] if part.lower() not in _CONTAINERS), file.stem


def _lists(root: Path) -> dict[str, Path]:
    """The file that lists each split."""
    if not (root / "ImageSets").is_dir():
        return {}
    lists = {
        file.stem.lower(): file for pattern in ("*.txt", "Main/*.txt") for file in root.glob(f"ImageSets/{pattern}")
    }
    chosen = {SPLITS[name]: file for name, file in sorted(lists.items()) if name in SPLITS}
    if "trainval" in lists and "train" not in chosen:
        return {split: file for split, file in chosen.items() if split != "val"} | {"train": lists["trainval"]}
    return ({"train": lists["default"]} if chosen and "default" in lists else {}) | chosen  # CVAT's name


def _listed(lists: dict[str, Path], pairs: dict[str, list[Pair]]) -> dict[str, list[Pair]]:
    found = {}
    for split, file in lists.items():
        lines = [line.replace("\\", "/") for line in listed_lines(file)]
        names = [Path(line).stem if is_image_name(line) and line not in pairs else line for line in lines]
        if absent := [name for name in names if name not in pairs]:
            raise ZooError(
                f"{file} lists images that are missing: {abridge(absent, 3)}. Add them, or remove the lines."
            )
        found[split] = [pair for name in dict.fromkeys(names) for pair in pairs[name]]
    return {split: listed for split, listed in found.items() if listed}


def _dataset(origin: str, pairs: list[Pair]) -> Dataset:
    if bare := [image.name for image, file in pairs if file is None]:
        log.warning("%s: images without an XML file count as background: %s.", origin, abridge(bare, 3))
    annotations = (_annotation(image, file) if file else Annotation(str(image), image) for image, file in pairs)
    return boxes.dataset(origin, annotations, len(pairs))


def _annotation(image: Path, file: Path) -> Annotation:
    root, found = _parse(file), []
    for each in root.findall("object"):
        name = (each.findtext("name") or "").strip()
        if not name:
            raise ZooError(f"{file} has an object without a name. Give it one, or remove it.")
        x1, y1, x2, y2 = (_number(each, f"bndbox/{side}", file) for side in ("xmin", "ymin", "xmax", "ymax"))
        # The corners are the first and the last pixel inside, counted from 1. Tools that count from 0 give a 0.
        corners = (x1 - (x1 >= 1), y1 - (y1 >= 1), x2, y2) if x2 > x1 and y2 > y1 else (x1, y1, x2, y2)
        difficult = (each.findtext("difficult") or "").strip().lower() in ("1", "true")
        found.append(Box(corners, name, boxes.DIFFICULT if difficult else boxes.PLAIN))
    told = [
        root.findtext(f"size/{side}", "").strip() and _number(root, f"size/{side}", file)
        for side in ("width", "height")
    ]
    width, height = (float(side or 0) for side in told)
    return Annotation(str(file), image, found, (width, height) if min(width, height) > 1 else None)


def _parse(file: Path) -> ElementTree.Element:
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
    with file.open("rb") as stream, suppress(LookupError):
        if declared := re.match(rb"<\?xml[^>]*encoding=.(?!(?i:utf))([\w-]+)", stream.read(200)):
            return codecs.lookup(declared[1].decode()).name
    return None


def _number(element: ElementTree.Element, name: str, file: Path) -> float:
    text = element.findtext(name, "")
    try:
        return float(text)
    except ValueError:
        raise ZooError(f"{file}: {name} is {text!r:.40}. Write a number such as 12 or 12.5.") from None
