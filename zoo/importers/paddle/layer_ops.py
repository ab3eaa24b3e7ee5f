"""Paddle's layers: convolutions, pools, norms and dropout."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from zoo.importers.paddle.arguments import channels_first, in_own_layout, integers, is_channels_last, number
from zoo.importers.tracing import arithmetic as calc
from zoo.importers.tracing import norms, reductions, shapes, windows
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand, from_start

Widths = list[tuple[int, int]]

_IN_TRAINING = "Export the model after model.eval()"
_PLAIN_VOLUME_POOL = {
    "pooling_type": "avg", "strides": [1, 1, 1], "paddings": [0, 0, 0], "padding_algorithm": "EXPLICIT",
    "data_format": "NCDHW", "ceil_mode": False, "global_pooling": False, "adaptive": False,
}  # fmt: skip


def _is_same(call: Call) -> bool:
    return bool(call.choose("padding_algorithm", "EXPLICIT", "SAME", "VALID") == "SAME")


def _widths(call: Call, size: Sequence[int], kernel: Sequence[int]) -> Widths:
    """Paddle states one number for both ends of each axis, or one for each end."""
    stated, strides = call.get("paddings"), call.get("strides")
    if _is_same(call):
        totals = [
            max((math.ceil(length / stride) - 1) * stride + reach - length, 0)
            for length, reach, stride in zip(size, kernel, strides, strict=True)
        ]
        return [(total // 2, total - total // 2) for total in totals]
    if call.get("padding_algorithm", "") == "VALID":
        return [(0, 0)] * len(size)
    if len(stated) == len(size):
        return [(width, width) for width in stated]
    if len(stated) != 2 * len(size):
        raise Unsupported(f"has {len(stated)} paddings for {len(size)} axes")
    return list(zip(stated[::2], stated[1::2], strict=True))


def _dilations(call: Call) -> list[int]:
    """With SAME, Paddle leaves them out."""
    stated = call.get("dilations", [1, 1])
    return [1] * len(stated) if _is_same(call) else list(stated)


def _conv(call: Call) -> Operand:
    x, kernel = channels_first(call), call.input(1)
    widths = _widths(call, x.shape[2:], kernel.shape[2:])
    padding: windows.Padding = "same" if _is_same(call) else widths
    y = windows.conv(x, kernel, None, call.get("strides"), padding, _dilations(call), call.get("groups", 1))
    return in_own_layout(call, y)


def _conv_transpose(call: Call) -> Operand:
    x, kernel = channels_first(call), call.input(1)
    strides, dilations, crop = call.get("strides"), _dilations(call), _widths(call, x.shape[2:], kernel.shape[2:])
    extras = list(call.get("output_padding", []) or [0] * len(strides))
    for axis, size in enumerate(integers(call, 2, "output_size", [])):
        full = (x.shape[2 + axis] - 1) * strides[axis] + (kernel.shape[2 + axis] - 1) * dilations[axis] + 1
        extras[axis] = size - (full - sum(crop[axis]))
    if not all(0 <= extra < stride for extra, stride in zip(extras, strides, strict=True)):
        raise Unsupported("asks for an output size that its stride cannot give")
    crop = [(before, after - extra) for (before, after), extra in zip(crop, extras, strict=True)]
    return in_own_layout(call, windows.conv_transpose(x, kernel, None, strides, crop, dilations, call.get("groups", 1)))


def _pool(call: Call) -> Operand:
    function: Literal["mean", "max"] = "max" if call.choose("pooling_type", "max", "avg") == "max" else "mean"
    x, kernel = channels_first(call), integers(call, 1, "kernel_size")
    is_global, is_adaptive = call.choose("global_pooling", False, True), call.choose("adaptive", False, True)
    if not is_global and not is_adaptive:
        return in_own_layout(call, _pool_windows(call, x, function, kernel))
    call.ignore("strides", "paddings", "padding_algorithm", "ceil_mode", "exclusive")
    return in_own_layout(call, windows.adaptive_pool(x, function, [1, 1] if is_global else kernel))


def _pool_windows(call: Call, x: Operand, function: str, kernel: list[int]) -> Operand:
    strides, widths = call.get("strides"), _widths(call, x.shape[2:], kernel)
    ceil_mode, exclusive = call.choose("ceil_mode", False, True), call.choose("exclusive", True, False)
    needed = []  # the padding that its last window reaches
    for length, reach, stride, (before, after) in zip(x.shape[2:], kernel, strides, widths, strict=True):
        room = length + before + after - reach + (stride - 1 if ceil_mode else 0)
        last_start = int(room / stride) * stride - before  # towards zero, so a map smaller than the window has one
        if last_start >= length:
            raise Unsupported("has a window that lies wholly in its padding")
        needed.append((before, max(last_start + reach - length, after)))
    padding: windows.Padding = "same" if _is_same(call) else widths
    if any(length + sum(pair) < reach for length, reach, pair in zip(x.shape[2:], kernel, widths, strict=True)):
        padding, ceil_mode = needed, False
    if function == "max":
        return windows.max_pool(x, kernel, strides, padding, ceil_mode)
    if exclusive or (padding is widths and all(before == after for before, after in widths)):
        return windows.avg_pool(x, kernel, strides, padding, ceil_mode, counts_padding=not exclusive)
    # At an axis's end, only as many zeros count as stand at its start.
    counted = [(before, min(before, after)) for before, after in needed]
    uncounted = [(0, max(after - before, 0)) for before, after in needed]
    return windows.avg_pool(shapes.pad(x, [(0, 0), (0, 0), *counted]), kernel, strides, uncounted)


def _pool_depth(call: Call) -> Operand:
    """A pool of volumes along their depth alone, as `local_response_norm` has one over the channels."""
    call.ignore("exclusive")  # of padding
    for attribute, plain in _PLAIN_VOLUME_POOL.items():
        call.choose(attribute, plain)
    x, (depth, *others) = call.x, integers(call, 1, "kernel_size")
    if others != [1, 1]:
        raise Unsupported("pools over volumes")
    rows = shapes.reshape(x, (*x.shape[:3], -1))
    pooled = windows.avg_pool(rows, [depth, 1], [1, 1], [(0, 0), (0, 0)])
    return shapes.reshape(pooled, (*pooled.shape[:3], *x.shape[3:]))


def _batch_norm(call: Call) -> Operand:
    is_test, is_frozen = call.choose("is_test", False, True), call.choose("use_global_stats", False, True)
    measures_always = call.choose("trainable_statistics", False, True)
    if not is_frozen and (measures_always or not is_test):
        raise Unsupported(f"takes the statistics of each batch. {_IN_TRAINING}, and without use_global_stats=False")
    statistics, axis = (call.constant(1), call.constant(2)), -1 if is_channels_last(call) else 1
    momentum = call.get("momentum", 0.9)
    momentum = momentum if 0 <= momentum < 1 else 0.9  # inference never reads it
    return norms.batch_norm(
        call.x, call.optional(3), call.optional(4), statistics, call.get("epsilon", 1e-5), momentum, axis
    )


def _layer_norm(call: Call) -> Operand:
    x = call.x
    first = from_start(call.get("begin_norm_axis"), x.ndim)
    weight, bias = (None if z is None else shapes.reshape(z, x.shape[first:]) for z in map(call.optional, (1, 2)))
    return norms.layer_norm(x, range(first, x.ndim), weight, bias, call.get("epsilon"))


def _group_norm(call: Call) -> Operand:
    x, weight, bias = channels_first(call), call.optional(1), call.optional(2)
    return in_own_layout(call, norms.group_norm(x, call.get("groups"), weight, bias, call.get("epsilon")))


def _instance_norm(call: Call) -> Operand:
    return norms.group_norm(call.x, call.x.shape[1], call.optional(1), call.optional(2), call.get("epsilon"))


def _by_channel(vector: Operand, x: Operand, is_last: bool) -> Operand:
    return shapes.reshape(vector, [-1] if is_last else [-1, *[1] * (x.ndim - 2)])


def _affine_channel(call: Call) -> Operand:
    is_last = is_channels_last(call, "data_layout")
    scale, bias = (_by_channel(call.input(place), call.x, is_last) for place in (1, 2))
    return calc.add(calc.multiply(call.x, scale), bias)


def _prelu(call: Call) -> Operand:
    x, slope, is_last = call.x, call.input(1), is_channels_last(call)
    mode = call.choose("mode", "all", "channel", "element")
    if mode == "channel":
        return norms.prelu(x, _by_channel(slope, x, is_last))
    return norms.prelu(x, shapes.reshape(slope, [1] if mode == "all" else x.shape[1:]))


def _local_response_norm(call: Call) -> Operand:
    size, bias, alpha, beta = map(call.get, ("n", "k", "alpha", "beta"))
    return in_own_layout(call, norms.local_response_norm(channels_first(call), size, bias, alpha, beta))


def _dropout(call: Call) -> Operand:
    """Ours scales up in training. After the same factor, that is Paddle's downgrading in both modes."""
    call.ignore("seed", "fix_seed")
    rate = number(call, 2, "p")
    if not call.choose("is_test", False, True) and rate:
        raise Unsupported(f"drops numbers at random. {_IN_TRAINING}, and give F.dropout training=self.training")
    kept = calc.dropout(call.x, rate)
    is_downgraded = call.choose("mode", "downgrade_in_infer", "upscale_in_train") == "downgrade_in_infer"
    return calc.rescale(kept, 1 - rate) if is_downgraded else kept


