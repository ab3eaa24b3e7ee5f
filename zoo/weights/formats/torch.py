"""PyTorch files, zip and legacy, read without PyTorch."""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from attrs import define, frozen

from zoo.base.arrays import Array, number_type
from zoo.base.errors import ZooError
from zoo.files import unpickler, untrusted
from zoo.files.unpickler import Opaque
from zoo.weights.checkpoint import CANONICAL, Checkpoint
from zoo.weights.formats import state_dict
from zoo.weights.formats.file_format import FileFormat, Probe

LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_DTYPES = {
    "Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": "bfloat16", "Long": "<i8", "Int": "<i4",
    "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?",
}  # fmt: skip


@frozen
class _StorageType:
    name: str


@define
class _Storage:
    dtype: np.dtype[Any]
    count: int
    data: bytes | None = None

    def fill(self, data: bytes) -> None:
        if len(data) != self.count * self.dtype.itemsize:
            raise ValueError(f"a storage of {self.count} numbers has {len(data)} bytes")
        self.data = data


@frozen
class _View(unpickler.Tensor):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self) -> Array:
        storage = self.storage
        if storage.data is None or math.prod(self.shape) > storage.count or min((self.offset, *self.strides)) < 0:
            raise ValueError("a tensor does not fit its storage")
        byte_offset = self.offset * storage.dtype.itemsize
        byte_strides = [stride * storage.dtype.itemsize for stride in self.strides]
        # NumPy checks that the view stays inside the buffer.
        return np.ndarray(self.shape, storage.dtype, storage.data, byte_offset, byte_strides)


def _view(storage: _Storage | Opaque, offset: int, shape: Any, strides: Any, *_: object) -> _View | Opaque:
    if isinstance(storage, Opaque):
        return storage
    return _View(storage, int(offset), tuple(map(int, shape)), tuple(map(int, strides)))


def _without_attributes(rebuild: Any, _tensor_class: object, arguments: Any, _attributes: object) -> object:
    return rebuild(*arguments)


_STAND_INS = {f"torch.{kind}Storage": _StorageType(dtype) for kind, dtype in _DTYPES.items()} | {
    "torch._utils._rebuild_tensor": _view,
    "torch._utils._rebuild_tensor_v2": _view,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": _without_attributes,
}


def _load(stream: untrusted.Bounded) -> tuple[object, dict[str, _Storage]]:
    """The pickle, and the storages that it needs, still empty."""
    storages: dict[str, _Storage] = {}

    def resolve(reference: Any) -> _Storage | Opaque:
        _, kind, *details = reference
        if isinstance(kind, Opaque):  # a type of number that we lack; or in the legacy format, a module's class
            return kind
        key, _device, count, *view = details
        if not isinstance(kind, _StorageType) or not isinstance(key, str) or any(view):
            raise ValueError("it refers to an unknown kind of storage")
        return storages.setdefault(key, _Storage(number_type(kind.name), int(count)))

    return unpickler.load_with_objects(stream, _STAND_INS, resolve), storages


def _unpack(content: object, path: Path) -> Checkpoint:
    return state_dict.unpack(content, Checkpoint(str(path), "PyTorch", {}, CANONICAL), path)


def read_zip(path: Path) -> Checkpoint:
    with untrusted.open_zip(path) as archive:
        names = archive.namelist()
        root = min((name for name in names if name.endswith("/data.pkl")), key=len).removesuffix("data.pkl")
        if f"{root}byteorder" in names and untrusted.read_member(archive, f"{root}byteorder") != b"little":
            raise ValueError("it is big-endian")
        stream = untrusted.bounded(untrusted.read_member(archive, f"{root}data.pkl"))
        content, storages = _load(stream)
        stream.finish()
        for key, storage in storages.items():
            storage.fill(untrusted.read_member(archive, f"{root}data/{key}"))
    return _unpack(content, path)


def read_legacy(path: Path) -> Checkpoint:
    with untrusted.open_bounded(path) as stream:
        _magic, _protocol, system = (unpickler.load(stream, str(path)) for _ in range(3))
        if not system["little_endian"]:
            raise ValueError("it is big-endian")
        content, storages = _load(stream)
        for key in unpickler.load(stream, str(path)):
            if key not in storages:  # so its length is unknown
                raise ZooError(f"{path} holds numbers of a type that we do not read. Save the state_dict() in floats.")
            (count,) = struct.unpack("<q", stream.read(8))
            storages[key].fill(stream.read(count * storages[key].dtype.itemsize))
    return _unpack(content, path)


def _sniff(probe: Probe) -> bool:
    return _is_legacy(probe) or any(name.endswith("/data.pkl") for name in probe.zip_members)


def _is_legacy(probe: Probe) -> bool:
    return probe.start.startswith(b"\x80") and LEGACY_MAGIC in probe.start[:32]


def read(path: Path) -> Checkpoint:
    return read_legacy(path) if _is_legacy(Probe(path)) else read_zip(path)


FORMAT = FileFormat("PyTorch", "a PyTorch file", (".pth", ".pt", ".th", ".bin"), _sniff, read)
