"""PP-LCNet and PP-HGNetV2, beyond what every registered model must do."""

import json
import pickle

import numpy as np
import pytest

import zoo
from tests import support
from tests.oracle import make_paddleclas, noise
from tests.support import assert_parity, assert_same_weights, outputs, with_exhaustive

HGNET = "hgnetv2_b0"
PADDLECLAS = dict(np.load(make_paddleclas.PATH))


def paddleclas_state(name):
    return make_paddleclas.state_dict(json.loads(PADDLECLAS[f"{name} shapes"].item()))


def timm_weights(name):
    return noise.weights({key: param.shape for key, param in zoo.describe(name).graph.params.items()})


@pytest.mark.parametrize("name", with_exhaustive(make_paddleclas.MODELS, ["PPLCNet_x0_25", "PPHGNetV2_B0"]))
def test_paddleclas_files_give_paddleclas_logits(name, backend, tmp_path, caplog):
    path = tmp_path / f"{name}_pretrained.pdparams"
    path.write_bytes(pickle.dumps(paddleclas_state(name), protocol=4))
    ours, options = ("lcnet_100", {"width_scale": 0.25}) if name == "PPLCNet_x0_25" else (name, {})
    model = zoo.build(ours, backend, weights=path, num_classes=10, **options)
    expected = PADDLECLAS[name]
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * np.abs(expected).max()
    assert_parity(outputs(model, noise.images(make_paddleclas.SIZE))[0], expected)
    assert "shape" not in caplog.text


@pytest.mark.parametrize(
    ("theirs", "ours", "options", "left_out"),
    [
        ("PPLCNet_x0_35", "lcnet_050", {}, ()),
        ("PPLCNet_x0_35", "mobilenet_v3_small", {}, ()),
        ("PPLCNet_x0_35", "lcnet_035", {}, ("last_conv.weight",)),
        ("PPHGNetV2_B0", HGNET, {"affine": False}, ()),
        ("PPHGNetV2_B0", HGNET, {}, ("lab.scale", "lab.bias")),
    ],
)
def test_paddleclas_weights_of_another_model_are_refused(theirs, ours, options, left_out):
    state = {name: array for name, array in paddleclas_state(theirs).items() if name not in left_out}
    with pytest.raises(zoo.ZooError, match="does not fit"):
        zoo.build(ours, "paddle", weights=state, num_classes=10, **options)


def test_paddleclas_names_lead_to_ours():
    assert zoo.describe("PPHGNetV2_B0").name == HGNET
    assert zoo.list_models("pplcnet*") == ["lcnet_035", "lcnet_050", "lcnet_075", "lcnet_100", "lcnet_150"]
    for name, meant in [("pplcnet", "PPLCNet_x1_0"), ("pp_hgnetv2_b3", "PPHGNetV2_B3")]:
        with pytest.raises(zoo.ZooError, match=f"Did you mean .*{meant}"):
            zoo.describe(name)


@pytest.mark.parametrize("name", ["lcnet_035", HGNET])
def test_the_embedding_is_timms(name):
    model = zoo.build(name, "paddle", weights=timm_weights(name), num_classes=0)
    assert_parity(outputs(model, noise.images(64))[0], support.oracle()[f"{name} embedding"])


@pytest.mark.parametrize("name", ["lcnet_035", HGNET])
def test_a_timm_folder_opens(name, tmp_path):
    from safetensors.numpy import save_file

    save_file(weights := timm_weights(name), tmp_path / "model.safetensors")
    config = {"architecture": name, "num_classes": 1000, "global_pool": "avg", "pretrained_cfg": {"crop_pct": 0.95}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = zoo.load(tmp_path, "paddle")
    assert_same_weights(zoo.get_weights(model), weights)
    assert zoo.describe(model).preprocessing.crop_fraction == 0.95


def test_a_new_head_and_stem_keep_the_affine_blocks():
    weights = timm_weights(HGNET)
    varied = zoo.get_weights(zoo.build(HGNET, "paddle", weights=weights, num_classes=3, in_channels=1))
    changed = {name for name in weights if not np.array_equal(varied[name], weights[name])}
    assert changed == {"stem.stem1.conv.weight", "head.fc.weight", "head.fc.bias"}
