"""`--out` of predict and eval. What it writes is read by pycocotools, by Python's csv module, and again as data."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import zoo
from tests import support
from zoo.data.images import read_image
from zoo.inference.writers.coco_results import ImageIds, number_categories
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask
from zoo.tasks.regression import RegressionTask

CASES = support.ROOT / "tests/cases"
BOX = CASES / "box.safetensors"  # always answers one red box
PADDLE = ("--backend", "paddle")
ANIMALS = ["dog", "sofa", "=cat", "no"]
CFG = """
[net]
width=32
height=32
channels=3
[convolutional]
filters=9
size=8
stride=8
activation=leaky
[convolutional]
filters=9
size=1
activation=linear
[yolo]
mask=0
anchors=12,9
classes=4
num=1
"""


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    (folder / "x.cfg").write_text(CFG)
    zoo.convert(support.lively(folder / "x.cfg", "paddle"), folder / "x.safetensors", labels=ANIMALS)
    return folder / "x.safetensors"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("classifier") / "x.safetensors"
    zoo.convert(support.tiny("paddle", num_classes=3), path, labels=["=1+1", '-a, "b"', "@é"])
    return path


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_noise(path, seed=0, orientation=1, size=(60, 40)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
    Image.fromarray(pixels).resize(size).save(path, exif=exif)


def predict(cli, model, *arguments):
    code, out, err = cli("predict", model, *arguments, "--json", *PADDLE)
    assert code == 0, err
    return json.loads(out)


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_read(task, data):
    (dataset,) = task.open_splits(data).values()
    return dataset


def assert_same_boxes(dataset, index, result):
    rows = dataset[index].target
    assert [dataset.classes[int(row[4])] for row in rows] == [each["label"] for each in result["predictions"]]
    expected = np.reshape([each["box"] for each in result["predictions"]], (-1, 4))
    np.testing.assert_allclose(rows[:, :4] * np.tile(result["size"], 2), expected, atol=1e-3)


def test_a_classifiers_table_keeps_text_as_text_and_is_a_data_set(cli, classifier):
    names = ["=a.png", "-b.png", "in/c, d.png"]
    for seed, name in enumerate(names):
        save_noise(name, seed)
    for table in ("here.csv", "deep/er/there.CSV"):
        results = predict(cli, classifier, "./=a.png", "./-b.png", "in", "--out", table)
        rows = read_rows(table)
        assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
        for row, result in zip(rows, results, strict=True):
            first, _, third = result["predictions"]
            assert (row["label"], row["top3_label"]) == (f"'{first['label']}", f"'{third['label']}")
            assert float(row["score"]) == pytest.approx(first["score"])
            assert [int(row["width"]), int(row["height"])] == result["size"] == [60, 40]
        assert zoo.inspect_data(table).task == "classification"
        dataset = as_read(ClassificationTask, table)
        assert all(map(os.path.samefile, dataset.paths(), names))
        labels = [dataset.classes[target] for target in dataset.targets()]
        assert labels == [result["predictions"][0]["label"] for result in results]


def test_a_regressors_tables(cli):
    model = "model.safetensors"
    zoo.convert(support.tiny("paddle", num_classes=2), model, task="regression", labels=["age", "-x"])
    for seed in range(3):
        save_noise(f"in/{seed}.png", seed)
    expected = [[each["score"] for each in one["predictions"]] for one in predict(cli, model, "in", "--out", "a.csv")]
    dataset = as_read(RegressionTask, "a.csv")
    assert dataset.classes == ("age", "-x")
    np.testing.assert_allclose(list(dataset.targets()), expected, rtol=1e-6)
    Path("true.csv").write_text("image,-x,age\nin/1.png,-0.5,30\n")
    assert cli("eval", model, "--data", "true.csv", "--out", "b.csv", *PADDLE)[0] == 0
    (row,) = read_rows("b.csv")
    assert (row["image"], row["age"], row["'-x"]) == ("in/1.png", "30", "-0.5")
    assert [float(row["predicted_age"]), float(row["predicted_-x"])] == pytest.approx(expected[1], abs=1e-5)


def test_a_detectors_table_is_a_data_set(cli, detector):
    save_noise("in/a.jpg", 1, orientation=6)
    save_noise("in/b.png", 2)
    results = predict(cli, detector, "in", "--out", "boxes.csv", "--top-k", 3)
    dataset = as_read(DetectionTask, "boxes.csv")
    assert [(result["size"], len(result["predictions"])) for result in results] == [([40, 60], 3), ([60, 40], 3)]
    for index, result in enumerate(results):
        assert_same_boxes(dataset, index, result)
    command = ["predict", detector, "in/b.png", "--score-threshold", 1, *PADDLE]
    assert cli(*command)[1] == "in/b.png\n  nothing reaches the score threshold\n"
    assert cli(*command, "--out", "none.csv")[1] == ""
    assert Path("none.csv").read_text().splitlines()[1:] == ["in/b.png,,,,,,,60,40"]


def test_yolo_text_is_a_data_set_that_can_be_moved_and_trains(cli, detector):
    copies = {
        "in/a.jpg": "a.jpg",
        "in/a.png": "a-2.png",
        "in/classes.png": "classes-2.png",
        "in/turned.jpg": "turned.jpg",
        "in/images/a.jpg": "images/a.jpg",
        "in/val/a.jpg": "val/a.jpg",
        "in/.hidden/a.jpg": "_.hidden/a.jpg",
    }
    for seed, name in enumerate(copies):
        save_noise(name, seed, orientation=8 if "turned" in name else 1)
    results = predict(cli, detector, "in", "in/.hidden", "--out", "seed", "--top-k", 3)
    assert len(results) == len(copies)
    assert Path("seed/a.jpg").read_bytes() == Path("in/a.jpg").read_bytes()
    with Image.open("seed/turned.jpg") as copy:
        assert ExifTags.Base.Orientation not in copy.getexif()
        assert np.abs(np.int64(copy) - np.int64(read_image("in/turned.jpg"))).mean() < 2
    assert Path("seed/val/classes.txt").read_text().splitlines() == ANIMALS
    assert {len(line.split()) for line in Path("seed/a.txt").read_text().splitlines()} == {5}

    shutil.rmtree("in")
    Path("seed").rename("moved")
    dataset = as_read(DetectionTask, "moved")
    places = [os.path.relpath(path, "moved") for path in dataset.paths()]
    assert (sorted(places), list(dataset.classes)) == (sorted(copies.values()), ANIMALS)
    for result in results:
        assert_same_boxes(dataset, places.index(copies[result["image"]]), result)
    assert not [problem for problem in zoo.inspect_data("moved").problems if "EXIF" in problem or "left out" in problem]
    code, _, err = cli("train", detector, "--data", "moved", "--out", "run", "--set", "max_steps=1", *PADDLE)
    assert code == 0, err


def test_yolo_text_keeps_the_splits_and_gives_an_empty_file_for_no_box(cli, caplog):
    for seed, name in enumerate(["train/a.png", "train/more/b.png", "valid/a.png"]):
        save_noise(f"set/images/{name}", seed)
    Path("set/labels").mkdir()
    predict(cli, BOX, "set/images", "--out", "set/labels")
    for data in ("set", "set/labels"):
        splits = zoo.inspect_data(data).splits
        assert {name: (split.images, split.boxes) for name, split in splits.items()} == {"train": (2, 2), "val": (1, 1)}
    predict(cli, BOX, "set/images/valid/a.png", "--out", "none", "--score-threshold", 1)
    assert Path("none/a.txt").read_text() == ""
    assert len(as_read(DetectionTask, "none")[0].target) == 0
    assert "could not be decoded" not in caplog.text


def test_coco_results_of_predictions(cli, detector):
    for seed, name in enumerate(["a/0042.jpg", "a/dog.jpg", "b/42.png"]):
        save_noise(name, seed)
    results = predict(cli, detector, "a", "b", "--out", "results.json", "--top-k", 1)
    entries = json.loads(Path("results.json").read_text())
    assert [entry["image_id"] for entry in entries] == [42, "dog", "./b/42.png"]
    for entry, result in zip(entries, results, strict=True):
        (best,) = result["predictions"]
        x, y, width, height = entry["bbox"]
        assert [x, y, x + width, y + height] == pytest.approx(best["box"])
        assert (entry["category_id"], entry["category_name"]) == (best["index"] + 1, best["label"])
        assert (entry["file_name"], entry["score"]) == (result["image"], best["score"])
    assert ImageIds().assign("20240101120000123456.jpg") == "20240101120000123456"


def test_cocos_classes_get_cocos_ids(data):
    categories = json.loads((data / "coco/annotations/instances_val2017.json").read_text())["categories"]
    names = (data / "darknet/coco.names").read_text().splitlines()
    assert number_categories(names) == [category["id"] for category in categories]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "x.xlsx"], "no format ends in .xlsx. Give .csv for a table, or "),
        (["--out", "-"], "cannot write to standard output"),
        (["--out", "mine/labels.csv"], "mine/labels.csv exists"),
        (["--out", "mine"], "mine is not empty"),
        (["--out", "mine/notes"], "mine/notes is a file"),
        (["--out", "in/labels"], "among the pictures of in"),
        (["--out", "mine/notes/x.csv"], "cannot write mine/notes/x.csv"),
        (["--out", "new", "--draw", "new/drawn"], "a place of its own"),
    ],
)
def test_a_bad_out_is_refused_before_the_model_is_read(cli, arguments, message):
    save_noise("in/a.png")
    Path("mine").mkdir()
    for name in ("labels.csv", "notes"):
        Path("mine", name).write_text("mine")
    before = sorted(Path().rglob("*"))
    code, _, err = cli("predict", "absent.safetensors", "in", *arguments)
    assert (code, err.count("error:")) == (2, 1)
    assert message in err
    assert sorted(Path().rglob("*")) == before


def test_a_format_must_fit_the_task(cli, classifier):
    save_noise("in/=1+1/a.png")
    save_noise("in/@é/a.png", 1)
    for arguments in (["predict", "in", "--out", "x.json"], ["eval", "--data", "in", "--out", "x.json"]):
        code, out, err = cli(arguments[0], classifier, *arguments[1:], *PADDLE)
        assert (code, out) == (2, "")
        assert "would hold COCO results" in err
        assert "is for classification. Give .csv" in err
    assert "would hold YOLO text" in cli("predict", classifier, "in", "--out", "folder", *PADDLE)[2]
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("out", ["x.csv", "x.json", "folder"])
def test_a_run_that_fails_leaves_nothing(cli, out):
    save_noise("in/a.png")
    Path("empty").mkdir()
    Path("bad.png").write_text("no picture")
    assert "holds no images" in cli("predict", BOX, *["in"] * 4, "empty", "--batch-size", 1, "--out", out, *PADDLE)[2]
    assert "is not written" in cli("predict", BOX, "bad.png", "--out", out, *PADDLE)[2]
    assert sorted(os.listdir()) == ["bad.png", "empty", "in"]
    assert cli("predict", BOX, "bad.png", "in", "--out", out, *PADDLE)[0] == 2
    assert os.path.exists(out)


def score_with_pycocotools(annotations, results):
    truth = COCO(str(annotations))
    scoring = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return scoring.stats[:2]


def assert_same_map(cli, model, data, annotations, *arguments):
    code, out, err = cli("eval", model, "--data", data, "--out", "results.json", "--json", *arguments, *PADDLE)
    assert code == 0, err
    assert "pycocotools" not in err
    (ours,) = json.loads(out)
    assert 0.02 < ours["map"] < ours["map50"] < 1
    assert score_with_pycocotools(annotations, "results.json") == pytest.approx([ours["map"], ours["map50"]], abs=1e-9)


def to_stored(corners, orientation, upright_size):
    """By Pillow: an array of each pixel's place is turned as the picture would be."""
    width, height = upright_size[::-1] if orientation > 4 else upright_size
    places = Image.fromarray(np.arange(width * height, dtype=np.int32).reshape(height, width))
    places.getexif()[ExifTags.Base.Orientation] = orientation
    x1, y1, x2, y2 = corners
    rows, columns = np.divmod(np.asarray(ImageOps.exif_transpose(places))[y1:y2, x1:x2], width)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], (width, height)


