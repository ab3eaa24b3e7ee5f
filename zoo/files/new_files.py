"""Files and folders that must not take the place of any that the user has, such as corrected labels."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.base.errors import ZooError
from zoo.files.paths import as_path, writing
from zoo.files.workspace import workspace

FOLDER = ""  # in the place of a suffix
_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{0,6}")


def suffix_of(text: str) -> str:
    """In lower case. FOLDER for a path that is one, that ends in a slash, or whose end is no suffix, as in run_0.5."""
    path = as_path(text, "--out")
    if os.path.isdir(path) or text.endswith(("/", os.sep)) or not _SUFFIX.fullmatch(path.suffix.lower()):
        return FOLDER
    return path.suffix.lower()


def check_new_file(path: Path) -> None:
    """An empty file, as from mktemp, holds nothing to lose."""
    with writing(path):
        if path.exists() and (not path.is_file() or path.stat().st_size):
            raise ZooError(f"{path} exists. Choose another --out, or remove it.")
        _try_writing(path.parent)


def check_new_folder(path: Path) -> None:
    with writing(path):
        if path.exists() and not path.is_dir():
            raise ZooError(f"{path} is a file, and its name has no suffix of a format. Choose another --out.")
        if path.exists() and not all(name.startswith(".") for name in os.listdir(path)):
            raise ZooError(f"{path} is not empty, and may hold labels of yours. Choose another --out, or empty it.")
        _try_writing(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose content appears at the path if the block succeeds."""
    target = Path(os.path.realpath(path))
    with writing(path):
        # An existing folder is filled and not replaced, since it may be a mount point, or where a shell stands.
        exists = target.is_dir()
        target.parent.mkdir(parents=True, exist_ok=True)
        with workspace(target if exists else target.parent) as partial:
            yield partial
            check_new_folder(path)  # a run can take hours
            if exists:
                for name in os.listdir(partial):
                    (partial / name).rename(target / name)
            else:
                partial.rename(target)


def _try_writing(folder: Path) -> None:
    folder = folder.absolute()
    with workspace(next(place for place in (folder, *folder.parents) if place.exists())):
        pass
