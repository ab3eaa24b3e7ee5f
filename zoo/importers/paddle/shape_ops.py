"""Paddle's ops that move numbers about, or make constants."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.importers.paddle.arguments import (
    channels_first,
    in_own_layout,
    integers,
    is_channels_last,
    number,
    number_type,
    type_of,
)
from zoo.importers.paddle.dialect import PACK, UNPACK
from zoo.importers.tracing import reductions, shapes
from zoo.importers.tracing.constants import Unsupported, check_size, stored
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.tensor import Operand, from_start

_PAD_MODES: dict[str, shapes.PadMode] = {
    "constant": "constant", "reflect": "reflect", "edge": "edge", "replicate": "edge", "circular": "wrap",
}  # fmt: skip
_LISTS_OF_VALUES = (
    "values",
    "fp32_values",
    "fp64_values",
    "fp16_values",
    "int32_values",
    "int64_values",
    "bool_values",
)


def _reshape(call: Call) -> Operand:
    lengths = integers(call, 1, "shape")
    return shapes.reshape(call.x, [length or call.x.shape[axis] for axis, length in enumerate(lengths)])


def _flatten(call: Call) -> Operand:
    shape = call.x.shape or (1,)
    first, last = (from_start(call.get(attribute), len(shape)) for attribute in ("start_axis", "stop_axis"))
    return shapes.reshape(call.x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def _flatten_to_matrix(call: Call) -> Operand:
    return shapes.reshape(call.x, (math.prod(call.x.shape[: call.get("axis")]), -1))


def _squeeze(call: Call) -> Operand:
    """An axis that is longer than 1 stays."""
    x = call.x
    axes = integers(call, 1, "axis", []) or range(x.ndim)
    return shapes.squeeze(x, [axis for axis in axes if x.ndim and x.shape[axis] == 1])


def _unsqueeze(call: Call) -> Operand:
    """One axis after the other."""
    x = call.x
    for axis in integers(call, 1, "axis"):
        x = shapes.expand_dims(x, [axis])
    return x


def _transpose(call: Call) -> Operand:
    call.ignore("data_format")  # for oneDNN
    return shapes.transpose(call.x, call.get("perm"))


def _concat(call: Call) -> Operand:
    """Before Paddle 2.5, a single number had an axis."""
    return shapes.concatenate([shapes.with_rank(x, 1) for x in call.slot(0)], int(number(call, 1, "axis")))


def _split_evenly(x: Operand, count: int, axis: int) -> list[Operand]:
    limits.check_layers(count)
    return shapes.split(x, [x.shape[axis] // count] * count, axis)


def _split(call: Call) -> list[Operand]:
    x, lengths, axis = call.x, integers(call, 1, "sections", []), int(number(call, 2, "axis"))
    if count := call.get("num", 0):
        return _split_evenly(x, count, axis)
    rest = x.shape[axis] - sum(length for length in lengths if length != -1)
    return shapes.split(x, [rest if length == -1 else length for length in lengths], axis)


def _unstack(call: Call) -> list[Operand]:
    x, axis = call.x, call.get("axis")
    call.choose("num", 0, x.shape[axis])
    return [shapes.squeeze(part, [axis]) for part in _split_evenly(x, x.shape[axis], axis)]


def _slices(x: Operand, axes: Sequence[int], starts: list[int], ends: list[int], steps: list[int]) -> Operand:
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step < 0 and end == -1:
            raise Unsupported("steps backwards to the index -1, which Paddle's versions read in two ways")
        x = shapes.slice_along(x, axis, start, end, step)
    return x


def _slice(call: Call) -> Operand:
    call.ignore("infer_flags")  # which bounds were known when it was saved
    axes = call.get("axes")
    steps = integers(call, 3, "strides", [1] * len(axes))
    y = _slices(call.x, axes, integers(call, 1, "starts"), integers(call, 2, "ends"), steps)
    return shapes.squeeze(y, call.get("decrease_axis", []))


def _set_value(first_bound: int, call: Call) -> Operand:
    """An assignment to a slice: along each axis in turn, the old entries and the new, and then those that count."""
    x, axes = call.x, call.get("axes")
    bounds = [integers(call, first_bound + index, name) for index, name in enumerate(("starts", "ends", "steps"))]
    listed, value = _listed_values(call, type_of(x)), call.optional(1) if first_bound > 1 else None
    call.choose("none_axes", [])
    regions = [x]
    for axis, *bound in zip(axes, *bounds, strict=True):
        regions.append(_slices(regions[-1], [axis], *([number] for number in bound)))
    decreased = [from_start(axis, x.ndim) for axis in call.get("decrease_axes", [])]
    own_shape = call.get("shape", []) or -1
    if not regions[-1].size:
        return x
    shape = [length for axis, length in enumerate(regions[-1].shape) if axis not in decreased]
    new = shapes.broadcast_to(listed.reshape(own_shape) if value is None else value, shape)
    new = shapes.reshape(new, regions[-1].shape)
    for old, axis, start, end, step in reversed(list(zip(regions[:-1], axes, *bounds, strict=True))):
        check_size([old.shape[axis]])
        picks = np.arange(old.shape[axis])
        picks[start:end:step] = len(picks) + np.arange(new.shape[axis])
        new = shapes.take(shapes.concatenate([old, new], axis), picks, axis)
    return new


def _gather(call: Call) -> Operand:
    call.ignore("overwrite")  # of its gradient
    indices = call.constant(1)
    return shapes.take(call.x, indices.ravel() if indices.ndim else indices, int(number(call, 2, "axis", 0)))


def _expand(call: Call) -> Operand:
    return shapes.broadcast_to(call.x, [1 if length == -1 else length for length in integers(call, 1, "shape")])


def _expand_as(call: Call) -> Operand:
    stated, like = call.get("target_shape", []), call.optional(1)
    return shapes.broadcast_to(call.x, stated if like is None else like.shape)


def _tile_as(call: Call) -> Operand:
    return shapes.tile(call.x, [new // old for new, old in zip(call.input(1).shape, call.x.shape, strict=True)])


def _roll(call: Call) -> Operand:
    x = call.x
    for axis, shift in zip(call.get("axis"), integers(call, 1, "shifts"), strict=True):
        check_size([x.shape[axis]])
        x = shapes.take(x, np.roll(np.arange(x.shape[axis]), shift), axis)
    return x


def _flip(call: Call) -> Operand:
    x = call.x
    for axis in call.get("axis"):
        x = shapes.slice_along(x, axis, None, None, -1)
    return x


def _repeat(call: Call) -> Operand:
    x, axis, repeats = call.x, call.get("axis"), call.get("repeats")
    call.choose("output_size", -1, x.shape[axis] * repeats)
    check_size([x.shape[axis], repeats])
    return shapes.take(x, np.arange(x.shape[axis]).repeat(repeats), axis)


def _pairs(paddings: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(paddings[::2], paddings[1::2], strict=True))


def _pad(call: Call) -> Operand:
    return shapes.pad(call.x, _pairs(call.get("paddings")), fill=number(call, 1, "pad_value"))


def _pad_places(is_last_axis_first: bool, call: Call) -> Operand:
    widths = _pairs(integers(call, 1, "paddings"))[:: -1 if is_last_axis_first else 1]
    widths = [(0, 0), *widths, (0, 0)] if is_channels_last(call) else [(0, 0), (0, 0), *widths]
    mode, fill = _PAD_MODES[call.choose("mode", *_PAD_MODES)], call.get("pad_value", 0.0)
    x, depth = call.x, 1 if is_channels_last(call) else 2
    if not len(widths) == x.ndim == 5 or x.shape[depth] > 1 or any(widths[depth]):
        return shapes.pad(x, widths, mode, fill)
    # Paddle pads a map as a volume that is one deep. Without that axis it is a map again.
    del widths[depth]
    return shapes.expand_dims(shapes.pad(shapes.squeeze(x, [depth]), widths, mode, fill), [depth])


def _shuffle_channels(attribute: str, call: Call) -> Operand:
    x = channels_first(call)
    groups = shapes.reshape(x, (x.shape[0], call.get(attribute), -1, *x.shape[2:]))
    return in_own_layout(call, shapes.reshape(shapes.moveaxis(groups, 1, 2), x.shape))


def _pixel_shuffle(call: Call) -> Operand:
    return in_own_layout(call, shapes.depth_to_space(channels_first(call), call.get("upscale_factor"), True))


def _pixel_unshuffle(call: Call) -> Operand:
    return in_own_layout(call, shapes.space_to_depth(channels_first(call), call.get("downscale_factor"), True))


def _mesh_grid(call: Call) -> list[Operand]:
    shape = [x.size for x in call.operands]
    check_size(shape)
    along = [shapes.reshape(x, [-1, *[1] * (len(shape) - 1 - axis)]) for axis, x in enumerate(call.operands)]
    return [shapes.broadcast_to(x, shape) for x in along]


def _filled(call: Call, shape: Sequence[int], place: int, default_type: np.dtype[Any] | None = None) -> Array:
    """Fluid also has the value as text, which is exact and counts first."""
    check_size(shape)
    text, value = call.get("str_value", ""), number(call, place, "value")
    if text and not call.slot(place):
        value = int(text) if text.lstrip("-").isdigit() else float(text)
    return np.full(shape, np.array(value).astype(number_type(call, default_type)))


def _zeros_like(call: Call) -> Array:
    check_size(call.x.shape)
    return np.zeros(call.x.shape, type_of(call.x))


def _full_like_batch(call: Call) -> Array:
    shape = list(call.get("shape"))
    shape[call.get("output_dim_idx")] = call.x.shape[call.get("input_dim_idx")]
    return _filled(call, shape, 1)


def _listed_values(call: Call, default_type: np.dtype[Any]) -> Array:
    """Fluid has an attribute for each type, of which one is not empty."""
    values = [value for attribute in _LISTS_OF_VALUES for value in call.get(attribute, [])]
    return np.array(values).astype(number_type(call, default_type))


def _assign_value(call: Call) -> Array:
    return stored(_listed_values(call, np.dtype(np.float32)).reshape(call.get("shape")), "", learnt=False)


def _range(call: Call) -> Array:
    start, stop, step = (call.constant(place) for place in range(3))
    return shapes.arange(start, stop, step).astype(number_type(call, start.dtype))


def _evenly_spaced(call: Call) -> Array:
    start, stop, count = (call.constant(place).item() for place in range(3))
    call.choose("dtype", "float32", "float64")
    check_size([count])
    return np.linspace(start, stop, int(count), dtype=np.float32)


def _same(call: Call) -> Operand:
    return call.x


def _shape(call: Call) -> Array:
    return np.array(call.x.shape, np.int64)


CONVERTERS: dict[str, Converter] = {
    PACK: lambda call: call.operands,
    UNPACK: lambda call: tuple(call.operands),
    "builtin.slice": lambda call: call.operands[call.get("index")],
    **dict.fromkeys(("assign", "assign_out", "share_data"), _same),
    **dict.fromkeys(("shape", "shape64"), _shape),
    "numel": lambda call: np.array(call.x.size, np.int64),
    "reshape": _reshape,
    "flatten": _flatten,
    "flatten2": _flatten_to_matrix,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": _transpose,
    "concat": _concat,
    "stack": lambda call: shapes.stack(call.operands, call.get("axis")),
    "split": _split,
    "split_with_num": lambda call: _split_evenly(call.x, call.get("num"), int(number(call, 1, "axis"))),
    "unstack": _unstack,
    "unbind": _unstack,
    "slice": _slice,
    "strided_slice": _slice,
    "set_value": partial(_set_value, 1),
    "set_value_with_tensor": partial(_set_value, 2),
    "gather": _gather,
    "gather_nd": lambda call: reductions.gather_nd(call.x, call.constant(1)),
    "index_select": lambda call: shapes.take(call.x, call.constant(1).ravel(), call.get("axis")),
    "expand": _expand,
    "expand_as": _expand_as,
    "tile": lambda call: shapes.tile(call.x, integers(call, 1, "repeat_times")),
    "tile_as": _tile_as,
    "roll": _roll,
    "flip": _flip,
    "repeat_interleave": _repeat,
    "pad": _pad,
    "pad2d": partial(_pad_places, False),
    "pad3d": partial(_pad_places, True),
    "channel_shuffle": partial(_shuffle_channels, "groups"),
    "shuffle_channel": partial(_shuffle_channels, "group"),
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
    "meshgrid": _mesh_grid,
    "full": lambda call: _filled(call, call.get("shape"), 0),
    "full_with_tensor": lambda call: _filled(call, integers(call, 1, "shape"), 0),
    "full_like": lambda call: _filled(call, call.x.shape, 1, type_of(call.x)),
    "full_batch_size_like": _full_like_batch,
    "fill_zeros_like": _zeros_like,
    "full_int_array": lambda call: np.array(call.get("value"), number_type(call)),
    "assign_value": _assign_value,
    "arange": _range,
    "linspace": _evenly_spaced,
}
