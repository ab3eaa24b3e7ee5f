"""CIFAR-10 and CIFAR-100, binary or Python version: the archive, its folder, or the folder above that."""

import tarfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.evidence import Evidence, Source, Strength
from zoo.files import unpickler, untrusted

_PIXELS = 3 * 32 * 32

Files = dict[str, Callable[[], bytes]]  # by name, a function that gives a file's content once
Batch = tuple[Array, Array]  # pixels [pictures, 3072] and labels [pictures]


@frozen
class _Layout:
    batches: dict[str, list[str]]  # the files of each split; the binary version adds .bin
    binary_classes: str  # the file of class names, by which each version is known
    python_classes: str
    label_bytes: int  # before each picture of the binary version; the last is the class
    label_key: str  # in the Python version


_CIFAR_10 = _Layout(
    batches={"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
    binary_classes="batches.meta.txt",
    python_classes="batches.meta",
    label_bytes=1,
    label_key="label",
)
_CIFAR_100 = _Layout(
    batches={"train": ["train"], "test": ["test"]},
    binary_classes="fine_label_names.txt",
    python_classes="meta",
    label_bytes=2,
    label_key="fine_label",
)
_LAYOUTS = (_CIFAR_10, _CIFAR_100)


def find(source: Source) -> Evidence | None:
    splits = _read_splits(source.path)
    return Evidence(Strength.STATED, lambda: splits) if splits else None


def _read_splits(path: Path) -> dict[str, Dataset]:
    with untrusted.reading(path, "CIFAR as it is distributed"):
        files = _list_folder(path) if path.is_dir() else _unpack_archive(path)
        for layout in _LAYOUTS:
            if layout.binary_classes in files:
                return _read_binary(path, files, layout)
        for layout in _LAYOUTS:
            if layout.python_classes in files:
                return _read_python(path, files, layout)
        return {}


def _list_folder(path: Path) -> Files:
    inner_folders = [child for child in path.glob("cifar-10*") if child.is_dir()]
    if len(inner_folders) > 1:
        raise ZooError(f"{path} holds several CIFAR folders. Name one.")
    folder = inner_folders[0] if inner_folders else path
    return {file.name: file.read_bytes for file in folder.iterdir() if file.is_file()}


def _unpack_archive(path: Path) -> Files:
    if not path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        return {}
    wanted = _file_names(_CIFAR_10) | _file_names(_CIFAR_100)
    contents = {}
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            if member.size > limits.CIFAR_FILE_BYTES or member.offset > 4 * limits.CIFAR_FILE_BYTES:
                raise ZooError(
                    f"{path} is too large for CIFAR, whose files have a limit of {limits.CIFAR_FILE_BYTES >> 20} MB "
                    "each. If it is other data, unpack it, and give the folder."
                )
            _, _, name = member.name.rpartition("/")
            if name in wanted and member.isreg() and (file := archive.extractfile(member)):
                contents[name] = file.read()
    return {name: partial(contents.pop, name) for name in contents}


def _file_names(layout: _Layout) -> set[str]:
    batches = [name for names in layout.batches.values() for name in names]
    return {layout.binary_classes, layout.python_classes, *batches, *(f"{name}.bin" for name in batches)}


def _read_binary(path: Path, files: Files, layout: _Layout) -> dict[str, Dataset]:
    def read_batch(name: str) -> Batch:
        data = files[f"{name}.bin"]()
        records = np.frombuffer(data, np.uint8).reshape(-1, layout.label_bytes + _PIXELS)
        return records[:, layout.label_bytes :], records[:, layout.label_bytes - 1]

    classes = files[layout.binary_classes]().decode().split()
    return {split: _join_batches(path, map(read_batch, names), classes) for split, names in layout.batches.items()}


def _read_python(path: Path, files: Files, layout: _Layout) -> dict[str, Dataset]:
    def unpickle(name: str) -> Any:
        return unpickler.load(untrusted.bounded(files[name]()), str(path))

    def read_batch(name: str) -> Batch:
        batch = unpickle(name)
        return batch["data"].array(), np.array(batch[f"{layout.label_key}s"])

    classes = [str(name) for name in unpickle(layout.python_classes)[f"{layout.label_key}_names"]]
    return {split: _join_batches(path, map(read_batch, names), classes) for split, names in layout.batches.items()}


def _join_batches(path: Path, batches: Iterable[Batch], classes: list[str]) -> Dataset:
    pixels, labels = zip(*batches, strict=True)
    channels_last = [rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for rows in pixels]
    pictures = np.concatenate(channels_last)  # [pictures, 32, 32, 3]
    targets = np.concatenate(labels).astype(np.int64)  # [pictures]
    if len(targets) != len(pictures) or targets.min() < 0 or targets.max() >= len(classes):
        raise ValueError("its labels do not fit its pictures and classes")
    return Dataset(str(path), ListedExamples(pictures, targets), tuple(classes))
