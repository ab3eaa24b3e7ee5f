"""Rounded values and int8 layers as QuantizeLinear and DequantizeLinear nodes, which engines fuse into int8 kernels."""

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.int8 import Grid
from zoo.onnx.nodes import Nodes, Value
from zoo.onnx.ops import Site
from zoo.onnx.ops.maps import convolve


def round_value(nodes: Nodes, x: Value, grid: Grid) -> Value:
    """Levels are unsigned, as the instructions of x86 want them."""
    step, zero = nodes.store(np.array(grid.step, np.float32)), nodes.store(np.array(grid.zero, np.uint8))
    return nodes.add("DequantizeLinear", nodes.add("QuantizeLinear", x, step, zero), step, zero)


def lower_int8(op: ops.Op, site: Site, x: Value, grid: Grid, steps: Array) -> Value:
    """A conv or a dense layer whose input lies on `grid`, and whose kernel has these steps."""
    nodes = site.nodes
    codes, bias = site.tensors
    if isinstance(op, ops.Dense) and site.x.kind != "vector":
        return nodes.add("MatMul", x, _decode(nodes, codes.T, steps, axis=1)) + bias
    bias_steps = steps * np.float32(grid.step)  # those of the sums
    bias_codes = np.rint(bias.astype(np.float64) / bias_steps).astype(np.int32)
    tensors = _decode(nodes, codes, steps, axis=0), _decode(nodes, bias_codes, bias_steps, axis=0)
    if isinstance(op, ops.Conv):
        return convolve(op, site, x, *tensors)
    return nodes.add("Gemm", x, *tensors, transB=1)


def _decode(nodes: Nodes, codes: Array, steps: Array, axis: int) -> Value:
    zeros = np.zeros(len(steps), codes.dtype)
    return nodes.add("DequantizeLinear", *map(nodes.store, (codes, steps, zeros)), axis=axis)
