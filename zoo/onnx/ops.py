"""Each op as ONNX nodes, in NCHW.

In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

import math
from functools import reduce, singledispatch
from typing import Any

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.onnx.nodes import Nodes, Value


@frozen
class Site:
    """Where an op stands: the type of its first input, and its tensors in the order of their roles."""

    nodes: Nodes
    x: ValueType
    tensors: list[Array]


@singledispatch
def lower(op: ops.Op, site: Site, *inputs: Value) -> Value:
    raise NotImplementedError(type(op))


def _window_attributes(op: ops.Window, site: Site) -> dict[str, Any]:
    geometry = {"kernel_shape": op.kernel, "strides": op.stride}
    if op.padding == "same" and op.stride != (1, 1) and op.span != (1, 1):
        return geometry | {"auto_pad": "SAME_UPPER"}
    _, height, width = site.x.shape
    top, bottom, left, right = op.sides(height, width)
    return geometry | {"pads": [top, left, bottom, right]}


@lower.register
def _conv(op: ops.Conv, site: Site, x: Value) -> Value:
    return site.nodes.add(
        "Conv", x, *site.tensors, dilations=op.dilation, group=op.groups, **_window_attributes(op, site)
    )


@lower.register
def _dense(op: ops.Dense, site: Site, x: Value) -> Value:
    kernel, *bias = site.tensors  # (units, C), and (units,) if the op has a bias
    add = site.nodes.add
    if site.x.kind == "tokens":
        y = add("MatMul", x, kernel.T)  # (N, L, units)
        return y + bias[0] if op.bias else y
    if site.x.kind == "map":
        return add("Conv", x, kernel[..., None, None], *bias)
    return add("Gemm", x, kernel, *bias, transB=1)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Value) -> Value:
    nodes = site.nodes
    if site.x.kind != "map":
        return nodes.add("LayerNormalization", x, *site.tensors, epsilon=op.epsilon)
    x = nodes.transpose(x, [0, 2, 3, 1])  # (N, H, W, C)
    x = nodes.add("LayerNormalization", x, *site.tensors, epsilon=op.epsilon)
    return nodes.transpose(x, [0, 3, 1, 2])


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Value) -> Value:
    return site.nodes.add("BatchNormalization", x, *site.tensors, epsilon=op.epsilon)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site, x: Value) -> Value:
    return site.nodes.add("MaxPool", x, **_window_attributes(op, site))


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site, x: Value) -> Value:
    return site.nodes.add("AveragePool", x, count_include_pad=0, **_window_attributes(op, site))


@lower.register
def _global_pool(op: ops.GlobalPool, site: Site, x: Value) -> Value:
    pooled = site.nodes.add("GlobalMaxPool" if op.kind == "max" else "GlobalAveragePool", x)  # (N, C, 1, 1)
    return site.nodes.add("Flatten", pooled)  # (N, C)


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Value) -> Value:
    """OpenVINO computes ONNX's own LRN wrongly at some sizes, so a 1x1 conv sums the neighbouring channels."""
    channels = np.arange(site.x.channels)
    are_neighbours = np.abs(channels[:, None] - channels) <= op.radius  # (C, C)
    kernel = np.where(are_neighbours, float(op.alpha), 0.0)[..., None, None]  # (C, C, 1, 1)
    bias = np.full(site.x.channels, float(op.bias))
    base = site.nodes.add("Conv", x * x, kernel, bias)  # bias + alpha * the neighbours' sum of squares
    return x * site.nodes.add("Pow", base, -float(op.beta))


_ACTIVATIONS = {
    "relu": "Relu", "elu": "Elu", "selu": "Selu", "softplus": "Softplus", "softsign": "Softsign",
    "sigmoid": "Sigmoid", "tanh": "Tanh", "hard_swish": "HardSwish",
}  # fmt: skip


@lower.register
def _activation(op: ops.Activation, site: Site, x: Value) -> Value:
    add = site.nodes.add
    match op.function:
        case "leaky_relu":
            return add("LeakyRelu", x, alpha=op.slope)
        case "softmax":
            return add("Softmax", x, axis=1)
        case "hard_sigmoid":
            return add("HardSigmoid", x, alpha=1 / 6, beta=0.5)
        case "relu6":
            return add("Clip", x, 0.0, 6.0)
        case "silu":
            return x * add("Sigmoid", x)
        case "mish":
            return x * add("Tanh", add("Softplus", x))
        case "gelu":
            return x * (add("Erf", add("Div", x, math.sqrt(2))) + 1.0) * 0.5
    return add(_ACTIVATIONS[op.function], x)


