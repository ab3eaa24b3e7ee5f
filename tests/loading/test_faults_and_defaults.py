"""What is said of weights that are not finite, and of values that nobody stated."""

import json

import numpy as np
import pytest

import zoo
from tests.support import TINY
from zoo.base.arrays import number_type
from zoo.graph.initializers import lively_weights
from zoo.weights.formats import safetensors

SPEC = zoo.describe("resnet_cifar20", **TINY)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_model_file_that_is_not_finite_names_the_tensor(dtype, value, word, tmp_path, cli):
    weights = {name: array.astype(number_type(dtype)) for name, array in lively_weights(SPEC.graph).items()}
    weights["layer2.0.conv1.weight"][1, 2, 0, 0] = value
    safetensors.write(file := tmp_path / "m.safetensors", SPEC, weights)
    with pytest.raises(zoo.ZooError, match=rf"m\.safetensors has {word} in layer2\.0\.conv1\.weight\. "):
        zoo.load(file, "paddle")
    code, out, _ = cli("show", file)
    assert code == 0
    assert f"not finite: {word} in layer2.0.conv1.weight" in out


def test_a_tensor_that_is_not_finite_has_the_sources_name():
    weights = {f"module.{name}": array for name, array in lively_weights(SPEC.graph).items()}
    weights["module.fc.bias"][0] = np.nan
    with pytest.raises(zoo.ZooError, match=r"NaN in module\.fc\.bias \(our fc\.bias\)"):
        zoo.build("resnet_cifar20", "paddle", weights=weights, **TINY)
    replaced = zoo.build("resnet_cifar20", "paddle", weights=weights, num_classes=3, **TINY)
    assert np.isfinite(zoo.get_weights(replaced)["fc.bias"]).all()


def test_a_built_model_that_is_not_finite_names_the_tensor(caplog):
    model = zoo.build("resnet_cifar20", "paddle", **TINY)
    model.state_dict()["fc.bias"].set_value(np.full(10, np.nan, np.float32))
    zoo.Predictor(model)
    assert "this resnet_cifar20 has NaN in fc.bias" in caplog.text


def test_a_conversion_without_a_model_names_the_tensor(tmp_path, caplog):
    zoo.convert({"fc.weight": np.full((2, 3), np.inf, np.float32)}, tmp_path / "m.npz")
    assert "infinity in fc.weight" in caplog.text


def defaults(cli, *arguments):
    return json.loads(cli("show", *arguments, "--json")[1])["defaults"]


def test_a_bare_name_has_only_defaults_and_a_tag_has_none(cli):
    assert defaults(cli, "resnet18") == ["input_size", "preprocessing"]
    assert defaults(cli, "resnet18", "--set", "input_size=64") == ["preprocessing"]
    assert defaults(cli, "resnet18.a1_in1k") == []


def test_an_imported_model_shows_what_it_did_not_state(tmp_path, cli):
    import keras

    layers = [keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    keras.Sequential(layers).save(source := tmp_path / "m.keras")
    out = cli("show", source)[1]
    assert "the input size is only a default" in out
    assert "the preprocessing is only a default" in out
    assert cli("convert", source, target := tmp_path / "m.safetensors")[0] == 0
    assert defaults(cli, target) == ["input_size", "preprocessing", "labels"]
    assert cli("convert", source, scaled := tmp_path / "s.safetensors", "--scale", "0.5")[0] == 0
    assert defaults(cli, scaled) == ["input_size", "labels"]
