"""Comparing two runs of one graph, where some of its ops turn a rounding error into a large difference."""

import logging
import math

import numpy as np

from zoo.base.arrays import PARITY, Array, difference
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph

log = logging.getLogger(__name__)

_FLIPS_A_TOLERANCE = 10  # the share of a step's numbers that may flip, as a multiple of the tolerance
_MOST_FLIPS = 0.05
_NUDGE = 1 / 30  # as a share of the tolerance
_NOISE_MARGIN = 3  # one nudge gives the noise only roughly
_WIDE_MARGIN = 10  # over the noise, for a gap that is within as many times the tolerance
_PROBABILITY_ROUNDING = 2 * float(np.finfo(np.float32).eps)


def is_step(op: ops.Op) -> bool:
    """Whether its value jumps, so that a near tie can fall either way."""
    if isinstance(op, ops.Reduce | ops.Binary | ops.Math):
        return op.function in ("argmax", "greater", "floor", "round")
    return False


def saturates(op: ops.Op) -> bool:
    """Whether it makes probabilities, which can hide a large difference in the logits or blow up a tiny one."""
    if isinstance(op, ops.Softmax):
        return not op.log
    return isinstance(op, ops.Activation) and op.function in ("softmax", "sigmoid")


def stepped_layers(graph: Graph) -> set[str]:
    """The steps, and all that is computed from them."""
    stepped: set[str] = set()
    for node in graph.nodes:
        if is_step(node.op) or stepped.intersection(node.inputs):
            stepped.add(node.name)
    return stepped


def decisive_layers(graph: Graph) -> list[str]:
    """What the steps, softmaxes and sigmoids after the last weights read."""
    tail = set(graph.outputs)
    decisive: list[str] = []
    for node in reversed(graph.nodes):
        if node.name in tail and node.name not in graph.layers:
            tail.update(node.inputs)
            if is_step(node.op) or saturates(node.op):
                decisive += node.inputs
    return [name for name in dict.fromkeys(decisive) if name != INPUT]


def logits_of(graph: Graph, name: str) -> str | None:
    """What the softmax or sigmoid read that this layer's numbers come from, if they do."""
    while name != INPUT and name not in graph.layers and len(graph[name].inputs) == 1:
        node = graph[name]
        if saturates(node.op):
            return node.inputs[0]
        name = node.inputs[0]
    return None


def forgive_underflow(actual: Array, expected: Array) -> Array:
    """`actual` probabilities, with the expected number wherever the two differ only as numbers near 1 round.

    ONNX Runtime's sigmoid is no more exact near 0 than near 1. So a segmenter that finds nothing gives zeros there, and
    1e-12 elsewhere.
    """
    if actual.shape != expected.shape:
        return actual
    return np.where(np.abs(actual - expected) <= _PROBABILITY_ROUNDING, expected, actual)


def nudged(batch: Array, tolerance: float = PARITY) -> Array:
    """The batch, changed by hardly more than rounding. How far that moves a layer is its noise."""
    shares = np.random.default_rng(0).uniform(0, 2, batch.shape) * _NUDGE * tolerance
    return np.asarray(batch * (1 + shares), np.float32)


def excuse_as_rounding(subject: str, gap: float, noise: float, tolerance: float = PARITY) -> bool:
    """Whether a value's own noise explains a gap over the tolerance, as where large terms cancel. It warns."""
    allowed = max(_NOISE_MARGIN * noise, _WIDE_MARGIN * min(noise, tolerance))
    if not gap <= allowed < math.inf:
        return False
    log.warning("rounding alone moves %s by %.1e, so a gap of %.1e passes.", subject, noise, gap)
    return True


def layer_difference(actual: Array, expected: Array, is_stepped: bool, tolerance: float = PARITY) -> float:
    """As `difference`. In a stepped layer, the few numbers that near ties may have flipped do not count."""
    if not is_stepped or actual.shape != expected.shape or not np.isfinite(actual).all():
        return difference(actual, expected)
    share = min(_FLIPS_A_TOLERANCE * tolerance, _MOST_FLIPS)
    flips = min(math.ceil(share * expected.size), expected.size // 3)
    forgiven = actual.flatten()
    worst = np.argsort(-np.abs(forgiven - expected.ravel()))[:flips]
    forgiven[worst] = expected.ravel()[worst]
    return difference(forgiven, expected.ravel())
