import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import zoo
from tests import support
from tests.oracle import noise
from tests.support import TINY, assert_parity, assert_same_weights, outputs, tiny
from zoo.backends import lookup as backends
from zoo.weights.fitting import adapt_stem


def test_list_models():
    assert zoo.list_models("resnet1*") == ["resnet18", "resnet18d", "resnet101", "resnet101d", "resnet152"]
    assert {"resnet18", "resnet50"} <= set(zoo.list_models("resnet*", pretrained=True))
    assert "alexnet" not in zoo.list_models(pretrained=True)


def test_listing_and_describing_load_no_framework():
    code = "import sys, zoo; zoo.list_models(pretrained=True); zoo.describe('yolov3').summary(); print(*sys.modules)"
    assert not {"tensorflow", "keras", "paddle", "torch", "huggingface_hub"} & set(
        support.python("-c", code).stdout.split()
    )


def test_a_seed_gives_the_same_weights_on_both_backends():
    def weights(backend, seed):
        return zoo.get_weights(zoo.build("resnet_cifar20", backend, seed=seed, **TINY))

    assert_same_weights(weights("tf", 3), weights("paddle", 3))
    assert not np.array_equal(weights("tf", 3)["fc.weight"], weights("tf", 4)["fc.weight"])


def test_embeddings_and_feature_maps_equal_timm(backend, caplog):
    weights = noise.weights({name: param.shape for name, param in zoo.describe("resnet18").graph.params.items()})
    (embedding,) = outputs(zoo.build("resnet18", backend, weights=weights, num_classes=0), noise.images(64))
    assert_parity(embedding, support.oracle()["resnet18 embedding"])
    maps = outputs(zoo.build("resnet18", backend, weights=weights, features_only=True), noise.images(64))
    assert_parity([each[:, :2] for each in maps], [support.oracle()[f"resnet18 feature {index}"] for index in range(5)])
    assert "left out with the head: fc.weight, fc.bias" in caplog.text


@pytest.mark.parametrize("name", ["vgg16", "darknet53", "yolov3", "yolov3_tiny", "dan_plus"])
def test_feature_maps_come_one_a_stride(name):
    graph = zoo.describe(name, features_only=True, input_size=64).graph
    assert [graph.shapes[output][1] for output in graph.outputs] == [64, 32, 16, 8, 4, 2]


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_the_stem_is_adapted_as_in_timm(channels):
    adapted = adapt_stem(noise.uniform("stem", (4, 3, 3, 3), -1, 1), channels)
    assert_parity(adapted, support.oracle()[f"stem {channels}"])


def test_a_file_takes_a_new_head_and_stem_where_its_family_is_unknown(tmp_path, caplog):
    def family(width):
        g = zoo.Builder(16)
        x = g.relu(g.conv("stem", g.input, width, 3))
        return zoo.ModelSpec(g.finish(g.dense("out", g.global_pool(x), 2)), labels=("cat", "naïve dog"))

    zoo.register("mine", family, width=5)
    original = zoo.build("mine", "paddle")
    zoo.save(original, tmp_path / "m.safetensors")
    del zoo.registry._entries()["mine"]
    assert zoo.describe(zoo.load(tmp_path / "m.safetensors", "tf")).labels == ("cat", "naïve dog")
    changed = zoo.load(tmp_path / "m.safetensors", "tf", num_classes=7, in_channels=1)
    assert outputs(changed, np.ones((1, 1, 9, 9), np.float32))[0].shape == (1, 7)
    assert zoo.describe(changed).labels == ()
    expected = zoo.get_weights(original)["stem.weight"].sum(1, keepdims=True)
    np.testing.assert_array_equal(zoo.get_weights(changed)["stem.weight"], expected)
    assert "the head (out) is new" in caplog.text
    assert "adapted from 3 to 1" in caplog.text


def test_load_weights_brings_labels_and_preprocessing(backend):
    model = zoo.build("resnet18", backend)
    zoo.load_weights(model, "a1_in1k")
    spec = zoo.describe(model)
    assert (spec.labels[1], spec.label_ids[1]) == ("goldfish, Carassius auratus", "n01443537")
    assert spec.preprocessing.crop_fraction == 0.95
    assert spec == zoo.describe("resnet18.a1_in1k")


