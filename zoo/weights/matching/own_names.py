"""Taking tensors that are named exactly as we, or a model that we built, would store them.

The rest of the matching tells a tensor's kind from its rank. That cannot work for a table or a transposed conv, or
where layers have any names that an imported file gave them. Here the graph says what each tensor is.
"""

import math
from collections.abc import Callable

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import Param
from zoo.weights.checkpoint import Checkpoint, Layout
from zoo.weights.mapping import Row, left_out_rows

Targets = dict[str, str]  # from the source's tensor to the canonical one

SWAPPED_IN_PADDLE = ("dense", "transposed_conv")  # the kinds of kernel that lie there as (in, out)
PADDLE_SUFFIXES = {"running_mean": "_mean", "running_var": "_variance"}
RENAMED = "-layer"  # ends a Paddle sublayer's name that would hide an attribute. No node's name holds a dash.
_GUESSABLE = (
    ops.Conv
    | ops.Dense
    | ops.BatchNorm
    | ops.LayerNorm
    | ops.Affine
    | ops.Scale
    | ops.ClassToken
    | ops.Position
    | ops.GridPosition
    | ops.LearntTokens
)
_KERAS_ROLES = {
    "kernel": "weight", "depthwise_kernel": "weight", "gamma": "weight", "variable_0": "weight",
    "bias": "bias", "beta": "bias", "variable_1": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip


def defies_guessing(graph: Graph) -> bool:
    return any(graph[name].shares or not isinstance(graph[name].op, _GUESSABLE) for name in graph.layers)


def take_by_own_names(checkpoint: Checkpoint, graph: Graph, layout: Layout) -> tuple[Weights, list[Row]] | None:
    """None unless each of the source's tensors has such a name. Shapes are left for `fitting` to judge."""
    convert: Callable[[Array, Param], Array]
    if layout.conv == "HWIO":
        targets, convert = _keras_names(graph), _from_keras
    elif layout.dense == "in_out":
        targets, convert = _paddle_names(graph), lambda array, param: swap_for_paddle(array, param.kind)
    else:
        targets, convert = _canonical_names(graph), lambda array, param: array
    weights: Weights = {}
    rows = []
    for source, array in checkpoint.tensors.items():
        name = targets.get(source.replace(RENAMED, ""))
        if name is None:
            return None
        canonical = convert(array, graph.params[name])
        if name not in weights:
            weights[name] = canonical
        elif not np.array_equal(weights[name], canonical):
            raise ZooError(
                f"{checkpoint.origin} has different numbers for the layers that share {name}. "
                "Save the weights from a model in which they are still shared."
            )
        rows.append(Row(source, name, canonical.shape))
    return weights, rows + left_out_rows(checkpoint.left_out)


def _canonical_names(graph: Graph) -> Targets:
    of_sharers = {
        layer if isinstance(graph[layer].op, ops.Bare) else f"{layer}.{role}": name
        for layer in graph.layers
        for role, name in graph.tensors(layer).items()
    }
    return of_sharers | {name: name for name in graph.params}


def _paddle_names(graph: Graph) -> Targets:
    return {
        f"{layer}.{PADDLE_SUFFIXES.get(role, role)}": name
        for layer in graph.layers
        for role, name in graph.tensors(layer).items()
    }


def _keras_names(graph: Graph) -> Targets:
    return {
        f"{layer}/{leaf}": graph.tensor(layer, role)
        for layer, params in graph.layers.items()
        for leaf, role in _KERAS_ROLES.items()
        if role in params
    }


def swap_for_paddle(array: Array, kind: str) -> Array:
    """To Paddle's layout, or back."""
    is_transposed = kind in SWAPPED_IN_PADDLE and array.ndim > 1
    return array.swapaxes(0, 1) if is_transposed else array


def _from_keras(array: Array, param: Param) -> Array:
    if array.ndim == 4 and param.kind == "transposed_conv":
        return array.transpose(2, 3, 0, 1)
    if array.ndim == 4 and param.kind == "conv":
        is_depthwise = param.shape[1] == 1 and math.prod(array.shape[2:]) == param.shape[0]
        kernel = array.reshape(*array.shape[:2], 1, -1) if is_depthwise else array
        return kernel.transpose(3, 2, 0, 1)
    if param.is_kernel:
        return array.T
    return array.reshape(param.shape) if array.size == param.size else array
