"""Darknet's cfg files and weights, against OpenCV."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import ROOT, assert_parity, decode_boxes, outputs
from zoo.data.preprocessing import preprocess
from zoo.graph.initializers import lively_weights


def opencv(cfg, weights, batch):
    """The raw maps before every [yolo] layer, and their decoded rows; or else the last output."""
    net = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    net.enableWinograd(False)
    net.setInput(np.ascontiguousarray(batch))
    ends = [name for name in net.getLayerNames() if name.startswith("yolo_")]
    if not ends:
        return [net.forward().reshape(len(batch), -1)], None
    results = net.forward([f"conv_{int(name[5:]) - 1}" for name in ends] + ends)
    return list(results[: len(ends)]), np.concatenate(results[len(ends) :], -2)


@pytest.fixture(scope="module")
def fastest(data, tmp_path_factory):
    target, folder = tmp_path_factory.mktemp("darknet") / "fastest.safetensors", data / "darknet"
    zoo.convert(
        folder / "yolo-fastest-1.1.weights", target, folder / "yolo-fastest-1.1.cfg", labels=folder / "coco.names"
    )
    return target


@pytest.mark.parametrize(("name", "size"), [("yolo-fastest-1.1", (256, 352)), ("tiny", (224, 224))])
def test_trained_weights_equal_opencv(data, backend, name, size):
    cfg, weights = (data / f"darknet/{name}{suffix}" for suffix in (".cfg", ".weights"))
    model = zoo.build(cfg, backend, weights=weights, input_size=size)
    batch = preprocess(data / "photos/dog.jpg", zoo.describe(model)).transpose(2, 0, 1)[None]
    theirs = cv2.dnn.blobFromImage(np.asarray(Image.open(data / "photos/dog.jpg")), 1 / 255, size[::-1])
    assert np.abs(batch - theirs).max() < 1.01 / 255
    assert_parity(outputs(model, batch), opencv(cfg, weights, batch)[0])


def test_yolo_fastest_finds_the_dog_and_scores_on_coco(data, backend, fastest, cli, tmp_path):
    code, out, _ = cli(
        "predict",
        fastest,
        data / "photos/dog.jpg",
        "--backend",
        backend,
        "--json",
        "--draw",
        tmp_path,
        "--score-threshold",
        0.5,
    )
    hits = [hit for hit in json.loads(out)[0]["predictions"] if hit["label"] != "cat"]  # OpenCV sees one too
    assert (code, [(hit["index"], hit["label"]) for hit in hits]) == (0, [(2, "car"), (16, "dog"), (1, "bicycle")])
    np.testing.assert_allclose([hit["score"] for hit in hits], [0.90, 0.65, 0.53], atol=0.015)
    boxes = [(454, 76, 685, 180), (123, 221, 365, 515), (243, 187, 589, 422)]
    np.testing.assert_allclose([hit["box"] for hit in hits], boxes, atol=2)
    drawn, plain = (np.asarray(Image.open(folder / "dog.jpg"), int) for folder in (tmp_path, data / "photos"))
    change = np.abs(drawn - plain).max(2)
    assert change[250:500, 122:127].max(1).mean() > 50 > 10 > change[250:500, 130:200].mean()
    (report,) = json.loads(cli("eval", fastest, "--data", data / "coco", "--backend", backend, "--json")[1])
    assert (report["count"], report["map"], report["map50"]) == pytest.approx((50, 0.145, 0.313), abs=0.01)
    assert np.mean(list(report["per_class"].values())) == pytest.approx(report["map"])


def test_boxes_are_in_the_upright_original_under_a_letterbox(data, fastest, tmp_path):
    zoo.convert(fastest, tmp_path / "m.safetensors", preprocessing={"resize": "letterbox"})
    exif = Image.Exif()
    exif[274] = 6
    Image.open(data / "photos/dog.jpg").rotate(90, expand=True).save(tmp_path / "side.png", exif=exif)
    predictor = zoo.Predictor(tmp_path / "m.safetensors", backend="paddle", input_size=(448, 352))
    (result,) = predictor.predict(tmp_path / "side.png")
    dog = next(hit for hit in result.predictions if hit.label == "dog")
    np.testing.assert_allclose(dog.box, (130, 222, 315, 540), atol=60)
    assert predictor.preprocess(tmp_path / "side.png")[0, :, :90].std() < 1e-6


@pytest.mark.parametrize(
    ("name", "cfg"),
    [
        ("yolov3_tiny", "yolov3-tiny"),
        ("yolov3_spp", "yolov3-spp"),
        pytest.param("yolov3", "yolov3", marks=pytest.mark.exhaustive),
    ],
)
def test_the_registrys_detectors_equal_opencv_on_the_official_cfg(data, name, cfg, tmp_path):
    spec, cfg, file = zoo.describe(name), data / f"darknet/{cfg}.cfg", tmp_path / "m.weights"
    zoo.convert(lively_weights(spec.graph), file, name)
    batch = np.random.default_rng(0).random((1, 3, 96, 160), np.float32)
    maps, rows = opencv(cfg, file, batch)
    for model, backend in ((name, "tf"), (name, "paddle"), (cfg, "paddle")):
        assert_parity(outputs(zoo.build(model, backend, weights=file), batch), maps)
    assert (zoo.describe(cfg).task, zoo.describe(cfg).input_size) == (spec.task, spec.input_size)
    corners, _ = decode_boxes(zoo.describe(name, input_size=(96, 160)), maps)
    sane = rows[:, 2:4].max(1) < 10
    assert sane.sum() > 50
    theirs = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]) * (160, 96, 160, 96)
    np.testing.assert_allclose(corners[sane], theirs[sane], atol=0.01)


SMALL = """[net]\r\nwidth = 64\r\nheight=32 # a note\r\n; another
[convolutional]\nfilters=4\nsize=3\npad=1\nstride=2\nactivation=mish\nbatch_normalize=1
[maxpool]\nsize=3\nstride=2
[convolutional]\nfilters=4\ngroups=2\nsize=3\npad=1\nstride=1\nactivation=relu
[shortcut]\nfrom=-2\nactivation=linear
[convolutional]\nfilters=6\nsize=1\nstride=1\nactivation=linear
[yolo]\nmask=1\nanchors=5,6, 7,8\nclasses=1\nnum=2\nscale_x_y=1.2
"""


def test_rarer_options_equal_opencv(tmp_path):
    (cfg := tmp_path / "small.cfg").write_text(SMALL.replace("activation=relu", "activation=swish"))
    (plain := tmp_path / "plain.cfg").write_text(cfg.read_text().replace(" # a note", "").replace("; another", ""))
    spec = zoo.describe(cfg)
    zoo.convert(lively_weights(spec.graph), tmp_path / "m.weights", cfg)
    batch = np.random.default_rng(0).random((1, 3, 32, 64), np.float32)
    maps, rows = opencv(plain, tmp_path / "m.weights", batch)
    assert_parity(outputs(zoo.build(cfg, "paddle", weights=tmp_path / "m.weights"), batch), maps)
    corners, _ = decode_boxes(spec, maps)
    np.testing.assert_allclose((corners[:, :2] + corners[:, 2:]) / 2, rows[:, :2] * (64, 32), atol=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[maxpool]", "[reorg]", r"line 12, \[reorg\]: we do not read this section"),
        ("=mish", "=hardtan", "line 5.*the activation 'hardtan'"),
        ("classes=1", "classes=3", "need filters=8"),
        ("from=-2", "from=-9", "reads layer -9"),
        ("num=2", "new_coords=1", "new_coords=1 it must follow .* activation=logistic"),
        ("linear\n[yolo]", "logistic\n[yolo]", "new_coords=0 it must follow .* activation=linear"),
        ("[shortcut]\nfrom=-2\nactivation=linear", "[route]\nlayers=-1\ngroups=3", "4 channels into groups=3"),
        ("[shortcut]\nfrom=-2\nactivation=linear", "[route]\nlayers=-1\ngroup_id=1", "among groups=1"),
        ("[shortcut]", "[scale_channels]", r"must have the shape \(4, 1, 1\)"),
        ("[shortcut]\nfrom=-2\nactivation=linear", "[sam]\nfrom=-2\nactivation=mish", "does not compute mish"),
        ("[shortcut]\nfrom=-2\nactivation=linear", "[reorg3d]\nstride=3", "must divide"),
        ("[shortcut]\nfrom=-2\nactivation=linear", "[reorg3d]\nreverse=1", "reverse=1"),
        ("stride=2\nact", "strides=2\nact", "strides=2"),
        ("mask=1", "mask=2", "its mask"),
        ("size=1", "size=one", "size is 'one'"),
        ("[net]", "", "line 2 is neither"),
    ],
)
def test_what_we_lack_is_named(old, new, message, tmp_path):
    (tmp_path / "m.cfg").write_text(SMALL.replace(old, new))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.describe(tmp_path / "m.cfg")


def test_a_route_takes_its_group_of_the_channels(backend, tmp_path):
    case = ROOT / "tests/cases/darknet_route_groups"
    zoo.convert(case / "net.weights", tmp_path / "m.safetensors", case / "net.cfg")
    (result,) = zoo.Predictor(tmp_path / "m.safetensors", backend=backend).predict(case / "red.png")
    assert {hit.index: hit.score for hit in result.predictions} == pytest.approx({0: 0.1192, 1: 0.8808}, abs=1e-4)


# The blocks of yolov4-tiny, of enet-coco and of the SAM and scaled YOLOv4s.
VERSION_4 = """[net]\nwidth=64\nheight=32\nchannels=3
[convolutional]\nfilters=8\nsize=3\npad=1\nstride=2\nactivation=mish\nbatch_normalize=1
[convolutional]\nfilters=4\nsize=3\npad=1\nstride=1\nactivation=leaky\nbatch_normalize=1
[route]\nlayers=-2\ngroups=2\ngroup_id=1
[route]\nlayers=-1,-2
[convolutional]\nfilters=6\nsize=1\nstride=1\nactivation=swish
[shortcut]\nfrom=0\nactivation=leaky
[shortcut]\nfrom=1\nactivation=linear
[avgpool]
[convolutional]\nfilters=6\nsize=1\nstride=1\nactivation=logistic
[scale_channels]\nfrom=-3
[convolutional]\nfilters=6\nsize=1\nstride=1\nactivation=logistic\nbatch_normalize=1
[sam]\nfrom=-2
[maxpool]\nsize=2\nstride=2
[convolutional]\nfilters=14\nsize=3\npad=1\nstride=2\nactivation=logistic
[yolo]\nmask=0,1\nanchors=12,16, 30,20\nclasses=2\nnum=2\nscale_x_y=2.0\nnew_coords=1\nthresh=0
"""


@pytest.fixture
def version_4(tmp_path):
    (cfg := tmp_path / "v4.cfg").write_text(VERSION_4)
    zoo.convert(lively_weights(zoo.describe(cfg).graph), tmp_path / "v4.weights", cfg)
    return cfg, tmp_path / "v4.weights"


def test_the_blocks_of_yolov4_equal_opencv(version_4, backend):
    cfg, weights = version_4
    batch = np.random.default_rng(0).random((1, 3, 32, 64), np.float32)
    maps, rows = opencv(cfg, weights, batch)
    ours = outputs(zoo.build(cfg, backend, weights=weights), batch)
    assert_parity(ours, maps)
    corners, scores = decode_boxes(zoo.describe(cfg), ours)
    theirs = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]) * (64, 32, 64, 32)
    np.testing.assert_allclose(corners, theirs, atol=1e-3)
    np.testing.assert_allclose(scores, rows[:, 5:], atol=1e-5)


def test_the_loss_of_new_coords_is_least_at_the_true_size(version_4, backend):
    """A box of 27x9 goes to the anchor 30x20, so by Darknet's formula its sigmoids are sqrt(size / anchor) / 2."""
    loss = getattr(zoo, backend).YoloLoss(zoo.build(version_4[0], backend, data_format="NHWC"))
    sigmoids = np.sqrt([27 / 30, 9 / 20]) / 2

    def loss_at(offset):
        logits = np.zeros((1, 4, 8, 14), np.float32)
        logits[0, 1, 2, 9:11] = np.log(sigmoids / (1 - sigmoids)) + offset
        return float(loss([logits], [[[6.0, 8.0, 33.0, 17.0]]], [[1.0]]))

    assert all(loss_at(0) < loss_at(offset) for offset in ([0.02, 0], [-0.02, 0], [0, 0.02], [0, -0.02]))


