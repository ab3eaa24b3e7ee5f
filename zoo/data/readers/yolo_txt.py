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
from zoo.base.errors import ZooError
from zoo.data import boxes
from zoo.data.boxes import Annotation, Box
from zoo.data.dataset import Dataset
from zoo.data.images import walk_images
from zoo.data.labels import numbered
from zoo.data.readers.image_paths import is_image_path, locate
from zoo.data.readers.label_files import warn_of_background, warn_of_orphans
from zoo.data.splits import SPLITS, LazySplits, read_image_list, split_in
from zoo.files.text import read_labels, read_text, read_yaml

log = logging.getLogger(__name__)

_YAML = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "[!.]*.names", "_darknet.labels")
_BOX_CELLS = 5  # a pose's keypoints follow them

Names = tuple[str, ...]  # of the classes; empty where no file gives them


def read(path: Path) -> LazySplits:
    path = Path(os.path.abspath(path))
    if path.is_file() and path.suffix.lower() not in _YAML:
        return {}
    root = path if path.is_dir() else path.parent
    images = _find_images(root)
    if path.is_dir() and not any(map(_find_label_file, images)):
        return {}

    folders = [root, *_enclosing_folders(root)]
    settings_file = path if path.is_file() else _find_settings_file(folders)
    settings = _read_settings(settings_file) if settings_file else {}
    splits = {}
    if settings_file and settings_file.parent == root:
        splits = _splits_from_settings(settings_file, settings)
    splits = splits or _splits_from_lists(root) or _splits_from_folders(root, images)
    names = _names_from_settings(settings_file, settings) if settings_file else ()

    @cache
    def names_for(label_folder: Path) -> Names:
        """labelImg keeps a list in each folder, and the order of each is its own."""
        return names or _names_from_files([label_folder, *folders, root / "labels"])

    has_poses = "kpt_shape" in settings
    return {
        split: partial(_read_split, str(path), split_images, names_for, has_poses)
        for split, split_images in splits.items()
        if split_images
    }


def _find_images(root: Path) -> list[Path]:
    """Those in a folder called images, or else all."""
    images = list(walk_images(root))
    return [image for image in images if "images" in image.relative_to(root).parts] or images


def _enclosing_folders(root: Path) -> list[Path]:
    """Where a data set may have its top, if the user named only a part of it, such as images/val."""

    def is_part(folder: Path) -> bool:
        return folder.name == "images" or folder.name.lower().rstrip("0123456789") in SPLITS

    return [folder.parent for folder in (root, root.parent) if is_part(folder)]


def _find_label_file(image: Path) -> Path | None:
    """With labels/ in the place of an images/ in its path, the innermost first; or else beside the image."""
    parts = image.parts
    places = []
    for index in reversed(range(len(parts))):
        if parts[index] == "images":
            places.append(Path(*parts[:index], "labels", *parts[index + 1 :]))
    places.append(image)
    files = (place.with_suffix(suffix) for suffix in (".txt", ".TXT") for place in places)
    return next(filter(os.path.isfile, files), None)


def _find_settings_file(folders: list[Path]) -> Path | None:
    for folder in folders:
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in _YAML and not file.name.startswith(".") and "names" in read_text(file):
                return file
    return None


def _read_settings(file: Path) -> dict[str, Any]:
    return schema.structure(read_yaml(file), dict[str, Any], str(file))


def _splits_from_settings(file: Path, settings: dict[str, Any]) -> dict[str, list[Path]]:
    """Such files often hold the paths of another machine. Unless all but the test's exist, they give no splits."""
    roots = [file.parent / str(settings.get("path") or ""), file.parent]
    splits: dict[str, list[Path]] = {}
    for key, split in SPLITS.items():
        value = settings.get(key) or []
        entries = value if isinstance(value, list) else [value]
        for entry in map(str, entries):
            place = _find_entry(entry, roots)
            if place:
                images = walk_images(place) if place.is_dir() else _read_listed_images(place)
                splits.setdefault(split, []).extend(images)
            elif split != "test":
                log.warning("%s: %s does not exist, so the folders give the splits.", file, entry)
                return {}
    return splits


def _find_entry(entry: str, roots: list[Path]) -> Path | None:
    for spelling in (entry.removeprefix("../"), entry):  # Roboflow writes ../train for a folder beside the file
        for root in roots:
            place = locate(root, spelling)
            if os.path.exists(place):
                return Path(place)
    return None


def _splits_from_lists(root: Path) -> dict[str, list[Path]]:
    lists = [file for file in sorted(root.glob("*.txt")) if file.stem in SPLITS]
    return {SPLITS[file.stem]: _read_listed_images(file) for file in lists}


def _splits_from_folders(root: Path, images: list[Path]) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for image in images:
        split = split_in(image.relative_to(root).parent.parts)
        splits.setdefault(split, []).append(image)
    return splits


