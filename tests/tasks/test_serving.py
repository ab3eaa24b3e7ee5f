"""A task checks that the model can serve it."""

import numpy as np
import pytest

import zoo


@pytest.fixture
def denoiser():
    def family():
        g = zoo.Builder(16)
        return zoo.ModelSpec(g.finish(g.conv("out", g.relu(g.conv("stem", g.input, 4, 3)), 3, 3)))

    zoo.register("denoiser", family)
    return zoo.build("denoiser", "paddle")


def test_a_model_that_ends_in_a_map_gives_no_classes(denoiser, colours, tmp_path, cli):
    zoo.save(denoiser, file := tmp_path / "m.safetensors")
    for command in (
        ["predict", file, colours / "red/0.png"],
        ["eval", file, "--data", colours],
        ["train", file, "--data", colours, "--out", tmp_path / "run"],
        ["train", "denoiser", "--data", colours, "--out", tmp_path / "run", "--set=task=regression"],
    ):
        code, out, error = cli(*command, "--backend=paddle")
        assert (code, out) == (2, "")
        assert "denoiser ends in a map of shape (3, 16, 16)" in error
        assert "Predictor.run" in error
    assert not (tmp_path / "run").exists()


def test_it_still_loads_runs_and_exports(denoiser, backend, tmp_path):
    zoo.save(denoiser, tmp_path / "m.safetensors")
    predictor = zoo.Predictor(zoo.load(tmp_path / "m.safetensors", backend), data_format="NCHW")
    assert predictor.run(np.ones((2, 3, 16, 20), np.float32)).shape == (2, 3, 16, 20)
    assert zoo.export(tmp_path / "m.safetensors", tmp_path / "m.onnx", backend=backend).difference < 1e-4


def test_a_conv_head_serves_only_at_the_size_where_its_map_is_one_pixel():
    def family():
        g = zoo.Builder(8)
        return zoo.ModelSpec(g.finish(g.conv("head", g.input, 4, 8, padding=0)))

    zoo.register("convolutional", family)
    model, picture = zoo.build("convolutional", "paddle"), np.zeros((8, 8, 3), np.uint8)
    assert len(zoo.Predictor(model).predict(picture)[0].predictions) == 4
    with pytest.raises(zoo.ZooError, match=r"ends in a map of shape \(4, 2, 2\)"):
        zoo.Predictor(model, input_size=9).predict(picture)
