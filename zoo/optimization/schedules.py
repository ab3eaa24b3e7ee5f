"""Learning-rate schedules. Steps count from 0, warm-up included."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from attrs import evolve, field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import structure, within

S = TypeVar("S", bound="Schedule")


def _where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


@frozen
class Curve:
    """`values[i]` holds from `boundaries[i - 1]` on. With `cosine_steps`, the one value falls to `end` instead."""

    values: tuple[float, ...] = field(validator=within(0))
    boundaries: tuple[int, ...] = field(default=(), validator=within(0))
    cosine_steps: int | None = field(default=None, validator=within(1))
    end: float = field(default=0.0, validator=within(0))
    warmup_steps: int = field(default=0, validator=within(0))
    warmup_start: float = field(default=0.0, validator=within(0))

    def __attrs_post_init__(self) -> None:
        needed = len(self.boundaries) + 1
        if len(self.values) != needed:
            raise ZooError(f"{len(self.boundaries)} boundaries need {needed} values, not {len(self.values)}.")
        if self.cosine_steps and self.warmup_steps >= self.cosine_steps:
            raise ZooError(
                f"a warm-up of {self.warmup_steps} steps outlasts the cosine's {self.cosine_steps}. Shorten it."
            )
        if any(first >= second for first, second in itertools.pairwise(self.boundaries)):
            raise ZooError(f"the boundaries must rise, and {list(self.boundaries)} do not.")

    def rate(self, step: Any, where: Callable[..., Any] = _where, cos: Callable[[Any], Any] = math.cos) -> Any:
        """The rate of a step. A backend passes its own `where` and `cos` for a step that is a tensor."""
        rate = self.values[0]
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = where(step >= boundary, value, rate)
        if self.cosine_steps:
            falling = self.end + (rate - self.end) * (1 + cos(step * (math.pi / self.cosine_steps))) / 2
            rate = where(step < self.cosine_steps, falling, self.end)
        if not self.warmup_steps:
            return rate
        peak = evolve(self, warmup_steps=0).rate(self.warmup_steps)
        slope = (peak - self.warmup_start) / self.warmup_steps
        return where(step < self.warmup_steps, self.warmup_start + step * slope, rate)


def decayed(rate: float, gamma: float, boundaries: Sequence[int]) -> list[float]:
    """The values of a piecewise schedule that is multiplied by `gamma` at each boundary."""
    return [rate * gamma**drops for drops in range(len(boundaries) + 1)]


class Schedule:
    """A learning rate for each step, as the backend's own schedule. Steps count from 0, warm-up included.

    Make one with `constant`, `piecewise` or `cosine`, and then perhaps `with_warmup`. Give it to an optimizer as its
    learning rate. Keras advances it by itself; on Paddle, call its `step()` after each step of the optimizer.

    Example:
        >>> schedule = zoo.tf.Schedule.cosine(0.1, steps=1000).with_warmup(50)
        >>> optimizer = zoo.tf.SGD(schedule, momentum=0.9)
    """

    def __init__(self, curve: Curve) -> None:
        self.curve = curve

    @classmethod
    def constant(cls: type[S], rate: float) -> S:
        """Keep one rate at every step.

        Args:
            rate: The learning rate.

        Returns:
            A new Schedule.

        Raises:
            ZooError: If the rate is negative.

        Example:
            >>> schedule = zoo.tf.Schedule.constant(0.5)
            >>> [float(schedule(step)) for step in (0, 100)]
            [0.5, 0.5]
        """
        return cls._from_fields(values=[rate])

    @classmethod
    def piecewise(
        cls: type[S],
        boundaries: Sequence[int],
        values: Sequence[float] | None = None,
        *,
        rate: float | None = None,
        gamma: float = 0.1,
    ) -> S:
        """Change the rate at given steps. The new rate applies at the boundary's own step.

        Args:
            boundaries: The steps at which it changes, rising.
            values: The rates, one more than there are boundaries.
            rate: In place of `values`: the first rate.
            gamma: With `rate`: the factor at each boundary.

        Returns:
            A new Schedule.

        Raises:
            ZooError: For both or neither of `values` and `rate`, or boundaries that do not rise or fit the values.

        Example:
            >>> schedule = zoo.tf.Schedule.piecewise([10, 20], rate=1.0, gamma=0.5)
            >>> [float(schedule(step)) for step in (9, 10, 20)]
            [1.0, 0.5, 0.25]
        """
        if (values is None) == (rate is None):
            raise ZooError("a piecewise schedule takes either values, or a rate with gamma.")
        if rate is not None:
            values = decayed(rate, gamma, boundaries)
        return cls._from_fields(boundaries=boundaries, values=values)

    @classmethod
    def cosine(cls: type[S], rate: float, steps: int, end: float = 0.0) -> S:
        """Lower the rate along half a cosine.

        Args:
            rate: The rate at step 0.
            steps: The step at which it reaches `end`.
            end: The last rate, where it stays.

        Returns:
            A new Schedule.

        Raises:
            ZooError: If a rate is negative, or `steps` is below 1.

        Example:
            >>> schedule = zoo.tf.Schedule.cosine(1.0, steps=100)
            >>> [float(schedule(step)) for step in (0, 50, 200)]
            [1.0, 0.5, 0.0]
        """
        return cls._from_fields(values=[rate], cosine_steps=steps, end=end)

    def with_warmup(self: S, steps: int, start: float = 0.0) -> S:
        """Replace the first steps by a line that rises to meet this schedule. Nothing is shifted.

        Args:
            steps: The step at which the two meet.
            start: The rate at step 0.

        Returns:
            A new Schedule.

        Raises:
            ZooError: If a number is negative, or the warm-up outlasts a cosine.

        Example:
            >>> schedule = zoo.tf.Schedule.constant(1.0).with_warmup(4)
            >>> [float(schedule(step)) for step in (0, 2, 4)]
            [0.0, 0.5, 1.0]
        """
        return type(self)(evolve(self.curve, warmup_steps=structure(steps, int, "steps"), warmup_start=start))

    @classmethod
    def _from_fields(cls: type[S], **fields: object) -> S:
        return cls(structure(fields, Curve, "the schedule"))
