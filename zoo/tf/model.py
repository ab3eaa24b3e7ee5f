"""A ModelSpec as a Functional Keras model, and its weights to and from canonical form."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

import keras
import numpy as np
import tensorflow as tf

from zoo.backends.precision import POLICY
from zoo.base.arrays import AXES_INTO, Array, DataFormat, Weights, in_layout
from zoo.base.errors import ZooError
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.ranks import with_few_axes
from zoo.graph.spec import BuiltSpec
from zoo.graph.values import Param
from zoo.tf import carrier
from zoo.tf.float32_layers import find_float32_layers, find_head
from zoo.tf.fusion import lower_fused
from zoo.tf.ops import Site, Tensor, lower
from zoo.tf.ops.site import name_op
from zoo.tf.sharing import Holders

if keras.backend.backend() != "tensorflow":
    raise ZooError(f"Keras is set to run on {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow.")

# A user gets stock layers. Our own loop gets faster ones, for the spec's input size, and the Predictor fused ones.
# For the Predictor and an export, the input and the heads are float32, so that close scores do not round to a tie.
# A model for serving is an export that is stored as a graph, without its layers.
Purpose = Literal["user", "training", "predictor", "export", "serving"]

_NORM_ATTRIBUTES = {"running_mean": "moving_mean", "running_var": "moving_variance", "weight": "gamma", "bias": "beta"}
_KERNEL_ATTRIBUTES = {"weight": "kernel", "bias": "bias"}
_SLOPE_ATTRIBUTES = {"weight": "alpha"}
_KERAS_LAYERS_A_NODE = 6  # on average, at most
_recursion_limit_lock = threading.Lock()


def build(
    built: BuiltSpec, weights: Weights, seed: int = 0, dtype: str = "float32", purpose: Purpose = "user"
) -> keras.Model:
    """`dtype` is the name of a Keras policy, or POLICY for the global one with a float32 head."""
    spec = built.spec
    graph = with_few_axes(spec.graph)
    float32_ends = purpose in ("predictor", "export", "serving")
    follows_policy = dtype == POLICY
    if follows_policy:
        dtype = keras.config.dtype_policy().name
        head = find_head(graph, spec.task)
    else:
        head = set(graph.heads if float32_ends else ())
    float32_layers = find_float32_layers(graph, head) if dtype.endswith("16") else set()
    layout = built.data_format if built.data_format == "NHWC" or runs_channels_first() else "NHWC"
    holders = Holders()

    def dtype_of(name: str) -> str:
        return "float32" if name in float32_layers else dtype

    def apply(node: Node, inputs: list[Tensor]) -> Tensor:
        site = Site(
            node.name,
            x=graph.input_type(node.name),
            source=None if node.inputs[0] == INPUT else graph[node.inputs[0]].op,
            data_format=layout,
            dtype=dtype_of(node.name),
            model_seed=seed,
            is_private=purpose in ("training", "predictor"),
            for_training=purpose == "training",
            keeps_to_stock=purpose in ("user", "export"),
            owner=node.owner,
            holders=holders,
        )
        if follows_policy and node.name in float32_layers and node.name not in graph.layers:
            for index, source in enumerate(node.inputs):
                if source not in float32_layers:
                    inputs[index] = _in_float32(site, f"float32-{index}", inputs[index])
        if purpose == "predictor":
            return lower_fused(graph, node, site, *inputs)
        return lower(node.op, site, *inputs)

    height, width = spec.input_size if graph.fixed_size else (None, None)
    input_dtype = "float32" if float32_ends else keras.DTypePolicy(dtype).variable_dtype
    image = keras.Input(in_layout(built.data_format, spec.in_channels, height, width), name=INPUT, dtype=input_dtype)
    is_carried = purpose != "predictor"  # whose model nobody sees, and may hold ops that no file can
    x = carrier.carrying(image, dtype) if is_carried else image
    if layout == built.data_format:
        outputs = graph.run(x, apply)
    else:
        outputs = graph.run(_transpose(x, "NHWC", f"{INPUT}-nhwc", dtype), apply)
        for index, value in enumerate(graph.output_types):
            if value.kind == "map":
                output_dtype = dtype_of(graph.outputs[index])
                outputs[index] = _transpose(outputs[index], "NCHW", f"output-{index}-nchw", output_dtype)
    with _room_to_recurse(_KERAS_LAYERS_A_NODE * len(graph.nodes)):
        model = keras.Model(image, outputs if spec.returns_list else outputs[0], name=_as_scope_name(spec.name))
    if is_carried:
        carrier.write(model, built)
    set_weights(model, graph, weights)
    return model


def _in_float32(site: Site, part: str, x: Tensor) -> Tensor:
    """A layer casts its own inputs, but a call of `keras.ops` computes in the type that it is given."""
    return name_op(site, part, keras.ops.cast(x, "float32"))


def _transpose(x: Tensor, target: DataFormat, name: str, dtype: str) -> Tensor:
    return keras.layers.Permute(AXES_INTO[target][1:], name=name, dtype=dtype)(x)


@contextmanager
def _room_to_recurse(depth: int) -> Iterator[None]:
    """Keras walks a new model with a call for each layer."""
    with _recursion_limit_lock:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(usual + depth)
        try:
            yield
        finally:
            sys.setrecursionlimit(usual)


@cache
def runs_channels_first() -> bool:
    """Older Keras has no such conv on a CPU without oneDNN, and adds a bias along the width if that is as long.

    An NCHW model then computes in NHWC, between two transposes.
    """
    try:
        with tf.init_scope():
            x = keras.ops.conv(tf.zeros((2, 2, 2, 2)), tf.ones((1, 1, 2, 2)), data_format="channels_first")
            bias = tf.constant([0.0, 1.0], shape=(1, 2, 1, 1))
            second_channel = keras.ops.add(x, bias)[0, 1, 0, 0]
            return bool(second_channel == 1)
    except tf.errors.OpError:
        return False


def _as_scope_name(name: str) -> str:
    """The name, less what TensorFlow does not take in a scope."""
    return re.sub(r"^[\W_]+|[^\w.-]", "", name, flags=re.ASCII) or "model"


def variables(model: keras.Model, graph: Graph) -> dict[str, keras.Variable]:
    """The model's variables under their canonical names."""
    return {name: copies[0] for name, copies in _copies(model, graph).items()}


