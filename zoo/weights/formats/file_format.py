"""The record that describes a file format. `zoo.loading.formats` lists them all."""

import zipfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from attrs import frozen

from zoo.base.arrays import Weights
from zoo.files import untrusted
from zoo.graph.spec import ModelSpec
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.matching.grouping import Layer

ZIP_MAGIC = b"PK\x03\x04"
_START_BYTES = 512


@frozen
class Probe:
    """What a format may look at to recognise a path. Each part is read once, whichever formats ask for it."""

    path: Path

    @cached_property
    def start(self) -> bytes:
        """The file's first bytes; none for a folder, or a path that cannot be read."""
        try:
            with self.path.open("rb") as file:
                return file.read(_START_BYTES)
        except OSError:
            return b""

    @property
    def is_lfs_pointer(self) -> bool:
        """Whether it is what a clone without Git LFS has in place of a large file."""
        return self.start.startswith(b"version https://git-lfs")

    @cached_property
    def zip_members(self) -> list[str]:
        """Empty unless it is a zip archive."""
        if not self.start.startswith(ZIP_MAGIC):
            return []
        with untrusted.reading(self.path, "a zip archive"), zipfile.ZipFile(self.path) as archive:
            return archive.namelist()


@frozen
class ModelWriter:
    """Writes from a ModelSpec and its canonical weights."""

    extensions: tuple[str, ...]
    write: Callable[[Path, ModelSpec, Weights], None]
    holds_model: bool = False  # and so its preprocessing and labels
    holds_dtype: bool = False


@frozen
class LayerWriter:
    """Writes from named layers in canonical layout, so a checkpoint converts to it without a model."""

    extensions: tuple[str, ...]
    write: Callable[[Path, list[Layer]], None]
    tensor_name: Callable[[Layer, str], str] = Layer.tensor  # of a layer's role, in the file
    rename_in_order: Callable[[list[Layer]], list[Layer]] = list  # for layers in the order of their making


@frozen
class FileFormat:
    """`read` may raise anything for damaged bytes: the caller turns that into one error that uses `description`.

    A file is told by `sniff`. Its extension counts only where no format knows the content.
    """

    name: str
    description: str  # completes "FILE is damaged, or is not ..."
    extensions: tuple[str, ...]
    sniff: Callable[[Probe], bool]
    read: Callable[[Path], Checkpoint]
    writer: ModelWriter | LayerWriter | None = None
