"""Schedules and optimizers as native Paddle objects."""

from collections.abc import Mapping
from typing import Any

import paddle
from paddle import Tensor

from zoo.base.errors import ZooError
from zoo.optimization import optimizers, schedules
from zoo.optimization.decay import decay_rates
from zoo.optimization.updates import Rule
from zoo.paddle import tensor_ops


class Schedule(schedules.Schedule, paddle.optimizer.lr.LRScheduler):
    __doc__ = schedules.Schedule.__doc__

    def __init__(self, curve: schedules.Curve) -> None:
        self.curve = curve
        paddle.optimizer.lr.LRScheduler.__init__(self, float(curve.values[0]))

    def get_lr(self) -> float:
        return float(self.curve.rate(self.last_epoch))


class _NativeOptimizer(paddle.optimizer.Optimizer):
    def _setup(
        self, rule: Rule, learning_rate: Any, weight_decay: float | Mapping[str, float], parameters: Any
    ) -> None:
        if parameters is None:
            raise ZooError("a Paddle optimizer needs to know its parameters. Pass parameters=model.")
        named_variables = tensor_ops.variables(parameters)
        variables = [named.variable for named in named_variables]
        clip = paddle.nn.ClipGradByGlobalNorm(rule.clip_norm) if rule.clip_norm else None
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        paddle.optimizer.Optimizer.__init__(self, rate, variables, grad_clip=clip)
        self._rule = rule
        rates = decay_rates(weight_decay, named_variables)
        self._decay_rates = {variable.name: decay for variable, decay in zip(variables, rates, strict=True)}

    def _create_accumulators(self, block: object, parameters: list[Tensor]) -> None:
        for parameter in parameters:
            if parameter.name not in self._accumulators["count"]:
                self._add_accumulator("count", parameter, paddle.float64, shape=[1])
                for slot in self._rule.slots:
                    self._add_accumulator(slot, parameter)

    def _append_optimize_op(self, block: object, param_and_grad: tuple[Tensor, Tensor]) -> None:
        parameter, gradient = param_and_grad
        count = self._get_accumulator("count", parameter)
        tensor_ops.assign(count, count + 1)
        slots = [self._get_accumulator(slot, parameter) for slot in self._rule.slots]
        multiplier = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)  # from its ParamAttr
        rate = self.get_lr() * multiplier
        decay = self._decay_rates[parameter.name]
        self._rule.update(tensor_ops, parameter, gradient, slots, rate, count.reshape([]), decay)


class SGD(optimizers.SGD, _NativeOptimizer):
    __doc__ = optimizers.SGD.__doc__


class Adam(optimizers.Adam, _NativeOptimizer):
    __doc__ = optimizers.Adam.__doc__


class AdamW(optimizers.AdamW, _NativeOptimizer):
    __doc__ = optimizers.AdamW.__doc__
