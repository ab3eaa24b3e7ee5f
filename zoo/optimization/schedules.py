"""Learning-rate schedules. Steps count from 0, warm-up included."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from attrs import evolve, field, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import structure, within

S = TypeVar("S", bound="Native")


def _choose(condition: bool, yes: float, no: float) -> float:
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
        if len(self.values) != len(self.boundaries) + 1:
            raise ZooError(
                f"{len(self.boundaries)} boundaries need {len(self.boundaries) + 1} values, not {len(self.values)}."
            )
        if self.cosine_steps and self.warmup_steps >= self.cosine_steps:
            raise ZooError(
                f"a warm-up of {self.warmup_steps} steps outlasts the cosine's {self.cosine_steps}. Shorten it."
            )
        if any(first >= second for first, second in itertools.pairwise(self.boundaries)):
            raise ZooError(f"the boundaries must rise, and {list(self.boundaries)} do not.")

    def rate(self, step: Any, choose: Callable[..., Any] = _choose, cos: Callable[[Any], Any] = math.cos) -> Any:
        """The rate of a step. A backend passes its own `choose` and `cos` for a step that is a tensor."""
        rate = self.values[0]
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = choose(step >= boundary, value, rate)
        if self.cosine_steps:
            falling = self.end + (rate - self.end) * (1 + cos(step * (math.pi / self.cosine_steps))) / 2
            rate = choose(step < self.cosine_steps, falling, self.end)
        if not self.warmup_steps:
            return rate
        top = evolve(self, warmup_steps=0).rate(self.warmup_steps)
        return choose(
            step < self.warmup_steps, self.warmup_start + step * ((top - self.warmup_start) / self.warmup_steps), rate
        )


def decayed(rate: float, gamma: float, boundaries: Sequence[int]) -> list[float]:
    return [rate * gamma**drops for drops in range(len(boundaries) + 1)]


class Native:
    """The constructors of each backend's `Schedule`."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve

    @classmethod
    def constant(cls: type[S], rate: float) -> S:
        return cls._of(values=[rate])

    @classmethod
    def piecewise(
        cls: type[S],
        boundaries: Sequence[int],
        values: Sequence[float] | None = None,
        *,
        rate: float | None = None,
        gamma: float = 0.1,
    ) -> S:
        """`values`, or `rate` times `gamma` at each boundary. The new rate applies at the boundary's own step."""
        if (values is None) == (rate is None):
            raise ZooError("a piecewise schedule takes either values, or a rate with gamma.")
        return cls._of(boundaries=boundaries, values=values if rate is None else decayed(rate, gamma, boundaries))

    @classmethod
    def cosine(cls: type[S], rate: float, steps: int, end: float = 0.0) -> S:
        """Half a cosine from `rate` to `end`, where it stays."""
        return cls._of(values=[rate], cosine_steps=steps, end=end)

    def with_warmup(self: S, steps: int, start: float = 0.0) -> S:
        """A line from `start` that meets this schedule at `steps`. Nothing is shifted."""
        return type(self)(evolve(self.curve, warmup_steps=structure(steps, int, "steps"), warmup_start=start))

    @classmethod
    def _of(cls: type[S], **fields: object) -> S:
        return cls(structure(fields, Curve, "the schedule"))
