"""An exponential moving average of a model's weights, and meters for its loss."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from zoo.base.errors import ZooError
from zoo.base.schema import count
from zoo.base.tensor_ops import Tensor, TensorOps


def follow(xp: TensorOps, pairs: list[tuple[Tensor, Tensor]], decay: float, updates: Tensor) -> None:
    """Move each average towards its variable. The decay starts lower, so that the start is soon forgotten."""
    share = 1 - xp.minimum((1 + updates) / (10 + updates), decay)
    for average, variable in pairs:
        xp.assign(average, average + (xp.tensor(variable) - average) * xp.tensor(share, average))


class MovingAverage:
    """Follows a model's weights and statistics, with a decay of min(decay, (1 + n) / (10 + n)) at update n."""

    xp: TensorOps

    def __init__(self, model: Any, decay: float = 0.999) -> None:
        if not 0 <= decay <= 1:
            raise ZooError(f"decay must be between 0 and 1, not {decay}.")
        self._decay, self._updates = decay, self.xp.variable(np.zeros(()))
        self._pairs = [(self.xp.variable(each.variable), each.variable) for each in self.xp.variables(model)]

    def update(self) -> None:
        """Call it after each step of the optimizer."""
        follow(self.xp, self._pairs, self._decay, self.xp.tensor(self._updates))
        self.xp.assign(self._updates, self._updates + 1)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The model has the averaged weights inside the block, to be evaluated or saved."""
        kept = [self.xp.variable(variable) for _, variable in self._pairs]
        try:
            for average, variable in self._pairs:
                self.xp.assign(variable, average)
            yield
        finally:
            for value, (_, variable) in zip(kept, self._pairs, strict=True):
                self.xp.assign(variable, value)


class RunningMean:
    """The weighted mean of all values so far. NaN before the first."""

    def __init__(self) -> None:
        self.total, self.weight = 0.0, 0.0

    def update(self, value: Tensor, weight: float = 1.0) -> None:
        self.total += _number(value) * weight
        self.weight += weight

    @property
    def value(self) -> float:
        return self.total / self.weight if self.weight else float("nan")


class SmoothedMean:
    """The mean of the last `window` values. NaN before the first."""

    def __init__(self, window: int = 20) -> None:
        self._values: deque[float] = deque(maxlen=count(window, "window"))

    def update(self, value: Tensor) -> None:
        self._values.append(_number(value))

    @property
    def value(self) -> float:
        return sum(self._values) / len(self._values) if self._values else float("nan")


def _number(value: Tensor) -> float:
    return float(np.asarray(value).item())
