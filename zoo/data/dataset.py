"""A labelled set of pictures, which gives its examples on demand."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array
from zoo.data.coco_terms import CocoTerms
from zoo.data.findings import Finding, read_changed
from zoo.data.images import Picture, UnreadableImage, read_image
from zoo.data.masks import PixelCounts
from zoo.data.reduction import Reducer


@frozen(eq=False)
class Example:
    """A picture and its target. The task says what a target is: a class, a row of numbers, boxes or a mask."""

    picture: Picture
    target: Array


class Examples(Protocol):
    """Where a data set gets its examples. Nothing need be read before it is asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Example: ...

    def target(self, index: int, /) -> Array:
        """The target alone, for a pass over the whole set that should read no picture."""

    def path(self, index: int, /) -> str | None:
        """The picture's file, if it has one of its own."""


@frozen(eq=False)
class ListedExamples:
    """The examples that a reader found. `pictures` are a list of paths, or arrays that the reader has checked."""

    pictures: Sequence[str] | Sequence[Array] | Array
    targets: Sequence[Array] | Array

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> Example:
        return Example(self.pictures[index], self.targets[index])

    def target(self, index: int) -> Array:
        return self.targets[index]

    def path(self, index: int) -> str | None:
        return str(self.pictures[index]) if isinstance(self.pictures, list) else None


@frozen(eq=False)
class _ConvertedExamples:
    examples: Examples
    convert: Callable[[Array], Array]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Example:
        example = self.examples[index]
        return Example(example.picture, self.convert(example.target))

    def target(self, index: int) -> Array:
        return self.convert(self.examples.target(index))

    def path(self, index: int) -> str | None:
        return self.examples.path(index)


@frozen(eq=False)
class Dataset:
    """One split. Its example number i is `examples[indices[i]]`.

    `origin` names it in messages. `classes` name what the targets count, or a regression's columns. `coco` is there
    if it was read from a COCO file. Where it `is_by_index`, its classes have no names, and count as a model's do.
    `ignore` is the value in its mask files that was read as no class, if the user named one; once it is aligned
    with a model, that value's class. `pixels` is there if its targets are masks. With a `reducer`, large photos come
    smaller than their files have them.
    """

    origin: str
    examples: Examples = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    indices: Array = field(repr=False)
    coco: CocoTerms | None = field(default=None, kw_only=True, repr=False)
    is_by_index: bool = field(default=False, kw_only=True)
    ignore: int | None = field(default=None, kw_only=True)
    pixels: PixelCounts | None = field(default=None, kw_only=True, repr=False)
    reducer: Reducer | None = field(default=None, kw_only=True, repr=False)

    @indices.default
    def _every_index(self) -> Array:
        return np.arange(len(self.examples))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Example:
        example = self.examples[int(self.indices[index])]
        return Example(self.reducer.reduce(example.picture), example.target) if self.reducer else example

    def targets(self) -> Iterator[Array]:
        return map(self.examples.target, self.indices.tolist())

    def brief_targets(self) -> Iterator[Array]:
        """Enough of each to tell its labels. Of a mask, that is one pixel of each value, and nothing is decoded."""
        return map(self.pixels.values_in, self.indices.tolist()) if self.pixels else self.targets()

    def count_areas(self) -> Array:
        """The pixels of each class. Its targets must be masks."""
        assert self.pixels is not None
        return self.pixels.total(self.indices)[: len(self.classes)]

    def find_ignored_class(self) -> int | None:
        """The class for the value to ignore. Where masks have grey levels, that index is another class's."""
        if self.ignore is None or self.pixels is None:
            return None
        areas = self.count_areas()
        is_other_class = self.ignore < len(areas) and areas[self.ignore] > 0
        return None if is_other_class else self.ignore

    def paths(self) -> Iterator[str | None]:
        return map(self.examples.path, self.indices.tolist())

    def path(self, index: int) -> str | None:
        return self.examples.path(int(self.indices[index]))

    def in_order_of_ids(self) -> "Dataset":
        """As pycocotools takes the pictures, which decides how boxes of equal score rank."""
        if self.coco is None:
            return self
        ids = np.array([image.id for image in self.coco.images])
        return self.subset(np.argsort(ids[self.indices], kind="stable"))

    def subset(self, keep: Array) -> "Dataset":
        """`keep` is a mask over the examples, or their numbers."""
        return evolve(self, indices=self.indices[keep])

    def with_targets(self, convert: Callable[[Array], Array], classes: tuple[str, ...]) -> "Dataset":
        """The same pictures, each with `convert` of its target. Of a mask, it must convert each pixel by itself."""
        examples = _ConvertedExamples(self.examples, convert)
        pixels = evolve(self.pixels, values=convert(self.pixels.values[None])[0]) if self.pixels else None
        return evolve(self, examples=examples, classes=classes, coco=None, is_by_index=False, pixels=pixels)

    def fingerprint(self) -> int:
        """Changes with the examples and their order, but not with the place of their folder. Runs store it."""
        checksum = 0
        targets = [self.pixels.values, self.pixels.counts[self.indices]] if self.pixels else self.targets()
        for target in map(np.asarray, targets):
            checksum = zlib.crc32(target.astype("<i8" if target.dtype.kind == "i" else "<f4").tobytes(), checksum)
        names = "\n".join(os.path.basename(path) for path in self.paths() if path)
        return zlib.crc32(os.fsencode(names), checksum)


def hold_out(dataset: Dataset, fraction: float, strata: Array) -> tuple[Dataset, Dataset]:
    """Split off the same share of each stratum for validation. `strata` has a number for each example.

    The choice does not depend on a run's seed, so that runs compare.
    """
    order = np.random.RandomState(0).permutation(len(dataset))
    held = np.zeros(len(dataset), bool)
    for stratum in np.unique(strata):
        members = order[strata[order] == stratum]
        wanted = max(1, round(fraction * len(members)))
        held[members[: min(wanted, len(members) - 1)]] = True
    return dataset.subset(~held), dataset.subset(held)


def find_unreadable(dataset: Dataset) -> dict[int, str]:
    """The examples whose files cannot be read, each with the message that names it.

    A file that was sound in an earlier run, and has not changed since, is not read.
    """
    files = {index: path for index, path in enumerate(dataset.paths()) if path}
    paths = list(files.values())

    def check(number: int) -> Finding:
        picture = dataset.reducer.reduce(paths[number]) if dataset.reducer else paths[number]
        if isinstance(picture, str):
            read_image(picture)
        return []

    results = zip(files, read_changed("checking images", paths, check), strict=True)
    return {index: str(result) for index, result in results if isinstance(result, UnreadableImage)}
