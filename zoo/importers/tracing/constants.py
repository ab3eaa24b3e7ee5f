"""The constants of a source: where each came from, whether training should change it, and how large it may grow."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError

_FINEST_GRID = 16  # anchors, strides and masks are multiples of 1 / this; learnt numbers are not
_MOST_AXES = 32  # NumPy broadcasts no more


class Unsupported(ZooError):
    """The message continues a sentence about one op or layer of the source."""


class Stored(np.ndarray[Any, Any]):
    """A tensor that the source holds. NumPy hands its name on to whatever is folded from it."""

    name: str
    learnt: bool | None  # None where the source does not tell parameters from other constants

    def __array_finalize__(self, source: object) -> None:
        self.name = getattr(source, "name", "")
        self.learnt = getattr(source, "learnt", None)


def stored(array: Array, name: str, learnt: bool | None = None) -> Stored:
    """Real numbers of any width become float32."""
    is_real = array.dtype.kind not in "iub"
    with np.errstate(over="ignore"):
        result = (array.astype(np.float32, copy=False) if is_real else array).view(Stored)
    result.name = name
    result.learnt = learnt
    return result


def source_name(array: Array) -> str | None:
    return array.name if isinstance(array, Stored) else None


def is_parameter(array: Array) -> bool:
    """Whether the source says that it is one."""
    return isinstance(array, Stored) and array.learnt is True


def is_learnt(array: Array) -> bool:
    """What the source says, or else whether its numbers look learnt, or as a parameter starts."""
    if not isinstance(array, Stored) or array.dtype.kind != "f":
        return False
    if array.learnt is not None:
        return array.learnt
    if array.size == 1:
        return False
    numbers = np.asarray(array)
    is_fresh = not numbers.any() or bool((numbers == 1).all())
    return is_fresh or bool((np.fmod(numbers[np.isfinite(numbers)], 1 / _FINEST_GRID) != 0).any())


def check_rank(rank: int) -> None:
    if rank > _MOST_AXES:
        raise limits.TooLarge(f"it has a tensor with more than the limit of {_MOST_AXES} axes.")


def check_size(shape: Iterable[int]) -> None:
    """Call it before making a constant that may be larger than those that it is made from.

    An empty one counts by its other axes, which a reduction would fill.
    """
    lengths = [int(length) for length in shape]
    if min(lengths, default=0) < 0:
        raise Unsupported(f"asks for the shape {tuple(lengths)}")
    if math.prod(filter(None, lengths)) > limits.FOLDED_NUMBERS:
        raise limits.TooLarge(
            f"it makes a constant of shape {tuple(lengths)}, past the limit of {limits.FOLDED_NUMBERS:,} numbers."
        )
