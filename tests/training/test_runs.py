"""`zoo train` and `zoo eval` as a user meets them."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import zoo
from zoo.training import state as states
from zoo.training.defaults import complete_recipe

SMALL = ["--backend", "paddle", "--set", "depth=8", "--set", "width=4", "--set", "input_size=8", "--set", "mode=eager"]


def test_from_folders_to_scores(cli, colours, tmp_path):
    command = "train", "resnet_cifar20", "--data", colours, "--out", tmp_path / "run", *SMALL, "--epochs", "40"
    command += tuple(
        f"--set={each}"
        for each in ("batch_size=12", "warmup_steps=0", "target_accuracy=1", "val_fraction=0.25", "crop=none")
    )
    code, out, _ = cli(*command, "--json")
    report = json.loads(out)
    assert (code, report["best_score"]) == (0, 1)
    assert report["steps"] < 120
    with (tmp_path / "run/history.csv").open() as file:
        assert [float(row["top1"]) for row in csv.DictReader(file)] == pytest.approx(
            [row["top1"] for row in report["history"]]
        )
    assert Image.open(tmp_path / "run/history.png").width > 600
    code, _, err = cli(*command)
    assert (code, "--resume" in err) == (2, True)
    assert cli(*command, "--resume")[0] == 0
    assert "cannot go on with 0.5" in cli(*command, "--resume", "--set", "learning_rate=0.5")[2]
    again = json.loads(
        cli("train", tmp_path / "run/recipe.yaml", "--out", tmp_path / "again", "--backend", "paddle", "--json")[1]
    )
    assert again["history"][-1]["loss"] == report["history"][-1]["loss"]

    # A split that lacks a class, spells another differently, and has one picture in the wrong folder.
    shutil.copytree(colours / "red", tmp_path / "set/val/RED")
    shutil.copytree(colours / "green", tmp_path / "set/val/green")
    shutil.copy(colours / "blue/0.png", tmp_path / "set/val/green/odd.PNG")
    models = report["best"], tmp_path / "run/checkpoint.safetensors"
    scoring = "eval", *models, "--data", tmp_path / "set", "--backend", "paddle"
    guesses = zoo.Predictor(report["best"], backend="paddle").predict(tmp_path / "set/val")
    right = [each.predictions[0].label == each.image.split("/")[-2].lower() for each in guesses]
    first, second = json.loads(cli(*scoring, "--json", "--confusion", tmp_path / "c.png")[1])
    assert (first["count"], first["split"], first["top1"], second["top1"]) == (
        33,
        "val",
        np.mean(right),
        np.mean(right),
    )
    assert first["per_class"] == {"RED": np.mean(right[:16]), "green": np.mean(right[16:])}
    assert 0.8 < first["top1"] < 1
    assert "top5" not in first
    assert (tmp_path / "c-2.png").exists()
    table = cli(*scoring)[1]
    assert f"{first['top1']:.2%}" in table
    assert "top1 by class" in table
    more = "train", report["best"], "--data", colours, "--out", tmp_path / "more", "--backend", "paddle"
    assert "before training, top1 100.00%" in cli(*more, "--set=val_fraction=0.25", "--set=max_steps=1")[2]


def test_synset_folders_score_an_imagenet_model(data, tmp_path):
    for folder, photo in (("n02110063", "dog.jpg"), ("bald_eagle", "eagle.jpg")):
        (tmp_path / folder).mkdir()
        shutil.copy(data / "photos" / photo, tmp_path / folder)
    result = zoo.evaluate("resnet18", tmp_path, backend="paddle")
    assert (result.top1, result.top5, result.per_class) == (0.5, 1, {"n02110063": 1, "bald_eagle": 0})


def test_bad_images_are_named_before_the_first_step(recipe, colours, tmp_path, caplog):
    shutil.copytree(colours, tmp_path / "data")
    (tmp_path / "data/red/cut.jpg").write_bytes(b"\xff\xd8\xff")
    arguments = {"out": tmp_path / "run", "backend": "paddle", "data": tmp_path / "data", "max_steps": 1}
    with pytest.raises(zoo.ZooError, match=r"cut\.jpg.*skip_bad_images"):
        zoo.train(recipe, **arguments)
    assert zoo.train(recipe, skip_bad_images=True, **arguments).steps == 1
    (tmp_path / "data/blue/0.png").unlink()
    with pytest.raises(zoo.ZooError, match="not the data that this run began on"):
        zoo.train(resume=True, **arguments)


def test_a_head_for_as_many_other_classes_is_replaced(recipe, tmp_path, caplog):
    zoo.convert(recipe["model"], tmp_path / "pets.safetensors", labels=["cat", "dog", "fish"])
    zoo.convert(recipe["model"], tmp_path / "rgb.safetensors", labels=["Red", "Green", "Blue"])
    for name, labels in (("rgb", ("Red", "Green", "Blue")), ("pets", ("blue", "green", "red"))):
        run = zoo.train(
            recipe, model=tmp_path / f"{name}.safetensors", out=tmp_path / name, backend="paddle", max_steps=1
        )
        assert zoo.describe(run.last).labels == labels
        assert ("the head is new" in caplog.text) == (name == "pets")


def test_a_run_inside_its_data_resumes_and_is_never_shortened(recipe, colours, tmp_path):
    shutil.copytree(colours, tmp_path / "data")
    arguments = {"out": tmp_path / "data/run", "backend": "paddle", "data": tmp_path / "data"}
    zoo.train(recipe, max_steps=7, **arguments)
    with pytest.raises(zoo.ZooError, match="epochs is the total"):
        zoo.train(resume=True, epochs=1, **arguments)
    assert len(zoo.train(resume=True, max_steps=None, **arguments).losses) == 5


def test_a_failed_validation_keeps_the_training(recipe, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("zoo.training.bookkeeper.Bookkeeper._close_epoch", fail)
    with pytest.raises(MemoryError):
        zoo.train(recipe, out=tmp_path, backend="paddle", val_fraction=0.25)
    assert states.load(tmp_path / "checkpoint.safetensors").progress.step == 4


def test_alexnets_recipe(colours):
    recipe = complete_recipe({"model": "alexnet", "data": str(colours)})
    assert (recipe.optimizer.momentum, recipe.schedule.learning_rate, recipe.optimizer.average) == (0.9, 0.001, 0.9)
    assert recipe.optimizer.weight_decay == {"*": 0.0005, zoo.describe("alexnet").graph.heads[0]: 0}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"epochs": "ten"}, "epochs: expected a whole number"),
        ({"version": 3}, "version 3"),
        ({"freeze": ["layer9"]}, "matches nothing"),
        ({"freeze": ["*"]}, "nothing would learn"),
        ({"values": [1, 2, 3]}, "need 2 values"),
        ({"optimizer": "adamw", "decay": "loss"}, "is decoupled"),
        ({"weight_decay": {"nope": 0.1}}, "matches nothing"),
        ({"boundaries": [], "warmup_steps": 12}, "outlasts the cosine"),
        ({"num_classes": 7}, "has 3"),
        ({"target_accuracy": 0.9}, "needs validation data"),
        ({"data": "nowhere"}, "cannot read .*nowhere"),
        ({"model": "yolov3_tiny"}, "no images with boxes"),
    ],
)
def test_a_bad_recipe_says_what_to_do(recipe, fields, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(recipe | fields, out=tmp_path, backend="paddle")
    assert not (tmp_path / "checkpoint.safetensors").exists()


def test_a_regressors_error_is_logged_in_its_own_units(cli, colours, tmp_path):
    rows = [f"{picture},{100 * index}\n" for index, picture in enumerate(sorted(colours.glob("*/*.png")))]
    (tmp_path / "prices.csv").write_text("path,price\n" + "".join(rows))
    command = "train", "resnet_cifar20", "--data", tmp_path / "prices.csv", "--out", tmp_path / "run", *SMALL
    _, out, err = cli(*command, "--set=task=regression", "--set=max_steps=1", "--json")
    logged = re.search(r", mae (\S+),", err)[1]
    assert float(logged) == pytest.approx(json.loads(out)["history"][0]["mae"], 1e-3)


@pytest.mark.parametrize(
    ("fields", "preset", "sizes"),
    [
        ({}, "fine_tune_on_windows", [(160, 160)]),
        ({"min_area": 1}, "fine_tune_on_windows", [(224, 224)]),
        ({"scales": [1]}, "fine_tune_on_windows", [(224, 224)]),
        ({"crop": "shift"}, "fine_tune_on_windows", [(224, 224)]),
        ({"preset": "fine_tune"}, "fine_tune", [(224, 224)]),  # as a stored recipe has it
        ({"task": "multi_label"}, "fine_tune", [(224, 224)]),
        ({"cfg": {"input_size": 384}}, "fine_tune", [(384, 384)]),
        ({"cfg": {"input_size": 96}}, "fine_tune", [(96, 96)]),
        ({"model": "vgg16_bn"}, "fine_tune", [(224, 224)]),
    ],
)
def test_a_trained_conv_net_of_the_usual_size_trains_on_windows(colours, fields, preset, sizes):
    recipe = complete_recipe({"model": "resnet18", "pretrained": True, "data": str(colours)} | fields)
    spec = zoo.describe(recipe.model, **recipe.cfg)
    assert (recipe.preset, recipe.augmentation.input_sizes(spec)) == (preset, sizes)
