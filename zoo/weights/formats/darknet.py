"""Darknet `.weights`: a header, then all the numbers with no names or shapes, so that only a Graph can cut them."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.files import untrusted
from zoo.graph import ops
from zoo.graph.adapt import with_channels, with_classes
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.weights.checkpoint import CANONICAL, Checkpoint
from zoo.weights.formats.file_format import FileFormat, ModelWriter

NAME = "Darknet"
_VERSION = struct.Struct("<3i")


def has_header(start: bytes) -> bool:
    if len(start) < 16:
        return False
    major, minor, revision = _VERSION.unpack_from(start)
    return major in range(2) and minor in range(3) and revision in range(10)


def read(path: Path) -> Checkpoint:
    with untrusted.open_bounded(path) as stream:
        header = stream.read(_VERSION.size)
        major, minor, _ = _VERSION.unpack(header)
        if not has_header(header + bytes(4)):
            raise ValueError(f"its header gives the unknown version {major}.{minor}")
        stream.read(8 if major * 10 + minor >= 2 else 4)  # the count of images seen
        values = np.frombuffer(stream.read(stream.left - stream.left % 4), "<f4")
    return Checkpoint(str(path), NAME, {"weights": values}, CANONICAL, cut=partial(cut, values, str(path)))


def _units(graph: Graph) -> Iterator[tuple[str, str | None]]:
    """Darknet's layers: each a conv or dense layer, with the batch norm that follows it."""
    for name in graph.layers:
        node = graph[name]
        if isinstance(node.op, ops.Conv | ops.Dense):
            yield name, graph.norm_after(name)
        elif not isinstance(node.op, ops.BatchNorm):
            raise ZooError(f"a Darknet file cannot hold {name}, a {type(node.op).__name__}. Use another format.")
        elif graph.norm_after(node.inputs[0]) != name:
            raise ZooError(f"a Darknet file cannot hold {name}, a batch norm that follows no conv. Use another format.")


def _records(graph: Graph) -> list[dict[str, tuple[int, ...]]]:
    """For each of Darknet's layers, the tensors in the file's order."""
    records = []
    for name, norm in _units(graph):
        kernel = graph.params[f"{name}.weight"].shape
        vectors = {f"{norm}.{role}": kernel[:1] for role in ("weight", "running_mean", "running_var") if norm}
        bias, weight = {f"{norm or name}.bias": kernel[:1]}, {f"{name}.weight": kernel}
        records.append(
            bias | vectors | weight if graph.params[f"{name}.weight"].kind == "conv" else bias | weight | vectors
        )
    return records


def _size(records: list[dict[str, tuple[int, ...]]]) -> int:
    return sum(int(np.prod(shape)) for record in records for shape in record.values())


def cut(values: Array, origin: str, spec: ModelSpec) -> tuple[Weights, bool]:
    """The tensors under the model's names, and whether the file ends early, after the backbone.

    A file for another class count, or for RGB input, is cut in its own shapes.
    """
    for candidate in _candidates(spec, values.size):
        records, graph = _records(candidate.graph), candidate.graph
        trunk = graph.ancestors(graph.features[-1:] or graph.outputs)
        least = max((index for index, (name, _) in enumerate(_units(graph), 1) if name in trunk), default=len(records))
        for count in range(len(records), least - 1, -1):
            if _size(records[:count]) == values.size:
                return _slice(values, records[:count]), count < len(records)
    needed = _size(_records(spec.graph))
    raise ZooError(
        f"{origin} does not fit {spec.name}: it holds {values.size:,} numbers, not {needed:,}. "
        f"It is {'cut short' if values.size < needed else 'too long'}, or it is for another model."
    )


def _candidates(spec: ModelSpec, size: int) -> Iterator[ModelSpec]:
    for channels in dict.fromkeys([spec.in_channels, 3]):
        with suppress(ZooError):
            yield (base := with_channels(spec, channels))
            if base.num_classes:
                one, two = (_size(_records(with_classes(base, count).graph)) for count in (1, 2))
                if size >= one and (size - one) % (two - one) == 0:
                    yield with_classes(base, 1 + (size - one) // (two - one))


def _slice(values: Array, records: list[dict[str, tuple[int, ...]]]) -> Weights:
    tensors, start = {}, 0
    for name, shape in (item for record in records for item in record.items()):
        tensors[name] = values[start : start + int(np.prod(shape))].reshape(shape)
        start += tensors[name].size
    return tensors


def write(path: Path, spec: ModelSpec, weights: Weights) -> None:
    """A layer has a bias or a batch norm, so a bias before a batch norm moves into its mean."""
    graph = spec.graph
    weights = dict(weights)
    for name, norm in _units(graph):
        if norm and f"{name}.bias" in weights:
            weights[f"{norm}.running_mean"] = weights[f"{norm}.running_mean"] - weights[f"{name}.bias"]
    with path.open("wb") as file:
        file.write(_VERSION.pack(0, 2, 0) + bytes(8))
        for name, shape in (item for record in _records(graph) for item in record.items()):
            file.write(np.ascontiguousarray(weights[name] if name in weights else np.zeros(shape), "<f4").data)


FORMAT = FileFormat(
    NAME,
    "a Darknet file",
    (".weights",),
    sniff=lambda probe: has_header(probe.start) and any(probe.start[: _VERSION.size]),
    read=read,
    writer=ModelWriter((".weights",), write),
)
