"""The ops that only move numbers, as ONNX nodes."""

import numpy as np

from zoo.graph import ops
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _flatten(op: ops.Flatten, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x)


@lower.register
def _expand(op: ops.Expand, site: Site, x: Value) -> Value:
    return site.nodes.add("Unsqueeze", x, np.array([2, 3]))


@lower.register
def _concat(op: ops.Concat, site: Site, *inputs: Value) -> Value:
    return site.nodes.concat(list(inputs), site.axis(op.axis))


@lower.register
def _to_tensor(op: ops.ToTensor, site: Site, x: Value) -> Value:
    return site.nodes.transpose(x, [0, 2, 3, 1]) if op.channels_last else x


@lower.register
def _to_map(op: ops.ToMap, site: Site, x: Value) -> Value:
    return site.nodes.transpose(x, [0, 3, 1, 2]) if op.channels_last else x


@lower.register
def _reshape(op: ops.Reshape, site: Site, x: Value) -> Value:
    return site.nodes.reshape(x, [0, *op.shape])


@lower.register
def _transpose(op: ops.Transpose, site: Site, x: Value) -> Value:
    return site.nodes.transpose(x, [0, *map(site.axis, op.axes)])


@lower.register
def _slice(op: ops.Slice, site: Site, x: Value) -> Value:
    return site.nodes.slice(x, site.axis(op.axis), op.start, op.stop, op.step)


@lower.register
def _take(op: ops.Take, site: Site, x: Value) -> Value:
    return site.nodes.add("Gather", x, np.array(op.indices), axis=site.axis(op.axis))
