"""The task of a model whose file stores no loss, from how it ends."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import zoo

PICTURE = np.full((8, 8, 3), 9, np.uint8)
DENSE = np.random.default_rng(1).normal(size=(5, 5)).astype(np.float32)
FLATTEN = ("Flatten", None, {})
SOFTMAX = ("Softmax", None, {"axis": 1})


def write(path, ending):
    """A conv and a global pool, and then these ops: each with its constant and its attributes."""
    kernel = np.random.default_rng(0).normal(0, 0.02, (5, 3, 3, 3)).astype(np.float32)
    constants = [numpy_helper.from_array(kernel, "w")]
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("GlobalAveragePool", ["c"], ["t0"])]
    for index, (op, constant, attributes) in enumerate(ending):
        inputs = [f"t{index}"]
        if constant is not None:
            constants.append(numpy_helper.from_array(np.array(constant), f"k{index}"))
            inputs.append(f"k{index}")
        nodes.append(helper.make_node(op, inputs, [f"t{index + 1}"], **attributes))
    image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 8, 8])
    graph = helper.make_graph(nodes, "g", [image], [onnx.ValueInfoProto(name=f"t{len(ending)}")], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


@pytest.mark.parametrize(
    ("ending", "task", "has_doubt"),
    [
        ([], "Classification", False),
        ([SOFTMAX], "Classification", False),
        ([FLATTEN, ("LogSoftmax", None, {})], "Classification", False),
        ([FLATTEN, SOFTMAX, ("Log", None, {})], "Classification", False),
        ([FLATTEN, ("Sigmoid", None, {})], "Classification", True),
        ([FLATTEN, ("MatMul", DENSE, {}), ("Tanh", None, {})], "Regression", True),
        ([FLATTEN, SOFTMAX, ("Mul", np.float32(100), {})], "Regression", True),
        ([FLATTEN, ("ArgMax", None, {"axis": 1})], "Embedding", False),
    ],
)
def test_the_ending_tells_the_task(tmp_path, ending, task, has_doubt):
    record = zoo.describe(write(tmp_path / "m.onnx", ending)).task
    doubt = getattr(record, "doubt", "")
    assert (type(record).__name__, bool(doubt), "loss" in doubt) == (task, has_doubt, False)


@pytest.mark.parametrize("shape", [[1, 5, 1, 1], [1, 1, 1, 5], [1, 5, 1]])
@pytest.mark.parametrize("link", [[], [SOFTMAX]], ids=["logits", "softmax"])
def test_scores_among_axes_of_length_1_can_be_named_classification(tmp_path, shape, link):
    reference = onnxruntime.InferenceSession(write(tmp_path / "plain.onnx", [FLATTEN, SOFTMAX]))
    (expected,) = reference.run(None, {"x": np.full((1, 3, 8, 8), 9, np.float32)})[0]
    path = write(tmp_path / "m.onnx", [FLATTEN, *link, ("Reshape", shape, {})])
    (result,) = zoo.Predictor(path, backend="paddle", task="classification").predict(PICTURE)
    assert {each.index: each.score for each in result.predictions} == pytest.approx(dict(enumerate(expected)), abs=1e-5)


def test_an_argmax_is_not_read_as_a_score(tmp_path):
    path = write(tmp_path / "m.onnx", [FLATTEN, ("ArgMax", None, {"axis": 1})])
    with pytest.raises(zoo.ZooError, match="needs the scores before it"):
        zoo.describe(path, task="classification")
    assert zoo.describe(path, task="classification", outputs="t1").num_classes == 5
