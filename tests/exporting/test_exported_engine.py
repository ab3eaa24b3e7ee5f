"""`--engine exported`, and exports that take raw pixels. The right answers are those of the model before its export."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from attrs import evolve

import zoo
from tests import support
from tests.exporting.test_export import TARGETS
from tests.exporting.test_nms import PICTURES, detector
from tests.exporting.test_round_trip import PICTURE, classifier, lively
from tests.tasks.segmentation import scenes
from zoo.graph import ops
from zoo.graph.adapt import with_size
from zoo.graph.graph import Node

FIRST_RELEASE = support.ROOT / "tests/exporting/first_release"


def assert_same_answers(export, model, pictures=PICTURES, stated=None, **options):
    actual = zoo.Predictor(export, engine="exported").predict(pictures, **options)
    expected = zoo.Predictor(model, engine="openvino").predict(pictures, **options | (stated or {}))
    assert_same_results(actual, expected)


def assert_same_results(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert theirs.predictions or theirs.embedding is not None
        assert [each.label for each in ours.predictions] == [each.label for each in theirs.predictions]
        for a, b in zip(ours.predictions, theirs.predictions, strict=True):
            assert (a.score, a.box) == (pytest.approx(b.score, abs=1e-3), b.box and pytest.approx(b.box, abs=0.05))
        if theirs.mask is not None:
            assert np.mean(ours.mask == theirs.mask) > 0.999
        if theirs.embedding is not None:
            support.assert_parity(ours.embedding, theirs.embedding)


def ending_in(model, *endings):
    graph = model.spec.graph
    for index, op in enumerate(endings):
        graph = graph.followed_by(Node(f"end{index}", op, graph.outputs))
    return evolve(model, spec=evolve(model.spec, graph=graph))


def in_bgr(model):
    how = zoo.Preprocessing(channel_order="bgr", scale=1, mean=(104, 117, 123), std=(50, 60, 70))
    return evolve(model, spec=evolve(model.spec, preprocessing=how))


@pytest.mark.parametrize("kind", TARGETS)
def test_every_format_takes_raw_pixels_and_imports_again_or_says_why_not(kind, tmp_path):
    model = in_bgr(classifier())
    path = zoo.export(model, tmp_path / TARGETS[kind], kind, raw_pixels=True).target
    assert_same_answers(path, model)
    if kind in ("litert", "savedmodel"):
        with pytest.raises(zoo.ZooError, match="give --engine exported"):
            zoo.Predictor(path, engine="openvino")
    else:
        assert_same_results(*(zoo.Predictor(each, engine="openvino").predict(PICTURES) for each in (path, model)))


def test_raw_pixels_are_uint8_rgb_to_the_runtime_itself(tmp_path):
    model, pixels = in_bgr(classifier()), PICTURE[None, :12, :20]
    done = zoo.export(model, tmp_path / "m.onnx", raw_pixels=True, data_format="NHWC")
    notes = json.loads((tmp_path / "m.onnx.json").read_text())
    assert (notes["input_dtype"], notes["preprocessing"]["mean"], notes["preprocessing"]["scale"]) == ("uint8", [0], 1)
    expected = zoo.Predictor(model, engine="openvino").run((pixels[..., ::-1] - [104, 117, 123]) / [50, 60, 70])
    support.assert_parity(onnxruntime.InferenceSession(done.target).run(None, {"input": pixels})[0], expected)
    predictor = zoo.Predictor(done.target, engine="exported")
    support.assert_parity(predictor.run(pixels), expected)
    with pytest.raises(zoo.ZooError, match="takes raw pixels"):
        predictor.run(pixels / 255)


ANSWERING = {
    "softmax": lambda: ending_in(classifier(), ops.Activation("softmax")),
    "embedding": lambda: lively("resnet_cifar20", num_classes=0, **support.TINY),
    "anchors": detector,
    "anchor-free": lambda: detector("yolox_nano"),
    "queries": lambda: lively("detr_resnet50", num_classes=3, **support.TINY_DETR),
    "mask of logits": scenes.colour_reader,
    "mask of classes": lambda: ending_in(scenes.colour_reader(), ops.Reduce("argmax", (0,))),
    "turned mask": lambda: ending_in(
        scenes.colour_reader(), ops.ToTensor(True), ops.Transpose((1, 0, 2)), ops.Reshape((48 * 64, 3)), ops.Softmax(1)
    ),
}


@pytest.mark.parametrize("name", support.with_exhaustive(ANSWERING, set(ANSWERING) - {"queries", "anchor-free"}))
def test_every_task_answers_as_its_model_does(name, tmp_path):
    model = ANSWERING[name]()
    options = {"top_k": 5, "score_threshold": 0.01} if model.spec.returns_list else {}
    assert_same_answers(zoo.export(model, tmp_path / "m.onnx").target, model, **options)


@pytest.mark.parametrize("kind", support.with_exhaustive([kind for kind in TARGETS if kind != "keras"], ["onnx"]))
def test_a_file_that_decodes_or_chooses_its_boxes(kind, tmp_path, caplog):
    model, path, own = detector(), tmp_path / TARGETS[kind], {"top_k": 5, "score_threshold": 0.01}
    zoo.export(model, path, kind, decode=True)
    assert_same_answers(path, model, **own)
    zoo.export(model, path, kind, nms=True, raw_pixels=True, **own)
    assert_same_answers(path, model, stated=own)
    predictor = zoo.Predictor(path, engine="exported")
    assert predictor.run(predictor.preprocess(PICTURES))[3].tolist() == [5, 5, 5]
    predictor.predict(PICTURE, score_threshold=0.001)
    assert "gives no box with a score under 0.01" in caplog.text
    assert "gives no more than" not in caplog.text
    predictor.predict(PICTURE, top_k=6)
    assert "gives no more than 5 boxes" in caplog.text
    with pytest.raises(zoo.ZooError, match="has its own NMS"):
        predictor.predict(PICTURE, nms_threshold=0.3)


def test_a_detector_runs_at_another_size_only_if_its_model_would(tmp_path):
    """The file itself takes 120 pixels too, and gives maps whose strides then cannot be told from their sizes."""
    model, own = detector(), {"top_k": 5, "score_threshold": 0.01}
    path = zoo.export(model, tmp_path / "m.onnx").target
    actual = zoo.Predictor(path, engine="exported", input_size=128).predict(PICTURE, **own)
    larger = evolve(model, spec=with_size(model.spec, (128, 128)))
    assert_same_results(actual, zoo.Predictor(larger, engine="openvino").predict(PICTURE, **own))
    with pytest.raises(zoo.ZooError, match=r"must be multiples of 32\. The next size that works is 128"):
        zoo.Predictor(path, engine="exported", input_size=120)


@pytest.mark.parametrize("target", support.with_exhaustive(["m.onnx", "m.tflite"], ["m.onnx"]))
def test_int8_with_nms_finds_the_best_box(target, tmp_path):
    model, own = detector(), {"top_k": 5, "score_threshold": 0.01}
    zoo.export(model, tmp_path / target, precision="int8", calibrate=PICTURES * 2, nms=True, **own)
    (actual,) = zoo.Predictor(tmp_path / target, engine="exported").predict(PICTURES[0])
    (expected,) = zoo.Predictor(model, engine="openvino").predict(PICTURES[0], **own)
    assert actual.predictions[0].score == pytest.approx(expected.predictions[0].score, abs=0.03)


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite", "program", "program/model.json"])
def test_an_export_of_the_first_release_runs(name):
    assert_same_answers(FIRST_RELEASE / name, support.ROOT / "tests/stored/1/model.safetensors")


def test_the_commands_score_and_time_the_file(colours, cli, tmp_path):
    path = FIRST_RELEASE / "model.onnx"
    code, out, err = cli("eval", path, "--data", colours, "--engine", "exported", "--json", "--report", tmp_path)
    assert code == 0, err
    expected = zoo.evaluate(support.ROOT / "tests/stored/1/model.safetensors", colours, engine="openvino")
    assert (json.loads(out)[0]["engine"], json.loads(out)[0]["per_class"]) == ("exported", expected.per_class)
    for mode in ([], ["--mode", "predict"]):
        (row,) = json.loads(cli("bench", path, "--engine", "exported", "--num-batches", 1, "--json", *mode)[1])
        assert (row["backend"], row["precision"], row["data_format"]) == ("exported", "float32", "NCHW")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"precision": "float16"}, "was exported in float32"),
        ({}, {"outputs": "fc"}, "outputs cannot be set"),
        ({}, {"calibrate": PICTURE}, "calibrate cannot be set"),
        ({"input": [None, 3, 32, 32]}, {"input_size": 16}, "takes only inputs of 32x32"),
        ({"outputs": {"output": [None, 4]}}, {}, "do not fit it"),
        ({"input_dtype": "uint8"}, {}, "runtime cannot run"),
        ({"format": "caffe"}, {}, "unknown format"),
        (None, {}, "needs the JSON"),
    ],
)
def test_a_mistake_is_named(change, options, message, tmp_path):
    path = shutil.copy(FIRST_RELEASE / "model.onnx", tmp_path)
    if change is not None:
        notes = json.loads((FIRST_RELEASE / "model.onnx.json").read_text())
        (tmp_path / "model.onnx.json").write_text(json.dumps(notes | change))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.Predictor(path, engine="exported", **options)


def test_a_name_is_no_export():
    with pytest.raises(zoo.ZooError, match="runs a file or folder from `zoo export`"):
        zoo.Predictor("resnet18", engine="exported")
