"""Telling how a source lays out its kernels."""

from collections import Counter
from collections.abc import Sequence

from zoo.graph.graph import Graph
from zoo.graph.values import Shape
from zoo.weights.checkpoint import PADDLE, Checkpoint, Layout

HWIO_TO_OIHW = (3, 2, 0, 1)


def infer_layout(checkpoint: Checkpoint, override: Layout, graph: Graph | None) -> Layout:
    """What the user says, or else the format, or else the shapes."""
    has_paddle_names = any(name.endswith("._variance") for name in checkpoint.tensors)
    known = PADDLE if has_paddle_names else checkpoint.layout
    shapes = [array.shape for array in checkpoint.tensors.values()]
    model_shapes = Counter(param.shape for param in graph.params.values()) if graph else Counter()

    conv = override.conv or known.conv
    if conv is None:
        conv = "HWIO" if _convs_are_hwio(shapes, model_shapes) else "OIHW"
    dense = override.dense or known.dense
    if dense is None:
        dense = "in_out" if _dense_is_in_out(shapes, model_shapes, if_unclear=conv == "HWIO") else "out_in"
    flatten = override.flatten or known.flatten
    if flatten is None:
        flatten = "HWC" if conv == "HWIO" else "CHW"
    return Layout(conv, dense, flatten)


def _convs_are_hwio(shapes: list[Shape], model_shapes: Counter[Shape]) -> bool:
    kernels = [shape for shape in shapes if len(shape) == 4]
    if gain := _gain_by_transposing(kernels, HWIO_TO_OIHW, model_shapes):
        return gain > 0
    # Over a model, the windows are smaller than the counts of channels.
    as_hwio = sum(height * width for height, width, _, _ in kernels)
    as_oihw = sum(height * width for _, _, height, width in kernels)
    return as_hwio < as_oihw


def _dense_is_in_out(shapes: list[Shape], model_shapes: Counter[Shape], if_unclear: bool) -> bool:
    kernels = [shape for shape in shapes if len(shape) == 2]
    if gain := _gain_by_transposing(kernels, (1, 0), model_shapes):
        return gain > 0
    # A bias is as long as its layer's output.
    bias_lengths = {shape[0] for shape in shapes if len(shape) == 1}
    as_in_out = sum(1 for _, outputs in kernels if outputs in bias_lengths)
    as_out_in = sum(1 for outputs, _ in kernels if outputs in bias_lengths)
    return if_unclear if as_in_out == as_out_in else as_in_out > as_out_in


def _gain_by_transposing(kernels: Sequence[Shape], axes: tuple[int, ...], model_shapes: Counter[Shape]) -> int:
    """How many more kernels fit the model with their axes in this order than as they are."""
    transposed = Counter(tuple(shape[axis] for axis in axes) for shape in kernels)
    return (transposed & model_shapes).total() - (Counter(kernels) & model_shapes).total()
