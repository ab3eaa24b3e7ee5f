"""Letting oneDNN keep each kernel in its own layout, without storing the kernel in the graph.

TensorFlow does that only for a graph's constants, and copies each of those a dozen times while it optimizes the graph.
So the kernels are traced as inputs, TensorFlow fuses that small graph, and its oneDNN ops are then named here. Those
ops and the optimizer's entry are not public, which is one reason why TensorFlow's minor version is pinned.
"""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.core.protobuf import device_properties_pb2
from tensorflow.python.grappler import cluster, tf_optimizer
from tensorflow.python.util import _pywrap_util_port

Forward = Callable[[tf.Tensor, list[tf.Tensor]], list[tf.Tensor]]  # from a batch and the kernels to the outputs

_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
_ANY_CPU = {"type": "CPU", "num_cores": 1, "frequency": 1000}  # for estimates of cost, which change nothing here
_ONEDNN_OPS = {
    "Conv2D": "_MklNativeConv2D",
    "_FusedConv2D": "_MklNativeFusedConv2D",
    "DepthwiseConv2dNative": "_MklNativeDepthwiseConv2dNative",
    "_FusedDepthwiseConv2dNative": "_MklNativeFusedDepthwiseConv2dNative",
    "_FusedMatMul": "_MklNativeFusedMatMul",
}
_MOST_DENSE_NUMBERS = 2**23  # of a dense kernel that is worth a second copy
_ONEDNN_TYPES = (tf.float32.as_datatype_enum, tf.bfloat16.as_datatype_enum)


def is_in_use() -> bool:
    return bool(_pywrap_util_port.IsMklEnabled()) and not tf.config.get_visible_devices("GPU")


def trace(forward: Forward, batch: tf.TensorSpec, kernels: list[tf.Tensor]) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    """`forward` as a graph, for kernels that never change."""
    with tf.Graph().as_default() as graph, tf.device(_CPU):
        image, *stand_ins = (tf.compat.v1.placeholder(each.dtype, each.shape) for each in (batch, *kernels))
        outputs = [tf.identity(output).name for output in forward(image, stand_ins)]
    fused = _fuse(graph, outputs)
    _drop_waits_for_inputs(fused)
    by_name = {stand_in.op.name: kernel for stand_in, kernel in zip(stand_ins, kernels, strict=True)}
    huge = {name for name, kernel in by_name.items() if kernel.shape.num_elements() > _MOST_DENSE_NUMBERS}
    for node in fused.node:
        node.device = "/device:CPU:0"  # in a cluster, this process's job is not localhost
        if "MatMul" not in node.op or huge.isdisjoint(node.input):
            _mark_kernel_as_fixed(node)

    def run(x: tf.Tensor) -> list[tf.Tensor]:
        present = {node.name for node in fused.node}
        inputs = {
            name: tf.identity(tensor) for name, tensor in (by_name | {image.op.name: x}).items() if name in present
        }
        return list(tf.graph_util.import_graph_def(fused, inputs, outputs))

    return tf.function(run, autograph=False).get_concrete_function(batch)


def _fuse(graph: tf.Graph, outputs: list[str]) -> tf.compat.v1.GraphDef:
    document = tf.compat.v1.MetaGraphDef(graph_def=graph.as_graph_def())
    document.collection_def["train_op"].node_list.value.extend(outputs)  # where the optimizer looks for them
    settings = tf.compat.v1.ConfigProto()
    settings.graph_options.rewrite_options.min_graph_nodes = -1
    cpu = device_properties_pb2.NamedDevice(name=_CPU, properties=_ANY_CPU)
    return tf_optimizer.OptimizeGraph(settings, document, verbose=False, cluster=cluster.Cluster(devices=[cpu]))


def _drop_waits_for_inputs(graph: tf.compat.v1.GraphDef) -> None:
    """A folded constant may wait for a placeholder. Importing replaces only its readers, so it would run unfed."""
    waits = {f"^{node.name}" for node in graph.node if node.op == "Placeholder"}
    for node in graph.node:
        node.input[:] = [name for name in node.input if name not in waits]


def _mark_kernel_as_fixed(node: tf.compat.v1.NodeDef) -> None:
    """The second input of these ops is always a weight: a product of two values has a batch, and is another op."""
    op = _ONEDNN_OPS.get(node.op, node.op)
    if op in _ONEDNN_OPS.values() and node.attr["T"].type in _ONEDNN_TYPES:
        node.op = op
        node.attr["_kernel"].s = b"MklNameChangeOp"
        node.attr["is_filter_const"].b = True
