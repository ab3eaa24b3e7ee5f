"""Small ONNX files, and comparing what we make of them with ONNX Runtime."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.graph import reference
from tests.old_packages import HAS_OLD_RUNTIME
from zoo.importers.onnx.files import FORMAT

NEWEST_OPSET = 23 if HAS_OLD_RUNTIME else 28  # that ONNX Runtime takes
_OTHER_DOMAINS = ("com.microsoft", "ai.onnx.ml", "local")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def positive(*shape):
    return np.asarray(np.abs(normal(*shape, seed=1)) + np.float32(0.5))


class Net:
    """`net.Relu(x)` adds a node and gives its output's name. Arrays, numbers and lists become initializers."""

    def __init__(self, shape=(1, 3, 6, 8), opset=13, input_type=TensorProto.FLOAT):
        self.opset = opset
        self.inputs = [helper.make_tensor_value_info("x", input_type, shape)]
        self.nodes = []
        self.initializers = []
        self.functions = []

    def __getattr__(self, op):
        return lambda *inputs, **attributes: self.add(op, *inputs, **attributes)

    def add(self, op, *inputs, outputs=1, **attributes):
        domain, _, op = op.rpartition(".")
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, list(map(self.name, inputs)), names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def model(self, *outputs):
        outputs = outputs or self.nodes[-1].output
        graph = helper.make_graph(
            self.nodes, "net", self.inputs, list(map(helper.make_empty_tensor_value_info, outputs)), self.initializers
        )
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(name, 1) for name in _OTHER_DOMAINS)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=self.functions)

    def save(self, folder, *outputs):
        path = folder / "net.onnx"
        path.write_bytes(self.model(*outputs).SerializeToString())
        return path


def lift(path):
    return FORMAT.read(path).foreign.lift()


def assert_agrees(path, count=2):
    """The lifted graph, run from the ops' definitions, against the file in ONNX Runtime."""
    lifted = lift(path)
    graph = lifted.spec.graph
    batch = normal(count, *graph.input_shape, seed=2)
    with np.errstate(over="ignore"):
        ours = reference.run(graph, lifted.weights, batch)
    assert_close(ours, lifted.original.run(batch, graph.outputs), lifted.original.tolerance)
    return lifted


def assert_close(ours, theirs, tolerance=1e-4):
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max() + 1e-6
