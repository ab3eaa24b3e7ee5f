"""Arithmetic along axes: reductions, softmax and matrix products."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.tracing import views
from zoo.importers.tracing.arithmetic import add, clip, compute, divide, equal, less, multiply, subtract
from zoo.importers.tracing.constants import Unsupported, check_size, is_learnt
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.shapes import expand_dims, flat_places, reshape, squeeze, take, transpose, with_rank
from zoo.importers.tracing.tensor import (
    Operand,
    Tensor,
    flatten_map,
    frame_for,
    from_start,
    in_place,
    with_length,
    wrap,
)

Reduction = Literal["mean", "sum", "max", "min", "argmax"]


def reduce(x: Operand, function: Reduction, axes: Iterable[int], keepdims: bool = True) -> Operand:
    along = sorted({from_start(axis, x.ndim) for axis in axes})
    if not along:
        return x
    if isinstance(x, Tensor):
        reduced: Operand = _reduce(x, function, along)
    elif function == "argmax":
        reduced = np.asarray(x).argmax(along[0], keepdims=True)
    else:
        reduced = getattr(x, function)(tuple(along), keepdims=True).astype(x.dtype)
    return reduced if keepdims else squeeze(reduced, along)


def _reduce(x: Tensor, function: Reduction, axes: list[int]) -> Tensor:
    frame = frame_for([x], axes)
    own_axes = tuple(sorted(map(frame.axis, axes)))
    value = frame.enter(x)
    if frame.layout and own_axes == (1, 2) and function in ("mean", "max"):
        pooled = current().add(ops.GlobalPool("average" if function == "mean" else "max"), value)
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.example_shape))
        return wrap(pooled, shape, x.batch_axis)
    return frame.leave(current().add(ops.Reduce(function, own_axes), value))


def product(x: Operand, axes: Sequence[int]) -> Operand:
    """The axes stay."""
    if isinstance(x, Tensor):
        raise Unsupported("multiplies numbers that depend on the picture")
    return np.asarray(x.prod(tuple(axes), keepdims=True))


def log_sum_exp(x: Operand, axes: Sequence[int]) -> Operand:
    """The axes stay."""
    largest = reduce(x, "max", axes)
    powers = compute(subtract(x, largest), "exp")
    return add(compute(reduce(powers, "sum", axes), "log"), largest)


def softmax(x: Operand, axis: int, log: bool = False) -> Operand:
    axis = from_start(axis, x.ndim)
    if not isinstance(x, Tensor):
        shifted = subtract(x, reduce(x, "max", [axis]))
        logs = subtract(shifted, compute(reduce(compute(shifted, "exp"), "sum", [axis]), "log"))
        return logs if log else compute(logs, "exp")
    if (
        not log
        and x.value.kind == "map"
        and views.is_outermost(x.view, x.example_shape, x.check_axis(axis), x.value.shape)
    ):
        return in_place(x, ops.Activation("softmax"))  # old exporters move the channels last for it, in any order
    frame = frame_for([x], [axis])
    value = frame.enter(x)
    spans_channels = value.kind != "tensor" and frame.axis(axis) == 0
    op = ops.Activation("softmax") if spans_channels and not log else ops.Softmax(frame.axis(axis), log)
    return frame.leave(current().add(op, value))


def l2_norm(x: Operand, axes: Iterable[int], least: float = 0.0) -> Operand:
    """The axes stay. The floor goes under the root, whose gradient is infinite at 0."""
    return compute(clip(reduce(multiply(x, x), "sum", axes), max(least**2, 1e-36), None), "sqrt")


def l2_normalize(x: Operand, axes: Iterable[int], least_norm: float = 1e-12) -> Operand:
    return divide(x, l2_norm(x, axes, least_norm))


def dense(x: Operand, kernel: Array, bias: Array | None = None) -> Operand:
    """A layer along the last axis. The kernel is (out, in)."""
    if not isinstance(x, Tensor):
        y = matmul(x, kernel.T)
        return y if bias is None else add(y, bias)
    if kernel.ndim != 2 or kernel.shape[1] != x.shape[-1]:
        raise Unsupported(f"has a kernel for {kernel.shape[-1]} inputs, and reads shape {x.shape}")
    last = x.check_axis(-1)
    op = ops.Dense(len(kernel), bias is not None)
    tensors = {} if bias is None else {"bias": bias}
    if x.value.kind == "map" and x.layout != "NHWC" and math.prod(x.example_shape) == x.shape[-1]:
        # We flatten in CHW order, and the kernel's columns follow.
        columns = kernel if views.is_in_order(x.view) else kernel[:, np.argsort(views.places(x.view))]
        value = current().add(op, flatten_map(x.value), weight=columns, **tensors)
        return wrap(value, with_length(x.example_shape, last, op.units), x.batch_axis)
    frame = frame_for([x], [last], maps=["NHWC"])
    return frame.leave(current().add(op, frame.enter(x), weight=kernel, **tensors))


def matmul(x: Operand, y: Operand) -> Operand:
    if y.ndim == 1:
        return squeeze(matmul(x, expand_dims(y, [1])), [-1])
    if x.ndim == 1:
        return squeeze(matmul(expand_dims(x, [0]), y), [-2])
    if x.shape[-1] != y.shape[-2]:
        raise Unsupported(f"cannot multiply the shapes {x.shape} and {y.shape}")
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        return _fold_product(x, y)
    if not isinstance(y, Tensor) and _is_kernel(y):
        return with_rank(dense(x, y.reshape(y.shape[-2:]).T), y.ndim)
    if not isinstance(x, Tensor) and _is_kernel(x):
        return swap_last_axes(matmul(swap_last_axes(y), swap_last_axes(x)))
    rank = max(x.ndim, y.ndim)
    operands = [with_rank(x, rank), with_rank(y, rank)]
    frame = frame_for(operands, [rank - 2, rank - 1], maps=[])
    return frame.leave(current().add(ops.MatMul(), *frame.enter_all(operands)))


def _is_kernel(constant: Array) -> bool:
    return math.prod(constant.shape[:-2]) == 1 and is_learnt(constant)


def _fold_product(x: Array, y: Array) -> Array:
    shape = (*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])
    check_size(shape)
    most = limits.FOLDED_PRODUCTS if x.dtype == y.dtype == np.float32 else limits.FOLDED_NUMBERS  # without BLAS
    if math.prod(shape) * x.shape[-1] > most:
        raise limits.TooLarge(f"it multiplies constants, past the limit of {most:,} products.")
    return np.asanyarray(x @ y)


def gather(x: Operand, indices: Operand, axis: int) -> Operand:
    """As `take`. Indices that follow from the picture, as a pose model's peaks do, pick by a product with ones."""
    if not isinstance(indices, Tensor):
        return take(x, indices, axis)
    axis = from_start(axis, x.ndim)
    length, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    check_size([length])
    places, column = np.arange(length, dtype=np.float32), reshape(indices, (-1, 1))
    one_hot = add(equal(column, places), equal(column, places - length))
    picked = matmul(one_hot, reshape(x, (math.prod(before), length, -1)))
    return reshape(picked, (*before, *indices.shape, *after))


