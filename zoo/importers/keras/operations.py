"""Arithmetic outside any layer, such as `x / 255`: Keras 3's calls of `keras.ops`, and Keras 2's of TensorFlow."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from zoo.importers.keras import activations, flattened, merges, resizing
from zoo.importers.keras.call import Call, Converter, as_list
from zoo.importers.keras.config import LayerJson
from zoo.importers.keras.norms import variance
from zoo.importers.tracing import arithmetic, shapes
from zoo.importers.tracing.constants import Unsupported
from zoo.importers.tracing.reductions import Reduction, l2_normalize, matmul, reduce
from zoo.importers.tracing.tensor import Operand


def _pair(function: Callable[[Call, Operand, Operand], Operand], call: Call) -> Operand:
    return function(call, call.operand("x"), call.operand("y"))


def _plain_pair(function: Callable[[Operand, Operand], Operand], call: Call) -> Operand:
    return function(call.operand("x"), call.operand("y"))


def _single(function: Callable[[Operand], Operand], call: Call) -> Operand:
    return function(call.operand("x"))


def _activation(function: str, call: Call) -> Operand:
    return activations.by_name(call, call.operand("x"), function)


def _gelu(by_default_approximate: bool, call: Call) -> Operand:
    return arithmetic.gelu(call.operand("x"), by_tanh=call.get("approximate", by_default_approximate))


def _own_axes(call: Call, x: Operand, default: int | None = None) -> list[int]:
    axes = call.get("axis", default)
    if axes is None or any(axis % x.ndim == 0 for axis in as_list(axes)):
        raise Unsupported("works across the examples of a batch")
    return as_list(axes)


def _reduce(function: Reduction, call: Call) -> Operand:
    x = call.operand("x")
    call.choose("initial", None)
    return reduce(x, function, _own_axes(call, x), call.get("keepdims", False))


def _variance(call: Call) -> Operand:
    x = call.operand("x")
    return variance(x, _own_axes(call, x), call.get("keepdims", False))


def _deviation(call: Call) -> Operand:
    return arithmetic.compute(_variance(call), "sqrt")


def _argmax(call: Call) -> Operand:
    x = call.operand("x")
    call.choose("output_type", "int64", "int32")
    [axis] = _own_axes(call, x)
    return reduce(x, "argmax", [axis], call.get("keepdims", False))


def _l2_normalize(call: Call) -> Operand:
    """TensorFlow's epsilon is a floor for the sum of squares."""
    x = call.operand("x")
    call.choose("dim", None)
    return l2_normalize(x, _own_axes(call, x), least_norm=call.get("epsilon", 1e-12) ** 0.5)


def _squared_difference(call: Call) -> Operand:
    return arithmetic.power(arithmetic.subtract(call.operand("x"), call.operand("y")), 2.0)


def _softmax(call: Call) -> Operand:
    x = call.operand("x")
    return activations.softmax_over(x, _own_axes(call, x, -1))


def _concatenate(call: Call) -> Operand:
    operands = call.operands("values")
    return merges.concatenate(operands, *_own_axes(call, operands[0]))


def _stack(call: Call) -> Operand:
    operands = call.operands("values")
    return shapes.stack(operands, *_own_axes(call, shapes.expand_dims(operands[0], [0])))


