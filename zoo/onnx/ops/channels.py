"""The ops that work on the channels, as ONNX nodes."""

import numpy as np

from zoo.graph import ops
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _dense(op: ops.Dense, site: Site, x: Value) -> Value:
    kernel, *bias = site.tensors  # (units, C), and (units,) if the op has a bias
    add = site.nodes.add
    if site.x.kind in ("tokens", "tensor"):
        y = add("MatMul", x, kernel.T)  # (N, ..., units)
        return y + bias[0] if op.bias else y
    if site.x.kind == "map":
        return add("Conv", x, kernel[..., None, None], *bias)
    return add("Gemm", x, kernel, *bias, transB=1)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Value) -> Value:
    return site.nodes.add("BatchNormalization", x, *site.tensors, epsilon=op.epsilon)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Value) -> Value:
    nodes = site.nodes
    if site.x.kind != "map":
        return nodes.add("LayerNormalization", x, *site.tensors, epsilon=op.epsilon)
    x = nodes.transpose(x, [0, 2, 3, 1])  # (N, H, W, C)
    x = nodes.add("LayerNormalization", x, *site.tensors, epsilon=op.epsilon)
    return nodes.transpose(x, [0, 3, 1, 2])


@lower.register
def _group_norm(op: ops.GroupNorm, site: Site, x: Value) -> Value:
    """Opset 17 has only the instance norm, so each group poses as a channel."""
    nodes = site.nodes
    if op.groups == site.x.channels:
        return nodes.add("InstanceNormalization", x, *site.tensors, epsilon=op.epsilon)
    scale, offset = site.tensors  # (C,)
    groups = nodes.reshape(x, [0, op.groups, -1])
    groups = nodes.add("InstanceNormalization", groups, np.ones(op.groups), np.zeros(op.groups), epsilon=op.epsilon)
    y = nodes.add("Reshape", groups, nodes.add("Shape", x))
    return y * scale[:, None, None] + offset[:, None, None]


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Value) -> Value:
    """OpenVINO computes ONNX's own LRN wrongly at some sizes, so a 1x1 conv sums the neighbouring channels."""
    channels = np.arange(site.x.channels)
    are_neighbours = np.abs(channels[:, None] - channels) <= op.radius  # (C, C)
    kernel = np.where(are_neighbours, float(op.alpha), 0.0)[..., None, None]  # (C, C, 1, 1)
    bias = np.full(site.x.channels, float(op.bias))
    base = site.nodes.add("Conv", x * x, kernel, bias)  # bias + alpha * the neighbours' sum of squares
    return x * site.nodes.add("Pow", base, -float(op.beta))


@lower.register
def _l2_normalize(op: ops.L2Normalize, site: Site, x: Value) -> Value:
    add = site.nodes.add
    norm = add("ReduceL2", x, axes=[1])  # (N, 1)
    return add("Div", x, add("Max", norm, 1e-12))


@lower.register
def _scale(op: ops.Scale, site: Site, x: Value) -> Value:
    (scale,) = site.tensors  # (C,)
    return x * scale[:, None, None]


@lower.register
def _affine(op: ops.Affine, site: Site, x: Value) -> Value:
    scale, bias = site.tensors  # (1,)
    return x * scale + bias


@lower.register
def _prelu(op: ops.PReLU, site: Site, x: Value) -> Value:
    (slope,) = site.tensors
    return site.nodes.add("PRelu", x, slope[:, None, None] if site.x.kind == "map" else slope)


@lower.register
def _shuffle(op: ops.Shuffle, site: Site, x: Value) -> Value:
    nodes = site.nodes
    groups = nodes.reshape(x, [0, op.groups, site.x.channels // op.groups, -1])  # (N, groups, C / groups, H * W)
    return nodes.add("Reshape", nodes.transpose(groups, [0, 2, 1, 3]), nodes.add("Shape", x))
