"""What flows between ops, and what an op learns. Each says what kind it is, so nothing need guess from a rank."""

import math
from typing import Literal

from attrs import frozen

from zoo.base.arrays import DataFormat

Shape = tuple[int, ...]
ValueKind = Literal["map", "tokens", "vector", "tensor"]
ParamKind = Literal["conv", "transposed_conv", "dense", "vector", "table", "statistic", "constant"]


@frozen
class ValueType:
    """A value for one example, so the shape leaves out the batch.

    A map is (channels, height, width), tokens are (channels, length), and a vector is (channels,).
    At run time a map lies in the model's data_format, and tokens always lie as (batch, length, channels).
    A plain tensor has two or more axes, which lie the same on every backend. Its last counts as its channels.
    """

    kind: ValueKind
    shape: Shape

    @property
    def channel_axis(self) -> int:
        return len(self.shape) - 1 if self.kind == "tensor" else 0

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis]

    @property
    def is_one_place(self) -> bool:
        """Whether it has one number a channel: a vector, or a 1x1 map."""
        return self.kind == "vector" or (self.kind == "map" and self.shape[1:] == (1, 1))

    def with_channels(self, channels: int) -> "ValueType":
        return self.with_length(self.channel_axis, channels)

    def with_length(self, axis: int, length: int) -> "ValueType":
        return ValueType(self.kind, (*self.shape[:axis], length, *self.shape[axis + 1 :]))

    def axis_order(self, data_format: DataFormat) -> tuple[int, ...]:
        """The axes of `shape`, as they follow the batch at run time."""
        axes = tuple(range(len(self.shape)))
        moves_channels_last = self.kind == "tokens" or (self.kind == "map" and data_format == "NHWC")
        return (*axes[1:], 0) if moves_channels_last else axes

    def shape_in(self, data_format: DataFormat) -> Shape:
        """The shape of one example at run time."""
        return tuple(self.shape[axis] for axis in self.axis_order(data_format))

    def batch_axis_of(self, axis: int, data_format: DataFormat) -> int:
        """Where an axis of `shape` lies in a batch at run time."""
        return 1 + self.axis_order(data_format).index(axis)


def map_type(channels: int, height: int, width: int) -> ValueType:
    return ValueType("map", (channels, height, width))


def tokens_type(channels: int, length: int) -> ValueType:
    return ValueType("tokens", (channels, length))


def vector_type(channels: int) -> ValueType:
    return ValueType("vector", (channels,))


def plain_type(shape: Shape) -> ValueType:
    """A vector if it has one axis, or else a plain tensor."""
    return ValueType("vector" if len(shape) == 1 else "tensor", shape)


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

    The kernel of a conv or a transposed conv is (out, in, height, width), and a dense kernel (out, in); each backend
    turns them its own way.
    A vector has one number a channel. A table holds learnt tokens, and lies the same on every backend.
    A statistic is measured in training, and takes no gradient. A constant is a table that never changes.
    """

    kind: ParamKind
    shape: Shape
    init: Init

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def trainable(self) -> bool:
        return self.kind not in ("statistic", "constant")

    @property
    def is_kernel(self) -> bool:
        return self.kind in ("conv", "transposed_conv", "dense")
