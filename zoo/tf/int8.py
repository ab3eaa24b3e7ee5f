"""An int8 graph as TensorFlow's fake-quantization ops, from which LiteRT's converter makes int8 kernels."""

import copy
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from attrs import evolve
from tensorflow.lite.python import schema_py_generated as schema

from zoo.backends.export_format import Artifact
from zoo.base.arrays import PARITY, Array, Weights, difference
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.int8 import TOP_CODE, Grid, Rounding, decode_kernel
from zoo.tf.model import variables

_FILTER_AXES = {
    schema.BuiltinOperator.CONV_2D: 0,
    schema.BuiltinOperator.DEPTHWISE_CONV_2D: 3,
}
_DEQUANTIZE_BY_CHANNEL = (schema.BuiltinOperator.DEQUANTIZE, 5)  # the operator, and its version
_NO_BUFFER = 0
_ROUNDED, _FENCE = ".int8_rounded", ".int8_fence"


def with_markers(artifact: Artifact) -> Artifact:
    """With float weights, and layers that do nothing yet: one after each rounded value, which has its grid, and fences.

    The converter hands a grid on through ops such as a concat or a pool, in both directions, and so would clip values
    that it does not fit. A fence stands between a rounded value and such an op.
    """
    graph, rounding = artifact.spec.graph, artifact.rounding
    assert rounding is not None
    nodes: list[Node] = []
    rounded: dict[str, str] = {}  # the marker of each value

    def mark(source: str, suffix: str) -> str:
        nodes.append(Node(graph.unused_name(f"marker{len(nodes)}") + suffix, ops.Dropout(0.0), (source,)))
        return nodes[-1].name

    def read(name: str, is_fenced: bool) -> str:
        if name not in rounded:
            return name
        return mark(rounded[name], _FENCE) if is_fenced else rounded[name]

    if INPUT in rounding.grids:
        rounded[INPUT] = mark(INPUT, _ROUNDED)
    for node in graph.nodes:
        is_fenced = _needs_fences(node, rounding)
        inputs = tuple(read(name, is_fenced) for name in node.inputs)
        nodes.append(evolve(node, op=_keeping_shape(node, artifact.weights), inputs=inputs))
        if node.name in rounding.grids:
            rounded[node.name] = mark(mark(node.name, _FENCE) if is_fenced else node.name, _ROUNDED)
    outputs = tuple(rounded.get(name, name) for name in graph.outputs)
    spec = evolve(artifact.spec, graph=evolve(graph, nodes=tuple(nodes), outputs=outputs))
    grids = {rounded[name]: grid for name, grid in rounding.grids.items()}
    weights = rounding.float_weights(graph, artifact.weights)
    return evolve(artifact, spec=spec, weights=weights, rounding=evolve(rounding, grids=grids))


def _keeping_shape(node: Node, weights: Weights) -> ops.Op:
    """The Keras layer of a Scale forgets a map's size, which a flatten after it needs."""
    if isinstance(node.op, ops.Scale):
        return ops.Rescale(tuple(weights[node.tensor("weight")].tolist()))
    return node.op


def _needs_fences(node: Node, rounding: Rounding) -> bool:
    if isinstance(node.op, ops.MaxPool | ops.Pad | ops.Concat):
        return not rounding.grids.keys() >= {node.name, *node.inputs}
    return not isinstance(node.op, ops.Conv | ops.Dense | ops.Add | ops.Scale | ops.Activation)


def make_round(model: keras.Model, graph: Graph, rounding: Rounding) -> None:
    """Change the calls of a model that was built from `with_markers`."""
    by_name = variables(model, graph)
    for layer in model.layers:
        if layer.name in rounding.grids:
            layer.call = partial(_round_value, grid=rounding.grids[layer.name])
        elif layer.name.endswith(_FENCE):
            layer.call = _fence
        elif isinstance(layer, keras.layers.Dense) and layer.name in rounding.steps:
            layer.call = partial(_dense_as_conv, layer, rounding.steps[layer.name])
        elif layer.name in rounding.steps:
            kernel = by_name[graph.tensor(layer.name, "weight")]
            layer.call = partial(_conv_with_codes, layer.call, kernel, rounding.steps[layer.name])


def _fence(x: tf.Tensor, training: bool = False) -> tf.Tensor:
    """A product hands on no grid. One by exactly 1 would be removed."""
    return x * (1 + float(np.finfo(np.float32).eps))


def _round_value(x: tf.Tensor, grid: Grid, training: bool = False) -> tf.Tensor:
    return tf.quantization.fake_quant_with_min_max_args(x, grid.low, grid.high)


def _round_kernel(kernel: tf.Tensor, steps: Array) -> tf.Tensor:
    """The op wants the filters along the last axis, where a depthwise kernel has them along two."""
    reach = np.float32(TOP_CODE) * steps
    by_filter = tf.reshape(kernel, (*kernel.shape[:-2], -1, len(steps)))
    rounded = tf.quantization.fake_quant_with_min_max_vars_per_channel(by_filter, -reach, reach, narrow_range=True)
    return tf.reshape(rounded, kernel.shape)


