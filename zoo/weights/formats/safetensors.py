"""Safetensors files. Ours hold one metadata entry: JSON with the format version, the ModelSpec and a checksum.

A run's checkpoint adds its record to that entry, and its optimizer's tensors under names such as `velocity/fc.bias`.
A file in int8 adds what `int8_tensors` says.
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np
from attrs import evolve
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from zoo.base import limits, schema
from zoo.base.arrays import Weights, number_type
from zoo.base.errors import reason
from zoo.base.versions import check_version, lowest_version
from zoo.graph.int8 import Int8Model
from zoo.graph.spec import NEWEST_VERSION, ModelSpec
from zoo.weights.checkpoint import CANONICAL, MOVING_AVERAGE, OPTIMIZER_STATE, Checkpoint
from zoo.weights.formats import int8_tensors
from zoo.weights.formats.file_format import FileFormat, ModelWriter

KEY = "twinzoo"
AVERAGE = "average"


def is_model_file(path: Path) -> bool:
    """Whether it is a file of ours, as its header alone tells."""
    return _read_header(path) is not None


def holds_int8(path: Path) -> bool:
    """Likewise."""
    try:
        return "int8" in json.loads(_read_header(path) or "{}")
    except (ValueError, TypeError, RecursionError):
        return False


def _read_header(path: Path) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with safe_open(path, "numpy") as file:
            header: str | None = (file.metadata() or {}).get(KEY)
            return header
    except (OSError, SafetensorError):
        return None


def read(path: Path) -> Checkpoint:
    with safe_open(path, "numpy") as file:
        header = (file.metadata() or {}).get(KEY)
        names = file.keys()
        if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            number_type("bfloat16")  # which teaches NumPy the type
        tensors = {name: file.get_tensor(name) for name in names}
    if header is None:
        return Checkpoint(str(path), "safetensors", tensors)
    record = json.loads(header)
    check_version(record["version"], str(path), NEWEST_VERSION)
    if record.pop("crc32") != _checksum(record, tensors):
        raise ValueError("its contents do not match their checksum")
    limits.check_layers(len(record["spec"]["graph"]["nodes"]))
    spec = schema.structure(record["spec"], ModelSpec, f"the model in {path}")
    int8 = None
    if "int8" in record:
        tensors, int8 = int8_tensors.unpack(record["int8"], tensors, spec)
    in_order = {name: tensors[name] for name in spec.graph.params if name in tensors} | tensors
    checkpoint = Checkpoint(str(path), "twinzoo", in_order, CANONICAL, ordered=True, spec=spec, int8=int8)
    if "training" not in record:
        return checkpoint
    slots: dict[str, Weights] = {}
    for key in [key for key in in_order if "/" in key]:
        slot, _, name = key.partition("/")
        slots.setdefault(slot, {})[name] = in_order.pop(key)
    left_out = {slot: MOVING_AVERAGE if slot == AVERAGE else OPTIMIZER_STATE for slot in slots}
    return evolve(checkpoint, left_out=left_out, averaged=slots.get(AVERAGE, {}), training=(record["training"], slots))


def write(
    path: Path,
    spec: ModelSpec,
    weights: Weights,
    training: dict[str, object] | None = None,
    training_version: int = 1,
    int8: Int8Model | None = None,
) -> None:
    """`training` is a run's record, which needs this version of the format."""
    version = max(lowest_version(spec), training_version, int8.SINCE_VERSION if int8 else 1)
    record = {"version": version, "spec": schema.unstructure(spec)}
    if training is not None:
        record["training"] = training
    if int8 is not None:
        record["int8"], weights = int8_tensors.pack(weights, int8)
    tensors = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    record["crc32"] = _checksum(record, tensors)
    try:
        save_file(tensors, path, {KEY: json.dumps(record, separators=(",", ":"))})
    except SafetensorError as error:
        # The library says "... I/O error: No space left on device (os error 28)".
        cause = reason(error).rpartition("error: ")[2].partition(" (os")[0]
        raise OSError(cause) from error


def _checksum(record: object, tensors: Weights) -> int:
    crc = zlib.crc32(json.dumps(record, sort_keys=True).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(name.encode(), crc)
        crc = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, crc)
    return crc


FORMAT = FileFormat(
    "twinzoo",
    "a safetensors file",
    (".safetensors",),
    sniff=lambda probe: probe.start[5:9] == b"\0\0\0{",  # the end of the header's length, and its JSON
    read=read,
    writer=ModelWriter((".safetensors",), write, holds_model=True, holds_dtype=True),
)
