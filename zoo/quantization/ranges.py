"""What the values of a graph are like on typical pictures, and the grids that follow from that."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.graph import Graph, Node
from zoo.graph.int8 import TOP_LEVEL, Grid
from zoo.graph.values import ValueType
from zoo.quantization.scales import is_added_scale
from zoo.quantization.simulation import LAYOUT, Simulation, Values, in_threads

_LEAST_HEADROOM = 1.05
_MOST_WIDENING = 2.5
_TYPICAL = 0.75  # the quantile of the pictures
_SLIGHT_HARM = 1e-4
_LEAST_SPAN = 1e-6
_ANY = (-np.inf, np.inf)
# Beyond these bounds an activation is flat, so its input needs no levels there.
_LIVE_RANGES = {
    "silu": (-8.0, np.inf), "mish": (-8.0, np.inf), "gelu": (-4.0, np.inf), "hard_swish": (-3.0, np.inf),
    "elu": (-8.0, np.inf), "selu": (-8.0, np.inf), "sigmoid": (-8.0, 8.0), "tanh": (-4.0, 4.0),
    "hard_sigmoid": (-3.0, 3.0),
}  # fmt: skip


@frozen(eq=False)
class Summary:
    """Of one value. Each is (pictures, channels)."""

    low: Array
    high: Array

    @property
    def rarity(self) -> float:
        """How far a channel's peak tends to lie above that of a typical picture.

        It is near 1 for edges and colours. For parts of objects it is large, and so another picture may go further yet.
        """
        peaks = np.maximum(-self.low, self.high)
        alive = peaks[:, peaks.max(0) > 0]
        shares = np.quantile(alive, _TYPICAL, 0) / alive.max(0)
        return 1 / max(float(np.median(shares)), 1 / _MOST_WIDENING) if alive.size else 1.0

    @property
    def reach(self) -> Array:
        """The largest magnitude in each channel."""
        return np.asarray(np.maximum(-self.low, self.high).max(0))

    def clipped(self, least: Array | float, most: float) -> "Summary":
        return Summary(self.low.clip(least, most), self.high.clip(least, most))

    def scaled(self, gains: Array) -> "Summary":
        return Summary(self.low * gains, self.high * gains)


def by_channel(batch: Array, value: ValueType) -> Array:
    """A batch of one as (channels, places)."""
    return np.moveaxis(batch, value.batch_axis_of(value.channel_axis, LAYOUT), 0).reshape(value.channels, -1)


def summarize(simulation: Simulation, inputs: Sequence[Array], names: Collection[str]) -> dict[str, Summary]:
    def summarize_one(x: Array) -> dict[str, Array]:
        rows = {}

        def watch(name: str, values: Values) -> None:
            if name in names:
                numbers = by_channel(values[name], simulation.graph.types[name])
                rows[name] = np.stack([numbers.min(1), numbers.max(1)])

        with np.errstate(all="ignore"):  # the caller tells of numbers that are not finite
            simulation.run(x, (), watch)
        return rows

    by_picture = in_threads(summarize_one, inputs)
    return {name: Summary(*np.stack([rows[name] for rows in by_picture], 1)) for name in names}


def find_live_parts(graph: Graph, summaries: Mapping[str, Summary], names: Iterable[str]) -> dict[str, Summary]:
    """The summaries of these values, less any part of their ranges in which the readers give a constant."""
    return {name: summaries[name].clipped(*_find_live_range(graph, summaries, name)) for name in names}


def find_addends(graph: Graph) -> set[str]:
    """The values whose summaries `find_live_parts` needs besides."""
    return {name for node in graph.nodes if isinstance(node.op, ops.Add) for name in node.inputs}


def _find_live_range(graph: Graph, summaries: Mapping[str, Summary], name: str) -> tuple[Array | float, float]:
    reader = _only_reader(graph, name)
    if reader and is_added_scale(reader):
        reader = _only_reader(graph, reader.name)
    if reader and isinstance(reader.op, ops.Activation):
        return _LIVE_RANGES.get(reader.op.function, _ANY)
    if reader and isinstance(reader.op, ops.Add) and len({graph.shapes[each] for each in reader.inputs}) == 1:
        after = _only_reader(graph, reader.name)
        if after and after.op == ops.Activation("relu"):  # below this, the rest cannot lift the sum over 0
            others = sum(summaries[each].high.max(0) for each in reader.inputs if each != name)
            return -np.maximum(others, 0), np.inf
    return _ANY


def _only_reader(graph: Graph, name: str) -> Node | None:
    readers = graph.readers[name]
    return readers[0] if len(readers) == 1 and name not in graph.outputs else None


def choose_grid(summary: Summary, widening: float = 1.0) -> Grid:
    """It holds 0 exactly, which padding needs. The fewer the pictures, the more room it leaves for others."""
    low, high = min(float(summary.low.min()), 0), max(float(summary.high.max()), 0)
    span = max(high - low, _LEAST_SPAN)
    headroom = widening * (_LEAST_HEADROOM + 1 / len(summary.low))
    return Grid(float(np.float32(headroom * span / TOP_LEVEL)), round(-low / span * TOP_LEVEL))


def choose_widening(summary: Summary, harm: float) -> float:
    """A factor for the grid of a value with rare peaks, as far as its `harm` from rounding then stays slight."""
    affordable = math.sqrt(_SLIGHT_HARM / harm) if harm else _MOST_WIDENING
    return max(1.0, min(summary.rarity, affordable))
