"""One layer of a Graph at a time in ONNX Runtime, for work that looks at every value, or changes some on the way."""

from collections.abc import Callable

import onnxruntime
from onnx import TensorProto, helper

from zoo.base.arrays import Array, Weights
from zoo.graph.graph import Graph, Node
from zoo.onnx.model import make_model
from zoo.onnx.nodes import Nodes, Value
from zoo.onnx.ops import Site, lower

_ERRORS_ONLY = 3
_OUTPUT = "output"


def open_layer(graph: Graph, weights: Weights, node: Node) -> Callable[[list[Array]], Array]:
    """From a node's inputs for one picture, in NCHW, to its value. It takes one core, and threads may share it."""
    nodes = Nodes()
    names = [f"input{index}" for index in range(len(node.inputs))]
    tensors = [weights[name] for name in graph.tensors(node.name).values()]
    value = lower(node.op, Site(nodes, graph.input_type(node.name), tensors), *(Value(nodes, name) for name in names))
    nodes.add("Identity", value, output=_OUTPUT)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *[None] * len(graph.shapes[source])])
        for name, source in zip(names, node.inputs, strict=True)
    ]
    model = make_model(nodes, node.name, inputs, [helper.make_tensor_value_info(_OUTPUT, TensorProto.FLOAT, None)])
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # or each layer would keep room for its largest values
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(values: list[Array]) -> Array:
        output: Array = session.run(None, dict(zip(names, values, strict=True)))[0]
        return output

    return run
