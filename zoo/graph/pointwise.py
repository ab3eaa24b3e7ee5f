"""The ops that treat each number alike, in NumPy: to fold constants, and to recognise an activation by its values."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


def _erf(x: Array) -> Any:
    from scipy.special import erf  # which takes a while to import

    return erf(x)


def sigmoid(x: Array) -> Array:
    result: Array = np.exp(-np.logaddexp(0, -x))
    return result


def _elu(x: Array, alpha: float = 1.0) -> Any:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


ACTIVATIONS: dict[ops.Function, Callable[[Array], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "elu": _elu,
    "selu": lambda x: SELU_SCALE * _elu(x, SELU_ALPHA),
    "gelu": lambda x: x * (1 + _erf(x * 0.5**0.5)) / 2,
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "hard_sigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


def is_pointwise(op: ops.Op) -> bool:
    if isinstance(op, ops.Activation):
        return op.function != "softmax"
    if isinstance(op, ops.Rescale):
        return len(op.scale) == len(op.offset) == 1
    return isinstance(op, ops.Elementwise | ops.Math | ops.Power | ops.Clip)


def compute(op: ops.Op, *inputs: Array) -> Array:
    """Whole numbers stay whole, but for a division."""
    result: Array = np.asanyarray(_compute(op, *inputs))
    return result


def _compute(op: ops.Op, *inputs: Array) -> Any:
    x = inputs[0]
    match op:
        case ops.Activation(function="leaky_relu"):
            return np.maximum(x, 0) + op.slope * np.minimum(x, 0)
        case ops.Activation():
            return ACTIVATIONS[op.function](x)
        case ops.Rescale():
            return x * op.scale[0] + op.offset[0]
        case ops.Math():
            return _erf(x) if op.function == "erf" else getattr(np, op.function)(x)
        case ops.Power():
            return x**op.exponent
        case ops.Clip():
            return np.clip(x, -np.inf if op.low is None else op.low, np.inf if op.high is None else op.high)
        case ops.Add():
            return functools.reduce(np.add, inputs)
        case ops.Multiply():
            return functools.reduce(np.multiply, inputs)
        case ops.Binary():
            return getattr(np, op.function)(*inputs)
    raise NotImplementedError(type(op))
