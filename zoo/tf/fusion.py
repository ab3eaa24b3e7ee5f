"""Lowering for the Predictor alone, in NHWC: layers of ours that oneDNN fuses, where it leaves the stock ones apart."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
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
    return lower(op, site, *inputs)


def _absorbs_gelu(graph: Graph, node: Node) -> bool:
    """Whether the node is a matrix product that only a GELU reads."""
    reader = graph.only_reader(node.name)
    return _is_matrix_product(node.op) and reader is not None and reader.op == ops.Activation("gelu")


def _is_matrix_product(op: ops.Op) -> bool:
    if isinstance(op, ops.Conv):
        return op.kernel == (1, 1) and op.stride == (1, 1) and op.groups == 1 and op.padding in _UNPADDED
    return isinstance(op, ops.Dense)
