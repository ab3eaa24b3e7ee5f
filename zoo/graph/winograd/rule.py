"""A 3x3 conv as a gather, three matrix products and a gather back. The result fits one input size only."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from attrs import evolve
from numpy.lib.stride_tricks import sliding_window_view

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule, Steps, rewrite
from zoo.graph.values import ZEROS, ValueType
from zoo.graph.winograd import transforms
from zoo.graph.winograd.joining import JOINING_RULES, TO_MAP, TO_TENSOR, take_rows
from zoo.graph.winograd.ops import Factor, GroupDense
from zoo.graph.winograd.transforms import KERNEL

Tiles = Mapping[str, ops.Pair]  # the rows and columns of a tile, by the name of a conv


def can_tile(op: ops.Op) -> bool:
    if not isinstance(op, ops.Conv):
        return False
    return op.kernel == (KERNEL, KERNEL) and op.stride == op.dilation == (1, 1) and op.groups == 1


def with_winograd(graph: Graph, weights: Weights, tiles: Tiles) -> tuple[Graph, Weights]:
    """The same outputs, but for rounding, with these convs computed tile by tile."""
    tile_convs = Rule(Pattern("conv", ops.Conv), lambda match: match["conv"].name in tiles, partial(_in_tiles, tiles))
    return rewrite(evolve(graph, heads=(), features=()), weights, (tile_convs, *JOINING_RULES))


def _in_tiles(tiles: Tiles, match: Match) -> Replacement:
    conv = match["conv"]
    assert isinstance(conv.op, ops.Conv)
    tile = tiles[conv.name]
    x, y = match.type_of(conv.inputs[0]), match.type("conv")
    matrices = transforms.for_tile(*tile)
    places, is_inside = _find_windows(conv.op, x, y, tile)
    count, points = places.shape
    order = _order_places(tile)
    steps = Steps(match, conv.name)

    def add_table(table: Array) -> str:
        return steps.add(Factor(ZEROS, table.shape, learnt=False), INPUT, weight=table.astype(np.float32))

    pixels = steps.add(ops.Reshape((x.shape[1] * x.shape[2], x.channels)), steps.add(TO_TENSOR, *conv.inputs))
    windows = steps.add(ops.Reshape((count, points, x.channels)), steps.add(take_rows(places), pixels))
    # Each window has a matrix of its own, which passes over what stands in for its padding.
    V = steps.add(ops.MatMul(), add_table(matrices.B_T * is_inside[:, None]), windows)  # (tiles, points, channels)
    M = steps.add(GroupDense(y.channels, conv.op.bias), V, **_transform_tensors(match.tensors("conv"), matrices))
    Y = steps.add(ops.MatMul(), add_table(matrices.A_T[None, order]), M)  # (tiles, places of a tile, filters)
    rows = steps.add(ops.Reshape((count * len(order), y.channels)), Y)
    pixels = steps.add(take_rows(_find_pixels(y, tile, order)), rows)
    steps.add(TO_MAP, steps.add(ops.Reshape((*y.shape[1:], y.channels)), pixels))
    return steps.finish()


def count_tiles(y: ValueType, tile: ops.Pair) -> ops.Pair:
    """Down and across an output map. The last may stick out."""
    return -(-y.shape[1] // tile[0]), -(-y.shape[2] // tile[1])


def _find_windows(conv: ops.Conv, x: ValueType, y: ValueType, tile: ops.Pair) -> tuple[Array, Array]:
    """(tiles, places of a window): the input's nearest pixel, and whether that is the place itself."""
    _, height, width = x.shape
    top, _, left, _ = conv.sides(height, width)
    down, across = count_tiles(y, tile)
    rows = np.arange(down * tile[0] + KERNEL - 1)[:, None] - top
    columns = np.arange(across * tile[1] + KERNEL - 1) - left
    nearest = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)

    def by_window(grid: Array) -> Array:
        windows = sliding_window_view(grid, (tile[0] + KERNEL - 1, tile[1] + KERNEL - 1))
        return np.asarray(windows[:: tile[0], :: tile[1]].reshape(down * across, -1))

    return by_window(nearest), by_window(is_inside)


def _order_places(tile: ops.Pair) -> Array:
    """Those of a tile, by their corner in a square of four, so that a max pool can read the tiles as they lie."""
    rows, columns = np.indices(tile).reshape(2, -1)
    return np.lexsort((columns % 2, rows % 2))


def _find_pixels(y: ValueType, tile: ops.Pair, order: Array) -> Array:
    """(height, width): where each pixel of the output lies among those of all tiles."""
    down, across = count_tiles(y, tile)
    places = np.arange(down * across * len(order)).reshape(down, across, -1)[..., np.argsort(order)]
    return (
        places.reshape(down, across, *tile)
        .transpose(0, 2, 1, 3)
        .reshape(down * tile[0], -1)[: y.shape[1], : y.shape[2]]
    )


def _transform_tensors(tensors: dict[str, Array], matrices: transforms.Transforms) -> dict[str, Array]:
    kernel = tensors["weight"]
    filters, channels, _, _ = kernel.shape
    U = matrices.G.astype(kernel.dtype) @ kernel.reshape(filters * channels, -1).T  # (points, filters * channels)
    transformed = {"weight": U.reshape(-1, channels, 1, 1)}
    if "bias" in tensors:
        of_ones = np.linalg.pinv(matrices.A_T).sum(1)  # what A_T turns into a tile of ones
        transformed["bias"] = np.outer(of_ones, tensors["bias"]).ravel().astype(kernel.dtype)
    return transformed
