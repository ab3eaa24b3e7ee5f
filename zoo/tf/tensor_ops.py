"""TensorFlow as a `zoo.base.tensor_ops.TensorOps`."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NamedVariable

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


def variables(model: Any) -> list[NamedVariable]:
    found = []
    for each in model.weights if isinstance(model, keras.Layer) else model:
        *scopes, leaf = getattr(each, "path", each.name).removesuffix(":0").split("/")
        if tf.as_dtype(each.dtype).is_floating:
            name = ".".join([*scopes, _ROLES.get(leaf, leaf)])
            bare = len(each.shape) == 1 or (len(each.shape) == 3 and each.shape[0] == 1)
            kernel = not bare if leaf == "kernel" else leaf not in (*_ROLES, "bias")
            found.append(NamedVariable(name, each, each.trainable, kernel))
    return found


sum, mean, max, argmax, cumsum = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.argmax, tf.cumsum
sqrt, exp, log, floor = tf.sqrt, tf.exp, tf.math.log, tf.floor
sigmoid, softplus, log_softmax = tf.sigmoid, tf.nn.softplus, tf.nn.log_softmax
reshape, concat, transpose, stop_gradient = tf.reshape, tf.concat, tf.transpose, tf.stop_gradient


def minimum(x: tf.Tensor, other: object) -> tf.Tensor:
    return tf.minimum(x, tensor(other, x))


def maximum(x: tf.Tensor, other: object) -> tf.Tensor:
    return tf.maximum(x, tensor(other, x))


def pick(rows: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(rows, tf.cast(indices, tf.int32), batch_dims=1)


def one_hot(indices: tf.Tensor, count: int) -> tf.Tensor:
    """An index out of range gives NaN, where TensorFlow's own would silently give no loss."""
    rows = tf.one_hot(tf.cast(indices, tf.int64), count)
    return rows / tf.reduce_sum(rows, -1, keepdims=True)
