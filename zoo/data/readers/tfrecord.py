"""A TFRecord file, or a folder of them, with the features `train/image` and `train/label`, or those of another split.

An image is raw uint8 224x224x3, and a label 5 raw float32. One pass checks each record and keeps its place and label.
"""

import logging
import re
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.base.progress import bar
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.labels import numbered
from zoo.data.readers import tfrecord_container
from zoo.data.splits import SPLITS, WHOLE, Found, split_in

log = logging.getLogger(__name__)

_SHAPE, _OUTPUTS = (224, 224, 3), 5
_NAME = re.compile(r"[^.].*\.(tfrecords?|tfrec|records?)([-.]\d+(-of-\d+)?)?(\.gz)?", re.I)
_RECORDS_TO_TELL_A_SPLIT = 1000


class _Pictures(Sequence[Array]):
    """Read from the files on demand."""

    def __init__(self, files: list[Path], places: Array) -> None:
        self._files, self._places = files, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        number, offset = self._places[index].tolist()
        try:
            with self._files[number].open("rb") as file:
                return _example(tfrecord_container.read(file, offset))[1]
        except (OSError, ValueError) as error:
            raise ZooError(f"{self._files[number]} changed while it was in use: {reason(error)}. Restore it.") from None


def files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if _NAME.fullmatch(path.name) or tfrecord_container.is_container(path) else []
    return [each for each in sorted(path.iterdir()) if _NAME.fullmatch(each.name) and each.is_file()]


def read(path: Path, max_bad_records: int) -> Found:
    by_split: dict[str, list[Path]] = {}
    for file in files(path):
        if file != path and not file.stat().st_size:
            log.warning("%s is empty, so it is left out.", file)
            continue
        named, inner = split_in([file.name]), _split(file)  # people write one split's feature names into every file
        by_split.setdefault(inner if named == WHOLE else named, []).append(file)
    return {split: partial(_dataset, str(path), split, each, max_bad_records) for split, each in by_split.items()}


def _split(file: Path) -> str:
    cause = "it is empty"
    for _, record in islice(tfrecord_container.scan(file), _RECORDS_TO_TELL_A_SPLIT):
        try:
            return _example(record)[0]
        except ValueError as error:
            cause = str(error)
    raise ZooError(
        f"{file} holds no sound example: {cause}. Give an uncompressed TFRecord file whose train/image or val/image "
        "is raw uint8 224x224x3, and whose train/label or val/label is 5 raw float32."
    )


def _example(record: bytes | tfrecord_container.Damage) -> tuple[str, Array, Array]:
    """Its split, picture and label. Raises ValueError with the cause."""
    if isinstance(record, tfrecord_container.Damage):
        raise ValueError(record.cause)
    features = tfrecord_container.byte_features(record)
    prefix = next((name for name in SPLITS if {f"{name}/image", f"{name}/label"} <= features.keys()), None)
    if prefix is None:
        raise ValueError("it lacks an image or a label as bytes")
    image, label = features[f"{prefix}/image"], features[f"{prefix}/label"]
    if len(image) != np.prod(_SHAPE):
        raise ValueError(f"its image has {len(image)} bytes")
    if len(label) != 4 * _OUTPUTS:
        raise ValueError(f"its label has {len(label)} bytes, not {4 * _OUTPUTS}")
    if not (np.abs(values := np.frombuffer(label, "<f4")) < 1e18).all():
        raise ValueError("its label is not finite")
    return SPLITS[prefix], np.frombuffer(image, np.uint8).reshape(_SHAPE), values


def _dataset(origin: str, split: str, paths: list[Path], max_bad_records: int) -> Dataset:
    places, labels, bad = array("q"), array("f"), 0
    with bar(f"checking {split}", sum(path.stat().st_size for path in paths), unit="B", unit_scale=True) as shown:
        for number, path in enumerate(paths):
            inner = _split(path)
            for offset, record in tfrecord_container.scan(path):
                size = (
                    record.size
                    if isinstance(record, tfrecord_container.Damage)
                    else tfrecord_container.framed_size(record)
                )
                shown.update(size)
                try:
                    own_split, _, label = _example(record)
                    if own_split != inner:
                        raise ZooError(f"{path} mixes {inner} and {own_split} records. Give each split its own file.")
                except ValueError as error:
                    bad += (lost := max(1, round(size / np.prod(_SHAPE))))
                    more = f", with about {lost - 1} after it" if lost > 1 else ""
                    log.warning("%s: the record at byte %d is skipped%s: %s.", path, offset, more, error)
                    if bad > max_bad_records:
                        raise ZooError(
                            f"{path}: more than {max_bad_records} records are bad. Write the file again, or raise "
                            "--max-bad-records."
                        ) from None
                    continue
                places.extend((number, offset))
                labels.extend(label)
    pictures = _Pictures(paths, np.array(places).reshape(-1, 2))
    return Dataset(origin, ListedExamples(pictures, np.array(labels).reshape(-1, _OUTPUTS)), numbered(_OUTPUTS))
