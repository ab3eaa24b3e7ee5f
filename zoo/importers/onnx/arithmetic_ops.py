"""ONNX's ops of arithmetic: on each number, and along axes."""

import functools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from zoo.graph import ops
from zoo.graph.pointwise import SELU_ALPHA, SELU_SCALE
from zoo.importers.onnx.tensors import element_type
from zoo.importers.onnx.whole_numbers import is_whole
from zoo.importers.tracing import arithmetic as calc
from zoo.importers.tracing import norms, reductions, shapes
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter, unary
from zoo.importers.tracing.tensor import Operand, Tensor

_LEAST_DEVIATION = 1e-9


def _of_all(function: Callable[[Operand, Operand], Operand]) -> Converter:
    return lambda call: functools.reduce(function, call.operands)


def _of_two(function: Callable[[Operand, Operand], Operand]) -> Converter:
    return lambda call: function(call.input(0), call.input(1))


def _divide(x: Operand, y: Operand) -> Operand:
    return calc.divide_whole(x, y) if is_whole(y) else calc.divide(x, y)


def _modulo(call: Call) -> Operand:
    """With `fmod` the result has the sign of x, and without it that of y."""
    x, y, follows_x = call.x, call.input(1), call.choose("fmod", 0, 1)
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        check_size(np.broadcast_shapes(x.shape, y.shape))
        return np.asarray(np.fmod(x, y) if follows_x else np.mod(x, y))
    rest = calc.subtract(x, calc.multiply(calc.truncate(_divide(x, y)), y))
    if follows_x:
        return rest
    return calc.add(rest, calc.multiply(calc.greater(0.0, calc.multiply(rest, y)), y))


def _clip(call: Call) -> Operand:
    if call.version < 11:
        return calc.clip(call.x, call.get("min", None), call.get("max", None))
    x, low, high = call.x, call.optional(1), call.optional(2)
    if isinstance(x, Tensor) and not isinstance(low, Tensor) and not isinstance(high, Tensor):
        return calc.clip(x, None if low is None else low.item(), None if high is None else high.item())
    x = x if low is None else calc.maximum(x, low)
    return x if high is None else calc.minimum(x, high)


def _cast(call: Call) -> Operand:
    call.ignore("saturate", "round_mode")  # which are for types of 8 bits
    return calc.cast(call.x, element_type(call.get("to")))


def _cast_like(call: Call) -> Operand:
    call.ignore("saturate", "round_mode")
    like = call.input(1)
    if isinstance(like, Tensor):
        return calc.cast(call.x, np.dtype(np.int64 if like.is_whole else np.float32))
    return calc.cast(call.x, like.dtype)


def _is_nan(call: Call) -> Operand:
    """Exporters guard a softmax with it, for rows that are all masked. Our masks are finite, so none gives NaN."""
    x = call.x
    return np.broadcast_to(False, x.shape) if isinstance(x, Tensor) else np.asarray(np.isnan(x))


def _dequantize(call: Call) -> Operand:
    """Of weights alone. A model that rounds its activations too has a QuantizeLinear, which is refused."""
    call.choose("block_size", 0)
    call.choose("output_dtype", 0, 1)
    numbers, axis = call.constant(0), call.get("axis", 1)
    scale, zero = call.constant(1), call.constant(2, np.zeros(()))
    if scale.size > 1:
        scale, zero = (vector.reshape(-1, *[1] * (numbers.ndim - 1 - axis % numbers.ndim)) for vector in (scale, zero))
    return calc.multiply(calc.subtract(numbers.astype(np.float32), zero.astype(np.float32)), scale)


def _reduction_axes(call: Call) -> list[int]:
    axes = call.get("axes", None) or call.integers(1, [])
    leaves_as_is = call.choose("noop_with_empty_axes", 0, 1)
    return list(axes or ([] if leaves_as_is else range(call.x.ndim)))


def _reduce(compute: Callable[[Operand, list[int]], Operand], call: Call) -> Operand:
    axes = _reduction_axes(call)
    reduced = compute(call.x, axes)
    return reduced if call.choose("keepdims", 1, 0) else shapes.squeeze(reduced, axes)


def _sum(x: Operand, axes: list[int]) -> Operand:
    return reductions.reduce(x, "sum", axes)


def _mean(x: Operand, axes: list[int]) -> Operand:
    if is_whole(x):
        return _divide(_sum(x, axes), np.array(math.prod(x.shape[axis] for axis in axes)))
    return reductions.reduce(x, "mean", axes)


def _arg_max(x: Operand, call: Call) -> Operand:
    axis, keepdims = call.get("axis", 0), bool(call.choose("keepdims", 1, 0))
    if not call.choose("select_last_index", 0, 1):
        return reductions.reduce(x, "argmax", [axis], keepdims)
    from_end = reductions.reduce(shapes.slice_along(x, axis, None, None, -1), "argmax", [axis], keepdims)
    return calc.subtract(np.array(x.shape[axis] - 1), from_end)


def _standardize(call: Call) -> Operand:
    if call.version < 9:
        raise Unsupported("has the form from before opset 9")
    return norms.standardize(call.x, call.get("axes", [0, 2, 3]), _LEAST_DEVIATION**2)


def _softmax(call: Call, log: bool = False) -> Operand:
    x = call.x
    if call.version >= 13:
        return reductions.softmax(x, call.get("axis", -1), log)
    axis = call.get("axis", 1)  # it spans this axis and all after it
    if math.prod(x.shape[axis:]) == x.shape[axis]:
        return reductions.softmax(x, axis, log)
    return shapes.reshape(reductions.softmax(shapes.reshape(x, (*x.shape[:axis], -1)), -1, log), x.shape)


