"""A data set's splits, as the best reader gives them, and a summary of them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import frozen

from zoo.base.errors import ZooError, abridge, unknown
from zoo.data.choice import choose
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Deferred, Reading, Source
from zoo.data.masks import IGNORED
from zoo.data.problems import find_class_problems, find_file_problems
from zoo.data.split_names import WHOLE, split_named
from zoo.files.paths import PathLike

log = logging.getLogger(__name__)

_USUAL_ORDER = ("train", WHOLE, "val", "test")
_SCORING_ORDER = ("test", "val", WHOLE, "train")


@frozen
class SplitSummary:
    """The counts of one split.

    Attributes:
        images: Its pictures.
        boxes: Its boxes; None for a task that has none.
        per_class: The pictures, or the boxes, of each class. Empty for regression.
    """

    images: int
    boxes: int | None
    per_class: dict[str, int]


@frozen
class MaskSummary(SplitSummary):
    """The counts of one split with masks. `per_class` has the pictures in which each class is seen.

    Attributes:
        pixel_shares: Each class's share of all the pixels.
        ignored_share: The share of those that have no class. With it, the shares add up to 1.
    """

    pixel_shares: dict[str, float]
    ignored_share: float


class Splits(Mapping[str, Dataset]):
    """Each is read on first use. They come in the order that scoring prefers."""

    def __init__(self, path: PathLike, kind: DataKind, reading: Reading) -> None:
        self.path = path
        self.kind = kind
        self.format = reading.name
        self._reading = reading
        self._names = [name for name in _SCORING_ORDER if name in self._reading.splits]
        if WHOLE in self and "train" in self:
            raise ZooError(
                f"{self.path} has images in splits and outside them. Move those, or name one split's folder."
            )

    @classmethod
    def of_source(cls, source: Source, kind: DataKind) -> "Splits":
        return cls(source.path, kind, choose(source, kind))

    def __getitem__(self, name: str) -> Dataset:
        return self._reading.dataset(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def named(self, split: str) -> str:
        """The name of a split that the user asked for."""
        name = split_named(split) or split
        if name not in self:
            raise ZooError(f"{self.path}: {unknown('split', split, self)}")
        return name

    def summarize(self, names: Iterable[str]) -> dict[str, SplitSummary]:
        return {name: self._count(self[name]) for name in sorted(set(names), key=_USUAL_ORDER.index)}

    def join_classes(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for name in names for label in self[name].classes))

    def find_problems(self, summaries: Mapping[str, SplitSummary]) -> list[str]:
        """Of these splits. Their pictures are compared with the training ones, where those are known."""
        counts = {name: summary.per_class for name, summary in summaries.items()}
        ignored = {_ignored_class(self[name]) for name in summaries}
        classes = dict.fromkeys(label for per_class in counts.values() for label in per_class if label not in ignored)
        files = {name: self._files(name) for name in _USUAL_ORDER if name in self and name in (*summaries, "train")}
        return [*find_file_problems(files), *find_class_problems(classes, counts), *self._reading.notes.lines()]

    def announce(self, names: Iterable[str]) -> None:
        """Log how the data was understood, and what is wrong with these splits."""
        summaries = self.summarize(names)
        counts = "; ".join(f"{name}: {_describe_counts(summary)}" for name, summary in summaries.items())
        log.info("%s, read as %s: %s. %s.", self.path, self.format, abridge(self.join_classes(summaries), 5), counts)
        for problem in self.find_problems(summaries):
            log.warning("%s", problem)

    def _count(self, dataset: Dataset) -> SplitSummary:
        labels_of, classes = self.kind.labels, dataset.classes
        targets = dataset.brief_targets()
        counts = Counter([label.class_index for target in targets for label in labels_of(target, classes)])
        has_classes = None not in counts
        per_class = {name: counts[index] for index, name in enumerate(dataset.classes)} if has_classes else {}
        if dataset.pixels:
            pixels = dataset.pixels.total(dataset.indices)
            shares = (pixels / pixels.sum()).tolist()
            return MaskSummary(len(dataset), None, per_class, dict(zip(classes, shares, strict=False)), shares[IGNORED])
        return SplitSummary(len(dataset), counts.total() if self.kind.has_boxes else None, per_class)

    def _files(self, name: str) -> Sequence[str]:
        split = self._reading.splits[name]
        return split.pictures if isinstance(split, Deferred) else [path for path in split.paths() if path]


def _ignored_class(dataset: Dataset) -> str | None:
    """It stays, empty, where later classes need their ids."""
    ignored = dataset.find_ignored_class()
    return None if ignored is None or ignored >= len(dataset.classes) else dataset.classes[ignored]


def _describe_counts(split: SplitSummary) -> str:
    return f"{split.images} images" if split.boxes is None else f"{split.images} images, {split.boxes} boxes"
