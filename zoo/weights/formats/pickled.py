"""Pickled arrays: Paddle's `.pdparams` state dicts, and plain dicts and lists."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.files import unpickler, untrusted
from zoo.weights.checkpoint import PADDLE, Checkpoint
from zoo.weights.formats import state_dict
from zoo.weights.formats.file_format import FileFormat, LayerWriter, Probe
from zoo.weights.matching.grouping import Layer
from zoo.weights.matching.own_names import PADDLE_SUFFIXES, swap_for_paddle

PADDLE_FORMAT = "Paddle"
_NAME_TABLE = "StructuredToParameterName@@"


def read(path: Path) -> Checkpoint:
    with untrusted.open_bounded(path) as stream:
        content = unpickler.load_with_objects(stream)
    empty = Checkpoint(str(path), "pickle", {})
    if isinstance(content, dict):
        marked = content.pop(_NAME_TABLE, None) is not None or path.suffix.lower() == ".pdparams"
        if marked:
            empty = Checkpoint(str(path), PADDLE_FORMAT, {}, PADDLE)
    return state_dict.unpack(content, empty, path)


@frozen
class _Lazy:
    """Pickles as an array in C order, which is laid out only when its turn comes."""

    array: Array

    def __reduce__(self) -> Any:
        reconstruct = np.empty(0).__reduce__()[0]
        # NumPy's state of an array: a version, the shape, the type, whether it is in Fortran order, and the data.
        state = 1, self.array.shape, self.array.dtype, False, self.array.tobytes()
        return reconstruct, (np.ndarray, (0,), b"b"), state


def tensor_name(layer: Layer, role: str) -> str:
    return f"{layer.name}.{PADDLE_SUFFIXES.get(role, role)}"


def write_pdparams(path: Path, layers: list[Layer]) -> None:
    state: dict[str, object] = {
        tensor_name(layer, role): _Lazy(swap_for_paddle(array, layer.kind))
        for layer in layers
        for role, array in layer.tensors.items()
    }
    with path.open("wb") as file:
        pickler = pickle.Pickler(file, protocol=4)
        pickler.fast = True  # no memo, which would keep a copy of every array
        pickler.dump(state | {_NAME_TABLE: {name: name for name in state}})


def _sniff(probe: Probe) -> bool:
    """A binary pickle starts with its protocol, and an older one with a dict or a list."""
    return bool(re.match(rb"\x80|\([dl]p\d|[\]}]q", probe.start))


FORMAT = FileFormat(
    PADDLE_FORMAT,
    "a pickle of arrays",
    (".pdparams", ".pkl", ".pickle"),
    sniff=_sniff,
    read=read,
    writer=LayerWriter((".pdparams",), write_pdparams, tensor_name),
)
