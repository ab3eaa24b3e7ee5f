"""`zoo data` on segmentation data: the task that it tells, the shares of pixels, and the contact sheet."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.data import mask_layouts as layouts
from tests.data.mask_layouts import CLASSES, EXAMPLES, as_files

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(
    "writer",
    [
        layouts.as_folders, layouts.as_colours, layouts.as_roboflow, layouts.as_voc, layouts.as_cvat,
        layouts.as_paddleseg, layouts.as_table, layouts.as_coco_compressed, layouts.as_labelme,
        lambda root: as_files(root, "img/{name}.jpg", "ann_dir/{name}.png"),
        lambda root: as_files(root, "scans/{name}.jpg", "gt/{name}.png"),
        lambda root: as_files(root, "tile {number}/images/a.jpg", "tile {number}/masks/a.png"),
        lambda root: as_files(root, "{name}.jpg", "{name}_mask.png"),
    ],
)  # fmt: skip
def test_segmentation_is_told_from_the_data(writer, tmp_path):
    writer(tmp_path)
    inspection = zoo.inspect_data(tmp_path)
    assert inspection.task == "segmentation"
    assert sum(split.images for split in inspection.splits.values()) == len(EXAMPLES)


@pytest.mark.parametrize(
    ("writer", "task"),
    [
        (layouts.as_coco, "detection"),
        (layouts.as_yolo, "detection"),
        (lambda root: shutil.copytree(CASES / "masks_in_class_folders", root, dirs_exist_ok=True), "classification"),
    ],
)
def test_data_for_another_task_keeps_it_and_names_the_masks(writer, task, tmp_path):
    writer(tmp_path)
    inspection = zoo.inspect_data(tmp_path)
    assert inspection.task == task
    assert "give --task segmentation" in inspection.problems[-1]
    assert zoo.inspect_data(tmp_path, ignore=255).task == "segmentation"


@pytest.mark.parametrize("case", ["labelme_json", "yolo_box_landmarks", "yolo_conf_track_id", "coco_fraction_boxes"])
def test_boxes_are_not_called_segmentation(case):
    inspection = zoo.inspect_data(CASES / case)
    assert (inspection.task, "segmentation" in "".join(inspection.problems)) == ("detection", False)


def test_the_command_gives_shares_of_pixels_and_draws_the_masks(cli, tmp_path):
    layouts.as_folders(tmp_path / "data")
    _, out, _ = cli("data", tmp_path / "data", "--ignore", "3", "--json")
    pixels = np.array([example.mask for example in layouts.by_split()["val"]])
    assert json.loads(out)["splits"]["val"] == {
        "images": 2,
        "boxes": None,
        "per_class": {"background": 2, "ant": 1, "big bee": 0},
        "pixel_shares": {name: pytest.approx(np.mean(pixels == index)) for index, name in enumerate(CLASSES[:3])},
        "ignored_share": pytest.approx(np.mean(pixels == 3)),
    }

    for name in ("images", "masks"):
        layouts.save(tmp_path / "one" / name / "a.png", np.zeros((256, 256), np.uint8))
    mask = np.zeros((256, 256), np.uint8)
    mask[:64, 128:] = 1
    layouts.save(tmp_path / "one/masks/a.png", mask)
    layouts.write(tmp_path / "one/classes.txt", "background\ncat")
    _, out, _ = cli("data", tmp_path / "one", "--draw", tmp_path / "sheet.png")
    assert "cat 1 with 12.50% of pixels" in " ".join(out.split())
    above_legend = np.asarray(Image.open(tmp_path / "sheet.png"))[26 : 26 + 200, 6 : 6 + 256]
    np.testing.assert_array_equal(above_legend.any(axis=2), mask[:200])


@pytest.mark.parametrize(
    ("name", "ignore", "layout", "classes", "images"),
    [("camvid", 11, "folders", 11, [367, 101, 233]), ("people", None, "lists", 2, [200, 100, 50])],
)
def test_real_data_needs_no_flag(name, ignore, layout, classes, images, data):
    assert zoo.inspect_data(data / "segmentation" / name).task == "segmentation"
    inspection = zoo.inspect_data(data / "segmentation" / name, ignore=ignore)
    assert (inspection.format, len(inspection.classes)) == (layout, classes)
    assert [split.images for split in inspection.splits.values()] == images
