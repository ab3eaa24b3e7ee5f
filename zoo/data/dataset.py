"""A labelled set of pictures."""

import logging
import os
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.base.progress import progress
from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.data.prefetch import prefetched
from zoo.files.text import read_text

log = logging.getLogger(__name__)

_MAX_LIST_BYTES = 2**28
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


@frozen(eq=False)
class Dataset:
    """Example i is `pictures[rows[i]]`, with `targets[i]`: a class, a row of numbers, or an array of boxes.

    `pictures` are paths, or arrays that their reader has checked. `classes` also name a regression's columns.
    """

    origin: str
    pictures: Sequence[str] | Sequence[Array] | Array = field(repr=False)
    targets: Array = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    rows: Array = field(repr=False)

    @rows.default
    def _all(self) -> Array:
        return np.arange(len(self.targets))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_files(self) -> bool:
        return isinstance(self.pictures, list)

    def picture(self, index: int) -> Picture:
        picture: Picture = self.pictures[self.rows[index]]
        return picture

    def subset(self, keep: Array) -> "Dataset":
        return evolve(self, rows=self.rows[keep], targets=self.targets[keep])

    def fingerprint(self) -> int:
        """Changes with the examples and their order, but not with the place of their folder."""
        names = "\n".join(os.path.basename(str(self.pictures[row])) for row in self.rows) if self.has_files else ""
        targets = np.concatenate(list(self.targets)) if self.targets.dtype == object else self.targets
        stored = targets.astype("<i8" if targets.dtype.kind == "i" else "<f4")
        return zlib.crc32(os.fsencode(names), zlib.crc32(stored.tobytes()))


Found = Mapping[str, Dataset | Callable[[], Dataset]]  # a reader's splits; a costly one is read when it is needed


def split_in(names: Iterable[str]) -> str:
    """The split that the first telling word of these names stands for, as in `val2017` or `instances_train`."""
    words = (word for name in names for word in re.findall("[a-z]+", name.lower()))
    known = SPLITS | {"trainval": "train"}
    return next((known[word] for word in words if word in known), WHOLE)


def listed_lines(file: Path) -> list[str]:
    """The lines of a file that lists a split's images."""
    lines = list(filter(None, map(str.strip, read_text(file, _MAX_LIST_BYTES).splitlines())))
    if not lines:
        log.warning("%s is empty, so it gives no split.", file)
    return lines


def of_names(origin: str, paths: list[str], names: list[str]) -> Dataset:
    classes = sorted_classes(origin, names)
    index = {name: place for place, name in enumerate(classes)}
    return Dataset(origin, paths, np.array([index[name] for name in names], np.int64), classes)


def sorted_classes(origin: str, names: Iterable[str]) -> tuple[str, ...]:
    """In plain sorted order, as in Keras and torchvision."""
    classes = tuple(sorted(set(names)))
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if other != name and len(name) > 1:  # single letters can be classes in both cases
            raise ZooError(f"{origin} has both {other!r} and {name!r}. Spell one class one way, and two more apart.")
    return classes


def split_off(dataset: Dataset, fraction: float) -> tuple[Dataset, Dataset]:
    """A share for validation, the same of each class. It does not depend on a run's seed, so that runs compare."""
    order, held = np.random.RandomState(0).permutation(len(dataset)), np.zeros(len(dataset), bool)
    groups = dataset.targets if dataset.targets.dtype.kind == "i" else np.zeros(len(dataset))
    for group in np.unique(groups):
        members = order[groups[order] == group]
        held[members[: min(max(1, round(fraction * len(members))), len(members) - 1)]] = True
    return dataset.subset(~held), dataset.subset(held)


def unreadable(dataset: Dataset) -> dict[int, str]:
    """The examples that cannot be read, each with the message that names it."""
    if not dataset.has_files:
        return {}

    def check(index: int) -> str | None:
        try:
            read_image(dataset.picture(index))
        except UnreadableImage as error:
            return str(error)
        return None

    faults = progress(prefetched(check, range(len(dataset)), 16), "checking images", len(dataset))
    return {index: fault for index, fault in enumerate(faults) if fault}
