"""Keras's activations: by name, as layers, and as the option of another layer."""

from collections.abc import Callable
from typing import Any, get_args

from attrs import evolve

from zoo.graph import ops
from zoo.importers.keras import config
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.keras.flattened import in_any_order
from zoo.importers.tracing import arithmetic, norms
from zoo.importers.tracing.arithmetic import activate, clip, compute, rescale
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.reductions import reduce, softmax
from zoo.importers.tracing.tensor import Operand

_LEAKY_SLOPE = 0.2  # of keras.activations.leaky_relu
_SPELT: dict[str, Callable[[Operand], Operand]] = {
    "leaky_relu": lambda x: arithmetic.leaky_relu(x, _LEAKY_SLOPE),
    "softmax": lambda x: softmax(x, -1),
    "log_softmax": lambda x: softmax(x, -1, log=True),
    "exponential": lambda x: compute(x, "exp"),
    "hard_tanh": lambda x: clip(x, -1, 1),
}
_ALIASES = {"swish": "silu", "hard_silu": "hard_swish", "softmax_v2": "softmax"}


def by_name(call: Call, x: Operand, function: Any) -> Operand:
    if function == "hard_sigmoid" and call.context.legacy:
        return arithmetic.hard_sigmoid(x, slope=0.2, offset=0.5)
    if function in _SPELT:
        return in_any_order(x, _SPELT[function])
    if function not in get_args(ops.Function):
        raise Unsupported(f"has an activation, {function:.60}, that is not supported")
    return in_any_order(x, lambda ours: activate(ours, function))


def from_option(call: Call, x: Operand, fused: bool = True) -> Operand:
    """A `fused` activation follows the layer's own op, so it needs a name of its own."""
    function = config.activation(call.get("activation", None))
    if function in (None, "linear"):
        return x
    if isinstance(function, dict) and function["class_name"] in _AS_OPTIONS and config.is_stock(function):
        call.begin("" if fused else None)
        inner = evolve(call, arguments=[x], options=config.options(function), variables={})
        y = _AS_OPTIONS[function["class_name"]](inner)
        inner.check_all_read()
        return y
    function = _ALIASES.get(function, function) if isinstance(function, str) else "of the user's own"
    call.begin(f"_{function}" if fused and function.isidentifier() else None)
    return by_name(call, x, function)


def _relu(call: Call) -> Operand:
    maximum = call.get("max_value", None)
    slope = call.get("negative_slope", 0.0)
    threshold = call.get("threshold", 0.0)

    def relu(x: Operand) -> Operand:
        if maximum is None and not threshold:
            return arithmetic.leaky_relu(x, slope)
        if threshold:
            y = clip(arithmetic.multiply(x, arithmetic.greater(x, threshold)), None if maximum is None else 0, maximum)
        else:
            y = activate(x, "relu6") if maximum == 6 else clip(x, 0, maximum)
        return arithmetic.add(y, rescale(clip(x, None, threshold), slope, -slope * threshold)) if slope else y

    return in_any_order(call.operand(), relu)


def _leaky_relu(call: Call) -> Operand:
    slope = call.get("negative_slope" if "negative_slope" in call.options else "alpha")  # the second is Keras 2's
    return in_any_order(call.operand(), lambda x: arithmetic.leaky_relu(x, slope))


def _elu(call: Call) -> Operand:
    return in_any_order(call.operand(), lambda x: arithmetic.elu(x, call.get("alpha")))


def softmax_over(x: Operand, axes: list[int]) -> Operand:
    if len(axes) == 1:
        return in_any_order(x, lambda ours: softmax(ours, axes[0]))
    powers = compute(arithmetic.subtract(x, reduce(x, "max", axes)), "exp")
    return arithmetic.divide(powers, reduce(powers, "sum", axes))


def _prelu(call: Call) -> Operand:
    call.ignore("shared_axes")  # the slope's shape says the same
    return norms.prelu(call.operand(), call.variable())


_AS_OPTIONS = {"ReLU": _relu, "LeakyReLU": _leaky_relu, "ELU": _elu}
LAYERS: dict[str, Converter] = {
    **_AS_OPTIONS,
    "Activation": lambda call: from_option(call, call.operand(), fused=False),
    "Softmax": lambda call: softmax_over(call.operand(), as_list(call.get("axis"))),
    "PReLU": _prelu,
}
