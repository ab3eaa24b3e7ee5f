"""Oxford Flowers-102: the folder with jpg/, imagelabels.mat and setid.mat. Its classes have only numbers, from 1."""

from pathlib import Path

import numpy as np

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.files import matlab, untrusted

_SPLITS = {"train": "trnid", "val": "valid", "test": "tstid"}


def read(path: Path) -> dict[str, Dataset]:
    if not (path / "imagelabels.mat").is_file():
        return {}
    if not (path / "jpg").is_dir() or not (path / "setid.mat").is_file():
        raise ZooError(f"{path} lacks setid.mat or jpg/. Put setid.mat there, and unpack 102flowers.tgz there.")
    with untrusted.reading(path, "Oxford Flowers-102"):
        targets = matlab.load(path / "imagelabels.mat", "labels")["labels"].ravel().astype(np.int64) - 1
        ids = matlab.load(path / "setid.mat", *_SPLITS.values())
        paths = [str(path / f"jpg/image_{number:05}.jpg") for number in range(1, len(targets) + 1)]
        whole = Dataset(str(path), ListedExamples(paths, targets), tuple(str(number) for number in range(1, 103)))
        if not 0 <= targets.min() <= targets.max() < 102:
            raise ValueError("a label is not between 1 and 102")
        return {split: whole.subset(ids[key].ravel().astype(np.int64) - 1) for split, key in _SPLITS.items()}
