"""The ops that work on the channels, alike at each place."""

import math
from typing import ClassVar

import numpy as np
from attrs import field, frozen

from zoo.base.arrays import Array
from zoo.base.schema import within
from zoo.graph.ops.base import Bare, Op, ShapeError, only_input, positive, window_side, with_bias
from zoo.graph.values import ONES, UNIFORM, ZEROS, Init, Param, ValueType


@frozen
class Dense(Op):
    """Mixes the channels, at each place of a map, for each token, and along the last axis of a plain tensor."""

    units: int = field(validator=positive)
    bias: bool = True
    init: Init = UNIFORM

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs).with_channels(self.units)

    def params(self, x: ValueType) -> dict[str, Param]:
        return with_bias(Param("dense", (self.units, x.channels), self.init), self.bias)

    def macs(self, x: ValueType, y: ValueType, *others: ValueType) -> int:
        return math.prod(y.shape) * x.channels


@frozen
class BatchNorm(Op):
    """Running statistics move to momentum * old + (1 - momentum) * the batch's, with the biased variance."""

    epsilon: float = field(default=1e-5, validator=within(0, 1e-1))
    momentum: float = field(default=0.9, validator=within(0, 1))
    init: Init = ONES

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "vector", "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        shape = (x.channels,)
        return {
            "weight": Param("vector", shape, self.init),
            "bias": Param("vector", shape, ZEROS),
            "running_mean": Param("statistic", shape, ZEROS),
            "running_var": Param("statistic", shape, ONES),
        }

    def gain(self, weight: Array, running_var: Array) -> Array:
        """What it multiplies each channel by in inference, in float64."""
        return np.asarray(weight.astype(np.float64) / np.sqrt(running_var.astype(np.float64) + self.epsilon))


@frozen
class LayerNorm(Op):
    """Normalizes over the channels alone, with the biased variance."""

    epsilon: float = field(default=1e-6, validator=within(0, 1e-3))  # Paddle takes no more

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (x.channels,), ONES), "bias": Param("vector", (x.channels,), ZEROS)}


@frozen
class LRN(Op):
    """x / (bias + alpha * sum of squares over 2 * radius + 1 channels) ** beta. Alpha is not divided by that count."""

    radius: int = field(validator=window_side)
    bias: float
    alpha: float
    beta: float

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "map")


@frozen
class L2Normalize(Op):
    """x / max(|x|, 1e-12), for a vector."""

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "vector")


@frozen
class Scale(Bare):
    """Multiplies each channel of a map."""

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (x.channels,), self.init)}


@frozen
class Affine(Op):
    """x * scale + bias, with one learnt number of each for a whole map."""

    SINCE_VERSION: ClassVar[int] = 2
    TENSOR_NAMES: ClassVar[dict[str, str]] = {"weight": "scale"}

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (1,), ONES), "bias": Param("vector", (1,), ZEROS)}


@frozen
class GroupNorm(Op):
    """Normalizes each group of a map's channels over all its places, with the biased variance."""

    SINCE_VERSION: ClassVar[int] = 2

    groups: int = field(validator=positive)
    epsilon: float = field(default=1e-5, validator=within(0, 1))

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "map")
        if x.channels % self.groups:
            raise ShapeError(f"cannot split {x.channels} channels into {self.groups} groups")
        return x

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (x.channels,), ONES), "bias": Param("vector", (x.channels,), ZEROS)}


@frozen
class PReLU(Op):
    """A leaky ReLU that learns its slope: one for each channel, or a `shared` one."""

    SINCE_VERSION: ClassVar[int] = 2

    shared: bool = False

    def output(self, *inputs: ValueType) -> ValueType:
        return only_input(inputs, "vector", "map")

    def params(self, x: ValueType) -> dict[str, Param]:
        return {"weight": Param("vector", (1 if self.shared else x.channels,), Init("constant", 0.25))}


@frozen
class Shuffle(Op):
    """ShuffleNet's: a map's channels, read as (groups, channels / groups), are transposed."""

    SINCE_VERSION: ClassVar[int] = 2

    groups: int = field(validator=positive)

    def order(self, channels: int) -> list[int]:
        """The input channel that each output channel is."""
        size = channels // self.groups
        return [group * size + place for place in range(size) for group in range(self.groups)]

    def output(self, *inputs: ValueType) -> ValueType:
        x = only_input(inputs, "map")
        if x.channels % self.groups:
            raise ShapeError(f"cannot split {x.channels} channels into {self.groups} groups")
        return x
