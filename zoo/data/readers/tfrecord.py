"""A TFRecord file, or a folder of them, with the features `train/image` and `train/label`, or those of another split.

An image is raw uint8 224x224x3, and a label 5 raw float32. One pass checks each record and keeps its place and label.
"""

import math
import re
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, reason
from zoo.base.notes import note
from zoo.base.progress import bar
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.evidence import Deferred, Evidence, LazySplits, Source, Strength
from zoo.data.labels import numbered
from zoo.data.readers import tfrecord_container
from zoo.data.split_names import SPLITS, WHOLE, split_in

_SHAPE = (224, 224, 3)
_IMAGE_BYTES = math.prod(_SHAPE)
_OUTPUTS = 5
_NAME = re.compile(r"[^.].*\.(tfrecords?|tfrec|records?)([-.]\d+(-of-\d+)?)?(\.gz)?", re.I)
_RECORDS_TO_TELL_A_SPLIT = 1000


class _Example(NamedTuple):
    split: str  # as its features name it
    picture: Array  # uint8 [224, 224, 3]
    label: Array  # float32 [5]


class _Pictures(Sequence[Array]):
    """Read from the files on demand. `places` is [pictures, 2]: a file's number, and an offset in it."""

    def __init__(self, files: list[Path], places: Array) -> None:
        self._files = files
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        number, offset = self._places[index].tolist()
        try:
            with self._files[number].open("rb") as file:
                return _parse_example(tfrecord_container.read(file, offset)).picture
        except (OSError, ValueError) as error:
            raise ZooError(f"{self._files[number]} changed while it was in use: {reason(error)}. Restore it.") from None


def find_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if _NAME.fullmatch(path.name) or tfrecord_container.is_container(path) else []
    return [file for file in sorted(path.iterdir()) if _NAME.fullmatch(file.name) and file.is_file()]


def find(source: Source) -> Evidence | None:
    files = find_files(source.path)
    return Evidence(Strength.STATED, partial(_read_splits, source, files)) if files else None


def _read_splits(source: Source, files: list[Path]) -> LazySplits:
    by_split: dict[str, list[Path]] = {}
    for file in files:
        if file != source.path and not file.stat().st_size:
            note(f"{file} is empty, so it is left out.")
            continue
        # People write one split's feature names into every file, so a file's name goes first.
        by_features = _split_of_features(file)
        by_name = split_in([file.name])
        split = by_features if by_name == WHOLE else by_name
        by_split.setdefault(split, []).append(file)
    read = partial(_read_split, str(source.path), source.options.max_bad_records)
    return {split: Deferred(partial(read, split, paths)) for split, paths in by_split.items()}


def _split_of_features(file: Path) -> str:
    """The split that the first sound example names."""
    cause = "it is empty"
    for _, record in islice(tfrecord_container.scan(file), _RECORDS_TO_TELL_A_SPLIT):
        try:
            return _parse_example(record).split
        except ValueError as error:
            cause = str(error)
    raise ZooError(
        f"{file} holds no sound example: {cause}. Give an uncompressed TFRecord file whose train/image or val/image "
        "is raw uint8 224x224x3, and whose train/label or val/label is 5 raw float32."
    )


def _parse_example(record: bytes | tfrecord_container.Damage) -> _Example:
    """Raises ValueError with the cause."""
    if isinstance(record, tfrecord_container.Damage):
        raise ValueError(record.cause)
    features = tfrecord_container.byte_features(record)
    prefix = next((name for name in SPLITS if {f"{name}/image", f"{name}/label"} <= features.keys()), None)
    if prefix is None:
        raise ValueError("it lacks an image or a label as bytes")
    image, label = features[f"{prefix}/image"], features[f"{prefix}/label"]
    if len(image) != _IMAGE_BYTES:
        raise ValueError(f"its image has {len(image)} bytes")
    if len(label) != 4 * _OUTPUTS:
        raise ValueError(f"its label has {len(label)} bytes, not {4 * _OUTPUTS}")
    values = np.frombuffer(label, "<f4")
    if not (np.abs(values) < limits.REGRESSION_TARGET).all():
        raise ValueError("its label is not finite")
    return _Example(SPLITS[prefix], np.frombuffer(image, np.uint8).reshape(_SHAPE), values)


def _read_split(origin: str, max_bad_records: int, split: str, paths: list[Path]) -> Dataset:
    places = array("q")  # flat and packed, since there may be millions
    labels = array("f")
    bad_records = 0
    total_bytes = sum(path.stat().st_size for path in paths)
    with bar(f"checking {split}", total_bytes, unit="B", unit_scale=True) as progress_bar:
        for number, path in enumerate(paths):
            file_split = _split_of_features(path)
            for offset, record in tfrecord_container.scan(path):
                size = _size_in_file(record)
                progress_bar.update(size)
                try:
                    example = _parse_example(record)
                except ValueError as error:
                    lost = max(1, round(size / _IMAGE_BYTES))  # damage may span several records
                    _note_skipped(path, offset, lost, error)
                    bad_records += lost
                    if bad_records > max_bad_records:
                        raise ZooError(
                            f"{path}: more than {max_bad_records} records are bad. Write the file again, or raise "
                            "--max-bad-records."
                        ) from None
                    continue
                if example.split != file_split:
                    raise ZooError(
                        f"{path} mixes {file_split} and {example.split} records. Give each split its own file."
                    )
                places.extend((number, offset))
                labels.extend(example.label)
    pictures = _Pictures(paths, np.array(places).reshape(-1, 2))
    targets = np.array(labels).reshape(-1, _OUTPUTS)  # [pictures, 5]
    return Dataset(origin, ListedExamples(pictures, targets), numbered(_OUTPUTS))


def _size_in_file(record: bytes | tfrecord_container.Damage) -> int:
    if isinstance(record, tfrecord_container.Damage):
        return record.size
    return tfrecord_container.framed_size(record)


def _note_skipped(path: Path, offset: int, lost: int, error: ValueError) -> None:
    more = f", with about {lost - 1} after it" if lost > 1 else ""
    note(f"{path}: the record at byte {offset} is skipped{more}: {error}.")
