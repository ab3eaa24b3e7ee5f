"""Gradients on TensorFlow, as a `zoo.backends.lookup.Trainer`."""

import json
import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.arrays import Array, Weights
from zoo.base.tensor_ops import Loss
from zoo.graph.spec import BuiltSpec
from zoo.tf import arrays, model
from zoo.tf.runtime import has_bfloat16


def precisions() -> tuple[str, ...]:
    return ("float32", "float64", "bfloat16") if has_bfloat16() else ("float32", "float64")


class Trainer:
    xp = arrays
    to_native = staticmethod(model.to_native)
    to_canonical = staticmethod(model.to_canonical)

    def __init__(
        self,
        built: BuiltSpec,
        weights: Weights,
        loss: Loss,
        frozen: Collection[str],
        precision: str,
        graph_mode: bool,
    ) -> None:
        policy = "mixed_bfloat16" if precision == "bfloat16" else precision
        self._model = model.build(built, weights, dtype=policy, for_training=True)
        for name in frozen:
            self._model.get_layer(name).trainable = False  # which also holds a batch norm's statistics
        named = model.variables(self._model, built.spec.graph)
        self.variables = {name: variable.value for name, variable in named.items()}
        self._trained = {name: variable.value for name, variable in named.items() if variable.trainable}
        self._dropouts = [layer for layer in self._model.layers if isinstance(layer, keras.layers.Dropout)]
        self._loss, self._graph_mode = loss, graph_mode
        self._dtype = "float64" if precision == "float64" else "float32"
        self._traces: dict[tuple[int, ...], Callable[..., Any]] = {}

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(function, autograph=False) if self._graph_mode else function

    def gradients(self, images: Array, targets: Array, seed: int) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        for index, layer in enumerate(self._dropouts):
            layer.seed_generator.state.assign([seed, index])
        if self._graph_mode and images.shape not in self._traces:
            # The number of boxes changes at every step, so the targets' inner axes stay free.
            shapes = images.shape, (len(targets), *[None] * (targets.ndim - 2), targets.shape[-1])
            signature = [tf.TensorSpec(shape, self._dtype) for shape in shapes]
            self._traces[images.shape] = tf.function(partial(self._differentiate), signature, autograph=False)
        differentiate: Callable[..., Any] = self._traces.get(images.shape, self._differentiate)
        return differentiate(tf.constant(images, self._dtype), tf.constant(targets, self._dtype))

    def close(self) -> None:
        pass

    def _differentiate(self, images: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        with tf.GradientTape() as tape:
            outputs = [tf.cast(each, self._dtype) for each in tf.nest.flatten(self._model(images, training=True))]
            loss = self._loss(arrays, outputs, targets)
        return loss, tape.gradient(loss, self._trained)


class WorkerGroup:
    """The workers that TF_CONFIG lists, under `tf.distribute`."""

    def __init__(self) -> None:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = config.get("cluster", {}), config.get("task", {})
        chiefs = len(cluster.get("chief", ()))
        self.size = max(1, chiefs + len(cluster.get("worker", ())))
        self.rank = task.get("index", 0) + (chiefs if task.get("type") == "worker" else 0)

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports[1:]]}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})}

    def join(self) -> None:
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def mean(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        def reduce(flat: tf.Tensor) -> tf.Tensor:
            return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, flat)

        flat = tf.concat([tf.reshape(each, [-1]) for each in tensors], 0)
        (flat, *_) = self._strategy.experimental_local_results(self._strategy.run(reduce, [flat]))
        parts = tf.split(flat, [int(np.prod(each.shape)) for each in tensors])
        return [tf.reshape(part, each.shape) for part, each in zip(parts, tensors, strict=True)]
