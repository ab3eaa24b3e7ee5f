"""Gradients on TensorFlow, as a `zoo.backends.protocol.Trainer`."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from zoo.base.arrays import Array, Weights
from zoo.base.tensor_ops import Loss, check_has_gradient
from zoo.graph.spec import BuiltSpec
from zoo.tf import model, tensor_ops

LossAndGradients = tuple[tf.Tensor, dict[str, tf.Tensor]]


class Trainer:
    xp = tensor_ops

    def __init__(
        self, built: BuiltSpec, weights: Weights, loss: Loss, frozen: Collection[str], precision: str, graph_mode: bool
    ) -> None:
        policy = "mixed_bfloat16" if precision == "bfloat16" else precision
        self._graph = built.spec.graph
        self._model = model.build(built, weights, dtype=policy, purpose="training")
        for layer in self._model.layers:
            if layer.name in frozen:
                layer.trainable = False  # which also holds a batch norm's statistics
        by_name = model.variables(self._model, self._graph)
        self.variables = {name: variable.value for name, variable in by_name.items()}
        self._trained = {name: variable.value for name, variable in by_name.items() if variable.trainable}
        self._dropouts = [layer for layer in self._model.layers if isinstance(layer, keras.layers.Dropout)]
        self._loss = loss
        self._graph_mode = graph_mode
        self._forward = partial(self._model, training=True)
        if graph_mode and not loss.is_traceable:
            self._forward = tf.function(self._forward, autograph=False)
        self._dtype = "float64" if precision == "float64" else "float32"
        # XLA takes seconds to fuse the optimizer's passes over the weights. They only count beside a quick step.
        self._fuses = precision == "bfloat16" and not tf.config.get_visible_devices("GPU")
        self._traces: dict[tuple[int, ...], Callable[..., LossAndGradients]] = {}

    def to_native(self, name: str, array: Array) -> Array:
        return model.to_native(array, self._graph.params[name], tuple(self.variables[name].shape))

    def to_canonical(self, name: str, array: Array) -> Array:
        return model.to_canonical(array, self._graph.params[name])

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(function, autograph=False, jit_compile=self._fuses) if self._graph_mode else function

    def gradients(self, images: Array, targets: Mapping[str, Array], seed: int) -> LossAndGradients:
        for index, layer in enumerate(self._dropouts):
            layer.seed_generator.state.assign([seed, index])
        is_traced = self._graph_mode and self._loss.is_traceable
        differentiate = self._trace(images.shape) if is_traced else self._differentiate
        target_tensors = {name: tf.constant(array, self._dtype) for name, array in targets.items()}
        return differentiate(tf.constant(images, self._dtype), target_tensors)

    def close(self) -> None:
        pass

    def _trace(self, shape: tuple[int, ...]) -> Callable[..., LossAndGradients]:
        """One trace for each shape of the images. An axis that the loss leaves free, as for boxes, stays free."""
        if shape not in self._traces:
            targets = {
                name: tf.TensorSpec((shape[0], *target_shape), self._dtype)
                for name, target_shape in self._loss.target_shapes.items()
            }
            signature = [tf.TensorSpec(shape, self._dtype), targets]
            # A new callable each time, or TensorFlow would warn of retracing one function.
            self._traces[shape] = tf.function(partial(self._differentiate), signature, autograph=False)
        return self._traces[shape]

    def _differentiate(self, images: tf.Tensor, targets: dict[str, tf.Tensor]) -> LossAndGradients:
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(self._forward(images))
            outputs = [tf.cast(output, self._dtype) for output in outputs]
            loss = self._loss.total(tensor_ops, outputs, targets)
        gradients = tape.gradient(loss, self._trained)
        check_has_gradient(gradients.values())
        return loss, {
            name: tf.zeros_like(variable) if gradients[name] is None else gradients[name]
            for name, variable in self._trained.items()
        }
