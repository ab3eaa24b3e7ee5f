"""Paddle v2 parameter tars, plain or gzip.

Each tensor is two members. `<name>` is a header (uint32 0, uint32 4, uint64 count) and float32 data, and
`<name>.protobuf` is a ParameterConfig with the name, the size and the dims. Conv kernels are OIHW without dims, so they
are read flat. Conv biases are (n, 1), dense kernels (in, out), and other vectors (1, n).
"""

import gzip
import io
import itertools
import struct
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.files import untrusted
from zoo.weights.checkpoint import PADDLE, Checkpoint
from zoo.weights.formats.file_format import FileFormat, LayerWriter
from zoo.weights.matching.grouping import Layer

NAME = "Paddle v2 tar"
GZIP_MAGIC = b"\x1f\x8b"
_HEADER = struct.Struct("<IIQ")
SUFFIXES = {"weight": "w0", "running_mean": "w1", "running_var": "w2", "bias": "wbias"}
_PREFIXES = {"conv": "conv", "batch_norm": "batch_norm", "dense": "fc_layer"}
_NAME, _SIZE, _DIMS = 1, 2, 9  # field numbers of ParameterConfig


def read(path: Path) -> Checkpoint:
    members = _members(path)
    configs = {name: members.pop(f"{name}.protobuf") for name in list(members) if not name.endswith(".protobuf")}
    if strays := members.keys() - configs.keys():
        raise ValueError(f"{min(strays)} describes no tensor")
    tensors = {}
    for name, config in configs.items():
        version, width, count = _HEADER.unpack_from(members[name])
        values = np.frombuffer(members[name], "<f4", offset=_HEADER.size)
        size, dims = _parse_config(config)
        if (version, width) != (0, 4) or not count == size == values.size:
            raise ValueError(f"{name} declares {count} numbers of {width} bytes, and holds {values.nbytes} bytes")
        scope, _, suffix = name.rpartition(".")
        vector = suffix == "wbias" or (f"{scope}.w2" in configs and 1 in dims)
        tensors[name] = values if vector or not dims else values.reshape(dims)
    return Checkpoint(str(path), NAME, tensors, PADDLE, flat_kernels=True)


def _members(path: Path) -> dict[str, bytes]:
    size = path.stat().st_size
    with path.open("rb") as raw:
        packed = raw.read(2) == GZIP_MAGIC
    with gzip.open(path) if packed else path.open("rb") as file:
        room, members = limits.expansion(size) if packed else size, {}
        with tarfile.open(fileobj=_Capped(file, room), mode="r|") as archive:  # type: ignore[call-overload]
            for member in archive:
                if member.isdir():
                    continue
                name = member.name.removeprefix("./")
                if packed:
                    untrusted.check_expansion(path, member.offset_data + member.size)
                if (
                    not member.isreg()
                    or member.issparse()
                    or name in members
                    or member.offset_data + member.size > room
                ):
                    raise ValueError(f"its member {name} is cut short, repeated, or not a plain file")
                members[name] = archive.extractfile(member).read()
            end = archive.offset
        # tarfile stops quietly at a damaged header. Only blocks of zeros may follow, and Paddle wrote none.
        file.seek(end)
        tail = file.read(2**20 + 1)
        if any(tail) or len(tail) % 512 or file.tell() > room or (not tail and not packed and end != size):
            raise ValueError("it is cut short, or has bytes left over at its end")
    return members


class _Capped:
    """Stops a gzip stream that unpacks without end."""

    def __init__(self, file: io.BufferedIOBase, room: int) -> None:
        self._file, self._room = file, room

    def read(self, count: int) -> bytes:
        data = self._file.read(count)
        self._room -= len(data)
        if self._room < 0:
            raise ValueError("it unpacks out of all proportion to its size")
        return data


def numbered(layers: list[Layer]) -> list[Layer]:
    """The layers under Paddle's default names, which count each kind in the order of creation."""
    _check_kinds(layers)
    counters = {kind: itertools.count() for kind in _PREFIXES}
    return [evolve(layer, name=f"___{_PREFIXES[layer.kind]}_{next(counters[layer.kind])}__") for layer in layers]


def _check_kinds(layers: list[Layer]) -> None:
    for layer in layers:
        if layer.kind not in ("conv", "dense") and "running_var" not in layer.tensors:
            raise ZooError(f"a v2 tar cannot hold {layer.name}: it is no conv, dense or batch norm. Write .pdparams.")


def tensor_name(layer: Layer, role: str) -> str:
    return f"{layer.name}.{SUFFIXES.get(role, role)}"


def write(path: Path, layers: list[Layer]) -> None:
    compress = path.suffix.lower() in (".gz", ".tgz")
    _check_kinds(layers)
    with tarfile.open(path, "w:gz" if compress else "w:", format=tarfile.GNU_FORMAT) as archive:
        for layer in layers:
            for role, array in layer.tensors.items():
                name = tensor_name(layer, role)
                array = array.T if array.ndim == 2 else array
                _add(archive, name, _HEADER.pack(0, 4, array.size) + array.astype("<f4", copy=False).tobytes())
                _add(archive, f"{name}.protobuf", _config(name, array.size, _dims(layer, role, array)))


def _dims(layer: Layer, role: str, array: Array) -> tuple[int, ...]:
    if layer.kind == "conv":
        return () if role == "weight" else (array.size, 1)
    return array.shape if array.ndim == 2 else (1, array.size)


def _add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def _config(name: str, size: int, dims: tuple[int, ...]) -> bytes:
    text = name.encode()
    numbers = [_SIZE << 3, size, *(number for dim in dims for number in (_DIMS << 3, dim))]
    return _varint(_NAME << 3 | 2) + _varint(len(text)) + text + b"".join(map(_varint, numbers))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _read_varint(stream: untrusted.Bounded) -> int:
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number in a ParameterConfig never ends")


def _numbers(stream: untrusted.Bounded) -> Iterator[tuple[int, int]]:
    """The whole numbers of a protobuf message, each with its field."""
    while stream.left:
        field, wire = divmod(_read_varint(stream), 8)
        if wire == 0:
            yield field, _read_varint(stream)
            continue
        data = untrusted.bounded(stream.read(_read_varint(stream) if wire == 2 else {1: 8, 5: 4}.get(wire, -1)))
        while field == _DIMS and data.left:  # packed
            yield field, _read_varint(data)


def _parse_config(config: bytes) -> tuple[int | None, list[int]]:
    numbers = list(_numbers(untrusted.bounded(config)))
    return dict(numbers).get(_SIZE), [number for field, number in numbers if field == _DIMS]


FORMAT = FileFormat(
    NAME,
    "a Paddle v2 parameter tar",
    (".tar", ".gz", ".tgz"),
    sniff=lambda probe: probe.start.startswith(GZIP_MAGIC) or probe.start[257:262] == b"ustar",
    read=read,
    writer=LayerWriter((".tar", ".tar.gz", ".tgz"), write, tensor_name, rename_in_order=numbered),
)
