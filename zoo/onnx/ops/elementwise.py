"""The ops that compute each number from those at the same place, as ONNX nodes."""

import math
from functools import reduce

import numpy as np

from zoo.graph import ops
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower

_ACTIVATIONS = {
    "relu": "Relu", "elu": "Elu", "selu": "Selu", "softplus": "Softplus", "softsign": "Softsign",
    "sigmoid": "Sigmoid", "tanh": "Tanh", "hard_swish": "HardSwish",
}  # fmt: skip
_PAIR_FUNCTIONS = {"subtract": "Sub", "divide": "Div", "maximum": "Max", "minimum": "Min"}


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
def _rescale(op: ops.Rescale, site: Site, x: Value) -> Value:
    shape = (-1, 1, 1) if site.x.kind == "map" else (-1,)
    scale = np.array(op.scale, float).reshape(shape)
    offset = np.array(op.offset, float).reshape(shape)
    return x * scale + offset


@lower.register
def _dropout(op: ops.Dropout, site: Site, x: Value) -> Value:
    return x


@lower.register
def _add(op: ops.Add, site: Site, *inputs: Value) -> Value:
    return reduce(Value.__add__, inputs)


@lower.register
def _multiply(op: ops.Multiply, site: Site, *inputs: Value) -> Value:
    return reduce(Value.__mul__, inputs)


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
