"""Convolutions and pools, with the channels first and one or two axes after them.

For a source with the channels last, move that axis before and after: it costs nothing.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.builder import Value
from zoo.importers.tracing.arithmetic import maximum, multiply
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.reductions import reduce
from zoo.importers.tracing.shapes import concatenate, expand_dims, pad, reshape, slice_along, split, squeeze, transpose
from zoo.importers.tracing.tensor import Operand, Tensor, as_map, as_tensor, from_map

Widths = Sequence[Sequence[int]]  # (before, after) for each axis
# "same" puts an odd pixel at the end, and "same_lower" at the start.
Padding = Widths | Literal["same", "same_lower"]

_MOST_MAPS_AN_EXAMPLE = 64


@frozen
class _Geometry:
    """Of a window over two axes."""

    kernel: ops.Pair
    stride: ops.Pair
    dilation: ops.Pair
    padding: ops.Padding

    def sides(self, size: Sequence[int]) -> ops.Sides:
        window = ops.Conv(
            filters=1, kernel=self.kernel, stride=self.stride, padding=self.padding, dilation=self.dilation
        )
        return window.sides(*size)


def _pair(values: Sequence[int], rank: int) -> ops.Pair:
    """A single axis counts as the width of a map with one row."""
    if len(values) != rank - 2:
        raise Unsupported(f"has a window of {len(values)} axes for an input of {rank}")
    first, second = [1, *map(int, values)][-2:]
    return first, second


def _sides(widths: Widths) -> ops.Sides:
    (top, bottom), (left, right) = [(0, 0), *widths][-2:]
    return int(top), int(bottom), int(left), int(right)


def _geometry(
    x: Operand, kernel: Sequence[int], stride: Sequence[int], padding: Padding, dilation: Sequence[int] | None = None
) -> _Geometry:
    if x.ndim not in (3, 4):
        raise Unsupported(f"reads shape {x.shape}, and we take windows of one or two axes")
    dilations = _pair(dilation, x.ndim) if dilation else (1, 1)
    same = _Geometry(_pair(kernel, x.ndim), _pair(stride, x.ndim), dilations, "same")
    if not isinstance(padding, str):
        return evolve(same, padding=_sides(padding))
    top, bottom, left, right = same.sides(_pair(x.shape[2:], x.ndim))
    return same if padding == "same" else evolve(same, padding=(bottom, top, right, left))


def on_maps(x: Operand, compute: Callable[[Value], Value]) -> Operand:
    """Apply ops to (batch, channels, height, width), or to (batch, channels, width) as maps of one row."""
    tensor = as_tensor(x)
    if tensor.ndim == 3:
        return squeeze(on_maps(expand_dims(tensor, [2]), compute), [2])
    maps = tensor.example_shape[0]
    if 1 < maps <= _MOST_MAPS_AN_EXAMPLE and tensor.batch_axis is None:  # such as the splits of an attention
        return concatenate([on_maps(part, compute) for part in split(tensor, [1] * maps, 0)], 0)
    return from_map(compute(as_map(tensor)), "NCHW", tensor.batch_axis)


def _with_bias(kernel: Array, bias: Array | None) -> dict[str, Array]:
    weight = kernel if kernel.ndim == 4 else kernel[:, :, None]
    return {"weight": weight} if bias is None else {"weight": weight, "bias": bias}


def conv(
    x: Operand,
    kernel: Operand,
    bias: Operand | None,
    stride: Sequence[int],
    padding: Padding,
    dilation: Sequence[int],
    groups: int = 1,
) -> Operand:
    """The kernel is (out, in / groups, height, width)."""
    if isinstance(kernel, Tensor) or isinstance(bias, Tensor):
        raise Unsupported("has weights that depend on the picture")
    window = _geometry(x, kernel.shape[2:], stride, padding, dilation)
    dilations = (window.dilation[0] if window.kernel[0] > 1 else 1, window.dilation[1] if window.kernel[1] > 1 else 1)
    op = ops.Conv(
        filters=len(kernel),
        kernel=window.kernel,
        stride=window.stride,
        padding=window.padding,
        dilation=dilations,
        groups=int(groups),
        bias=bias is not None,
    )
    tensors = _with_bias(kernel, bias)
    if x.ndim == 4 and (x.example_shape if isinstance(x, Tensor) else x.shape)[0] > 1:
        return _conv_stacked(as_tensor(x), op, tensors)
    if max(op.stride) == 1 or max(op.dilation) == 1:
        return on_maps(x, lambda value: current().add(op, value, **tensors))
    # Keras cannot run a stride with a dilation, so every place is computed and some are kept.
    every_place = evolve(op, stride=(1, 1), padding=window.sides(_pair(x.shape[2:], x.ndim)))
    y = on_maps(x, lambda value: current().add(every_place, value, **tensors))
    for axis, step in enumerate(stride, 2):
        y = slice_along(y, axis, None, None, step)
    return y


def _conv_stacked(x: Tensor, op: ops.Conv, tensors: dict[str, Array]) -> Operand:
    """An example's many maps, as TensorFlow's SpaceToBatch makes them, go one below the other through a single conv."""
    _, channels, height, width = x.shape
    maps = x.example_shape[0]
    top, bottom, left, right = op.sides(height, width)
    padded_height = top + height + bottom
    kept = padded_height - op.span[0] + 1
    if kept < 1:
        raise Unsupported(f"has a window of {op.span[0]} rows, but only {padded_height} to read")
    apart = pad(reshape(x, (-1, maps, channels, height, width)), [(0, 0), (0, 0), (0, 0), (top, bottom), (0, 0)])
    tall = reshape(transpose(apart, (0, 2, 1, 3, 4)), (-1, channels, maps * padded_height, width))
    padding = [(0, op.span[0] - 1), (left, right)]
    y = conv(tall, tensors["weight"], tensors.get("bias"), (1, op.stride[1]), padding, op.dilation, op.groups)
    y = slice_along(reshape(y, (-1, op.filters, maps, padded_height, y.shape[3])), 3, 0, kept, op.stride[0])
    return reshape(transpose(y, (0, 2, 1, 3, 4)), (-1, op.filters, *y.shape[3:]))


def conv_transpose(
    x: Operand,
    kernel: Operand,
    bias: Operand | None,
    stride: Sequence[int],
    crop: Widths,
    dilation: Sequence[int],
    groups: int = 1,
) -> Operand:
    """The kernel is (in, out / groups, height, width). `crop` is cut off the full output; a negative one extends it."""
    if isinstance(kernel, Tensor) or isinstance(bias, Tensor):
        raise Unsupported("has weights that depend on the picture")
    size, strides = _pair(kernel.shape[2:], x.ndim), _pair(stride, x.ndim)
    covers_output = size[0] >= strides[0] and size[1] >= strides[1] and min(_sides(crop)) >= 0
    if groups == 1 and max(dilation) == 1 and covers_output and x.ndim in (3, 4):
        op = ops.ConvTranspose(
            filters=kernel.shape[1], kernel=size, stride=strides, crop=_sides(crop), bias=bias is not None
        )
        return on_maps(x, lambda value: current().add(op, value, **_with_bias(kernel.swapaxes(0, 1), bias)))
    # Otherwise it is a conv with the flipped kernel, over the input spread out with zeros.
    widths = [(0, 0), (0, 0)]
    for axis, (step, rate, (before, after)) in enumerate(zip(stride, dilation, crop, strict=True), 2):
        x = _spread(x, axis, step)
        reach = (kernel.shape[axis] - 1) * rate
        widths.append((reach - before, reach - after - (step - 1)))
    by_group = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)  # [groups, out / groups, in / groups, ...]
    flipped = np.flip(by_group.reshape(-1, *by_group.shape[2:]), tuple(range(2, kernel.ndim)))
    return conv(pad(x, widths), flipped, bias, [1] * len(stride), [(0, 0)] * len(stride), dilation, groups)


def _spread(x: Operand, axis: int, step: int) -> Operand:
    """With `step - 1` zeros after each entry."""
    widths = [(0, 0)] * (x.ndim + 1)
    widths[axis + 1] = (0, step - 1)
    return reshape(pad(expand_dims(x, [axis + 1]), widths), (*x.shape[:axis], -1, *x.shape[axis + 1 :]))


def _rounding_up(window: _Geometry, size: ops.Pair) -> ops.Sides:
    """The padding that gives ceil_mode's windows. As in PyTorch, none starts beyond the map."""
    top, bottom, left, right = window.sides(size)
    ends = []
    for length, kernel, stride, before, after in zip(
        size, window.kernel, window.stride, (top, left), (bottom, right), strict=True
    ):
        if after + stride - 1 < kernel:  # which is right at any size
            ends.append(after + stride - 1)
            continue
        count = min(math.ceil((length + before + after - kernel) / stride), (length + before - 1) // stride) + 1
        ends.append(max((count - 1) * stride + kernel - length - before, 0))
    return top, ends[0], left, ends[1]


def max_pool(
    x: Operand, kernel: Sequence[int], stride: Sequence[int], padding: Padding, ceil_mode: bool = False
) -> Operand:
    window = _geometry(x, kernel, stride, padding)
    size = _pair(x.shape[2:], x.ndim)
    sides = _rounding_up(window, size) if ceil_mode and window.padding != "same" else window.padding
    if sides != "same" and (max(sides[:2]) >= window.kernel[0] or max(sides[2:]) >= window.kernel[1]):
        raise Unsupported("has a window that lies wholly in its padding")
    op = ops.MaxPool(kernel=window.kernel, stride=window.stride, padding=sides)
    return on_maps(x, lambda value: current().add(op, value))


def dilated_max_pool(
    x: Operand, kernel: Sequence[int], stride: Sequence[int], padding: Widths, dilation: Sequence[int], ceil_mode: bool
) -> Operand:
    """Along one axis after the other, the largest of a slice for each tap."""
    spans = [(side - 1) * rate + 1 for side, rate in zip(kernel, dilation, strict=True)]
    window, size = _geometry(x, spans, stride, padding), _pair(x.shape[2:], x.ndim)
    sides = _rounding_up(window, size) if ceil_mode else window.sides(size)
    x = pad(x, [(0, 0), (0, 0), *[sides[:2], sides[2:]][4 - x.ndim :]], fill=-np.inf)
    for axis, (span, step, rate) in enumerate(zip(spans, stride, dilation, strict=True), 2):
        starts = x.shape[axis] - span + 1
        if starts < 1:
            raise Unsupported(f"has a window of {span}, but only {x.shape[axis]} entries to read")
        x = functools.reduce(maximum, (slice_along(x, axis, tap, tap + starts, step) for tap in range(0, span, rate)))
    return x


def avg_pool(
    x: Operand,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Padding,
    ceil_mode: bool = False,
    counts_padding: bool = False,
) -> Operand:
    """What `ceil_mode` adds beyond the padding never counts in the average."""
    window = _geometry(x, kernel, stride, padding)
    size = _pair(x.shape[2:], x.ndim)
    stated = window.sides(size)
    sides = _rounding_up(window, size) if ceil_mode and window.padding != "same" else stated
    op = ops.AvgPool(kernel=window.kernel, stride=window.stride)
    is_same = sides == evolve(window, padding="same").sides(size)
    if is_same and not counts_padding and (any(sides) or window.padding == "same"):
        return on_maps(x, lambda value: current().add(evolve(op, padding="same"), value))

    def pool_with_zeros(value: Value) -> Value:
        return current().add(op, current().add(ops.Pad(sides), value) if any(sides) else value)

    y = on_maps(x, pool_with_zeros)
    counted = stated if counts_padding else ops.NO_PADDING
    for axis, widths in enumerate([(sides[:2], counted[:2]), (sides[2:], counted[2:])]):
        shares = _counted_shares(size[axis], op.kernel[axis], op.stride[axis], *widths)
        if (shares < 1).any():
            y = multiply(y, (1 / shares).reshape(-1, *[1] * (1 - axis)))
    return y


def _counted_shares(length: int, kernel: int, stride: int, padding: Sequence[int], counted: Sequence[int]) -> Array:
    """For each window along an axis, the share of it that lies on the map or on the padding that counts."""
    check_size([length + sum(padding)])
    starts = np.arange(-padding[0], length + padding[1] - kernel + 1, stride)
    inside = np.minimum(starts + kernel, length + counted[1]) - np.maximum(starts, -counted[0])
    if inside.min() < 1:
        raise Unsupported("has a window that lies wholly in its padding")
    return np.asarray(inside / kernel)


def global_pool(x: Operand, function: Literal["mean", "max"]) -> Operand:
    return reduce(x, function, range(2, x.ndim))


def adaptive_pool(x: Operand, function: Literal["mean", "max"], size: Sequence[int]) -> Operand:
    """Output i covers the pixels from floor(i * old / new) up to ceil((i + 1) * old / new)."""
    old, new = _pair(x.shape[2:], x.ndim), _pair(size, x.ndim)
    if new == (1, 1):
        return global_pool(x, function)
    if old == new:
        return x
    if old[0] % new[0] == 0 and old[1] % new[1] == 0:
        kernel = [before // after for before, after in zip(x.shape[2:], size, strict=True)]
        return (avg_pool if function == "mean" else max_pool)(x, kernel, kernel, [(0, 0)] * len(kernel))
    if function == "max":
        raise Unsupported(f"takes maxima over uneven parts of a {old[0]}x{old[1]} map")
    op = ops.Resample(size=new, method="area", step=(old[0] / new[0], old[1] / new[1]))
    return on_maps(x, lambda value: current().add(op, value))
