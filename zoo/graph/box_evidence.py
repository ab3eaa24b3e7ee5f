"""Whether an imported model's values are decoded boxes and their scores, and in which order and units.

Where its heads give zeros, a detector's boxes are its anchors, which cover the input evenly. Changing the heads in one
half of their maps shows which candidates lie in that half. So the numbers that differ between the left and the right
half are x, and they differ by half of the input's width, in the boxes' units.
"""

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.tail import Tail, find_tail

_DOWN, _ACROSS = 1, 2  # the axes of a map
_ROUNDING = 1e-3
_NOISE = 0.1  # the share of a true shift below which a number counts as still
_LEAST_SPREAD, _MOST_SPREAD = 0.75, 1.15  # of the true one. Anchors that are clipped to the input lie closer together
_LEAST_MIDDLE, _MOST_MIDDLE = 0.35, 0.6  # of the input. Some grids start at a cell's corner, and some at its centre


@frozen
class BoxFormat:
    """The default is ours: x1, y1, x2, y2 in the input's pixels."""

    y_first: bool = False
    centred: bool = False  # a centre and a size, in place of two corners
    unit: tuple[float, float] = (1.0, 1.0)  # in the input's pixels, across and down

    def corner_terms(self) -> list[tuple[tuple[int, ...], Array]]:
        """Our corners are a sum of terms. Each takes four of a box's numbers, and multiplies them by four factors."""
        x, y = (1, 0) if self.y_first else (0, 1)
        units = np.array(self.unit * 2)
        if not self.centred:
            return [((x, y, x + 2, y + 2), units)]
        return [((x, y, x, y), units), ((x + 2, y + 2, x + 2, y + 2), units * (-0.5, -0.5, 0.5, 0.5))]


def find_box_format(graph: Graph, weights: Weights, boxes: str) -> BoxFormat | None:
    """None unless this value of (candidates, 4) holds decoded boxes, in pixels or in fractions of the input."""
    tail = find_tail(graph, boxes)
    if not tail.sources or not all(graph.types[name].kind == "map" for name in tail.sources):
        return None
    anchors = tail.run(
        {name: np.zeros(graph.shapes[name], np.float32) for name in tail.sources}, weights
    )  # (candidates, 4)
    across, down = (_measure_shift(tail, weights, anchors, axis) for axis in (_ACROSS, _DOWN))
    if across is None or down is None:
        return None
    y_first = bool(across[1] > across[0])
    if y_first:
        anchors, across, down = (numbers[..., [1, 0, 3, 2]] for numbers in (anchors, across, down))
    centred = bool(abs(across[2]) < _NOISE * across[0])
    follows_x = np.array([True, False, not centred, False])
    if not (_moves_only(across, follows_x) and _moves_only(down, np.roll(follows_x, 1))):
        return None
    spread = 2 * np.array([across[follows_x].mean(), down[np.roll(follows_x, 1)].mean()])
    centres = anchors[:, :2] if centred else (anchors[:, :2] + anchors[:, 2:]) / 2
    extent = _pick_extent(graph, spread, centres.mean(0))
    if extent is None:
        return None
    height, width = graph.input_shape[1:]
    return BoxFormat(y_first, centred, (width / extent[0], height / extent[1]))


def are_probabilities(graph: Graph, weights: Weights, scores: str) -> bool:
    sample = sample_value(graph, weights, scores)
    return _lie_between(sample, 0, 1 + _ROUNDING)


def sample_value(graph: Graph, weights: Weights, name: str) -> Array:
    """What a value can be, from heads that give wide noise."""
    tail = find_tail(graph, name)
    random = np.random.default_rng(0)
    return tail.run(
        {head: random.standard_normal(graph.shapes[head], np.float32) * 4 for head in tail.sources}, weights
    )


def _measure_shift(tail: Tail, weights: Weights, anchors: Array, axis: int) -> Array | None:
    """How much larger each of a box's four numbers is in the second half of the maps than in the first."""
    random = np.random.default_rng(0)
    means = []
    for is_first in (True, False):
        heads = {}
        for name in tail.sources:
            shape = tail.graph.shapes[name]
            places = np.indices(shape, sparse=True)[axis] - (shape[axis] - 1) / 2  # from the middle
            heads[name] = random.standard_normal(shape, np.float32) * (places < 0 if is_first else places > 0)
        has_moved = (tail.run(heads, weights) != anchors).any(1)
        if not has_moved.any():
            return None
        means.append(anchors[has_moved].mean(0))
    return np.asarray(means[1] - means[0])


def _moves_only(shift: Array, moving: Array) -> bool:
    least = shift[moving].min()
    return bool(least > shift[moving].max() / 2 and np.abs(shift[~moving]).max() < _NOISE * least)


def _pick_extent(graph: Graph, spread: Array, middle: Array) -> tuple[int, int] | None:
    """The input's width and height in the boxes' units. A model that resizes its input counts the pixels of that."""
    before_stem = graph.ancestors(graph.stem)
    resized = [node.name for node in graph.nodes if node.name in before_stem and isinstance(node.op, ops.Resample)]
    shapes = [*(graph.shapes[name] for name in resized), graph.input_shape, (1, 1, 1)]
    extents = [(width, height) for _, height, width in shapes]
    fitting = [
        extent
        for extent in extents
        if _lie_between(spread / extent, _LEAST_SPREAD, _MOST_SPREAD)
        and _lie_between(middle / extent, _LEAST_MIDDLE, _MOST_MIDDLE)
    ]
    return min(fitting, key=lambda extent: np.abs(middle / extent - 0.5).sum(), default=None)


def _lie_between(numbers: Array, low: float, high: float) -> bool:
    return bool(((low <= numbers) & (numbers <= high)).all())