def _conv_with_codes(call: Any, kernel: keras.Variable, steps: Array, x: tf.Tensor, **options: Any) -> tf.Tensor:
    with keras.StatelessScope([(kernel, _round_kernel(kernel, steps))]):
        return call(x, **options)


def _dense_as_conv(layer: keras.layers.Dense, steps: Array, x: tf.Tensor, training: bool = False) -> tf.Tensor:
    """The converter fails at a product whose kernel has a step for each filter."""
    channels = x.shape[-1]
    kernel = _round_kernel(tf.reshape(layer.kernel, (1, 1, channels, layer.units)), steps)
    y = tf.nn.conv2d(tf.reshape(x, (1, -1, 1, channels)), kernel, 1, "VALID")
    y = tf.reshape(tf.nn.bias_add(y, layer.bias), tf.concat([tf.shape(x)[:-1], [layer.units]], 0))
    y.set_shape((*x.shape[:-1], layer.units))
    return y


def restore_codes(model: Any, artifact: Artifact) -> None:
    """Where a layer's output is not rounded, the converter stores its kernel in float32, at four times the size.

    In this flatbuffer object, put the codes back, with a DEQUANTIZE that the runtime does once. A kernel that the
    converter has changed, as by folding a product into it, stays as it is.
    """
    graph, rounding = artifact.spec.graph, artifact.rounding
    assert rounding is not None
    kernels = [(artifact.weights[graph.tensor(name, "weight")], steps) for name, steps in rounding.steps.items()]
    subgraph = model.subgraphs[model.signatureDefs[0].subgraphIndex]
    operators = []
    for operator in subgraph.operators:
        filter_axis = _FILTER_AXES.get(model.operatorCodes[operator.opcodeIndex].builtinCode)
        if filter_axis is not None:
            index = operator.inputs[1]
            if found := _find_codes(model, subgraph.tensors[index], filter_axis, kernels):
                operators.append(_store_codes(model, subgraph, index, *found, filter_axis))
        operators.append(operator)
    subgraph.operators = operators


def _find_codes(
    model: Any, tensor: Any, filter_axis: int, kernels: list[tuple[Array, Array]]
) -> tuple[Array, Array] | None:
    """The codes and steps of the kernel that this float tensor holds, as (filters, height, width, channels)."""
    content = model.buffers[tensor.buffer].data
    if tensor.type != schema.TensorType.FLOAT32 or content is None:
        return None
    stored = np.frombuffer(content, np.float32).reshape(tensor.shape).swapaxes(0, filter_axis)
    for canonical, steps in kernels:
        codes = np.moveaxis(canonical if canonical.ndim == 4 else canonical[..., None, None], 1, -1)
        if codes.shape == stored.shape and difference(stored, decode_kernel(codes, steps)) <= PARITY:
            return codes, steps
    return None


def _store_codes(model: Any, subgraph: Any, index: int, codes: Array, steps: Array, filter_axis: int) -> Any:
    """The tensor of this index becomes the output of the operator that is returned."""
    decoded, stored = subgraph.tensors[index], copy.copy(subgraph.tensors[index])
    stored.name, stored.type, stored.buffer = decoded.name + b"/codes", schema.TensorType.INT8, len(model.buffers)
    stored.quantization = schema.QuantizationParametersT()
    stored.quantization.scale, stored.quantization.zeroPoint = steps, np.zeros(len(steps), np.int64)
    stored.quantization.quantizedDimension = filter_axis
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.ascontiguousarray(codes.swapaxes(0, filter_axis)).view(np.uint8).ravel()
    subgraph.tensors.append(stored)
    old_buffer, decoded.buffer = decoded.buffer, _NO_BUFFER
    if not any(tensor.buffer == old_buffer for each in model.subgraphs for tensor in each.tensors):
        model.buffers[old_buffer].data = None
    operator = schema.OperatorT()
    operator.opcodeIndex = _find_dequantize(model)
    operator.inputs, operator.outputs = [len(subgraph.tensors) - 1], [index]
    return operator


def _find_dequantize(model: Any) -> int:
    """Its index among the model's kinds of operator, to which it is added if need be."""
    kinds = [(each.builtinCode, each.version) for each in model.operatorCodes]
    if _DEQUANTIZE_BY_CHANNEL in kinds:
        return kinds.index(_DEQUANTIZE_BY_CHANNEL)
    kind = schema.OperatorCodeT()
    kind.builtinCode, kind.version = _DEQUANTIZE_BY_CHANNEL
    kind.deprecatedBuiltinCode = kind.builtinCode
    model.operatorCodes.append(kind)
    return len(kinds)
