"""Opening a data set with the first reader that knows it, and choosing among its splits."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from zoo.base import limits
from zoo.base.errors import ZooError, reason, unknown
from zoo.data.dataset import Dataset
from zoo.files.paths import PathLike, as_path
from zoo.files.text import read_text

log = logging.getLogger(__name__)

MAX_BAD_RECORDS = 5  # that a split may skip, unless the user says otherwise
WHOLE = "all"  # the one split of a data set that has no others
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


Found = Mapping[str, Dataset | Callable[[], Dataset]]  # a reader's splits; a costly one is read when it is needed
Reader = Callable[[Path], Found]


def split_in(names: Iterable[str]) -> str:
    """The split that the first telling word of these names stands for, as in `val2017` or `instances_train`."""
    words = (word for name in names for word in re.findall("[a-z]+", name.lower()))
    known = SPLITS | {"trainval": "train"}
    return next((known[word] for word in words if word in known), WHOLE)


def listed_lines(file: Path) -> list[str]:
    """The lines of a file that lists a split's images."""
    lines = list(filter(None, map(str.strip, read_text(file, limits.IMAGE_LIST_BYTES).splitlines())))
    if not lines:
        log.warning("%s is empty, so it gives no split.", file)
    return lines


class Splits(Mapping[str, Dataset]):
    """Each is read on first use. They come in the order that scoring prefers. `kinds` says what the readers take."""

    def __init__(self, data: PathLike, readers: Iterable[Reader], kinds: str) -> None:
        self.path = as_path(data, "data")
        with reading(self.path):
            found = next(filter(None, (read(self.path) for read in readers)), None)
        if not found:
            raise ZooError(f"{self.path} holds no {kinds}.")
        if WHOLE in found and "train" in found:
            raise ZooError(
                f"{self.path} has images in splits and outside them. Move those, or name one split's folder."
            )
        self._found = {name: found[name] for name in ("test", "val", WHOLE, "train") if name in found}

    def __getitem__(self, name: str) -> Dataset:
        if callable(dataset := self._found[name]):
            with reading(self.path):
                dataset = self._found[name] = dataset()
        return dataset

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def named(self, split: str) -> str:
        """The name of a split that the user asked for."""
        name = SPLITS.get(split.lower(), split)
        if name not in self:
            raise ZooError(f"{self.path}: {unknown('split', split, self)}")
        return name


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        path.stat()
        yield
    except OSError as error:
        raise ZooError(f"cannot read {error.filename or path}: {reason(error)}. Check the path.") from error
