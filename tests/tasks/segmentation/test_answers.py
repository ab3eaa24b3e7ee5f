"""Masks, their scores, drawings and files."""

import csv
import json
import zipfile

import cv2
import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image
from sklearn import metrics

import zoo
from tests import support
from tests.tasks.segmentation import scenes
from tests.tasks.segmentation.scenes import COLOURS, NAMES, UNLABELLED, colour_reader, draw_mask
from zoo.tasks.segmentation.overlay import class_colours
from zoo.tasks.segmentation.scores import score_pixels


@pytest.fixture(scope="module")
def reader_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "reader.safetensors"
    zoo.save(colour_reader(), path)
    return path


def without_unlabelled(seed, size):
    return draw_mask(seed, size) % UNLABELLED


def test_a_mask_is_the_best_class_of_opencvs_enlarged_logits():
    predictor = zoo.Predictor(colour_reader((12, 20)), backend="paddle", data_format="NHWC")
    picture = np.random.default_rng(0).integers(0, 256, (45, 71, 3), np.uint8)
    (result,) = predictor.predict(picture)
    expected = cv2.resize(predictor.run(predictor.preprocess(picture))[0], (71, 45)).argmax(2)
    assert (result.mask.dtype, result.size) == (np.uint8, (71, 45))
    assert np.array_equal(result.mask, expected)
    assert {each.label: each.score for each in result.predictions} == {
        name: np.mean(expected == index) for index, name in enumerate(NAMES)
    }


@pytest.mark.parametrize("preprocessing", [{"resize": "letterbox"}, {"resize": "keep_aspect"}])
def test_a_mask_lies_on_its_picture_however_that_is_fitted(preprocessing):
    masks = [without_unlabelled(0, (48, 64)), without_unlabelled(1, (64, 40))]
    predictor = zoo.Predictor(colour_reader((96, 96), **preprocessing), backend="paddle")
    for result, mask in zip(predictor.predict([COLOURS[mask] for mask in masks]), masks, strict=True):
        assert np.mean(result.mask == mask) > 0.995


def test_the_scores_are_scikit_learns_at_the_pictures_own_size(painted):
    model = colour_reader((5, 7), labels=())  # too coarse to be right
    scores = zoo.evaluate(model, painted, backend="paddle", ignore=UNLABELLED)
    results = zoo.Predictor(model, backend="paddle").predict(painted / "images/val")
    truth = np.concatenate([np.ravel(Image.open(each.image.replace("images", "masks"))) for each in results])
    answers = np.concatenate([each.mask.ravel() for each in results])
    truth, answers = truth[truth != UNLABELLED], answers[truth != UNLABELLED]
    assert 0.2 < scores.miou < 0.8
    assert scores.miou == pytest.approx(metrics.jaccard_score(truth, answers, average="macro"))
    assert scores.pixel_accuracy == pytest.approx(metrics.accuracy_score(truth, answers))
    assert list(scores.per_class.values()) == pytest.approx(metrics.jaccard_score(truth, answers, average=None))
    assert list(scores.per_class_recall.values()) == pytest.approx(metrics.recall_score(truth, answers, average=None))
    assert scores.confusion["1", "0"] == metrics.confusion_matrix(truth, answers)[1, 0]


def test_a_class_can_win_between_two_places_where_it_is_second():
    predictor = zoo.Predictor(colour_reader((1, 2), interpolation="nearest"), backend="paddle")
    picture = np.uint8([[[200, 0, 150], [0, 200, 150]]]).repeat(4, 1)
    assert predictor.predict(picture)[0].mask.tolist() == [[0, 0, 0, 2, 2, 1, 1, 1]]


def test_an_ignored_class_that_is_predicted_is_wrong_and_has_no_score():
    scores = score_pixels(np.array([[0, 0, 0], [1, 3, 0], [0, 0, 4]]), NAMES, ignore=0)
    assert (scores.overall["miou"], scores.overall["pixel_accuracy"]) == ((0.75 + 1) / 2, 7 / 8)


