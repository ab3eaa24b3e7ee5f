"""The rules that lead from one tiled conv to the next without a map between them. Each spares a pass over memory.

A tiled conv ends in five nodes: the product that gives its `tiles`, those as `rows` of channels, the `pixels` in their
order, their `grid`, and the `map`.
"""

import numpy as np
from attrs import evolve
from numpy.lib.stride_tricks import sliding_window_view

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.graph import INPUT
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule, Steps

TO_MAP = ops.ToMap(channels_last=True)
TO_TENSOR = ops.ToTensor(channels_last=True)

_MAP = Pattern("map", ops.ToMap)
_PIXELS = Pattern("pixels", ops.Take, (Pattern("rows", ops.Reshape),))
_MAP_OF_TILES = Pattern("map", ops.ToMap, (Pattern("grid", ops.Reshape, (_PIXELS,)),))


def _is_only_reader(match: Match, *labels: str) -> bool:
    return match["map"].op == TO_MAP and all(
        len(match.readers(label)) == 1 and not match.is_output(label) for label in labels
    )


def _takes_whole_pixels(match: Match) -> bool:
    take, pixels = match["pixels"].op, match.type("pixels")
    assert isinstance(take, ops.Take)
    return take.axis == 0 and len(pixels.shape) == 2 and pixels.channels == match.type("map").channels


def _list_indices(match: Match, label: str) -> Array:
    take = match[label].op
    assert isinstance(take, ops.Take)
    return np.array(take.indices)


def take_rows(indices: Array) -> ops.Take:
    return ops.Take(0, tuple(indices.ravel().tolist()))


def _is_elementwise(match: Match) -> bool:
    return match["activation"].op != ops.Activation("softmax")


def _activate_tiles(match: Match) -> Replacement:
    steps = Steps(match, match["activation"].name)
    x = steps.add(match["activation"].op, *match["rows"].inputs)
    for label in ("rows", "pixels", "grid", "map"):
        x = steps.add(match[label].op, x)
    return steps.finish()


# An activation moves up to the product, into which the engines fuse it.
_ACTIVATE_TILES = Rule(
    Pattern("activation", ops.Activation, (_MAP_OF_TILES,)),
    lambda match: _is_elementwise(match) and _is_only_reader(match, "map", "grid", "pixels", "rows"),
    _activate_tiles,
)


def _pools_apart(match: Match) -> bool:
    pool = match["pool"].op
    assert isinstance(pool, ops.MaxPool)
    is_unpadded = pool.sides(*match.type("map").shape[1:]) == ops.NO_PADDING
    return is_unpadded and pool.kernel == pool.stride and _is_only_reader(match, "map") and _takes_whole_pixels(match)


def _pool_rows(match: Match) -> Replacement:
    """It reduces (blocks, places of a window, run * channels), since OpenVINO is slow where the last axis is short."""
    pool = match["pool"].op
    assert isinstance(pool, ops.MaxPool)
    channels, height, width = match.type("pool").shape
    grid = _list_indices(match, "pixels").reshape(match.type("map").shape[1:])
    windows = sliding_window_view(grid, pool.kernel)[:: pool.stride[0], :: pool.stride[1]].reshape(height * width, -1)
    size = windows.shape[1]
    steps = Steps(match, match["pool"].name)

    rows, count = match["rows"].name, match.type("rows").shape[0]
    run = max(1, int(windows[0, -1] - windows[0, 0]) // max(1, size - 1))
    block, place = np.divmod(windows[:, 0], size * run)
    is_in_blocks = count % (size * run) == 0 and place.max() < run
    if is_in_blocks and np.array_equal(windows, windows[:, :1] + run * np.arange(size)):
        pooled = block * run + place
    else:
        rows = steps.add(take_rows(windows.reshape(height, width, size).swapaxes(1, 2)), rows)
        count, run, pooled = windows.size, width, np.arange(len(windows))
    x = steps.add(ops.Reshape((count // (size * run), size, run * channels)), rows)
    x = steps.add(ops.Reduce("max", (1,)), x)
    x = steps.add(ops.Reshape((count // size, channels)), x)
    x = steps.add(take_rows(pooled), x)
    steps.add(TO_MAP, steps.add(ops.Reshape((height, width, channels)), x))
    return steps.finish()


# A max pool takes the largest of neighbouring rows.
_POOL_ROWS = Rule(Pattern("pool", ops.MaxPool, (_MAP_OF_TILES,)), _pools_apart, _pool_rows)


def _adds_to_a_tensor(match: Match) -> bool:
    inputs = match["add"].inputs
    is_unbroadcast = all(match.type_of(name) == match.type("add") for name in inputs)
    return is_unbroadcast and any(name != INPUT and match.node(name).op == TO_MAP for name in inputs)


def _add_tensors(match: Match) -> Replacement:
    steps = Steps(match, match["add"].name)
    tensors = [steps.add(TO_TENSOR, name) for name in match["add"].inputs]
    steps.add(TO_MAP, steps.add(ops.Add(), *tensors))
    return steps.finish()


def _activate_tensor(match: Match) -> Replacement:
    steps = Steps(match, match["activation"].name)
    steps.add(TO_MAP, steps.add(match["activation"].op, *match["map"].inputs))
    return steps.finish()


# A shortcut and its activation come before the map, for which OpenVINO would else put the channels first.
_ADD_TENSORS = Rule(Pattern("add", ops.Add), _adds_to_a_tensor, _add_tensors)
_ACTIVATE_TENSOR = Rule(
    Pattern("activation", ops.Activation, (_MAP,)),
    lambda match: _is_elementwise(match) and _is_only_reader(match, "map"),
    _activate_tensor,
)

_SKIP_MAP = Rule(
    Pattern("tensor", ops.ToTensor, (_MAP,)),
    lambda match: (match["map"].op, match["tensor"].op) == (TO_MAP, TO_TENSOR),
    lambda match: Replacement(match["map"].inputs[0]),
)


def _takes_rows_twice(match: Match) -> bool:
    takes = match["pixels"].op, match["windows"].op
    are_rows = all(isinstance(take, ops.Take) and take.axis == 0 for take in takes)
    return are_rows and match.type("flat") == match.type("pixels")


def _take_once(match: Match) -> Replacement:
    both = take_rows(_list_indices(match, "pixels")[_list_indices(match, "windows")])
    windows = evolve(match["windows"], op=both, inputs=match["pixels"].inputs)
    return Replacement(windows.name, (windows,))


# One conv's windows are gathered from the tiles of the one before.
_TAKE_ONCE = Rule(
    Pattern("windows", ops.Take, (Pattern("flat", ops.Reshape, (Pattern("grid", ops.Reshape, (_PIXELS,)),)),)),
    _takes_rows_twice,
    _take_once,
)

JOINING_RULES = (_ACTIVATE_TILES, _POOL_ROWS, _ADD_TENSORS, _ACTIVATE_TENSOR, _SKIP_MAP, _TAKE_ONCE)
