"""Copying the pictures into a data set that is being written."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from zoo.data.image_names import is_image_name
from zoo.data.images import UPRIGHT, read_image, stored_size
from zoo.files.paths import as_path
from zoo.inference.album import number_stems
from zoo.inference.writers.job import Job

NAMES = "classes.txt"


class Places:
    """The pictures keep their folders, from the innermost that holds them all."""

    def __init__(self, job: Job) -> None:
        folders = (path if path.is_dir() else path.parent for path in job.originals)
        self._top = os.path.commonpath(list(map(os.path.abspath, folders)))

    def folder_of(self, image: str) -> Path:
        return Path(*map(_unhide, Path(os.path.abspath(as_path(image))).parent.relative_to(self._top).parts))


def name_label_file(folder: Path, image: str, suffix: str) -> Path:
    """A new file that is named after the picture."""
    stems = number_stems(_unhide(Path(image).stem))
    return next(file for each in stems if not (file := folder / f"{each}{suffix}").exists())


def _unhide(name: str) -> str:
    """Readers pass hidden files and folders by."""
    return f"_{name}" if name.startswith(".") else name


def class_names(job: Job) -> list[str]:
    """Each on one line."""
    return [" ".join(label.split()) for label in job.labels]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def copy_upright(image: Path, like: Path) -> None:
    """To the path `like`, but for its suffix. Tools differ in whether they heed EXIF, so it is saved turned."""
    _, _, orientation = stored_size(image)
    if orientation == UPRIGHT and is_image_name(image.name):
        shutil.copyfile(image.expanduser(), like.with_suffix(image.suffix))
    elif image.suffix.lower() in (".jpg", ".jpeg"):
        read_image(image).save(like.with_suffix(image.suffix), quality=95, subsampling=0)
    else:
        read_image(image).save(like.with_suffix(".png"))
