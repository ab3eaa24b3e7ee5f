"""The arithmetic of an imported model that no other op names. Axes count as in `shapes`."""

import math
from typing import ClassVar, Literal

from attrs import field, frozen

from zoo.base.schema import not_empty
from zoo.graph.ops.base import GENERAL_KINDS, Bare, Op, ShapeError, axis_length, cannot_join, only_input, positive
from zoo.graph.values import Param, Shape, ValueType, map_type, plain_type


@frozen
class Reduce(Op):
    """The axes stay, with length 1. "argmax" gives the first largest place of one axis, as a float with no gradient."""

    SINCE_VERSION: ClassVar[int] = 2

    function: Literal["mean", "sum", "max", "min", "argmax"]
    axes: tuple[int, ...] = field(validator=not_empty)

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, *GENERAL_KINDS)
        most_axes = 1 if self.function == "argmax" else len(set(self.axes))
        if len(self.axes) > most_axes:
            raise ShapeError(f"cannot take the {self.function} over the axes {self.axes}")
        for axis in self.axes:
            axis_length(x, axis)
            x = x.with_length(axis, 1)
        return x


@frozen
class Softmax(Op):
    """Along any one axis; or with `log`, its logarithm."""

    SINCE_VERSION: ClassVar[int] = 2

    axis: int
    log: bool = False

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, *GENERAL_KINDS)
        axis_length(x, self.axis)
        return x


@frozen
class MatMul(Op):
    """(..., rows, inner) by (..., inner, columns). Both have one rank, and leading axes of length 1 are broadcast."""

    SINCE_VERSION: ClassVar[int] = 2

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) != 2 or any(x.kind != "tensor" for x in inputs):
            raise cannot_join(inputs)
        left, right = (x.shape for x in inputs)
        if len(left) != len(right) or left[-1] != right[-2]:
            raise cannot_join(inputs)
        leading = list(zip(left[:-2], right[:-2], strict=True))
        if any(len(set(lengths) - {1}) > 1 for lengths in leading):
            raise cannot_join(inputs)
        return plain_type((*map(max, leading), left[-2], right[-1]))

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        return math.prod(y.shape) * x.shape[-1]


@frozen
class Table(Bare):
    """The same stored value for each example, such as a class token or a grid of anchors.

    Its input gives only the size of the batch. A table that is not `learnt` takes no gradient.
    """

    SINCE_VERSION: ClassVar[int] = 2

    shape: Shape = field(validator=[not_empty, positive])
    is_map: bool = False
    learnt: bool = True

    def output(self, *inputs: ValueType) -> ValueType:
        only_input(inputs)
        if self.is_map and len(self.shape) != 3:
            raise ShapeError(f"cannot be a map of shape {self.shape}")
        return map_type(*self.shape) if self.is_map else plain_type(self.shape)

    def output_stride(self, input_stride: float) -> float:
        return math.inf  # it does not follow the image, so the map that it meets decides

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("table" if self.learnt else "constant", self.shape, self.init)}
