"""A new task and a new weight format are each one file, and one line that lists them."""

import json
import shutil

import pytest
from safetensors import safe_open

import zoo
from tests.support import TINY, assert_same_weights, tiny, with_exhaustive
from tests.toys import hue_task, text_format
from zoo.loading import formats
from zoo.tasks import lookup

HUES = {"red": 0, "green": 120, "blue": 240}
MODEL = ["resnet_cifar20", "--set=depth=8", "--set=width=4", "--set=input_size=8"]


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(lookup, "TASKS", [*lookup.TASKS, hue_task.HueTask])
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, text_format.FORMAT])


@pytest.fixture
def hues(colours, tmp_path):
    (tmp_path / "hues").mkdir()
    for picture in colours.glob("*/*.png"):
        shutil.copy(picture, tmp_path / f"hues/{HUES[picture.parent.name]}-{picture.name}")
    return tmp_path / "hues"


@pytest.fixture
def ask(cli):
    def call(*arguments):
        code, out, error = cli(*arguments, "--json")
        assert code == 0, error
        return json.loads(out)

    return call


@pytest.mark.parametrize("backend", with_exhaustive(["tf", "paddle"], quick=["paddle"]))
def test_a_toy_task_trains_scores_answers_and_converts(backend, hues, tmp_path, ask):
    on = f"--backend={backend}"
    run = ask("train", *MODEL, "--set=task=hue", "--set=radius=2", "--data", hues, "--out", tmp_path / "run", on)
    assert (run["metric"], run["best_score"], run["steps"]) == ("near", 1.0, 12 * 5)
    assert "radius: 2.0" in (tmp_path / "run/recipe.yaml").read_text()

    converted = tmp_path / "hue.safetensors"
    ask("convert", run["best"], converted, "--dtype=float16")
    assert zoo.describe(converted).task == hue_task.Hue(tolerance=45.0)
    with safe_open(converted, "numpy") as file:
        assert json.loads(file.metadata()["twinzoo"])["version"] == 2

    (scores,) = ask("eval", converted, "--data", hues, on)
    assert (scores["near"], scores["count"]) == (1.0, 48)
    (result,) = ask("predict", converted, hues / "120-0.png", on)
    assert result["predictions"][0]["score"] == pytest.approx(120, abs=30)


def test_a_toy_tasks_field_is_refused_for_another_task(colours, tmp_path):
    with pytest.raises(zoo.ZooError, match="for classification, where radius does nothing"):
        zoo.train("resnet_cifar20", radius=2, data=colours, out=tmp_path, backend="paddle")


def test_a_toy_format_is_written_and_read_wherever_weights_are(colours, tmp_path, ask):
    model, toy, on = tiny("paddle", num_classes=3, input_size=8), tmp_path / "m.toy", "--backend=paddle"
    zoo.save(model, ours := tmp_path / "ours.safetensors")
    assert ask("convert", ours, toy)["target_format"] == "toy"
    assert_same_weights(
        zoo.get_weights(zoo.build(MODEL[0], "paddle", weights=toy, num_classes=3, **TINY)), zoo.get_weights(model)
    )

    disguised, back = toy.rename(tmp_path / "m.npz"), tmp_path / "back.safetensors"
    assert ask("convert", disguised, back, "--model", ours)["source_format"] == "toy"
    picture = colours / "red/0.png"
    assert ask("predict", back, picture, on) == ask("predict", ours, picture, on)
    scores = [ask("eval", file, "--data", colours, on)[0]["per_class"] for file in (back, ours)]
    assert scores[0] == scores[1]

    still = ["--set=learning_rate=0", "--set=max_steps=1", "--set=mode=eager", "--set=val_fraction=0"]
    run = ask("train", *MODEL, f"--set=weights={disguised}", *still, "--data", colours, "--out", tmp_path / "run", on)
    assert (zoo.get_weights(zoo.load(run["last"], "paddle"))["fc.weight"] == zoo.get_weights(model)["fc.weight"]).all()


def test_a_damaged_toy_file_gets_the_usual_error(tmp_path):
    (tmp_path / "m.toy").write_bytes(text_format.MAGIC + b'{"fc.bias": [1')
    with pytest.raises(zoo.ZooError, match=r"m\.toy is damaged, or is not a toy file"):
        zoo.convert(tmp_path / "m.toy", tmp_path / "m.npz")
