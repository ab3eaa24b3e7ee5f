"""Oxford Flowers-102: the folder with jpg/, imagelabels.mat and setid.mat. Its classes have only numbers, from 1."""

from functools import partial
from pathlib import Path

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.evidence import Evidence, Source, Strength
from zoo.files import matlab, untrusted

_SPLITS = {"train": "trnid", "val": "valid", "test": "tstid"}
_CLASSES = tuple(str(number) for number in range(1, 103))


def find(source: Source) -> Evidence | None:
    is_own = (source.path / "imagelabels.mat").is_file()
    return Evidence(Strength.STATED, partial(_read_splits, source.path)) if is_own else None


def _read_splits(path: Path) -> dict[str, Dataset]:
    if not (path / "jpg").is_dir() or not (path / "setid.mat").is_file():
        raise ZooError(f"{path} lacks setid.mat or jpg/. Put setid.mat there, and unpack 102flowers.tgz there.")
    with untrusted.reading(path, "Oxford Flowers-102"):
        targets = _count_from_zero(matlab.load(path / "imagelabels.mat", "labels")["labels"])  # [pictures]
        ids = matlab.load(path / "setid.mat", *_SPLITS.values())
        if targets.min() < 0 or targets.max() >= len(_CLASSES):
            raise ValueError("a label is not between 1 and 102")
        paths = [str(path / f"jpg/image_{number:05}.jpg") for number in range(1, len(targets) + 1)]
        dataset = Dataset(str(path), ListedExamples(paths, targets), _CLASSES)
        return {split: dataset.subset(_count_from_zero(ids[key])) for split, key in _SPLITS.items()}


def _count_from_zero(matlab_row: Array) -> Array:
    return matlab_row.ravel().astype(np.int64) - 1
