"""Embeddings as answers, in files, and scored by nearest neighbours, which scikit-learn checks."""

import csv
import json
import runpy
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import zoo
from tests import support
from tests.support import ROOT, assert_parity
from zoo.files import large_arrays
from zoo.graph.task_records import Embedding
from zoo.tasks.embedding import neighbours

TINY_DINOV2 = {"width": 24, "heads": 3, "depth": 2, "grid": 5, "input_size": (28, 42)}


def scikit_learns():
    return KNeighborsClassifier(20, metric="cosine", weights=lambda distance: np.exp((1 - distance) / 0.07))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("embedder") / "m.safetensors"
    zoo.save(support.lively("dinov2_small", "paddle", **TINY_DINOV2), path)
    return path


@pytest.fixture(scope="module")
def blurred(tmp_path_factory):
    """Three classes that overlap. Only train has the first."""
    folder, rng = tmp_path_factory.mktemp("blurred"), np.random.default_rng(0)
    for split, names, count in (("train", "abc", 12), ("val", "bc", 14)):
        for name in names:
            (folder / split / name).mkdir(parents=True)
            for index in range(count):
                colour = rng.integers(0, 150, 3) + 60 * (np.arange(3) == "abc".index(name))
                pixels = np.uint8(rng.integers(0, 40, (12, 14, 3)) + colour)
                Image.fromarray(pixels).save(folder / split / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def embedded(model, blurred):
    """For each split, the embeddings and the classes."""
    predictor = zoo.Predictor(model, backend="paddle")
    splits = {split: predictor.predict(blurred / split) for split in ("train", "val")}
    return {
        split: (
            np.stack([each.embedding for each in results]),
            np.array([each.image.split("/")[-2] for each in results]),
        )
        for split, results in splits.items()
    }


def test_a_model_without_classes_answers_with_its_outputs(backend, colours):
    predictor = zoo.Predictor(support.tiny(backend, num_classes=0))
    results = predictor.predict(colours / "red")
    assert_parity(np.stack([each.embedding for each in results]), predictor.run(predictor.preprocess(colours / "red")))
    assert (results[0].predictions, results[0].embedding.dtype, results[0].size) == ((), np.float32, (14, 12))
    with pytest.raises(zoo.ZooError, match="is for embedding, where top_k does nothing"):
        predictor.predict(colours / "red", top_k=1)


def test_the_task_cuts_a_classifiers_head_off(colours, tmp_path):
    zoo.convert("resnet_cifar32", tmp_path / "m.safetensors", task="embedding")
    expected = zoo.Predictor(zoo.build("resnet_cifar32", "paddle", pretrained=True, num_classes=0))
    for predictor in (
        zoo.Predictor("resnet_cifar32", backend="paddle", task="embedding"),
        zoo.Predictor(tmp_path / "m.safetensors", backend="paddle"),
    ):
        assert predictor.predict(colours / "red/0.png") == expected.predict(colours / "red/0.png")


def test_an_imported_model_without_labels_keeps_the_projection_that_it_may_end_in(tmp_path, caplog):
    import onnx

    zoo.export(support.tiny("paddle", num_classes=7), path := tmp_path / "m.onnx")
    bare = onnx.load(path)
    del bare.metadata_props[:]
    onnx.save(bare, path := tmp_path / "bare.onnx")
    with caplog.at_level("INFO", "zoo"):
        spec = zoo.describe(path, task="embedding", input_size=32)
    assert (spec.task, spec.graph.output_types[0].shape) == (Embedding(), (7,))
    assert "with --outputs" in caplog.text
    assert zoo.describe(path, num_classes=0, input_size=32).graph.output_types[0].shape == (16,)


def test_a_map_is_no_embedding(colours):
    spec = zoo.describe("resnet_cifar20", outputs="conv1")
    predictor = zoo.Predictor(zoo.build("resnet_cifar20", "paddle", outputs="conv1"))
    assert spec.task == Embedding()
    with pytest.raises(zoo.ZooError, match="so it gives no answers"):
        predictor.predict(colours / "red")
    for name, options in (("resnet_cifar20", {"outputs": "conv1"}), ("yolov3_tiny", {})):
        with pytest.raises(zoo.ZooError, match="cannot be read for embedding"):
            zoo.describe(name, task="embedding", **options)


def test_class_folders_are_still_data_for_classification(colours):
    assert zoo.inspect_data(colours).task == "classification"


def test_predict_writes_and_prints_the_embeddings(model, blurred, embedded, tmp_path, cli):
    (bad := tmp_path / "bad.png").write_text("no picture")
    code, out, _ = cli(
        "predict", model, blurred / "val", bad, "--backend=paddle", "--json", "--out", tmp_path / "e.npz"
    )
    answers = [answer for answer in json.loads(out) if "error" not in answer]
    with np.load(tmp_path / "e.npz", allow_pickle=False) as file:
        assert (code, file["images"].tolist()) == (2, [answer["image"] for answer in answers])
        assert_parity(file["embeddings"], embedded["val"][0])
        assert np.array_equal(file["embeddings"], np.float32([answer["embedding"] for answer in answers]))
    code, out, _ = cli("predict", model, blurred / "val", "--backend=paddle", "--out", tmp_path / "e.csv")
    assert (code, out) == (0, "")
    assert "an embedding of 24 numbers" in cli("predict", model, answers[0]["image"], "--backend=paddle")[1]
    assert_parity(np.loadtxt(tmp_path / "e.csv", delimiter=",", skiprows=1, usecols=range(1, 25)), embedded["val"][0])


def test_no_file_is_left_without_embeddings(model, colours, tmp_path, cli):
    (bad := tmp_path / "bad.png").write_text("no picture")
    assert cli("predict", model, bad, "--backend=paddle", "--out", tmp_path / "e.npz")[0] == 2
    code, _, error = cli("predict", "resnet_cifar32", colours, "--backend=paddle", "--out", tmp_path / "e.npz")
    assert (code, "--task embedding" in error) == (2, True)
    assert list(tmp_path.iterdir()) == [bad]


def test_the_vote_is_scikit_learns_in_any_number_of_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "_VOTERS_AT_ONCE", 13)
    rng = np.random.default_rng(0)
    known, classes, queries = rng.normal(size=(200, 6)), rng.integers(0, 7, 200), rng.normal(size=(30, 6))
    is_present = rng.random(200) < 0.9
    votes = np.exp(neighbours.Voters(known, classes, is_present, 7).vote(queries, np.full(30, -1)))
    expected = scikit_learns().fit(known[is_present], classes[is_present]).predict_proba(queries)
    assert_parity(votes / votes.sum(1, keepdims=True), expected)


