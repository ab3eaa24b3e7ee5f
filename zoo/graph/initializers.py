"""Weights from NumPy, so that a seed means the same on every backend."""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import Param


def initial_weights(graph: Graph, seed: int, names: Iterable[str] | None = None) -> Weights:
    """The weights that training starts from, or those of `names`. Each depends on the seed, its name and its shape."""
    names = graph.params if names is None else names
    return {name: _draw_initial(graph.params[name], _generator(seed, name)) for name in names}


def lively_weights(graph: Graph, seed: int = 0) -> Weights:
    """Random weights and statistics under which every layer matters and the outputs depend on the input.

    Initial weights would hide most mistakes: their statistics are 0 and 1, and some scales start at zero.
    """
    return {
        name: _draw_lively(graph, layer, role, _generator(seed, name)).astype(np.float32, copy=False)
        for layer in graph.layers
        for role, name in graph.tensors(layer).items()
    }


def _generator(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _draw_initial(param: Param, rng: np.random.Generator) -> Array:
    shape, init = param.shape, param.init
    if init.kind == "constant":
        return np.full(shape, init.value, np.float32)
    if init.kind == "uniform":
        fan_in = math.prod(shape[1:])
        values = rng.random(shape, np.float32) * 2 - 1
        values *= init.value / math.sqrt(fan_in)
        return values
    values = rng.standard_normal(shape, np.float32)
    if init.kind == "truncated_normal":
        while (outside := np.abs(values) > 2).any():
            values[outside] = rng.standard_normal(np.count_nonzero(outside), np.float32)
    if init.kind == "he_normal":
        fan_out = shape[0] * math.prod(shape[2:])
        values *= init.value * math.sqrt(2 / fan_out)
    else:
        values *= init.value
    return values


def _draw_lively(graph: Graph, layer: str, role: str, rng: np.random.Generator) -> Array:
    node, param = graph[layer], graph.layers[layer][role]
    # A layer and the batch norm after it get a small variance, which lets a wrong epsilon show.
    normalized = node.inputs[0] if isinstance(node.op, ops.BatchNorm) else layer
    spread = 0.1 if graph.norm_after(normalized) else 1.0
    if isinstance(node.op, ops.PReLU):
        return rng.uniform(0.1, 0.5, param.shape)
    if param.kind in ("table", "constant"):
        return rng.normal(0, 0.5, param.shape)
    if param.is_kernel:
        fan_in = math.prod(param.shape[1:])
        kernel = rng.standard_normal(param.shape, np.float32)
        kernel *= spread * math.sqrt(2 / fan_in)
        return kernel
    if role == "weight":
        return rng.uniform(0.5, 1.5, param.shape) * (0.3 if _ends_branch(graph, layer) else 1.0)
    if role == "running_var":
        return rng.uniform(0.5, 1.5, param.shape) * spread**2
    return rng.normal(0, 0.1 * spread, param.shape)


def _ends_branch(graph: Graph, name: str) -> bool:
    """Whether the layer feeds a residual sum, which would double the variance at each block."""
    while True:
        # The pool of a squeeze-and-excite is no second path.
        readers = [reader for reader in graph.readers[name] if not isinstance(reader.op, ops.GlobalPool)]
        if len(readers) != 1:
            return False
        if not isinstance(readers[0].op, ops.Activation | ops.Dropout | ops.Multiply):
            return isinstance(readers[0].op, ops.Add)
        name = readers[0].name