def gather_nd(x: Operand, indices: Operand) -> Operand:
    """The last axis of `indices` holds a place among the first axes of `x`."""
    indexed = x.shape[: indices.shape[-1]]
    if isinstance(indices, Tensor):
        from_zero = add(indices, multiply(less(indices, 0.0), np.array(indexed)))
        strides = np.array([math.prod(indexed[axis + 1 :]) for axis in range(len(indexed))])
        places = reduce(multiply(from_zero, strides), "sum", [-1], keepdims=False)
    else:
        places = flat_places(np.moveaxis(indices, -1, 0), indexed)
    return gather(reshape(x, (-1, *x.shape[len(indexed) :])), places, 0)


def swap_last_axes(x: Operand) -> Operand:
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def einsum(equation: str, *operands: Operand) -> Operand:
    """Of one or two operands, in which no letter stands twice."""
    terms, result = _parse_equation(equation, operands)
    x, letters = _sum_unused(operands[0], terms[0], "".join([*terms[1:], result]))
    if len(operands) == 2:
        y, others = _sum_unused(operands[1], terms[1], letters + result)
        x, letters = _contract(x, letters, y, others, result)
    return transpose(x, map(letters.index, result))


def _parse_equation(equation: str, operands: tuple[Operand, ...]) -> tuple[list[str], str]:
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not arrow:
        letters = inputs.replace(",", "").replace(".", "")
        singles = "".join(sorted(letter for letter in letters if letters.count(letter) == 1))
        result = f"...{singles}" if "..." in inputs else singles
    if len(terms) != len(operands) or len(terms) > 2:
        raise Unsupported(f"has the equation {equation!r:.80}, and we take those of one or two operands")
    unnamed = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands, strict=True)]
    digits = "0123456789"[: max(unnamed)]
    terms = [term.replace("...", digits[len(digits) - count :]) for term, count in zip(terms, unnamed, strict=True)]
    if any(not len(set(term)) == len(term) == x.ndim for term, x in zip(terms, operands, strict=True)):
        raise Unsupported(f"has the equation {equation!r:.80}, which takes a diagonal or does not fit its inputs")
    return terms, result.replace("...", digits)


def _sum_unused(x: Operand, letters: str, used: str) -> tuple[Operand, str]:
    unused = [axis for axis, letter in enumerate(letters) if letter not in used]
    return reduce(x, "sum", unused, keepdims=False), "".join(letter for letter in letters if letter in used)


def _contract(x: Operand, left: str, y: Operand, right: str, result: str) -> tuple[Operand, str]:
    shared = [letter for letter in left if letter in right and letter in result]
    inner = [letter for letter in left if letter in right and letter not in result]
    rows = [letter for letter in left if letter not in right]
    columns = [letter for letter in right if letter not in left]
    left_lengths, right_lengths = dict(zip(left, x.shape, strict=True)), dict(zip(right, y.shape, strict=True))
    inner_length = math.prod(left_lengths[letter] for letter in inner)
    # Without shared axes the rows stay apart, since the batch may be among them.
    row_shape = [-1] if shared else [left_lengths[letter] for letter in rows] or [1]
    x = transpose(x, map(left.index, shared + rows + inner))
    x = reshape(x, [*x.shape[: len(shared)], *row_shape, inner_length])
    y = transpose(y, map(right.index, shared + inner + columns))
    y = reshape(y, [*y.shape[: len(shared)], inner_length, -1])
    contracted = matmul(x, y)
    lengths = [
        *contracted.shape[: len(shared)],
        *map(left_lengths.__getitem__, rows),
        *map(right_lengths.__getitem__, columns),
    ]
    return reshape(contracted, lengths), "".join(shared + rows + columns)
