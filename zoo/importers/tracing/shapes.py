"""Moving numbers about. The functions do what NumPy's of the same name do."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.values import Shape
from zoo.importers.tracing import views
from zoo.importers.tracing.constants import Unsupported, check_rank, check_size
from zoo.importers.tracing.draft import current
from zoo.importers.tracing.tensor import (
    Operand,
    Tensor,
    as_map,
    frame_for,
    from_map,
    from_start,
    reshaped,
    take_along,
    take_channels,
    transposed,
    with_length,
    wrap,
)

PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


def reshape(x: Operand, shape: Iterable[int]) -> Operand:
    """One length may be -1."""
    lengths = tuple(map(int, shape))
    check_rank(len(lengths))
    if not x.size:
        check_size(map(abs, lengths))
    if not isinstance(x, Tensor):
        return x.reshape(lengths)
    known = math.prod(length for length in lengths if length != -1)
    if lengths.count(-1) == 1 and known > 0:
        lengths = with_length(lengths, lengths.index(-1), x.size // known)
    if math.prod(lengths) != x.size or min(lengths, default=1) < 1:
        raise Unsupported(f"cannot give shape {x.shape} the shape {lengths}")
    return reshaped(x, lengths)


def transpose(x: Operand, axes: Iterable[int]) -> Operand:
    order = [from_start(axis, x.ndim) for axis in axes]
    if sorted(order) != list(range(x.ndim)):
        raise Unsupported(f"cannot put the axes of shape {x.shape} in the order {order}")
    return transposed(x, order) if isinstance(x, Tensor) else x.transpose(order)


def moveaxis(x: Operand, source: int, target: int) -> Operand:
    axes = list(range(x.ndim))
    axes.insert(from_start(target, x.ndim), axes.pop(from_start(source, x.ndim)))
    return transpose(x, axes)


def squeeze(x: Operand, axes: Iterable[int] | None = None) -> Operand:
    if axes is None:
        return reshape(x, [length for length in x.shape if length != 1])
    dropped = {from_start(axis, x.ndim) for axis in axes}
    return reshape(x, [length for axis, length in enumerate(x.shape) if axis not in dropped])


def expand_dims(x: Operand, axes: Sequence[int]) -> Operand:
    lengths = list(x.shape)
    for axis in sorted(from_start(axis, x.ndim + len(axes)) for axis in axes):
        lengths.insert(axis, 1)
    return reshape(x, lengths)


def with_rank(x: Operand, rank: int) -> Operand:
    """With leading axes of length 1, as broadcasting adds them."""
    return reshape(x, (1,) * (rank - x.ndim) + x.shape)


def slice_along(x: Operand, axis: int, start: int | None, stop: int | None, step: int = 1) -> Operand:
    axis = from_start(axis, x.ndim)
    cut = slice(start, stop, step)
    if not isinstance(x, Tensor):
        return x[(slice(None),) * axis + (cut,)]
    kept = range(x.shape[axis])[cut]
    if len(kept) == x.shape[axis] and step > 0:
        return x
    if not kept:
        return np.zeros(with_length(x.shape, axis, 0), np.float32)
    frame = frame_for([x], [axis])
    if frame.layout and frame.axis(axis) > 0 and step > 0 and stop is not None and stop < 0:
        # Counted from the end, it fits a map of any size.
        return frame.leave(current().add(ops.Slice(frame.axis(axis), kept.start, int(stop), int(step)), frame.enter(x)))
    check_size([len(kept)])
    return take(x, np.arange(kept.start, kept.stop, kept.step), axis)


def split(x: Operand, lengths: Sequence[int], axis: int) -> list[Operand]:
    if sum(lengths) != x.shape[from_start(axis, x.ndim)] or min(lengths, default=-1) < 0:
        raise Unsupported(f"cannot split axis {axis} of shape {x.shape} into {list(lengths)[:20]}")
    limits.check_layers(len(lengths))
    ends = np.cumsum(lengths).tolist()
    return [slice_along(x, axis, end - length, end) for length, end in zip(lengths, ends, strict=True)]


def take(x: Operand, indices: Operand, axis: int) -> Operand:
    if isinstance(indices, Tensor):
        raise Unsupported("picks entries by indices that depend on the picture")
    axis = from_start(axis, x.ndim)
    length = x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    flat = np.asarray(indices, np.int64).ravel()
    if flat.size and not -length <= flat.min() <= flat.max() < length:
        raise Unsupported(f"picks entries beyond axis {axis} of shape {x.shape}")
    if not isinstance(x, Tensor):
        check_size(shape)
        return x.take(flat, axis).reshape(shape)
    if not flat.size:
        return np.zeros(shape, np.float32)
    return reshape(_take(x, flat % length, x.check_axis(axis)), shape)


def _take(x: Tensor, indices: Array, axis: int) -> Tensor:
    if len(indices) == x.shape[axis] and np.array_equal(indices, np.arange(len(indices))):
        return x
    if (channels := _whole_channels(x, axis)) is not None:
        value = take_channels(x.value, channels.take(indices, axis).ravel())
        return wrap(value, with_length(x.example_shape, axis, len(indices)), x.batch_axis)
    frame = frame_for([x], [axis])
    return frame.leave(take_along(frame.enter(x), frame.axis(axis), indices))


def _whole_channels(x: Tensor, axis: int) -> Array | None:
    """The channels of a map under the axes up to this one and one more, if each entry along it is whole channels.

    That is how ShuffleNet splits a map that it has reshaped.
    """
    if x.value.kind != "map" or x.layout:
        return None
    order = views.channel_order(x.view, x.value.shape)
    leading = x.example_shape[: axis + 1]
    if order is None or len(order) % math.prod(leading):
        return None
    return order.reshape(*leading, -1)


def flat_places(indices: Iterable[Array], shape: Shape) -> Array:
    """As `ravel_multi_index`, but a negative index counts from the end."""
    from_zero = [np.where(index < 0, index + length, index) for index, length in zip(indices, shape, strict=True)]
    return np.asarray(np.ravel_multi_index(from_zero, shape))


def arange(start: Array, stop: Array, step: Array) -> Array:
    """In 64 bits."""
    count = max(math.ceil((stop.item() - start.item()) / step.item()), 0)
    check_size([count])
    return np.asarray(start.item() + np.arange(count) * step.item())


def concatenate(operands: Sequence[Operand], axis: int) -> Operand:
    parts = [x for x in operands if x.size] or list(operands[:1])
    axis = from_start(axis, parts[0].ndim)
    if len({with_length(x.shape, axis, 0) for x in parts}) > 1 or len({x.ndim for x in parts}) > 1:
        raise Unsupported(f"cannot join the shapes {[x.shape for x in parts[:6]]} along axis {axis}")
    if len(parts) == 1:
        return parts[0]
    constants = [x for x in parts if not isinstance(x, Tensor)]
    if len(constants) == len(parts):
        check_size([sum(x.size for x in parts)])
        return np.concatenate(constants, axis).view(type(constants[0]))
    frame = frame_for(parts, [axis])
    return frame.leave(current().add(ops.Concat(frame.axis(axis)), *frame.enter_all(parts)))


def stack(operands: Sequence[Operand], axis: int) -> Operand:
    return concatenate([expand_dims(x, [axis]) for x in operands], axis)


def broadcast_to(x: Operand, shape: Iterable[int]) -> Operand:
    """To the shape that both broadcast to."""
    lengths = tuple(map(int, shape))
    check_rank(len(lengths))
    target: Shape = np.broadcast_shapes(x.shape, lengths)
    x = with_rank(x, len(target))
    return tile(x, [new // old if old else 1 for new, old in zip(target, x.shape, strict=True)])


def tile(x: Operand, repeats: Sequence[int]) -> Operand:
    x = with_rank(x, len(repeats))
    if isinstance(x, Tensor) and x.value.kind == "vector" and x.example_shape == (1, x.value.channels, 1, 1):
        x = from_map(as_map(x), "NCHW", x.batch_axis)  # a gate that is spread over a map
    if not isinstance(x, Tensor) and any(count != 1 for count in repeats):
        check_size([x.size, *repeats])
    for axis, count in enumerate(repeats, x.ndim - len(repeats)):
        if count != 1:
            check_size([x.shape[axis], count])
            x = take(x, np.tile(np.arange(x.shape[axis]), count), axis)
    return x


def pad(x: Operand, widths: Sequence[Sequence[int]], mode: PadMode = "constant", fill: float = 0.0) -> Operand:
    """`widths` has (before, after) for each axis. A negative one crops."""
    if len(widths) != x.ndim:
        raise Unsupported(f"has padding for {len(widths)} axes, and an input of shape {x.shape}")
    for axis, (before, after) in enumerate(widths):
        if min(before, 0) + min(after, 0) < -x.shape[axis]:
            raise Unsupported(f"crops more than axis {axis} of shape {x.shape} has")
        x = slice_along(x, axis, max(-before, 0), min(after, 0) or None)
    added = [(max(int(before), 0), max(int(after), 0)) for before, after in widths]
    padded_axes = [axis for axis, pair in enumerate(added) if any(pair)]
    if padded_axes and isinstance(x, Tensor) and mode == "constant" and fill == 0:
        frame = frame_for([x], padded_axes)
        if frame.layout:
            channels, rows, columns = (added[axis] for axis in frame.axes)
            return frame.leave(current().add(ops.Pad((*rows, *columns), channels), frame.enter(x)))
    for axis in padded_axes:
        x = _pad_axis(x, axis, added[axis], mode, fill)
    return x


def _pad_axis(x: Operand, axis: int, widths: tuple[int, int], mode: PadMode, fill: float) -> Operand:
    if mode != "constant":
        check_size([x.shape[axis] + sum(widths)])
        return take(x, np.pad(np.arange(x.shape[axis]), widths, mode), axis)
    check_size(with_length(x.shape, axis, sum(widths)))
    dtype = np.float32 if isinstance(x, Tensor) else x.dtype
    before, after = (np.full(with_length(x.shape, axis, width), fill, dtype) for width in widths)
    return concatenate([before, x, after], axis)


def depth_to_space(x: Operand, block: int, channels_outermost: bool) -> Operand:
    """In NCHW. PyTorch's and Paddle's pixel shuffle has the channels outermost, and TensorFlow's the block."""
    batch, _, height, width = x.shape
    if channels_outermost:
        blocks = transpose(reshape(x, (batch, -1, block, block, height, width)), (0, 1, 4, 2, 5, 3))
    else:
        blocks = transpose(reshape(x, (batch, block, block, -1, height, width)), (0, 3, 4, 1, 5, 2))
    return reshape(blocks, (batch, -1, height * block, width * block))


def space_to_depth(x: Operand, block: int, channels_outermost: bool) -> Operand:
    """The reverse of `depth_to_space`."""
    batch, channels, height, width = x.shape
    blocks = reshape(x, (batch, channels, height // block, block, width // block, block))
    blocks = transpose(blocks, (0, 1, 3, 5, 2, 4) if channels_outermost else (0, 3, 5, 1, 2, 4))
    return reshape(blocks, (batch, -1, height // block, width // block))
