"""A labelled set of pictures."""

import os
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
from attrs import evolve, field, frozen

from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.data.prefetch import prefetched
from zoo.errors import ZooError
from zoo.graph.arrays import Array
from zoo.progress import progress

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
    """`pictures` are paths, or one array of them all. Example i is `pictures[rows[i]]`, of class `targets[i]`."""

    origin: str
    pictures: Sequence[str] | Array = field(repr=False)
    targets: Array = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    rows: Array = field(repr=False)

    @rows.default
    def _all(self) -> Array:
        return np.arange(len(self.targets))

    def __len__(self) -> int:
        return len(self.rows)

    def picture(self, index: int) -> Picture:
        picture: Picture = self.pictures[self.rows[index]]
        return picture

    def subset(self, keep: Array) -> "Dataset":
        return evolve(self, rows=self.rows[keep], targets=self.targets[keep])

    def fingerprint(self) -> int:
        """Changes with the examples and their order, but not with the place of their folder."""
        names = (
            ""
            if isinstance(self.pictures, np.ndarray)
            else "\n".join(os.path.basename(self.pictures[row]) for row in self.rows)
        )
        return zlib.crc32(os.fsencode(names), zlib.crc32(self.targets.astype("<i8").tobytes()))


def of_names(origin: str, paths: list[str], names: list[str]) -> Dataset:
    """Classes are in plain sorted order, as in Keras and torchvision."""
    classes = sorted(set(names))
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if other != name and len(name) > 1:  # single letters can be classes in both cases
            raise ZooError(f"{origin} has both {other!r} and {name!r}. Spell one class one way, and two more apart.")
    index = {name: place for place, name in enumerate(classes)}
    return Dataset(origin, paths, np.array([index[name] for name in names], np.int64), tuple(classes))


def split_off(dataset: Dataset, fraction: float) -> tuple[Dataset, Dataset]:
    """The same share of each class, for validation. It does not depend on a run's seed, so that runs compare."""
    order, held = np.random.RandomState(0).permutation(len(dataset)), np.zeros(len(dataset), bool)
    for target in np.unique(dataset.targets):
        members = order[dataset.targets[order] == target]
        held[members[: min(max(1, round(fraction * len(members))), len(members) - 1)]] = True
    return dataset.subset(~held), dataset.subset(held)


def unreadable(dataset: Dataset) -> dict[int, str]:
    """The examples that cannot be read, each with the message that names it."""
    if isinstance(dataset.pictures, np.ndarray):
        return {}

    def check(index: int) -> str | None:
        try:
            read_image(dataset.picture(index))
        except UnreadableImage as error:
            return str(error)
        return None

    faults = progress(prefetched(check, range(len(dataset)), 16), "checking images", len(dataset))
    return {index: fault for index, fault in enumerate(faults) if fault}
