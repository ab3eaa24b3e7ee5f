"""YOLOX against its official code, whose answers tests/oracle/make_yolox.py wrote, and against its ONNX export."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import zoo
from tests import support
from tests.oracle import noise, torch_save
from tests.oracle.yolox import ROWS
from tests.support import assert_parity, outputs, with_exhaustive
from zoo.base.tensor_ops import NUMPY
from zoo.data.preprocessing import preprocess
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.optimize import for_inference
from zoo.weights import catalog

SMALL = {"width": 1 / 16, "input_size": (64, 96)}
PUBLISHED_MILLIONS = {"nano": "0.91", "tiny": "5.06", "s": "9.0", "m": "25.3", "l": "54.2", "x": "99.1"}


@cache
def official():
    return dict(np.load(support.ROOT / "tests/oracle/yolox.npz"))


def shapes_of(name):
    return {key: param.shape for key, param in zoo.describe(name).graph.params.items()}


def as_official_rows(maps):
    """(pictures, cells, 85), with sigmoids on all but the box."""
    rows = np.concatenate([each.reshape(*each.shape[:2], -1) for each in maps], 2).transpose(0, 2, 1)
    return np.concatenate([rows[..., :4], NUMPY.sigmoid(rows[..., 4:])], 2)


@pytest.mark.parametrize(("size", "millions"), PUBLISHED_MILLIONS.items())
def test_every_size_has_the_official_tensors_and_its_published_count(size, millions):
    name = f"yolox_{size}"
    spec = zoo.describe(name)
    assert [spec.num_params, noise.checksum(shapes_of(name))] == official()[f"{name} outline"].tolist()
    assert f"{spec.num_params / 1e6:.{len(millions.partition('.')[2])}f}" == millions
    assert catalog.releases(name)["coco"].preprocessing == spec.preprocessing


@pytest.mark.parametrize("name", with_exhaustive(ROWS, ["yolox_nano", "yolox_tiny"]))
def test_an_official_checkpoint_gives_the_official_boxes(name, backend, tmp_path):
    counter = {"head.stems.0.bn.num_batches_tracked": np.array(7, np.int64)}
    torch_save.save(noise.steady_weights(shapes_of(name)) | counter, tmp_path / "m.pth")
    model = zoo.build(name, backend, weights=tmp_path / "m.pth", input_size=64)
    expected = official()[f"{name} outputs"]  # centres, sizes, objectness and three classes
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    for picture, rows in zip(noise.images(64), expected, strict=True):
        corners, scores = support.decode_boxes(zoo.describe(model), outputs(model, picture[None]))
        assert_parity(corners, np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]))
        assert_parity(scores[:, :3], rows[:, 4:5] * rows[:, 5:])


@pytest.mark.parametrize("size", [(333, 500), (640, 427), (97, 97)])
def test_the_letterbox_is_that_of_opencv(size):
    import cv2

    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    ratio = 416 / max(size)
    resized = cv2.resize(pixels[..., ::-1], (int(size[1] * ratio), int(size[0] * ratio)))
    expected = np.full((416, 416, 3), 114.0)
    expected[: resized.shape[0], : resized.shape[1]] = resized
    assert np.abs(preprocess(Image.fromarray(pixels), zoo.describe("yolox_nano")) - expected).max() <= 1


def test_a_focus_runs_as_one_conv():
    model = support.lively("yolox_nano", "paddle", **SMALL)
    spec = zoo.describe(model)
    graph, _ = for_inference(spec.graph, zoo.get_weights(model))
    assert not any(isinstance(node.op, ops.Slice) for node in graph.nodes)
    assert_parity(zoo.Predictor(model).run(support.noise(spec)), outputs(model, support.noise(spec)))


def test_grey_pictures_give_what_three_equal_channels_give():
    weights = lively_weights(zoo.describe("yolox_nano", **SMALL).graph)
    colour, grey = (zoo.build("yolox_nano", "paddle", weights=weights, in_channels=count, **SMALL) for count in (3, 1))
    batch = support.noise(zoo.describe(grey))
    assert_parity(outputs(grey, batch), outputs(colour, batch.repeat(3, 1)))
    with pytest.raises(zoo.ZooError, match="Pass in_channels=1"):
        zoo.build("yolox_nano", "paddle", weights=zoo.get_weights(grey), **SMALL)


def test_new_classes_keep_the_boxes_and_the_objectness():
    weights = lively_weights(zoo.describe("yolox_nano", **SMALL).graph)
    fewer = zoo.get_weights(zoo.build("yolox_nano", "paddle", weights=weights, num_classes=3, **SMALL))
    changed = {name.rpartition(".")[0] for name in weights if not np.array_equal(weights[name], fewer[name])}
    assert changed == {f"head.cls_preds.{level}" for level in range(3)}
    with pytest.raises(zoo.ZooError, match="Pass num_classes=3"):
        zoo.build("yolox_nano", "paddle", weights=fewer, **SMALL)


@pytest.fixture(scope="module")
def onnx_file(data):
    return data / "models/onnx/yolox_nano/yolox_nano.onnx"


@pytest.fixture(scope="module")
def nano(data, onnx_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("yolox") / "nano.safetensors"
    assert zoo.convert(onnx_file, path, "yolox_nano", labels=data / "darknet/coco.names").difference is not None
    return path


def test_the_official_export_gives_onnx_runtimes_numbers_and_boxes(data, onnx_file, nano, backend):
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx_file)
    predictor = zoo.Predictor(nano, backend=backend, data_format="NCHW")
    for picture in predictor.preprocess(data / "photos"):
        (expected,) = session.run(None, {"images": picture[None]})
        assert_parity(as_official_rows(predictor.run(picture[None])), expected)
    (result,) = predictor.predict(data / "photos/dog.jpg", score_threshold=0.5)
    assert [box.label for box in result.predictions] == ["dog", "bicycle", "car"]
    np.testing.assert_allclose([box.score for box in result.predictions], [0.86, 0.80, 0.80], atol=0.01)
    corners = [(133, 207, 326, 543), (52, 137, 572, 424), (466, 78, 692, 171)]
    np.testing.assert_allclose([box.box for box in result.predictions], corners, atol=1.5)


@pytest.mark.parametrize("gain", [1, 58])
def test_weights_for_normalized_pixels_get_a_warning(nano, gain, caplog):
    weights = load_file(nano)
    weights["backbone.backbone.stem.conv.conv.weight"] *= gain
    zoo.build("yolox_nano", "paddle", weights=weights)
    assert ("seems made for normalized pixels" in caplog.text) == (gain > 1)


def test_the_official_export_keeps_its_map(data, nano):
    assert 0.319 <= zoo.evaluate(nano, data / "coco", backend="paddle").map <= 0.328


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("yolox_tiny", {}, "does not fit yolox_tiny: .* Check the model"),
        ("yolox_nano", {"activation": "relu"}, "other activations"),
        ("yolox_nano", {"width": 0.5}, "misshapen"),
        ("resnet18", {}, "it ends in 9 layers, and the model in 1"),
    ],
)
def test_an_export_of_another_model_is_refused(onnx_file, name, fields, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.build(name, "paddle", weights=onnx_file, **fields)
