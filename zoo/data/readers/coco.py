"""COCO JSON: a file, or a folder with such files in annotations/, in the folders of splits, or at its top."""

import json
import logging
from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import Any

from zoo.base import limits
from zoo.base.errors import ZooError, abridge
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import subfolders
from zoo.data.readers.image_paths import locate
from zoo.data.splits import WHOLE, LazySplits, split_in
from zoo.files import untrusted
from zoo.files.text import read_text

log = logging.getLogger(__name__)

_SNIFF_BYTES = 2**16
_NOT_BOXES = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")
_SAMPLED_IMAGES = 20  # about so many are looked for in each folder

ById = dict[str, dict[str, Any]]  # the file's images, or its categories


def read(path: Path) -> LazySplits:
    if path.is_file():
        return {WHOLE: partial(_read_split, path)} if path.suffix.lower() == ".json" else {}
    by_split: dict[str, list[Path]] = {}
    for folder in (path, *subfolders(path)):
        for file in filter(_is_coco, sorted(folder.iterdir())):
            split = split_in(reversed(file.relative_to(path).parts))
            by_split.setdefault(split, []).append(file)
    if "train" in by_split and WHOLE in by_split:  # likely the file that the others were split from
        left_out = by_split.pop(WHOLE)
        log.warning("%s names no split, so it is left out.", abridge(left_out))
    for files in by_split.values():
        if len(files) > 1:
            raise ZooError(f"{path} has several COCO files for one split: {abridge(files)}. Name one, or keep one.")
    return {split: partial(_read_split, file) for split, (file,) in by_split.items()}


def _is_coco(file: Path) -> bool:
    if file.suffix.lower() != ".json" or file.name.startswith((".", *_NOT_BOXES)) or not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(_SNIFF_BYTES).replace(b"\0", b"")  # UTF-16 too
    if b'"images"' in start or b'"annotations"' in start:
        return True
    # A long list of categories may come first. A small file with nothing else is some tool's notes.
    return b'"categories"' in start and file.stat().st_size > _SNIFF_BYTES


def _read_split(file: Path) -> Dataset:
    with untrusted.reading(file, "COCO JSON with images, annotations and categories"):
        content = json.loads(read_text(file, limits.COCO_BYTES))
        images = _index_by_id(content["images"], "images", file)
        categories = _index_by_id(content["categories"], "categories", file)
        if not images:
            raise ZooError(f"{file} lists no images. Check the path.")
        names = _category_names(categories, file)
        boxes_by_image = _read_boxes(content["annotations"], images, names, file)
        paths = _find_images(file, [image["file_name"] for image in images.values()])
        annotations = [
            Annotation(f"{file}, {path.name}", path, boxes_by_image[image_id], _labelled_size(image))
            for (image_id, image), path in zip(images.items(), paths, strict=True)
        ]
        non_classes = _unused_supercategories(categories, annotations)
    classes = [name for name in names.values() if name not in non_classes]
    return boxes.dataset(str(file), annotations, len(annotations), classes)


def _normalize_id(value: object) -> str:
    """Tools write one id as 7, 7.0 or "7"."""
    return str(value).removesuffix(".0")


def _index_by_id(items: list[dict[str, Any]], kind: str, file: Path) -> ById:
    by_id = {_normalize_id(item["id"]): item for item in items}
    if len(by_id) < len(items):
        raise ZooError(f"{file}: two of its {kind} have one id. Give each its own.")
    return by_id


def _category_names(categories: ById, file: Path) -> dict[str, str]:
    """By id, in the order of the classes: numbers by their value, and other ids by their length first."""
    names = {}
    for category_id in sorted(categories, key=lambda category_id: category_id.zfill(20)):
        name = categories[category_id]["name"]
        if name is None or not str(name).strip():
            raise ZooError(f"{file}: the category {category_id:.40} has no name. Give it one.")
        names[category_id] = str(name).strip()
    return names


def _read_boxes(records: list[dict[str, Any]], images: ById, names: dict[str, str], file: Path) -> dict[str, list[Box]]:
    by_image: dict[str, list[Box]] = {image_id: [] for image_id in images}
    for record in records:
        image_id = _known_id(record, "image_id", images, file)
        category_id = _known_id(record, "category_id", names, file)
        try:
            x, y, width, height = map(float, record["bbox"])
        except (TypeError, ValueError):
            raise ZooError(f"{file}: the bbox {record['bbox']!r:.60} is not four numbers. Correct it.") from None
        kind = boxes.CROWD if int(record.get("iscrowd") or 0) else boxes.PLAIN
        by_image[image_id].append(Box((x, y, x + width, y + height), names[category_id], kind))
    return by_image


def _known_id(record: dict[str, Any], key: str, known: Container[str], file: Path) -> str:
    normalized = _normalize_id(record[key])
    if normalized not in known:
        raise ZooError(f"{file}: an annotation has the unknown {key} {record[key]!r:.40}. Correct it.")
    return normalized


def _unused_supercategories(categories: ById, annotations: list[Annotation]) -> set[str | None]:
    """Roboflow lists a supercategory as a category too, with no boxes."""
    supercategories = {
        category.get("supercategory")
        for category in categories.values()
        if category.get("supercategory") != category["name"]
    }
    used = {box.label for annotation in annotations for box in annotation.boxes}
    return supercategories - used


def _labelled_size(image: dict[str, Any]) -> tuple[float, float] | None:
    width = float(image.get("width") or 0)
    height = float(image.get("height") or 0)
    return (width, height) if min(width, height) > 1 else None


def _find_images(file: Path, names: list[str]) -> list[Path]:
    """The file does not say where its images are, so the usual places are tried, those of its own split first."""
    split = split_in([file.name, file.absolute().parent.name])
    nearby = _nearby_folders(file, split)
    of_split = [folder for folder in nearby if _names_split([folder.name, folder.parent.name], split)]
    base_names = [name.replace("\\", "/").rpartition("/")[2] for name in names]
    for folders in (of_split, nearby):
        for spellings in (names, base_names):
            if folder := _likeliest_folder(folders, spellings):
                return [Path(locate(folder, name)) for name in spellings]
    raise ZooError(f"cannot find the images of {file}, such as {names[0]!r:.80}. Put them beside it, or in images/.")


def _nearby_folders(file: Path, split: str) -> list[Path]:
    """The file's folder, the one above, and those in them; then those inside an images/ or a folder of this split."""
    home = file.absolute().parent
    folders = [home, *subfolders(home), home.parent, *subfolders(home.parent)]
    deeper = []
    for folder in folders:
        if folder.name == "images" or _names_split([folder.name], split):
            deeper += subfolders(folder)
    return folders + deeper


def _names_split(names: list[str], split: str) -> bool:
    return split != WHOLE and split_in(names) == split


def _likeliest_folder(folders: list[Path], names: list[str]) -> Path | None:
    """The first that holds the most of a sample of these images. None if none holds any."""
    sample = names[:: max(1, len(names) // _SAMPLED_IMAGES)]
    hits = [sum(Path(locate(folder, name)).is_file() for name in sample) for folder in folders]
    return folders[hits.index(max(hits))] if any(hits) else None
