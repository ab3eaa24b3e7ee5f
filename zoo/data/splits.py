"""Opening a data set with the first reader that knows it, and choosing among its splits."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from zoo.base import limits
from zoo.base.errors import ZooError, reason, unknown
from zoo.data.dataset import Dataset
from zoo.data.options import ReadOptions
from zoo.files.paths import PathLike, as_path
from zoo.files.text import read_text

log = logging.getLogger(__name__)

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


# What a reader gives. A costly split is a function, which is called when the split is needed.
LazySplits = Mapping[str, Dataset | Callable[[], Dataset]]
Reader = Callable[[Path], LazySplits]


def split_in(names: Iterable[str]) -> str:
    """The split that the first telling word of these names stands for, as in `val2017` or `instances_train`."""
    for name in names:
        for word in re.findall("[a-z]+", name.lower()):
            if word == "trainval":
                return "train"
            if word in SPLITS:
                return SPLITS[word]
    return WHOLE


def read_image_list(file: Path) -> list[str]:
    """The lines of a file that lists a split's images."""
    text = read_text(file, limits.IMAGE_LIST_BYTES)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        log.warning("%s is empty, so it gives no split.", file)
    return lines


@frozen
class DataKind:
    readers: Callable[[ReadOptions], Iterable[Reader]]
    wanted: str


class Splits(Mapping[str, Dataset]):
    """Each is read on first use. They come in the order that scoring prefers. `kinds` says what the readers take."""

    def __init__(self, data: PathLike, kind: DataKind, options: ReadOptions) -> None:
        self.path = as_path(data, "data")
        with reading(self.path):
            splits = _try_readers(self.path, kind.readers(options))
        if not splits:
            raise ZooError(f"{self.path} holds no {kind.wanted}.")
        if WHOLE in splits and "train" in splits:
            raise ZooError(
                f"{self.path} has images in splits and outside them. Move those, or name one split's folder."
            )
        self._splits = {name: splits[name] for name in ("test", "val", WHOLE, "train") if name in splits}

    def __getitem__(self, name: str) -> Dataset:
        dataset = self._splits[name]
        if callable(dataset):
            with reading(self.path):
                dataset = dataset()
            self._splits[name] = dataset
        return dataset

    def __contains__(self, name: object) -> bool:
        return name in self._splits

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def announce(self, names: Iterable[str]) -> None:
        """Log how the data was understood, and what is wrong with these splits."""
        log.info("%s: %s", self.path, ", ".join(f"{len(self[name])} {name}" for name in names))

    def named(self, split: str) -> str:
        """The name of a split that the user asked for."""
        name = SPLITS.get(split.lower(), split)
        if name not in self:
            raise ZooError(f"{self.path}: {unknown('split', split, self)}")
        return name


def _try_readers(path: Path, readers: Iterable[Reader]) -> LazySplits:
    for read in readers:
        if splits := read(path):
            return splits
    return {}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a path that is not there, and explain what the system refuses inside the block."""
    try:
        path.stat()  # readers would only say that a missing path is not of their kind
        yield
    except OSError as error:
        raise ZooError(f"cannot read {error.filename or path}: {reason(error)}. Check the path.") from error
