import csv
import json

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support

TRAITS = ["extraversion", "neuroticism", "agreeableness", "conscientiousness", "openness"]


@pytest.mark.exhaustive
def test_a_narrow_dan_learns_from_records(cli, tmp_path):
    (data := tmp_path / "data").mkdir()
    _, seen = support.write_records(data / "a.tfrecords", "train", 100)
    images, labels = support.write_records(data / "b.tfrecords", "val", 37, seed=1)
    run = zoo.train(
        "dan",
        data=data,
        out=tmp_path / "run",
        backend="tf",
        width=4,
        input_size=32,
        batch_size=4,
        epochs=24,
        validate_every=12,
    )
    assert run.best_score > 1 - np.abs(labels - seen.mean(0)).mean() + 0.02
    damaged = bytearray((data / "a.tfrecords").read_bytes())
    damaged[999] ^= 1
    (data / "a.tfrecords").write_bytes(damaged)
    for backend in ("tf", "paddle"):
        code, out, err = cli(
            "eval", run.best, run.last, "--data", data, "--backend", backend, "--json", "--out", tmp_path / backend
        )
        reports = json.loads(out)
        assert (code, [(each["split"], each["count"]) for each in reports]) == (0, [("val", 37), ("train", 99)] * 2)
        assert reports[0]["mean_accuracy"] == pytest.approx(run.best_score, abs=1e-5)
        assert (err.count("is skipped"), "left" in err) == (1, True)
    predictor = zoo.Predictor(run.best, backend="paddle")
    scores = np.array([[each.score for each in result.predictions] for result in predictor.predict(images)])
    assert reports[0]["per_output"] == pytest.approx(
        dict(zip(TRAITS, 1 - np.abs(scores - labels).mean(0), strict=True))
    )
    with (tmp_path / "paddle/scores.csv").open() as file:
        assert [float(row["mean_accuracy"]) for row in csv.DictReader(file)] == [
            each["mean_accuracy"] for each in reports
        ]
    assert Image.open(tmp_path / "tf/scores.png").width > 300
    assert "scores.csv exists" in cli("eval", run.best, "--data", data, "--out", tmp_path / "tf")[2]

    (clip := tmp_path / "clip").mkdir()
    for index in range(3):
        Image.fromarray(images[index]).save(clip / f"{index}.png")
    (answer,) = json.loads(cli("predict", run.best, clip, "--average", "--backend", "paddle", "--json")[1])
    assert [each["label"] for each in answer["predictions"]] == TRAITS
    assert [each["score"] for each in answer["predictions"]] == pytest.approx(scores[:3].mean(0), abs=1e-6)
    assert predictor.predict(clip, average=True)[0].predictions[0].score == pytest.approx(
        scores[:3, 0].mean(), abs=1e-6
    )
    with pytest.raises(zoo.ZooError, match="top_k does nothing"):
        predictor.predict(clip, top_k=2)


@pytest.fixture
def table(colours, tmp_path):
    def write(name, *columns):
        values = {"blue": (100.5, -3), "green": (200.5, 0), "red": (400.5, 1)}
        rows = [[file, *(values[file.parent.name][each] for each in columns)] for file in sorted(colours.glob("*/*"))]
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["path", *(("price", "warmth")[each] for each in columns)], *rows])
        return tmp_path / name

    return write


def test_a_classifiers_trunk_learns_targets_in_their_own_units(recipe, table, colours, tmp_path):
    arguments = {"data": table("a.csv", 0, 1), "backend": "paddle", "mode": "eager", "batch_size": 8}
    run = zoo.train(
        recipe["model"], out=tmp_path / "run", learning_rate=0.02, epochs=12, validate_every=12, **arguments
    )
    price, warmth = zoo.Predictor(run.last, backend="tf").predict(colours / "red/0.png")[0].predictions
    assert (price.label, price.score, warmth.score) == ("price", pytest.approx(400, abs=50), pytest.approx(1, abs=1))
    straight, swapped = (
        zoo.evaluate(run.last, each, backend="paddle") for each in (arguments["data"], table("b.csv", 1, 0))
    )
    assert straight.per_output == swapped.per_output
    with pytest.raises(zoo.ZooError, match="needs one for each of warmth"):
        zoo.evaluate(run.last, table("c.csv", 0), backend="paddle")
    again = zoo.train(run.last, out=tmp_path / "again", max_steps=1, **arguments | {"data": table("c.csv", 0)})
    assert zoo.describe(again.last).labels == ("price",)
    with pytest.raises(zoo.ZooError, match="another task"):
        zoo.build("resnet_cifar20", "paddle", weights=run.last, num_classes=2, **support.TINY)


def test_the_head_penalty_joins_the_loss(recipe, table, tmp_path):
    fields = {"data": table("a.csv", 1), "task": "regression", "mode": "eager", "max_steps": 1, "warmup_steps": 1}
    plain, penalised = (
        zoo.train(recipe["model"], out=tmp_path / backend, backend=backend, head_penalty=each, **fields)
        for backend, each in (("tf", 0), ("paddle", 3))
    )
    kernel = zoo.get_weights(zoo.load(plain.last, "paddle"))["fc.weight"]  # the first step's rate is 0
    assert penalised.losses[0] - plain.losses[0] == pytest.approx(3 * (kernel**2).sum() / 2, 1e-4)
