"""TensorFlow as a `zoo.namespace.Namespace`."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.graph.arrays import Array
from zoo.namespace import Named

_ROLES = {
    "kernel": "weight",
    "gamma": "weight",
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


def variables(model: Any) -> list[Named]:
    found = []
    for each in model.weights if isinstance(model, keras.Layer) else model:
        *scopes, leaf = getattr(each, "path", each.name).removesuffix(":0").split("/")
        if tf.as_dtype(each.dtype).is_floating:
            name = ".".join([*scopes, _ROLES.get(leaf, leaf)])
            found.append(Named(name, each, each.trainable, leaf == "kernel" or leaf not in (*_ROLES, "bias")))
    return found


def sum(x: tf.Tensor, axis: int | None = None) -> tf.Tensor:
    return tf.reduce_sum(x, axis)


def mean(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(x)


def sqrt(x: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(x)


def at_most(x: tf.Tensor, limit: float) -> tf.Tensor:
    return tf.minimum(x, tensor(limit, x))


def reshape(x: tf.Tensor, shape: list[int]) -> tf.Tensor:
    return tf.reshape(x, shape)


def log_softmax(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.log_softmax(x)


def one_hot(indices: tf.Tensor, count: int) -> tf.Tensor:
    """An index out of range gives NaN, where TensorFlow's own would silently give no loss."""
    rows = tf.one_hot(tf.cast(indices, tf.int64), count)
    return rows / tf.reduce_sum(rows, -1, keepdims=True)
