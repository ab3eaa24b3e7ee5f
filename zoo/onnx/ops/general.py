"""Reductions, products and tables, as ONNX nodes."""

import numpy as np

from zoo.graph import ops
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _reduce(op: ops.Reduce, site: Site, x: Value) -> Value:
    nodes = site.nodes
    axes = sorted(map(site.axis, op.axes))
    if op.function == "argmax":
        return nodes.as_float(nodes.add("ArgMax", x, axis=axes[0]))
    if op.function == "sum":  # the only one that takes its axes as an input in opset 17
        return nodes.add("ReduceSum", x, np.array(axes))
    return nodes.add(f"Reduce{op.function.title()}", x, axes=axes)


@lower.register
def _softmax(op: ops.Softmax, site: Site, x: Value) -> Value:
    return site.nodes.add("LogSoftmax" if op.log else "Softmax", x, axis=site.axis(op.axis))


@lower.register
def _matmul(op: ops.MatMul, site: Site, left: Value, right: Value) -> Value:
    return site.nodes.add("MatMul", left, right)


@lower.register
def _table(op: ops.Table, site: Site, x: Value) -> Value:
    """A batch of one, which `model.build` repeats where that is needed."""
    (table,) = site.tensors
    return site.nodes.constant(table[None])
