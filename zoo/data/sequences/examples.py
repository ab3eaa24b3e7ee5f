"""A user's sequence as a data set."""

import logging
import threading
from collections.abc import Callable, Sized
from functools import cached_property
from typing import Any

from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge, prefixed, reason
from zoo.base.progress import progress
from zoo.data.dataset import Dataset, Example
from zoo.data.images import UnreadableImage
from zoo.data.segmentation.values import StoredMask
from zoo.data.sequences.class_names import find_class_names
from zoo.data.sequences.items import Item, Target, read_item
from zoo.data.sequences.targets import Encoding, Targets

log = logging.getLogger(__name__)

# Examples are read ahead on threads. A user's data set may share one open file, also with another split.
_one_reader = threading.Lock()


class GivenSequence:
    """It is gone through once for its targets. Its pictures are fetched again whenever they are needed."""

    def __init__(self, origin: str, sequence: Any, names: tuple[str, ...] | None) -> None:
        if not isinstance(sequence, Sized) or not hasattr(sequence, "__getitem__") or _is_stream(sequence):
            raise ZooError(
                f"{origin} is a {type(sequence).__name__}, and must be a path, or have a length and give (picture, "
                "target) by index. Make a list of it, unbatched; of a DataLoader, give its dataset."
            )
        self.origin = origin
        self._sequence = _by_position(sequence)
        self._names = names

    def __len__(self) -> int:
        return len(self._sequence)

    def item(self, index: int) -> Item:
        with _one_reader, prefixed(self.name_example(index)):
            try:
                return read_item(self._sequence[index])
            except OSError as error:
                raise UnreadableImage(f"it cannot be read: {reason(error)}. Mend it, or leave it out.") from error

    def name_example(self, index: int) -> str:
        return f"example {index} of {self.origin}"

    @cached_property
    def _survey(self) -> tuple[list[Target], list[str | None]]:
        if not len(self):
            raise ZooError(f"{self.origin} is empty. Give it examples, or leave it out.")
        targets: list[Target] = []
        paths = []
        for index in progress(range(len(self)), "reading targets", len(self)):
            picture, target = self.item(index)
            targets.append(target.survey(self.name_example(index)) if isinstance(target, StoredMask) else target)
            paths.append(picture if isinstance(picture, str) else None)
        return targets, paths

    @cached_property
    def targets(self) -> Targets:
        targets, _ = self._survey
        own_names = find_class_names(self._sequence)
        if own_names and self._names and not set(own_names) <= set(self._names):
            log.warning("%s names its own classes, which count: %s.", self.origin, abridge(own_names))
        return Targets(self.origin, targets, own_names or self._names)

    def dataset(self, encoding: Encoding) -> Dataset:
        def encode(index: int, target: Target) -> Array:
            with prefixed(self.name_example(index)):
                return encoding.encode(target)

        targets, paths = self._survey
        encoded = None if encoding.pixels else [encode(index, target) for index, target in enumerate(targets)]
        return Dataset(
            self.origin,
            _SequenceExamples(self, encode, encoded, paths),
            encoding.classes,
            is_by_index=not self.targets.have_names,
            ignore=encoding.ignore,
            pixels=encoding.pixels,
        )


def _by_position(sequence: Any) -> Any:
    """In pandas, an index picks a column or a row's label."""
    if not hasattr(sequence, "iloc"):
        return sequence
    return sequence.to_dict("records") if sequence.ndim == 2 else list(sequence)


def _is_stream(sequence: object) -> bool:
    """Paddle's and Hugging Face's have the methods of a sequence, which raise."""
    return any(cls.__name__ == "IterableDataset" for cls in type(sequence).__mro__)


@frozen(eq=False)
class _SequenceExamples:
    sequence: GivenSequence
    encode: Callable[[int, Target], Array]
    targets: list[Array] | None  # masks are too large to keep
    paths: list[str | None]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Example:
        # The target is taken anew, since a data set that augments by itself gives other boxes each time.
        picture, target = self.sequence.item(index)
        return Example(picture, self.encode(index, target))

    def target(self, index: int) -> Array:
        return self[index].target if self.targets is None else self.targets[index]

    def path(self, index: int) -> str | None:
        return self.paths[index]
