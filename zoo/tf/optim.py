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
class Schedule(schedules.Schedule, keras.optimizers.schedules.LearningRateSchedule):
    __doc__ = schedules.Schedule.__doc__

    def __call__(self, step: Any) -> tf.Tensor:
        step = tf.cast(step, tf.float64)

        def where(condition: tf.Tensor, yes: Any, no: Any) -> tf.Tensor:
            return tf.where(condition, tensor_ops.tensor(yes, step), tensor_ops.tensor(no, step))

        return tf.cast(self.curve.rate(step, where, tf.cos), keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return schema.unstructure(self.curve)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schedule":
        return cls._from_fields(**config)


class _NativeOptimizer(keras.optimizers.Optimizer):
    def _setup(
        self, rule: Rule, learning_rate: Any, weight_decay: float | Mapping[str, float], parameters: Any
    ) -> None:
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        keras.optimizers.Optimizer.__init__(
            self, rate, global_clipnorm=rule.clip_norm, name=type(self).__name__.lower()
        )
        self._rule = rule
        # As a tuple, which Keras does not track.
        self._weight_decay = tuple(weight_decay.items()) if isinstance(weight_decay, Mapping) else weight_decay
        if parameters is not None:
            self.build([named.variable for named in tensor_ops.variables(parameters) if named.trainable])

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._decay_rates = decay_rates(self._given_weight_decay(), tensor_ops.variables(variables))
        self._slots = [self._add_slots(variable) for variable in variables]

    def _add_slots(self, variable: keras.Variable) -> list[keras.Variable]:
        return [self.add_variable_from_reference(variable, slot) for slot in self._rule.slots]

    def _given_weight_decay(self) -> float | dict[str, float]:
        return dict(self._weight_decay) if isinstance(self._weight_decay, tuple) else self._weight_decay

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        count = tf.cast(self.iterations + 1, tf.float64)
        gradient = tensor_ops.tensor(gradient, variable)
        decay = self._decay_rates[index]
        self._rule.update(tensor_ops, variable, gradient, self._slots[index], learning_rate, count, decay)

    def get_config(self) -> dict[str, Any]:
        return {
            "learning_rate": super().get_config()["learning_rate"],
            "weight_decay": self._given_weight_decay(),
            "rule": schema.unstructure(self._rule),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "_NativeOptimizer":
        rate = keras.saving.deserialize_keras_object(config["learning_rate"], custom_objects)
        rule = schema.structure(config["rule"], Rule, "the optimizer")
        optimizer = cls.__new__(cls)  # the config holds a Rule, and not the constructor's arguments
        optimizer._setup(rule, rate, config["weight_decay"], parameters=None)
        return optimizer


@_serializable
class SGD(optimizers.SGD, _NativeOptimizer):
    __doc__ = optimizers.SGD.__doc__


@_serializable
class Adam(optimizers.Adam, _NativeOptimizer):
    __doc__ = optimizers.Adam.__doc__


@_serializable
class AdamW(optimizers.AdamW, _NativeOptimizer):
    __doc__ = optimizers.AdamW.__doc__
