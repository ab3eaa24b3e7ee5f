import json

import numpy as np
import pytest
from PIL import ExifTags, Image

import zoo
from zoo.data.augmentation import Augmentation
from zoo.data.augmentation.targets import BoxGeometry
from zoo.data.boxes import CLASS
from zoo.data.dataset import Example
from zoo.data.images import read_image
from zoo.data.preprocessing import Frame
from zoo.tasks.detection.average_precision import precision_curves
from zoo.tasks.detection.task import DetectionTask

open_splits = DetectionTask.open_splits


def problems(path):
    return "\n".join(zoo.inspect_data(path, "detection").problems)


CAT = [0.1, 0.2, 0.5, 0.8]  # of a picture of 100x50: the pixels 10 to 50 across, and 10 to 40 down
LINE = "1 0.3 0.5 0.4 0.6\n"


def voc(*corners, size=(100, 50), extra=""):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = "".join(
        f"<object><name>cat</name>{extra}{box.format(*sides)}</object>" for sides in corners or [(11, 11, 50, 40)]
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def coco(name, **changes):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": name, "width": 100, "height": 50}],
            "annotations": [{"image_id": 7, "category_id": 90, "bbox": [10, 10, 40, 30]} | changes],
            "categories": [{"id": 90, "name": "cat"}, {"id": 3, "name": "dog"}],
        }
    )


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            Image.new("RGB", (100, 50)).save(root / name)
        else:
            (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "path", "split"),
    [
        ({"a.JPG": None, "a.xml": voc()}, "", "all"),
        ({"valid/a.jpg": None, "valid/a.xml": voc(size=(0, 0))}, "", "val"),
        (
            {"V/JPEGImages/a.jpg": None, "V/Annotations/a.xml": voc(), "V/SegmentationClass/a.png": None}
            | {"V/ImageSets/Main/trainval.txt": "a\r\n", "V/ImageSets/Main/cat_val.txt": "a 1"},
            "", "train",
        ),
        ({"a.jpg": None, "a.xml": voc((21, 21, 100, 80), size=(200, 100))}, "", "all"),
        ({"train2017/a.jpg": None, "annotations/instances_train2017.json": coco("a.jpg")}
         | {"annotations/captions_train2017.json": coco("")}, "", "train"),
        ({"images/val/a.jpg": None, "annotations/val.json": coco("a.jpg")}, "annotations/val.json", "all"),
        ({"test/a.jpg": None, "test/_annotations.coco.json": coco("C:\\old\\a.jpg", image_id="7")}, "", "test"),
        ({"a.jpg": None, "a.txt": LINE, "classes.txt": "dog\ncat\n"}, "", "all"),
        ({"images/val/a.jpg": None, "labels/val/a.txt": LINE, "data.yaml": "names: {1: cat, 0: dog}"}, "", "val"),
        ({"images/val/a.jpg": None, "labels/val/a.txt": LINE, "data.yaml": "names: [dog, cat]"}, "images/val", "all"),
        ({"x/images/a.jpg": None, "x/labels/a.txt": "1 .1 .2 .5 .3 .2 .8",
          "d.yaml": "train: ../x/images\nnames: [dog, cat]"}, "d.yaml", "train"),
        ({"obj/a.jpg": None, "obj/a.txt": LINE, "obj.names": "dog\ncat", "train.txt": "data/obj/a.jpg"}, "", "train"),
        ({"images/a.jpg": None, "labels/a.txt": LINE, "classes.txt": "dog\ncat", "notes.json": '{"categories": []}'},
         "", "all"),
        ({"a.jpg": None, "a.TXT": LINE.strip() + " .4 .4 .5 .5", "data.yaml": "{names: [dog, cat], kpt_shape: [2, 2]}"},
         "", "all"),
        ({"JPEGImages/v/a.jpg": None, "Annotations/v/a.xml": voc(), "ImageSets/Main/test.txt": "v/a"}, "", "test"),
        ({"a.jpg": None, "trainval.json": coco("a.jpg")}, "", "train"),
    ],
)  # fmt: skip
def test_layouts_as_tools_export_them(files, path, split, tmp_path):
    splits = open_splits(lay_out(tmp_path, files) / path)
    assert list(splits) == [split]
    ((*corners, label, _),) = splits[split][0].target
    assert (len(splits[split]), corners, splits[split].classes[int(label)]) == (1, pytest.approx(CAT), "cat")
    assert Image.open(splits[split][0].picture).size == (100, 50)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": voc()[:-5]}, r"a\.xml is not sound XML"),
        ({"a.xml": voc(("x", 1, 2, 3))}, "xmin is 'x'"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]>' + voc()}, "entities"),
        ({"a.xml": voc(), "ImageSets/Main/val.txt": "a\nb"}, "missing: b"),
        ({"a.json": coco("a.jpg", category_id=1)}, "unknown category_id 1"),
        ({"a.json": coco("a.jpg", bbox=[1])}, r"a\.json: the bbox \[1\] is not four numbers"),
        ({"a.json": coco("b.jpg")}, "cannot find the images"),
        ({"a.xml": voc(), "train/b.jpg": None, "train/b.xml": voc()}, "in splits and outside them"),
        ({"a.txt": "0 0 0 40 30"}, "line 1 is in pixels"),
        ({"a.txt": "\n0 .5 .5 .1"}, "line 2 is not"),
        ({"a.txt": LINE, "classes.txt": "dog"}, "has the class 1"),
        ({"a.txt": LINE, "data.yaml": "names: [yes, no]"}, "Quote"),
        ({}, "holds no images with boxes"),
    ],
)
def test_a_bad_annotation_is_named(files, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        dict(open_splits(lay_out(tmp_path, files | {"a.jpg": None})))


def test_unsound_boxes_are_mended_and_bare_images_are_background(tmp_path):
    text = voc((5, 5, 5, 9), (40, 40, 20, 20), (200, 1, 300, 9), ("nan", 1, 5, 5), (51, -20, 130, 25))
    dataset = open_splits(lay_out(tmp_path, {"a.jpg": None, "a.xml": text, "b.jpg": None}))["all"]
    assert [rows[:, :CLASS].tolist() for rows in dataset.targets()] == [[[0.5, 0, 1, 0.5]], []]
    assert all(part in problems(tmp_path) for part in ("a.xml: dropped 4", "a.xml: clipped 1", "background: b.jpg"))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_of_a_picture_that_was_labelled_on_its_side(orientation, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.new("L", (100, 50))
    stored.paste(255, (10, 5, 50, 30))
    stored.save(tmp_path / "a.png", exif=exif)
    (box,) = open_splits(lay_out(tmp_path, {"a.xml": voc((11, 6, 50, 30))}))["all"][0].target
    assert box[:4] * (50, 100, 50, 100) == pytest.approx(read_image(tmp_path / "a.png").getbbox())


def test_splits_keep_their_own_pictures_and_class_lists(tmp_path):
    content = json.loads(coco("a.jpg"))
    content["images"].append({"id": 8, "file_name": "b.jpg"})
    files = dict.fromkeys(["images/train/a.jpg", "images/train/b.jpg", "images/val/a.jpg"])
    val = open_splits(lay_out(tmp_path / "coco", files | {"annotations/val.json": json.dumps(content)}))["val"]
    assert val[0].picture.endswith("val/a.jpg")
    files = {"train/a.jpg": None, "train/a.txt": LINE, "train/classes.txt": "dog\ncat"}
    files |= {"val/a.jpg": None, "val/a.txt": LINE, "val/classes.txt": "cat\ndog"}
    splits = open_splits(lay_out(tmp_path / "yolo", files))
    assert [split.classes[int(split[0].target[0, CLASS])] for split in splits.values()] == ["dog", "cat"]


def test_voc_keeps_a_folder_of_negatives_and_a_declared_encoding(tmp_path):
    lay_out(tmp_path, {"a.jpg": None, "empty/b.jpg": None})
    (tmp_path / "a.xml").write_text('<?xml version="1.0" encoding="GBK"?>' + voc().replace("cat", "猫"), "gbk")
    dataset = open_splits(tmp_path)["all"]
    assert (dataset.classes, list(map(len, dataset.targets()))) == (("猫",), [1, 0])


@pytest.mark.parametrize(("cat", "dog"), [(10, 9), ("aa", "b")])
def test_coco_classes_come_in_the_order_of_their_ids(cat, dog, tmp_path):
    content = json.loads(coco("a.jpg", category_id=cat))
    content["categories"] = [{"id": cat, "name": "cat"}, {"id": dog, "name": "dog"}]
    lay_out(tmp_path, {"a.jpg": None, "a.json": json.dumps(content)})
    assert open_splits(tmp_path)["all"].classes == ("dog", "cat")


def test_an_xml_file_without_an_image_is_named(tmp_path):
    assert len(open_splits(lay_out(tmp_path, {"a.jpg": None, "a.xml": voc(), "lost.xml": voc()}))["all"]) == 1
    assert "no image has the name of lost.xml" in problems(tmp_path)


def test_bccd(data):
    splits = open_splits(data / "bccd")
    assert {name: len(split) for name, split in splits.items()} == {"test": 72, "val": 87, "train": 205}
    assert (splits["train"].classes, problems(data / "bccd").count("dropped 1")) == (("Platelets", "RBC", "WBC"), 2)


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("crop", ["resized", "shift", "none"])
def test_boxes_follow_the_pixels(resize, crop):
    spec = zoo.describe("yolov3_tiny", resize=resize)
    picture = np.zeros((50, 100, 3), np.uint8)
    picture[10:40, 10:50] = 255
    example = Example(picture, np.float32([[*CAT, 0, 0]]))
    for draws in np.random.default_rng(0).random((12, 11)):
        result = Augmentation(crop, 0.6, 9).apply(example, BoxGeometry(1), spec, (128, 160), draws)
        targets = DetectionTask(spec).encode_target(result.target, result.frame, (128, 160))
        shown = Image.fromarray(result.image[..., 0] > 0.6).getbbox()
        np.testing.assert_allclose(targets["boxes"][0], shown, atol=1.5)


def test_a_sliver_and_a_crowd_are_only_ignored_and_mixup_weighs_boxes():
    stored = np.float32([[0, 0, 0.55, 1, 0, 0], [0.6, 0, 1, 1, 1, 2], [0, 0, 0.1, 1, 2, 0], [0.5, 0, 1, 1, 3, 1]])
    task = DetectionTask(zoo.describe("yolov3_tiny"))
    targets = task.encode_target(stored, Frame((9, 9), -32, 0, 64, 32), (32, 32))
    assert (targets["labels"].tolist(), targets["scores"].tolist()) == ([0, 1, 3], [0, 0, 1])
    assert task.mix_targets(targets, targets, 0.25)["scores"].tolist() == [0, 0, 0.25, 0, 0, 0.75]


def test_difficult_and_crowd_boxes_neither_count_nor_harm():
    true = np.array([[0, 0, 0.2, 0.2, 0, 0], [0.3, 0.3, 0.4, 0.4, 0, 1], [0.5, 0.5, 1, 1, 0, 2], [0, 0, 1, 1, 1, 1]])
    detected = np.array([[0.3, 0.3, 0.4, 0.4, 0, 0.9], [0.6, 0.6, 0.7, 0.7, 0, 0.8], [0, 0, 0.2, 0.145, 0, 0.7]])
    assert {key: row.mean(1).tolist() for key, row in precision_curves([true], [detected]).items()} == {
        0: pytest.approx([1] * 5 + [0] * 5)
    }
    assert precision_curves([true], [detected[:0]])[0].mean(1).tolist() == [0] * 10


def test_a_yolo_label_file_without_an_image_is_named(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    Image.new("RGB", (8, 8)).save(tmp_path / "images/a.png")
    for name in ("a", "lost"):
        (tmp_path / f"labels/{name}.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert len(open_splits(tmp_path)["all"]) == 1
    assert "no image has the name of lost.txt" in problems(tmp_path)


def test_an_empty_list_is_named_and_a_hard_space_is_a_space(tmp_path):
    files = {"a.jpg": None, "a.xml": voc().replace("cat", "big&#160;cat"), "ImageSets/Main/train.txt": ""}
    assert open_splits(lay_out(tmp_path, files))["all"].classes == ("big cat",)
    assert "train.txt is empty" in problems(tmp_path)
