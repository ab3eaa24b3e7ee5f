"""COCO JSON: a file, or a folder with such files in annotations/, in the folders of splits, or at its top."""

import json
import os
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data import boxes
from zoo.data.annotations import CROWD, PLAIN, Annotation, Box, stated_size
from zoo.data.box_frames import Placed, place_boxes
from zoo.data.coco_terms import CocoImage, CocoTerms, Id
from zoo.data.dataset import Dataset
from zoo.data.evidence import Deferred, Evidence, LazySplits, Source, Strength
from zoo.data.labels import tidy_name
from zoo.data.listing import Folder
from zoo.data.options import ReadOptions
from zoo.data.readers.image_paths import find_near
from zoo.data.split_names import WHOLE, is_rare_name, split_in
from zoo.files import untrusted
from zoo.files.text import PEEK_BYTES, peek, read_text

_NOT_BOXES = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")
KIND_OF_FILE = "COCO JSON with images, annotations and categories"
_ROUNDING = 1e-4  # as a share of the picture

ById = dict[str, dict[str, Any]]  # the file's images, or its categories


class Files(NamedTuple):
    by_split: dict[str, list[Path]]
    explained: list[str]


class Content(NamedTuple):
    images: ById
    categories: ById
    names: dict[str, str]  # of the categories, by id, in the order of the classes
    records: list[dict[str, Any]]  # the annotations

    def identify(self, record: dict[str, Any], file: Path) -> tuple[str, str]:
        """The id of an annotation's image, and the name of its category."""
        image_id = _known_id(record, "image_id", self.images, file)
        return image_id, self.names[_known_id(record, "category_id", self.names, file)]

    def find_images(self, file: Path) -> list[str]:
        split = split_in([file.name, file.absolute().parent.name])
        return find_near(file, [image["file_name"] for image in self.images.values()], split)

    def classes(self, used: set[str]) -> list[str]:
        """Roboflow lists a supercategory as a category too, with no annotations."""
        supercategories = {
            category.get("supercategory")
            for category in self.categories.values()
            if category.get("supercategory") != category["name"]
        }
        return [name for name in self.names.values() if name in used or name not in supercategories]


def find(source: Source) -> Evidence | None:
    files = find_files(source)
    if files is None:
        return None
    return Evidence(Strength.STATED, partial(defer_splits, source, files, _read_split), files.explained)


def find_files(source: Source) -> Files | None:
    if source.is_file:
        is_own = source.path.suffix.lower() == ".json" and not _is_another_tools(peek(source.path))
        return Files({WHOLE: [source.path]}, []) if is_own else None
    near = [source.folder, *source.folder.subfolders]
    return _find_in(near) or _find_in([inner for folder in near[1:] for inner in folder.subfolders])


def _find_in(folders: list[Folder]) -> Files | None:
    by_split: dict[str, list[Path]] = {}
    explained = []
    for folder in folders:
        for name in folder.files_ending(".json"):
            file = Path(folder.join(name))
            if name.startswith(_NOT_BOXES):
                explained.append(str(file))
            elif _is_coco(file):
                explained.append(str(file))
                by_split.setdefault(split_in([name, *reversed(folder.parts)]), []).append(file)
    return Files(by_split, explained) if by_split else None


def _is_another_tools(start: str) -> bool:
    return start.lstrip().startswith("[") or '"shapes"' in start


def _is_coco(file: Path) -> bool:
    start = peek(file)
    if _is_another_tools(start):
        return False
    if '"images"' in start or '"annotations"' in start:
        return True
    # A long list of categories may come first. A small file with nothing else is some tool's notes.
    return '"categories"' in start and file.stat().st_size > PEEK_BYTES


def defer_splits(source: Source, found: Files, read: Callable[[Path, ReadOptions], Dataset]) -> LazySplits:
    by_split = found.by_split
    if "train" in by_split and WHOLE in by_split:  # likely the file that the others were split from
        note(f"{abridge(by_split.pop(WHOLE))} names no split, so it is left out.")
    for split, files in by_split.items():
        if spare := [file for file in files if is_rare_name(file.stem) and len(files) > 1]:
            note(f"another file holds the {split} split, so {spare[0]} is left out.")
            files.remove(spare[0])
        if len(files) > 1:
            raise ZooError(
                f"{source.path} has several COCO files for one split: {abridge(files)}. Name one, or keep one."
            )
    return {split: Deferred(partial(read, file, source.options)) for split, (file,) in by_split.items()}


