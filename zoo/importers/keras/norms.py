"""Keras's normalizations and rescalings."""

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.importers.keras import flattened
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.keras.merges import affine
from zoo.importers.tracing import norms
from zoo.importers.tracing.arithmetic import apply, multiply, subtract
from zoo.importers.tracing.constants import Unsupported, source_name
from zoo.importers.tracing.reductions import l2_normalize, reduce
from zoo.importers.tracing.shapes import moveaxis
from zoo.importers.tracing.tensor import Operand, Tensor, from_start
from zoo.weights.mapping import Row


def _axes(call: Call, x: Operand) -> list[int]:
    axes = call.get("axis")
    return [] if axes is None else sorted(from_start(axis, x.ndim) for axis in as_list(axes))


def _along(constant: Array, x: Operand, axes: list[int]) -> Array:
    """Shaped to broadcast against `x`."""
    return constant.reshape(
        [length if axis in axes and constant.size > 1 else 1 for axis, length in enumerate(x.shape)]
    )


def _batch_norm(call: Call) -> Operand:
    x, places = flattened.peel(call.operand())
    if len(axes := _axes(call, x)) != 1:
        raise Unsupported("works along several axes")
    weight, bias = call.variable_if("scale"), call.variable_if("center")
    weight, bias = (None if z is None else flattened.in_our_order(z, places) for z in (weight, bias))
    mean, variance = (flattened.in_our_order(call.variable(), places) for _ in range(2))
    if call.get("renorm", False):
        _leave_out_variables(call, "read only in training")
    y = norms.batch_norm(x, weight, bias, (mean, variance), call.get("epsilon"), call.get("momentum"), axes[0])
    return flattened.restore(y, places)


def _leave_out_variables(call: Call, why: str) -> None:
    call.context.rows += [Row(source_name(array), None, None, why) for array in call.variables.values()]
    call.variables.clear()


def variance(x: Operand, axes: list[int], keepdims: bool = True) -> Operand:
    centred = subtract(x, reduce(x, "mean", axes))
    return reduce(multiply(centred, centred), "mean", axes, keepdims)


def _layer_norm(call: Call) -> Operand:
    x = call.operand()
    axes = _axes(call, x)
    if call.get("rms_scaling", False):  # which, in spite of its name, divides by the deviation
        call.ignore("scale", "center")
        scaled = norms.divide_by_root(x, variance(x, axes), call.get("epsilon"))
        return multiply(scaled, _along(call.variable(), x, axes))
    weight, bias = (None if z is None else _along(z, x, axes) for z in map(call.variable_if, ("scale", "center")))
    return norms.layer_norm(x, axes, weight, bias, call.get("epsilon"))


def _rms_norm(call: Call) -> Operand:
    x = call.operand()
    return multiply(norms.rms_normalize(x, _axes(call, x), call.get("epsilon")), call.variable())


def _group_norm(call: Call) -> Operand:
    axis = call.get("axis")
    x = moveaxis(call.operand(), axis, 1)
    groups = x.shape[1] if call.get("groups") == -1 else call.get("groups")
    y = norms.group_norm(x, groups, call.variable_if("scale"), call.variable_if("center"), call.get("epsilon"))
    return moveaxis(y, 1, axis)


def _unit_norm(call: Call) -> Operand:
    x = call.operand()
    axes = _axes(call, x)
    if isinstance(x, Tensor) and x.value.kind == "vector" and x.ndim == 2 and axes == [1]:
        return flattened.in_any_order(x, lambda ours: apply(ops.L2Normalize(), ours))
    return l2_normalize(x, axes)


def _normalization(call: Call) -> Operand:
    """Its statistics are not trained, so they become constants."""
    x = call.operand()
    stated = [call.get("mean", None), call.get("variance", None)]
    statistics = list(call.variables.values())[:2] or stated
    _leave_out_variables(call, "a constant of the graph")
    mean, square = (_along(np.asarray(statistic, np.float64), x, _axes(call, x)) for statistic in statistics)
    std = np.maximum(np.sqrt(square), 1e-7)  # Keras's epsilon
    return affine(x, std, mean) if call.get("invert", False) else affine(x, 1 / std, -mean / std)


def _rescaling(call: Call) -> Operand:
    x = call.operand()
    scale, offset = np.asarray(call.get("scale")), np.asarray(call.get("offset"))
    if not call.context.channels_last and x.ndim == 4:
        scale, offset = (z[:, None, None] if z.ndim == 1 else z for z in (scale, offset))
    return affine(x, scale, offset)


LAYERS: dict[str, Converter] = {
    "BatchNormalization": _batch_norm,
    "SyncBatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "GroupNormalization": _group_norm,
    "UnitNormalization": _unit_norm,
    "Normalization": _normalization,
    "Rescaling": _rescaling,
}
