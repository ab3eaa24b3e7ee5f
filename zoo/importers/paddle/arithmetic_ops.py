"""Paddle's ops of arithmetic: on each number, and along axes."""

import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from zoo.base.arrays import Array
from zoo.importers.paddle.arguments import integers, number, number_type, type_of
from zoo.importers.tracing import arithmetic as calc
from zoo.importers.tracing import norms, reductions, shapes
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter, unary
from zoo.importers.tracing.tensor import Operand, Tensor

_LEAST_LINEAR_FROM = 15  # past this, softplus(x) is x in float32


def _aligned(call: Call) -> tuple[Operand, Operand]:
    """Fluid's `axis` is where the operand with fewer axes starts in the other. Its last axes of 1 do not count."""
    x, y, axis = call.input(0), call.input(1), call.get("axis", -1)
    if axis == -1 or x.ndim == y.ndim:
        return x, y
    rank, fewer = max(x.ndim, y.ndim), x if x.ndim < y.ndim else y
    if not 0 <= axis <= rank:
        raise Unsupported(f"has axis={axis} for the shapes {x.shape} and {y.shape}")
    placed = shapes.reshape(fewer, (*[1] * axis, *fewer.shape, *[1] * rank)[:rank])
    return (placed, y) if fewer is x else (x, placed)


def _of_two(function: Callable[[Operand, Operand], Operand]) -> Converter:
    return lambda call: function(*_aligned(call))


def _in_own_type(call: Call, y: Operand) -> Operand:
    """Whole numbers stay whole."""
    return calc.cast(y, np.dtype(np.int64)) if call.get("whole") else y


def _divide(call: Call) -> Operand:
    x, y = _aligned(call)
    return calc.divide_whole(x, y) if call.get("whole") else calc.divide(x, y)


def _of_constants(function: Callable[[Array, Array], Array], call: Call) -> Array:
    call.choose("axis", -1)
    x, y = call.constant(0), call.constant(1)
    check_size(np.broadcast_shapes(x.shape, y.shape))
    return np.asarray(function(x, y))


def _scale(call: Call) -> Operand:
    scale, bias = number(call, 1, "scale"), call.get("bias", 0.0)
    if call.get("whole"):  # Paddle casts both to the tensor's type
        scale, bias = int(scale), int(bias)
    offset = bias if call.choose("bias_after_scale", True, False) else bias * scale
    y = calc.rescale(call.x, scale, offset)
    return y if isinstance(y, Tensor) else y.astype(type_of(call.x), copy=False)


def _clip(call: Call) -> Operand:
    return calc.clip(call.x, number(call, 1, "min"), number(call, 2, "max"))


def _truth(x: Operand) -> Operand:
    return calc.cast(x, np.dtype(bool))


def _round(call: Call) -> Operand:
    call.choose("decimals", 0)
    return calc.compute(call.x, "round")


def _relu6(call: Call) -> Operand:
    limit = call.get("threshold", 6.0)
    return calc.activate(call.x, "relu6") if limit == 6 else calc.clip(call.x, 0, limit)


def _hard_swish(call: Call) -> Operand:
    x, limit, scale, offset = call.x, call.get("threshold", 6.0), call.get("scale", 6.0), call.get("offset", 3.0)
    if (limit, scale, offset) == (6, 6, 3):
        return calc.activate(x, "hard_swish")
    return calc.multiply(x, calc.rescale(calc.clip(calc.rescale(x, offset=offset), 0, limit), 1 / scale))


def _check_linear_from(call: Call, attribute: str) -> None:
    if (threshold := call.get(attribute, 20.0)) < _LEAST_LINEAR_FROM:
        raise Unsupported(f"turns linear at {threshold}, and we take a threshold of {_LEAST_LINEAR_FROM} or more")


def _softplus(call: Call) -> Operand:
    _check_linear_from(call, "threshold")
    beta = call.get("beta", 1.0)
    return calc.activate_scaled(call.x, "softplus", beta, 1 / beta)


