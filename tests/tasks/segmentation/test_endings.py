"""Imported segmenters, however their exporter has ended them."""

import logging

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import zoo
from tests.tasks.segmentation.scenes import COLOURS, UNLABELLED, draw_mask
from zoo.graph.task_records import Embedding, Segmentation

HEIGHT, WIDTH = 24, 32
FOUR_CLASSES = np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]) / 50
IS_GREEN = np.float32([[-1, 2, -1]]) / 50
TO_NHWC = ("Transpose", None, {"perm": [0, 2, 3, 1]})
FLAT = ("Reshape", [-1, HEIGHT * WIDTH, 4], {})
ENDINGS = {
    "logits": [],
    "logits, NHWC": [TO_NHWC],
    "softmax": [("Softmax", None, {"axis": 1})],
    "softmax of a ReLU": [("Relu", None, {}), ("Softmax", None, {"axis": 1})],
    "log-softmax": [("LogSoftmax", None, {"axis": 1})],
    "softmax, NHWC": [TO_NHWC, ("Softmax", None, {"axis": -1})],
    "softmax, flat": [TO_NHWC, FLAT, ("Softmax", None, {"axis": -1})],
    "flat, then turned": [("Reshape", [-1, 4, HEIGHT * WIDTH], {}), ("Transpose", None, {"perm": [0, 2, 1]})],
    "argmax": [("ArgMax", None, {"axis": 1})],
    "argmax, no axis": [("ArgMax", None, {"axis": 1, "keepdims": 0})],
    "softmax and argmax, NHWC": [
        TO_NHWC,
        ("Softmax", None, {"axis": -1}),
        ("ArgMax", None, {"axis": 3, "keepdims": 0}),
    ],
}
SIGMOID = ("Sigmoid", None, {})


