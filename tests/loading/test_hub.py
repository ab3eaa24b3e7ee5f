import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests.support import assert_parity, assert_same_weights
from zoo.graph.initializers import lively_weights
from zoo.weights import catalog

MOBILE = "mobilenetv3_small_100"


def repository(folder, config, model=MOBILE, **options):
    weights = lively_weights(zoo.describe(model, **options).graph)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": model} | config))
    return weights


def test_a_hub_checkpoint_is_opened_by_its_config(data, monkeypatch, cli):
    monkeypatch.setattr(catalog, "everything", dict)
    predictor = zoo.Predictor("hf:timm/resnet18.a1_in1k", backend="paddle")
    logits = np.load(data / "timm_logits/resnet18.a1_in1k.npz")
    assert_parity(predictor.run(predictor.preprocess(data / "photos/dog.jpg"))[0], logits["dog.jpg"].ravel())
    code, out, _ = cli("predict", "hf:timm/resnet18.a1_in1k", data / "photos/eagle.jpg", "--backend=paddle", "--json")
    assert (code, json.loads(out)[0]["predictions"][0]["index"]) == (0, logits["eagle.jpg"].argmax())
    assert predictor.spec.labels[22].startswith("bald eagle")


def test_the_config_gives_shape_preprocessing_and_labels(tmp_path):
    inner = {"input_size": [1, 64, 96], "mean": [0.4], "std": [0.2], "crop_pct": 1.0, "crop_mode": "squash"}
    config = {"num_classes": 2, "label_names": ["n1", "n2"], "label_descriptions": {"n2": "dög"}, "global_pool": "avg"}
    config |= {"pretrained_cfg": inner | {"num_classes": 1000, "tag": "x"}, "model_args": {"drop_path_rate": 0.1}}
    weights = repository(tmp_path, config, num_classes=2, in_channels=1)
    spec = zoo.describe(model := zoo.load(tmp_path, "paddle"))
    assert (spec.name, spec.graph.input_shape, spec.labels) == ("mobilenet_v3_small", (1, 64, 96), ("n1", "dög"))
    assert spec.preprocessing == zoo.Preprocessing("stretch", 1.0, "bicubic", mean=(0.4,), std=(0.2,))
    assert_same_weights(zoo.get_weights(model), weights)


def test_an_old_flat_config_opens(tmp_path):
    repository(tmp_path, {"num_classes": 2, "labels": ["a", "b"], "crop_pct": 0.9}, num_classes=2)
    spec = zoo.describe(tmp_path)
    assert (spec.labels, spec.preprocessing.crop_fraction) == (("a", "b"), 0.9)


def test_a_checkpoint_without_a_head_can_get_one(tmp_path):
    weights = repository(tmp_path, {"num_classes": 0}, num_classes=0)
    assert zoo.describe(tmp_path).num_classes == 0
    for model in (
        zoo.load(tmp_path, "paddle", num_classes=3),
        zoo.build(MOBILE, "paddle", weights=tmp_path, num_classes=3),
    ):
        assert zoo.describe(model).num_classes == 3
        assert np.array_equal(zoo.get_weights(model)["conv_head.weight"], weights["conv_head.weight"])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "efficientnet_es"}, "lack its architecture, 'efficientnet_es'.* have: efficientnet_b"),
        ({"architecture": "../x.yaml"}, "lack its architecture"),
        ({"model_args": {"act_layer": "relu"}}, "model_args that we lack: act_layer"),
        ({"global_pool": "max"}, "global_pool 'max'"),
        ({"label_names": ["a"]}, "config.json.*1000 classes but 1 labels"),
        ({"pretrained_cfg": {"mean": "imagenet"}}, "config.json.*mean: expected a list"),
        ({"num_classes": 7}, "has 1000 classes"),
    ],
)
def test_a_config_that_we_cannot_follow_is_explained(config, message, tmp_path):
    repository(tmp_path, config)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(tmp_path, "paddle")


def test_a_named_model_takes_a_strangers_weights_with_a_warning(tmp_path, caplog):
    repository(tmp_path, {"architecture": "mobilenetv3_small_new", "pretrained_cfg": {"mean": [0.5] * 3}})
    assert zoo.describe(zoo.build(MOBILE, "paddle", weights=tmp_path)).preprocessing.mean == (0.5,) * 3
    assert "compare this model's outputs" in caplog.text


def test_a_tf_variant_brings_its_padding_and_epsilon(tmp_path):
    repository(tmp_path, {}, f"tf_{MOBILE}")
    for model in (tmp_path, f"local-dir:{tmp_path}", zoo.build(MOBILE, "paddle", weights=tmp_path)):
        graph = zoo.describe(model).graph
        assert (graph["conv_stem"].op.padding, graph["bn1"].op.epsilon) == ("same", 1e-3)


def test_weights_taken_from_beside_their_config_get_a_warning(tmp_path, caplog):
    repository(tmp_path, {}, f"tf_{MOBILE}")
    zoo.build(MOBILE, "paddle", weights=tmp_path / "model.safetensors")
    assert "taken without the config.json beside it" in caplog.text


@pytest.mark.parametrize("prefix", ["hf-hub:", "hf_hub:"])
def test_timms_spelling_of_an_address_is_ours(prefix):
    assert zoo.describe(f"{prefix}timm/resnet18.a1_in1k") == zoo.describe("resnet18.a1_in1k")


@pytest.mark.parametrize(
    ("model", "address"),
    [("microsoft/resnet-50", "hf:microsoft/resnet-50"), ("tf_efficientnet_b0.in1k", "hf:timm/tf_efficientnet_b0.in1k")],
)
def test_a_name_of_the_hub_is_told_its_address(model, address):
    with pytest.raises(zoo.ZooError, match=address):
        zoo.describe(model)
