"""TensorFlow as a `zoo.base.tensor_ops.TensorOps`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.arrays import Array
from zoo.base.tensor_ops import FreeShape, HostFunction, NamedVariable

_ROLES = {
    "kernel": "weight",
    "gamma": "weight",
    "alpha": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def tensor(value: object, like: tf.Tensor | None = None) -> tf.Tensor:
    if like is None:
        return tf.convert_to_tensor(value)
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=like.dtype), like.dtype)


def numpy(x: tf.Tensor) -> Array:
    return np.array(x.numpy())


def variable(value: object) -> tf.Variable:
    return tf.Variable(tf.convert_to_tensor(value), trainable=False)


def assign(variable: tf.Variable, value: tf.Tensor) -> None:
    variable.assign(value)


def variables(model: Any) -> list[NamedVariable]:
    native_variables = model.weights if isinstance(model, keras.Layer) else model
    return [_name_variable(native) for native in native_variables if tf.as_dtype(native.dtype).is_floating]


def _name_variable(native: Any) -> NamedVariable:
    path = getattr(native, "path", native.name)  # a tf.Variable has only a name
    *scopes, leaf = path.removesuffix(":0").split("/")
    name = ".".join([*scopes, _ROLES.get(leaf, leaf)])
    return NamedVariable(name, native, native.trainable, _is_kernel(leaf, tuple(native.shape)))


def _is_kernel(leaf: str, shape: tuple[int, ...]) -> bool:
    """The model need not be ours, so names and shapes are all that there is to go by."""
    if leaf != "kernel":
        return leaf != "bias" and leaf not in _ROLES
    # EinsumDense also calls these its kernel: a layer scale, (channels,), and learnt tokens, (1, length, channels).
    is_scale = len(shape) == 1
    is_table = len(shape) == 3 and shape[0] == 1
    return not (is_scale or is_table)


sum = tf.reduce_sum
mean = tf.reduce_mean
max = tf.reduce_max
argmax = tf.argmax
cumsum = tf.cumsum
sqrt = tf.sqrt
exp = tf.exp
log = tf.math.log
floor = tf.floor
sigmoid = tf.sigmoid
softmax = tf.nn.softmax
softplus = tf.nn.softplus
log_softmax = tf.nn.log_softmax
reshape = tf.reshape
concat = tf.concat
split = tf.split
transpose = tf.transpose
stop_gradient = tf.stop_gradient


def minimum(x: tf.Tensor, other: object) -> tf.Tensor:
    return tf.minimum(x, tensor(other, x))


def maximum(x: tf.Tensor, other: object) -> tf.Tensor:
    return tf.maximum(x, tensor(other, x))


def pick(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(rows, tf.cast(indices, tf.int32), batch_dims=1)


def as_indices(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.int64)


def one_hot(indices: tf.Tensor, count: int) -> tf.Tensor:
    """An index out of range gives NaN, where TensorFlow's own would silently give no loss."""
    rows = tf.one_hot(as_indices(indices), count)
    return rows / tf.reduce_sum(rows, -1, keepdims=True)


def on_host(function: HostFunction, inputs: list[tf.Tensor], shapes: Sequence[FreeShape]) -> list[tf.Tensor]:
    dtype = inputs[0].dtype

    def call(*arrays: Array) -> list[Array]:
        return [np.asarray(result, dtype.as_numpy_dtype) for result in function(*arrays)]

    if tf.executing_eagerly():  # so that an exception stays what it is
        return [tf.constant(result) for result in call(*map(numpy, inputs))]
    results = tf.numpy_function(call, list(map(tf.stop_gradient, inputs)), [dtype] * len(shapes), stateful=False)
    return [
        tf.stop_gradient(tf.ensure_shape(result, (inputs[0].shape[0], *shape)))
        for result, shape in zip(tf.nest.flatten(results), shapes, strict=True)
    ]
