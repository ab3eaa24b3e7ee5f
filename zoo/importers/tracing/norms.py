"""Normalizations and the other layers that work by channel. Unless an axis is given, the channels are axis 1."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.builder import Value
from zoo.importers.tracing import views
from zoo.importers.tracing.arithmetic import activate, add, clip, compute, divide, multiply, rescale, subtract
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.reductions import reduce
from zoo.importers.tracing.shapes import moveaxis, reshape, with_rank
from zoo.importers.tracing.tensor import Operand, Tensor, as_tensor, frame_for, from_start, wrap
from zoo.importers.tracing.windows import on_maps

LARGEST_LAYER_NORM_EPSILON = 1e-3


def _by_channel(x: Operand, axis: int, layer: Callable[[Value], Value]) -> Operand:
    """Apply a layer that takes a vector or a map, and for which all places are alike."""
    tensor = as_tensor(x)
    axis = tensor.check_axis(axis)
    frame = frame_for([tensor], [axis])
    if frame.axis(axis) == 0 and (frame.layout or len(frame.axes) == 1):
        return frame.leave(layer(frame.enter(tensor)))
    # Any other tensor passes as a map of one row, with all its places in that.
    if tensor.batch_axis:
        raise Unsupported(f"reads shape {tensor.shape}, whose fixed batch is not its first axis")
    batch = 1 if tensor.batch_axis is None else current().batch
    last = moveaxis(tensor, axis, -1)
    row = moveaxis(reshape(last, (batch, 1, -1, tensor.shape[axis])), -1, 1)
    return moveaxis(reshape(moveaxis(on_maps(row, layer), 1, -1), last.shape), -1, axis)


def _affine(weight: Operand | None, bias: Operand | None, channels: int) -> dict[str, Array]:
    """A scale or a bias that the source lacks starts neutral."""
    if isinstance(weight, Tensor) or isinstance(bias, Tensor):
        raise Unsupported("has weights that depend on the picture")
    return {
        "weight": np.ones(channels, np.float32) if weight is None else weight.reshape(-1),
        "bias": np.zeros(channels, np.float32) if bias is None else bias.reshape(-1),
    }


def batch_norm(
    x: Operand,
    weight: Operand | None,
    bias: Operand | None,
    statistics: tuple[Array, Array],
    epsilon: float,
    momentum: float = 0.9,
    axis: int = 1,
) -> Operand:
    """`statistics` are the running mean and variance. `momentum` is the share of them that a step keeps."""
    mean, variance = statistics
    if not isinstance(x, Tensor):  # such as a kernel that its conv standardizes
        vectors = (*statistics, *_affine(weight, bias, len(mean)).values())
        centre, spread, scale, shift = (moveaxis(with_rank(vector, x.ndim), -1, axis) for vector in vectors)
        return add(multiply(divide(subtract(x, centre), compute(add(spread, epsilon), "sqrt")), scale), shift)
    tensors = _affine(weight, bias, len(mean)) | {"running_mean": mean, "running_var": variance}
    op = ops.BatchNorm(float(epsilon), float(momentum))
    return _by_channel(x, axis, lambda value: current().add(op, value, **tensors))


def divide_by_root(x: Operand, square: Operand, epsilon: float) -> Operand:
    return divide(x, compute(rescale(square, offset=epsilon), "sqrt"))


def rms_normalize(x: Operand, axes: Sequence[int], epsilon: float) -> Operand:
    """To a mean square of 1, by general ops."""
    return divide_by_root(x, reduce(multiply(x, x), "mean", axes), epsilon)


def standardize(x: Operand, axes: Sequence[int], epsilon: float) -> Operand:
    """To a mean of 0 and a variance of 1, by general ops."""
    return rms_normalize(subtract(x, reduce(x, "mean", axes)), axes, epsilon)


def layer_norm(
    x: Operand, axes: Sequence[int], weight: Operand | None, bias: Operand | None, epsilon: float
) -> Operand:
    """The weight and the bias broadcast against `x`."""
    first, *others = (from_start(axis, x.ndim) for axis in axes)
    affine = [z for z in (weight, bias) if z is not None]
    fits_layer = all(not isinstance(z, Tensor) and _lies_along(z, x, first) for z in affine)
    if isinstance(x, Tensor) and not others and fits_layer and epsilon <= LARGEST_LAYER_NORM_EPSILON:
        last = as_tensor(moveaxis(x, first, -1))
        frame = frame_for([last], [last.check_axis(-1)], maps=["NHWC"])
        value = current().add(ops.LayerNorm(float(epsilon)), frame.enter(last), **_affine(weight, bias, x.shape[first]))
        return moveaxis(frame.leave(value), -1, first)
    y = standardize(x, axes, epsilon)
    y = y if weight is None else multiply(y, weight)
    return y if bias is None else add(y, bias)


def _lies_along(constant: Array, x: Operand, axis: int) -> bool:
    """Whether, broadcast against `x`, it has one number for each entry of this axis."""
    own_axis = axis - (x.ndim - constant.ndim)
    return 0 <= own_axis < constant.ndim and constant.size == constant.shape[own_axis] == x.shape[axis]


def group_norm(x: Operand, groups: int, weight: Operand | None, bias: Operand | None, epsilon: float) -> Operand:
    """With as many groups as channels, it is an instance norm."""
    tensor = as_tensor(x)
    channels = tensor.shape[1]
    tensors = _affine(weight, bias, channels)
    if groups < 1 or channels % groups:
        raise Unsupported(f"cannot split {channels} channels into {groups} groups")
    op = ops.GroupNorm(int(groups), float(epsilon))
    source = tensor.value
    is_regrouped_map = source.kind == "map" and views.is_in_order(tensor.view) and source.channels % channels == 0
    if is_regrouped_map and tensor.example_shape[0] == 1:  # as PyTorch exports a group norm
        repeated = {role: vector.repeat(source.channels // channels) for role, vector in tensors.items()}
        return wrap(current().add(op, source, **repeated), tensor.example_shape, tensor.batch_axis)
    maps = tensor if tensor.ndim == 4 else reshape(tensor, (tensor.shape[0], channels, 1, math.prod(tensor.shape[2:])))
    return reshape(on_maps(maps, lambda value: current().add(op, value, **tensors)), tensor.shape)


def prelu(x: Operand, slope: Operand) -> Operand:
    """The slope broadcasts against `x`."""
    if isinstance(x, Tensor) and not isinstance(slope, Tensor) and slope.ndim <= x.ndim:
        frame = frame_for([x])
        takes_layer = frame.layout or len(frame.axes) == 1
        if takes_layer and (slope.size == 1 or _lies_along(slope, x, frame.axes[0])):
            op = ops.PReLU(shared=slope.size == 1)
            return frame.leave(current().add(op, frame.enter(x), weight=slope.reshape(-1)))
    return add(activate(x, "relu"), multiply(clip(x, None, 0), slope))


def local_response_norm(x: Operand, size: int, bias: float, alpha: float, beta: float) -> Operand:
    """`alpha` multiplies the sum of squares, and is not divided by `size`."""
    if size % 2 == 0 or size < 3:
        raise Unsupported(f"spans {size} channels, and we take an odd number from 3")
    op = ops.LRN(size // 2, float(bias), float(alpha), float(beta))
    return on_maps(x, lambda value: current().add(op, value))
