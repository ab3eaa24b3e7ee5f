"""Running a model on NumPy arrays: eagerly, or as a `tf.function` with the weights frozen to constants."""

from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from zoo.backend import Runner
from zoo.graph.arrays import Array, DataFormat, Weights
from zoo.spec import Identity, ModelSpec
from zoo.tf.model import build

DATA_FORMAT: DataFormat = "NHWC"


def run(model: keras.Model, batch: Array) -> list[Array]:
    return _arrays(model(batch, training=False))


def compile(spec: ModelSpec, weights: Weights) -> Runner:
    model = build(Identity(spec, DATA_FORMAT), weights)

    @lru_cache(maxsize=4)
    def traced(shape: tuple[int, ...]) -> Any:
        def forward(x: tf.Tensor) -> Any:
            # With constants in place of variables, oneDNN reorders each kernel once and not at every call.
            with tf.init_scope():
                groups = [
                    [v.numpy() for v in group] for group in (model.trainable_variables, model.non_trainable_variables)
                ]
            return model.stateless_call(*tf.nest.map_structure(tf.constant, groups), x, training=False)[0]

        return tf.function(forward, autograph=False).get_concrete_function(tf.TensorSpec((None, *shape)))

    return lambda batch: _arrays(traced(batch.shape[1:])(tf.constant(batch)))


def _arrays(outputs: Any) -> list[Array]:
    return [output.numpy() for output in tf.nest.flatten(outputs)]
