"""Keras's merge layers, and arithmetic between tensors and constants."""

import functools
from collections.abc import Sequence

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.keras import flattened
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.tracing import arithmetic, shapes
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.reductions import einsum, l2_normalize
from zoo.importers.tracing.tensor import Operand, Tensor, as_map, frame_for, from_map, in_place

_LEAST_NORM = 1e-7  # Keras's epsilon


def affine(x: Operand, scale: Array | float, offset: Array | float) -> Operand:
    """x * scale + offset, as one Rescale where the constants are single or lie along the channels."""
    scales, offsets = np.asarray(scale, np.float64), np.asarray(offset, np.float64)
    if isinstance(x, Tensor) and max(scales.ndim, offsets.ndim) <= x.ndim and np.isfinite(scales + offsets).all():
        op = ops.Rescale(tuple(scales.ravel().tolist()), tuple(offsets.ravel().tolist()))
        if scales.size == offsets.size == 1:
            return flattened.in_any_order(x, functools.partial(arithmetic.apply, op))
        if all(constant.size == 1 or _lies_along_channels(constant, x) for constant in (scales, offsets)):
            return in_place(x, op)
    return arithmetic.add(arithmetic.multiply(x, scales), offsets)


def _lies_along_channels(constant: Array, x: Tensor) -> bool:
    frame = frame_for([x])
    if x.value.kind != ("map" if frame.layout else "vector") or frame.enter(x) != x.value:
        return False
    lengths = shapes.with_rank(constant, x.ndim).shape
    return constant.size == lengths[frame.axes[0]] == x.value.channels


def _align(call: Call, operands: Sequence[Operand]) -> list[Operand]:
    """A merge layer gives a tensor of fewer axes new ones after its batch."""
    rank = max(x.ndim for x in operands)
    layout = next((x.layout for x in operands if isinstance(x, Tensor) and x.layout), None)
    aligned = []
    for x in operands:
        if isinstance(x, Tensor) and x.ndim < rank:
            is_vector = x.ndim == 2
            x = shapes.expand_dims(x, range(1, 1 + rank - x.ndim))
            if is_vector and layout and isinstance(x, Tensor):
                call.begin("_map")
                x = from_map(as_map(x, "NHWC"), "NHWC", None)
                call.begin()
        aligned.append(shapes.with_rank(x, rank))
    return aligned


def _join(call: Call, op: ops.Elementwise, operands: Sequence[Operand]) -> Operand:
    operands = _align(call, operands)
    if len(operands) == 1:
        return operands[0]
    ours, orders = zip(*map(flattened.peel, operands), strict=True)
    if orders[0] is not None and all(np.array_equal(order, orders[0]) for order in orders):
        return flattened.restore(_join(call, op, ours), orders[0])
    frame = frame_for(operands)
    return frame.leave(current().add(op, *frame.enter_all(operands)))


def add(call: Call, x: Operand, y: Operand) -> Operand:
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return _join(call, ops.Add(), [x, y])
    return affine(x, 1, y) if not isinstance(y, Tensor) else add(call, y, x)


def multiply(call: Call, x: Operand, y: Operand) -> Operand:
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return _join(call, ops.Multiply(), [x, y])
    return affine(x, y, 0) if not isinstance(y, Tensor) else multiply(call, y, x)


def subtract(call: Call, x: Operand, y: Operand) -> Operand:
    if not isinstance(y, Tensor):
        return affine(x, 1, -y)
    if not isinstance(x, Tensor):
        return affine(y, -1, x)
    call.begin("_negated")
    negated = affine(y, -1, 0)
    call.begin()
    return add(call, x, negated)


def divide(call: Call, x: Operand, y: Operand) -> Operand:
    return arithmetic.divide(x, y) if isinstance(y, Tensor) or not y.all() else affine(x, 1 / y, 0)


def _merge(op: ops.Add | ops.Multiply, call: Call) -> Operand:
    operands = call.operands()
    if all(isinstance(x, Tensor) for x in operands):
        return _join(call, op, operands)
    return functools.reduce(functools.partial(add if isinstance(op, ops.Add) else multiply, call), operands)


def _average(call: Call) -> Operand:
    operands = call.operands()
    return affine(_join(call, ops.Add(), operands), 1 / len(operands), 0)


def concatenate(operands: Sequence[Operand], axis: int) -> Operand:
    ours, orders = zip(*map(flattened.peel, operands), strict=True)
    if axis not in (1, -1) or all(order is None for order in orders):
        return shapes.concatenate(operands, axis)
    places: list[Array] = []
    for x, order in zip(ours, orders, strict=True):
        start = sum(map(len, places))
        places.append(start + (np.arange(x.size) if order is None else order))
    return flattened.restore(shapes.concatenate(ours, 1), np.concatenate(places))


def _dot(call: Call) -> Operand:
    x, y = call.operands()
    left, right = (axis % z.ndim for axis, z in zip(as_list(call.get("axes"), 2), (x, y), strict=True))
    if not (left and right):
        raise Unsupported("multiplies along the batch")
    if call.get("normalize"):
        x, y = l2_normalize(x, [left], _LEAST_NORM), l2_normalize(y, [right], _LEAST_NORM)
    rows, columns = "abcdef"[: x.ndim - 2], "ghijkl"[: y.ndim - 2]
    product = einsum(
        f"n{rows}z,n{columns}z->n{rows}{columns}", shapes.moveaxis(x, left, -1), shapes.moveaxis(y, right, -1)
    )
    return product if product.ndim > 1 else shapes.reshape(product, (1, 1))


LAYERS: dict[str, Converter] = {
    "Add": functools.partial(_merge, ops.Add()),
    "Multiply": functools.partial(_merge, ops.Multiply()),
    "Subtract": lambda call: subtract(call, *call.operands()),
    "Average": _average,
    "Maximum": lambda call: functools.reduce(arithmetic.maximum, _align(call, call.operands())),
    "Minimum": lambda call: functools.reduce(arithmetic.minimum, _align(call, call.operands())),
    "Concatenate": lambda call: concatenate(call.operands(), call.get("axis")),
    "Dot": _dot,
}