def test_colours_without_names_are_matched_by_value_or_with_a_warning(caplog):
    mask = without_unlabelled(0, (48, 64))
    data = [(COLOURS[mask], COLOURS[mask])]
    own = tuple(f"#{colour.tobytes().hex()}" for colour in COLOURS[:3])
    assert zoo.evaluate(colour_reader(labels=own), data, backend="paddle").miou == 1
    with pytest.raises(zoo.ZooError, match=f"match no single label.*{own[2]}"):
        zoo.evaluate(colour_reader(labels=(*own[:2], "#123456")), data, backend="paddle")
    zoo.evaluate(colour_reader(), data, backend="paddle")
    assert f"{own[2]} for red" in caplog.text


def test_a_value_beyond_the_models_classes_is_refused_with_the_remedy(painted):
    with pytest.raises(zoo.ZooError, match="--ignore 3"):
        zoo.evaluate(colour_reader(), painted, backend="paddle")


@pytest.mark.parametrize("size", [(48, 64), (150, 333), (20, 200)])
def test_tiles_keep_the_detail_that_one_input_loses(size):
    mask = np.random.default_rng(0).integers(0, 3, size, np.uint8)
    predictor = zoo.Predictor(colour_reader(interpolation="nearest"), backend="paddle", batch_size=3)
    (tiled,) = predictor.predict(COLOURS[mask], tile=64)
    assert np.array_equal(tiled.mask, mask)
    assert tiled.size == size[::-1]
    assert size == (48, 64) or np.mean(predictor.predict(COLOURS[mask])[0].mask == mask) < 0.7


def test_tiles_are_refused_where_they_make_no_sense():
    with pytest.raises(zoo.ZooError, match="at least 16"):
        zoo.Predictor(colour_reader(), backend="paddle").predict(COLOURS[None], tile=0)
    with pytest.raises(zoo.ZooError, match="tile does nothing"):
        zoo.Predictor(support.tiny("paddle")).predict(COLOURS[None], tile=64)


def test_written_masks_are_a_data_set_on_which_the_model_is_perfect(reader_file, painted, tmp_path, cli):
    arguments = ["--out", tmp_path / "set", "--draw", tmp_path / "drawn", "--json", "--backend", "paddle"]
    code, out, error = cli("predict", reader_file, painted / "images", *arguments)
    assert code == 0, error
    assert json.loads(out)[0].keys() == {"image", "predictions", "size"}
    with Image.open(tmp_path / "set/masks/val/9.png") as mask:
        assert (mask.mode, mask.size) == ("P", (40, 56))
    inspection = zoo.inspect_data(tmp_path / "set")
    assert (inspection.task, inspection.classes, list(inspection.splits)) == ("segmentation", NAMES, ["train", "val"])
    assert zoo.evaluate(reader_file, tmp_path / "set", backend="paddle").miou == 1
    assert len(list((tmp_path / "drawn").iterdir())) == 11


def test_a_table_of_answers_has_each_classs_share(reader_file, tmp_path, cli):
    Image.fromarray(COLOURS[np.repeat([[0, 2, 2, 2]], 16, 1).repeat(48, 0)]).save(tmp_path / "a.png")
    assert cli("predict", reader_file, tmp_path / "a.png", "--out", tmp_path / "t.csv", "--backend", "paddle")[0] == 0
    (row,) = csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert [float(row[f"share_{name}"]) for name in NAMES] == [0.25, 0, 0.75]


def test_a_drawing_tints_each_class_but_the_background_and_has_a_legend():
    mask = np.zeros((200, 300), np.uint8)
    mask[:, 150:] = 1
    picture = COLOURS[mask]
    predictor = zoo.Predictor(colour_reader(labels=("Background", "cat", "dog")), backend="paddle")
    drawing = np.asarray(zoo.draw(picture, predictor.predict(picture)[0]))
    assert np.array_equal(drawing[:100, :140], picture[:100, :140])
    halfway = (COLOURS[1].astype(int) + class_colours()[1]) / 2
    assert np.abs(drawing[:100, 160:] - halfway).max() < 15
    swatches = [(drawing[-20:] == class_colours()[index]).all(2).any() for index in range(3)]
    assert swatches == [False, True, False]


