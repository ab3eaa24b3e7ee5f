"""Whole ONNX files: their inputs, their weights, their control flow, other sizes, and refusals."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from attrs import evolve
from onnx import TensorProto, helper, numpy_helper

import zoo
from tests import support
from tests.graph import reference
from tests.importers.onnx.models import Net, assert_agrees, assert_close, lift, normal
from tests.old_packages import HAS_OLD_RUNTIME
from zoo.graph import ops
from zoo.importers.onnx.files import FORMAT
from zoo.weights.foreign import Lifting

KERNEL = normal(4, 3, 3, 3)
NONE = np.zeros(0, np.float32)
END = 2**63 - 1


@pytest.mark.parametrize(
    ("shape", "axes", "input_shape"),
    [
        ((1, 6, 8, 3), [0, 3, 1, 2], (3, 6, 8)),
        (("n", 6, 8, 1), [0, 3, 1, 2], (1, 6, 8)),
        ((4, 6, 8, 3), [0, 3, 1, 2], (3, 6, 8)),
        ((3, 6, 8), [0, 1, 2, 3], (3, 6, 8)),
        ((6, 8, 3), [0, 3, 1, 2], (3, 6, 8)),
        (("n", 6, 8), [1, 0, 2, 3], (1, 6, 8)),
        ((2, 6, 8), [1, 0, 2, 3], (1, 6, 8)),
    ],
)
def test_a_picture_may_have_its_axes_in_any_usual_order(shape, axes, input_shape, tmp_path):
    net = Net(shape)
    x = net.Transpose("x" if len(shape) == 4 else net.Unsqueeze("x", [0]), perm=axes)
    net.Conv(x, KERNEL[:, : input_shape[0]])
    graph = assert_agrees(net.save(tmp_path), count=3).spec.graph
    assert graph.input_shape == input_shape
    assert [type(node.op) for node in graph.nodes] == [ops.Conv]


@pytest.mark.parametrize("input_type", [TensorProto.UINT8, TensorProto.INT32, TensorProto.DOUBLE])
def test_a_picture_may_have_another_type(input_type, tmp_path):
    net = Net((1, 6, 8, 3), input_type=input_type)
    net.Conv(net.Transpose(net.Cast("x", to=TensorProto.FLOAT), perm=[0, 3, 1, 2]), KERNEL)
    assert_agrees(net.save(tmp_path))


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_weights_of_any_width_become_float32(dtype, raw, tmp_path):
    net, kernel = Net(), KERNEL.astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(kernel.dtype)
    net.initializers.append(helper.make_tensor("w", code, kernel.shape, kernel.tobytes() if raw else kernel, raw))
    net.Conv("x", net.Cast("w", to=TensorProto.FLOAT))
    [weight] = assert_agrees(net.save(tmp_path)).weights.values()
    assert weight.dtype == np.float32
    assert np.array_equal(weight, kernel.astype(np.float32))


def test_a_model_that_rounds_to_float16_on_the_way_is_checked_to_that_precision(tmp_path):
    net = Net()
    net.Cast(net.Cast(net.Conv("x", KERNEL), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    assert_agrees(net.save(tmp_path))


@pytest.mark.parametrize("one_file", [True, False])
def test_weights_may_lie_beside_the_file(one_file, tmp_path):
    net = Net()
    net.Conv("x", KERNEL, normal(4))
    options = {"all_tensors_to_one_file": one_file, "location": "net.data", "size_threshold": 0}
    onnx.save(net.model(), tmp_path / "net.onnx", save_as_external_data=True, **options)
    assert KERNEL.tobytes() not in (tmp_path / "net.onnx").read_bytes()
    assert_agrees(tmp_path / "net.onnx")


def test_functions_are_inlined_with_their_attributes(tmp_path):
    def function(name, node, default):
        node.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="alpha"))
        nodes = [helper.make_node("Neg", ["a"], ["x"]), node]
        opsets = [helper.make_opsetid("", 13), helper.make_opsetid("local", 1)]
        defaults = [helper.make_attribute("alpha", default)]
        return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, attribute_protos=defaults)

    net = Net()
    net.functions = [
        function("Inner", helper.make_node("LeakyRelu", ["x"], ["b"]), 0.3),
        function("Outer", helper.make_node("Inner", ["x"], ["b"], domain="local"), 0.5),
    ]
    net.add("local.Inner", net.add("local.Outer", net.add("local.Outer", "x"), alpha=0.7))
    assert_agrees(net.save(tmp_path))


@pytest.mark.skipif(HAS_OLD_RUNTIME, reason="this ONNX Runtime ignores overloads")
def test_functions_of_one_name_are_told_apart_by_their_overload(tmp_path):
    net, x = Net(), "x"
    for op in ("Neg", "Sigmoid"):
        nodes, opsets = [helper.make_node(op, ["a"], ["b"])], [helper.make_opsetid("", 13)]
        net.functions.append(helper.make_function("local", "f", ["a"], ["b"], nodes, opsets, overload=op))
        x = net.add("local.f", x, overload=op)
    assert_agrees(net.save(tmp_path))


@pytest.mark.parametrize("height", [1, 6])
def test_a_branch_on_a_shape_is_taken(height, tmp_path):
    def branch(node, *initializers):
        output = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None)
        return helper.make_graph([node], node.op_type, [], [output], initializers)

    net = Net((1, 3, height, 8))
    y = net.Relu("x")
    net.If(
        net.Equal(net.Gather(net.Shape(y), 2), 1),
        then_branch=branch(helper.make_node("Mul", [y, "w"], ["a"]), numpy_helper.from_array(normal(8), "w")),
        else_branch=branch(helper.make_node("Sub", [y, "x"], ["b"])),
    )
    assert_agrees(net.save(tmp_path))


def test_an_unused_input_and_weights_among_the_inputs_do_not_count(tmp_path):
    net = Net()
    net.Conv("x", KERNEL)
    net.inputs.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, KERNEL.shape))
    net.inputs.append(helper.make_tensor_value_info("keras_learning_phase", TensorProto.BOOL, []))
    assert_agrees(net.save(tmp_path))


def test_a_classifier_from_core_ml_ends_at_its_scores(tmp_path):
    net, labels = Net(opset=9), ["cat", "dog", "hen", "owl"]
    scores = net.Softmax(net.Flatten(net.GlobalAveragePool(net.Conv("x", KERNEL))))
    best = net.add("ai.onnx.ml.ArrayFeatureExtractor", np.array(labels, object), net.ArgMax(scores, axis=1))
    path = net.save(tmp_path, best, net.add("ai.onnx.ml.ZipMap", scores, classlabels_strings=labels))
    assert assert_agrees(path).spec.labels == tuple(labels)


def test_mxnets_batch_norm_is_by_channel_though_it_says_otherwise(tmp_path):
    def lifted(spatial):
        net = Net(opset=7)
        net.BatchNormalization("x", *[normal(3, seed=seed) ** 2 for seed in range(4)], spatial=spatial)
        return lift(net.save(tmp_path))

    assert lifted(0).spec == lifted(1).spec
    support.assert_same_weights(lifted(0).weights, lifted(1).weights)


def test_an_atrous_conv_by_space_to_batch_stays_one_conv(tmp_path):
    net = Net((1, 24, 36, 3))
    blocks = net.Transpose(net.SpaceToDepth(net.Transpose("x", perm=[3, 0, 1, 2]), blocksize=12), perm=[1, 0, 2, 3])
    y = net.Conv(blocks, KERNEL, pads=[1, 1, 1, 1])
    net.Transpose(net.DepthToSpace(net.Transpose(y, perm=[1, 0, 2, 3]), blocksize=12), perm=[1, 2, 3, 0])
    graph = assert_agrees(net.save(tmp_path)).spec.graph
    assert sum(isinstance(node.op, ops.Conv) for node in graph.nodes) == 1


def test_the_steps_of_a_long_lstm_share_their_weights(tmp_path):
    net = Net((1, 3, 1, 40))
    steps = net.Transpose(net.Squeeze("x", [2]), perm=[2, 0, 1])
    net.LSTM(steps, normal(2, 8, 3), normal(2, 8, 2), normal(2, 16), hidden_size=2, direction="bidirectional")
    kernels = [weight for weight in assert_agrees(net.save(tmp_path)).weights.values() if weight.shape == (8, 2)]
    assert len(kernels) == 2


def test_a_layer_on_constants_for_each_of_a_fixed_batch_is_not_taken_for_one_example(tmp_path):
    net = Net((2, 3, 6, 8))
    net.Add("x", net.Conv(normal(2, 3, 6, 8), normal(3, 3, 1, 1)))
    with pytest.raises(zoo.ZooError, match="across the examples"):
        lift(net.save(tmp_path))


def test_importing_needs_neither_onnx_nor_its_runtime_nor_a_framework(tmp_path):
    net = Net()
    net.Conv("x", KERNEL)
    script = "import sys; sys.modules.update(dict.fromkeys(['onnx', 'onnxruntime', 'tensorflow', 'paddle']))"
    script += "; from zoo.cli.main import main; main()"
    done = support.python("-c", script, "convert", net.save(tmp_path), tmp_path / "net.safetensors")
    assert "ONNX Runtime is not installed" in done.stdout + done.stderr
    assert zoo.describe(tmp_path / "net.safetensors").graph.input_shape == (3, 6, 8)


def size_of(net, x):
    return net.Slice(net.Shape(x), [2], [4])


def halved(net, x, times=1):
    return halved(net, net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), times - 1) if times else x


def resized_like(net, x, like):
    return net.Resize(x, None, None, net.Shape(like), mode="linear")


def over_size(net, x):
    size = net.Cast(size_of(net, x), to=TensorProto.FLOAT)
    return net.Max(net.Flatten(net.GlobalAveragePool(x)), net.Div(net.Concat(size, size, axis=0), 100.0))


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
FREE = {
    "same": lambda net, x: net.Conv(x, normal(2, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    "ceil_mode": lambda net, x: net.MaxPool(x, ceil_mode=1, **WINDOW),
    "counted padding": lambda net, x: net.AveragePool(x, pads=[1] * 4, count_include_pad=1, **WINDOW),
    "scales": lambda net, x: net.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "twice the shape": lambda net, x: net.Resize(x, None, None, net.Mul(net.Shape(x), [1, 1, 2, 2])),
    "crop": lambda net, x: net.Slice(x, [1, 2], [-1, END], [2, 3]),
    "focus": lambda net, x: net.Slice(x, [1, 0], [END, END], [2, 3], [2, 2]),
    "pooled": lambda net, x: net.Gemm(net.Reshape(net.ReduceMean(x, axes=[2, 3]), [0, -1]), normal(4, 2)),
    "transposed conv": lambda net, x: net.ConvTranspose(x, normal(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
}
PERHAPS_FIXED = {
    "same_lower": lambda net, x: net.MaxPool(x, auto_pad="SAME_LOWER", **WINDOW),
    "deep same_lower": lambda net, x: net.MaxPool(halved(net, x, 3), auto_pad="SAME_LOWER", **WINDOW),
    "uncounted padding": lambda net, x: net.AveragePool(x, pads=[0, 0, 1, 1], **WINDOW),
    "deep uncounted padding": lambda net, x: net.AveragePool(halved(net, x, 3), pads=[0, 0, 1, 1], **WINDOW),
    "deep ceil_mode": lambda net, x: net.AveragePool(halved(net, x, 3), ceil_mode=1, **WINDOW),
    "skip": lambda net, x: resized_like(net, halved(net, x), x),
    "deep skip": lambda net, x: resized_like(net, halved(net, x, 4), halved(net, x, 3)),
    "to its own size": lambda net, x: net.Resize(x, None, None, [1, 4, 224, 224]),
    "crop to its own size": lambda net, x: net.Slice(x, [0, 0], [224, 224], [2, 3]),
    "pad to a multiple": lambda net, x: net.Pad(x, net.Concat([0] * 6, net.Mod(size_of(net, x), 32), axis=0)),
    "last rows": lambda net, x: net.Slice(x, [-4], [END], [2]),
    "whole window": lambda net, x: net.AveragePool(halved(net, x, 5), kernel_shape=[7, 7]),
    "numbers from the size": over_size,
    "sum over the size": lambda net, x: net.Div(net.ReduceSum(x, [2, 3]), net.Cast(net.Size(x), to=TensorProto.FLOAT)),
    "stride and dilation": lambda net, x: net.Conv(x, normal(2, 4, 2, 2), strides=[2, 2], dilations=[2, 2]),
    "half": lambda net, x: net.Resize(x, None, [1.0, 1.0, 0.5, 0.5]),
}


@pytest.mark.parametrize("name", FREE | PERHAPS_FIXED)
def test_a_graph_that_claims_any_size_is_right_at_others(name, tmp_path):
    net = Net((1, 3, "height", "width"))
    (FREE | PERHAPS_FIXED)[name](net, net.Conv("x", normal(4, 3, 1, 1)))
    path = net.save(tmp_path)
    lifted = lift(path)
    graph = lifted.spec.graph
    assert not (name in FREE and graph.fixed_size)
    session = onnxruntime.InferenceSession(path)
    for size in [(224, 224)] if graph.fixed_size else [(233, 247), (250, 225), (240, 264)]:
        x = normal(1, 3, *size)
        ours = reference.run(evolve(graph, input_shape=(3, *size)), lifted.weights, x)
        assert_close([ours[0].squeeze()], [session.run(None, {"x": x})[0].squeeze()])


def untyped_strides(net):
    net.Conv("x", KERNEL, strides=[2, 2])
    net.nodes[0].attribute[0].ClearField("type")


def second_input(net):
    net.inputs.append(helper.make_tensor_value_info("mask", TensorProto.FLOAT, (1, 3, 6, 8)))
    net.Mul("x", "mask")


def loop(net):
    names = [[helper.make_empty_tensor_value_info(name) for name in each] for each in ("ica", "cb")]
    net.Loop(3, True, "x", body=helper.make_graph([helper.make_node("Add", ["a", "x"], ["b"])], "body", *names))


def old_opset(net):
    net.opset = 6
    net.Relu("x")


REFUSED = {
    r"\(Conv\) has attributes that we do not understand: colour": lambda net: net.Conv("x", KERNEL, colour=1),
    "attribute strides in a type that we do not read": untyped_strides,
    r"Tan \(2 times\), Acos, local.Mine": lambda net: net.add("local.Mine", net.Acos(net.Tan(net.Tan("x")))),
    "training mode": lambda net: net.Dropout("x", 0.5, True),
    "QuantizeLinear": lambda net: net.DequantizeLinear(net.QuantizeLinear("x", 0.1), 0.1),
    "the inputs x, mask": second_input,
    "cannot convert: Loop": loop,
    "opset 6": old_opset,
    "depends on the picture": lambda net: net.Reshape("x", net.Cast("x", to=TensorProto.INT64)),
    "element type 17": lambda net: net.Add("x", np.zeros(1, ml_dtypes.float8_e4m3fn)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_sound_file_that_we_cannot_take_is_refused_for_its_true_cause(words, tmp_path):
    net = Net()
    REFUSED[words](net)
    with pytest.raises(zoo.ZooError, match=words) as error:
        zoo.describe(net.save(tmp_path))
    assert "net.onnx" in str(error.value)
    assert "damaged" not in str(error.value)


def test_a_model_without_weights_opens(tmp_path):
    net = Net()
    net.Relu("x")
    assert zoo.describe(net.save(tmp_path)).graph.input_shape == (3, 6, 8)


def line_reader(rows):
    """It declares a free size, but squeezes the rows away."""
    net = Net(("n", 3, "height", "width"))
    net.Squeeze(net.MaxPool(net.Conv("x", KERNEL[..., :1, :1]), kernel_shape=[rows, 8], strides=[rows, 8]), [2])
    return net


@pytest.mark.parametrize(("rows", "size"), [(224, (224, 224)), (256, (256, 256)), (32, (32, 320)), (48, (48, 320))])
def test_a_free_size_is_the_first_usual_one_that_the_model_takes(rows, size, tmp_path):
    lifted = assert_agrees(line_reader(rows).save(tmp_path))
    assert lifted.spec.input_size == size
    assert "input_size" in lifted.defaults
    assert any(f"is taken at {size[0]}x{size[1]}" in note for note in lifted.notes) == (rows != 224)


def test_a_model_that_takes_no_usual_size_asks_for_one(tmp_path):
    path = line_reader(8).save(tmp_path)
    with pytest.raises(zoo.ZooError, match=r"we tried 224x224, 256x256, 32x320, 48x320\. .*--input-size"):
        lift(path)
    assert FORMAT.read(path).foreign.lift(Lifting(input_size=(8, 16))).spec.input_size == (8, 16)


@pytest.mark.parametrize(("text", "size"), [("[32, 64]", (32, 64)), ("[0, 64]", (224, 224)), ("big", (224, 224))])
def test_a_free_size_is_the_one_that_ultralytics_wrote(text, size, tmp_path):
    net = Net(("n", 3, "height", "width"))
    net.Conv("x", KERNEL)
    model = net.model()
    helper.set_model_props(model, {"imgsz": text})
    onnx.save(model, tmp_path / "net.onnx")
    assert lift(tmp_path / "net.onnx").spec.input_size == size


def test_a_segmenter_that_finds_nothing_converts_and_exports(tmp_path):
    """ONNX Runtime's sigmoid of -30 is not the true 1e-13."""
    net = Net()
    net.Sigmoid(net.Conv("x", KERNEL / 1e4, np.full(4, -30, np.float32)))
    assert zoo.convert(net.save(tmp_path), tmp_path / "m.safetensors").difference < 1e-4
    assert zoo.export(tmp_path / "m.safetensors", tmp_path / "m.onnx").difference < 1e-4
