"""Darknet `.weights`: a header, then all the numbers with no names or shapes, so that only a Graph can cut them."""

import math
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
from zoo.graph.values import Shape
from zoo.weights.checkpoint import CANONICAL, Checkpoint
from zoo.weights.formats.file_format import FileFormat, ModelWriter, Probe

NAME = "Darknet"
_VERSION = struct.Struct("<3i")  # major, minor, revision
_SHORTEST_HEADER = 16

Shapes = dict[str, Shape]  # tensors in the file's order


def _sniff(probe: Probe) -> bool:
    """The header has no magic, so version 0.0.0 would claim any file that starts with zeros."""
    if len(probe.start) < _SHORTEST_HEADER:
        return False
    version = _VERSION.unpack_from(probe.start)
    return _is_known_version(*version) and any(version)


def _is_known_version(major: int, minor: int, revision: int) -> bool:
    return major in range(2) and minor in range(3) and revision in range(10)


def read(path: Path) -> Checkpoint:
    with untrusted.open_bounded(path) as stream:
        major, minor, revision = _VERSION.unpack(stream.read(_VERSION.size))
        if not _is_known_version(major, minor, revision):
            raise ValueError(f"its header gives the unknown version {major}.{minor}")
        stream.read(8 if (major, minor) >= (0, 2) else 4)  # the count of images seen
        values = np.frombuffer(stream.read(stream.left - stream.left % 4), "<f4")  # [all numbers]
    return Checkpoint(str(path), NAME, {"weights": values}, CANONICAL, cut=partial(cut, values, str(path)))


def _darknet_layers(graph: Graph) -> Iterator[tuple[str, str | None]]:
    """Darknet's layers: each a conv or dense layer, with the batch norm that follows it."""
    for name in graph.layers:
        node = graph[name]
        if node.shares:
            raise ZooError(f"a Darknet file cannot hold {name}, which shares its weights. Use another format.")
        if isinstance(node.op, ops.Conv | ops.Dense):
            yield name, graph.norm_after(name)
        elif not isinstance(node.op, ops.BatchNorm):
            raise ZooError(f"a Darknet file cannot hold {name}, a {type(node.op).__name__}. Use another format.")
        elif graph.norm_after(node.inputs[0]) != name:
            raise ZooError(f"a Darknet file cannot hold {name}, a batch norm that follows no conv. Use another format.")


def _shapes_by_layer(graph: Graph) -> list[Shapes]:
    layers = []
    for name, norm in _darknet_layers(graph):
        kernel = graph.params[f"{name}.weight"]
        vector_shape = kernel.shape[:1]
        bias = {f"{norm or name}.bias": vector_shape}
        weight = {f"{name}.weight": kernel.shape}
        norm_roles = ("weight", "running_mean", "running_var") if norm else ()
        norm_vectors = {f"{norm}.{role}": vector_shape for role in norm_roles}
        if kernel.kind == "conv":
            layers.append(bias | norm_vectors | weight)
        else:
            layers.append(bias | weight | norm_vectors)
    return layers


def _count_numbers(layers: list[Shapes]) -> int:
    return sum(math.prod(shape) for shapes in layers for shape in shapes.values())


def _count_backbone_layers(graph: Graph) -> int:
    """How many of Darknet's layers it takes to reach the backbone's last feature map."""
    backbone = graph.ancestors(graph.features[-1:] or graph.outputs)
    names = [name for name, _ in _darknet_layers(graph)]
    return max((count for count, name in enumerate(names, 1) if name in backbone), default=len(names))


def cut(values: Array, origin: str, spec: ModelSpec) -> tuple[Weights, bool]:
    """The tensors under the model's names, and whether the file ends early, after the backbone.

    A file for another class count, or for RGB input, is cut in its own shapes.
    """
    for candidate in _candidate_specs(spec, values.size):
        layers = _shapes_by_layer(candidate.graph)
        for count in reversed(range(_count_backbone_layers(candidate.graph), len(layers) + 1)):
            if _count_numbers(layers[:count]) == values.size:
                ends_early = count < len(layers)
                return _slice(values, layers[:count]), ends_early
    needed = _count_numbers(_shapes_by_layer(spec.graph))
    raise ZooError(
        f"{origin} does not fit {spec.name}: it holds {values.size:,} numbers, not {needed:,}. "
        f"It is {'cut short' if values.size < needed else 'too long'}, or it is for another model."
    )


def _candidate_specs(spec: ModelSpec, size: int) -> Iterator[ModelSpec]:
    """The variations of a model that a file of `size` numbers may be for."""
    for channels in dict.fromkeys([spec.in_channels, 3]):
        with suppress(ZooError):
            candidate = with_channels(spec, channels)
            yield candidate
            if candidate.num_classes and (num_classes := _solve_for_classes(candidate, size)):
                yield with_classes(candidate, num_classes)


def _solve_for_classes(spec: ModelSpec, size: int) -> int | None:
    """Every class adds as many numbers as the one before it. A head of one output serves for two, and tells nothing."""
    size_for_one = _count_numbers(_shapes_by_layer(with_classes(spec, 1).graph))
    size_for_two = _count_numbers(_shapes_by_layer(with_classes(spec, 2).graph))
    if size < size_for_one or size_for_two == size_for_one:
        return None
    further_classes, remainder = divmod(size - size_for_one, size_for_two - size_for_one)
    return None if remainder else 1 + further_classes


def _slice(values: Array, layers: list[Shapes]) -> Weights:
    tensors = {}
    start = 0
    for shapes in layers:
        for name, shape in shapes.items():
            end = start + math.prod(shape)
            tensors[name] = values[start:end].reshape(shape)
            start = end
    return tensors


def write(path: Path, spec: ModelSpec, weights: Weights) -> None:
    """A layer has a bias or a batch norm, so a bias before a batch norm moves into its mean."""
    graph = spec.graph
    weights = dict(weights)
    for name, norm in _darknet_layers(graph):
        if norm and f"{name}.bias" in weights:
            weights[f"{norm}.running_mean"] = weights[f"{norm}.running_mean"] - weights[f"{name}.bias"]
    with path.open("wb") as file:
        file.write(_VERSION.pack(0, 2, 0) + bytes(8))
        for shapes in _shapes_by_layer(graph):
            for name, shape in shapes.items():
                array = weights[name] if name in weights else np.zeros(shape)
                file.write(np.ascontiguousarray(array, "<f4").data)


FORMAT = FileFormat(
    NAME,
    "a Darknet file",
    (".weights",),
    sniff=_sniff,
    read=read,
    writer=ModelWriter((".weights",), write),
)
