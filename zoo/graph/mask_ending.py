"""How a segmenter's output follows from its last map of logits. Exporters end one in many ways."""

import math
from typing import Literal

from attrs import evolve, frozen

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.values import Shape

# "levels" are one channel after a ReLU, which a squared error has trained towards 0 and 1.
Numbers = Literal["logits", "probabilities", "levels", "classes"]

_AXES = "CHW"
_RELU = ops.Activation("relu")
_RESIZES = ops.Upsample | ops.Resample | ops.Stretch
_MOVES = ops.ToTensor | ops.ToMap | ops.Reshape | ops.Flatten | ops.Transpose | ops.Dropout


@frozen
class MaskEnding:
    """`logits` is the last map before a softmax, a sigmoid or an argmax. The other fields describe the output."""

    logits: str
    gives: Numbers
    shape: Shape  # (channels, height, width), however it is laid out
    order: str = _AXES  # of those axes in a plain tensor's memory
    are_apart: bool = False  # whether each channel has passed a sigmoid of its own


def find_mask_ending(graph: Graph) -> MaskEnding | None:
    """None unless the graph has one output, which has numbers for each place of a map that a layer made."""
    if len(graph.outputs) != 1:
        return None
    name = graph.outputs[0]
    nodes: list[Node] = []
    while name != INPUT and _may_end(graph[name].op) and not _is_relu_of_logits(graph, name, nodes):
        nodes.insert(0, graph[name])
        name = graph[name].inputs[0]
    start = graph.types[name]
    if name == INPUT or start.kind != "map":
        return None
    ending: MaskEnding | None = MaskEnding(name, "logits", start.shape)
    for node in nodes:
        ending = ending and _follow(ending, node, graph)
    return ending


def count_classes(graph: Graph, ending: MaskEnding) -> int:
    """One channel is the second of two classes."""
    return max(2, graph.types[ending.logits].channels)


def covers_input(graph: Graph, ending: MaskEnding) -> bool:
    """False where convs without padding have left only the middle of the picture, as in the first U-Net."""
    stride = graph.strides.get(ending.logits)
    height, rows = graph.input_shape[1], graph.shapes[ending.logits][1]
    if stride is None or rows >= height or not any(_loses_margin(node, graph) for node in graph.nodes):
        return True
    return height - rows * stride < 2 * max(stride, 1)


def _loses_margin(node: Node, graph: Graph) -> bool:
    op, source = node.op, node.inputs[0]
    is_padded_before = source != INPUT and isinstance(graph[source].op, ops.Pad | ops.Take)
    return (
        isinstance(op, ops.Conv) and op.span[0] > op.stride[0] and op.padding == ops.NO_PADDING and not is_padded_before
    )


def _may_end(op: ops.Op) -> bool:
    if isinstance(op, ops.Activation):
        return op.function in ("softmax", "sigmoid", "relu")
    if isinstance(op, ops.Reduce):
        return op.function == "argmax"
    return isinstance(op, ops.Softmax | _RESIZES | _MOVES)


def _is_relu_of_logits(graph: Graph, name: str, later: list[Node]) -> bool:
    """Some models take the softmax of a ReLU, whose values are their logits then."""
    if graph[name].op != _RELU:
        return False
    is_read_out = not all(isinstance(node.op, _RESIZES | _MOVES) for node in later)
    return graph.types[name].kind == "map" and (is_read_out or graph.types[name].channels > 1)


def _follow(ending: MaskEnding, node: Node, graph: Graph) -> MaskEnding | None:
    op, output = node.op, graph.types[node.name]
    if isinstance(op, _RESIZES):
        moved: MaskEnding | None = evolve(ending, shape=output.shape)
    elif isinstance(op, _MOVES):
        moved = _move(ending, node, graph)
    else:
        return _read_out(ending, node, graph)
    is_still_logits = moved and moved.gives == "logits" and output.kind == "map"
    return evolve(moved, logits=node.name) if moved and is_still_logits else moved


def _move(ending: MaskEnding, node: Node, graph: Graph) -> MaskEnding | None:
    op = node.op
    if isinstance(op, ops.ToTensor):
        return evolve(ending, order="HWC" if op.channels_last else _AXES)
    if not isinstance(op, ops.Transpose | ops.ToMap):
        return ending
    groups = _name_axes(ending, graph.input_type(node.name).shape)
    if groups is None:
        return None
    if isinstance(op, ops.ToMap):
        axes = (2, 0, 1) if op.channels_last else (0, 1, 2)
        is_same_map = [groups[axis] for axis in axes] == _name_axes(evolve(ending, order=_AXES), ending.shape)
        return evolve(ending, order=_AXES) if is_same_map else None
    order = "".join(groups[axis] for axis in op.axes)
    return evolve(ending, order=order + "".join(letter for letter in _AXES if letter not in order))


def _read_out(ending: MaskEnding, node: Node, graph: Graph) -> MaskEnding | None:
    """An activation, a softmax or an argmax."""
    op, (channels, height, width) = node.op, ending.shape
    if ending.gives == "classes":
        return None
    if op == _RELU:
        return evolve(ending, gives="levels") if channels == 1 and ending.gives == "logits" else None
    if op == ops.Activation("sigmoid"):
        return evolve(ending, gives="probabilities", are_apart=True) if ending.gives == "logits" else None
    axis = op.axis if isinstance(op, ops.Softmax) else op.axes[0] if isinstance(op, ops.Reduce) else 0
    groups = _name_axes(ending, graph.input_type(node.name).shape)
    if groups is None or groups[axis] != "C":
        return None
    if isinstance(op, ops.Reduce):
        return evolve(ending, gives="classes", shape=(1, height, width), are_apart=False)
    return evolve(ending, gives="probabilities")  # or their logarithms, which rank alike


def _name_axes(ending: MaskEnding, shape: Shape) -> list[str] | None:
    """The letters that each axis of this shape holds, without those of length 1. None if it splits one."""
    lengths = dict(zip(_AXES, ending.shape, strict=True))
    letters = [letter for letter in ending.order if lengths[letter] > 1]
    groups = []
    for length in shape:
        group = ""
        while letters and math.prod(map(lengths.__getitem__, group)) < length:
            group += letters.pop(0)
        if math.prod(map(lengths.__getitem__, group)) != length:
            return None
        groups.append(group)
    return groups
