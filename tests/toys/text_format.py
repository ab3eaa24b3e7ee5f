"""A whole weight format in one file: a line of magic, and then the tensors as JSON."""

import json

import numpy as np

from zoo.weights.checkpoint import CANONICAL, Checkpoint
from zoo.weights.formats.file_format import FileFormat, LayerWriter

MAGIC = b"TOY\n"


def read(path):
    lists = json.loads(path.read_bytes().removeprefix(MAGIC))
    return Checkpoint(str(path), "toy", {name: np.float32(values) for name, values in lists.items()}, CANONICAL)


def write(path, layers):
    lists = {layer.tensor(role): array.tolist() for layer in layers for role, array in layer.tensors.items()}
    path.write_bytes(MAGIC + json.dumps(lists).encode())


FORMAT = FileFormat(
    "toy", "a toy file", (".toy",), lambda probe: probe.start.startswith(MAGIC), read, LayerWriter((".toy",), write)
)
