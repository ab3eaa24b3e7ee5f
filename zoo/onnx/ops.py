"""Each op as ONNX nodes, in NCHW.

In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

import math
from functools import reduce, singledispatch
from typing import Any

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.graph import ops, sampling
from zoo.graph.values import ValueType
from zoo.onnx.nodes import Nodes, Value


@frozen
class Site:
    """Where an op stands: the type of its first input, and its tensors in the order of their roles."""

    nodes: Nodes
    x: ValueType
    tensors: list[Array]

    def axis(self, axis: int) -> int:
        """Where an axis of the first input's type lies in a batch."""
        return self.x.batch_axis_of(axis, "NCHW")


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
    if site.x.kind in ("tokens", "tensor"):
        y = add("MatMul", x, kernel.T)  # (N, ..., units)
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
    return site.nodes.concat(list(inputs), site.axis(op.axis))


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


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site, x: Value) -> Value:
    kernel, *bias = site.tensors
    top, bottom, left, right = op.crop
    geometry: dict[str, Any] = {"kernel_shape": op.kernel, "strides": op.stride, "pads": [top, left, bottom, right]}
    return site.nodes.add("ConvTranspose", x, kernel.swapaxes(0, 1), *bias, **geometry)


@lower.register
def _resample(op: ops.Resample, site: Site, x: Value) -> Value:
    rows, columns = sampling.matrices(op, site.x)
    x = site.nodes.add("MatMul", x, columns.T)  # (N, C, H, new W)
    return site.nodes.add("MatMul", rows, x)  # (N, C, new H, new W)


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
def _prelu(op: ops.PReLU, site: Site, x: Value) -> Value:
    (slope,) = site.tensors
    return site.nodes.add("PRelu", x, slope[:, None, None] if site.x.kind == "map" else slope)


@lower.register
def _shuffle(op: ops.Shuffle, site: Site, x: Value) -> Value:
    return site.nodes.add("Gather", x, np.array(op.order(site.x.channels)), axis=1)


_PAIR_FUNCTIONS = {"subtract": "Sub", "divide": "Div", "maximum": "Max", "minimum": "Min"}


@lower.register
def _binary(op: ops.Binary, site: Site, left: Value, right: Value) -> Value:
    if op.function == "greater":
        return site.nodes.as_float(site.nodes.add("Greater", left, right))
    return site.nodes.add(_PAIR_FUNCTIONS[op.function], left, right)


@lower.register
def _math(op: ops.Math, site: Site, x: Value) -> Value:
    return site.nodes.add(op.function.title(), x)


@lower.register
def _power(op: ops.Power, site: Site, x: Value) -> Value:
    return site.nodes.add("Pow", x, float(op.exponent))


@lower.register
def _clip(op: ops.Clip, site: Site, x: Value) -> Value:
    bounds = [None if bound is None else float(bound) for bound in (op.low, op.high)]
    return site.nodes.add("Clip", x, *bounds)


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
    nodes = site.nodes
    (table,) = site.tensors
    repeats = nodes.concat([nodes.add("Shape", x, end=1), np.ones(table.ndim, int)], 0)
    return nodes.add("Expand", table[None], repeats)
