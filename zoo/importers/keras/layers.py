"""Each stock Keras layer as ops, with its weights in canonical form."""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import numpy as np
from attrs import define, evolve, field, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.builder import Builder, Value, pair
from zoo.graph.graph import INPUT
from zoo.importers.keras import config as keras_config
from zoo.weights.mapping import Row


class Unsupported(ZooError):
    """The message continues a sentence about one layer."""


@frozen(eq=False)
class Tensor:
    """We flatten in CHW order and Keras in HWC. After a flatten, `order` is Keras's place for each feature."""

    value: Value
    order: Array | None = None


@define
class Target:
    """The graph and the weights under construction."""

    builder: Builder
    channels_last: bool
    weights: Weights = field(factory=dict)
    rows: list[Row] = field(factory=list)
    names: set[str] = field(factory=lambda: {INPUT})


@define
class Call:
    """One use of a Keras layer. `variables` are its own, in Keras's order, and are taken as they are used."""

    target: Target
    path: list[str]
    config: dict[str, Any]
    inputs: list[Tensor]
    constants: list[Any]  # its arguments, with None in place of each of `inputs`
    variables: list[tuple[str, Array]]
    legacy: bool  # from Keras 2

    @property
    def x(self) -> Tensor:
        if len(self.inputs) != 1:
            raise Unsupported(f"has {len(self.inputs)} inputs")
        return self.inputs[0]

    def emit(self, op: ops.Op, *inputs: Tensor, part: str = "") -> Tensor:
        """Add an op under the layer's name, made safe and unique."""
        base = ".".join(re.sub(r"\W", "_", each, flags=re.ASCII).lstrip("_") or "layer" for each in self.path) + part
        name = next(
            name
            for count in itertools.count()
            if (name := f"{base}_{count}" if count else base) not in self.target.names
        )
        self.target.names.add(name)
        order = None if isinstance(op, ops.Dense) else inputs[0].order
        return Tensor(self.target.builder.apply(op, *(each.value for each in inputs), name=name), order)

    def take(self, output: Tensor, role: str, convert: Callable[[Array], Array] = np.asarray, note: str = "") -> None:
        if not self.variables:
            raise Unsupported("has fewer weights in the file than its config needs")
        source, array = self.variables.pop(0)
        self.put(output, role, convert(array), source, note)

    def put(self, output: Tensor, role: str, array: Array, source: str | None, note: str) -> None:
        self.target.weights[f"{output.value.name}.{role}"] = array
        self.target.rows.append(Row(source, f"{output.value.name}.{role}", array.shape, note))

    def check_axis(self, axis: Any, x: Tensor) -> None:
        rank = len(x.value.shape) + 1
        axes = [each % rank for each in (axis if isinstance(axis, list) else [axis])]
        if axes != [rank - 1 if self.target.channels_last else 1]:
            raise Unsupported(f"works along axis {axis}, and only the channels are supported")


_ALIASES = {"swish": "silu", "hard_silu": "hard_swish"}


def _activate(call: Call, x: Tensor, function: Any, part: str = "") -> Tensor:
    if function in (None, "linear"):
        return x
    function = keras_config.activation(function)
    if (
        isinstance(function, dict)
        and function["class_name"] in ("ReLU", "LeakyReLU", "ELU")
        and keras_config.is_stock(function)
    ):
        return LAYERS[function["class_name"]](evolve(call, config=function["config"], inputs=[x]))
    function = _ALIASES.get(function, function) if isinstance(function, str) else "of the user's own"
    if function not in get_args(ops.Function) or (call.legacy and function == "hard_sigmoid"):
        raise Unsupported(f"has an activation, {function}, that is not supported")  # Keras 2's has another slope
    if function == "softmax":
        call.check_axis(-1, x)
    return call.emit(ops.Activation(function, 0.2 * (function == "leaky_relu")), x, part=part and f"_{function}")


def _named_activation(function: str, call: Call) -> Tensor:
    return _activate(call, call.x, function)


