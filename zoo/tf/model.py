"""A ModelSpec as a Functional Keras model, and its weights to and from canonical form."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.arrays import Array, DataFormat, Weights, in_layout
from zoo.base.errors import ZooError
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.spec import BuiltSpec
from zoo.tf import carrier
from zoo.tf.fusion import lower_fused
from zoo.tf.ops import Site, lower

if keras.backend.backend() != "tensorflow":
    raise ZooError(f"Keras is set to run on {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow.")

_ATTRIBUTES = {"running_mean": "moving_mean", "running_var": "moving_variance", "weight": "gamma", "bias": "beta"}
_KERAS_LAYERS_A_NODE = 4  # on average, at most
_deeper = threading.Lock()


def build(
    built: BuiltSpec,
    weights: Weights,
    seed: int = 0,
    dtype: str = "float32",
    for_training: bool = False,
    exact_heads: bool = False,
    fused: bool = False,
) -> keras.Model:
    """`dtype` is a Keras policy. `for_training` takes faster layers, for our own loop at the spec's input size, and
    `fused` others, for the Predictor.

    With `exact_heads`, the input, the heads and all after them are float32, so that close scores do not round to a tie.
    """
    spec, data_format = built.spec, built.data_format
    graph = spec.graph
    height, width = spec.input_size if graph.fixed_size else (None, None)
    image = keras.Input(
        in_layout(data_format, spec.in_channels, height, width),
        name=INPUT,
        dtype="float32" if exact_heads else keras.DTypePolicy(dtype).variable_dtype,
    )
    turned = data_format == "NCHW" and not runs_channels_first()
    inner: DataFormat = "NHWC" if turned else data_format
    exact = set[str]()

    def turn(x: Any, name: str, axes: tuple[int, int, int]) -> Any:
        return keras.layers.Permute(axes, name=name, dtype=dtype)(x) if turned and len(x.shape) == 4 else x

    def apply(node: Node, inputs: list[Any]) -> Any:
        first = node.inputs[0]
        source = None if first == INPUT else graph[first].op
        if exact_heads and (node.name in graph.heads or exact.intersection(node.inputs)):
            exact.add(node.name)
        policy = "float32" if node.name in exact else dtype
        site = Site(node.name, graph.shapes[first], source, inner, policy, seed, for_training)
        return lower_fused(graph, node, site, *inputs) if fused else lower(node.op, site, *inputs)

    outputs = graph.run(turn(carrier.carrying(image, dtype), f"{INPUT}-nhwc", (2, 3, 1)), apply)
    outputs = [turn(output, f"output-{index}-nchw", (3, 1, 2)) for index, output in enumerate(outputs)]
    with _room_to_recurse(_KERAS_LAYERS_A_NODE * len(graph.nodes)):
        model = keras.Model(image, outputs if spec.returns_list else outputs[0], name=_plain(spec.name))
    carrier.write(model, built)
    set_weights(model, graph, weights)
    return model


@contextmanager
def _room_to_recurse(depth: int) -> Iterator[None]:
    """Keras walks a new model with a call for each layer."""
    with _deeper:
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
            return bool(keras.ops.add(x, tf.constant([0.0, 1.0], shape=(1, 2, 1, 1)))[0, 1, 0, 0] == 1)
    except tf.errors.OpError:
        return False


def _plain(name: str) -> str:
    """A name that TensorFlow takes as a scope."""
    return re.sub(r"^[\W_]+|[^\w.-]", "", name, flags=re.ASCII) or "model"


def variables(model: keras.Model, graph: Graph) -> dict[str, keras.Variable]:
    """The model's variables under their canonical names."""
    layers, found = {layer.name: layer for layer in model.layers}, {}
    for layer in graph.layers:
        for role, name in graph.tensors(layer).items():
            attribute = role.replace("weight", "kernel") if hasattr(layers[layer], "kernel") else _ATTRIBUTES[role]
            found[name] = getattr(layers[layer], attribute)
    return found


def to_native(array: Array, shape: tuple[int, ...]) -> Array:
    """OIHW to HWIO, and (out, in) to (in, out). A depthwise kernel's last axis splits into channel and multiplier."""
    return (array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T if array.ndim == 2 else array).reshape(shape)


def to_canonical(array: Array, shape: tuple[int, ...]) -> Array:
    if array.ndim == 4:
        array = array.reshape(*shape[2:], shape[1], shape[0]).transpose(3, 2, 0, 1)
    return np.ascontiguousarray(array.T if array.ndim == 2 else array)


def get_weights(model: keras.Model, graph: Graph) -> Weights:
    found = variables(model, graph)
    return {name: to_canonical(np.array(found[name].numpy()), param.shape) for name, param in graph.params.items()}


def set_weights(model: keras.Model, graph: Graph, weights: Weights) -> None:
    for name, variable in variables(model, graph).items():
        with np.errstate(over="ignore"):
            native = np.array(to_native(weights[name], variable.shape), variable.dtype, order="C")
        if variable.dtype == "float16" and np.isinf(native).any():
            raise ZooError(f"{name} holds numbers too large for float16. Choose float32 or bfloat16.")
        variable.assign(native)
