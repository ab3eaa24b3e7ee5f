"""Exports that give final boxes, run with each runtime's own calls and compared with the Predictor."""

import json
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests.exporting.test_export import TARGETS
from tests.exporting.test_round_trip import classifier, lively
from zoo.backends import final_boxes
from zoo.data.preprocessing import Frame
from zoo.graph.task_records import Suppression
from zoo.onnx.box_ops import BoxNodes
from zoo.tasks import lookup as tasks
from zoo.tasks.results import Selection
from zoo.weights.formats import safetensors

NAMES = ["boxes", "scores", "classes", "count"]
HEIGHT, WIDTH = SIZE = (64, 96)
PICTURES = list(np.random.default_rng(0).integers(0, 256, (3, *SIZE, 3), np.uint8))


def detector(name="yolov3_tiny"):
    if name == "yolov3_tiny":
        return lively(name, num_classes=3, input_size=SIZE, width=2)
    model = lively(name, num_classes=3, input_size=SIZE)
    return evolve(model, spec=evolve(model.spec, preprocessing=zoo.Preprocessing("stretch")))  # raw pixels saturate it


def run(kind, path, batch):
    if kind == "onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(NAMES, {"input": batch})
    if kind == "paddle":
        import paddle

        return [output.numpy() for output in paddle.jit.load(f"{path}/model")(paddle.to_tensor(batch))]
    import tensorflow as tf

    if kind == "litert":
        by_name = tf.lite.Interpreter(path).get_signature_runner()(input=batch)
    else:
        model = tf.saved_model.load(path)
        by_name = model.serve(batch)
    return [np.array(by_name[name]) for name in NAMES]


def assert_rows(outputs, expected):
    """`expected` has each picture's rows of corners, class and score."""
    boxes, scores, classes, counts = outputs
    assert [each.dtype for each in outputs] == [np.float32, np.float32, np.int32, np.int32]
    assert counts.tolist() == list(map(len, expected))
    for image, (count, rows) in enumerate(zip(counts, expected, strict=True)):
        rows = np.reshape(rows, (-1, 6))
        assert classes[image].tolist() == [*rows[:, 4], *[-1] * (classes.shape[1] - count)]
        np.testing.assert_allclose(scores[image, :count], rows[:, 5], atol=1e-5)
        np.testing.assert_allclose(boxes[image, :count].clip(0, (WIDTH, HEIGHT) * 2), rows[:, :4], atol=0.02)
        assert not boxes[image, count:].any()
        assert not scores[image, count:].any()


@pytest.mark.parametrize(
    ("name", "kind"),
    [*(("yolov3_tiny", kind) for kind in ("onnx", "litert", "savedmodel", "paddle")), ("yolox_nano", "onnx")],
)
def test_it_gives_the_boxes_of_the_predictor_also_where_there_are_none(name, kind, tmp_path):
    model = detector(name)
    predictor = zoo.Predictor(model, backend="paddle", data_format="NHWC")
    peaks = sorted(each.predictions[0].score for each in predictor.predict(PICTURES, score_threshold=0))
    keep = {"score_threshold": (peaks[0] + peaks[1]) / 2, "nms_threshold": 0.3, "top_k": 7}
    done = zoo.export(model, tmp_path / TARGETS[kind], kind, nms=True, data_format="NHWC", backend="paddle", **keep)
    expected = [[(*p.box, p.index, p.score) for p in each.predictions] for each in predictor.predict(PICTURES, **keep)]
    batch = predictor.preprocess(PICTURES)
    assert_rows(run(kind, done.target, batch), expected)
    empty = expected.index([])
    assert_rows(run(kind, done.target, batch[empty : empty + 1]), [[]])
    notes = json.loads(Path(done.notes).read_text())
    assert notes["outputs"] == {"boxes": [None, 7, 4], "scores": [None, 7], "classes": [None, 7], "count": [None]}
    assert {key: notes["nms"][key] for key in keep} == keep


def choose_in_onnx(corners, scores, choice):
    import onnxruntime
    from onnx import TensorProto, helper

    from zoo.onnx.nodes import Value

    nodes = BoxNodes()
    values = final_boxes.choose_boxes(nodes, Value(nodes, "corners"), Value(nodes, "scores"), choice)
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("corners", "scores")]
    outputs = [helper.make_empty_tensor_value_info(value.name) for value in values]
    graph = helper.make_graph(nodes.nodes, "choice", inputs, outputs, nodes.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"corners": corners, "scores": scores})


def choose_in_litert(corners, scores, choice):
    import tensorflow as tf

    from zoo.tf import box_ops

    module = tf.Module()
    module.choose = tf.function(
        lambda corners, scores: dict(
            zip(NAMES, final_boxes.choose_boxes(box_ops, corners, scores, choice), strict=True)
        ),
        [tf.TensorSpec((None, *each.shape[1:])) for each in (corners, scores)],
        autograph=False,
    )
    content = tf.lite.TFLiteConverter.from_concrete_functions([module.choose.get_concrete_function()], module).convert()
    by_name = tf.lite.Interpreter(model_content=content).get_signature_runner()(corners=corners, scores=scores)
    return [by_name[name] for name in NAMES]


