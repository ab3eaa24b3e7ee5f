"""The ops that the rewrite needs and no stored model has."""

import math

from attrs import frozen

from zoo.graph.ops.base import Op, only_input, with_bias
from zoo.graph.ops.general import Table
from zoo.graph.values import ZEROS, Param, ValueType


@frozen
class Factor(Table):
    """A table that only multiplies a batch from the left. So it need not be repeated for each example."""


@frozen
class GroupDense(Op):
    """A dense layer for each group: (rows, groups, channels) to (rows, groups, units).

    Its tensors are those of the grouped 1x1 conv that computes it, with the rows of a whole batch for pixels.
    """

    units: int
    bias: bool

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "tensor").with_channels(self.units)

    def params(self, x: ValueType) -> dict[str, Param]:
        _, groups, channels = x.shape
        return with_bias(Param("conv", (groups * self.units, channels, 1, 1), ZEROS), self.bias)

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        return math.prod(y.shape) * x.channels
