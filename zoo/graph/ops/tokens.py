"""The ops of a vision transformer's tokens."""

from typing import ClassVar

from attrs import field, frozen

from zoo.base import limits
from zoo.graph.ops.base import Bare, Op, ShapeError, cannot_join, only_input, positive
from zoo.graph.values import (
    Param,
    ValueType,
    tokens_type,
    vector_type,
)


@frozen
class ClassToken(Bare):
    """A map to tokens, row by row, after a learnt one."""

    FIXES_INPUT_SIZE: ClassVar[bool] = True

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        return tokens_type(channels, 1 + height * width)

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("table", (1, 1, x.channels), self.init)}


@frozen
class Position(Bare):
    """Adds a learnt vector to each token."""

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "tokens")

    def params(self, x: ValueType) -> dict[str, Param]:
        channels, length = x.shape
        return {"weight": Param("table", (1, length, channels), self.init)}


@frozen
class Attention(Op):
    """softmax(q k / sqrt(a head's width)) v. A token's channels are its queries, keys and values, each head by head."""

    heads: int = field(validator=positive)

    def output(self, *inputs: ValueType) -> ValueType:
        channels, length = only_input(inputs, "tokens").shape
        if channels % (3 * self.heads):
            raise ShapeError(f"cannot split {channels} channels into queries, keys and values of {self.heads} heads")
        limits.check_numbers(self.heads * length**2, "the scores of an attention layer")
        return tokens_type(channels // 3, length)

    def macs(self, x: ValueType, y: ValueType) -> int:
        channels, length = y.shape
        return 2 * channels * length**2  # the scores, and the mix of the values


@frozen
class FirstToken(Op):
    """Tokens to a vector."""

    def output(self, *inputs: ValueType) -> ValueType:
        return vector_type(only_input(inputs, "tokens").channels)


@frozen
class Grid(Op):
    """Takes a map and the tokens that came from it, and gives those after the first as a map of that shape."""

    def output(self, *inputs: ValueType) -> ValueType:
        patches = only_input(inputs[:1], "map")
        channels, height, width = patches.shape
        if inputs[1:] != (tokens_type(channels, 1 + height * width),):
            raise cannot_join(inputs)
        return patches