def choose_in_paddle(corners, scores, choice):
    import paddle

    from zoo.paddle import box_ops

    outputs = final_boxes.choose_boxes(box_ops, paddle.to_tensor(corners), paddle.to_tensor(scores), choice)
    return [output.numpy() for output in outputs]


@pytest.mark.parametrize("choose", [choose_in_onnx, choose_in_litert, choose_in_paddle])
@pytest.mark.parametrize(
    "rule",
    [
        Suppression(0.0),
        Suppression(0.2, best_class_only=True),
        Suppression(0.2, across_classes=True, counts_end_pixel=True),
        Suppression(1.0),
        Suppression(1.0, best_class_only=True),
    ],
)
def test_each_runtime_follows_each_rule_as_the_predictor_does(rule, choose, monkeypatch):
    task = tasks.of(detector().spec)
    random = np.random.default_rng(0)
    low = random.uniform(-30, 100, (3, 90, 2))  # some lie outside
    corners = np.concatenate([low, low + random.uniform(1, 40, low.shape)], 2).astype(np.float32)
    scores = random.uniform(0, 1, (3, 90, 3)).astype(np.float32)
    scores[1:] *= 0.4
    corners[1, 5], scores[1, 5, 2] = (1, 2, 30, 40), 0.5  # the second picture's only box, and just at the threshold
    keep = Selection(top_k=30, score_threshold=0.5)
    monkeypatch.setattr(task.coder, "suppression", rule)
    monkeypatch.setattr(task.coder, "decode", lambda xp, outputs: outputs)
    frame = Frame((WIDTH, HEIGHT), 0, 0, WIDTH, HEIGHT)
    expected = [task.detect(list(outputs), frame, keep, 0) for outputs in zip(corners, scores, strict=True)]
    assert list(map(len, expected[1:])) == [1, 0]
    outputs = choose(corners, scores, task.box_choice(keep))
    assert_rows(outputs, [rows * (WIDTH, HEIGHT, WIDTH, HEIGHT, 1, 1) for rows in expected])


@pytest.mark.parametrize(("wrong_iou", "message"), [(0.99, "overlap by too much"), (0.0, "leaves out a box")])
def test_wrong_nms_is_caught_though_the_test_pictures_have_no_boxes(wrong_iou, message, tmp_path, monkeypatch):
    suppress = BoxNodes.suppress

    def broken(self, corners, scores, most_iou, count):
        return suppress(self, corners, scores, wrong_iou, count)

    monkeypatch.setattr(BoxNodes, "suppress", broken)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.export(detector(), tmp_path / "m.onnx", nms=True, score_threshold=1, nms_threshold=0.2, backend="paddle")
    assert not list(tmp_path.iterdir())


def test_a_wrong_network_is_caught_though_the_test_pictures_have_no_boxes(tmp_path, monkeypatch):
    monkeypatch.setattr(BoxNodes, "exp", lambda self, x: self.add("Exp", x) * 1.01)
    with pytest.raises(zoo.ZooError, match="differs from the model"):
        zoo.export(detector(), tmp_path / "m.onnx", nms=True, score_threshold=1, backend="paddle")


def test_scores_that_all_tie_pass_the_check(tmp_path):
    model = detector()
    flat = evolve(
        model, weights={name: array * 0 if array.ndim > 1 else array for name, array in model.weights.items()}
    )
    assert zoo.export(flat, tmp_path / "m.onnx", nms=True, backend="paddle").difference < 1e-4


@pytest.mark.parametrize("kind", ["onnx", "paddle"])
def test_it_has_the_defaults_of_predict_and_is_not_opened_again(kind, cli, tmp_path):
    model = detector()
    safetensors.write(saved := tmp_path / "m.safetensors", model.spec, model.weights)
    code, out, _ = cli("export", saved, tmp_path / TARGETS[kind], "--format", kind, "--nms", "--json")
    stated = json.loads(Path(json.loads(out)["notes"]).read_text())["nms"]
    assert (code, stated["score_threshold"], stated["nms_threshold"], stated["top_k"]) == (0, 0.25, 0.45, 100)
    with pytest.raises(zoo.ZooError, match="exported with --nms"):
        zoo.load(tmp_path / TARGETS[kind], "paddle")


@pytest.mark.parametrize(
    ("model", "target", "options", "message"),
    [
        (detector, "m.keras", {"nms": True}, "no op for NMS.*savedmodel, litert, paddle, onnx"),
        (detector, "m.onnx", {"decode": True, "top_k": 5}, "top_k does nothing without nms"),
        (detector, "m.onnx", {"nms": True, "score_threshold": 2}, "score_threshold"),
        (detector, "m.onnx", {"nms": "yes"}, "nms"),
        (classifier, "m.onnx", {"nms": True}, "nms does nothing"),
    ],
)
def test_refusals(model, target, options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.export(model(), tmp_path / target, backend="paddle", **options)
