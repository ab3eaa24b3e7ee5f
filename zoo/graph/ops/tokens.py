"""The ops of a transformer's tokens."""

import math
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.schema import within
from zoo.graph.ops.base import Bare, Op, Pair, ShapeError, cannot_join, only_input, positive
from zoo.graph.ops.channels import Scale
from zoo.graph.values import Param, ValueType, tokens_type, vector_type

_SINE_TEMPERATURE = 10_000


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
class GridPosition(Bare):
    """Takes a map and the tokens that came from it, and adds a learnt vector to each token.

    The vectors are the class token's, and those of a `grid` of patches, which is resampled to the map's size. So one
    table serves every input size. `zoo.graph.sampling` has the resampling.
    """

    SINCE_VERSION: ClassVar[int] = 2

    grid: Pair = field(validator=within(1, 1024))
    antialias: bool = False

    def output(self, *inputs: ValueType) -> ValueType:
        Grid().output(*inputs)
        return inputs[1]

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("table", (1, 1 + math.prod(self.grid), x.channels), self.init)}


@frozen
class TokenScale(Scale):
    """Multiplies each channel of tokens."""

    SINCE_VERSION: ClassVar[int] = 2

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "tokens")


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

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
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


@frozen
class ToTokens(Op):
    """A map of any size to tokens, row by row."""

    SINCE_VERSION: ClassVar[int] = 2

    def output(self, *inputs: ValueType) -> ValueType:
        channels, height, width = only_input(inputs, "map").shape
        return tokens_type(channels, height * width)


@frozen
class LearntTokens(Bare):
    """The same tokens for each example, such as a decoder's queries. Its input gives only their width and the batch."""

    SINCE_VERSION: ClassVar[int] = 2

    length: int = field(validator=positive)

    def output(self, *inputs: ValueType) -> ValueType:
        return tokens_type(only_input(inputs, "tokens").channels, self.length)

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("table", (1, self.length, x.channels), self.init)}


@frozen
class SinePositions(Op):
    """A map of its input's shape that encodes each place, as in DETR: the row in half of the channels, then the column.

    Each half has a sine and a cosine for each of its frequencies. The fastest turns once over the map, at any size.
    """

    SINCE_VERSION: ClassVar[int] = 2

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "map")
        if x.channels % 4:
            raise ShapeError(f"cannot split {x.channels} channels into sines and cosines of the rows and the columns")
        return x

    def waves(self, channels: int) -> tuple[Array, Array, Array]:
        """Three numbers a channel, which is sin(down * row / height + across * column / width + phase).

        Rows and columns count from 1.
        """
        half = channels // 2
        rates = 2 * np.pi / _SINE_TEMPERATURE ** (np.arange(half) // 2 * 2 / half)
        return np.pad(rates, (0, half)), np.pad(rates, (half, 0)), np.arange(channels) % 2 * np.pi / 2


@frozen
class CrossAttention(Op):
    """Attention whose queries, keys and values are three inputs. There may be any number of each."""

    SINCE_VERSION: ClassVar[int] = 2

    heads: int = field(validator=positive)

    def output(self, *inputs: ValueType) -> ValueType:
        if len(inputs) != 3 or any(x.kind != "tokens" for x in inputs):
            raise cannot_join(inputs)
        queries, keys, values = inputs
        if keys != values or queries.channels != keys.channels:
            raise cannot_join(inputs)
        if queries.channels % self.heads:
            raise ShapeError(f"cannot split {queries.channels} channels into {self.heads} heads")
        limits.check_numbers(self.heads * queries.shape[1] * keys.shape[1], "the scores of an attention layer")
        return queries

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        keys, _ = others
        return 2 * math.prod(x.shape) * keys.shape[1]  # the scores, and the mix of the values