def write_coco(model, how):
    """True boxes near some of the model's. Ids have gaps, and neither they nor the categories are in order."""
    rng = np.random.default_rng(0)
    predictor = zoo.Predictor(model, backend="paddle")
    spell = "id{}".format if how == "text ids" else int
    categories = {"sofa": (30, "Couch"), "no": (7, "no"), "dog": (11, "dog")}
    images, annotations = [], []
    for number, image_id in enumerate(map(spell, rng.permutation(8) * 3)):
        orientation = number + 1 if how in ("upright", "stored") else 1
        save_noise(f"set/{number}.jpg", number, orientation, (240, 160))
        (result,) = predictor.predict(f"set/{number}.jpg", score_threshold=0.01, top_k=12)
        size = result.size
        for each in [each for each in result.predictions if each.label in categories][::2]:
            corners = np.clip(np.int64(each.box) + rng.integers(-5, 6, 4), 0, result.size * 2)
            if how == "stored":
                corners, size = to_stored(corners, orientation, result.size)
            scale = {"fractions": np.reciprocal(np.float64(size)), "resized": (3, 2)}.get(how, (1, 1))
            x1, y1, x2, y2 = np.multiply(corners, np.tile(scale, 2)).tolist()
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": 1, "iscrowd": int(len(annotations) % 7 == 3)}
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": spell(categories[each.label][0])}
            annotations.append(ids | box)
        width, height = (720, 320) if how == "resized" else size
        images.append({"id": image_id, "file_name": f"{number}.jpg", "width": width, "height": height})
    listed = [{"id": spell(key), "name": name} for key, name in [*categories.values(), (2, "unused"), (40, "dog")]]
    Path("set/boxes.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": listed}))


