"""Schedules and optimizers as native Keras objects."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from zoo.base import schema
from zoo.optimization import optimizers, schedules
from zoo.optimization.decay import decay_rates
from zoo.optimization.updates import Rule
from zoo.tf import tensor_ops

_serializable = keras.saving.register_keras_serializable(package="twinzoo")


@_serializable
class Schedule(schedules.Native, keras.optimizers.schedules.LearningRateSchedule):
    """Made by `constant`, `piecewise` or `cosine`, and then perhaps `with_warmup`."""

    def __call__(self, step: Any) -> tf.Tensor:
        step = tf.cast(step, tf.float64)

        def choose(condition: tf.Tensor, yes: Any, no: Any) -> tf.Tensor:
            return tf.where(condition, tensor_ops.tensor(yes, step), tensor_ops.tensor(no, step))

        return tf.cast(self.curve.rate(step, choose, tf.cos), keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return schema.unstructure(self.curve)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schedule":
        return cls._of(**config)


class _Optimizer(keras.optimizers.Optimizer):
    def _setup(
        self, rule: Rule, learning_rate: Any, weight_decay: float | Mapping[str, float], parameters: Any
    ) -> None:
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        keras.optimizers.Optimizer.__init__(
            self, rate, global_clipnorm=rule.clip_norm, name=type(self).__name__.lower()
        )
        self._rule = rule
        # As a tuple, which Keras does not track.
        self._decay = tuple(weight_decay.items()) if isinstance(weight_decay, Mapping) else weight_decay
        if parameters is not None:
            self.build([each.variable for each in tensor_ops.variables(parameters) if each.trainable])

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._rates = decay_rates(self.get_config()["weight_decay"], tensor_ops.variables(variables))
        self._slots = [
            [self.add_variable_from_reference(each, slot) for slot in self._rule.slots] for each in variables
        ]

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        index, count = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float64)
        gradient = tensor_ops.tensor(gradient, variable)
        self._rule.update(tensor_ops, variable, gradient, self._slots[index], learning_rate, count, self._rates[index])

    def get_config(self) -> dict[str, Any]:
        decay = dict(self._decay) if isinstance(self._decay, tuple) else self._decay
        rate = super().get_config()["learning_rate"]
        return {"learning_rate": rate, "weight_decay": decay, "rule": schema.unstructure(self._rule)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "_Optimizer":
        rate = keras.saving.deserialize_keras_object(config["learning_rate"], custom_objects)
        optimizer = cls.__new__(cls)
        optimizer._setup(schema.structure(config["rule"], Rule, "the optimizer"), rate, config["weight_decay"], None)
        return optimizer


@_serializable
class SGD(optimizers.SGD, _Optimizer):
    pass


@_serializable
class Adam(optimizers.Adam, _Optimizer):
    pass


@_serializable
class AdamW(optimizers.AdamW, _Optimizer):
    pass