def _flat_product(x: Operand, y: Operand, x_axes: int, y_axes: int) -> Operand:
    """Of `x` and `y` as matrices, whose rows span so many of their first axes."""
    rows = shapes.reshape(x, (*x.shape[:x_axes], -1))
    product = reductions.matmul(rows, shapes.reshape(y, (math.prod(y.shape[:y_axes]), -1)))
    return shapes.reshape(product, (*x.shape[:x_axes], *y.shape[y_axes:]))


def _mul(call: Call) -> Operand:
    for attribute in ("scale_x", "scale_out"):  # of a quantized one
        call.choose(attribute, 1.0)
    call.choose("scale_y", [1.0])
    return _flat_product(call.x, call.input(1), call.get("x_num_col_dims", 1), call.get("y_num_col_dims", 1))


def _fully_connected(call: Call) -> Operand:
    call.choose("padding_weights", False)
    call.ignore("@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@")
    y, bias = _flat_product(call.x, call.input(1), call.get("in_num_col_dims", 1), 1), call.optional(2)
    y = y if bias is None else calc.add(y, shapes.reshape(bias, [-1]))
    return calc.activate(y, "relu") if call.choose("activation_type", "", "relu") else y


def _linear(call: Call) -> Operand:
    weight = call.input(1)
    weight = reductions.swap_last_axes(weight) if call.choose("transpose_weight", False, True) else weight
    return calc.add(reductions.matmul(call.x, weight), call.input(2))


