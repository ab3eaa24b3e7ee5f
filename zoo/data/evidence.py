"""What a reader is given, and what it says about it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from attrs import field, frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.base.notes import Notes
from zoo.data import archive
from zoo.data.dataset import Dataset
from zoo.data.listing import Folder
from zoo.data.options import ReadOptions
from zoo.data.sequences.targets import Encoding, Targets
from zoo.files.paths import PathLike, as_path


@frozen(eq=False)
class Source:
    """The file or folder that the user named. `folder` is that folder, or the one that holds the file."""

    path: Path
    folder: Folder
    is_file: bool
    options: ReadOptions
    parsed: dict[Path, Any] = field(factory=dict)  # what a file was parsed to, where several readers look at it


def open_source(data: PathLike, options: ReadOptions) -> Source:
    """A zip archive stands for the folder that it unpacks to."""
    path = as_path(data, "data")
    with reading(path):
        if path.is_file() and path.suffix.lower() == ".zip":
            path = archive.unpack(path)
        is_file = not path.is_dir()
    return Source(path, Folder(path.parent if is_file else path), is_file, options)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a path that is not there, and explain what the system refuses inside the block."""
    try:
        path.stat()  # readers would only say that a missing path is not of their kind
        yield
    except OSError as error:
        raise ZooError(f"cannot read {error.filename or path}: {reason(error)}. Check the path.") from error


@frozen(eq=False)
class Deferred:
    """A split that is costly to read. `pictures` are its files, where those are known without reading it."""

    read: Callable[[], Dataset]
    pictures: Sequence[str] = ()


LazySplits = Mapping[str, Dataset | Deferred]


class Reading:
    """One way to read the data, with the notes that it takes. Each split is read once, when it is asked for."""

    def __init__(self, name: str, read: Callable[[], LazySplits], notes: Notes) -> None:
        self.name = name
        self.notes = notes
        self._read = read

    @cached_property
    def splits(self) -> dict[str, Dataset | Deferred]:
        with self.at_work():
            return dict(self._read())

    def dataset(self, split: str) -> Dataset:
        dataset = self.splits[split]
        if isinstance(dataset, Deferred):
            with self.at_work():
                dataset = self.splits[split] = dataset.read()
        return dataset

    def at_work(self) -> AbstractContextManager[None]:
        return self.notes.collecting()


class Strength(IntEnum):
    WEAK = 1  # the files can be read so, but nothing says that they are meant so
    LIKELY = 2  # they have the usual look, as class folders have
    STATED = 3  # they are a tool's own format, or are named for a split, or the user named the file


@frozen(eq=False)
class Evidence:
    """That a source has a reader's layout. `files` are the label files that the reader explains."""

    strength: Strength
    read: Callable[[], LazySplits]
    files: Collection[str] = ()


@frozen
class Reader:
    """`find` gives None for a source that is not of its layout. `name` is what `--reader` takes."""

    name: str
    find: Callable[[Source], Evidence | None]


class Label(NamedTuple):
    """A part of a target as people see it: a class, a box or a number."""

    text: str
    class_index: int | None = None
    box: tuple[float, ...] | None = None  # corners, as fractions of the upright picture
    is_optional: bool = False  # such as a crowd's box, which some formats cannot hold


@frozen
class DataKind:
    """A kind of target. Among `readers` that give the same examples, the first counts.

    `wanted` completes "holds no". `labels` takes a target and the data set's classes. `encode` reads the
    targets of a user's sequence, and `is_meant_by` tells whether they can be of no other kind.
    """

    readers: tuple[Reader, ...]
    wanted: str
    labels: Callable[[Array, tuple[str, ...]], list[Label]]
    encode: Callable[[Targets, ReadOptions], Encoding]
    is_meant_by: Callable[[Targets], bool] = lambda targets: False
    has_boxes: bool = False
    has_masks: bool = False

    def check_ignore(self, options: ReadOptions) -> None:
        if options.ignore is not None and not self.has_masks:
            raise ZooError("ignore does nothing for a task without masks. Leave it out.")
