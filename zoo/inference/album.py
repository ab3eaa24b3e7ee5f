"""A folder of pictures with their answers drawn."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from zoo.base.errors import ZooError
from zoo.files.paths import PathLike, as_path, atomic


class Album:
    """Each drawing is named after its original, and never replaces one."""

    def __init__(self, folder: PathLike, originals: Iterable[PathLike]) -> None:
        self._folder = as_path(folder, "--draw")
        self._used_names: set[str] = set()
        for original in originals:
            if is_among(self._folder, as_path(original)):
                raise ZooError(f"{folder} is among the pictures of {original}. Draw into a folder of its own.")

    def add(self, original: PathLike, drawing: Image.Image) -> Path:
        path = Path(original)
        suffix = path.suffix if path.suffix.lower() in (".jpg", ".jpeg") else ".png"
        stems = number_stems(path.stem)
        name = next(stem + suffix for stem in stems if (stem + suffix).casefold() not in self._used_names)
        self._used_names.add(name.casefold())
        with atomic(self._folder / name) as partial:
            drawing.save(partial, quality=92)
        return self._folder / name


def number_stems(stem: str) -> Iterator[str]:
    """The names to try for a file: cat, cat-2, cat-3 and so on."""
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def is_among(folder: Path, original: Path) -> bool:
    """Whether the folder lies in a folder of originals, or holds an original file or the link to one."""
    folder, real, parent = (Path(os.path.realpath(path)) for path in (folder, original, original.parent))
    return folder.is_relative_to(real) if real.is_dir() else folder in (real.parent, parent)
