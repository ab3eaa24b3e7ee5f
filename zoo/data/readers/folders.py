"""A folder for each class, perhaps inside train, val and test folders."""

import logging
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.data.dataset import Dataset
from zoo.data.images import is_image_name, subfolders, walk_images
from zoo.data.labels import of_names
from zoo.data.splits import SPLITS, WHOLE

log = logging.getLogger(__name__)


def read(path: Path) -> dict[str, Dataset]:
    if not path.is_dir():
        return {}
    folders = subfolders(path)
    split_folders = [folder for folder in folders if folder.name.lower() in SPLITS]
    # A class may be called train too, but it holds pictures and no folders.
    if not any(map(subfolders, split_folders)):
        return _read_splits({WHOLE: path})

    by_split = {SPLITS[folder.name.lower()]: folder for folder in split_folders}
    if len(by_split) < len(split_folders):
        names = abridge(folder.name for folder in split_folders)
        raise ZooError(f"{path} has two folders for one split among {names}. Keep one.")
    if others := [folder.name for folder in folders if folder not in split_folders]:
        log.warning("%s: only the folders of splits are read, and not %s.", path, abridge(others))
    return _read_splits(by_split)


def _read_splits(folders: dict[str, Path]) -> dict[str, Dataset]:
    """A folder without images gives no split."""
    splits = {}
    for split, folder in folders.items():
        paths, names = _list_images(folder)
        if paths:
            splits[split] = of_names(str(folder), paths, names)
    return splits


def _list_images(path: Path) -> tuple[list[str], list[str]]:
    """The images in the class folders, and the class of each."""
    paths = []
    names = []
    for folder in subfolders(path):
        images = [str(image) for image in walk_images(folder)]
        if not images:
            log.warning("%s holds no images, so it is not a class.", folder)
        paths += images
        names += [folder.name] * len(images)
    if loose := [file.name for file in path.iterdir() if is_image_name(file.name) and file.is_file()]:
        log.warning("%s: images outside the class folders are left out: %s.", path, abridge(sorted(loose), 3))
    return paths, names
