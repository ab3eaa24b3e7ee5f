"""Running a model on NumPy arrays: eagerly, or as a `tf.function` with the weights frozen to constants."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from zoo.backends.export_format import Runner
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.process import cpu_has_bfloat16
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.tf.model import build

TITLE = "TensorFlow"
DATA_FORMAT: DataFormat = "NHWC"

_MOST_DENSE_CONSTANTS = 2**23


def has_bfloat16() -> bool:
    return cpu_has_bfloat16() or bool(tf.config.list_physical_devices("GPU"))


def inference_precisions() -> dict[str, str]:
    return dict.fromkeys(["float32", "float16", *["bfloat16"] * has_bfloat16()], "")


def dtypes() -> dict[str, str]:
    return inference_precisions() | {"float64": ""}


def run(model: keras.Model, batch: Array) -> list[Array]:
    return _arrays(model(batch, training=False))


def devices(model: keras.Model, batch: Array) -> list[str]:
    return [output.device for output in tf.nest.flatten(model(batch, training=False))]


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", calibration: Sequence[Array] = ()) -> Runner:
    model = build(BuiltSpec(spec, DATA_FORMAT), weights, dtype=precision, exact_heads=True, fused=True)

    @lru_cache(maxsize=4)
    def traced(shape: tuple[int, ...]) -> Any:
        def forward(x: tf.Tensor) -> Any:
            groups = _frozen(model.trainable_variables), _frozen(model.non_trainable_variables)
            outputs = model.stateless_call(*groups, x, training=False)[0]
            return [tf.cast(each, tf.float32) for each in tf.nest.flatten(outputs)]

        return tf.function(forward, autograph=False).get_concrete_function(tf.TensorSpec((None, *shape)))

    return lambda batch: _arrays(traced(batch.shape[1:])(tf.constant(batch)))


def _frozen(variables: list[keras.Variable]) -> list[Any]:
    """Constants, which oneDNN reorders once and not at every call.

    TensorFlow copies a constant a dozen times, and dense kernels gain little by it. So many of those stay outside.
    """
    outside = sum(math.prod(each.shape) for each in variables if each.ndim == 2) > _MOST_DENSE_CONSTANTS
    with tf.init_scope():
        values = [
            tf.convert_to_tensor(each.value) if outside and each.ndim == 2 else each.numpy() for each in variables
        ]
    return [each if tf.is_tensor(each) else tf.constant(each) for each in values]


def _arrays(outputs: Any) -> list[Array]:
    return [output.numpy() for output in tf.nest.flatten(outputs)]