def factors(call: Call) -> tuple[Operand, Operand]:
    x, y = call.input(0), call.input(1)
    x = reductions.swap_last_axes(x) if call.choose("transA", 0, 1) else x
    y = reductions.swap_last_axes(y) if call.choose("transB", 0, 1) else y
    return x, y


def gemm(call: Call) -> Operand:
    (x, y), bias = factors(call), call.optional(2)
    alpha, beta = call.get("alpha", 1.0), call.get("beta", 1.0)
    if isinstance(y, Tensor) or alpha != 1:
        product = calc.rescale(reductions.matmul(x, y), alpha)
    else:
        product = reductions.dense(x, y.T)
    return product if bias is None else calc.add(product, calc.rescale(bias, beta))


def _normalize(call: Call) -> Operand:
    axes = [call.get("axis", -1)]
    if call.choose("p", 2, 1) == 2:
        return reductions.l2_normalize(call.x, axes)
    return calc.divide(call.x, calc.clip(_sum(calc.compute(call.x, "abs"), axes), 1e-30, None))


ACTIVATIONS: dict[str, ops.Function] = {
    "Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Softplus": "softplus", "Softsign": "softsign",
    "HardSwish": "hard_swish", "Mish": "mish",
}  # fmt: skip
_REDUCTIONS: dict[str, Callable[[Operand, list[int]], Operand]] = {
    "ReduceMean": _mean,
    "ReduceMax": lambda x, axes: reductions.reduce(x, "max", axes),
    "ReduceMin": lambda x, axes: reductions.reduce(x, "min", axes),
    "ReduceSum": _sum,
    "ReduceProd": reductions.product,
    "ReduceL1": lambda x, axes: _sum(calc.compute(x, "abs"), axes),
    "ReduceL2": reductions.l2_norm,
    "ReduceSumSquare": lambda x, axes: _sum(calc.multiply(x, x), axes),
    "ReduceLogSum": lambda x, axes: calc.compute(_sum(x, axes), "log"),
    "ReduceLogSumExp": reductions.log_sum_exp,
}


CONVERTERS: dict[str, Converter] = {
    **{kind: unary(calc.activate, function) for kind, function in ACTIVATIONS.items()},
    **{
        kind: unary(calc.compute, kind.lower())
        for kind in ("Exp", "Log", "Sqrt", "Abs", "Erf", "Sin", "Cos", "Floor", "Round")
    },
    **{kind: partial(_reduce, compute) for kind, compute in _REDUCTIONS.items()},
    "LeakyRelu": lambda call: calc.leaky_relu(call.x, call.get("alpha", 0.01)),
    "Elu": lambda call: calc.elu(call.x, call.get("alpha", 1.0)),
    "HardSigmoid": lambda call: calc.hard_sigmoid(call.x, call.get("alpha", 0.2), call.get("beta", 0.5)),
    "ThresholdedRelu": lambda call: calc.multiply(call.x, calc.greater(call.x, call.get("alpha", 1.0))),
    "Selu": lambda call: calc.selu(call.x, call.get("alpha", SELU_ALPHA), call.get("gamma", SELU_SCALE)),
    "Celu": lambda call: calc.celu(call.x, call.get("alpha", 1.0)),
    "Gelu": lambda call: calc.gelu(call.x, by_tanh=call.choose("approximate", "none", "tanh") == "tanh"),
    "Swish": lambda call: calc.swish(call.x, call.get("alpha", 1.0)),
    "Clip": _clip,
    "Neg": unary(calc.negate),
    "Sign": unary(calc.sign),
    "Ceil": unary(calc.ceil),
    "Reciprocal": unary(calc.power, -1.0),
    "Add": _of_two(calc.add),
    "Sub": _of_two(calc.subtract),
    "Mul": _of_two(calc.multiply),
    "Div": _of_two(_divide),
    "Pow": _of_two(calc.power),
    "Mod": _modulo,
    "Sum": _of_all(calc.add),
    "Mean": lambda call: calc.rescale(functools.reduce(calc.add, call.operands), 1 / len(call.operands)),
    "Max": _of_all(calc.maximum),
    "Min": _of_all(calc.minimum),
    "Greater": _of_two(calc.greater),
    "Less": _of_two(calc.less),
    "GreaterOrEqual": _of_two(calc.greater_equal),
    "LessOrEqual": _of_two(calc.less_equal),
    "Equal": _of_two(calc.equal),
    "Not": unary(calc.logical_not),
    "And": _of_two(calc.multiply),
    "Or": _of_two(calc.maximum),
    "Xor": _of_two(calc.not_equal),
    "Where": lambda call: calc.where(call.input(0), call.input(1), call.input(2)),
    "IsNaN": _is_nan,
    "Cast": _cast,
    "CastLike": _cast_like,
    "DequantizeLinear": _dequantize,
    "ArgMax": lambda call: _arg_max(call.x, call),
    "ArgMin": lambda call: _arg_max(calc.negate(call.x), call),
    "Softmax": _softmax,
    "LogSoftmax": partial(_softmax, log=True),
    "LpNormalization": _normalize,
    "MeanVarianceNormalization": _standardize,
    "MatMul": _of_two(reductions.matmul),
    "Gemm": gemm,
    "Einsum": lambda call: reductions.einsum(call.get("equation"), *call.operands),
}