def _finish(call: Call, x: Tensor) -> Tensor:
    if call.config.get("use_bias", True):
        call.take(x, "bias")
    return _activate(call, x, call.config.get("activation"), part="fused")


def _window(config: dict[str, Any], size: str) -> dict[str, Any]:
    padding = {"valid": ops.NO_PADDING, "same": "same"}[config["padding"]]
    return {"kernel": pair(config[size]), "stride": pair(config["strides"] or config[size]), "padding": padding}


def _convolve(call: Call, filters: int, groups: int, bias: bool, part: str = "") -> Tensor:
    window, dilation = _window(call.config, "kernel_size"), pair(call.config.get("dilation_rate", 1))
    x = call.emit(ops.Conv(filters=filters, groups=groups, bias=bias, dilation=dilation, **window), call.x, part=part)
    call.take(x, "weight", lambda kernel: kernel.reshape(*kernel.shape[:2], -1, filters).transpose(3, 2, 0, 1))
    return x


def _conv(call: Call) -> Tensor:
    config = call.config
    return _finish(call, _convolve(call, config["filters"], config.get("groups", 1), config["use_bias"]))


def _depthwise(call: Call) -> Tensor:
    channels = call.x.value.channels
    return _finish(call, _convolve(call, channels * call.config["depth_multiplier"], channels, call.config["use_bias"]))


def _separable(call: Call) -> Tensor:
    channels = call.x.value.channels
    x = _convolve(call, channels * call.config["depth_multiplier"], channels, False, "_depthwise")
    x = call.emit(ops.Conv(filters=call.config["filters"], kernel=(1, 1), bias=call.config["use_bias"]), x)
    call.take(x, "weight", lambda kernel: kernel.transpose(3, 2, 0, 1))
    return _finish(call, x)


def _dense(call: Call) -> Tensor:
    units, bias, order = call.config["units"], call.config["use_bias"], call.x.order
    if call.x.value.kind == "map":
        call.check_axis(-1, call.x)
        x = call.emit(ops.Conv(filters=units, kernel=(1, 1), bias=bias), call.x)
        call.take(x, "weight", lambda kernel: kernel.T[..., None, None])
    elif order is None:
        call.take(x := call.emit(ops.Dense(units, bias), call.x), "weight", np.transpose)
    else:
        x = call.emit(ops.Dense(units, bias), call.x)
        call.take(x, "weight", lambda kernel: kernel[order].T, "inputs reordered from HWC to CHW")
    return _finish(call, x)


def _batch_norm(call: Call) -> Tensor:
    config = call.config
    call.check_axis(config["axis"], call.x)
    x = call.emit(ops.BatchNorm(config["epsilon"], config["momentum"]), call.x)
    present = {"weight": config["scale"], "bias": config["center"], "running_mean": True, "running_var": True}
    for role, stored in present.items():
        if stored:
            call.take(x, role, lambda vector: vector if x.order is None else vector[x.order])
        else:
            neutral = np.full(x.value.channels, role == "weight", np.float32)
            call.put(x, role, neutral, None, "the source has none, so it starts neutral")
    return x


def _relu(call: Call) -> Tensor:
    top, slope = call.config.get("max_value"), call.config.get("negative_slope", 0.0)
    if call.config.get("threshold") or top not in (None, 6) or (top and slope):
        raise Unsupported("has a threshold or a maximum that is not supported")
    return call.emit(ops.Activation("relu6" if top else "leaky_relu" if slope else "relu", slope), call.x)


def _leaky_relu(call: Call) -> Tensor:
    return call.emit(
        ops.Activation("leaky_relu", call.config["negative_slope" if "negative_slope" in call.config else "alpha"]),
        call.x,
    )


def _elu(call: Call) -> Tensor:
    if call.config["alpha"] != 1:
        raise Unsupported("has an alpha other than 1")
    return _activate(call, call.x, "elu")