def write_model(path, kernel, steps, stride=1):
    kernel = numpy_helper.from_array(kernel[..., None, None], "kernel")
    nodes, constants = [helper.make_node("Conv", ["x", "kernel"], ["0"], strides=[stride] * 2)], [kernel]
    for index, (kind, argument, attributes) in enumerate(steps):
        inputs = [str(index)]
        if argument is not None:
            constants.append(numpy_helper.from_array(np.array(argument), f"c{index}"))
            inputs.append(f"c{index}")
        nodes.append(helper.make_node(kind, inputs, [str(index + 1)], **attributes))
    picture = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, HEIGHT, WIDTH])
    graph = helper.make_graph(nodes, "m", [picture], [onnx.ValueInfoProto(name=str(len(steps)))], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def find_mask(model, **options):
    mask = draw_mask(0, (HEIGHT, WIDTH), 4) % UNLABELLED
    return zoo.Predictor(model, engine="openvino", **options).predict(COLOURS[mask])[0].mask, mask


@pytest.mark.parametrize("ending", ENDINGS)
def test_each_ending_gives_the_same_mask_and_takes_new_classes(ending, tmp_path):
    model = write_model(tmp_path / "m.onnx", FOUR_CLASSES, ENDINGS[ending])
    spec = zoo.describe(model)
    assert (spec.task, spec.num_classes) == (Segmentation(), 4)
    assert np.array_equal(*find_mask(model))
    assert zoo.describe(model, num_classes=6).num_classes == 6


@pytest.mark.parametrize("steps", [[SIGMOID], [SIGMOID, ("Squeeze", [1], {})], [TO_NHWC, SIGMOID]])
def test_one_sigmoid_is_the_second_of_two_classes(steps, tmp_path):
    model = write_model(tmp_path / "m.onnx", IS_GREEN, steps)
    actual, mask = find_mask(model, labels=["other", "green"])
    assert np.array_equal(actual, mask == 1)
    assert zoo.describe(model, num_classes=3).graph.link_function() is None  # one sigmoid cannot choose among more


def test_one_bare_channel_is_a_guess_until_the_user_confirms_it(tmp_path, caplog):
    model = write_model(tmp_path / "m.onnx", IS_GREEN, [])
    with caplog.at_level(logging.WARNING, "zoo"):
        find_mask(model, task="segmentation")
        assert "taken as a segmenter" not in caplog.text
        actual, mask = find_mask(model)
    assert "taken as a segmenter" in caplog.text
    assert np.array_equal(actual, mask == 1)


def test_one_channel_after_a_relu_is_a_mask_only_if_the_user_says_so(tmp_path):
    model = write_model(tmp_path / "m.onnx", IS_GREEN, [("Relu", None, {})])
    assert zoo.describe(model).task == Embedding()
    actual, mask = find_mask(model, task="segmentation")
    assert np.array_equal(actual, mask == 1)


@pytest.mark.parametrize(
    ("kernel", "steps", "stride"),
    [
        (FOUR_CLASSES[:3], [SIGMOID], 1),  # a picture
        (FOUR_CLASSES[:3], [("Tanh", None, {})], 1),
        (FOUR_CLASSES, [], 16),  # a detector's cells
        (FOUR_CLASSES, [("Softmax", None, {"axis": 3})], 1),  # along the rows
        (FOUR_CLASSES, [("Relu", None, {})], 1),  # features
    ],
)
def test_other_maps_are_no_masks(kernel, steps, stride, tmp_path):
    assert zoo.describe(write_model(tmp_path / "m.onnx", kernel, steps, stride)).task == Embedding()


def test_a_map_that_leaves_out_the_margins_is_refused():
    g = zoo.Builder(32)
    graph = g.finish(g.conv("head", g.conv("valid", g.input, 4, 5, padding=0), 2, 1))
    with pytest.raises(zoo.ZooError, match="leaves out the picture's margins"):
        zoo.ModelSpec(graph, Segmentation(), zoo.Preprocessing("stretch"))


def test_a_mean_and_std_alone_do_not_make_a_segmenter_crop(tmp_path):
    model = write_model(tmp_path / "m.onnx", FOUR_CLASSES, [])
    assert zoo.describe(model, preprocessing=zoo.Preprocessing(mean=(0.5,))).preprocessing.resize == "stretch"


@pytest.mark.parametrize(
    ("steps", "kernel"),
    [
        (ENDINGS["argmax, no axis"], -FOUR_CLASSES),
        ([SIGMOID], -IS_GREEN),
        (ENDINGS["softmax of a ReLU"], FOUR_CLASSES / 9 + 0.001),
    ],
)
def test_an_imported_segmenter_trains_from_its_logits_and_keeps_its_ending(steps, kernel, tmp_path):
    model = write_model(tmp_path / "m.onnx", kernel, steps, stride=2)
    masks = [draw_mask(seed, (HEIGHT, WIDTH)) for seed in range(4)]
    data = [(COLOURS[mask], mask if len(kernel) > 1 else np.uint8(mask == 1)) for mask in masks]
    fields = {"batch_size": 4, "epochs": 12, "learning_rate": 0.002, "color_jitter": 0, "mode": "eager"}
    run = zoo.train(model, data=data, out=tmp_path / "run", backend="paddle", **fields)
    assert run.losses[-1] < run.losses[0] / 2
    assert zoo.describe(run.last).graph.output_types == zoo.describe(model).graph.output_types


@pytest.mark.parametrize(
    ("path", "classes"),
    [
        ("onnx/deeplabv3_mnv2/*.onnx", 21),
        ("onnx/sinet_portrait/*.onnx", 2),
        ("onnx/prisma_unet/*.onnx", 2),
        ("keras/unet_keras3/*.keras", 2),
        ("keras/fast_srgan/*.h5", 0),
    ],
)
def test_real_models_are_told_apart(data, path, classes):
    (file,) = data.glob(f"models/{path}")
    spec = zoo.describe(file)
    assert (isinstance(spec.task, Segmentation), spec.num_classes) == (bool(classes), classes)
