"""Each stock Keras layer as ops, with its weights in canonical form."""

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
from zoo.importers.keras.config import activation, is_stock
from zoo.weights.mapping import Row
from zoo.weights.matching.layout import HWIO_TO_OIHW


class Unsupported(ZooError):
    """The message continues a sentence about one layer."""


@frozen(eq=False)
class Tensor:
    """We flatten in CHW order and Keras in HWC. After a flatten, `order` is Keras's place for each feature."""

    value: Value
    order: Array | None = None


@define
class Draft:
    """The graph and the weights under construction."""

    builder: Builder
    channels_last: bool
    weights: Weights = field(factory=dict)
    rows: list[Row] = field(factory=list)
    names: set[str] = field(factory=lambda: {INPUT})


@define
class Call:
    """One use of a Keras layer. `variables` are its own, in Keras's order, and are taken as they are used."""

    draft: Draft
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
        name = claim_name(".".join(map(safe_name, self.path)) + part, self.draft.names)
        output = self.draft.builder.apply(op, *(tensor.value for tensor in inputs), name=name)
        return Tensor(output, order=None if isinstance(op, ops.Dense) else inputs[0].order)

    def take(self, output: Tensor, role: str, convert: Callable[[Array], Array] = np.asarray, note: str = "") -> None:
        """Use the layer's next variable as a tensor of the op that gave `output`."""
        if not self.variables:
            raise Unsupported("has fewer weights in the file than its config needs")
        source, array = self.variables.pop(0)
        self.put(output, role, convert(array), source, note)

    def put(self, output: Tensor, role: str, array: Array, source: str | None, note: str) -> None:
        name = f"{output.value.name}.{role}"
        self.draft.weights[name] = array
        self.draft.rows.append(Row(source, name, array.shape, note))

    def check_axis(self, axis: Any, x: Tensor) -> None:
        keras_rank = 1 + len(x.value.shape)  # Keras counts the batch
        channel_axis = keras_rank - 1 if self.draft.channels_last else 1
        axes = axis if isinstance(axis, list) else [axis]
        if [index % keras_rank for index in axes] != [channel_axis]:
            raise Unsupported(f"works along axis {axis}, and only the channels are supported")


def claim_name(wanted: str, taken: set[str]) -> str:
    """That name, with a count after it if it is taken. From now on it is."""
    name = wanted
    count = 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    taken.add(name)
    return name


def safe_name(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_") or "layer"


_ALIASES = {"swish": "silu", "hard_silu": "hard_swish"}
_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "ELU")
_LEAKY_SLOPE = 0.2  # of keras.activations.leaky_relu


def _activate(call: Call, x: Tensor, function: Any, fused: bool = False) -> Tensor:
    """A `fused` activation is the option of another layer, so its op needs a name of its own."""
    if function in (None, "linear"):
        return x
    function = activation(function)
    if isinstance(function, dict) and function["class_name"] in _ACTIVATION_LAYERS and is_stock(function):
        return LAYERS[function["class_name"]](evolve(call, config=function["config"], inputs=[x]))
    function = _ALIASES.get(function, function) if isinstance(function, str) else "of the user's own"
    if function not in get_args(ops.Function) or (call.legacy and function == "hard_sigmoid"):
        raise Unsupported(f"has an activation, {function}, that is not supported")  # Keras 2's has another slope
    if function == "softmax":
        call.check_axis(-1, x)
    slope = _LEAKY_SLOPE if function == "leaky_relu" else 0.0
    return call.emit(ops.Activation(function, slope), x, part=f"_{function}" if fused else "")


def _named_activation(function: str, call: Call) -> Tensor:
    return _activate(call, call.x, function)


def _add_bias_and_activation(call: Call, x: Tensor) -> Tensor:
    if call.config.get("use_bias", True):
        call.take(x, "bias")
    return _activate(call, x, call.config.get("activation"), fused=True)


def _window(config: dict[str, Any], size_key: str) -> dict[str, Any]:
    padding = {"valid": ops.NO_PADDING, "same": "same"}[config["padding"]]
    size = config[size_key]
    return {"kernel": pair(size), "stride": pair(config["strides"] or size), "padding": padding}


def _convolve(call: Call, filters: int, groups: int, bias: bool, part: str = "") -> Tensor:
    def to_oihw(kernel: Array) -> Array:
        # A depthwise kernel comes as [H, W, channels, multiplier].
        return kernel.reshape(*kernel.shape[:2], -1, filters).transpose(HWIO_TO_OIHW)

    window = _window(call.config, "kernel_size")
    dilation = pair(call.config.get("dilation_rate", 1))
    x = call.emit(ops.Conv(filters=filters, groups=groups, bias=bias, dilation=dilation, **window), call.x, part=part)
    call.take(x, "weight", to_oihw)
    return x


