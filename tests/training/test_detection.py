import numpy as np
import pytest

import zoo
from tests import support
from zoo.training.defaults import complete_recipe

SMALL = {"width": 4, "input_size": 64, "anchors": [[[30, 30]], [[14, 14]]]}


@pytest.mark.exhaustive
def test_a_small_detector_learns_and_scores_the_same_on_paddle(squares, tmp_path):
    fields = {"preset": "detection", "learning_rate": 0.01, "scales": [], "batch_size": 4}
    fields |= {"epochs": 200, "validate_every": 100}
    run = zoo.train("yolov3_tiny", data=squares, out=tmp_path, backend="tf", **SMALL | fields)
    assert (run.steps, len(run.history)) == (600, 2)
    first, second = (zoo.evaluate(run.last, squares, backend=backend) for backend in ("tf", "paddle"))
    assert first.map50 > 0.9
    assert second.per_class == pytest.approx(first.per_class, abs=1e-3)
    assert list(first.per_class) == ["red", "green"]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("yolov3_tiny", SMALL | {"scales": [1, 1.5]}),
        pytest.param("yolov3", {"input_size": 96, "scales": [], "learning_rate": 1e-4}, marks=pytest.mark.exhaustive),
    ],
)
def test_the_classic_recipe_takes_the_same_steps_everywhere(squares, name, fields, tmp_path):
    fields = fields | {"batch_size": 4, "epochs": 2, "warmup_steps": 2, "boundaries": [4], "mixup_off_steps": 2}
    first, *others = (
        zoo.train(name, data=squares, out=tmp_path, overwrite=True, backend=backend, mode=mode, **fields).losses
        for backend in ("tf", "paddle")
        for mode in ("graph", "eager")
    )
    assert len(set(first)) == 6
    for losses in others:
        np.testing.assert_allclose(losses, first, rtol=1e-3, atol=1e-5)
    fields |= {"momentum": 0, "mode": "eager"}
    planted = zoo.train(name, data=squares, out=tmp_path, overwrite=True, backend="paddle", **fields).losses
    assert not np.allclose(planted, first, rtol=1e-3, atol=1e-5)


def test_the_classic_recipe(squares):
    recipe = complete_recipe({"model": "yolov3", "data": str(squares)})
    settings = recipe.optimizer
    assert (settings.optimizer, settings.momentum, settings.decay, settings.weight_decay) == ("sgd", 0.9, "l2", 0.0005)
    assert [recipe.schedule.curve(1000).rate(step) for step in (799, 800, 900)] == pytest.approx([1e-3, 1e-4, 1e-5])
    assert (recipe.augmentation.mixes(919, 1000), recipe.augmentation.mixes(920, 1000)) == (True, False)


def test_new_classes_reset_only_the_heads(squares, tmp_path):
    zoo.save(model := support.lively("yolov3_tiny", "paddle", **SMALL), tmp_path / "m.safetensors")
    fields = {"data": squares, "max_steps": 1, "mode": "eager"}  # the first step's rate is 0
    run = zoo.train(tmp_path / "m.safetensors", out=tmp_path / "run", backend="paddle", **fields)
    before, after = zoo.get_weights(model), zoo.get_weights(zoo.load(run.last, "paddle"))
    changed = [name for name in before if "running" not in name and not np.array_equal(before[name], after[name])]
    assert changed == [f"levels.{level}.head.{role}" for level in (0, 1) for role in ("weight", "bias")]
    assert len(zoo.train(out=tmp_path / "run", backend="tf", resume=True, max_steps=3).losses) == 2


def test_pretrained_takes_the_backbone_and_says_so(data, caplog):
    model, trunk = (zoo.build(name, "paddle", pretrained=True) for name in ("yolov3_resnet18", "resnet18"))
    assert "resnet18.a1_in1k: only the backbone is pretrained" in caplog.text
    ours, theirs = zoo.get_weights(model), zoo.get_weights(trunk)
    assert all(np.array_equal(ours[f"backbone.{name}"], theirs[name]) for name in theirs if not name.startswith("fc"))
    with pytest.raises(zoo.ZooError, match="no pretrained weights"):
        zoo.Predictor("yolov3_resnet18", backend="paddle")


def test_a_saved_model_is_a_backbone(tmp_path):
    zoo.save(trunk := support.lively("resnet18", "paddle", width=4), tmp_path / "m.safetensors")
    model = zoo.build("yolov3", "paddle", backbone=tmp_path / "m.safetensors", width=16)
    assert np.array_equal(zoo.get_weights(model)["backbone.conv1.weight"], zoo.get_weights(trunk)["conv1.weight"])


def test_drawing_never_replaces_an_original(squares, cli, tmp_path):
    zoo.save(support.lively("yolov3_tiny", "paddle", **SMALL), model := tmp_path / "m.safetensors")
    for original in (squares, squares / "0.png"):
        assert "folder of its own" in cli("predict", model, original, "--draw", squares, "--backend", "paddle")[2]
    assert cli("predict", model, *[squares / "0.png"] * 2, "--draw", tmp_path / "out", "--backend", "paddle")[0] == 0
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["0-2.png", "0.png"]
