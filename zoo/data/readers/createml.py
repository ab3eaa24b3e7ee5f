"""CreateML's JSON: a list of images, each with boxes by their centre and size. The files' places give the splits."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from zoo.base import limits
from zoo.data import boxes
from zoo.data.annotations import Annotation, Box, around_centre, read_label
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import stem_of
from zoo.data.readers.image_paths import ImageIndex, find_near, locate, note_unlisted
from zoo.data.split_names import WHOLE, split_in
from zoo.files import untrusted
from zoo.files.text import peek, read_text


def find(source: Source) -> Evidence | None:
    if source.is_file:
        is_own = source.path.suffix.lower() == ".json" and is_createml(source.path)
        files = {str(source.path): WHOLE} if is_own else {}
    else:
        files = {}
        index = ImageIndex(source.folder)
        for folder in source.folder.walk():
            for name in folder.files_ending(".json"):
                if is_createml(folder.join(name)):
                    # labelImg writes a file for each image, whose name says nothing about a split.
                    own_name = [] if index.has(stem_of(name)) else [name]
                    files[folder.join(name)] = split_in([*own_name, *reversed(folder.parts)])
    return Evidence(Strength.STATED, partial(_read_splits, source, files), files) if files else None


def is_createml(file: Path | str) -> bool:
    start = peek(file).lstrip()
    has_image = '"image"' in start or '"imagefilename"' in start.lower()
    return start.startswith("[") and has_image and ('"annotations"' in start or '"annotation"' in start)


def _read_splits(source: Source, files: dict[str, str]) -> dict[str, Dataset]:
    by_split: dict[str, list[Annotation]] = {}
    for file, split in files.items():
        by_split.setdefault(split, []).extend(_read_file(file, split))
    note_unlisted(source, (annotation.image for annotations in by_split.values() for annotation in annotations))
    return {split: boxes.dataset(str(source.path), by_split[split], source.options) for split in by_split}


def _read_file(file: str, split: str) -> list[Annotation]:
    with untrusted.reading(file, "CreateML JSON with images and annotations"):
        entries = json.loads(read_text(file, limits.ANNOTATION_BYTES))
        entries = [{key.lower(): value for key, value in entry.items()} for entry in entries]
        names = [entry.get("imagefilename") or entry["image"] for entry in entries]
        paths = [locate(os.path.dirname(file), name) for name in names]
        if not any(map(os.path.isfile, paths)):
            paths = find_near(Path(file), names, split)
        annotations = []
        for entry, path in zip(entries, paths, strict=True):
            where = f"{file}, {os.path.basename(path)}"
            records = entry.get("annotations") or entry.get("annotation") or []
            annotations.append(Annotation(where, path, [_read_box(record, where) for record in records]))
        return annotations


def _read_box(record: dict[str, Any], where: str) -> Box:
    numbers = [float(record["coordinates"][key]) for key in ("x", "y", "width", "height")]
    return Box(around_centre(*numbers), read_label(record["label"], where))