def _conv(call: Call) -> Tensor:
    x = _convolve(call, call.config["filters"], groups=call.config.get("groups", 1), bias=call.config["use_bias"])
    return _add_bias_and_activation(call, x)


def _depthwise(call: Call) -> Tensor:
    channels = call.x.value.channels
    x = _convolve(call, channels * call.config["depth_multiplier"], groups=channels, bias=call.config["use_bias"])
    return _add_bias_and_activation(call, x)


def _separable(call: Call) -> Tensor:
    channels = call.x.value.channels
    x = _convolve(call, channels * call.config["depth_multiplier"], groups=channels, bias=False, part="_depthwise")
    x = call.emit(ops.Conv(filters=call.config["filters"], kernel=(1, 1), bias=call.config["use_bias"]), x)
    call.take(x, "weight", lambda kernel: kernel.transpose(HWIO_TO_OIHW))
    return _add_bias_and_activation(call, x)


def _dense(call: Call) -> Tensor:
    units, bias = call.config["units"], call.config["use_bias"]
    if call.x.value.kind == "map":
        call.check_axis(-1, call.x)
        x = call.emit(ops.Conv(filters=units, kernel=(1, 1), bias=bias), call.x)
        call.take(x, "weight", lambda kernel: kernel.T[..., None, None])  # [units, C, 1, 1]
        return _add_bias_and_activation(call, x)
    x = call.emit(ops.Dense(units, bias), call.x)
    order = call.x.order
    if order is None:
        call.take(x, "weight", np.transpose)
    else:
        call.take(x, "weight", lambda kernel: kernel[order].T, "inputs reordered from HWC to CHW")
    return _add_bias_and_activation(call, x)


def _batch_norm(call: Call) -> Tensor:
    config = call.config
    call.check_axis(config["axis"], call.x)
    x = call.emit(ops.BatchNorm(config["epsilon"], config["momentum"]), call.x)
    present = {"weight": config["scale"], "bias": config["center"], "running_mean": True, "running_var": True}
    for role, stored in present.items():
        if stored:
            call.take(x, role, lambda vector: vector if x.order is None else vector[x.order])
        else:
            neutral = np.full(x.value.channels, 1.0 if role == "weight" else 0.0, np.float32)  # [C]
            call.put(x, role, neutral, None, "the source has none, so it starts neutral")
    return x


def _relu(call: Call) -> Tensor:
    maximum = call.config.get("max_value")
    slope = call.config.get("negative_slope", 0.0)
    if call.config.get("threshold") or maximum not in (None, 6) or (maximum and slope):
        raise Unsupported("has a threshold or a maximum that is not supported")
    if maximum:
        return call.emit(ops.Activation("relu6", slope), call.x)
    return call.emit(ops.Activation("leaky_relu" if slope else "relu", slope), call.x)


def _leaky_relu(call: Call) -> Tensor:
    slope_key = "negative_slope" if "negative_slope" in call.config else "alpha"  # the second is Keras 2's
    return call.emit(ops.Activation("leaky_relu", call.config[slope_key]), call.x)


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
    if call.x.value.kind == "vector":
        return call.x
    channels, height, width = call.x.value.shape
    source = call.draft.builder.node(call.x.value)
    if source is not None and isinstance(source.op, ops.Expand):  # a flatten would fix the input size
        return Tensor(Value("vector", (channels,), source.inputs[0]))
    x = call.emit(ops.Flatten(), call.x)
    # With this option Keras moves axis 1 to the end first, which turns either order into the other.
    transposes = call.config.get("data_format") == "channels_first"
    flattens_in_hwc = call.draft.channels_last != transposes
    if not flattens_in_hwc or (height, width) == (1, 1):
        return x
    keras_places = np.arange(height * width * channels).reshape(-1, channels)  # [H * W, C]
    return evolve(x, order=keras_places.T.ravel())


def _reshape(call: Call) -> Tensor:
    x = call.x
    wanted = list(call.config["target_shape"])
    if len(wanted) == 1:
        return _flatten(call)
    wanted_size = wanted[:2] if call.draft.channels_last else wanted[1:]
    if len(wanted) == 3 and wanted_size == [1, 1] and x.order is None:
        if x.value.kind == "vector":
            return call.emit(ops.Expand(), x)
        if x.value.shape[1:] == (1, 1):
            return x
    raise Unsupported(f"reshapes to {wanted}, and only vectors and 1x1 maps are supported")


