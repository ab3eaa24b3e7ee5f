"""Moving the tensors of paired layers under a Graph's names, each in canonical form."""

import math

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.values import Shape
from zoo.weights.mapping import Row, left_out_rows
from zoo.weights.matching.grouping import Grouping, Layer, Pairs
from zoo.weights.matching.roles import leaf_of
from zoo.weights.namings import Naming


def transfer(
    grouping: Grouping, pairs: Pairs, graph: Graph, *, naming: Naming | None, strict: set[str], from_hwc: bool
) -> tuple[Weights, list[Row]]:
    """The weights, and where every tensor went. A tensor with no partner keeps its name in the source.

    Nothing is made up for the source's layers in `strict`. `from_hwc` says that the source flattens maps in HWC order.
    """
    weights = dict(grouping.strays)
    rows = []
    for layer in _in_graph_order(grouping.layers, pairs, graph):
        if layer.name not in pairs:
            weights |= {source: layer.tensors[role] for role, source in layer.sources.items()}
            continue
        name = pairs[layer.name]
        gain = naming.gains.get(leaf_of(layer.name)) if naming else None
        hwc_parts = _flattened_input(graph, name) if from_hwc else []
        for role in layer.tensors:
            array, note = _convert(layer, role, graph, name, hwc_parts, gain)
            weights[graph.tensor(name, role)] = array
            rows.append(Row(layer.sources[role], graph.tensor(name, role), array.shape, note))
    for source, name in pairs.items():
        if source not in strict:
            _supply_scale(name, weights, rows)
        if f"{name}.weight" in weights and (source not in strict or "bias" not in graph.layers[name]):
            reconcile_bias(graph, name, weights, rows)
    return weights, rows + left_out_rows(grouping.left_out)


def _in_graph_order(layers: list[Layer], pairs: Pairs, graph: Graph) -> list[Layer]:
    """Layers with no partner come last."""
    position = {name: index for index, name in enumerate(graph.layers)}
    return sorted(layers, key=lambda layer: position.get(pairs.get(layer.name, ""), len(position)))


def _convert(
    layer: Layer, role: str, graph: Graph, name: str, hwc_parts: list[Shape], gain: float | None
) -> tuple[Array, str]:
    """One tensor of `layer` as the graph's layer `name` holds it, and a note of what was done to it."""
    array = layer.tensors[role]
    notes = []
    if role == "weight" and name in graph.layers:
        array = _reshape_kernel(array, graph.layers[name]["weight"].shape)
    follows_inputs = role == "weight" or layer.kind == "batch_norm"  # a dense layer's bias follows its outputs
    if hwc_parts and follows_inputs and array.shape[-1] == sum(map(math.prod, hwc_parts)):
        array = _reorder_parts(array, hwc_parts)
        notes.append("inputs reordered from HWC to CHW")
    if gain and role == "weight":
        array = array * array.dtype.type(gain)
        notes.append(f"times {gain}, for the dropout before it")
    return array, "; ".join(notes)


def _reshape_kernel(kernel: Array, wanted: Shape) -> Array:
    """A flat kernel gets its shape, a scale loses its axes, and a conv that spans its input is a dense layer."""
    if kernel.ndim == 1 and kernel.size == math.prod(wanted):
        return kernel.reshape(wanted)
    if kernel.ndim == 2 and wanted == (1, *kernel.shape):  # learnt tokens, stored as an embedding
        return kernel.reshape(wanted)
    if kernel.ndim == 3 and kernel.shape == (*wanted, 1, 1):
        return kernel.reshape(wanted)
    if kernel.ndim == 4:
        # Keras 3 names a depthwise kernel like any other. Where its scope did not give it away, the partner does.
        multiplier, channels, height, width = kernel.shape
        if channels > 1 and wanted == (multiplier * channels, 1, height, width):
            return kernel.swapaxes(0, 1).reshape(wanted)
    if {kernel.ndim, len(wanted)} == {2, 4} and math.prod(kernel.shape[1:]) == math.prod(wanted[1:]):
        return kernel.reshape(len(kernel), *wanted[1:])
    return kernel


def hwc_to_chw(array: Array, channels: int) -> Array:
    """Reorder the last axis, which spans a flattened map."""
    by_pixel = array.reshape(*array.shape[:-1], -1, channels)  # [..., H * W, C]
    return by_pixel.swapaxes(-1, -2).reshape(array.shape)


def _reorder_parts(array: Array, shapes: list[Shape]) -> Array:
    """`hwc_to_chw` for a last axis in which maps and vectors of these shapes lie end to end."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = np.split(array, ends[:-1], axis=-1)
    parts = [hwc_to_chw(part, channels) for part, (channels, *_) in zip(parts, shapes, strict=True)]
    return np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]


def _flattened_input(graph: Graph, name: str) -> list[Shape]:
    """The parts of the vector that a layer reads; none if HWC and CHW order are the same for it."""
    if graph.types[name].kind != "vector":
        return []
    shapes = _parts_of_vector(graph, graph[name].inputs[0])
    has_several_pixels = any(math.prod(size) > 1 for _channels, *size in shapes)
    return shapes if has_several_pixels else []


def _parts_of_vector(graph: Graph, name: str) -> list[Shape]:
    """The shapes of the maps and vectors that lie end to end in this vector."""
    node = graph[name]
    if isinstance(node.op, ops.Flatten):
        return [graph.shapes[node.inputs[0]]]
    if graph.has_kernel(name) or graph.input_type(name).kind != "vector":
        return [graph.shapes[name]]
    # Any other op on vectors keeps each number in its place.
    sources = node.inputs if isinstance(node.op, ops.Concat) else node.inputs[:1]
    return [shape for source in sources for shape in _parts_of_vector(graph, source)]


def _supply_scale(name: str, weights: Weights, rows: list[Row]) -> None:
    scale, variance = f"{name}.weight", f"{name}.running_var"
    if variance in weights and scale not in weights:
        weights[scale] = np.ones_like(weights[variance])
        rows.append(Row(None, scale, weights[scale].shape, "ones: the source has no scale"))


def reconcile_bias(graph: Graph, name: str, weights: Weights, rows: list[Row]) -> None:
    """Where only one side has a bias: zeros for the model's, and the source's goes into the batch norm that follows."""
    bias = f"{name}.bias"
    if bias in graph.params and bias not in weights:
        kernel = weights[f"{name}.weight"]
        weights[bias] = np.zeros(len(kernel), kernel.dtype)  # [out]
        rows.append(Row(None, bias, weights[bias].shape, "zeros: the source has no bias"))
    elif bias in weights and bias not in graph.params:
        _fold_bias(bias, f"{graph.norm_after(name)}.running_mean", weights, rows)


def _fold_bias(bias: str, mean: str, weights: Weights, rows: list[Row]) -> None:
    if mean not in weights or weights[mean].shape != weights[bias].shape:
        return
    weights[mean] = weights[mean] - weights.pop(bias)
    index = next(index for index, row in enumerate(rows) if row.target == bias)
    rows[index] = Row(rows[index].source, mean, rows[index].shape, "a bias, folded into this mean")
