"""`out_indices`, `feature_info` and `output_stride`. timm's answers are from tests/oracle/make_features.py."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests import support
from tests.oracle import make_features, noise
from tests.support import assert_parity, assert_same_weights, lively, outputs

TIMM = dict(np.load(make_features.PATH))
QUICK = {"resnet18", "resnet18d", "mobilenetv3_small_100", make_features.VIT}
SMALL = {"stages": [1, 2, 1, 2], "width": 4, "input_size": 32}


def cases(pairs, slow_value):
    is_quick = {(name, value): name in QUICK and value != slow_value for name, value in pairs}
    return [pytest.param(*pair, marks=() if is_quick[pair] else pytest.mark.exhaustive) for pair in pairs]


def timm_weights(name):
    params = zoo.describe(name, input_size=make_features.size_of(name)).graph.params
    return noise.weights({key: param.shape for key, param in params.items()})


def assert_maps_are_timms(name, backend, option, value):
    size = make_features.size_of(name)
    model = zoo.build(name, backend, weights=timm_weights(name), input_size=size, features_only=True, **{option: value})
    maps = outputs(model, noise.images(size))
    features = zoo.describe(model).feature_info
    outline = [[info.channels, info.stride, each.shape[-1]] for info, each in zip(features, maps, strict=True)]
    assert outline == TIMM[f"{name} {option}={value} outline"].tolist()
    samples = [each.ravel() for each in make_features.sample(maps)]
    ends = np.cumsum([each.size for each in samples])
    assert_parity(samples, np.split(TIMM[f"{name} {option}={value} maps"], ends[:-1]))


@pytest.mark.parametrize(("name", "indices"), cases(make_features.CHOSEN, slow_value=2))
def test_chosen_maps_are_timms(name, indices, backend):
    assert_maps_are_timms(name, backend, "out_indices", indices)


@pytest.mark.parametrize(("name", "stride"), cases(make_features.DILATED, slow_value=16))
def test_dilated_maps_are_timms(name, stride, backend):
    assert_maps_are_timms(name, backend, "output_stride", stride)


@pytest.mark.parametrize("name", ["resnet50d", "mobilenet_v3_large"])
def test_an_output_stride_of_32_changes_nothing(name):
    assert zoo.describe(name, output_stride=32) == zoo.describe(name)


def test_dilation_keeps_a_projection_between_stages_of_one_width():
    options = SMALL | {"widths": [4, 4, 4, 4]}
    dilated, plain = zoo.describe("resnet18", output_stride=8, **options), zoo.describe("resnet18", **options)
    assert dilated.graph.params == plain.graph.params


def test_a_saved_model_gives_chosen_maps_which_are_saved_in_turn(backend, tmp_path):
    whole = lively("resnet18", "paddle", output_stride=8, **SMALL)
    zoo.save(whole, tmp_path / "whole.safetensors")
    batch = support.noise(zoo.describe(whole))
    every = outputs(zoo.load(tmp_path / "whole.safetensors", "paddle", features_only=True), batch)
    assert [each.shape[-1] for each in every] == [16, 8, 4, 4, 4]

    trunk = zoo.load(tmp_path / "whole.safetensors", backend, features_only=True, out_indices=range(1, 4))
    zoo.save(trunk, tmp_path / "trunk.safetensors")
    assert_parity(outputs(zoo.load(tmp_path / "trunk.safetensors", backend), batch), every[1:4])
    fewer = zoo.load(tmp_path / "trunk.safetensors", backend, features_only=True, out_indices=[0, 1])
    assert_parity(outputs(fewer, batch), every[1:3])


def test_a_cut_and_dilated_trunk_takes_the_plain_models_file(tmp_path):
    plain = lively("resnet18", "paddle", **SMALL)
    zoo.save(plain, tmp_path / "m.safetensors")
    options = SMALL | {"features_only": True, "out_indices": [1, 3], "output_stride": 8}
    trunk = zoo.build("resnet18", "paddle", weights=tmp_path / "m.safetensors", **options)
    kept = {name: array for name, array in zoo.get_weights(plain).items() if not name.startswith(("layer4", "fc"))}
    assert_same_weights(zoo.get_weights(trunk), kept)
    assert [info.stride for info in zoo.describe(trunk).feature_info] == [4, 8]


def test_only_a_stated_output_stride_may_differ_from_a_files(tmp_path):
    zoo.save(lively("resnet18", "paddle", output_stride=8, **SMALL), path := tmp_path / "m.safetensors")
    plain = zoo.build("resnet18", "paddle", weights=path, output_stride=32, **SMALL)
    assert zoo.describe(plain).feature_info[-1].stride == 32
    for options in ({}, {"output_stride": 16, "epsilon": 1e-3}):
        with pytest.raises(zoo.ZooError, match="another architecture"):
            zoo.build("resnet18", "paddle", weights=path, **SMALL, **options)


def test_a_timm_folder_brings_its_output_stride(tmp_path):
    save_file(timm_weights("resnet18"), tmp_path / "model.safetensors")
    config = {"architecture": "resnet18", "model_args": {"output_stride": 8}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert zoo.describe(tmp_path).graph == zoo.describe("resnet18", output_stride=8).graph


def test_a_backbone_takes_out_indices():
    backbone = {"name": "resnet18", "features_only": True, "out_indices": [1, 2, 3]}
    assert [info.stride for info in zoo.describe("yolov3_resnet18", backbone=backbone).feature_info] == [4, 8, 16]


def test_show_lists_the_maps(cli):
    settings = ["--set", "features_only=true", "--set", "out_indices=[1,-1]", "--set", "output_stride=16"]
    _, out, _ = cli("show", "resnet50", "--json", *settings)
    features = json.loads(out)["features"]
    assert [(each["channels"], each["stride"]) for each in features] == [(256, 4), (2048, 16)]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("resnet18", {"out_indices": [1]}, "Pass features_only=True"),
        ("resnet18", {"features_only": True, "out_indices": [5]}, "from 0 to 4"),
        ("resnet18", {"features_only": True, "out_indices": [-6]}, "from -5 to -1"),
        ("resnet18", {"features_only": True, "out_indices": []}, "from 0 to 4"),
        ("resnet18", {"features_only": True, "out_indices": 0}, r"such as \[0\]"),
        ("resnet18", {"features_only": True, "out_indices": [4, -1]}, "twice"),
        ("resnet18", {"features_only": True, "out_indices": "1,2"}, "out_indices"),
        ("resnet18", {"output_stride": 4}, "8, 16"),
        ("convnext_tiny", {"output_stride": 16}, r"a field of other families \(mobilenet, resnet\)"),
        ("yolov3_resnet18", {"backbone": {"name": "resnet18", "output_stride": 16}}, "Leave out its output_stride"),
    ],
)
def test_what_cannot_be_had_is_refused(name, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.describe(name, **options)
