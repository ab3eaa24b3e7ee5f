"""A ModelSpec and its weights as an ONNX model."""

from collections.abc import Sequence
from functools import partial

from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from zoo.backends.export_format import PIXELS, Artifact
from zoo.backends.final_boxes import WHOLE_OUTPUTS, choose_boxes
from zoo.base.arrays import Weights, in_layout
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.graph.int8 import Rounding
from zoo.onnx.box_ops import BoxNodes
from zoo.onnx.int8 import lower_int8, round_value
from zoo.onnx.nodes import Nodes, Value
from zoo.onnx.ops import Site, lower

OPSET = 17
_IR_VERSION = 8
_MAX_BYTES = 2**31 - 2**24


def build(artifact: Artifact, outside: Weights | None = None) -> ModelProto:
    """If `outside` is given, large float32 constants are put there, and the model takes them as further inputs."""
    spec = artifact.spec
    weights = artifact.weights
    graph = spec.graph
    if outside is None and sum(array.nbytes for array in weights.values()) > _MAX_BYTES:
        raise ZooError(
            f"{spec.name} is over the 2 GB that one ONNX file holds. Use a framework's own format or engine."
        )
    nodes = BoxNodes(outside)

    outputs_of = partial(_lower_graph, graph, weights, artifact.rounding or Rounding({}, {}), nodes)
    takes_pixels = artifact.input_dtype == PIXELS
    x = Value(nodes, INPUT)
    values = artifact.wrap_model(nodes, outputs_of, "NCHW", nodes.as_float(x) if takes_pixels else x)
    if artifact.box_choice:
        nodes.scope = "nms"
        corners, scores = values
        values = choose_boxes(nodes, corners, scores, artifact.box_choice)
    for name, value in zip(artifact.outputs, values, strict=True):
        nodes.add("Identity", value, output=name)
    size = artifact.size or ("height", "width")
    input_type = TensorProto.UINT8 if takes_pixels else TensorProto.FLOAT
    image = _declare_tensor(INPUT, input_type, in_layout(artifact.data_format, spec.in_channels, *size))
    types = dict.fromkeys(WHOLE_OUTPUTS if artifact.box_choice else (), TensorProto.INT32)
    outputs = [
        _declare_tensor(name, types.get(name, TensorProto.FLOAT), shape) for name, shape in artifact.outputs.items()
    ]
    stand_ins = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in (outside or {}).items()
    ]
    return make_model(nodes, spec.name, [image, *stand_ins], outputs)


def make_model(nodes: Nodes, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> ModelProto:
    return helper.make_model(
        helper.make_graph(nodes.nodes, name, inputs, outputs, nodes.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="twinzoo",
    )


def _lower_graph(graph: Graph, weights: Weights, rounding: Rounding, nodes: Nodes, image: Value) -> list[Value]:
    """What depends on tables alone stays a batch of one for as long as broadcasting serves, so engines can fold it."""
    unbatched: set[str] = set()

    def batched(name: str, value: Value) -> Value:
        return nodes.repeat_for_batch(value, 1 + len(graph.shapes[name]), image) if name in unbatched else value

    def rounded(name: str, value: Value) -> Value:
        return round_value(nodes, value, rounding.grids[name]) if name in rounding.grids else value

    def apply(node: Node, inputs: list[Value]) -> Value:
        nodes.scope = node.name
        if isinstance(node.op, ops.Table) or unbatched.issuperset(node.inputs):
            unbatched.add(node.name)
        elif not isinstance(node.op, ops.Elementwise | ops.MatMul):
            inputs = list(map(batched, node.inputs, inputs))
        tensors = [weights[name] for name in graph.tensors(node.name).values()]
        site = Site(nodes, graph.input_type(node.name), tensors)
        if node.name in rounding.steps:
            value = lower_int8(node.op, site, inputs[0], rounding.grids[node.inputs[0]], rounding.steps[node.name])
        else:
            value = lower(node.op, site, *inputs)
        return rounded(node.name, value)

    return list(map(batched, graph.outputs, graph.run(rounded(INPUT, image), apply)))


def _declare_tensor(name: str, element_type: int, example_shape: Sequence[int | str | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, ["batch", *example_shape])
