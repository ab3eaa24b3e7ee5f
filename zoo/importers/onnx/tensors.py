"""The tensors of an ONNX file, inside it or beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array, number_type
from zoo.base.errors import ZooError
from zoo.importers.tracing.constants import Unsupported, check_size, stored

_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool", 10: "float16",
    11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16",
}  # fmt: skip
# Where a tensor without raw bytes lists its numbers. The other types use int32_data.
_LISTS = {
    "float32": "float_data", "float64": "double_data", "int64": "int64_data", "uint32": "uint64_data",
    "uint64": "uint64_data",
}  # fmt: skip
_HALVES = ("float16", "bfloat16")
_TEXT = 8
_EXTERNAL = 1


def element_type(code: int) -> np.dtype[Any]:
    if code not in _TYPES:
        raise Unsupported(f"has the element type {code}, which is no number of 8 to 64 bits that we take")
    return number_type(_TYPES[code])


def is_text(tensor: Any) -> bool:
    return bool(tensor.data_type == _TEXT)


class TensorReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._external_bytes: dict[Path, int] = {}  # read so far, by file
        self.has_halves = False

    def note_type(self, code: Any) -> None:
        self.has_halves |= isinstance(code, int) and _TYPES.get(code) in _HALVES

    def read(self, tensor: Any, name: str) -> Array:
        try:
            dtype = element_type(tensor.data_type)
        except Unsupported as error:
            raise ZooError(f"{self._path}: the tensor {name!r:.100} {error}. Export the model in float32.") from None
        self.note_type(tensor.data_type)
        shape = tuple(tensor.dims)
        if min(shape, default=0) < 0:
            raise ValueError(f"the tensor {name!r:.100} has the shape {shape}")
        if 0 in shape:
            check_size(shape)
        if tensor.data_location == _EXTERNAL:
            numbers = self._read_external(tensor, name, dtype, math.prod(shape))
        elif tensor.HasField("raw_data"):
            numbers = np.frombuffer(tensor.raw_data, dtype)
        else:
            numbers = np.array(getattr(tensor, _LISTS.get(dtype.name, "int32_data")))
            numbers = numbers.astype(np.uint16).view(dtype) if dtype.name in _HALVES else numbers.astype(dtype)
        if numbers.size != math.prod(shape):
            raise ValueError(f"the tensor {name!r:.100} has the shape {shape}, but {numbers.size} numbers")
        return stored(numbers.reshape(shape), name)

    def _read_external(self, tensor: Any, name: str, dtype: np.dtype[Any], count: int) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        file = self._find_external(entries["location"])
        offset, length = int(entries.get("offset", 0)), count * dtype.itemsize
        size = file.stat().st_size
        if int(entries.get("length", length)) != length:
            raise ValueError(f"the tensor {name!r:.100} has {count} numbers, but {entries['length']:.20} bytes")
        if not 0 <= offset <= size - length:
            raise ZooError(f"{file} is cut short, or is not the data of {self._path}. Copy or fetch it again.")
        self._external_bytes[file] = self._external_bytes.get(file, 0) + length
        if self._external_bytes[file] > size + limits.expansion(0):
            raise ValueError(f"its tensors overlap in {file.name}")
        return np.fromfile(file, dtype, count, offset=offset)

    def _find_external(self, location: str) -> Path:
        folder = self._path.absolute().parent.resolve()
        file = (folder / location).resolve()
        if not file.is_relative_to(folder):
            raise ZooError(
                f"{self._path} keeps weights in {location!r:.200}, which lies or links outside its folder, and is not "
                "read. Save the model with its data beside it."
            )
        if not file.is_file():
            raise ZooError(
                f"{self._path} keeps its weights in {location!r:.200}, which is missing. Copy that file beside it."
            )
        return file
