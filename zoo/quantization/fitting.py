"""Rounding each layer that can be int8, on the inputs that the calibration pictures give it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array, Weights
from zoo.data.prefetch import spread
from zoo.graph import ops
from zoo.graph.graph import Node
from zoo.graph.int8 import Grid, decode_kernel
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule
from zoo.quantization import kernels
from zoo.quantization.simulation import Simulation, in_threads

_MOST_NUMBERS = 2**25  # of one value for all pictures, which are in memory together


@frozen(eq=False)
class Int8Layer:
    codes: Array
    steps: Array
    bias: Array


def fit_layers(
    simulation: Simulation, weights: Weights, input_grids: Mapping[str, Grid], inputs: Sequence[Array]
) -> dict[str, Int8Layer]:
    """`input_grids` has the grid of what each layer reads, by the layer's name."""
    graph = simulation.graph
    largest = max(map(math.prod, graph.shapes.values()))
    fitted = {}

    def apply(node: Node, sources: list[list[Array]]) -> list[Array]:
        if node.name in input_grids:
            kernel = weights[node.tensor("weight")]
            bias = weights.get(node.tensor("bias"), np.zeros(len(kernel), np.float32))
            width = graph.input_type(node.name).channels * math.prod(kernel.shape[2:])
            patches = kernels.sample_patches(node.op, sources[0], width)
            fitted[node.name] = _fit_layer(kernel, bias, patches, input_grids[node.name])
        return in_threads(simulation.layers[node.name], map(list, zip(*sources, strict=True)))

    graph.run(spread(inputs, max(1, _MOST_NUMBERS // largest)), apply)
    return fitted


def _fit_layer(kernel: Array, bias: Array, patches: Array, grid: Grid) -> Int8Layer:
    """The bias makes up for the mean of the layer's own errors.

    It must not make up for those of earlier layers. Where they have shrunk a channel whose mean is negative, restoring
    that mean shrinks what ReLU leaves of it further, and so on from layer to layer.
    """
    rounded = grid.round(patches)
    steps = kernels.choose_steps(kernel, bias, grid.step)
    codes = kernels.round_kernel(kernel, steps, rounded)
    lost = _mean_output(kernel, patches) - _mean_output(decode_kernel(codes, steps), rounded)
    return Int8Layer(codes, steps, np.asarray(bias + lost, np.float32))


def _mean_output(kernel: Array, patches: Array) -> Array:
    means = patches.mean(0, np.float64).reshape(-1, kernel[0].size, 1)  # (groups, width, 1)
    return np.ravel(kernel.reshape(len(means), -1, kernel[0].size) @ means)


def taking_codes(layers: Mapping[str, Int8Layer]) -> Rule:
    """These layers get their codes and their bias."""

    def replace(match: Match) -> Replacement:
        node = match["layer"]
        assert isinstance(node.op, ops.Conv | ops.Dense)
        weights = {node.tensor("weight"): layers[node.name].codes, node.tensor("bias"): layers[node.name].bias}
        return Replacement(node.name, (evolve(node, op=evolve(node.op, bias=True)),), weights)

    return Rule(Pattern("layer", ops.Conv | ops.Dense), lambda match: match["layer"].name in layers, replace)