def test_a_route_takes_the_group_of_each_of_its_layers(tmp_path):
    """OpenCV fails on this one."""
    (cfg := tmp_path / "m.cfg").write_text(
        "[net]\nwidth=2\nheight=2\nchannels=4\n[upsample]\nstride=1\n[shortcut]\nfrom=0\n"
        "[route]\nlayers=0,1\ngroups=2\ngroup_id=1"
    )
    batch = np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1).repeat(2, 2).repeat(2, 3)
    assert outputs(zoo.build(cfg, "paddle"), batch)[0][0, :, 0, 0].tolist() == [2, 3, 4, 6]


def test_reorg3d_moves_each_block_into_the_channels_row_by_row(backend, tmp_path):
    (cfg := tmp_path / "m.cfg").write_text("[net]\nwidth=6\nheight=4\nchannels=2\n[reorg3d]\nstride=2")
    batch = np.arange(48, dtype=np.float32).reshape(1, 2, 4, 6)
    (moved,) = outputs(zoo.build(cfg, backend), batch)
    assert moved.shape == (1, 8, 2, 3)
    assert moved[0, :, 1, 2].tolist() == [16, 40, 17, 41, 22, 46, 23, 47]


def test_a_cfg_alone_never_predicts(data, cli):
    code, _, err = cli("predict", data / "darknet/tiny.cfg", data / "photos/dog.jpg", "--backend", "paddle")
    assert (code, "holds no weights. Join the two: zoo convert" in err) == (2, True)
    assert zoo.describe(data / "darknet/darknet53.cfg").num_params == 41_609_928


