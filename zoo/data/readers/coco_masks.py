"""COCO JSON whose annotations have polygons or run-length encodings. Its objects are drawn into one mask an image."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.images import Size, upright_size
from zoo.data.options import ReadOptions
from zoo.data.readers import coco
from zoo.data.segmentation.examples import Pair, read_splits
from zoo.data.segmentation.polygons import NO_CLASS, Region, number_labels, paint, whole_size
from zoo.data.segmentation.values import StoredMask
from zoo.data.split_names import WHOLE
from zoo.files import untrusted
from zoo.files.text import contains

_OUTLINE = re.compile(rb'"segmentation"\s*:\s*(\{\s*"|[\[\s]+["\d-])')
_BOX = re.compile(rb'"bbox"\s*:\s*\[\s*["\d-]')


def find(source: Source) -> Evidence | None:
    found = coco.find_files(source)
    files = [file for each in found.by_split.values() for file in each] if found else []
    with_outlines = next((file for file in files if contains(file, _OUTLINE)), None)
    if found is None or with_outlines is None:
        return None
    strength = Strength.LIKELY if contains(with_outlines, _BOX) else Strength.STATED  # boxes are for a detector first
    return Evidence(strength, partial(coco.defer_splits, source, found, _read_split), found.explained)


def _read_split(file: Path, options: ReadOptions) -> Dataset:
    with untrusted.reading(file, coco.KIND_OF_FILE):
        content = coco.read_content(file)
        owners = [content.identify(record, file) for record in content.records]
        table, ids = number_labels(str(file), content.classes({name for _, name in owners}))
        regions: dict[str, list[Region]] = {image_id: [] for image_id in content.images}
        for record, (image_id, name) in zip(content.records, owners, strict=True):
            if record.get("segmentation"):
                regions[image_id].append(Region(ids[name], record["segmentation"]))
            else:
                regions[image_id].insert(0, Region(NO_CLASS, _outline_box(record)))
        _note_boxes(file, content.records)
        pairs = []
        for (image_id, image), path in zip(content.images.items(), content.find_images(file), strict=True):
            name = f"the mask of {os.path.basename(path)} in {file}"
            size = whole_size(image.get("width"), image.get("height"))
            pairs.append(Pair(path, name, partial(_draw, name, path, regions[image_id], size)))
    return read_splits(str(file), {WHOLE: pairs}, table, options)[WHOLE]


def _outline_box(record: dict[str, Any]) -> list[list[float]]:
    x, y, width, height = map(float, record.get("bbox") or [0] * 4)
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]


def _note_boxes(file: Path, records: list[dict[str, Any]]) -> None:
    count = sum(not record.get("segmentation") for record in records)
    if count and count == len(records):
        raise ZooError(f"{file} has only boxes, and no segmentation. Export it with polygons or masks.")
    if count:
        note(f"{file}: {count} annotations have no segmentation, so the pixels in their boxes are ignored.")


def _draw(name: str, picture: str, regions: list[Region], size: Size | None) -> StoredMask:
    return paint(name, regions, size or upright_size(picture))
