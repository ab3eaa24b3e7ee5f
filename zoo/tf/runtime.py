"""Running a model on NumPy arrays: eagerly, or as a `tf.function` whose weights never change."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf
from attrs import evolve
from tensorflow.python.eager import context

from zoo.backends.forks import ForkGuard
from zoo.backends.precision import POLICY
from zoo.backends.protocol import Offer, Runner, Use
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.process import cpu_has_bfloat16
from zoo.base.tensor_ops import FreeShape
from zoo.graph.first_token import taking_first_token_early
from zoo.graph.spec import BuiltSpec, ModelSpec, keeps_aspect
from zoo.graph.winograd.choice import Work
from zoo.tf import onednn
from zoo.tf.model import build

TITLE = "TensorFlow"
DATA_FORMAT: DataFormat = "NHWC"

_PRECISIONS = {
    "build": ("float32", "float16", "bfloat16", "float64"),
    "train": ("float32", "float64", "bfloat16"),
    "predict": ("float32", "float16", "bfloat16"),
}
_WINOGRAD_COSTS = {
    "avx512f": Work(products=1.2, cached=12, moved=19, kernel=20, calls=4.3e7),
    "avx2": Work(products=1.1, cached=7.1, moved=15, kernel=10, calls=4.3e7),
}
_MOST_CONSTANT_NUMBERS = 2**12  # of a tensor that a graph stores. TensorFlow folds those, but copies each a dozen times


def _has_started() -> bool:
    """TensorFlow makes its threads at the first op, and has no public way to ask whether it has."""
    return bool(getattr(context.context_safe(), "_initialized", False))


_forks = ForkGuard(TITLE, _has_started)


def has_bfloat16() -> bool:
    """On the device that computes. Cards have it from compute capability 8 on."""
    cards = tf.config.get_visible_devices("GPU")
    if not cards:
        return cpu_has_bfloat16()
    return tf.config.experimental.get_device_details(cards[0]).get("compute_capability", (8, 0)) >= (8, 0)


def precisions(use: Use) -> Offer:
    offer = {name: "" for name in _PRECISIONS[use] if name != "bfloat16" or has_bfloat16()}
    return offer | _describe_policy() if use == "build" else offer


def _describe_policy() -> dict[str, str]:
    """What a user must know of following the global Keras policy, and of leaving it aside."""
    policy = keras.config.dtype_policy()
    notes = {POLICY: ""}
    if policy.name != "float32":
        notes["float32"] = (
            f"the global Keras policy is {policy.name}, but this model is float32. "
            'Pass dtype="policy" to follow it, or dtype="float32" to go without this note'
        )
    if policy.compute_dtype == "bfloat16" and not has_bfloat16():
        notes[POLICY] = f"this device only emulates bfloat16, so {policy.name} is slower than float32"
    return notes


@contextmanager
def without_tf32() -> Iterator[None]:
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def run(model: keras.Model, batch: Array) -> list[Array]:
    return _to_arrays(model(batch, training=False))


def devices(model: keras.Model, batch: Array) -> list[str]:
    return [output.device for output in tf.nest.flatten(model(batch, training=False))]


def winograd_costs() -> dict[str, Work]:
    return _WINOGRAD_COSTS if onednn.is_in_use() else {}


def compile(spec: ModelSpec, weights: Weights, precision: str = "float32", once: bool = False) -> Runner:
    _forks.check()
    spec = evolve(spec, graph=taking_first_token_early(spec.graph))
    model = build(BuiltSpec(spec, DATA_FORMAT), weights, dtype=precision, purpose="predictor")
    small = {id(each): each.numpy() for each in model.variables if math.prod(each.shape) <= _MOST_CONSTANT_NUMBERS}
    large = [variable for variable in model.variables if id(variable) not in small]
    kernels = [tf.convert_to_tensor(variable.value) for variable in large]  # which shares their memory
    busy = threading.Lock()  # or each thread would trace a graph of its own, and hold its own maps

    def forward(x: tf.Tensor, kernels: list[tf.Tensor]) -> list[tf.Tensor]:
        values = {id(variable): kernel for variable, kernel in zip(large, kernels, strict=True)}
        values |= {key: tf.constant(array) for key, array in small.items()}
        trainable = [values[id(variable)] for variable in model.trainable_variables]
        non_trainable = [values[id(variable)] for variable in model.non_trainable_variables]
        outputs, _ = model.stateless_call(trainable, non_trainable, x, training=False)
        return [tf.cast(output, tf.float32) for output in tf.nest.flatten(outputs)]

    @lru_cache(maxsize=4)
    def trace(shape: FreeShape) -> Any:
        batch = tf.TensorSpec((None, *shape))
        if onednn.is_in_use() and not once:
            return onednn.trace(forward, batch, kernels)
        return tf.function(lambda x: forward(x, kernels), autograph=False).get_concrete_function(batch)

    def runner(batch: Array) -> list[Array]:
        if once and len(batch) == 1:  # with AVX2, oneDNN has only a reference kernel for one image and loose weights
            return [output[:1] for output in runner(batch.repeat(2, 0))]
        with busy:
            forward = trace((None, None, spec.in_channels) if keeps_aspect(spec) else batch.shape[1:])
            return _to_arrays(forward(tf.constant(batch)))

    return _forks.protect(runner)


def _to_arrays(outputs: Any) -> list[Array]:
    return [output.numpy() for output in tf.nest.flatten(outputs)]


def set_inference_mode(model: keras.Model) -> None:
    """A Keras model is in it, unless a call says `training=True`."""
