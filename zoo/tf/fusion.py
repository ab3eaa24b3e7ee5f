"""Lowering for the Predictor alone, in NHWC: layers of ours that oneDNN fuses, where it leaves the stock ones apart."""

from typing import Any

import keras
import tensorflow as tf

from zoo.base.tensor_ops import FreeShape
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.values import map_type
from zoo.tf import onednn
from zoo.tf.layers import RowDense
from zoo.tf.ops import Site, Tensor, lower

_UNPADDED = ops.NO_PADDING, "same"


def lower_fused(graph: Graph, node: Node, site: Site, *inputs: Tensor) -> Tensor:
    op = node.op
    source = node.inputs[0]
    if source != INPUT and _absorbs_gelu(graph, graph[source]):
        return inputs[0]  # this node is that GELU, which its source has applied
    activation = "gelu" if _absorbs_gelu(graph, node) else None
    if isinstance(op, ops.Dense | ops.Conv) and (activation or site.x.kind in ("tokens", "tensor")):
        units = op.output(site.x).channels
        return site.call(RowDense(units, activation, op.bias, site.initializer, **site.named()), *inputs)
    if isinstance(op, ops.Conv) and _is_slow_as_stock(op, site):
        return site.call(_DirectConv(op, site), *inputs)
    return lower(op, site, *inputs)


def _absorbs_gelu(graph: Graph, node: Node) -> bool:
    """Whether the node is a matrix product that only a GELU reads."""
    reader = graph.only_reader(node.name)
    return _is_matrix_product(node.op) and reader is not None and reader.op == ops.Activation("gelu")


def _is_matrix_product(op: ops.Op) -> bool:
    if isinstance(op, ops.Conv):
        return op.kernel == (1, 1) and op.stride == (1, 1) and op.groups == 1 and op.padding in _UNPADDED
    return isinstance(op, ops.Dense)


def _is_slow_as_stock(op: ops.Conv, site: Site) -> bool:
    """Keras pads in a step of its own, and leaves a grouped conv to XLA."""
    if op.dilation != (1, 1) or op.is_depthwise(site.x):
        return False
    if op.groups > 1:
        return onednn.is_in_use() and site.dtype != "float16"
    return op.padding != ops.NO_PADDING and not op.pads_like_same


class _DirectConv(keras.layers.Conv2D):
    """One op of TensorFlow's, which pads as it reads."""

    def __init__(self, op: ops.Conv, site: Site) -> None:
        options = {"groups": op.groups, "use_bias": op.bias, "kernel_initializer": site.initializer}
        super().__init__(op.filters, op.kernel, op.stride, **options, **site.spatial())
        self._op = op

    def get_config(self) -> dict[str, Any]:
        """Layers that share weights are told apart by it."""
        return {**super().get_config(), "padding": self._op.padding}

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        sides = self._op.padding
        padding = "SAME" if sides == "same" else [(0, 0), sides[:2], sides[2:], (0, 0)]
        return tf.nn.conv2d(inputs, kernel, self.strides, padding)

    def compute_output_shape(self, input_shape: FreeShape) -> FreeShape:
        batch, height, width, channels = input_shape
        if height and width and channels:
            _, height, width = self._op.output(map_type(channels, height, width)).shape
            return batch, height, width, self.filters
        return batch, None, None, self.filters
