"""The `data` that is not one path: a sequence of examples, or a mapping of splits."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeGuard

from attrs import evolve

from zoo.base.errors import ZooError, abridge, prefixed
from zoo.base.notes import Notes
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Deferred, Reading, open_source
from zoo.data.options import ReadOptions
from zoo.data.sequences.class_names import find_class_names
from zoo.data.sequences.examples import GivenSequence
from zoo.data.sequences.items import Target
from zoo.data.sequences.targets import Targets
from zoo.data.split_names import WHOLE, pick_splits
from zoo.data.splits import Splits
from zoo.files.paths import PathLike


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


DataArgument = PathLike | Indexable | Mapping[str, PathLike | Indexable]


def is_path(data: object) -> TypeGuard[PathLike]:
    return isinstance(data, str | os.PathLike)


class GivenData:
    """`names` are the classes that indices stand for, in a sequence that names none itself.

    Without them, the indices of every split stand for the classes that the train split names.
    """

    def __init__(self, data: object, names: Sequence[str] | None = None) -> None:
        self.title = type(data).__name__
        stated = tuple(names) if names else None
        if isinstance(data, Mapping):
            parts = {split: (f"data[{key!r}]", data[key]) for split, key in _name_splits(data).items()}
        else:
            parts = {WHOLE: ("data", data)}
        if not stated and "train" in parts:
            origin, train = parts["train"]
            with prefixed(origin):
                stated = find_class_names(train)
        self._parts: dict[str, PathLike | GivenSequence] = {
            split: part if is_path(part) else GivenSequence(origin, part, stated)
            for split, (origin, part) in parts.items()
        }

    def __str__(self) -> str:
        return "data"

    def training_targets(self) -> PathLike | Targets:
        """What tells the task."""
        part = self._parts.get("train", next(iter(self._parts.values())))
        return part.targets if isinstance(part, GivenSequence) else part

    def splits(self, kind: DataKind, options: ReadOptions) -> Splits:
        if options.reader and not any(map(is_path, self._parts.values())):
            raise ZooError("reader chooses among layouts of files, and data is not in files. Leave it out.")
        kind.check_ignore(options)
        splits = {split: Deferred(partial(self._read_part, split, kind, options)) for split in self._parts}
        return Splits(str(self), kind, Reading(self.title, lambda: splits, Notes()))

    def _read_part(self, split: str, kind: DataKind, options: ReadOptions) -> Dataset:
        part = self._parts[split]
        if isinstance(part, GivenSequence):
            return part.dataset(kind.encode(evolve(part.targets, of_every_split=self._every_target), options))
        splits = Splits.of_source(open_source(part, options), kind)
        name = splits.named(split) if len(splits) > 1 else next(iter(splits))
        splits.announce([name])
        return splits[name]

    def _every_target(self) -> list[Target]:
        sequences = [part for part in self._parts.values() if isinstance(part, GivenSequence)]
        return [target for sequence in sequences for target in sequence.targets.all]


def _name_splits(data: Mapping[Any, Any]) -> dict[str, str]:
    """For each split, its key. A key that names no split would be left out without a word."""
    keys = pick_splits([key for key in data if isinstance(key, str)], "data")
    if not data or len(keys) < len(data):
        others = abridge(repr(key) for key in data if key not in keys.values()) or "no splits"
        raise ZooError(f"data has {others}. A mapping takes only the splits train, val and test, each once.")
    return keys


Data = PathLike | GivenData


def open_splits(data: Data, kind: DataKind, options: ReadOptions) -> Splits:
    if isinstance(data, GivenData):
        return data.splits(kind, options)
    return Splits.of_source(open_source(data, options), kind)