def test_eval_scores_by_the_neighbours_in_the_train_split(model, blurred, embedded, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(large_arrays, "_MOST_BYTES_IN_MEMORY", 100)
    vectors, truth = embedded["val"]
    expected = scikit_learns().fit(*embedded["train"]).predict(vectors)
    files = "--out", tmp_path / "a.csv", "--report", tmp_path / "report", "--confusion", tmp_path / "c.png"
    code, out, error = cli("eval", model, "--data", blurred, "--backend=paddle", "--json", *files)
    (scores,) = json.loads(out)
    assert (code, scores["count"], "20 nearest neighbours" in error) == (0, 28, True)
    assert 0.3 < scores["top1"] == np.mean(expected == truth) < 1
    assert scores["macro_f1"] == pytest.approx(f1_score(truth, expected, average="macro"))
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert sorted((row["label"], row["predicted"]) for row in rows) == sorted(zip(truth, expected, strict=True))
    assert "nearest neighbours" in (tmp_path / "report/index.html").read_text()
    assert (tmp_path / "c.png").exists()


@pytest.mark.parametrize("case", ["the train split", "no train split", "val is train"])
def test_a_picture_never_finds_itself(case, model, blurred, embedded):
    data, split = {
        "the train split": (blurred, "train"),
        "no train split": (blurred / "train", None),
        "val is train": ({"train": blurred / "train", "val": blurred / "train"}, None),
    }[case]
    vectors, truth = embedded["train"]
    expected = cross_val_predict(scikit_learns(), vectors, truth, cv=LeaveOneOut())
    assert zoo.evaluate(model, data, split=split, backend="paddle").top1 == np.mean(expected == truth) < 1


def test_an_unreadable_training_picture_does_not_vote(model, blurred, tmp_path):
    folder = shutil.copytree(blurred, tmp_path / "data")
    (folder / "train/b/0.png").write_text("no picture")
    with_bad = zoo.evaluate(model, folder, backend="paddle")
    (folder / "train/b/0.png").unlink()
    assert with_bad.confusion == zoo.evaluate(model, folder, backend="paddle").confusion


def test_another_precision_is_compared_by_its_votes(model, blurred):
    evaluation = zoo.evaluate(model, blurred, backend="tf", precision="float16")
    assert (evaluation.precision, evaluation.agreement > 0.9) == ("float16", True)


def test_one_class_gives_no_score(model, colours):
    with pytest.raises(zoo.ZooError, match="fewer than two classes"):
        zoo.evaluate(model, [(path, "red") for path in (colours / "red").iterdir()], backend="paddle")


@pytest.mark.parametrize(
    ("name", "format"),
    [("m.onnx", None), ("m.keras", None), ("m.tflite", None), ("saved", "savedmodel"), ("program", "paddle")],
)
def test_each_export_is_checked_and_those_that_open_give_the_embeddings(
    name, format, model, blurred, embedded, tmp_path
):
    assert zoo.export(model, tmp_path / name, format).difference < 1e-4
    if name in ("m.onnx", "m.keras", "program"):
        results = zoo.Predictor(tmp_path / name, backend="paddle").predict(blurred / "val")
        assert_parity(np.stack([each.embedding for each in results]), embedded["val"][0])


def test_the_example_finds_a_smaller_copy_and_a_like_picture(data, tmp_path, monkeypatch, capsys):
    def run(*options):
        monkeypatch.setattr(sys, "argv", ["similar_pictures.py", str(tmp_path), "--backend=paddle", *options])
        runpy.run_path(str(ROOT / "examples/similar_pictures.py"))
        return capsys.readouterr().out.replace(f"{tmp_path}/", "").splitlines()

    tulips, daisies = (sorted((data / "flowers/train").glob(f"{name}*/*.jpg")) for name in ("tulip", "daisy"))
    for name, original in {"dog": data / "photos/dog.jpg", "tulip": tulips[0], "daisy": daisies[0]}.items():
        shutil.copy(original, tmp_path / f"{name}.jpg")
    Image.open(tmp_path / "dog.jpg").reduce(2).save(tmp_path / "copy.jpg", quality=60)
    _, pair = run()
    assert pair.split()[1:] == ["copy.jpg", "dog.jpg"]
    assert run("--like", str(daisies[1]))[0].endswith("daisy.jpg")
