"""Weights from NumPy, so that a seed means the same on every backend."""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.ops import Param


def initial_weights(graph: Graph, seed: int, names: Iterable[str] | None = None) -> Weights:
    """The weights that training starts from. A tensor depends only on the seed, its name and its shape."""
    return {name: _draw(graph.params[name], _stream(seed, name)) for name in (graph.params if names is None else names)}


def lively_weights(graph: Graph, seed: int = 0) -> Weights:
    """Random weights and statistics under which every layer matters and the outputs depend on the input.

    Initial weights would hide most mistakes: their statistics are 0 and 1, and some scales start at zero.
    """
    weights: Weights = {}
    for layer, params in graph.layers.items():
        node = graph[layer]
        source = layer if not isinstance(node.op, ops.BatchNorm) else node.inputs[0]
        # A small variance lets a wrong epsilon show.
        spread = 0.1 if graph.norm_after(source) else 1.0
        for role, param in params.items():
            rng = _stream(seed, graph.tensor(layer, role))
            if len(param.shape) == 3:  # tokens
                value: Array = rng.normal(0, 0.5, param.shape)
            elif len(param.shape) > 1:
                value = rng.standard_normal(param.shape, np.float32)
                value *= spread * math.sqrt(2 / math.prod(param.shape[1:]))
            elif role == "weight":
                value = rng.uniform(0.5, 1.5, param.shape) * (0.3 if _ends_branch(graph, layer) else 1.0)
            elif role == "running_var":
                value = rng.uniform(0.5, 1.5, param.shape) * spread**2
            else:
                value = rng.normal(0, 0.1 * spread, param.shape)
            weights[graph.tensor(layer, role)] = value.astype(np.float32, copy=False)
    return weights


def _ends_branch(graph: Graph, name: str) -> bool:
    """Whether the layer feeds a residual sum, which would double the variance at each block."""
    while True:
        readers = [each for each in graph.readers[name] if not isinstance(each.op, ops.GlobalPool)]  # less a squeeze
        if len(readers) != 1 or not isinstance(readers[0].op, ops.Activation | ops.Dropout | ops.Multiply):
            return len(readers) == 1 and isinstance(readers[0].op, ops.Add)
        name = readers[0].name


def _stream(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _draw(param: Param, rng: np.random.Generator) -> Array:
    shape, kind, scale = param.shape, param.init.kind, param.init.value
    if kind == "constant":
        return np.full(shape, scale, np.float32)
    if kind == "uniform":
        values = rng.random(shape, np.float32) * 2 - 1
        scale /= math.sqrt(math.prod(shape[1:]))
    else:
        values = rng.standard_normal(shape, np.float32)
    if kind == "he_normal":
        scale *= math.sqrt(2 / (shape[0] * math.prod(shape[2:])))  # by fan-out
    while kind == "truncated_normal" and (outside := np.abs(values) > 2).any():
        values[outside] = rng.standard_normal(np.count_nonzero(outside), np.float32)
    values *= scale
    return values
