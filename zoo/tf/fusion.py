"""Lowering for the Predictor alone, in NHWC: layers of ours that oneDNN fuses, where it leaves the stock ones apart."""

from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.tf.layers import RowDense
from zoo.tf.ops import Site, Tensor, lower

_UNPADDED = ops.NO_PADDING, "same"


def lower_fused(graph: Graph, node: Node, site: Site, *inputs: Tensor) -> Tensor:
    op, source = node.op, node.inputs[0]
    if source != INPUT and _takes_in_gelu(graph, graph[source]):
        return inputs[0]
    activation = "gelu" if _takes_in_gelu(graph, node) else None
    if isinstance(op, ops.Dense | ops.Conv) and (activation or site.x.kind == "tokens"):
        return RowDense(graph.shapes[node.name][0], activation, op.bias, site.initializer, **site.named())(*inputs)
    return lower(op, site, *inputs)


def _takes_in_gelu(graph: Graph, node: Node) -> bool:
    op, reader = node.op, graph.only_reader(node.name)
    pointwise = isinstance(op, ops.Conv) and max(*op.kernel, *op.stride, op.groups) == 1 and op.padding in _UNPADDED
    return (pointwise or isinstance(op, ops.Dense)) and reader is not None and reader.op == ops.Activation("gelu")