def _copies(model: keras.Model, graph: Graph) -> dict[str, list[keras.Variable]]:
    """One variable a name, except where unlike layers shared one and `load_model` has given each its own."""
    layers = {layer.name: layer for layer in model.layers}
    by_name: dict[str, dict[int, keras.Variable]] = {}
    for name in graph.layers:
        layer = layers[name]
        if isinstance(layer, keras.layers.Identity):  # it follows another call of the first layer with these weights
            continue
        for role, tensor in graph.tensors(name).items():
            variable = getattr(layer, _attributes(layer)[role])
            by_name.setdefault(tensor, {})[id(variable)] = variable
    return {name: list(copies.values()) for name, copies in by_name.items()}


def _attributes(layer: keras.Layer) -> dict[str, str]:
    if isinstance(layer, keras.layers.PReLU):
        return _SLOPE_ATTRIBUTES
    return _KERNEL_ATTRIBUTES if hasattr(layer, "kernel") else _NORM_ATTRIBUTES


def to_native(array: Array, param: Param, native_shape: tuple[int, ...]) -> Array:
    """OIHW to HWIO, and (out, in) to (in, out). A depthwise kernel's last axis splits into channel and multiplier."""
    if param.kind == "conv":
        return array.transpose(2, 3, 1, 0).reshape(native_shape)
    if param.kind == "transposed_conv":
        return array.transpose(2, 3, 0, 1)
    return (array.T if param.kind == "dense" else array).reshape(native_shape)


def to_canonical(array: Array, param: Param) -> Array:
    if param.kind == "conv":
        filters, channels, height, width = param.shape
        array = array.reshape(height, width, channels, filters).transpose(3, 2, 0, 1)
    if param.kind == "transposed_conv":
        array = array.transpose(2, 3, 0, 1)
    return np.ascontiguousarray(array.T if param.kind == "dense" else array).reshape(param.shape)


def get_weights(model: keras.Model, graph: Graph) -> Weights:
    weights = {}
    for name, copies in _copies(model, graph).items():
        first, *others = (to_canonical(np.array(variable.numpy()), graph.params[name]) for variable in copies)
        if any(other.tobytes() != first.tobytes() for other in others):
            raise ZooError(
                f"the layers that share {name} now hold different numbers, because a .keras file cannot tie layers "
                "of unlike settings. Open the file with zoo.load before training it."
            )
        weights[name] = first
    return weights


def set_weights(model: keras.Model, graph: Graph, weights: Weights) -> None:
    for name, copies in _copies(model, graph).items():
        for variable in copies:
            native = to_native(weights[name], graph.params[name], variable.shape)
            with np.errstate(over="ignore"):
                native = np.array(native, variable.dtype, order="C")
            if variable.dtype == "float16" and np.isinf(native).any():
                raise ZooError(f"{name} holds numbers too large for float16. Choose float32 or bfloat16.")
            variable.assign(native)
