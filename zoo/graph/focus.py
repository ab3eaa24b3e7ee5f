"""A Focus, the stem of YOLOX and YOLOv5, as the one conv that it is. Its strided slices are slow on every engine."""

import numpy as np
from attrs import evolve

from zoo.graph import ops
from zoo.graph.graph import INPUT
from zoo.graph.rewrite import Match, Pattern, Replacement, Rule

_SQUARE = [(0, 0), (0, 1), (1, 0), (1, 1)]


def _find_offsets(match: Match) -> list[tuple[int, int]] | None:
    """For each part of the concat, its row and column in the squares of four pixels. None if they are no such parts."""
    offsets, sources = [], set()
    for name in match["concat"].inputs:
        starts = {}
        for _ in range(2):
            node = None if name == INPUT else match.node(name)
            if node is None or not isinstance(node.op, ops.Slice) or (node.op.stop, node.op.step) != (None, 2):
                return None
            starts[node.op.axis] = node.op.start
            (name,) = node.inputs
        if starts.keys() != {1, 2}:
            return None
        offsets.append((starts[1], starts[2]))
        sources.add(name)
    return offsets if len(sources) == 1 and sorted(offsets) == _SQUARE else None


def _reads_a_focus(match: Match) -> bool:
    conv = match["conv"].op
    assert isinstance(conv, ops.Conv)
    is_plain = conv.stride == conv.dilation == (1, 1) and conv.groups == 1 and conv.padding != "same"
    return is_plain and match["concat"].op == ops.Concat() and _find_offsets(match) is not None


def _conv_on_the_picture(match: Match) -> Replacement:
    conv, offsets = match["conv"], _find_offsets(match)
    assert isinstance(conv.op, ops.Conv) and conv.op.padding != "same" and offsets
    parts = np.split(match.tensors("conv")["weight"], len(offsets), axis=1)
    filters, channels, height, width = parts[0].shape
    kernel = np.empty((filters, channels, 2 * height, 2 * width), parts[0].dtype)
    for (row, column), part in zip(offsets, parts, strict=True):
        kernel[:, :, row::2, column::2] = part
    top, bottom, left, right = (2 * side for side in conv.op.padding)
    op = evolve(conv.op, kernel=(2 * height, 2 * width), stride=(2, 2), padding=(top, bottom, left, right))
    first_slice = match.node(match.node(match["concat"].inputs[0]).inputs[0])
    return Replacement(conv.name, (evolve(conv, op=op, inputs=first_slice.inputs),), {conv.tensor("weight"): kernel})


FOCUS_AS_CONV = Rule(Pattern("conv", ops.Conv, (Pattern("concat", ops.Concat),)), _reads_a_focus, _conv_on_the_picture)
