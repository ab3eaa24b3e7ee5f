"""How reshapes and transposes rearrange a value, without any op being written for them.

A view lists factors, outermost first. Counting through them, like NumPy through a shape and its strides, gives the
places in the value of the rearranged numbers. A reshape changes no factor, and a transpose reorders them. So any chain
of the two costs at most one transpose, and a chain that cancels costs nothing.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zoo.base.arrays import Array
from zoo.graph.values import Shape
from zoo.importers.tracing.constants import check_size


class Factor(NamedTuple):
    length: int
    stride: int


View = tuple[Factor, ...]


def in_order(shape: Shape) -> View:
    return _merged([Factor(math.prod(shape), 1)])


def is_in_order(view: View) -> bool:
    return len(view) <= 1


def transposed(view: View, shape: Shape, axes: Sequence[int]) -> View | None:
    """None if an axis of `shape` ends inside a factor that it does not divide."""
    by_axis = _split(view, shape)
    if by_axis is None:
        return None
    return _merged(factor for axis in axes for factor in by_axis[axis])


def as_transpose(view: View) -> tuple[Shape, tuple[int, ...]]:
    """The shape to give the value, and the transpose of that which the view is."""
    stored = sorted(view, key=lambda factor: -factor.stride)
    return tuple(factor.length for factor in stored), tuple(map(stored.index, view))


def places(view: View) -> Array:
    """For each rearranged number, its place in the value."""
    shape, axes = as_transpose(view)
    check_size(shape)
    return np.arange(math.prod(shape)).reshape(shape).transpose(axes).ravel()


def undo(view: View, rearranged: Array) -> Array:
    """The value's numbers in their own order, flat."""
    _, axes = as_transpose(view)
    return rearranged.reshape([factor.length for factor in view]).transpose(np.argsort(axes)).ravel()


def channel_order(view: View, map_shape: Shape) -> Array | None:
    """The channels of a map in the order that the view has them, if it keeps each one's rows and columns together."""
    channels, height, width = map_shape
    plane = height * width
    split = _split(view, (channels, plane))
    if split is None or _merged(split[1]) != in_order((plane,)):
        return None
    return places(tuple(Factor(factor.length, factor.stride // plane) for factor in split[0]))


def is_outermost(view: View, shape: Shape, axis: int, value_shape: Shape) -> bool:
    """Whether this axis of `shape` is the value's first one, whole and in order."""
    by_axis = _split(view, shape)
    return by_axis is not None and by_axis[axis] == [Factor(value_shape[0], math.prod(value_shape[1:]))]


def _split(view: View, shape: Shape) -> list[list[Factor]] | None:
    waiting = list(reversed(view))
    by_axis = []
    for length in shape:
        factors = []
        while length > 1:
            factor = waiting.pop()
            if length % factor.length:
                if factor.length % length:
                    return None
                rest = Factor(factor.length // length, factor.stride)
                waiting.append(rest)
                factor = Factor(length, rest.length * rest.stride)
            factors.append(factor)
            length //= factor.length
        by_axis.append(factors)
    return by_axis


def _merged(factors: Iterable[Factor]) -> View:
    """The one shortest way to write a view, so that equal views compare equal."""
    merged: list[Factor] = []
    for factor in factors:
        if factor.length == 1:
            continue
        if merged and merged[-1].stride == factor.length * factor.stride:
            factor = Factor(merged.pop().length * factor.length, factor.stride)
        merged.append(factor)
    return tuple(merged)
