"""YOLO text: a line `class x y width height` for each box, in labels/ beside images/, or beside each image.

The class names are in data.yaml, classes.txt or a .names file. The splits are in data.yaml, in lists such as
train.txt, or else in the names of the folders.
"""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from zoo.base import limits, schema
from zoo.base.errors import ZooError, abridge
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import walk_images
from zoo.data.labels import numbered
from zoo.data.readers.csv_rows import is_image, locate
from zoo.data.splits import SPLITS, Found, listed_lines, split_in
from zoo.files.text import read_labels, read_text, read_yaml

log = logging.getLogger(__name__)

_YAML = (".yaml", ".yml")


def read(path: Path) -> Found:
    path = Path(os.path.abspath(path))
    if path.is_file() and path.suffix.lower() not in _YAML:
        return {}
    root = path if path.is_dir() else path.parent
    images = list(walk_images(root))
    images = [image for image in images if "images" in image.relative_to(root).parts] or images
    if path.is_dir() and not any(map(_label_file, images)):
        return {}
    above = [folder for folder, child in zip(root.parents[:2], (root, root.parent), strict=False) if _is_part(child)]
    file, settings = (path, read_yaml(path)) if path.is_file() else _settings([root, *above])
    settings = schema.structure(settings, dict[str, Any], str(file))
    splits = _stated(file, settings) if file and file.parent == root else {}
    splits = splits or {SPLITS[each.stem]: _listed(each) for each in sorted(root.glob("*.txt")) if each.stem in SPLITS}
    for image in () if splits else images:
        splits.setdefault(split_in(image.relative_to(root).parts[:-1]), []).append(image)
    names = _names(file, settings)
    if names and str(settings.get("nc", len(names))) != str(len(names)):
        raise ZooError(f"{file} has nc {settings['nc']!r:.20} and {len(names)} names. Make them agree.")
    # labelImg keeps a list in each folder, and the order of each is its own.
    names_for = cache(lambda folder: names or _names_in([folder, root, *above, root / "labels"]))
    poses = "kpt_shape" in settings
    return {split: partial(_dataset, str(path), each, names_for, poses) for split, each in splits.items() if each}


def _is_part(folder: Path) -> bool:
    return folder.name == "images" or folder.name.lower().rstrip("0123456789") in SPLITS


def _label_file(image: Path) -> Path | None:
    parts = image.with_suffix(".txt").parts
    places = [Path(*parts[:i], "labels", *parts[i + 1 :]) for i in range(len(parts))[::-1] if parts[i] == "images"]
    spellings = (place.with_suffix(suffix) for suffix in (".txt", ".TXT") for place in (*places, Path(*parts)))
    return next(filter(os.path.isfile, spellings), None)


def _settings(folders: list[Path]) -> tuple[Path | None, Any]:
    for file in (each for folder in folders for each in sorted(folder.iterdir()) if each.suffix.lower() in _YAML):
        if not file.name.startswith(".") and "names" in read_text(file):
            return file, read_yaml(file)
    return None, {}


def _stated(file: Path, settings: dict[str, Any]) -> dict[str, list[Path]]:
    """Such files often hold the paths of another machine. Unless all of them exist, the folders decide."""
    roots = [file.parent / str(settings.get("path") or ""), file.parent]
    splits: dict[str, list[Path]] = {}
    for key in (key for key in SPLITS if settings.get(key)):
        for entry in map(str, settings[key] if isinstance(settings[key], list) else [settings[key]]):
            places = [locate(root, each) for each in (entry.removeprefix("../"), entry) for root in roots]
            if place := next((Path(each) for each in places if os.path.exists(each)), None):
                splits.setdefault(SPLITS[key], []).extend(walk_images(place) if place.is_dir() else _listed(place))
            elif SPLITS[key] != "test":
                log.warning("%s: %s does not exist, so the folders give the splits.", file, entry)
                return {}
    return splits


