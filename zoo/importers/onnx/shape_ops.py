"""ONNX's ops that move numbers about, make constants, or choose a branch."""

import math
from typing import Any

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.importers.tracing import reductions, shapes
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter, Item, Program
from zoo.importers.tracing.tensor import Operand, from_start

_LARGEST_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime takes them for "to the end" in either direction


def _listed(call: Call, attribute: str, place: int) -> Any:
    """Whole numbers that old opsets give as an attribute, and new ones as an input. None if they are left out."""
    return call.get(attribute) if attribute in call.step.attributes else call.integers(place, None)


def _reshape(call: Call) -> Operand:
    x, lengths = call.x, call.integers(1)
    if not call.choose("allowzero", 0, 1):
        lengths = [length or x.shape[axis] for axis, length in enumerate(lengths)]
    return shapes.reshape(x, lengths)


def _flatten(call: Call) -> Operand:
    x, axis = call.x, call.get("axis", 1)
    return shapes.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _slice(call: Call) -> Operand:
    x, starts, stops = call.x, _listed(call, "starts", 1), _listed(call, "ends", 2)
    axes = _listed(call, "axes", 3) or range(len(starts))
    steps = call.integers(4, [1] * len(starts))
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        if step < 0 and stop in _LARGEST_ENDS:
            raise Unsupported("runs backwards to the largest index, on which runtimes disagree")
        if step < 0:  # ONNX moves a start that lies before the axis onto it, and Python does not
            start = max(start, -x.shape[axis])
        x = shapes.slice_along(x, axis, start, stop, step)
    return x


def _split(call: Call) -> tuple[Operand, ...]:
    x, axis = call.x, call.get("axis", 0)
    count = call.choose("num_outputs", len(call.step.outputs))
    lengths = _listed(call, "split", 1) or _parts_of(x.shape[axis], math.ceil(x.shape[axis] / count))
    return tuple(shapes.split(x, lengths, axis))


def _parts_of(length: int, part: int) -> list[int]:
    limits.check_layers(length // part)
    return [min(part, length - start) for start in range(0, length, part)]


def _split_to_sequence(call: Call) -> list[Operand]:
    x, axis, split = call.x, call.get("axis", 0), call.constant(1, None)
    keeps_axis = call.choose("keepdims", 1, 0) or split is not None
    if split is not None and split.ndim:
        return shapes.split(x, split.tolist(), axis)
    parts = shapes.split(x, _parts_of(x.shape[axis], 1 if split is None else int(split)), axis)
    return parts if keeps_axis else [shapes.squeeze(part, [axis]) for part in parts]


def _concat_sequence(call: Call) -> Operand:
    join = shapes.stack if call.choose("new_axis", 0, 1) else shapes.concatenate
    return join(call.operands, call.get("axis"))


def _pad(call: Call) -> Operand:
    x, pads = call.x, _listed(call, "pads", 1)
    fill = call.get("value", 0.0) if call.version < 11 else call.constant(2, np.zeros(()))
    axes = call.integers(3, range(x.ndim))
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis] = (before, after)
    mode = call.choose("mode", "constant", "reflect", "edge", "wrap")
    return shapes.pad(x, widths, mode, np.asarray(fill).item() if np.size(fill) else 0.0)


def _depth_to_space(call: Call) -> Operand:
    return shapes.depth_to_space(call.x, call.get("blocksize"), call.choose("mode", "DCR", "CRD") == "CRD")


def _space_to_depth(call: Call) -> Operand:
    return shapes.space_to_depth(call.x, call.get("blocksize"), call.choose("mode", "DCR", "CRD") == "CRD")


def _gather_nd(call: Call) -> Operand:
    call.choose("batch_dims", 0)
    return reductions.gather_nd(call.x, call.input(1))


def _gather_elements(call: Call) -> Operand:
    x, indices = call.x, call.constant(1)
    places = list(np.indices(indices.shape, sparse=True))
    places[from_start(call.get("axis", 0), x.ndim)] = indices
    return shapes.take(shapes.reshape(x, [-1]), shapes.flat_places(places, x.shape), 0)


