"""Outputs have names, and a file that needs none of version 2 is written as version 1."""

import json

import onnxruntime
import pytest
from attrs import evolve
from safetensors import safe_open

import zoo


def two_heads(names=()):
    g = zoo.Builder(8)
    x = g.global_pool(g.conv("stem", g.input, 4, 3))
    return zoo.ModelSpec(evolve(g.finish(g.dense("a", x, 2), g.dense("b", x, 3)), output_names=tuple(names)))


def stored_record(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["twinzoo"])


def test_a_file_has_the_lowest_version_that_can_hold_it(tmp_path):
    zoo.register("two", two_heads)
    zoo.save(zoo.build("two", "paddle"), tmp_path / "plain.safetensors")
    zoo.save(zoo.build("two", "paddle", names=["age", "mood"]), tmp_path / "named.safetensors")
    plain, named = (stored_record(tmp_path / f"{name}.safetensors") for name in ("plain", "named"))
    assert (plain["version"], list(plain["spec"]["graph"])) == (
        1,
        ["input_shape", "nodes", "outputs", "heads", "features"],
    )
    assert named["version"] == 2
    assert zoo.describe(tmp_path / "plain.safetensors").output_names == ("output_0", "output_1")
    assert zoo.describe(tmp_path / "named.safetensors").output_names == ("age", "mood")


def test_the_names_reach_an_export_and_survive_a_keras_file(tmp_path):
    zoo.register("two", two_heads, names=["age", "mood"])
    zoo.build("two", "tf").save(tmp_path / "m.keras")
    done = zoo.export(tmp_path / "m.keras", tmp_path / "m.onnx")
    outputs = onnxruntime.InferenceSession(done.target).get_outputs()
    assert [(output.name, output.shape[1]) for output in outputs] == [("age", 2), ("mood", 3)]


@pytest.mark.parametrize("names", [["age"], ["age", "age"], ["age", "a b"], ["age", "input"]])
def test_names_that_cannot_serve_are_refused(names):
    with pytest.raises(zoo.ZooError, match="each of the 2 outputs needs a name of its own"):
        two_heads(names)