def test_a_catalog_tag_gives_its_labels_and_letterbox_and_the_users_anchors_win(data, tmp_path):
    zoo.convert(lively_weights(zoo.describe("yolov3_tiny").graph), tmp_path / "m.weights", "yolov3_tiny")
    zoo.convert(tmp_path / "m.weights", saved := tmp_path / "m.safetensors", "yolov3_tiny.coco")
    spec = zoo.describe(saved)
    categories = json.loads((data / "coco/annotations/instances_val2017.json").read_text())["categories"]
    assert spec.preprocessing.resize == "letterbox"
    assert list(spec.labels) == [category["name"] for category in categories]
    anchors = (((1, 2),) * 3,) * 2
    zoo.convert(saved, saved, "yolov3_tiny", anchors=anchors)
    assert zoo.describe(saved).task.anchors == anchors


def test_yolov4_trains_and_goes_back_to_darknet(version_4, backend, tmp_path):
    cfg, weights = version_4
    data = ROOT / "tests/cases/labelme_json"
    zoo.train(cfg, data=data, out=tmp_path / "run", backend=backend, weights=weights, epochs=1, scales=[1.0])
    zoo.convert(tmp_path / "run/last.safetensors", trained := tmp_path / "trained.weights")
    assert trained.read_bytes() != weights.read_bytes()
    batch = np.random.default_rng(0).random((1, 3, 32, 64), np.float32)
    assert_parity(outputs(zoo.load(tmp_path / "run/last.safetensors", backend), batch), opencv(cfg, trained, batch)[0])
