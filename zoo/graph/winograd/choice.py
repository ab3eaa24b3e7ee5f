"""Which convs to tile, and with which tile. It follows from shapes and a table of costs, so it is repeatable."""

import itertools
import math

from attrs import astuple, frozen

from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import ValueType
from zoo.graph.winograd.rule import Tiles, can_tile, count_tiles
from zoo.graph.winograd.transforms import KERNEL

# The rounding error doubles with each row or column of a tile. With twelve of them, it is 2e-5 of the largest output.
TILES = [(rows, columns) for rows in range(3, 9) for columns in range(3, 9) if rows + columns <= 12]
_CACHED_NUMBERS = 2**21  # of one value, up to which the values of a tiled conv stay in the CPU's cache
_LEAST_LAYER_GAIN = 1.2  # so that what the model has wrong does not turn a gain into a loss
_LEAST_MODEL_GAIN = 1.08  # for less, it is not worth the memory
_MOST_KERNEL_NUMBERS = 2**27  # of all transformed kernels, which are three to seven times as large as the plain ones


@frozen
class Work:
    """What a tiled conv does for one batch; or as costs, the time of each in multiply-accumulates of a plain conv."""

    products: float  # the multiply-accumulates of its three matrix products
    cached: float  # the numbers that its steps read and write, within the cache
    moved: float  # and beyond it
    kernel: float  # the numbers of the transformed kernel, which come from memory for each batch
    calls: float  # 1, for starting the steps


def count_work(x: ValueType, y: ValueType, tile: ops.Pair, batch: int) -> Work:
    tiles = batch * math.prod(count_tiles(y, tile))
    points = (tile[0] + KERNEL - 1) * (tile[1] + KERNEL - 1)
    places = math.prod(tile)
    products = tiles * points * (points * x.channels + x.channels * y.channels + places * y.channels)
    traffic = tiles * (
        places * x.channels + 4 * points * x.channels + 2 * points * y.channels + 3 * places * y.channels
    )
    cached_share = min(1, _CACHED_NUMBERS / (tiles * points * max(x.channels, y.channels)))
    return Work(products, traffic * cached_share, traffic * (1 - cached_share), points * x.channels * y.channels, 1)


def estimate_time(work: Work, costs: Work) -> float:
    return float(sum(amount * cost for amount, cost in zip(astuple(work), astuple(costs), strict=True)))


@frozen
class _Option:
    layer: str
    tile: ops.Pair
    saving: float
    kernel: float


def choose_tiles(graph: Graph, batch: int, costs: Work) -> Tiles:
    """For a batch of this many pictures. Empty where tiles would not pay."""
    options = []
    for node in graph.nodes:
        if not can_tile(node.op) or node.name not in graph.strides:
            continue
        plain = batch * graph.macs(node.name)
        works = {tile: count_work(graph.input_type(node.name), graph.types[node.name], tile, batch) for tile in TILES}
        tile = min(works, key=lambda tile: estimate_time(works[tile], costs))
        tiled = estimate_time(works[tile], costs)
        if plain >= _LEAST_LAYER_GAIN * tiled:
            options.append(_Option(node.name, tile, plain - tiled, works[tile].kernel))
    chosen = _within_memory(options)
    whole = batch * sum(graph.macs(node.name) for node in graph.nodes)
    if whole < _LEAST_MODEL_GAIN * (whole - sum(option.saving for option in chosen)):
        return {}
    return {option.layer: option.tile for option in options if option in chosen}


def _within_memory(options: list[_Option]) -> list[_Option]:
    """Those that save the most time for their memory."""
    ranked = sorted(options, key=lambda option: option.kernel / option.saving)
    totals = itertools.accumulate(option.kernel for option in ranked)
    return [option for option, total in zip(ranked, totals, strict=True) if total <= _MOST_KERNEL_NUMBERS]