@pytest.mark.parametrize("how", ["plain", "text ids", "fractions", "resized", "upright", "stored"])
def test_pycocotools_gives_the_map_that_eval_prints(cli, detector, how):
    write_coco(detector, how)
    assert_same_map(cli, detector, "set", "set/boxes.json", *(["--boxes", how] if how in ("upright", "stored") else []))


def test_boxes_of_equal_score_rank_as_in_pycocotools(cli):
    save_noise("set/a.png", size=(48, 32))
    save_noise("set/b.png", 1, size=(48, 32))
    boxes = {9: [7, 4, 23, 7], 2: [30, 20, 8, 8]}
    content = {
        "images": [{"id": 9, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
        "categories": [{"id": 5, "name": "red"}],
        "annotations": [
            {"id": key, "image_id": key, "category_id": 5, "bbox": box, "area": 1, "iscrowd": 0}
            for key, box in boxes.items()
        ],
    }
    Path("set/boxes.json").write_text(json.dumps(content))
    assert_same_map(cli, BOX, "set", "set/boxes.json")


@pytest.mark.exhaustive
def test_pycocotools_gives_the_same_map_on_real_photos(cli, data):
    darknet = data / "darknet"
    weights, cfg = darknet / "yolo-fastest-1.1.weights", darknet / "yolo-fastest-1.1.cfg"
    zoo.convert(weights, "yolo.safetensors", model=cfg, labels=darknet / "coco.names")
    assert_same_map(cli, "yolo.safetensors", data / "coco", data / "coco/annotations/instances_val2017.json")


def test_eval_says_where_pycocotools_will_differ(cli):
    shutil.copytree(CASES / "coco_fraction_boxes", "set")
    (file,) = Path("set").rglob("*.json")
    content = json.loads(file.read_text())
    for annotation in content["annotations"]:
        annotation["id"] = 0
    content["annotations"][0]["bbox"][2] = 1.2
    file.write_text(json.dumps(content))
    code, _, err = cli("eval", BOX, "--data", "set", "--out", "results.json", *PADDLE)
    assert code == 0
    for cause in ("whose id is 0", "share an id", "1 true boxes are empty or pass"):
        assert cause in err


def test_eval_numbers_data_without_ids_and_the_files_of_several_models(cli):
    save_noise("set/images/007.png", size=(48, 32))
    Path("set/labels").mkdir()
    Path("set/labels/007.txt").write_text("1 0.25 0.375 0.5 0.5\n")
    Path("set/classes.txt").write_text("green\nred\n")
    assert cli("eval", BOX, BOX, "--data", "set", "--out", "r.json", "--score-threshold", 0.5, *PADDLE)[0] == 0
    for name in ("r-1.json", "r-2.json"):
        (entry,) = json.loads(Path(name).read_text())
        assert (entry["image_id"], entry["category_id"], entry["category_name"]) == (7, 2, "red")
        assert entry["bbox"] == pytest.approx([6, 4, 24, 8], abs=0.01)
    assert "r-1.json exists" in cli("eval", "absent", "absent", "--data", "set", "--out", "r.json")[2]

    assert cli("eval", BOX, "--data", "set", "--out", "r.csv", *PADDLE)[0] == 0
    true, predicted = read_rows("r.csv")
    assert [true[title] for title in ("label", "xmin", "ymin", "xmax", "ymax")] == ["red", "0", "4", "24", "20"]
    assert (predicted["label"], predicted["predicted"], predicted["predicted_xmax"]) == ("", "red", "30")
    assert len(as_read(DetectionTask, "r.csv")[0].target) == 1


def test_eval_writes_each_pictures_truth_and_answer(cli, colours):
    zoo.convert(support.tiny("paddle", num_classes=3), "x.safetensors", labels=["red", "green", "blue"])
    _, out, _ = cli("eval", "x.safetensors", "--data", colours, "--out", "x.csv", "--json", *PADDLE)
    rows = read_rows("x.csv")
    answers = {each["image"]: each["predictions"][0]["label"] for each in predict(cli, "x.safetensors", colours)}
    assert {row["image"]: row["predicted"] for row in rows} == answers
    assert all(row["label"] == Path(row["image"]).parent.name for row in rows)
    assert np.mean([int(row["correct"]) for row in rows]) == pytest.approx(json.loads(out)[0]["top1"])
    assert zoo.inspect_data("x.csv").splits == zoo.inspect_data(colours).splits


@pytest.mark.parametrize("out", ["scores.v2", "scores.csv/"])
def test_any_other_out_of_eval_is_a_folder_of_scores(cli, out):
    assert cli("eval", BOX, "--data", CASES / "coco_fraction_boxes", "--out", out, *PADDLE)[0] == 0
    assert sorted(os.listdir(out)) == ["scores.csv", "scores.png"]


def test_several_models_get_a_report_each(cli):
    data = CASES / "coco_fraction_boxes"
    assert cli("eval", BOX, "--data", data, "--report", "one", "--out", "one/x.json", *PADDLE)[0] == 0
    assert cli("eval", BOX, BOX, "--data", data, "--report", "two", *PADDLE)[0] == 0
    files = sorted(path.as_posix() for path in Path().rglob("*.*"))
    assert files == ["one/index.html", "one/x.json", "two/1/index.html", "two/2/index.html"]
