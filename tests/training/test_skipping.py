"""A picture that cannot be read ends neither a run nor an evaluation."""

import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open

import zoo
from tests import support
from tests.training.test_steps import gap
from zoo.training import state as states
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe
from zoo.training.loop import Loop
from zoo.training.preparation import start


@pytest.fixture
def photos(colours, tmp_path):
    return shutil.copytree(colours, tmp_path / "photos")


def damage(*pictures):
    for picture in pictures:
        picture.write_bytes(picture.read_bytes()[:60])


@pytest.fixture
def damage_after_the_check(monkeypatch):
    """Cuts these pictures short between the check of all pictures and the first step."""

    def arrange(*pictures):
        run = Loop.run
        monkeypatch.setattr(Loop, "run", lambda *arguments: damage(*pictures) or run(*arguments))

    return arrange


def stored_record(folder):
    with safe_open(folder / "checkpoint.safetensors", "numpy") as file:
        return json.loads(file.metadata()["twinzoo"])


def test_a_run_that_skips_a_picture_resumes_to_the_same_weights(recipe, photos, colours, tmp_path, cli):
    """Each run takes a step, so that its check has passed, before the picture is damaged."""
    fields = recipe | {"data": photos, "epochs": 3, "max_steps": 1, "precision": "float64"}
    for name in ("whole", "broken", "sound"):
        zoo.train(fields, out=tmp_path / name, backend="paddle")
    zoo.train(out=tmp_path / "sound", backend="paddle", resume=True, max_steps=None)
    picture = photos / "green/3.png"
    damage(picture)

    code, out, err = cli(
        "train", "--resume", "--out", tmp_path / "whole", "--backend=paddle", "--set=max_steps=18", "--json"
    )
    report = json.loads(out)
    assert (code, report["steps"], report["skipped"], report["skipped_images"]) == (0, 18, 1, [str(picture)])
    assert err.count(f"skipped: cannot read {picture}") == 1
    assert gap(tmp_path / "whole", tmp_path / "sound") > 1e-4

    assert zoo.train(out=tmp_path / "broken", backend="paddle", resume=True, max_steps=12).skipped_images
    for name in ("tf", "repaired"):
        shutil.copytree(tmp_path / "broken", tmp_path / name)
    resumed = zoo.train(out=tmp_path / "broken", backend="paddle", resume=True, max_steps=None)
    assert resumed.skipped_images == (str(picture),)
    assert gap(tmp_path / "broken", tmp_path / "whole") == 0
    zoo.train(out=tmp_path / "tf", backend="tf", resume=True, max_steps=None)
    assert gap(tmp_path / "tf", tmp_path / "whole") < 1e-5
    shutil.copy(colours / "green/3.png", picture)
    zoo.train(out=tmp_path / "repaired", backend="paddle", resume=True, max_steps=None)
    assert gap(tmp_path / "repaired", tmp_path / "whole") == 0


def test_a_stand_in_moves_no_other_example_and_is_the_same_on_any_worker(recipe, photos):
    plan = start(complete_recipe(recipe | {"data": str(photos), "mixup": 0}), 1)
    one = Batches(plan.train, plan.task, plan.state.progress.recipe, plan.sizes, "NHWC")
    halved = complete_recipe(recipe | {"mixup": 0, "batch_size": 4})
    two = [Batches(plan.train, plan.task, halved, plan.sizes, "NHWC", 2, rank) for rank in (0, 1)]

    def epoch(workers, skipped=frozenset()):
        return np.concatenate([each.of_step(step, skipped).batches[0].images for step in range(6) for each in workers])

    sound = epoch([one])
    damage(photos / "blue/0.png")  # the first example
    damaged = epoch([one])
    assert np.count_nonzero((sound != damaged).any((1, 2, 3))) == 1
    np.testing.assert_array_equal(epoch(two), damaged)
    np.testing.assert_array_equal(epoch([one], frozenset({0})), damaged)


def test_a_batch_that_was_read_ahead_drops_a_picture_that_has_failed_since(recipe, photos, tmp_path, monkeypatch):
    """Every step has every picture, and one of them fails in the first step alone."""
    fields = recipe | {"data": photos, "batch_size": 48, "epochs": 10, "max_steps": 3, "warmup_steps": 0}
    of_step = Batches.of_step

    def fail_once(batches, step, skipped):
        if step:
            return of_step(batches, step, skipped)
        read = of_step(batches, step, frozenset({5}))
        return type(read)(read.batches, skipped, {5: "cannot read it."})

    monkeypatch.setattr(Batches, "of_step", fail_once)
    zoo.train(fields, out=tmp_path / "whole", backend="paddle")
    zoo.train(fields, out=tmp_path / "broken", backend="paddle", max_steps=1)
    zoo.train(out=tmp_path / "broken", backend="paddle", resume=True, max_steps=3)
    assert gap(tmp_path / "broken", tmp_path / "whole") == 0


def test_too_many_bad_pictures_stop_the_run_where_it_can_go_on(recipe, photos, tmp_path, damage_after_the_check):
    damage_after_the_check(*(photos / f"red/{index}.png" for index in range(3)))
    arguments = {"out": tmp_path / "run", "backend": "paddle"}
    with pytest.raises(zoo.ZooError, match=r"more than 2 images.*red/\d\.png.*--max-bad-records.*saved at") as error:
        zoo.train(recipe, data=photos, max_bad_records=2, **arguments)
    step = states.load(tmp_path / "run/checkpoint.safetensors").progress.step
    assert step > 0
    assert f"saved at step {step}," in str(error.value)
    run = zoo.train(resume=True, max_bad_records=3, **arguments)
    assert (run.steps, len(run.losses), len(run.skipped_images)) == (10, 10 - step, 3)


