"""A folder for each class, perhaps inside train, val and test folders."""

import logging
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.data.dataset import Dataset
from zoo.data.images import is_image_name, subfolders, walk_images
from zoo.data.labels import of_names, tidied
from zoo.data.splits import SPLITS, WHOLE

log = logging.getLogger(__name__)


def read(path: Path) -> dict[str, Dataset]:
    if not path.is_dir():
        return {}
    folders = subfolders(path)
    splits = [folder for folder in folders if folder.name.lower() in SPLITS]
    # A class may be called train too, but it holds pictures and no folders.
    if not any(map(subfolders, splits)):
        return {WHOLE: dataset} if (dataset := _classes(path)) else {}
    if len({SPLITS[folder.name.lower()] for folder in splits}) < len(splits):
        raise ZooError(f"{path} has two folders for one split among {abridge(each.name for each in splits)}. Keep one.")
    if others := [folder.name for folder in folders if folder not in splits]:
        log.warning("%s: only the folders of splits are read, and not %s.", path, abridge(others))
    return {SPLITS[folder.name.lower()]: dataset for folder in splits if (dataset := _classes(folder))}


def _classes(path: Path) -> Dataset | None:
    paths, names = [], []
    for folder in subfolders(path):
        if not (found := [str(each) for each in walk_images(folder)]):
            log.warning("%s holds no images, so it is not a class.", folder)
        paths += found
        names += [tidied(folder.name)] * len(found)
    if loose := [each.name for each in path.iterdir() if is_image_name(each.name) and each.is_file()]:
        log.warning("%s: images outside the class folders are left out: %s.", path, abridge(sorted(loose), 3))
    return of_names(str(path), paths, names) if paths else None
