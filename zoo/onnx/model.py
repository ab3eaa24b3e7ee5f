"""A ModelSpec and its weights as an ONNX model."""

from onnx import ModelProto, TensorProto, helper

from zoo.backends.export_format import Artifact
from zoo.base.arrays import in_layout
from zoo.base.errors import ZooError
from zoo.graph.graph import INPUT, Node
from zoo.onnx.nodes import Nodes, Value
from zoo.onnx.ops import Site, lower

OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2**31 - 2**24


def build(artifact: Artifact) -> ModelProto:
    spec, weights, nodes = artifact.spec, artifact.weights, Nodes()
    graph = spec.graph
    if sum(array.nbytes for array in weights.values()) > _MAX_BYTES:
        raise ZooError(
            f"{spec.name} is over the 2 GB that one ONNX file holds. Use a framework's own format or engine."
        )

    def apply(node: Node, inputs: list[Value]) -> Value:
        nodes.scope = node.name
        tensors = [weights[name] for name in graph.tensors(node.name).values()]
        return lower(node.op, Site(nodes, graph.input_type(node.name), tensors), *inputs)

    values = artifact.wrap_model(nodes, lambda x: graph.run(x, apply), "NCHW", Value(nodes, INPUT))
    for name, value in zip(artifact.outputs, values, strict=True):
        nodes.add("Identity", value, output=name)
    size = artifact.size or ("height", "width")
    shapes = {INPUT: in_layout(artifact.data_format, spec.in_channels, *size), **artifact.outputs}
    first, *others = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]) for name, shape in shapes.items()
    )
    return helper.make_model(
        helper.make_graph(nodes.nodes, spec.name, [first], others, nodes.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="twinzoo",
    )
