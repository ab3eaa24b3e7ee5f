"""NumPy's `.npz` archives."""

import io
import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from zoo.base.arrays import Array
from zoo.files import untrusted
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats.file_format import FileFormat, LayerWriter, Probe
from zoo.weights.matching.grouping import Layer
from zoo.weights.matching.order import is_deliberate


def read(path: Path) -> Checkpoint:
    with untrusted.open_zip(path) as archive:
        tensors = {
            name.removesuffix(".npy"): _parse(untrusted.read_member(archive, name)) for name in archive.namelist()
        }
    return Checkpoint(str(path), "npz", tensors, ordered=is_deliberate(list(tensors)))


def _parse(data: bytes) -> Array:
    """`np.load` would allocate whatever the header declares."""
    file = io.BytesIO(data)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code, and not plain arrays")
    return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if fortran else "C")


def write(path: Path, layers: list[Layer]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for layer in layers:
            for role, array in layer.tensors.items():
                with archive.open(zipfile.ZipInfo(f"{layer.tensor(role)}.npy"), "w", force_zip64=True) as member:
                    npy.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def _sniff(probe: Probe) -> bool:
    return bool(probe.zip_members) and all(name.endswith(".npy") for name in probe.zip_members)


FORMAT = FileFormat("npz", "an npz file", (".npz",), _sniff, read, LayerWriter((".npz",), write))
