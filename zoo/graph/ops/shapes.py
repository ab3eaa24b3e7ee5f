"""The ops that only move numbers.

An axis counts in the shape of a ValueType: so without the batch, and for a map as (channels, height, width).
"""

import math
from typing import ClassVar

from attrs import field, frozen

from zoo.base.schema import not_empty, within
from zoo.base.versions import added_field
from zoo.graph.ops.base import GENERAL_KINDS, Op, ShapeError, axis_length, cannot_join, only_input, positive
from zoo.graph.values import Shape, ValueType, map_type, plain_type, vector_type


@frozen
class Flatten(Op):
    """A map to a vector, in channel, height, width order."""

    FIXES_INPUT_SIZE: ClassVar[bool] = True

    def output(self, *inputs: ValueType) -> ValueType:
        return vector_type(math.prod(only_input(inputs, "map").shape))


@frozen
class Expand(Op):
    """A vector to a 1x1 map."""

    def output(self, *inputs: ValueType) -> ValueType:
        return map_type(only_input(inputs, "vector").channels, 1, 1)


@frozen
class Concat(Op):
    """Joins values of one kind along an axis. For maps and vectors, the usual one is the channels."""

    axis: int = added_field(version=2, default=0)

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) < 2 or inputs[0].kind == "tokens":
            raise cannot_join(inputs)
        length = sum(axis_length(x, self.axis) for x in inputs)
        if len({x.with_length(self.axis, length) for x in inputs}) > 1:
            raise cannot_join(inputs)
        return inputs[0].with_length(self.axis, length)


@frozen
class ToTensor(Op):
    """A map as a plain tensor: (channels, height, width), or with the channels last."""

    SINCE_VERSION: ClassVar[int] = 2
    FIXES_INPUT_SIZE: ClassVar[bool] = True

    channels_last: bool = False

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        return plain_type((height, width, channels) if self.channels_last else (channels, height, width))


@frozen
class ToMap(Op):
    """The reverse of ToTensor."""

    SINCE_VERSION: ClassVar[int] = 2

    channels_last: bool = False

    def output(self, *inputs: ValueType) -> ValueType:
        shape = only_input(inputs, "tensor").shape
        if len(shape) != 3:
            raise ShapeError(f"takes three axes, not shape {shape}")
        return map_type(shape[2], *shape[:2]) if self.channels_last else map_type(*shape)


@frozen
class Reshape(Op):
    SINCE_VERSION: ClassVar[int] = 2

    shape: Shape = field(validator=[not_empty, positive])

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "vector", "tensor")
        if math.prod(x.shape) != math.prod(self.shape):
            raise ShapeError(f"cannot give shape {x.shape} the shape {self.shape}")
        return plain_type(self.shape)


@frozen
class Transpose(Op):
    """Axis i of the output is axis `axes[i]` of the input."""

    SINCE_VERSION: ClassVar[int] = 2

    axes: tuple[int, ...]

    def output(self, *inputs: ValueType) -> ValueType:
        shape = only_input(inputs, "tensor").shape
        if sorted(self.axes) != list(range(len(shape))):
            raise ShapeError(f"cannot put the axes of shape {shape} in the order {self.axes}")
        return plain_type(tuple(shape[axis] for axis in self.axes))


@frozen
class Slice(Op):
    """Python's `start:stop:step` along one axis, forwards."""

    SINCE_VERSION: ClassVar[int] = 2

    axis: int
    start: int = 0
    stop: int | None = None
    step: int = field(default=1, validator=positive)

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, *GENERAL_KINDS)
        length = len(range(axis_length(x, self.axis))[self.start : self.stop : self.step])
        if not length:
            raise ShapeError(f"leaves nothing of shape {x.shape}")
        return x.with_length(self.axis, length)

    def output_stride(self, input_stride: float) -> float:
        return input_stride * self.step if self.axis == 1 else input_stride


@frozen
class Take(Op):
    """The entries at these places of one axis. A place may stand several times."""

    SINCE_VERSION: ClassVar[int] = 2
    FIXES_INPUT_SIZE: ClassVar[bool] = True

    axis: int
    indices: tuple[int, ...] = field(validator=[not_empty, within(0)], repr=False)

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, *GENERAL_KINDS)
        if max(self.indices) >= axis_length(x, self.axis):
            raise ShapeError(f"takes entry {max(self.indices)} of axis {self.axis}, which shape {x.shape} lacks")
        return x.with_length(self.axis, len(self.indices))