def _unfold(call: Call) -> Operand:
    """Each window becomes a column: (N, C x kernel height x kernel width, windows)."""
    top, left, bottom, right = call.get("paddings")
    x = shapes.pad(call.x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    geometry = zip((2, 4), call.get("kernel_sizes"), call.get("strides"), call.get("dilations"), strict=True)
    for axis, reach, stride, dilation in geometry:
        starts = range(0, x.shape[axis] - (reach - 1) * dilation, stride)
        check_size([reach, len(starts)])
        x = shapes.take(x, np.arange(reach)[:, None] * dilation + starts, axis)
    columns = shapes.transpose(x, (0, 1, 2, 4, 3, 5))  # from (N, C, kernel height, rows, kernel width, columns)
    return shapes.reshape(columns, (x.shape[0], -1, x.shape[3] * x.shape[5]))


CONVERTERS: dict[str, Converter] = {
    "conv2d": _conv,
    "depthwise_conv2d": _conv,
    "conv2d_transpose": _conv_transpose,
    "depthwise_conv2d_transpose": _conv_transpose,
    "pool2d": _pool,
    "pool3d": _pool_depth,
    "max_pool2d_with_index": _pool,
    "batch_norm": _batch_norm,
    "sync_batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "affine_channel": _affine_channel,
    "prelu": _prelu,
    "lrn": _local_response_norm,
    "dropout": _dropout,
    "mul": _mul,
    "fc": _fully_connected,
    "linear_v2": _linear,
    "unfold": _unfold,
}