def _read_listed_images(file: Path) -> list[Path]:
    """Darknet's lists start at the folder that it ran in, so leading folders are dropped until the file is found."""
    images = []
    for line in read_image_list(file):
        if not is_image_path(line):
            raise ZooError(f"{file}: {line!r:.80} is not the path of an image. Correct or remove the line.")
        parts = line.replace("\\", "/").split("/")
        places = [locate(file.parent, "/".join(parts[start:])) for start in range(len(parts))]
        images.append(Path(next(filter(os.path.isfile, places), places[0])))
    return images


def _names_from_settings(file: Path, settings: dict[str, Any]) -> Names:
    names = settings.get("names") or []
    if isinstance(names, dict):
        by_number = {str(key): value for key, value in names.items()}
        names = [by_number.get(number) for number in numbered(len(names))]
    if not isinstance(names, list) or not all(type(name) in (str, int) for name in names):
        raise ZooError(f"{file}: names must list the classes from 0 up, as text. Quote any such as no, on or 1.5.")
    if names and "nc" in settings and str(settings["nc"]) != str(len(names)):
        raise ZooError(f"{file} has nc {settings['nc']!r:.20} and {len(names)} names. Make them agree.")
    return tuple(map(str, names))


def _names_from_files(folders: list[Path]) -> Names:
    for folder in folders:
        for pattern in _NAME_FILES:
            if files := sorted(folder.glob(pattern)):
                return tuple(read_labels(files[0]))
    return ()


def _read_split(origin: str, images: list[Path], names_for: Callable[[Path], Names], has_poses: bool) -> Dataset:
    pairs = [(image, _find_label_file(image)) for image in images]
    warn_of_background(origin, [image.name for image, file in pairs if file is None], "a label file")
    folder_pairs = {(image.parent, file.parent) for image, file in pairs if file}
    warn_of_orphans(origin, [name for folders in folder_pairs for name in _find_orphans(*folders)])

    annotations = []
    for image, file in pairs:
        if file:
            annotations.append(Annotation(str(file), image, _read_boxes(file, names_for(file.parent), has_poses)))
        else:
            annotations.append(Annotation(str(image), image))

    label_folders = dict.fromkeys(file.parent for _, file in pairs if file)
    name_lists = [names_for(folder) for folder in label_folders]
    if any(name_lists) and not all(name_lists):
        raise ZooError(f"only some label folders of {origin} have class names. Put one classes.txt at its top.")
    classes = tuple(name for names in name_lists for name in names)
    if not classes:
        numbers = (int(box.label) for annotation in annotations for box in annotation.boxes)
        classes = numbered(1 + max(numbers, default=-1))
    return boxes.dataset(origin, annotations, len(images), classes)


def _find_orphans(image_folder: Path, label_folder: Path) -> list[str]:
    """Label files without an image. Beside the images, any other text file may lie."""
    if label_folder == image_folder or not image_folder.is_dir():
        return []
    stems = {"classes", *(image.stem for image in image_folder.iterdir())}
    return [file.name for file in label_folder.glob("[!.]*.txt") if file.stem not in stems]


def _read_boxes(file: Path, names: Names, has_poses: bool) -> list[Box]:
    text = read_text(file).rstrip("\x1a")  # DOS's end of file
    file_boxes = []
    for number, line in enumerate(text.splitlines(), 1):
        content, _, _ = line.partition("#")
        cells = content.split()
        if has_poses:
            cells = cells[:_BOX_CELLS]
        if cells:
            file_boxes.append(_parse_box(cells, names, f"{file}, line {number}"))
    return file_boxes


def _parse_box(cells: list[str], names: Names, where: str) -> Box:
    try:
        index, *values = (float(cell.replace(",", ".")) for cell in cells)
        corners = _to_corners(values)
    except ValueError:
        raise ZooError(f"{where} is not `class x y width height`. Correct or remove it.") from None
    classes = len(names) or limits.YOLO_CLASSES
    if not index.is_integer() or not 0 <= index < classes:
        raise ZooError(f"{where} has the class {index:g}, and they run from 0 to {classes - 1}. Correct it.")
    too_large_for_fractions = [value for value in values if value > 2]
    if len(too_large_for_fractions) > 1:
        raise ZooError(
            f"{where} is in pixels. Divide x and width by the picture's width, and the others by its height."
        )
    label = names[int(index)] if names else str(int(index))
    return Box(corners, label)


def _to_corners(values: list[float]) -> tuple[float, float, float, float]:
    """From a centre and a size, or from the points of a polygon. Raises ValueError for any other count."""
    if len(values) >= 6 and len(values) % 2 == 0:
        xs, ys = values[::2], values[1::2]
        return min(xs), min(ys), max(xs), max(ys)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
