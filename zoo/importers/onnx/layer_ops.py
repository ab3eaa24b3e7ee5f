"""ONNX's layers: convolutions, pools, norms and attention."""

from collections.abc import Sequence

import numpy as np

from zoo.importers.tracing import arithmetic as calc
from zoo.importers.tracing import norms, reductions, shapes, windows
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand, Tensor, from_start

_AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
_FLOAT32 = 1
_HIGHEST_DROPOUT = 0.999  # an exporter that writes 1 means the share that is kept


def _by_axis(call: Call, attribute: str, default: int) -> list[int]:
    return list(call.get(attribute, None) or [default] * (call.x.ndim - 2))


def _stated_widths(call: Call) -> list[tuple[int, int]]:
    axes = call.x.ndim - 2
    pads = call.get("pads", None) or [0] * (2 * axes)
    return list(zip(pads[:axes], pads[axes:], strict=True))


def _padding(call: Call, kernel: Sequence[int]) -> windows.Padding:
    widths, auto_pad = _stated_widths(call), call.choose("auto_pad", *_AUTO_PADS)
    if auto_pad.startswith("SAME"):
        # ONNX Runtime then pads by less than nothing, which moves the windows.
        if any(stride > side + 1 for stride, side in zip(_by_axis(call, "strides", 1), kernel, strict=True)):
            raise Unsupported("pads as SAME with a stride beyond its window, on which runtimes disagree")
        return "same" if auto_pad == "SAME_UPPER" else "same_lower"
    return [(0, 0)] * len(widths) if auto_pad == "VALID" else widths


def _kernel(call: Call) -> Operand:
    kernel = call.input(1)
    call.choose("kernel_shape", list(kernel.shape[2:]))
    return kernel


def conv(call: Call) -> Operand:
    kernel, strides, dilations = _kernel(call), _by_axis(call, "strides", 1), _by_axis(call, "dilations", 1)
    padding = _padding(call, kernel.shape[2:])
    return windows.conv(call.x, kernel, call.optional(2), strides, padding, dilations, call.get("group", 1))


def _conv_transpose(call: Call) -> Operand:
    x, kernel = call.x, _kernel(call)
    strides, dilations = _by_axis(call, "strides", 1), _by_axis(call, "dilations", 1)
    extras = _by_axis(call, "output_padding", 0)
    crop, auto_pad = _stated_widths(call), call.choose("auto_pad", *_AUTO_PADS)
    sizes = call.get("output_shape", [])[-len(strides) :]
    if auto_pad.startswith("SAME") and not sizes:
        sizes = [length * stride for length, stride in zip(x.shape[2:], strides, strict=True)]
    for axis, size in enumerate(sizes):
        full = (x.shape[2 + axis] - 1) * strides[axis] + (kernel.shape[2 + axis] - 1) * dilations[axis] + 1
        excess = full + extras[axis] - size
        if excess < (0 if auto_pad.startswith("SAME") else -1):
            raise Unsupported("asks for a larger output than its kernel covers, on which runtimes disagree")
        before = excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2
        crop[axis] = (before, excess - before)
    if auto_pad == "VALID" and not sizes:
        crop = [(0, 0)] * len(crop)
    crop = [(before, after - extra) for (before, after), extra in zip(crop, extras, strict=True)]
    return windows.conv_transpose(x, kernel, call.optional(2), strides, crop, dilations, call.get("group", 1))


def _pool_window(call: Call) -> tuple[Sequence[int], Sequence[int], windows.Padding, bool]:
    kernel, ceil_mode = call.get("kernel_shape"), bool(call.choose("ceil_mode", 0, 1))
    padding, auto_pad = _padding(call, kernel), call.get("auto_pad", "")
    if ceil_mode and auto_pad == "VALID":
        raise Unsupported("has ceil_mode with VALID padding, on which runtimes disagree")
    return kernel, _by_axis(call, "strides", 1), padding, ceil_mode and not auto_pad.startswith("SAME")


def _max_pool(call: Call) -> Operand:
    call.ignore("storage_order")  # of the indices, which we do not compute
    kernel, strides, padding, ceil_mode = _pool_window(call)
    dilations = _by_axis(call, "dilations", 1)
    if max(dilations) == 1:
        return windows.max_pool(call.x, kernel, strides, padding, ceil_mode)
    if isinstance(padding, str):
        raise Unsupported("pads a dilated window as SAME, on which runtimes disagree")
    return windows.dilated_max_pool(call.x, kernel, strides, padding, dilations, ceil_mode)


def _avg_pool(call: Call) -> Operand:
    call.choose("dilations", [1] * (call.x.ndim - 2))
    return windows.avg_pool(call.x, *_pool_window(call), bool(call.choose("count_include_pad", 0, 1)))