def _mish(call: Call) -> Operand:
    _check_linear_from(call, "lambda")
    return calc.activate(call.x, "mish")


def _thresholded_relu(call: Call) -> Operand:
    return calc.where(calc.greater(call.x, call.get("threshold")), call.x, call.get("value", 0.0))


def _reduction_axes(call: Call) -> list[int]:
    axes = integers(call, 1, "axis")
    return list(range(call.x.ndim)) if call.choose("reduce_all", False, True) or not axes else axes


def _reduce(compute: Callable[[Operand, list[int]], Operand], call: Call) -> Operand:
    call.choose("out_dtype", "Undefined", "float32")
    axes = _reduction_axes(call)
    reduced = compute(call.x, axes)
    return reduced if call.choose("keepdim", False, True) else shapes.squeeze(reduced, axes)


def _sum(x: Operand, axes: list[int]) -> Operand:
    return reductions.reduce(x if type_of(x).kind != "b" else calc.cast(x, np.dtype(np.int64)), "sum", axes)


def _typed_sum(call: Call) -> Operand:
    call.choose("dtype", "Undefined", "float32", *(["int32", "int64"] if type_of(call.x).kind in "iub" else []))
    return _reduce(_sum, call)


def _mean(call: Call) -> Operand:
    call.choose("whole", False)
    return _reduce(lambda x, axes: reductions.reduce(x, "mean", axes), call)


def _arg_max(x: Operand, call: Call) -> Operand:
    call.choose("dtype", "Undefined", "int32", "int64")
    call.choose("flatten", False)
    return reductions.reduce(x, "argmax", [number(call, 1, "axis")], call.choose("keepdims", False, True))


def _p_norm(call: Call) -> Operand:
    call.ignore("epsilon")  # of its gradient
    x, axis = call.x, call.get("axis")
    axes = list(range(x.ndim)) if call.choose("asvector", False, True) else [axis]
    norm = reductions.l2_norm(x, axes) if call.choose("porder", 2, 1) == 2 else _sum(calc.compute(x, "abs"), axes)
    return norm if call.choose("keepdim", False, True) else shapes.squeeze(norm, axes)


def _l2_normalize(call: Call) -> Operand:
    squares = _sum(calc.multiply(call.x, call.x), [call.get("axis")])
    return norms.divide_by_root(call.x, squares, call.get("epsilon"))


def _softmax(call: Call, log: bool = False) -> Operand:
    call.ignore("data_format")  # for oneDNN
    return reductions.softmax(call.x, call.get("axis", -1), log)


def _matmul(call: Call) -> Operand:
    x, y = (
        reductions.swap_last_axes(z) if call.choose(attribute, False, True) and z.ndim > 1 else z
        for z, attribute in ((call.input(0), "transpose_x"), (call.input(1), "transpose_y"))
    )
    return calc.rescale(reductions.matmul(x, y), call.get("alpha", 1.0))


def _cumulative_sum(call: Call) -> Array:
    for attribute in ("flatten", "exclusive", "reverse"):
        call.choose(attribute, False)
    x = call.constant(0)
    return np.asarray(np.cumsum(x, number(call, 1, "axis"), x.dtype))


_ACTIVATIONS = ("relu", "sigmoid", "tanh", "silu", "softsign")
_MATH = ("exp", "log", "sqrt", "abs", "erf", "sin", "cos", "floor")
_POWERS = {"square": 2.0, "reciprocal": -1.0, "rsqrt": -0.5}
_REDUCTIONS: dict[str, Callable[[Operand, list[int]], Operand]] = {
    "max": lambda x, axes: reductions.reduce(x, "max", axes),
    "min": lambda x, axes: reductions.reduce(x, "min", axes),
    "amax": lambda x, axes: reductions.reduce(x, "max", axes),  # which differ from those two only in their gradients
    "amin": lambda x, axes: reductions.reduce(x, "min", axes),
    "prod": reductions.product,
    "logsumexp": reductions.log_sum_exp,
}