@lower.register
def _l2_normalize(op: ops.L2Normalize, site: Site, x: Value) -> Value:
    add = site.nodes.add
    norm = add("ReduceL2", x, axes=[1])  # (N, 1)
    return add("Div", x, add("Max", norm, 1e-12))


@lower.register
def _rescale(op: ops.Rescale, site: Site, x: Value) -> Value:
    shape = (-1, 1, 1) if site.x.kind == "map" else (-1,)
    scale = np.array(op.scale, float).reshape(shape)
    offset = np.array(op.offset, float).reshape(shape)
    return x * scale + offset


@lower.register
def _dropout(op: ops.Dropout, site: Site, x: Value) -> Value:
    return x


@lower.register
def _flatten(op: ops.Flatten, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x)


@lower.register
def _expand(op: ops.Expand, site: Site, x: Value) -> Value:
    return site.nodes.add("Unsqueeze", x, np.array([2, 3]))


@lower.register
def _pad(op: ops.Pad, site: Site, x: Value) -> Value:
    top, bottom, left, right = op.sides
    channels_before, channels_after = op.channels
    begins = [0, channels_before, top, left]
    ends = [0, channels_after, bottom, right]
    return site.nodes.add("Pad", x, np.array(begins + ends))


@lower.register
def _upsample(op: ops.Upsample, site: Site, x: Value) -> Value:
    attributes: dict[str, Any] = {"mode": "linear"}
    if op.method == "nearest":
        attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    scales = np.array([1.0, 1.0, *op.factor])
    return site.nodes.add("Resize", x, None, scales, **attributes)


@lower.register
def _add(op: ops.Add, site: Site, *inputs: Value) -> Value:
    return reduce(Value.__add__, inputs)


@lower.register
def _multiply(op: ops.Multiply, site: Site, *inputs: Value) -> Value:
    return reduce(Value.__mul__, inputs)


@lower.register
def _concat(op: ops.Concat, site: Site, *inputs: Value) -> Value:
    return site.nodes.concat(list(inputs), 1)


@lower.register
def _scale(op: ops.Scale, site: Site, x: Value) -> Value:
    (scale,) = site.tensors  # (C,)
    return x * scale[:, None, None]


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Value) -> Value:
    nodes = site.nodes
    (token,) = site.tensors  # (1, 1, C)
    x = nodes.reshape(x, [0, site.x.channels, -1])  # (N, C, H * W); to ONNX, 0 means the length that it has
    patches = nodes.transpose(x, [0, 2, 1])  # (N, H * W, C)
    batch_size = nodes.add("Shape", patches, end=1)
    repeats = nodes.concat([batch_size, np.array([1, 1])], 0)
    class_token = nodes.add("Expand", token, repeats)  # (N, 1, C)
    return nodes.concat([class_token, patches], 1)  # (N, 1 + H * W, C)


@lower.register
def _position(op: ops.Position, site: Site, x: Value) -> Value:
    (positions,) = site.tensors  # (1, L, C)
    return x + positions


@lower.register
def _attention(op: ops.Attention, site: Site, x: Value) -> Value:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    nodes = site.nodes
    channels, length = op.output(site.x).shape
    head_width = channels // op.heads

    def split_heads(third: int, axes: list[int]) -> Value:
        y = x[:, :, third * channels : (third + 1) * channels]  # (N, L, C)
        y = nodes.reshape(y, [-1, length, op.heads, head_width])
        return nodes.transpose(y, axes)

    query = split_heads(0, [0, 2, 1, 3])  # (N, heads, L, head_width)
    key = split_heads(1, [0, 2, 3, 1])  # (N, heads, head_width, L)
    value = split_heads(2, [0, 2, 1, 3])  # (N, heads, L, head_width)
    scores = nodes.add("MatMul", query * head_width**-0.5, key)  # (N, heads, L, L)
    attention = nodes.add("Softmax", scores, axis=-1)
    mixed = nodes.add("MatMul", attention, value)  # (N, heads, L, head_width)
    mixed = nodes.transpose(mixed, [0, 2, 1, 3])  # (N, L, heads, head_width)
    return nodes.reshape(mixed, [-1, length, channels])  # (N, L, C)


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x[:, :1])  # (N, C)


@lower.register
def _grid(op: ops.Grid, site: Site, _: Value, tokens: Value) -> Value:
    patches = site.nodes.transpose(tokens[:, 1:], [0, 2, 1])  # (N, C, H * W)
    return site.nodes.reshape(patches, [-1, *site.x.shape])  # (N, C, H, W)
