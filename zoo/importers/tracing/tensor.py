"""A tensor of the source, as a view of a value of the Graph; and turning it into the kind of value that an op takes."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from attrs import evolve, frozen

from zoo.base import limits
from zoo.base.arrays import Array, DataFormat, in_layout
from zoo.graph import ops
from zoo.graph.builder import Value
from zoo.graph.values import Shape
from zoo.importers.tracing import views
from zoo.importers.tracing.constants import Unsupported, is_learnt
from zoo.importers.tracing.draft import current

_MOST_PICKS = 2**22
_MIXES_EXAMPLES = "works across the examples of its fixed batch. Export the model with a batch of 1, or a free one"


@frozen(eq=False)
class Tensor:
    """`shape` is the source's. Where that holds several examples, they are the outermost part of `batch_axis`."""

    value: Value
    view: views.View
    shape: Shape
    batch_axis: int | None = None
    is_whole: bool = False  # whether the source has it as integers; only a reader that asks keeps it up

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def example_shape(self) -> Shape:
        if self.batch_axis is None:
            return self.shape
        batch = self.size // math.prod(self.value.shape)
        return with_length(self.shape, self.batch_axis, self.shape[self.batch_axis] // batch)

    @property
    def layout(self) -> DataFormat | None:
        """The layout in which it is a map, if it is one. A map whose channels were reordered still is."""
        shape = self.example_shape
        if self.value.kind != "map" or len(shape) != 4 or shape[0] != 1 or self.batch_axis:
            return None
        formats: tuple[DataFormat, ...] = ("NCHW", "NHWC")
        fitting = [layout for layout in formats if shape[1:] == in_layout(layout, *self.value.shape)]
        return next((layout for layout in fitting if _channel_order(self, layout) is not None), None)

    def check_axis(self, axis: int) -> int:
        """The axis of an op that mixes the entries along it, counted from the start."""
        axis = from_start(axis, self.ndim)
        if axis == self.batch_axis:
            raise Unsupported(_MIXES_EXAMPLES)
        return axis


Operand = Tensor | Array


def from_start(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unsupported(f"works along axis {axis} of a tensor with {rank} axes")
    return int(axis) % rank


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return *shape[:axis], length, *shape[axis + 1 :]


def wrap(value: Value, example_shape: Shape, batch_axis: int | None) -> Tensor:
    """A value's numbers in their own order, under a shape."""
    shape = example_shape
    if batch_axis is not None:
        shape = with_length(shape, batch_axis, shape[batch_axis] * current().batch)
    return Tensor(value, views.in_order(value.shape), shape, batch_axis)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    if x.batch_axis is None:
        return evolve(x, shape=shape)
    outer = math.prod(x.shape[: x.batch_axis])
    for axis, length in enumerate(shape):
        if math.prod(shape[:axis]) == outer and length % current().batch == 0:
            return evolve(x, shape=shape, batch_axis=axis)
    raise Unsupported(_MIXES_EXAMPLES)


def transposed(x: Tensor, axes: Sequence[int]) -> Tensor:
    view = views.transposed(x.view, x.example_shape, axes)
    if view is None:
        return transposed(wrap(as_plain(x), x.example_shape, x.batch_axis), axes)
    batch_axis = None if x.batch_axis is None else list(axes).index(x.batch_axis)
    return Tensor(x.value, view, tuple(x.shape[axis] for axis in axes), batch_axis)


def in_place(x: Tensor, op: ops.Op) -> Tensor:
    """An op that treats all numbers alike needs no rearranging."""
    return evolve(x, value=current().add(op, x.value))


def as_tensor(x: Operand) -> Tensor:
    """A constant becomes a table, so that a layer can read it and still learn."""
    if isinstance(x, Tensor):
        return x
    is_map = x.ndim == 4 and len(x) == 1
    value = current().add_table(x[0] if is_map else x.reshape(x.shape or 1), is_map, is_learnt(x))
    return wrap(value, x.shape, None)


def from_map(value: Value, layout: DataFormat, batch_axis: int | None) -> Tensor:
    x = wrap(value, (1, *value.shape), batch_axis)
    return x if layout == "NCHW" else transposed(x, (0, 2, 3, 1))


def as_map(x: Tensor, layout: DataFormat = "NCHW") -> Value:
    if x.batch_axis:
        raise Unsupported(_MIXES_EXAMPLES)
    if x.ndim != 4 or x.example_shape[0] != 1:
        raise Unsupported(f"reads shape {x.shape}, which is not one map for each picture")
    draft = current()
    one_map = x.example_shape[1:]
    shape = one_map if layout == "NCHW" else (one_map[2], *one_map[:2])
    if x.value.kind == "map" and x.value.shape == shape and (order := _channel_order(x, layout)) is not None:
        return take_channels(x.value, order)
    if shape[1:] == (1, 1):
        return draft.add(ops.Expand(), as_plain(x, shape[:1]))
    # The layout in which its numbers lie already saves a transpose.
    for other, axes in _transposes_from(layout).items():
        view = views.transposed(x.view, x.example_shape, axes)
        if view is not None and views.is_in_order(view):
            x, layout = transposed(x, axes), other
            break
    return draft.add(ops.ToMap(layout == "NHWC"), as_plain(x, x.example_shape[1:]))


def _transposes_from(layout: DataFormat) -> dict[DataFormat, Shape]:
    other: dict[DataFormat, Shape] = {"NHWC": (0, 2, 3, 1)} if layout == "NCHW" else {"NCHW": (0, 3, 1, 2)}
    return {layout: (0, 1, 2, 3), **other}


def _channel_order(x: Tensor, layout: DataFormat) -> Array | None:
    view = views.transposed(x.view, x.example_shape, _transposes_from(layout)["NCHW"])
    return None if view is None else views.channel_order(view, x.value.shape)


def take_channels(value: Value, order: Array) -> Value:
    channels = value.channels
    groups = channels // order[1] if len(order) == channels > 2 and order[1] > 1 else 0
    if groups and channels % groups == 0 and ops.Shuffle(int(groups)).order(channels) == order.tolist():
        return current().add(ops.Shuffle(int(groups)), value)
    return take_along(value, 0, order)


def take_along(value: Value, axis: int, indices: Array) -> Value:
    """By a slice where they are evenly spaced. One that reaches the end stays open, so that it fits other sizes."""
    length = value.shape[axis]
    start, last = int(indices[0]), int(indices[-1])
    step = int(indices[1]) - start if len(indices) > 1 else 1
    if step < 1 or (np.diff(indices) != step).any():
        if len(indices) > _MOST_PICKS:
            raise limits.TooLarge(f"it picks more than the limit of {_MOST_PICKS:,} entries along one axis.")
        return current().add(ops.Take(axis, tuple(indices.tolist())), value)
    if len(indices) == length:
        return value
    return current().add(ops.Slice(axis, start, None if last + step >= length else last + 1, step), value)


def as_plain(x: Tensor, shape: Shape | None = None) -> Value:
    """One example's numbers, in the source's order, as a vector or a plain tensor of this shape."""
    draft = current()
    shape = shape or tuple(length for length in x.example_shape if length > 1) or (1,)
    value, view = x.value, x.view
    if value.kind == "map":
        if views.is_in_order(view) and (len(shape) == 1 or value.is_one_place):
            value = flatten_map(value)
        elif not views.is_in_order(view) and view == views.transposed(
            views.in_order(value.shape), value.shape, (1, 2, 0)
        ):
            value, view = draft.add(ops.ToTensor(channels_last=True), value), views.in_order(value.shape)
        else:
            value = draft.add(ops.ToTensor(), value)
    if not views.is_in_order(view):
        stored_shape, axes = views.as_transpose(view)
        value = draft.add(ops.Transpose(axes), _with_shape(value, stored_shape))
    return _with_shape(value, shape)


def flatten_map(value: Value) -> Value:
    maker = current().maker(value)
    if maker and isinstance(maker.op, ops.Expand):
        return Value("vector", (value.channels,), maker.inputs[0])
    return current().add(ops.Flatten(), value)


def _with_shape(value: Value, shape: Shape) -> Value:
    return value if value.shape == shape else current().add(ops.Reshape(shape), value)


@frozen
class Frame:
    """How the operands of one op become values: as maps in a layout, or as plain tensors that keep some axes.

    Operands have one rank. Plain tensors lose the axes that are 1 in all of them, which keeps ranks low.
    """

    rank: int
    layout: DataFormat | None
    axes: tuple[int, ...]  # the source's axis for each axis of a value
    batch_axis: int | None

    def axis(self, source_axis: int) -> int:
        return self.axes.index(source_axis)

    def enter(self, x: Operand, beside: Value | None = None) -> Value:
        if not isinstance(x, Tensor):
            draft = current()
            learnt = is_learnt(x) and not (beside and draft.is_picture(beside))
            return draft.add_table(self.arrange(x), self.layout is not None, learnt, beside)
        if self.layout:
            return as_map(x, self.layout)
        return as_plain(x, tuple(x.example_shape[axis] for axis in self.axes))

    def enter_all(self, operands: Sequence[Operand]) -> list[Value]:
        beside = self.enter(next(x for x in operands if isinstance(x, Tensor)))
        return [self.enter(x, beside) for x in operands]

    def arrange(self, constant: Array) -> Array:
        """A constant with the axes of a value."""
        if self.batch_axis is not None and constant.shape[self.batch_axis] > 1:
            copies = np.split(constant, current().batch, self.batch_axis)
            if not all(np.array_equal(copy, copies[0]) for copy in copies):
                raise Unsupported(_MIXES_EXAMPLES)
            constant = copies[0]
        dropped = [axis for axis in range(self.rank) if axis not in self.axes]
        return constant.transpose(*dropped, *self.axes).reshape([constant.shape[axis] for axis in self.axes])

    def leave(self, value: Value) -> Tensor:
        if self.layout:
            return from_map(value, self.layout, self.batch_axis)
        shape = tuple(value.shape[self.axis(axis)] if axis in self.axes else 1 for axis in range(self.rank))
        return wrap(value, shape, self.batch_axis)


def frame_for(
    operands: Sequence[Operand], needs: Collection[int] = (), maps: Collection[DataFormat] = ("NCHW", "NHWC")
) -> Frame:
    """`needs` are the axes that the op works along. `maps` are the layouts in which it can take a map."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    rank = tensors[0].ndim
    batch_axes = {x.batch_axis for x in tensors} - {None}
    if len(batch_axes) > 1 or batch_axes.intersection(needs):
        raise Unsupported(_MIXES_EXAMPLES)
    batch_axis = next(iter(batch_axes), None)
    if batch_axis is not None and any(x.batch_axis is None and x.shape[batch_axis] > 1 for x in tensors):
        raise Unsupported(_MIXES_EXAMPLES)
    lengths = [max(x.example_shape[axis] for x in tensors) for axis in range(rank)]
    for constant in operands:
        if not isinstance(constant, Tensor):
            lengths = [
                old if axis == batch_axis else max(old, constant.shape[axis]) for axis, old in enumerate(lengths)
            ]
    largest_first = sorted(tensors, key=lambda x: -x.size)
    layout = next(filter(None, (x.layout for x in largest_first)), None)
    if layout in maps and lengths[0] == 1 and 0 not in needs:
        return Frame(rank, layout, (1, 2, 3) if layout == "NCHW" else (3, 1, 2), batch_axis)
    axes = tuple(axis for axis, length in enumerate(lengths) if length > 1 or axis in needs)
    return Frame(rank, None, axes or (rank - 1,), batch_axis)