def _softmax(call: Call) -> Tensor:
    call.check_axis(call.config["axis"], call.x)
    return call.emit(ops.Activation("softmax"), call.x)


def _global_pool(call: Call, op: ops.GlobalPool) -> Tensor:
    x = call.emit(op, call.x)
    return call.emit(ops.Expand(), x, part="_map") if call.config.get("keepdims") else x


def _pad(call: Call) -> Tensor:
    rows, columns = map(pair, pair(call.config["padding"]))
    return call.emit(ops.Pad((*rows, *columns)), call.x)


def _upsample(call: Call) -> Tensor:
    return call.emit(ops.Upsample(pair(call.config["size"]), call.config.get("interpolation", "nearest")), call.x)


def _flatten(call: Call) -> Tensor:
    shape = call.x.value.shape
    if call.x.value.kind == "vector":
        return call.x
    source = call.target.builder.node(call.x.value)
    if source is not None and isinstance(source.op, ops.Expand):  # a flatten would fix the input size
        return Tensor(Value("vector", shape[:1], source.inputs[0]))
    x = call.emit(ops.Flatten(), call.x)
    if (call.config.get("data_format") == "channels_first") == call.target.channels_last or shape[1:] == (1, 1):
        return x
    return evolve(x, order=np.arange(math.prod(shape)).reshape(-1, shape[0]).T.ravel())


def _reshape(call: Call) -> Tensor:
    x, wanted = call.x, list(call.config["target_shape"])
    if len(wanted) == 1:
        return _flatten(call)
    if len(wanted) == 3 and x.order is None and (wanted[:2] if call.target.channels_last else wanted[1:]) == [1, 1]:
        if x.value.kind == "vector":
            return call.emit(ops.Expand(), x)
        if x.value.shape[1:] == (1, 1):
            return x
    raise Unsupported(f"reshapes to {wanted}, and only vectors and 1x1 maps are supported")


def _join(call: Call, op: ops.Elementwise) -> Tensor:
    inputs = list(call.inputs)
    if not all(np.array_equal(each.order, inputs[0].order) for each in inputs):  # type: ignore[arg-type]
        raise Unsupported("joins a flattened map with a vector of another order")
    if call.target.channels_last and any(each.value.kind == "map" for each in inputs):
        inputs = [each if each.value.kind == "map" else call.emit(ops.Expand(), each, part="_map") for each in inputs]
    return call.emit(op, *inputs)


def _concatenate(call: Call) -> Tensor:
    call.check_axis(call.config["axis"], call.inputs[0])
    x = call.emit(ops.Concat(), *call.inputs) if len(call.inputs) > 1 else call.x
    if all(each.order is None for each in call.inputs):
        return x
    orders = [np.arange(each.value.channels) if each.order is None else each.order for each in call.inputs]
    starts = itertools.accumulate(map(len, orders), initial=0)
    return evolve(x, order=np.concatenate([order + start for order, start in zip(orders, starts, strict=False)]))


def _rescale(call: Call, scale: Any, offset: Any) -> Tensor:
    constants = [tuple(np.ravel(each).astype(float).tolist()) for each in (scale, offset)]
    if call.x.order is not None and max(map(len, constants)) > 1:
        raise Unsupported("rescales a flattened map")
    return call.emit(ops.Rescale(*constants), call.x)


def with_constant(call: Call, kind: str) -> Tensor:
    """`x * 2`, `x / 255`, or `x - mean` with one number a channel."""
    numbers = [np.asarray(each) for each in call.constants if each is not None]
    if kind not in ARITHMETIC or len(call.constants) != 2 or len(numbers) != 1 or numbers[0].dtype.kind not in "iuf":
        raise Unsupported("is called with constants that are not supported")
    value, first = numbers[0], call.constants[0] is None
    if value.size > 1:
        call.check_axis(-1, call.x)
    if value.size != (value.shape or (1,))[-1] or (kind.endswith("Divide") and not (first and value.all())):
        raise Unsupported("is called with a constant that is neither one number nor one for each channel")
    if kind == "Subtract":
        return _rescale(call, 1, -value) if first else _rescale(call, -1, value)
    return _rescale(call, 1, value) if kind == "Add" else _rescale(call, value if kind == "Multiply" else 1 / value, 0)