@pytest.mark.parametrize(("most", "message"), [(5, "more than 5 images"), (1000, "no image of this split")])
def test_data_that_is_gone_is_not_marked_as_skipped(recipe, photos, tmp_path, damage_after_the_check, most, message):
    damage_after_the_check(*photos.glob("*/*.png"))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(recipe, data=photos, out=tmp_path / "run", backend="paddle", max_bad_records=most)
    assert states.load(tmp_path / "run/checkpoint.safetensors").progress.lost_train == ()


def test_validation_skips_too(recipe, colours, tmp_path, damage_after_the_check):
    for split in ("train", "val"):
        shutil.copytree(colours, tmp_path / "photos" / split)
    picture = tmp_path / "photos/val/red/0.png"
    damage_after_the_check(picture)
    run = zoo.train(recipe, data=tmp_path / "photos", out=tmp_path / "run", backend="paddle", max_steps=2)
    assert run.skipped_images == (str(picture),)
    assert zoo.train(out=tmp_path / "run", backend="paddle", resume=True).skipped_images == (str(picture),)
    picture.unlink()
    assert run.best_score == zoo.evaluate(run.best, tmp_path / "photos", backend="paddle").top1


def test_a_validation_with_too_many_bad_pictures_is_made_up_on_resuming(recipe, colours, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(colours, tmp_path / "photos" / split)
    fields = recipe | {"data": tmp_path / "photos", "validate_every": 2, "max_steps": 1}
    for name in ("whole", "broken"):
        zoo.train(fields, out=tmp_path / name, backend="paddle")
    damage(tmp_path / "photos/val/red/0.png")
    arguments = {"backend": "paddle", "resume": True, "max_steps": 3}
    whole = zoo.train(out=tmp_path / "whole", **arguments)
    with pytest.raises(zoo.ZooError, match="raise --max-bad-records"):
        zoo.train(out=tmp_path / "broken", max_bad_records=0, **arguments)
    resumed = zoo.train(out=tmp_path / "broken", max_bad_records=1, **arguments)
    assert resumed.losses == ()
    assert [(row["step"], row["loss"], row["top1"]) for row in resumed.history] == [
        (row["step"], row["loss"], row["top1"]) for row in whole.history
    ]


def test_a_detector_skips_a_picture_and_resumes(photos, tmp_path):
    cells = photos / "red"
    for picture in cells.glob("*.png"):
        corners = "<xmin>2</xmin><ymin>3</ymin><xmax>9</xmax><ymax>8</ymax>"
        size = "<size><width>14</width><height>12</height></size>"
        box = f"<object><name>cell</name><bndbox>{corners}</bndbox></object>"
        picture.with_suffix(".xml").write_text(f"<annotation>{size}{box}</annotation>")
    fields = {"width": 2, "input_size": 32, "scales": [], "batch_size": 16, "max_steps": 1, "mode": "eager"}
    zoo.train("yolov3_tiny", data=cells, out=tmp_path / "run", backend="paddle", **fields)
    (cells / "3.png").write_bytes(b"")
    run = zoo.train(out=tmp_path / "run", backend="paddle", resume=True, max_steps=2)
    result = zoo.evaluate(run.last, cells, backend="paddle")
    assert run.skipped_images == result.skipped_images == (str(cells / "3.png"),)
    assert (run.steps, result.count) == (2, 15)


def test_a_checkpoint_that_skipped_nothing_late_keeps_its_released_fields(recipe, tmp_path):
    zoo.train(recipe, out=tmp_path, backend="paddle", max_steps=1)
    record, released = stored_record(tmp_path), stored_record(support.ROOT / "tests/stored/1/run")
    assert record["version"] == 1
    assert list(record["training"]) == list(released["training"])


def test_eval_scores_the_rest_and_names_what_it_skipped(recipe, photos, tmp_path, cli):
    model = tmp_path / "model.safetensors"
    zoo.convert(recipe["model"], model, labels=["blue", "green", "red"])
    pictures = [photos / "blue/0.png", photos / "blue/1.png", photos / "red/5.png"]
    damage(*pictures)
    command = "eval", model, "--data", photos, "--backend=paddle", "--batch-size=2", "--json"
    code, out, err = cli(*command, "--precision=float32,float16")
    exact, rounded = json.loads(out)
    assert (code, exact["count"], exact["skipped"], exact["skipped_images"]) == (0, 45, 3, list(map(str, pictures)))
    assert (rounded["count"], exact["agreement"]) == (45, 1)
    assert [err.count(f"cannot read {picture}") for picture in pictures] == [1, 1, 1]
    code, _, err = cli(*command, "--max-bad-records=2")
    assert (code, "red/5.png" in err, "raise --max-bad-records" in err) == (2, True, True)
    for picture in pictures:
        picture.unlink()
    clean = zoo.evaluate(model, photos, backend="paddle")
    assert (exact["top1"], exact["per_class"], clean.skipped_images) == (clean.top1, clean.per_class, ())
