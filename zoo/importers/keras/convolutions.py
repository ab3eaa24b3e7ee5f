"""Keras's layers with a kernel or a window: convs and pools of one or two axes, and Dense."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.keras import activations, flattened
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.tracing import windows
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.reductions import dense, reduce
from zoo.importers.tracing.shapes import moveaxis, pad
from zoo.importers.tracing.tensor import Operand, Tensor, as_map, as_tensor, from_map, wrap


def _per_axis(call: Call, key: str, x: Operand) -> list[int]:
    return as_list(call.get(key, 1), x.ndim - 2)


def _padding(call: Call, x: Operand) -> windows.Padding:
    return "same" if call.choose("padding", "valid", "same") == "same" else [(0, 0)] * (x.ndim - 2)


def _outputs_first(kernel: Array) -> Array:
    """From (..., in, out) to (out, in, ...)."""
    return kernel.transpose(-1, -2, *range(kernel.ndim - 2))


def _kernel(call: Call, x: Operand) -> Array:
    kernel = call.variable()
    if list(kernel.shape[:-2]) != _per_axis(call, "kernel_size", x):
        raise Unsupported(f"has a kernel of shape {kernel.shape}, which does not fit its config")
    return kernel


def _slide(call: Call, x: Operand, kernel: Array, bias: Array | None, groups: int) -> Operand:
    stride, dilation = _per_axis(call, "strides", x), _per_axis(call, "dilation_rate", x)
    if call.get("padding") == "causal":
        x = pad(x, [(0, 0), (0, 0), (dilation[0] * (len(kernel) - 1), 0)])
        return windows.conv(x, _outputs_first(kernel), bias, stride, [(0, 0)], dilation, groups)
    return windows.conv(x, _outputs_first(kernel), bias, stride, _padding(call, x), dilation, groups)


def _conv(call: Call, x: Operand) -> Operand:
    call.ignore("filters")
    return _slide(call, x, _kernel(call, x), call.variable_if("use_bias"), call.get("groups", 1))


def _depthwise_kernel(call: Call, x: Operand) -> Array:
    call.choose("groups", 1)  # which Keras 2 writes
    kernel = _kernel(call, x)  # [..., channels, multiplier]
    return kernel.reshape(*kernel.shape[:-2], 1, x.shape[1] * call.get("depth_multiplier"))


def _depthwise(call: Call, x: Operand) -> Operand:
    return _slide(call, x, _depthwise_kernel(call, x), call.variable_if("use_bias"), groups=x.shape[1])


def _separable(call: Call, x: Operand) -> Operand:
    call.ignore("filters")
    call.begin("_depthwise")
    x = _slide(call, x, _depthwise_kernel(call, x), None, groups=x.shape[1])
    call.begin()
    return _pointwise(x, _outputs_first(call.variable()), call.variable_if("use_bias"))


def _pointwise(x: Operand, kernel: Array, bias: Array | None) -> Operand:
    ones = [1] * (x.ndim - 2)
    return windows.conv(x, kernel, bias, ones, [(0, 0)] * len(ones), ones)


def _transposed(call: Call, x: Operand) -> Operand:
    call.ignore("filters")
    call.choose("groups", 1)
    kernel = _kernel(call, x)  # [..., out, in]
    strides, dilations = _per_axis(call, "strides", x), _per_axis(call, "dilation_rate", x)
    spans = [(size - 1) * rate + 1 for size, rate in zip(kernel.shape, dilations, strict=False)]
    extras = as_list(call.get("output_padding", None), len(spans))
    crop = list(map(partial(_crop, _padding(call, x) == "same"), spans, strides, extras))
    return windows.conv_transpose(x, _outputs_first(kernel), call.variable_if("use_bias"), strides, crop, dilations)


def _crop(is_same: bool, span: int, stride: int, output_padding: int | None) -> tuple[int, int]:
    """What Keras cuts off both ends of a transposed conv's full output."""
    if not is_same:
        return 0, min(span - stride, 0) if output_padding is None else -output_padding
    total = span - stride if output_padding is None else span - span % 2 - output_padding
    before = max(total, 0) // 2
    return before, total - before


def _conv_layer(convolve: Callable[[Call, Operand], Operand], call: Call) -> Operand:
    return activations.from_option(call, call.with_channels_first(call.operand(), partial(convolve, call)))


def _dense(call: Call) -> Operand:
    call.ignore("units")
    x, places = flattened.peel(call.operand())
    kernel, bias = call.variable().T, call.variable_if("use_bias")
    if isinstance(x, Tensor) and x.value.kind == "map" and x.ndim == 4 and x.shape[-1] == x.value.channels:
        y = moveaxis(_pointwise(moveaxis(x, -1, 1), kernel[..., None, None], bias), 1, -1)
    else:
        y = dense(x, flattened.in_our_order(kernel, places), bias)
    return activations.from_option(call, y)


def _pool(op: type[ops.MaxPool | ops.AvgPool], call: Call) -> Operand:
    x = call.operand()
    size = _per_axis(call, "pool_size", x)
    stride = as_list(call.get("strides") or size, len(size))
    (height, width), (down, across) = [1, *size][-2:], [1, *stride][-2:]
    padding: ops.Padding = "same" if _padding(call, x) == "same" else ops.NO_PADDING
    pool = op(kernel=(height, width), stride=(down, across), padding=padding)
    return call.with_channels_first(x, lambda maps: windows.on_maps(maps, partial(current().add, pool)))


def _global_pool(function: Literal["mean", "max"], call: Call) -> Operand:
    x = call.operand()
    if x.ndim != 4:
        return reduce(x, function, [1 if call.channel_axis == -1 else 2], call.get("keepdims", False))
    maps = as_map(as_tensor(moveaxis(x, call.channel_axis, 1)))
    pooled = current().add(ops.GlobalPool("average" if function == "mean" else "max"), maps)
    if not call.get("keepdims", False):
        return wrap(pooled, (1, pooled.channels), None)
    call.begin("_map")
    return moveaxis(from_map(current().add(ops.Expand(), pooled), "NCHW", None), 1, call.channel_axis)


_WINDOWED: dict[str, Converter] = {
    "Conv{}": partial(_conv_layer, _conv),
    "DepthwiseConv{}": partial(_conv_layer, _depthwise),
    "SeparableConv{}": partial(_conv_layer, _separable),
    "Conv{}Transpose": partial(_conv_layer, _transposed),
    "MaxPooling{}": partial(_pool, ops.MaxPool),
    "AveragePooling{}": partial(_pool, ops.AvgPool),
    "GlobalMaxPooling{}": partial(_global_pool, "max"),
    "GlobalAveragePooling{}": partial(_global_pool, "mean"),
}
LAYERS: dict[str, Converter] = {
    "Dense": _dense,
    **{kind.format(rank): convert for kind, convert in _WINDOWED.items() for rank in ("1D", "2D")},
}
