"""Small data sets in the shapes that people publish. `box.safetensors` always answers their one true box."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from PIL import Image

import zoo
from tests import support
from zoo.files.text import read_labels
from zoo.training import state as states

CASES = Path(__file__).parents[1] / "cases"
COLOURS = ("green", "red")


@pytest.mark.parametrize(
    ("case", "layout", "classes", "counts", "problem"),
    [
        ("roboflow_multiclass", "csv", COLOURS, {"train": (4, None), "val": (2, None), "test": (2, None)}, ""),
        ("kaggle_flat_train_test", "csv", COLOURS, {"train": (6, None)}, "left out 2 images that have no label"),
        ("kaggle_ids", "csv", ("0", "1"), {"train": (6, None)}, ""),
        ("paddleclas_lists", "lists", ("0", "1"), {"train": (4, None), "val": (2, None), "test": (2, None)}, ""),
        ("masks_in_class_folders", "folders", COLOURS, {"all": (8, None)}, "left out 8 masks"),
        ("copies_across_splits", "folders", COLOURS, {"train": (8, None), "val": (4, None)}, "4 of 4 val images"),
        ("paddledet_voc_lists", "voc", COLOURS, {"train": (6, 6), "val": (2, 2)}, ""),
        ("labelme_voc_previews", "voc", COLOURS, {"all": (3, 3)}, "left out 3 masks, previews"),
        ("roboflow_box_csv", "csv", COLOURS, {"train": (4, 5), "val": (2, 3), "test": (2, 3)}, ""),
        ("labelme_json", "labelme", COLOURS, {"all": (3, 3)}, ""),
        ("cvat_xml", "cvat", COLOURS, {"all": (3, 3)}, ""),
        ("createml", "createml", COLOURS, {"train": (3, 3)}, ""),
        ("val_is_train", "yolo", ("red", "green"), {"train": (3, 3), "val": (3, 3)}, "val is the training data"),
        ("darknet_two_names", "yolo", ("red", "green"), {"train": (4, 4), "val": (2, 2)}, ""),
        ("darknet_two_names/data", "yolo", ("red", "green"), {"train": (4, 4), "val": (2, 2)}, ""),
        ("darknet_two_names/data/obj.data", "yolo", ("red", "green"), {"train": (4, 4), "val": (2, 2)}, ""),
    ],
)
def test_a_case_is_read_rightly(case, layout, classes, counts, problem):
    inspection = zoo.inspect_data(CASES / case)
    assert (inspection.format, inspection.classes) == (layout, classes)
    assert {name: (split.images, split.boxes) for name, split in inspection.splits.items()} == counts
    assert problem in "\n".join(inspection.problems)


@pytest.mark.parametrize(
    ("case", "boxes"),
    [
        ("coco_fraction_boxes", None),
        ("coco_exif_upright_boxes", "upright"),
        ("yolo_conf_track_id", None),
        ("yolo_box_landmarks", None),
        ("yolo_sixth_column", None),
        ("darknet_two_names", None),
    ],
)
def test_the_true_box_scores_in_full(case, boxes):
    assert zoo.evaluate(CASES / "box.safetensors", CASES / case, backend="paddle", boxes=boxes).map == pytest.approx(1)


def test_eval_says_first_what_it_read_and_how_to_choose(cli):
    data = CASES / "coco_exif_upright_boxes"
    _, _, err = cli("eval", CASES / "box.safetensors", "--data", data, "--backend", "paddle")
    assert err.startswith(f"{data}, read as coco: red, green. all: 4 images, 4 boxes.")
    assert "--boxes upright" in err


@pytest.mark.parametrize("name", ["", "columns.csv", "lists.csv", "rows.csv"])
def test_multi_label_data_is_read_as_such_and_refused_by_a_classifier(name):
    inspection = zoo.inspect_data(CASES / "multi_label" / name)
    assert (inspection.task, inspection.splits["all"].images) == ("multi_label", 4)
    assert inspection.splits["all"].per_class == {"green": 2, "red": 2, "round": 2}
    with pytest.raises(zoo.ZooError, match=r"multi-label.*give the task multi_label"):
        zoo.inspect_data(CASES / "multi_label" / name, "classification")


def test_a_classifier_refuses_boxes():
    with pytest.raises(zoo.ZooError, match="holds boxes, which are for a detector"):
        zoo.inspect_data(CASES / "roboflow_box_csv", "classification")


def test_labels_that_are_not_unicode_get_a_warning(caplog):
    assert len(read_labels(CASES / "gbk_labels/labels.txt")) == 2
    assert "labels.txt is not UTF-8" in caplog.text


def test_the_command_prints_json_and_draws_without_a_framework(tmp_path):
    script = (
        "import sys; from zoo.cli.main import cli; cli.main(sys.argv[1:], standalone_mode=False); "
        "assert not {'tensorflow', 'keras', 'paddle'} & set(sys.modules)"
    )
    done = support.python("-c", script, "data", CASES / "cvat_xml", "--json", "--draw", tmp_path / "sheet.png")
    assert json.loads(done.stdout) == {
        "task": "detection",
        "format": "cvat",
        "classes": ["green", "red"],
        "splits": {"all": {"images": 3, "boxes": 3, "per_class": {"green": 1, "red": 2}}},
        "problems": [],
    }
    # The first tile shows 32 pixels on 256, from (6, 26) on. The box's sides are at pixels 8 and 24.
    tile = np.asarray(Image.open(tmp_path / "sheet.png"))[26 + 128, 6 : 6 + 256]
    plain = np.asarray(Image.open(CASES / "cvat_xml/images/p0.png").convert("RGB").resize((256, 256)))[128]
    assert np.flatnonzero((tile != plain).any(axis=1)).tolist() == [64, 192]


def test_the_command_prints_a_table(cli):
    code, out, _ = cli("data", CASES / "copies_across_splits")
    assert (code, ["images", "8", "4"] in map(str.split, out.splitlines())) == (0, True)
    assert "problem: 4 of 4 val images are also in train" in out


def test_a_run_on_misread_data_is_told_how_to_go_on(colours, tmp_path):
    """The first release read these folders, and not the list beside them."""
    data = shutil.copytree(colours, tmp_path / "data")
    (data / "train_list.txt").write_text("green/0.png 0\nred/0.png 1")
    how = {"out": tmp_path / "run", "backend": "paddle"}
    zoo.train("resnet_cifar20", depth=8, data=data, reader="folders", max_steps=1, **how)
    state = states.load(tmp_path / "run/checkpoint.safetensors")
    state.progress.recipe = evolve(state.progress.recipe, data=evolve(state.progress.recipe.data, reader=None))
    states.save(tmp_path / "run/checkpoint.safetensors", state)
    with pytest.raises(zoo.ZooError, match=r"the reading was corrected.*zoo train RUN/last\.safetensors"):
        zoo.train(resume=True, max_steps=2, **how)
    run = zoo.train(tmp_path / "run/last.safetensors", data=data, max_steps=1, out=tmp_path / "new", backend="paddle")
    assert zoo.describe(run.last).labels == COLOURS
