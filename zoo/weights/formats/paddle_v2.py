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
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.files import protobuf, untrusted
from zoo.weights.checkpoint import PADDLE, Checkpoint
from zoo.weights.formats.file_format import FileFormat, LayerWriter, Probe
from zoo.weights.matching.grouping import Layer

NAME = "Paddle v2 tar"
GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC_OFFSET = 257
_HEADER = struct.Struct("<IIQ")
SUFFIXES = {"weight": "w0", "running_mean": "w1", "running_var": "w2", "bias": "wbias"}
_PREFIXES = {"conv": "conv", "batch_norm": "batch_norm", "dense": "fc_layer"}
_CONFIG_SUFFIX = ".protobuf"
_LONGEST_PADDING = 2**20


@cache
def _parameter_config() -> Any:
    """The fields of Paddle's ParameterConfig that we use."""
    fields = {
        "name": protobuf.Field(1, "bytes"),
        "size": protobuf.Field(2, "uint64"),
        "dims": protobuf.Field(9, "uint64", repeated=True),
    }
    return protobuf.make_message_class("ParameterConfig", {"ParameterConfig": fields})


def read(path: Path) -> Checkpoint:
    members = _read_members(path)
    names = [name for name in members if not name.endswith(_CONFIG_SUFFIX)]
    configs = {name: members.pop(name + _CONFIG_SUFFIX) for name in names}
    if strays := members.keys() - configs.keys():
        raise ValueError(f"{min(strays)} describes no tensor")
    tensors = {}
    for name in names:
        version, width, count = _HEADER.unpack_from(members[name])
        values = np.frombuffer(members[name], "<f4", offset=_HEADER.size)  # [count]
        config = protobuf.parse(_parameter_config(), configs[name])
        sizes_agree = config.HasField("size") and count == config.size == values.size
        if (version, width) != (0, 4) or not sizes_agree:
            raise ValueError(f"{name} declares {count} numbers of {width} bytes, and holds {values.nbytes} bytes")
        dims = list(config.dims)
        scope, _, suffix = name.rpartition(".")
        of_batch_norm = f"{scope}.{SUFFIXES['running_var']}" in configs
        is_vector = suffix == SUFFIXES["bias"] or (of_batch_norm and 1 in dims)
        tensors[name] = values if is_vector or not dims else values.reshape(dims)
    return Checkpoint(str(path), NAME, tensors, PADDLE, flat_kernels=True)


def _read_members(path: Path) -> dict[str, bytes]:
    size = path.stat().st_size
    with path.open("rb") as raw:
        packed = raw.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    room = limits.expansion(size) if packed else size
    members = {}
    with gzip.open(path) if packed else path.open("rb") as file:
        with tarfile.open(fileobj=_Capped(file, room), mode="r|") as archive:  # type: ignore[call-overload]
            for member in archive:
                if member.isdir():
                    continue
                name = member.name.removeprefix("./")
                overruns = member.offset_data + member.size > room
                if overruns and packed:
                    raise untrusted.expansion_error(path)
                if overruns or not member.isreg() or member.issparse() or name in members:
                    raise ValueError(f"its member {name} is cut short, repeated, or not a plain file")
                members[name] = archive.extractfile(member).read()
            end = archive.offset
        # tarfile stops quietly at a damaged header. Only blocks of zeros may follow, and Paddle wrote none.
        file.seek(end)
        tail = file.read(_LONGEST_PADDING + 1)
        only_padding = not any(tail) and len(tail) % tarfile.BLOCKSIZE == 0
        if not only_padding or file.tell() > room:  # which it is after a seek past the end of a plain tar
            raise ValueError("it is cut short, or has bytes left over at its end")
    return members


class _Capped:
    """Stops a gzip stream that unpacks without end inside a header, which tarfile reads before we see its size."""

    def __init__(self, file: io.BufferedIOBase, room: int) -> None:
        self._file = file
        self._room = room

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
                config = _parameter_config()(name=name.encode(), size=array.size, dims=_dims(layer, role, array))
                _add(archive, name + _CONFIG_SUFFIX, config.SerializeToString())


def _dims(layer: Layer, role: str, array: Array) -> tuple[int, ...]:
    if layer.kind == "conv":
        return () if role == "weight" else (array.size, 1)
    return array.shape if array.ndim == 2 else (1, array.size)


def _add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))


def _sniff(probe: Probe) -> bool:
    return probe.start.startswith(GZIP_MAGIC) or probe.start.startswith(b"ustar", _TAR_MAGIC_OFFSET)


FORMAT = FileFormat(
    NAME,
    "a Paddle v2 parameter tar",
    (".tar", ".gz", ".tgz"),
    sniff=_sniff,
    read=read,
    writer=LayerWriter((".tar", ".tar.gz", ".tgz"), write, tensor_name, rename_in_order=numbered),
)