def _batch_norm(call: Call) -> Operand:
    x, weight, bias = call.x, call.input(1), call.input(2)
    epsilon, momentum = call.get("epsilon", 1e-5), call.get("momentum", 0.9)
    has_statistics_as_outputs = any(call.step.outputs[1:])
    if not (call.choose("training_mode", 0, 1) or has_statistics_as_outputs):
        mean, variance = call.constant(3), call.constant(4)
        # MXNet's exporter writes spatial=0 beside statistics by channel.
        if call.choose("spatial", 1, 0) or mean.ndim == 1:
            return norms.batch_norm(x, weight, bias, (mean, variance), epsilon, _plausible(momentum))
        return calc.add(calc.multiply(calc.subtract(x, mean), calc.divide(weight, np.sqrt(variance + epsilon))), bias)
    if isinstance(x, Tensor):
        raise Unsupported("was exported in training mode. Export the model after model.eval()")
    # A conv that standardizes its kernel does it this way.
    by_channel = (-1, *[1] * (x.ndim - 2))
    standardized = norms.standardize(x, [0, *range(2, x.ndim)], epsilon)
    return calc.add(calc.multiply(standardized, shapes.reshape(weight, by_channel)), shapes.reshape(bias, by_channel))


def _plausible(momentum: float) -> float:
    """Inference never reads it, so exporters have written 1, or the batch's share in place of the old statistics'."""
    return momentum if 0.5 <= momentum < 1 else 0.9


def _trailing_axes(call: Call) -> range:
    call.choose("stash_type", _FLOAT32)
    return range(from_start(call.get("axis", -1), call.x.ndim), call.x.ndim)


def _layer_norm(call: Call) -> Operand:
    return norms.layer_norm(call.x, _trailing_axes(call), call.input(1), call.optional(2), call.get("epsilon", 1e-5))


def _rms_norm(call: Call) -> Operand:
    return calc.multiply(norms.rms_normalize(call.x, _trailing_axes(call), call.get("epsilon", 1e-5)), call.input(1))


def _group_norm(call: Call) -> Operand:
    call.choose("stash_type", _FLOAT32)
    channels = call.x.shape[1]
    # Before opset 21 they have one number a group.
    weight, bias = (vector.repeat(channels // vector.size) for vector in (call.constant(1), call.constant(2)))
    return norms.group_norm(call.x, call.get("num_groups"), weight, bias, call.get("epsilon", 1e-5))


def _instance_norm(call: Call) -> Operand:
    return norms.group_norm(call.x, call.x.shape[1], call.input(1), call.input(2), call.get("epsilon", 1e-5))


def _local_response_norm(call: Call) -> Operand:
    size = call.get("size")
    return norms.local_response_norm(
        call.x, size, call.get("bias", 1.0), call.get("alpha", 1e-4) / size, call.get("beta", 0.75)
    )


def _dropout(call: Call) -> Operand:
    call.ignore("seed")
    if call.constant(2, np.zeros(())).any():
        raise Unsupported("was exported in training mode. Export the model after model.eval()")
    rate = call.get("ratio", 0.5) if call.version < 12 else call.constant(1, np.array(0.5)).item()
    return calc.dropout(call.x, rate if 0 < rate <= _HIGHEST_DROPOUT else 0.0)


def _attention(call: Call) -> Operand:
    for attribute in ("is_causal", "softcap", "qk_matmul_output_mode"):
        call.choose(attribute, 0)
    call.choose("softmax_precision", _FLOAT32)
    if any(call.step.inputs[4:]):
        raise Unsupported("keeps keys and values from call to call")
    query = _split_heads(call.input(0), call.get("q_num_heads", 0))
    key, value = (_split_heads(call.input(place), call.get("kv_num_heads", 0)) for place in (1, 2))
    if key.shape[1] != query.shape[1]:
        raise Unsupported("has fewer heads for its keys than for its queries")
    scaled = calc.rescale(query, call.get("scale", query.shape[-1] ** -0.5))
    scores = reductions.matmul(scaled, reductions.swap_last_axes(key))  # (N, heads, queries, keys)
    if (mask := call.constant(3, None)) is not None:
        if mask.shape[-1] != scores.shape[-1]:
            raise Unsupported("has a mask that is shorter than its keys")
        bias = np.where(mask, 0, -np.inf).astype(np.float32) if mask.dtype == bool else mask
        if np.isneginf(bias).all(-1).any():
            raise Unsupported("masks every key of a query")
        scores = calc.add(scores, bias)
    mixed = reductions.matmul(reductions.softmax(scores, -1), value)  # (N, heads, queries, width)
    if call.x.ndim == 4:
        return mixed
    return shapes.reshape(shapes.transpose(mixed, (0, 2, 1, 3)), (*call.x.shape[:2], -1))


def _split_heads(x: Operand, heads: int) -> Operand:
    return x if x.ndim == 4 else shapes.transpose(shapes.reshape(x, (*x.shape[:2], heads, -1)), (0, 2, 1, 3))


CONVERTERS: dict[str, Converter] = {
    "Conv": conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _avg_pool,
    "GlobalAveragePool": lambda call: windows.global_pool(call.x, "mean"),
    "GlobalMaxPool": lambda call: windows.global_pool(call.x, "max"),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response_norm,
    "PRelu": lambda call: norms.prelu(call.x, call.input(1)),
    "Dropout": _dropout,
    "Attention": _attention,
}