def test_eval_writes_a_report_and_a_table(painted, tmp_path, cli):
    zoo.save(colour_reader((5, 7), labels=("<b>", "green", "blue")), tmp_path / "m.safetensors")
    outputs = ["--report", tmp_path / "report", "--out", tmp_path / "t.csv", "--confusion", tmp_path / "c.png"]
    arguments = ["--data", painted, "--ignore", UNLABELLED, "--backend", "paddle", "--json"]
    code, out, error = cli("eval", tmp_path / "m.safetensors", *arguments, *outputs)
    assert code == 0, error
    (scores,) = json.loads(out)
    page = BeautifulSoup((tmp_path / "report/index.html").read_text("utf-8"), "html.parser")
    assert f"mIoU{scores['miou']:.2%}" in page.select_one(".overall").text
    assert [each.text for each in page.select(".classes span")] == ["<b>", "green", "blue"]
    assert len(page.select("figure img")) == 6
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 3
    assert all(0 < float(row["miou"]) < 1 and row["iou_green"] for row in rows)


@pytest.mark.parametrize(
    ("values", "labels", "miou"),
    [
        ([[0, 1, 1, 2], [0, 1, 2, 2]], NAMES, (1 / 2 + 1) / 2),  # the answer 0 is wrong, and no class
        ([[0, 170, 170, 250], [0, 85, 170, 250]], (), (0 + 1 / 2 + 1) / 3),  # the class 0 is 85
    ],
)
def test_a_pictures_own_scores_leave_out_the_ignored_class(values, labels, miou, tmp_path, cli):
    for part in ("images", "masks"):
        (tmp_path / "set" / part).mkdir(parents=True)
    for number, row in enumerate(values):
        Image.fromarray(COLOURS[np.repeat([[0, 0, 1, 2]], 16, 1).repeat(48, 0)]).save(
            tmp_path / f"set/images/{number}.png"
        )
        Image.fromarray(np.uint8([row]).repeat(16, 1).repeat(48, 0)).save(tmp_path / f"set/masks/{number}.png")
    zoo.save(colour_reader(labels=labels), tmp_path / "m.safetensors")
    arguments = ["--data", tmp_path / "set", "--ignore=0", "--backend=paddle", "--out", tmp_path / "t.csv"]
    code, _, error = cli("eval", tmp_path / "m.safetensors", *arguments)
    assert code == 0, error
    first, _ = csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert float(first["miou"]) == pytest.approx(miou)


def test_the_ignored_class_is_found_by_its_name_in_a_model_of_another_order(tmp_path):
    for part in ("images", "masks"):
        (tmp_path / part).mkdir()
    (tmp_path / "classes.txt").write_text("blue\nred\ngreen\n")
    Image.fromarray(COLOURS[np.repeat([[2, 2, 0, 1]], 16, 1).repeat(48, 0)]).save(tmp_path / "images/a.png")
    Image.fromarray(np.uint8([[0, 1, 1, 2]]).repeat(16, 1).repeat(48, 0)).save(tmp_path / "masks/a.png")
    scores = zoo.evaluate(colour_reader(), tmp_path, ignore=0, backend="paddle")
    assert scores.per_class == {"red": 1 / 2, "green": 1}


def test_another_precision_is_compared_by_its_masks(painted):
    scores = zoo.evaluate(colour_reader(), painted, backend="paddle", ignore=UNLABELLED, precision="float16")
    assert scores.agreement == 1


def test_humanseg_scores_what_paddleseg_gives(data, backend):
    model, people = data / "models/paddle/humanseg_v1_lite", data / "segmentation/people"
    assert zoo.evaluate(model, people, split="val", backend=backend).miou == pytest.approx(0.873, abs=0.01)


@pytest.mark.parametrize(
    ("format_name", "target"),
    [("onnx", "m.onnx"), ("paddle", "m"), ("keras", "m.keras"), ("litert", "m.tflite"), ("savedmodel", "m")],
)
def test_a_segmenter_exports_and_comes_back_as_one(format_name, target, tmp_path):
    model = support.lively("unet_resnet18", "paddle", **scenes.TINY, num_classes=3, input_size=(27, 37))
    assert zoo.export(model, tmp_path / target, format_name).difference < 1e-4
    if format_name in ("onnx", "paddle", "keras"):
        picture = COLOURS[draw_mask(0)]
        (expected,) = zoo.Predictor(model).predict(picture)
        (actual,) = zoo.Predictor(tmp_path / target, backend="paddle").predict(picture)
        assert np.mean(actual.mask == expected.mask) > 0.999
        assert zoo.describe(tmp_path / target, num_classes=5).num_classes == 5
    if format_name == "keras":
        assert b"zoo.tf" not in zipfile.ZipFile(tmp_path / target).read("config.json")  # so Keras alone opens it
