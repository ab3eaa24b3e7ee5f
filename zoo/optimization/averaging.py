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
    """An exponential moving average of a model's weights and batch-norm statistics.

    Args:
        model: A native model, or a list of its variables. The average starts at their present values.
        decay: The share of the average that an update keeps. At update n it is min(decay, (1 + n) / (10 + n)).

    Raises:
        ZooError: If the decay is not between 0 and 1.

    Example:
        >>> model = zoo.build("resnet_cifar20", backend="paddle")
        >>> average = zoo.paddle.MovingAverage(model, decay=0.99)
        >>> average.update()
        >>> with average.applied():
        ...     weights = zoo.get_weights(model)
    """

    xp: TensorOps

    def __init__(self, model: Any, decay: float = 0.999) -> None:
        if not 0 <= decay <= 1:
            raise ZooError(f"decay must be between 0 and 1, not {decay}.")
        self._decay = decay
        self._updates = self.xp.variable(np.zeros(()))
        self._variables = [named.variable for named in self.xp.variables(model)]
        self._averages = [self.xp.variable(variable) for variable in self._variables]

    def update(self) -> None:
        """Move the average towards the model's weights. Call it after each step of the optimizer.

        Example:
            >>> average = zoo.paddle.MovingAverage(zoo.build("resnet_cifar20", backend="paddle"))
            >>> average.update()
        """
        pairs = list(zip(self._averages, self._variables, strict=True))
        follow(self.xp, pairs, self._decay, self.xp.tensor(self._updates))
        self.xp.assign(self._updates, self._updates + 1)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Lend the model the averaged weights, to be evaluated or saved.

        Returns:
            A context manager. When its block ends, the model has its trained weights again.

        Example:
            >>> model = zoo.build("resnet_cifar20", backend="paddle")
            >>> with zoo.paddle.MovingAverage(model).applied():
            ...     weights = zoo.get_weights(model)
        """
        trained = [self.xp.variable(variable) for variable in self._variables]
        try:
            self._assign_to_model(self._averages)
            yield
        finally:
            self._assign_to_model(trained)

    def _assign_to_model(self, values: list[Tensor]) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            self.xp.assign(variable, value)


class RunningMean:
    """A meter for the weighted mean of all values so far.

    Example:
        >>> meter = zoo.paddle.RunningMean()
        >>> meter.update(1.0, weight=3)
        >>> meter.update(5.0)
        >>> meter.value
        2.0
    """

    def __init__(self) -> None:
        self.total = 0.0
        self.weight = 0.0

    def update(self, value: Tensor, weight: float = 1.0) -> None:
        """Count a value.

        Args:
            value: A number, or a tensor that holds one.
            weight: How much it counts, such as its batch's size.

        Example:
            >>> zoo.paddle.RunningMean().update(0.7, weight=32)
        """
        self.total += _as_float(value) * weight
        self.weight += weight

    @property
    def value(self) -> float:
        """The mean, or NaN before the first update.

        Example:
            >>> zoo.paddle.RunningMean().value
            nan
        """
        return self.total / self.weight if self.weight else float("nan")


class SmoothedMean:
    """A meter for the mean of the latest values.

    Args:
        window: How many values count.

    Raises:
        ZooError: If the window is not a whole number of at least 1.

    Example:
        >>> meter = zoo.paddle.SmoothedMean(window=2)
        >>> for loss in (9.0, 3.0, 1.0):
        ...     meter.update(loss)
        >>> meter.value
        2.0
    """

    def __init__(self, window: int = 20) -> None:
        self._values: deque[float] = deque(maxlen=count(window, "window"))

    def update(self, value: Tensor) -> None:
        """Count a value. The oldest one drops out of a full window.

        Args:
            value: A number, or a tensor that holds one.

        Example:
            >>> zoo.paddle.SmoothedMean().update(0.7)
        """
        self._values.append(_as_float(value))

    @property
    def value(self) -> float:
        """The mean, or NaN before the first update.

        Example:
            >>> zoo.paddle.SmoothedMean().value
            nan
        """
        return sum(self._values) / len(self._values) if self._values else float("nan")


def _as_float(value: Tensor) -> float:
    return float(np.asarray(value).item())