def _join(call: Call, op: ops.Elementwise) -> Tensor:
    inputs = call.inputs
    if not all(np.array_equal(x.order, inputs[0].order) for x in inputs):  # type: ignore[arg-type]
        raise Unsupported("joins a flattened map with a vector of another order")
    if call.draft.channels_last and any(x.value.kind == "map" for x in inputs):
        inputs = [x if x.value.kind == "map" else call.emit(ops.Expand(), x, part="_map") for x in inputs]
    return call.emit(op, *inputs)


def _concatenate(call: Call) -> Tensor:
    call.check_axis(call.config["axis"], call.inputs[0])
    output = call.emit(ops.Concat(), *call.inputs) if len(call.inputs) > 1 else call.x
    if all(x.order is None for x in call.inputs):
        return output
    orders = []
    start = 0
    for x in call.inputs:
        order = np.arange(x.value.channels) if x.order is None else x.order  # [features]
        orders.append(start + order)
        start += len(order)
    return evolve(output, order=np.concatenate(orders))


def _rescale(call: Call, scale: Any, offset: Any) -> Tensor:
    scales = tuple(np.ravel(scale).astype(float).tolist())
    offsets = tuple(np.ravel(offset).astype(float).tolist())
    if call.x.order is not None and (len(scales) > 1 or len(offsets) > 1):
        raise Unsupported("rescales a flattened map")
    return call.emit(ops.Rescale(scales, offsets), call.x)


def with_constant(call: Call, kind: str) -> Tensor:
    """`x * 2`, `x / 255`, or `x - mean` with one number a channel."""
    arrays = [np.asarray(argument) for argument in call.constants if argument is not None]
    if kind not in ARITHMETIC or len(call.constants) != 2 or len(arrays) != 1 or arrays[0].dtype.kind not in "iuf":
        raise Unsupported("is called with constants that are not supported")
    [constant] = arrays
    tensor_is_first = call.constants[0] is None
    if constant.size > 1:
        call.check_axis(-1, call.x)
    along_last_axis = constant.ndim == 0 or constant.size == constant.shape[-1]
    is_linear = not kind.endswith("Divide") or (tensor_is_first and constant.all())
    if not (along_last_axis and is_linear):
        raise Unsupported("is called with a constant that is neither one number nor one for each channel")
    if kind == "Add":
        return _rescale(call, scale=1, offset=constant)
    if kind == "Subtract" and tensor_is_first:
        return _rescale(call, scale=1, offset=-constant)
    if kind == "Subtract":
        return _rescale(call, scale=-1, offset=constant)
    if kind == "Multiply":
        return _rescale(call, scale=constant, offset=0)
    return _rescale(call, scale=1 / constant, offset=0)


def _subtract(call: Call) -> Tensor:
    first, second = call.inputs
    negated = call.emit(ops.Rescale((-1.0,)), second, part="_negated")
    return _join(evolve(call, inputs=[first, negated]), ops.Add())


def _normalization(call: Call) -> Tensor:
    """Its statistics are not trained, so they become constants."""
    if call.config.get("axis"):
        call.check_axis(call.config["axis"], call.x)
    statistics = [array for _, array in call.variables[:2]] or [call.config["mean"], call.config["variance"]]
    call.draft.rows += [Row(source, None, None, "a constant of the graph") for source, _ in call.variables]
    call.variables.clear()
    mean, variance = (np.ravel(statistic).astype(float) for statistic in statistics)  # [C], or [1]
    std = np.maximum(np.sqrt(variance), 1e-7)  # Keras's epsilon
    if call.config.get("invert"):
        return _rescale(call, scale=std, offset=mean)
    return _rescale(call, scale=1 / std, offset=-mean / std)


def _dropout(call: Call) -> Tensor:
    """Dropout of whole channels or whole examples becomes plain dropout, which is the same in inference."""
    return call.emit(ops.Dropout(call.config["rate"]), call.x) if call.config["rate"] else call.x


def _unit_normalization(call: Call) -> Tensor:
    call.check_axis(call.config["axis"], call.x)
    return call.emit(ops.L2Normalize(), call.x)


def _training_only(call: Call) -> Tensor:
    call.draft.rows.append(Row("/".join(call.path), None, None, "augmentation, which does nothing in inference"))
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