def _subtract(call: Call) -> Tensor:
    first, second = call.inputs
    return _join(evolve(call, inputs=[first, call.emit(ops.Rescale((-1.0,)), second, part="_negated")]), ops.Add())


def _normalization(call: Call) -> Tensor:
    """Its statistics are not trained, so they become constants."""
    if call.config.get("axis"):
        call.check_axis(call.config["axis"], call.x)
    stored = [array for _, array in call.variables[:2]] or [call.config["mean"], call.config["variance"]]
    call.target.rows += [Row(source, None, None, "a constant of the graph") for source, _ in call.variables]
    call.variables.clear()
    mean, variance = (np.ravel(each).astype(float) for each in stored)
    std = np.maximum(np.sqrt(variance), 1e-7)
    return _rescale(call, std, mean) if call.config.get("invert") else _rescale(call, 1 / std, -mean / std)


def _dropout(call: Call) -> Tensor:
    """Dropout of whole channels or whole examples becomes plain dropout, which is the same in inference."""
    return call.emit(ops.Dropout(call.config["rate"]), call.x) if call.config["rate"] else call.x


def _unit_normalization(call: Call) -> Tensor:
    call.check_axis(call.config["axis"], call.x)
    return call.emit(ops.L2Normalize(), call.x)


def _training_only(call: Call) -> Tensor:
    call.target.rows.append(Row("/".join(call.path), None, None, "augmentation, which does nothing in inference"))
    return call.x


_AUGMENTATIONS = ("Flip", "Rotation", "Zoom", "Translation", "Contrast", "Brightness")
ARITHMETIC = ("Add", "Subtract", "Multiply", "Divide", "TrueDivide")
LAYERS: dict[str, Callable[[Call], Tensor]] = {
    "Conv2D": _conv,
    "DepthwiseConv2D": _depthwise,
    "SeparableConv2D": _separable,
    "Dense": _dense,
    "BatchNormalization": _batch_norm,
    "MaxPooling2D": lambda call: call.emit(ops.MaxPool(**_window(call.config, "pool_size")), call.x),
    "AveragePooling2D": lambda call: call.emit(ops.AvgPool(**_window(call.config, "pool_size")), call.x),
    "GlobalMaxPooling2D": lambda call: _global_pool(call, ops.GlobalPool("max")),
    "GlobalAveragePooling2D": lambda call: _global_pool(call, ops.GlobalPool("average")),
    "ZeroPadding2D": _pad,
    "UpSampling2D": _upsample,
    "Add": lambda call: _join(call, ops.Add()),
    "Multiply": lambda call: _join(call, ops.Multiply()),
    "Subtract": _subtract,
    "Concatenate": _concatenate,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Dropout": _dropout,
    "SpatialDropout2D": _dropout,
    "Rescaling": lambda call: _rescale(call, call.config["scale"], call.config["offset"]),
    "Normalization": _normalization,
    "UnitNormalization": _unit_normalization,
    "Activation": lambda call: _activate(call, call.x, call.config["activation"]),
    "ReLU": _relu,
    "LeakyReLU": _leaky_relu,
    "ELU": _elu,
    "Softmax": _softmax,
    "Identity": lambda call: call.x,
    "GaussianNoise": _training_only,
    **{f"Random{kind}": _training_only for kind in _AUGMENTATIONS},
}
# Calls of keras.ops, which Keras 3 lists among the layers.
OPERATIONS: dict[str, Callable[[Call], Tensor]] = {
    **{kind: LAYERS.get(kind, partial(with_constant, kind=kind)) for kind in ARITHMETIC},
    **{kind: partial(_named_activation, kind.lower()) for kind in ("Relu", "Relu6", "Sigmoid", "Silu", "Tanh")},
}