def read_content(file: Path) -> Content:
    """To be called inside `untrusted.reading`."""
    content = json.loads(read_text(file, limits.ANNOTATION_BYTES))
    images = _index_by_id(content["images"], "images", file)
    categories = _index_by_id(content["categories"], "categories", file)
    if not images:
        raise ZooError(f"{file} lists no images. Check the path.")
    return Content(images, categories, _category_names(categories, file), content["annotations"])


def _read_split(file: Path, options: ReadOptions) -> Dataset:
    with untrusted.reading(file, KIND_OF_FILE):
        content = read_content(file)
        images, categories, names, records = content
        boxes_by_image = _read_boxes(content, file)
        paths = content.find_images(file)
        annotations = []
        for (image_id, image), path in zip(images.items(), paths, strict=True):
            size = stated_size(image.get("width"), image.get("height"))
            annotations.append(Annotation(f"{file}, {os.path.basename(path)}", path, boxes_by_image[image_id], size))
        classes = content.classes({box.label for annotation in annotations for box in annotation.boxes})
    placed = place_boxes(str(file), annotations, options)
    dataset = boxes.of_placed(str(file), annotations, placed, classes)
    used = {_normalize_id(record["category_id"]) for record in records}
    ids = _category_ids(categories, names, used)
    terms = CocoTerms(
        [
            CocoImage(each["id"], each["file_name"], own.frame)
            for each, own in zip(images.values(), placed, strict=True)
        ],
        [ids[name] for name in dataset.classes],
        _find_differences(records, placed, [names[key] for key in used]),
    )
    return evolve(dataset, coco=terms)


def _category_ids(categories: ById, names: dict[str, str], used: Container[str]) -> dict[str, Id]:
    """By the class's name. Of two categories with one name, as Roboflow writes them, the one with boxes counts."""
    return {tidy_name(names[key]): categories[key]["id"] for key in sorted(names, key=lambda key: key in used)}


def _find_differences(records: list[dict[str, Any]], placed: list[Placed], used_names: list[str]) -> list[str]:
    differences = []
    ids = [_normalize_id(record["id"]) for record in records if "id" in record]
    if "0" in ids:
        differences.append("it takes a match with the annotation whose id is 0 for no match. Number them from 1")
    if len(set(ids)) < len(ids):
        differences.append("it keeps one of the annotations that share an id. Give each its own")
    if len(set(used_names)) < len(used_names):
        differences.append("it scores categories of one name apart, and we as one. Give each its own name")
    corners = np.concatenate([picture.corners for picture in placed])  # [boxes, 4]
    is_inside = ((corners >= -_ROUNDING) & (corners <= 1 + _ROUNDING)).all(1)
    has_area = (corners[:, 2:] > corners[:, :2]).all(1)
    if mended := np.count_nonzero(~(is_inside & has_area)):
        differences.append(f"{mended} true boxes are empty or pass the picture's edge, and we drop or clip them")
    return differences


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


def _read_boxes(content: Content, file: Path) -> dict[str, list[Box]]:
    by_image: dict[str, list[Box]] = {image_id: [] for image_id in content.images}
    for record in content.records:
        image_id, name = content.identify(record, file)
        if not record.get("bbox") and record.get("segmentation"):
            raise ZooError(
                f"{file} has an annotation with a segmentation and no bbox. Add the boxes, or take a segmenter such as "
                "unet_resnet18."
            )
        try:
            x, y, width, height = map(float, record["bbox"])
        except (TypeError, ValueError):
            raise ZooError(f"{file}: the bbox {record['bbox']!r:.60} is not four numbers. Correct it.") from None
        kind = CROWD if int(record.get("iscrowd") or 0) else PLAIN
        by_image[image_id].append(Box((x, y, x + width, y + height), name, kind))
    return by_image


def _known_id(record: dict[str, Any], key: str, known: Container[str], file: Path) -> str:
    normalized = _normalize_id(record[key])
    if normalized not in known:
        raise ZooError(f"{file}: an annotation has the unknown {key} {record[key]!r:.40}. Correct it.")
    return normalized