def _scatter_nd(call: Call) -> Operand:
    """An assignment to a slice, as in `y[..., :2] = xy`: the rows of both, and then those that count."""
    call.choose("reduction", "none")
    x, indices, updates = call.x, call.constant(1), call.input(2)
    depth = indices.shape[-1]
    indexed, row = x.shape[:depth], x.shape[depth:]
    places = shapes.flat_places(np.moveaxis(indices, -1, 0), indexed).ravel()
    check_size(indexed)
    sources = np.arange(math.prod(indexed))
    sources[places] = len(sources) + np.arange(len(places))
    # Where the same entries of the last indexed axis change everywhere, the pick is one short list.
    if updates.shape == (*indexed[:-1], indices.shape[-2], *row) and indices.ndim > 1:
        columns = indices.reshape(-1, indices.shape[-2], depth)[0, :, -1] % indexed[-1]
        if np.array_equal(places, (np.arange(0, len(sources), indexed[-1])[:, None] + columns).ravel()):
            picks = np.arange(indexed[-1])
            picks[columns] = indexed[-1] + np.arange(len(columns))
            return shapes.take(shapes.concatenate([x, updates], depth - 1), picks, depth - 1)
    rows = shapes.concatenate([shapes.reshape(x, (-1, *row)), shapes.reshape(updates, (-1, *row))], 0)
    return shapes.reshape(shapes.take(rows, sources, 0), x.shape)


def _filled(call: Call) -> Array:
    shape, value = call.integers(0), call.get("value", np.zeros(1, np.float32))
    check_size(shape)
    return np.full(shape, value.item(), value.dtype)


def _range(call: Call) -> Array:
    call.ignore("stash_type")  # the precision in which to count in float16
    start, stop, step = (call.constant(place) for place in range(3))
    return shapes.arange(start, stop, step).astype(start.dtype)


def _cumulative_sum(call: Call) -> Array:
    x, axis = call.constant(0), call.constant(1).item()
    flipped = (axis,) if call.choose("reverse", 0, 1) else ()
    sums = np.flip(np.cumsum(np.flip(x, flipped), axis, x.dtype), flipped)
    return np.asarray(sums - x if call.choose("exclusive", 0, 1) else sums)


def _triangle(call: Call) -> Array:
    keep = np.triu if call.choose("upper", 1, 0) else np.tril
    return np.asarray(keep(call.constant(0), call.constant(1, np.zeros((), int)).item()))


def _non_zero(call: Call) -> Array:
    x = call.constant(0)
    check_size([int(np.count_nonzero(x)), x.ndim])
    return np.array(np.nonzero(x), np.int64)


def _branch(call: Call) -> tuple[Item, ...]:
    """Exporters write one where an op depends on a shape, which we know."""
    call.ignore("then_branch", "else_branch")
    branch: Program = call.get("then_branch" if call.constant(0).item() else "else_branch")
    outer = {name: item for name, item in zip(call.step.inputs, call.items, strict=True) if item is not None}
    values = call.interpreter.run(branch.steps_for(branch.outputs), {**outer, **branch.constants})
    return tuple(values[name] for name in branch.outputs)


CONVERTERS: dict[str, Converter] = {
    "Identity": lambda call: call.x if not isinstance(call.items[0], list) else call.items[0],
    "Shape": lambda call: np.array(call.x.shape[call.get("start", 0) : call.get("end", None)], np.int64),
    "Size": lambda call: np.array(call.x.size, np.int64),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": lambda call: shapes.squeeze(call.x, _listed(call, "axes", 1) or None),
    "Unsqueeze": lambda call: shapes.expand_dims(call.x, _listed(call, "axes", 1)),
    "Transpose": lambda call: shapes.transpose(call.x, call.get("perm", range(call.x.ndim)[::-1])),
    "Concat": lambda call: shapes.concatenate(call.operands, call.get("axis")),
    "Slice": _slice,
    "Split": _split,
    "Gather": lambda call: reductions.gather(call.x, call.input(1), call.get("axis", 0)),
    "GatherND": _gather_nd,
    "GatherElements": _gather_elements,
    "ScatterND": _scatter_nd,
    "Expand": lambda call: shapes.broadcast_to(call.x, call.integers(1)),
    "Tile": lambda call: shapes.tile(call.x, call.integers(1)),
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "SplitToSequence": _split_to_sequence,
    "SequenceConstruct": lambda call: call.operands,
    "SequenceAt": lambda call: call.slot(0)[call.constant(1).item()],
    "ConcatFromSequence": _concat_sequence,
    "ConstantOfShape": _filled,
    "Range": _range,
    "CumSum": _cumulative_sum,
    "Trilu": _triangle,
    "NonZero": _non_zero,
    "If": _branch,
}
