"""Each op as ONNX nodes, in NCHW."""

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


def _window(op: ops.Window, site: Site) -> dict[str, Any]:
    geometry = {"kernel_shape": op.kernel, "strides": op.stride}
    if op.padding == "same" and op.stride != (1, 1) and op.span != (1, 1):
        return geometry | {"auto_pad": "SAME_UPPER"}
    top, bottom, left, right = op.sides(*site.x.shape[1:])
    return geometry | {"pads": [top, left, bottom, right]}


@lower.register
def _conv(op: ops.Conv, site: Site, x: Value) -> Value:
    return site.nodes.add("Conv", x, *site.tensors, dilations=op.dilation, group=op.groups, **_window(op, site))


@lower.register
def _dense(op: ops.Dense, site: Site, x: Value) -> Value:
    kernel, *bias = site.tensors
    add = site.nodes.add
    if site.x.kind == "tokens":
        return reduce(Value.__add__, bias, add("MatMul", x, kernel.T))
    if site.x.kind == "map":
        return add("Conv", x, kernel[..., None, None], *bias)
    return add("Gemm", x, kernel, *bias, transB=1)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Value) -> Value:
    nodes, on_map = site.nodes, site.x.kind == "map"
    x = nodes.transpose(x, [0, 2, 3, 1]) if on_map else x
    x = nodes.add("LayerNormalization", x, *site.tensors, epsilon=op.epsilon)
    return nodes.transpose(x, [0, 3, 1, 2]) if on_map else x


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Value) -> Value:
    return site.nodes.add("BatchNormalization", x, *site.tensors, epsilon=op.epsilon)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site, x: Value) -> Value:
    return site.nodes.add("MaxPool", x, **_window(op, site))


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site, x: Value) -> Value:
    return site.nodes.add("AveragePool", x, count_include_pad=0, **_window(op, site))


@lower.register
def _global_pool(op: ops.GlobalPool, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", site.nodes.add("GlobalMaxPool" if op.kind == "max" else "GlobalAveragePool", x))


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Value) -> Value:
    """OpenVINO computes ONNX's own LRN wrongly at some sizes, so a 1x1 conv sums the neighbouring channels."""
    channels, add = np.arange(site.x.channels), site.nodes.add
    band = (np.abs(channels[:, None] - channels) <= op.radius) * float(op.alpha)
    return x * add(
        "Pow", add("Conv", x * x, band[..., None, None], np.full(len(band), float(op.bias))), -float(op.beta)
    )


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
    return add("Div", x, add("Max", add("ReduceL2", x, axes=[1]), 1e-12))


@lower.register
def _rescale(op: ops.Rescale, site: Site, x: Value) -> Value:
    scale, offset = (
        np.array(each, float).reshape(-1, *[1] * (len(site.x.shape) - 1)) for each in (op.scale, op.offset)
    )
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
def _padding(op: ops.Pad, site: Site, x: Value) -> Value:
    top, bottom, left, right = op.sides
    return site.nodes.add("Pad", x, np.array([0, op.channels[0], top, left, 0, op.channels[1], bottom, right]))


@lower.register
def _upsample(op: ops.Upsample, site: Site, x: Value) -> Value:
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    how: dict[str, Any] = nearest if op.method == "nearest" else {"mode": "linear"}
    return site.nodes.add("Resize", x, None, np.array([1.0, 1.0, *op.factor]), **how)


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
    return x * site.tensors[0][:, None, None]


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Value) -> Value:
    nodes = site.nodes
    x = nodes.transpose(nodes.reshape(x, [0, site.x.channels, -1]), [0, 2, 1])
    batch = nodes.concat([nodes.add("Shape", x, end=1), np.array([1, 1])], 0)
    return nodes.concat([nodes.add("Expand", site.tensors[0], batch), x], 1)


@lower.register
def _position(op: ops.Position, site: Site, x: Value) -> Value:
    return x + site.tensors[0]


@lower.register
def _attention(op: ops.Attention, site: Site, x: Value) -> Value:
    nodes, (channels, length) = site.nodes, op.output(site.x).shape
    width = channels // op.heads
    query, key, value = (
        nodes.transpose(nodes.reshape(x[:, :, start : start + channels], [-1, length, op.heads, width]), axes)
        for start, axes in ((0, [0, 2, 1, 3]), (channels, [0, 2, 3, 1]), (2 * channels, [0, 2, 1, 3]))
    )
    shares = nodes.add("Softmax", nodes.add("MatMul", query * width**-0.5, key), axis=-1)
    return nodes.reshape(nodes.transpose(nodes.add("MatMul", shares, value), [0, 2, 1, 3]), [-1, length, channels])


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Value) -> Value:
    return site.nodes.add("Flatten", x[:, :1])


@lower.register
def _grid(op: ops.Grid, site: Site, _: Value, tokens: Value) -> Value:
    return site.nodes.reshape(site.nodes.transpose(tokens[:, 1:], [0, 2, 1]), [-1, *site.x.shape])
