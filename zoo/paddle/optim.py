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


class Schedule(schedules.Native, paddle.optimizer.lr.LRScheduler):
    """Made by `constant`, `piecewise` or `cosine`, and then perhaps `with_warmup`. Call `step()` after each step."""

    def __init__(self, curve: schedules.Curve) -> None:
        self.curve = curve
        paddle.optimizer.lr.LRScheduler.__init__(self, float(curve.values[0]))

    def get_lr(self) -> float:
        return float(self.curve.rate(self.last_epoch))


class _Optimizer(paddle.optimizer.Optimizer):
    def _setup(
        self, rule: Rule, learning_rate: Any, weight_decay: float | Mapping[str, float], parameters: Any
    ) -> None:
        if parameters is None:
            raise ZooError("a Paddle optimizer needs to know its parameters. Pass parameters=model.")
        named = tensor_ops.variables(parameters)
        clip = paddle.nn.ClipGradByGlobalNorm(rule.clip_norm) if rule.clip_norm else None
        rate = float(learning_rate) if isinstance(learning_rate, int) else learning_rate
        paddle.optimizer.Optimizer.__init__(self, rate, [each.variable for each in named], grad_clip=clip)
        self._rule = rule
        self._rates = dict(zip((each.variable.name for each in named), decay_rates(weight_decay, named), strict=True))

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
        rate = self.get_lr() * getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)
        self._rule.update(tensor_ops, parameter, gradient, slots, rate, count.reshape([]), self._rates[parameter.name])


class SGD(optimizers.SGD, _Optimizer):
    pass


class Adam(optimizers.Adam, _Optimizer):
    pass


class AdamW(optimizers.AdamW, _Optimizer):
    pass