def _split(key: str, call: Call) -> list[Operand]:
    """Keras 3 gives the places of the cuts, and TensorFlow the lengths of the parts."""
    x = call.operand("x")
    [axis] = _own_axes(call, x)
    call.choose("num", None)
    parts, length = call.get(key), x.shape[axis]
    if isinstance(parts, int):
        return shapes.split(x, [length // parts] * min(parts, length + 1), axis)
    return shapes.split(x, np.diff([0, *parts, length]).tolist() if key == "indices_or_sections" else parts, axis)


def _index(x: Operand, key: Any) -> Operand:
    items = list(as_list(key))
    if ... in items:
        place = items.index(...)
        named = sum(item is not None for item in items) - 1
        items[place : place + 1] = [slice(None)] * (x.ndim - named)
    if items[0] != slice(None):
        raise Unsupported("picks among the examples of a batch")
    axis = 0
    for item in items:
        if isinstance(item, int):
            x = shapes.take(x, np.array(item), axis)
            continue
        if item is None:
            x = shapes.expand_dims(x, [axis])
        elif isinstance(item, slice):
            x = shapes.slice_along(x, axis, item.start, item.stop, item.step or 1)
        else:
            raise Unsupported("has an index that is neither a number nor a slice")
        axis += 1
    return x


def _get_item(key: str, call: Call) -> Operand:
    call.choose("var", None)
    return _index(call.operand("x"), call.argument(key))


def _reshape(key: str, call: Call) -> Operand:
    x = call.operand("x")
    y = shapes.reshape(x, call.argument(key))
    if y.shape[0] != 1:
        raise Unsupported("folds other axes into the batch")
    return flattened.flatten(x) if y.ndim == 2 else y


def _transpose(key: str, call: Call) -> Operand:
    x, axes = call.operand("x"), call.argument(key)
    call.choose("conjugate", False)
    if not axes or axes[0] != 0:
        raise Unsupported("moves the batch")
    return shapes.transpose(x, axes)


def _expand_dims(call: Call) -> Operand:
    x = call.operand("x")
    return shapes.expand_dims(x, _own_axes(call, shapes.expand_dims(x, [0])))


def _squeeze(call: Call) -> Operand:
    x = call.operand("x")
    return shapes.squeeze(x, _own_axes(call, x))


def _cast(call: Call) -> Operand:
    call.choose("dtype", "float32", "float16", "bfloat16", "float64")
    return call.operand("x")


def _clip(low: str, high: str, call: Call) -> Operand:
    return arithmetic.clip(call.operand("x"), call.argument(low), call.argument(high))


def _pad(key: str, call: Call) -> Operand:
    x, widths = call.operand("x"), call.argument(key)
    mode = call.choose("mode", "constant", "reflect", "symmetric", "CONSTANT", "REFLECT", "SYMMETRIC").lower()
    if len(widths) != x.ndim or any(widths[0]):
        raise Unsupported("pads the batch")
    return shapes.pad(x, widths, mode, call.get("constant_values", 0) or 0)


def _bias_add(call: Call) -> Operand:
    x, bias = call.operand("value"), call.operand("bias")
    if call.choose("data_format", None, "NHWC", "NCHW") == "NCHW":
        bias = shapes.reshape(bias, (-1, *[1] * (x.ndim - 2)))
    return merges.add(call, x, bias)


def _resize(call: Call) -> Operand:
    return call.with_channels_first(call.operand("images"), partial(resizing.resize_by_options, call, call.get("size")))


def _tf_resize(call: Call) -> Operand:
    x = shapes.moveaxis(call.operand("images"), -1, 1)
    call.choose("preserve_aspect_ratio", False)
    y = resizing.resize(x, call.get("size"), call.choose("method", *resizing.METHODS), call.get("antialias", False))
    return shapes.moveaxis(y, 1, -1)


def _move_blocks(move: Callable[..., Operand], call: Call) -> Operand:
    call.choose("data_format", "NHWC")
    x = shapes.moveaxis(call.operand("input"), -1, 1)
    return shapes.moveaxis(move(x, call.get("block_size"), channels_outermost=False), 1, -1)


def _leaky_relu(key: str, call: Call) -> Operand:
    return arithmetic.leaky_relu(call.operand("x"), call.get(key, 0.2))


_ACTIVATIONS = ("Relu", "Relu6", "Sigmoid", "Silu", "Tanh", "Selu", "Softplus")
OPERATIONS: dict[str, Converter] = {
    "Add": partial(_pair, merges.add),
    "Subtract": partial(_pair, merges.subtract),
    "Multiply": partial(_pair, merges.multiply),
    "Divide": partial(_pair, merges.divide),
    "TrueDivide": partial(_pair, merges.divide),
    "Power": partial(_plain_pair, arithmetic.power),
    "Maximum": partial(_plain_pair, arithmetic.maximum),
    "Minimum": partial(_plain_pair, arithmetic.minimum),
    "Matmul": partial(_plain_pair, matmul),
    "Negative": partial(_single, partial(arithmetic.rescale, scale=-1.0)),
    "Square": partial(_single, partial(arithmetic.power, exponent=2.0)),
    "Absolute": partial(_single, partial(arithmetic.compute, function="abs")),
    "Exp": partial(_single, partial(arithmetic.compute, function="exp")),
    "Log": partial(_single, partial(arithmetic.compute, function="log")),
    "Sqrt": partial(_single, partial(arithmetic.compute, function="sqrt")),
    "Rsqrt": partial(_single, partial(arithmetic.power, exponent=-0.5)),
    "Erf": partial(_single, partial(arithmetic.compute, function="erf")),
    **{kind: partial(_activation, kind.lower()) for kind in _ACTIVATIONS},
    "HardSigmoid": partial(_activation, "hard_sigmoid"),
    "HardSilu": partial(_activation, "hard_swish"),
    "Gelu": partial(_gelu, True),
    "LeakyRelu": partial(_leaky_relu, "negative_slope"),
    "Softmax": _softmax,
    "Mean": partial(_reduce, "mean"),
    "Sum": partial(_reduce, "sum"),
    "Max": partial(_reduce, "max"),
    "Min": partial(_reduce, "min"),
    "Var": _variance,
    "Std": _deviation,
    "Argmax": _argmax,
    "Concatenate": _concatenate,
    "Stack": _stack,
    "Split": partial(_split, "indices_or_sections"),
    "GetItem": partial(_get_item, "key"),
    "Reshape": partial(_reshape, "newshape"),
    "Transpose": partial(_transpose, "axes"),
    "ExpandDims": _expand_dims,
    "Squeeze": _squeeze,
    "Cast": _cast,
    "Clip": partial(_clip, "x_min", "x_max"),
    "Pad": partial(_pad, "pad_width"),
    "Resize": _resize,
}

# By the last part of the function's name.
_TF_AS_KERAS = {
    "truediv": "Divide", "pow": "Power", "abs": "Absolute", "reduce_mean": "Mean", "reduce_sum": "Sum",
    "reduce_max": "Max", "reduce_min": "Min", "concat": "Concatenate", "expand_dims": "ExpandDims",
    "reduce_variance": "Var", "reduce_std": "Std",
}  # fmt: skip
_TF_NAMESAKES = (
    "Add", "Subtract", "Multiply", "Divide", "Maximum", "Minimum", "Negative", "Square", "Exp", "Log", "Sqrt",
    "Rsqrt", "Erf", "Argmax", "Softmax", "Stack", "Squeeze", "Cast", *_ACTIVATIONS,
)  # fmt: skip
_TF_FUNCTIONS: dict[str, Converter] = {
    **{kind.lower(): OPERATIONS[kind] for kind in _TF_NAMESAKES},
    **{function: OPERATIONS[kind] for function, kind in _TF_AS_KERAS.items()},
    "getitem": partial(_get_item, "slice_spec"),
    "gelu": partial(_gelu, False),
    "leaky_relu": partial(_leaky_relu, "alpha"),
    "reshape": partial(_reshape, "shape"),
    "transpose": partial(_transpose, "perm"),
    "split": partial(_split, "num_or_size_splits"),
    "clip_by_value": partial(_clip, "clip_value_min", "clip_value_max"),
    "pad": partial(_pad, "paddings"),
    "bias_add": _bias_add,
    "resize": _tf_resize,
    "depth_to_space": partial(_move_blocks, shapes.depth_to_space),
    "space_to_depth": partial(_move_blocks, shapes.space_to_depth),
    "l2_normalize": _l2_normalize,
    "squared_difference": _squared_difference,
    **dict.fromkeys(("identity", "stop_gradient"), Call.operand),  # which are the same in inference
}


def _strided_slice(call: Call) -> Operand:
    x = call.operand()
    begin, end, strides = (call.argument(key) for key in ("begin", "end", "strides"))
    masks = {kind: call.get(f"{kind}_mask", 0) for kind in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
    items: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        marks = {kind for kind, mask in masks.items() if mask >> place & 1}
        special = {"ellipsis": ..., "new_axis": None, "shrink_axis": start}
        cut = slice(None if "begin" in marks else start, None if "end" in marks else stop, None if step == 1 else step)
        items.append(next((item for kind, item in special.items() if kind in marks), cut))
    return _index(x, items)


_TF_OPS: dict[str, Converter] = {
    **{kind: OPERATIONS[kind] for kind in ("Add", "Maximum", "Minimum", "Relu", "Relu6", "Sigmoid", "Tanh")},
    "AddV2": OPERATIONS["Add"],
    "Sub": OPERATIONS["Subtract"],
    "Mul": OPERATIONS["Multiply"],
    "RealDiv": OPERATIONS["Divide"],
    "BiasAdd": _bias_add,
    "StridedSlice": _strided_slice,
    "DepthToSpace": _TF_FUNCTIONS["depth_to_space"],
}


def _call_function(convert: Converter, call: Call) -> Operand | list[Operand]:
    call.ignore("function")
    return convert(call)


def _call_op(convert: Converter, call: Call) -> Operand | list[Operand]:
    """A TensorFlowOpLayer holds a NodeDef, and its constant inputs by their places."""
    call.arguments = list(as_list(call.argument("inputs")))
    for place, constant in sorted((int(place), value) for place, value in call.get("constants", {}).items()):
        call.arguments.insert(place, constant)
    for key, attribute in call.get("node_def").get("attr", {}).items():
        [(kind, value)] = attribute.items()
        if kind == "type" or key.startswith("_"):
            continue
        if kind == "s":
            value = base64.b64decode(value).decode()
        call.options[key] = int(value) if kind == "i" else value
    return convert(call)


def tensorflow_name(layer: LayerJson) -> str | None:
    """The function or op that a layer of Keras 2 wraps, if it is such a layer."""
    if layer["class_name"] in ("TFOpLambda", "SlicingOpLambda"):
        return str(layer["config"]["function"])
    return str(layer["config"]["node_def"]["op"]) if layer["class_name"] == "TensorFlowOpLayer" else None


def find_tensorflow_converter(name: str) -> Converter | None:
    """The name is only looked up in our tables."""
    if name in _TF_OPS:
        return partial(_call_op, _TF_OPS[name])
    module, _, function = name.removeprefix("compat.v1.").rpartition(".")
    is_known = module in ("", "math", "nn", "image", "__operators__") and name != "compat.v1.image.resize"
    return partial(_call_function, _TF_FUNCTIONS[function]) if is_known and function in _TF_FUNCTIONS else None
