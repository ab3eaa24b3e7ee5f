"""What flows between ops, and what an op learns. Each says what kind it is, so nothing need guess from a rank."""

import math
from typing import Literal

from attrs import frozen

Shape = tuple[int, ...]
ValueKind = Literal["map", "tokens", "vector"]
ParamKind = Literal["conv", "dense", "vector", "table", "statistic"]


@frozen
class ValueType:
    """A value for one example, so the shape leaves out the batch. Channels come first, whatever a backend's layout.

    A map is (channels, height, width), tokens are (channels, length), and a vector is (channels,).
    At run time a map lies in the model's data_format, and tokens always lie as (batch, length, channels).
    """

    kind: ValueKind
    shape: Shape

    @property
    def channels(self) -> int:
        return self.shape[0]

    @property
    def is_one_place(self) -> bool:
        """Whether it has one number a channel: a vector, or a 1x1 map."""
        return self.kind == "vector" or (self.kind == "map" and self.shape[1:] == (1, 1))

    def with_channels(self, channels: int) -> "ValueType":
        return ValueType(self.kind, (channels, *self.shape[1:]))


def map_type(channels: int, height: int, width: int) -> ValueType:
    return ValueType("map", (channels, height, width))


def tokens_type(channels: int, length: int) -> ValueType:
    return ValueType("tokens", (channels, length))


def vector_type(channels: int) -> ValueType:
    return ValueType("vector", (channels,))


@frozen
class Init:
    """How a parameter starts. `value` is the constant, the standard deviation, or a gain on the usual scale."""

    kind: Literal["constant", "normal", "truncated_normal", "he_normal", "uniform"]
    value: float = 1.0


ZEROS = Init("constant", 0.0)
ONES = Init("constant", 1.0)
HE_NORMAL = Init("he_normal")
UNIFORM = Init("uniform")


@frozen
class Param:
    """A tensor that an op owns, in canonical layout.

    A conv kernel is (out, in, height, width), and a dense kernel (out, in); each backend turns them its own way.
    A vector has one number a channel. A table holds learnt tokens, and lies the same on every backend.
    A statistic is measured in training, and takes no gradient.
    """

    kind: ParamKind
    shape: Shape
    init: Init

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def trainable(self) -> bool:
        return self.kind != "statistic"

    @property
    def is_kernel(self) -> bool:
        return self.kind in ("conv", "dense")
