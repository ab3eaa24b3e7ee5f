"""CVAT's XML for images: one file with all the images. Their subsets, or else the file's place, give the splits."""

import math
import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from zoo.base import limits
from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data import boxes
from zoo.data.annotations import Annotation, Box, Corners, around_centre, around_points, read_label, stated_size
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import stem_of
from zoo.data.readers.image_paths import find_near
from zoo.data.readers.xml_files import parse_number, parse_xml
from zoo.data.split_names import WHOLE, split_in
from zoo.files.text import peek

_MOST_FILES = 20  # a folder with more has one for each image, and is not CVAT's


def find(source: Source) -> Evidence | None:
    if source.is_file:
        files = {str(source.path): WHOLE} if source.path.suffix.lower() == ".xml" else {}
    else:
        files = {}
        for folder in source.folder.walk():
            if len(names := folder.files_ending(".xml")) <= _MOST_FILES:
                files |= {folder.join(name): split_in([stem_of(name), *reversed(folder.parts)]) for name in names}
    files = {file: split for file, split in files.items() if re.search(r"<annotations[\s>]", peek(file))}
    return Evidence(Strength.STATED, partial(_read_splits, source, files), files) if files else None


def _read_splits(source: Source, files: dict[str, str]) -> dict[str, Dataset]:
    by_split: dict[str, list[Annotation]] = {}
    for file, file_split in files.items():
        root = parse_xml(file, limits.ANNOTATION_BYTES)
        if root.find("track") is not None:
            raise ZooError(f"{file} has the tracks of a video. Export it again as `CVAT for images`.")
        subsets: dict[str, list[Element]] = {}
        for image in root.findall("image"):
            subsets.setdefault(image.get("subset", ""), []).append(image)
        if not subsets:
            raise ZooError(f"{file} lists no images. Export it again as `CVAT for images`.")
        has_splits = split_in(subsets) != WHOLE
        for subset, images in subsets.items():
            split = split_in([subset])
            if split == WHOLE:  # CVAT calls the subset of a task without one `default`
                split = "train" if has_splits else file_split
            by_split.setdefault(split, []).extend(_read_images(images, file, split))
    return {split: boxes.dataset(str(source.path), by_split[split], source.options) for split in by_split}


def _read_images(images: list[Element], file: str, split: str) -> list[Annotation]:
    paths = find_near(Path(file), [image.get("name", "") for image in images], split)
    annotations = []
    for image, path in zip(images, paths, strict=True):
        where = f"{file}, {Path(path).name}"
        size = stated_size(*(parse_number(image.get(side, "0"), side, where) for side in ("width", "height")))
        shapes = [_read_shape(shape, where) for shape in image]
        annotations.append(Annotation(where, path, [box for box in shapes if box], size))
    return annotations


def _read_shape(shape: Element, where: str) -> Box | None:
    corners = _enclose(shape, where)
    if corners is None:
        note(f"{where}: its <{shape.tag:.20}> is left out, as it has no box.", "shapes have no box")
        return None
    return Box(corners, read_label(shape.get("label"), where))


def _enclose(shape: Element, where: str) -> Corners | None:
    def read(*names: str) -> list[float]:
        return [parse_number(shape.get(name), name, where) for name in names]

    degrees = parse_number(shape.get("rotation", "0"), "rotation", where)
    angle = math.radians(degrees) if math.isfinite(degrees) else 0.0
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "box":
        x1, y1, x2, y2 = read("xtl", "ytl", "xbr", "ybr")
        width, height = x2 - x1, y2 - y1
        turned = width * cos + height * sin, width * sin + height * cos
        return around_centre((x1 + x2) / 2, (y1 + y2) / 2, *turned) if angle else (x1, y1, x2, y2)
    if shape.tag == "ellipse":
        x, y, rx, ry = read("cx", "cy", "rx", "ry")
        return around_centre(x, y, 2 * math.hypot(rx * cos, ry * sin), 2 * math.hypot(rx * sin, ry * cos))
    if shape.tag == "mask":
        left, top, width, height = read("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag == "polygon":
        pairs = (point.partition(",")[::2] for point in shape.get("points", "").split(";"))
        return around_points([parse_number(text, "a point", where) for text in pair] for pair in pairs)
    return None
