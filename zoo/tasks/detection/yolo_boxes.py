"""From YOLO's maps to boxes, in float32."""

from functools import lru_cache

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NUMPY, Arithmetic, Postprocess, Tensor
from zoo.graph.spec import Detection, ModelSpec

MAX_LOG_SIZE = 10.0  # keeps exp finite; a box of e**10 anchors covers any picture
_MOST_CANDIDATES = 30_000


@frozen(eq=False)
class Slots:
    """A row for each place of a prediction: by output, row, column and anchor. Pairs are (x, y), in input pixels."""

    origin: Array  # the centre of a box whose sigmoids are 0
    span: Array  # how far the centre moves as they go to 1
    anchor: Array


def strides(spec: ModelSpec) -> tuple[float, ...]:
    return tuple(spec.graph.strides[name] for name in spec.graph.outputs)


@lru_cache(maxsize=32)
def slots(task: Detection, strides: tuple[float, ...], sizes: tuple[tuple[int, int], ...]) -> Slots:
    """For maps of these (rows, columns)."""
    parts = []
    for anchors, reach, stride, size in zip(task.anchors, task.reach or [1] * len(sizes), strides, sizes, strict=True):
        row, column, anchor = np.indices((*size, len(anchors))).reshape(3, -1)
        origin = (np.column_stack([column, row]) - (reach - 1) / 2) * stride
        parts.append((origin, np.full(origin.shape, reach * stride), np.array(anchors)[anchor]))
    return Slots(*map(np.concatenate, zip(*parts, strict=True)))


def decode(spec: ModelSpec, maps: list[Array]) -> tuple[Array, Array]:
    """One picture's maps, channels last, as corners in the input's pixels, and objectness times each class's score."""
    sizes = tuple((each.shape[0], each.shape[1]) for each in maps)
    corners, scores = _decoded(NUMPY, spec, sizes, [each[None].astype(np.float32) for each in maps])
    return corners[0], scores[0]


def ending(spec: ModelSpec) -> Postprocess:
    """The same for a batch, inside an export."""
    sizes = tuple((spec.graph.shapes[name][1], spec.graph.shapes[name][2]) for name in spec.graph.outputs)
    count = len(slots(spec.task, strides(spec), sizes).anchor)
    return Postprocess(
        {"boxes": (count, 4), "scores": (count, spec.num_classes)},
        lambda xp, maps: _decoded(xp, spec, sizes, maps),
    )


def _decoded(xp: Arithmetic, spec: ModelSpec, sizes: tuple[tuple[int, int], ...], maps: list[Tensor]) -> list[Tensor]:
    assert isinstance(spec.task, Detection)
    where, width = slots(spec.task, strides(spec), sizes), 5 + spec.num_classes
    counts = [rows * columns * len(anchors) for (rows, columns), anchors in zip(sizes, spec.task.anchors, strict=True)]
    # The product keeps Paddle from fusing a transpose with the reshape, at which it fails.
    raw = xp.concat([xp.reshape(x * 1.0, [-1, count, width]) for x, count in zip(maps, counts, strict=True)], 1)
    origin, span, half = (xp.tensor(each[None], raw) for each in (where.origin, where.span, where.anchor / 2))
    centres = xp.sigmoid(raw[:, :, :2]) * span + origin
    halves = xp.exp(xp.minimum(raw[:, :, 2:4], MAX_LOG_SIZE)) * half
    return [xp.concat([centres - halves, centres + halves], 2), xp.sigmoid(raw[:, :, 5:]) * xp.sigmoid(raw[:, :, 4:5])]


def select(corners: Array, scores: Array, least: float, overlap: float, most: int) -> tuple[Array, Array]:
    """Non-maximum suppression within each class. Returns the boxes' places and their classes, best first."""
    places, labels = np.nonzero(scores >= least)
    order = np.argsort(-scores[places, labels], kind="stable")[:_MOST_CANDIDATES]
    places, labels, kept = places[order], labels[order], list[int]()
    low, high, alive = corners[places, :2], corners[places, 2:], np.ones(len(places), bool)
    areas = np.prod(high - low, 1)
    while len(kept) < most and alive.any():
        kept.append(best := int(alive.argmax()))
        rivals = np.flatnonzero(alive & (labels == labels[best]))
        shared = np.maximum(np.minimum(high[rivals], high[best]) - np.maximum(low[rivals], low[best]), 0).prod(1)
        alive[rivals] = shared <= overlap * (areas[rivals] + areas[best] - shared)
        alive[best] = False
    return places[kept], labels[kept]
