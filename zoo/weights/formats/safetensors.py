"""Safetensors files. Ours hold one metadata entry: JSON with the format version, the ModelSpec and a checksum."""

import json
import zlib
from pathlib import Path

import ml_dtypes  # noqa: F401  teaches NumPy bfloat16
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from zoo import schema
from zoo.errors import reason
from zoo.graph.arrays import Weights
from zoo.spec import FORMAT_VERSION, ModelSpec, check_version
from zoo.weights.checkpoint import CANONICAL, Checkpoint

KEY = "twinzoo"


def read(path: Path) -> Checkpoint:
    with safe_open(path, "numpy") as file:
        header = (file.metadata() or {}).get(KEY)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if header is None:
        return Checkpoint(str(path), "safetensors", tensors)
    record = json.loads(header)
    check_version(record["version"], str(path))
    if record["crc32"] != _checksum(record["spec"], tensors):
        raise ValueError("its contents do not match their checksum")
    spec = schema.structure(record["spec"], ModelSpec, f"the model in {path}")
    in_order = {name: tensors[name] for name in spec.graph.params if name in tensors} | tensors
    return Checkpoint(str(path), "twinzoo", in_order, CANONICAL, True, spec)


def write(path: Path, spec: ModelSpec, weights: Weights) -> None:
    tensors = {name: np.ascontiguousarray(array) for name, array in weights.items()}
    described = schema.unstructure(spec)
    record = {"version": FORMAT_VERSION, "crc32": _checksum(described, tensors), "spec": described}
    try:
        save_file(tensors, path, {KEY: json.dumps(record, separators=(",", ":"))})
    except SafetensorError as error:
        raise OSError(reason(error)) from error


def _checksum(spec: object, tensors: Weights) -> int:
    crc = zlib.crc32(json.dumps(spec, sort_keys=True).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, zlib.crc32(name.encode(), crc))
    return crc