def test_weights_that_do_not_fit_are_listed_and_change_nothing(backend):
    model = tiny(backend)
    before = zoo.get_weights(model)
    wrong = {name: value + 1 for name, value in before.items() if name != "bn1.bias"}
    wrong |= {"surplus": np.ones(1), "layer1.0.conv1.weight": np.ones((4, 4, 1, 1))}
    with pytest.raises(
        zoo.ZooError, match=r"missing: bn1.bias\n.*extra: surplus\n.*misshapen: layer1.0.conv1.weight is"
    ):
        zoo.load_weights(model, wrong)
    assert_same_weights(zoo.get_weights(model), before)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"num_classes": 3}, "fc.weight has 3 classes, the model has 10. Pass num_classes=3."),
        ({"in_channels": 1}, "Pass in_channels=1."),
        ({"epsilon": 1e-3}, "layer bn1 has epsilon 0.001 there and 1e-05 here"),
    ],
)
def test_a_file_of_a_near_model_says_what_differs(saved, message, tmp_path):
    zoo.save(tiny("paddle", **saved), tmp_path / "m.safetensors")
    with pytest.raises(zoo.ZooError, match=message):
        zoo.build("resnet_cifar20", "paddle", weights=tmp_path / "m.safetensors", **TINY)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet51", {}, "unknown model 'resnet51'. Did you mean 'resnet5|'resnet50'"),
        ("resnet50.a2", {}, "nor a tag of resnet50.*a1_in1k"),
        ("resnet50", {"stage": [1]}, "unknown option 'stage'. Did you mean 'stages'"),
        ("resnet50", {"num_class": 3}, "Did you mean 'num_classes'"),
        ("resnet50", {"stages": "2222"}, "stages: expected a list"),
        ("resnet50", {"stages": [2, 0]}, "stages must be between 1"),
        ("resnet50", {"stages": [2, 2.5]}, r"stages\[1\]: expected a whole number"),
        ("resnet50", {"block": "bottlenek"}, "Did you mean 'bottleneck'"),
        ("resnet50", {"num_classes": -1}, "num_classes must be"),
        ("resnet50", {"num_classes": 3, "features_only": True}, "only one of them"),
        ("resnet50", {"backend": "tensorflow"}, "unknown backend 'tensorflow'. Did you mean 'tf'"),
        ("resnet50", {"backend": None}, "name a backend: 'tf' or 'paddle'"),
        ("resnet50", {"data_format": "nhwc"}, "Did you mean 'NHWC'"),
        ("resnet50", {"input_size": (3, 32, 32)}, "input_size: expected a list of 2"),
        ("resnet50", {"seed": -1}, "seed must be at least 0"),
        ("resnet50", {"weights": "nowhere/m.safetensors"}, "cannot read nowhere/m.safetensors"),
        ("resnet50", {"weights": {"fc.bias": "text"}}, "not an array of real numbers"),
        ("alexnet", {"pretrained": True}, "alexnet has no pretrained weights"),
        ("alexnet", {"input_size": 32}, "cannot take an input of 32x32.*next size that works is 67"),
        ("yolov3", {"input_size": 400}, "multiples of 32. The next size that works is 416"),
        ("yolov3", {"num_classes": 0}, "pass features_only=True"),
        ("yolov3", {"backbone": "darknet"}, "Did you mean 'darknet53'"),
    ],
)
def test_bad_arguments_say_what_to_do(name, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.build(name, **{"backend": "paddle"} | options)


def test_a_missing_framework_names_its_extra(monkeypatch):
    monkeypatch.setattr(backends, "installed", lambda: ["paddle"])
    with pytest.raises(zoo.ZooError, match=r"tensorflow is not installed.*\[tf\]"):
        zoo.build("resnet18", "tf")
    assert type(zoo.build("resnet_cifar20", **TINY)).__module__.startswith("zoo.paddle")


class TestModelFiles:
    @pytest.fixture
    def path(self, tmp_path):
        zoo.save(tiny("paddle"), tmp_path / "a földer/m.safetensors")
        return tmp_path / "a földer/m.safetensors"

    @pytest.mark.parametrize(
        "damage",
        [
            lambda data: data[:-10],
            lambda data: data + b"\0",
            lambda data: data[:-1] + bytes([data[-1] ^ 1]),
            lambda data: data.replace(b"1e-05", b"1e-03", 1),
            lambda data: b"",
        ],
    )
    def test_damage_is_noticed(self, path, damage):
        path.write_bytes(damage(path.read_bytes()))
        with pytest.raises(zoo.ZooError, match=r"m\.safetensors is (damaged|empty)"):
            zoo.load(path, "paddle")

    def test_a_newer_version_is_refused(self, path):
        with safe_open(path, "numpy") as file:
            record = json.loads(file.metadata()["twinzoo"])
        assert record["version"] == 1
        save_file({}, path, {"twinzoo": json.dumps(record | {"version": 99})})
        with pytest.raises(zoo.ZooError, match=r"format version 99.*Upgrade"):
            zoo.load(path, "paddle")

    def test_weights_alone_need_a_name(self, path):
        save_file({"fc.bias": np.ones(1)}, path)
        with pytest.raises(zoo.ZooError, match="holds weights but no model"):
            zoo.load(path, "paddle")

    def test_a_failed_save_keeps_the_old_file(self, path, monkeypatch):
        def full(_):
            raise OSError(28, "No space left on device")

        before = path.read_bytes()
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(zoo.ZooError, match="No space left"):
            zoo.save(tiny("paddle", num_classes=2), path)
        assert path.read_bytes() == before
        assert list(path.parent.iterdir()) == [path]

    def test_others_can_read_it(self, path):
        path.with_name("plain").touch()
        assert path.stat().st_mode == path.with_name("plain").stat().st_mode
