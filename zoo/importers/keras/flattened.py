"""We flatten a map in CHW order and Keras in HWC, so a Take follows our Flatten and restores Keras's order.

Layers read the vector before that Take, with their weights in its order, and put the Take after themselves. A dense
layer ends this, and then none of the Takes is needed.
"""

from collections.abc import Callable

import numpy as np

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.builder import Value
from zoo.importers.tracing import views
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.shapes import reshape, take
from zoo.importers.tracing.tensor import Operand, Tensor, flatten_map, wrap


def flatten(x: Operand) -> Operand:
    if not isinstance(x, Tensor) or x.value.kind != "map":
        return reshape(x, (1, -1))
    vector = wrap(flatten_map(x.value), (1, x.size), None)
    return restore(vector, None if views.is_in_order(x.view) else views.places(x.view))


def peel(x: Operand) -> tuple[Operand, Array | None]:
    """The vector in our order, and our place for each of Keras's features. Anything else as it is, and None."""
    if not isinstance(x, Tensor) or x.shape != (1, *x.value.shape) or x.ndim != 2 or not views.is_in_order(x.view):
        return x, None
    maker = current().maker(x.value)
    if maker is None or not isinstance(maker.op, ops.Take):
        return x, None
    places = np.array(maker.op.indices)
    if not np.array_equal(np.sort(places), np.arange(current().shapes[maker.inputs[0]][0])):
        return x, None
    return wrap(Value("vector", x.value.shape, maker.inputs[0]), x.shape, None), places


def restore(x: Operand, places: Array | None) -> Operand:
    return x if places is None else take(x, places, 1)


def in_our_order(weights: Array, places: Array | None) -> Array:
    """Along the last axis."""
    return weights if places is None else weights[..., np.argsort(places)]


def in_any_order(x: Operand, compute: Callable[[Operand], Operand]) -> Operand:
    """Apply what treats all features alike."""
    ours, places = peel(x)
    return restore(compute(ours), places)