def _listed(file: Path) -> list[Path]:
    """Darknet's lists start at the folder that it ran in, so leading folders are dropped until the file is found."""
    found = []
    for line in listed_lines(file):
        if not is_image(line):
            raise ZooError(f"{file}: {line!r:.80} is not the path of an image. Correct or remove the line.")
        parts = line.replace("\\", "/").split("/")
        places = [locate(file.parent, "/".join(parts[start:])) for start in range(len(parts))]
        found.append(Path(next(filter(os.path.isfile, places), places[0])))
    return found


def _names(file: Path | None, settings: dict[str, Any]) -> tuple[str, ...]:
    names = settings.get("names") or []
    if isinstance(names, dict):
        by_number = {str(key): value for key, value in names.items()}
        names = [by_number.get(number) for number in numbered(len(names))]
    if not isinstance(names, list) or not all(type(name) in (str, int) for name in names):
        raise ZooError(f"{file}: names must list the classes from 0 up, as text. Quote any such as no, on or 1.5.")
    return tuple(map(str, names))


def _names_in(folders: list[Path]) -> tuple[str, ...]:
    files = (
        each
        for folder in folders
        for name in ("classes.txt", "[!.]*.names", "_darknet.labels")
        for each in sorted(folder.glob(name))
    )
    return next((tuple(read_labels(file)) for file in files), ())


def _dataset(origin: str, images: list[Path], names_for: Callable[[Path], tuple[str, ...]], poses: bool) -> Dataset:
    files = list(map(_label_file, images))
    if bare := [image.name for image, file in zip(images, files, strict=True) if file is None]:
        log.warning("%s: images without a label file count as background: %s.", origin, abridge(bare, 3))
    apart = {(file.parent, image.parent) for image, file in zip(images, files, strict=True) if file}
    if orphans := sorted(name for folders in apart for name in _orphans(*folders)):
        log.warning("%s: no image has the name of %s, so they are left out.", origin, abridge(orphans, 3))
    annotations = [
        Annotation(str(file or image), image, _boxes(file, names_for(file.parent), poses) if file else [])
        for image, file in zip(images, files, strict=True)
    ]
    lists = list(map(names_for, dict.fromkeys(file.parent for file in files if file)))
    if any(lists) and not all(lists):
        raise ZooError(f"only some label folders of {origin} have class names. Put one classes.txt at its top.")
    names = [name for each in lists for name in each]
    numbers = (int(box.label) for each in annotations for box in each.boxes)
    return boxes.dataset(origin, annotations, len(images), names or numbered(1 + max(numbers, default=-1)))


def _orphans(labels: Path, images: Path) -> list[str]:
    """Label files without an image. Beside the images, any other text file may lie."""
    if labels == images or not images.is_dir():
        return []
    stems = {"classes", *(each.stem for each in images.iterdir())}
    return [each.name for each in labels.glob("[!.]*.txt") if each.stem not in stems]


def _boxes(file: Path, names: tuple[str, ...], poses: bool) -> list[Box]:
    found, classes = [], len(names) or limits.YOLO_CLASSES
    for number, line in enumerate(read_text(file).rstrip("\x1a").splitlines(), 1):
        if not (cells := line.partition("#")[0].split()):
            continue
        where = f"{file}, line {number}"
        try:
            index, *values = (float(cell.replace(",", ".")) for cell in cells[: 5 if poses else None])
            if len(values) >= 6 and len(values) % 2 == 0:  # a polygon
                corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
            else:
                x, y, width, height = values
                corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        except ValueError:
            raise ZooError(f"{where} is not `class x y width height`. Correct or remove it.") from None
        if not index.is_integer() or not 0 <= index < classes:
            raise ZooError(f"{where} has the class {index:g}, and they run from 0 to {classes - 1}. Correct it.")
        if sum(value > 2 for value in values) > 1:
            raise ZooError(
                f"{where} is in pixels. Divide x and width by the picture's width, and the others by its height."
            )
        found.append(Box(corners, names[int(index)] if names else str(int(index))))
    return found
