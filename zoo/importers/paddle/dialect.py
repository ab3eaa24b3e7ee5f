"""What the readers of Paddle's two dialects have in common."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from zoo.base import limits
from zoo.importers.paddle.tensors import Declared
from zoo.importers.tracing.program import Step

# Ops of no computing, between tensors and a list of them.
PACK, UNPACK = "builtin.combine", "builtin.split"
# What they compute depends on whether their numbers are whole, which the readers add as the attribute "whole".
ROUNDING_OPS = ("divide", "scale", "mean", "pow", "elementwise_pow")


class Dialect(Protocol):
    """A program's file, parsed. Each name stands for one value."""

    suffix: str  # by which Paddle tells the dialect
    steps: list[Step]
    inputs: dict[str, Declared]
    outputs: list[str]
    stored: dict[str, Declared]  # the tensors in its file of weights

    def cut(self, steps: Sequence[Step], inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        """The file with only these ops. It still declares all that is stored, so the same weights fit it."""


def is_whole(dtype: str) -> bool:
    return "int" in dtype


def check_count(ops: int) -> None:
    if ops > limits.IMPORTED_STEPS:
        raise limits.TooLarge(f"it has more than the limit of {limits.IMPORTED_STEPS:,} ops.")


def in_stream_order(stored: Mapping[str, Declared]) -> list[Declared]:
    return [stored[name] for name in sorted(stored)]
