"""The op of `zoo.graph.winograd`, as ONNX nodes."""

from zoo.graph.winograd.ops import GroupDense
from zoo.onnx.nodes import Value
from zoo.onnx.ops.site import Site, lower


@lower.register
def _group_dense(op: GroupDense, site: Site, x: Value) -> Value:
    """OpenVINO runs the conv with the channels last, so the transposes cost nothing."""
    nodes = site.nodes
    rows, groups, channels = site.x.shape
    x = nodes.transpose(nodes.reshape(x, [1, 1, -1, groups * channels]), [0, 3, 1, 2])
    y = nodes.add("Conv", x, *site.tensors, group=groups)
    return nodes.reshape(nodes.transpose(y, [0, 2, 3, 1]), [-1, rows, groups, op.units])
