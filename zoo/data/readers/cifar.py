"""CIFAR-10 and CIFAR-100, binary or Python version: the archive, its folder, or the folder above that."""

import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.files import unpickler, untrusted

_PIXELS = 3 * 32 * 32
_TEN = {"train": [f"data_batch_{index}" for index in range(1, 6)], "test": ["test_batch"]}
_HUNDRED = {"train": ["train"], "test": ["test"]}
# Each kind is known by its file of class names: the files of its splits, and the bytes or key of a label.
_BINARY = {"batches.meta.txt": (_TEN, 1), "fine_label_names.txt": (_HUNDRED, 2)}
_PYTHON = {"batches.meta": (_TEN, "label"), "meta": (_HUNDRED, "fine_label")}
_NAMES = {
    *_BINARY,
    *_PYTHON,
    *(name + end for kind in (_TEN, _HUNDRED) for names in kind.values() for name in names for end in ("", ".bin")),
}


def read(path: Path) -> dict[str, Dataset]:
    with untrusted.reading(path, "CIFAR as it is distributed"):
        files = _files(path)
        marker = next((name for name in (*_BINARY, *_PYTHON) if name in files), None)
        if marker is None:
            return {}
        if marker in _BINARY:
            splits, width = _BINARY[marker]
            classes = files[marker]().decode().split()
            parts = {
                split: [_binary(files[f"{name}.bin"](), width) for name in names] for split, names in splits.items()
            }
        else:
            splits, key = _PYTHON[marker]
            classes = unpickler.load(untrusted.bounded(files[marker]()), str(path))[f"{key}_names"]
            parts = {split: [_pickled(files[name](), key, path) for name in names] for split, names in splits.items()}
        return {split: _dataset(path, batches, tuple(map(str, classes))) for split, batches in parts.items()}


def _files(path: Path) -> dict[str, Callable[[], bytes]]:
    if path.is_dir():
        inner = [each for each in path.glob("cifar-10*") if each.is_dir()]
        if len(inner) > 1:
            raise ZooError(f"{path} holds several CIFAR folders. Name one.")
        return {each.name: each.read_bytes for each in (inner[0] if inner else path).iterdir() if each.is_file()}
    if not path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        return {}
    contents = {}
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            if member.size > limits.CIFAR_FILE_BYTES or member.offset > 4 * limits.CIFAR_FILE_BYTES:
                raise ValueError("it is far too large")
            if name in _NAMES and member.isreg() and (file := archive.extractfile(member)):
                contents[name] = file.read()
    return {name: partial(contents.pop, name) for name in contents}


def _binary(data: bytes, width: int) -> tuple[Array, Array]:
    records = np.frombuffer(data, np.uint8).reshape(-1, width + _PIXELS)
    return records[:, width:], records[:, width - 1]


def _pickled(data: bytes, key: str, path: Path) -> tuple[Array, Array]:
    batch = unpickler.load(untrusted.bounded(data), str(path))
    return batch["data"].array(), np.array(batch[f"{key}s"])


def _dataset(path: Path, batches: list[tuple[Array, Array]], classes: tuple[str, ...]) -> Dataset:
    pictures = np.concatenate([pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for pixels, _ in batches])
    targets = np.concatenate([labels for _, labels in batches]).astype(np.int64)
    if len(targets) != len(pictures) or not 0 <= targets.min() <= targets.max() < len(classes):
        raise ValueError("its labels do not fit its pictures and classes")
    return Dataset(str(path), ListedExamples(pictures, targets), classes)
