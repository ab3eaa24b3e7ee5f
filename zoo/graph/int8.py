"""A model in int8, as it is stored, and as every runtime gets it. `zoo.quantization` makes one."""

from typing import ClassVar

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.graph import ops
from zoo.graph.graph import Graph

TOP_LEVEL = 255  # a value's levels run from 0 to this
TOP_CODE = 127  # a kernel's codes run from minus this to this


@frozen
class Grid:
    """The 256 numbers that a value is rounded to: (level - zero) * step."""

    step: float = field(validator=within(1e-30, 1e30))
    zero: int = field(validator=within(0, TOP_LEVEL))

    @property
    def low(self) -> float:
        return -self.zero * self.step

    @property
    def high(self) -> float:
        return (TOP_LEVEL - self.zero) * self.step

    def round(self, x: Array) -> Array:
        steps: Array = x / np.float32(self.step)
        np.rint(steps, out=steps)
        np.clip(steps, -self.zero, TOP_LEVEL - self.zero, out=steps)
        steps *= np.float32(self.step)
        return steps


@frozen(eq=False)
class Rounding:
    """What makes a graph compute in int8.

    Every reader of a value in `grids` gets it rounded. A layer in `steps` reads such a value, and its kernel is int8
    codes, with one step for each filter. All else is float32.
    """

    grids: dict[str, Grid]
    steps: dict[str, Array]

    def float_weights(self, graph: Graph, weights: Weights) -> Weights:
        """The weights with the numbers that the codes stand for."""
        kernels = {graph.tensor(layer, "weight"): steps for layer, steps in self.steps.items()}
        return weights | {name: decode_kernel(weights[name], steps) for name, steps in kernels.items()}


def decode_kernel(codes: Array, steps: Array) -> Array:
    return np.asarray(codes * steps.reshape(-1, *[1] * (codes.ndim - 1)), np.float32)


@frozen
class Fidelity:
    """How int8 compares with float32, on pictures that were held out of the calibration.

    `agreement` is the share of them that get the same answer; None for a model without a task. `error` is the root mean
    square difference of the last layers' outputs, over their standard deviation.
    """

    pictures: int = field(validator=within(1))
    agreement: float | None = field(validator=within(0, 1))
    error: float = field(validator=within(0))


@frozen(eq=False)
class Unfolding:
    """The factors that lead from a kernel for inference back to the model's own, of the same name.

    They fit a kernel that is laid out as (groups, filters, channels, taps).
    """

    by_filter: Array
    by_channel: Array

    def apply(self, kernel: Array) -> Array:
        groups, filters, _, _ = self.by_filter.shape
        by_group = kernel.reshape(groups, filters, self.by_channel.shape[2], -1)
        return np.asarray(by_group * self.by_filter * self.by_channel, np.float32)


@frozen(eq=False)
class Int8Model:
    """It computes what a ModelSpec's graph does, with a graph of its own, whose norms are folded."""

    SINCE_VERSION: ClassVar[int] = 2

    graph: Graph
    weights: Weights = field(repr=False)
    rounding: Rounding = field(repr=False)
    unfoldings: dict[str, Unfolding] = field(repr=False)  # by tensor, so that a file holds each kernel once
    fidelity: Fidelity | None = None  # None if there were too few pictures to hold any out

    def __attrs_post_init__(self) -> None:
        graph, rounding = self.graph, self.rounding
        shapes = {name: array.shape for name, array in self.weights.items()}
        codes = {name for name, array in self.weights.items() if array.dtype == np.int8}
        if (
            shapes != {name: param.shape for name, param in graph.params.items()}
            or not rounding.grids.keys() <= graph.types.keys()
            or not all(map(self._is_int8_layer, rounding.steps))
            or codes != {graph.tensor(layer, "weight") for layer in rounding.steps}
        ):
            raise ZooError("its int8 tensors do not fit their graph.")

    def _is_int8_layer(self, name: str) -> bool:
        if name not in self.graph.layers or not isinstance(self.graph[name].op, ops.Conv | ops.Dense):
            return False
        steps = self.rounding.steps[name]
        has_steps = steps.shape == (self.graph.types[name].channels,) and bool((steps > 0).all())
        return has_steps and self.graph[name].inputs[0] in self.rounding.grids

    @property
    def float_layers(self) -> tuple[str, ...]:
        """The convs and dense layers that stay in float32."""
        graph = self.graph
        return tuple(name for name in graph.layers if graph.has_kernel(name) and name not in self.rounding.steps)

    @property
    def agreement(self) -> float | None:
        return self.fidelity.agreement if self.fidelity else None

    @property
    def num_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.weights.values(), *self.rounding.steps.values()))

    def at_size(self, size: tuple[int, int]) -> "Int8Model | None":
        """For inputs of this height and width. None if it is tied to another."""
        channels, *own_size = self.graph.input_shape
        if tuple(own_size) == size:
            return self
        return None if self.graph.fixed_size else evolve(self, graph=evolve(self.graph, input_shape=(channels, *size)))