CONVERTERS: dict[str, Converter] = {
    **{kind: unary(calc.activate, kind) for kind in _ACTIVATIONS},
    **{kind: unary(calc.compute, kind) for kind in _MATH},
    **{kind: unary(calc.power, exponent) for kind, exponent in _POWERS.items()},
    **{kind: partial(_reduce, compute) for kind, compute in _REDUCTIONS.items()},
    "relu6": _relu6,
    "leaky_relu": lambda call: calc.leaky_relu(call.x, call.get("negative_slope")),
    "elu": lambda call: calc.elu(call.x, call.get("alpha")),
    "hardsigmoid": lambda call: calc.hard_sigmoid(call.x, call.get("slope"), call.get("offset")),
    "hardtanh": lambda call: calc.clip(call.x, call.get("t_min"), call.get("t_max")),
    "hardswish": _hard_swish,
    "swish": lambda call: calc.swish(call.x, call.get("beta", 1.0)),
    "softplus": _softplus,
    "logsigmoid": lambda call: calc.negate(calc.activate(calc.negate(call.x), "softplus")),
    "mish": _mish,
    "selu": lambda call: calc.selu(call.x, call.get("alpha"), call.get("scale")),
    "celu": lambda call: calc.celu(call.x, call.get("alpha")),
    "gelu": lambda call: calc.gelu(call.x, by_tanh=call.choose("approximate", False, True)),
    "stanh": lambda call: calc.activate_scaled(call.x, "tanh", call.get("scale_a"), call.get("scale_b")),
    "thresholded_relu": _thresholded_relu,
    "scale": _scale,
    "clip": _clip,
    "sign": unary(calc.sign),
    "round": _round,
    "ceil": unary(calc.ceil),
    "pow": lambda call: _in_own_type(call, calc.power(call.x, number(call, 1, "y"))),
    "cast": lambda call: calc.cast(call.x, number_type(call)),
    "add": _of_two(calc.add),
    "subtract": _of_two(calc.subtract),
    "multiply": _of_two(calc.multiply),
    "divide": _divide,
    "maximum": _of_two(calc.maximum),
    "minimum": _of_two(calc.minimum),
    "elementwise_pow": lambda call: _in_own_type(call, calc.power(*_aligned(call))),
    "floor_divide": partial(_of_constants, np.floor_divide),
    "remainder": partial(_of_constants, np.mod),
    "add_n": lambda call: functools.reduce(calc.add, call.operands),
    "greater_than": _of_two(calc.greater),
    "less_than": _of_two(calc.less),
    "greater_equal": _of_two(calc.greater_equal),
    "less_equal": _of_two(calc.less_equal),
    "equal": _of_two(calc.equal),
    "not_equal": _of_two(calc.not_equal),
    "logical_not": lambda call: calc.logical_not(_truth(call.x)),
    "logical_and": _of_two(lambda x, y: calc.multiply(_truth(x), _truth(y))),
    "logical_or": _of_two(lambda x, y: calc.maximum(_truth(x), _truth(y))),
    "where": lambda call: calc.where(call.input(0), call.input(1), call.input(2)),
    "sum": _typed_sum,
    "mean": _mean,
    "mean_all": lambda call: reductions.reduce(call.x, "mean", range(call.x.ndim), keepdims=False),
    "argmax": lambda call: _arg_max(call.x, call),
    "argmin": lambda call: _arg_max(calc.negate(call.x), call),
    "cumsum": _cumulative_sum,
    "p_norm": _p_norm,
    "norm": _l2_normalize,
    "softmax": _softmax,
    "log_softmax": partial(_softmax, log=True),
    "matmul": _matmul,
    "bmm": _of_two(reductions.matmul),
    "einsum": lambda call: reductions.einsum(call.get("equation"), *call.operands),
}
