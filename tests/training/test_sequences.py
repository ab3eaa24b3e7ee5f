"""`data` as a user holds it in Python."""

import io
import logging

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import zoo
from tests import support
from zoo.data import kinds
from zoo.data.given import GivenData
from zoo.data.options import ReadOptions

NAMES = ["blue", "green", "red"]
GREY = np.full((10, 20, 3), 128, np.uint8)


def read(data, kind=kinds.CLASSES, names=None, **options):
    (dataset,) = GivenData(data, names).splits(kind, ReadOptions(**options)).values()
    return dataset.classes, [example.target.tolist() for example in map(dataset.__getitem__, range(len(dataset)))]


def with_targets(*targets):
    return [(GREY, target) for target in targets]


def as_hugging_face(files):
    import datasets

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=NAMES)})
    rows = {"image": list(map(str, files)), "label": [NAMES.index(file.parent.name) for file in files]}
    return datasets.Dataset.from_dict(rows, features)


def as_paddle(files):
    import paddle

    return paddle.vision.DatasetFolder(str(files[0].parents[1]))


FORMS = {
    "paths": lambda files: [(file, file.parent.name) for file in files],
    "pillow": lambda files: [(Image.open(io.BytesIO(file.read_bytes())), file.parent.name) for file in files],
    "arrays": lambda files: [(np.asarray(Image.open(file)), np.int64(NAMES.index(file.parent.name))) for file in files],
    "floats": lambda files: [
        (np.float32(Image.open(file)), np.eye(3)[NAMES.index(file.parent.name)]) for file in files
    ],
    "bytes": lambda files: [{"id": 7, "image": file.read_bytes(), "label": file.parent.name} for file in files],
    "hugging face": as_hugging_face,
    "paddle": as_paddle,
}


@pytest.fixture(scope="module")
def from_folder(recipe, tmp_path_factory):
    fields = recipe | {"val_fraction": 0.25, "max_steps": 3}
    return fields, zoo.train(fields, out=tmp_path_factory.mktemp("run"), backend="paddle")


@pytest.mark.parametrize("form", FORMS)
def test_a_sequence_trains_to_the_weights_of_its_folder(from_folder, colours, form, tmp_path):
    fields, expected = from_folder
    data = FORMS[form](sorted(colours.glob("*/*.png")))
    labels = {"labels": NAMES} if form in ("arrays", "floats") else {}
    run = zoo.train(fields, data=data, out=tmp_path, backend="paddle", **labels)
    support.assert_same_weights(load_file(run.last), load_file(expected.last))
    assert (zoo.describe(run.last).labels, run.best_score) == (tuple(NAMES), expected.best_score)


def test_boxes_train_to_the_weights_of_their_folder(squares, tmp_path):
    examples = []
    for file in sorted(squares.glob("*.png")):
        rows = np.array(file.with_suffix(".txt").read_text().split(), float).reshape(-1, 5)
        centres, sides = rows[:, 1:3] * (100, 80), rows[:, 3:] * (100, 80)
        corners = np.rint(np.hstack([centres - sides / 2, centres + sides / 2]))
        examples.append((file, {"boxes": corners, "labels": rows[:, 0].astype(int)}))
    fields = {"model": "yolov3_tiny", "width": 4, "input_size": 64, "batch_size": 4, "max_steps": 2, "mode": "eager"}
    expected = zoo.train(fields, data=squares, out=tmp_path / "folder", backend="paddle")
    run = zoo.train(fields, data=examples, labels=["red", "green"], out=tmp_path / "list", backend="paddle")
    support.assert_same_weights(load_file(run.last), load_file(expected.last))


def test_a_mapping_of_splits_validates_on_val_and_leaves_test_alone(recipe, colours, tmp_path):
    import datasets

    files = sorted(colours.glob("*/*.png"))
    unlabelled = as_hugging_face(files).map(lambda row: {"label": -1})
    data = datasets.DatasetDict(train=as_hugging_face(files), validation=as_hugging_face(files[-20:]), test=unlabelled)
    run = zoo.train(recipe, data=data, out=tmp_path, backend="paddle", max_steps=2)
    scores = zoo.evaluate(run.best, data, split="val", backend="paddle")
    assert (scores.count, scores.top1, list(scores.per_class)) == (20, run.best_score, ["green", "red"])
    with pytest.raises(zoo.ZooError, match=r"example 0 of data\['test'\]: its class is -1"):
        zoo.evaluate(run.best, data, backend="paddle")


def test_a_run_resumes_only_on_the_same_sequence(from_folder, colours, tmp_path):
    fields, expected = from_folder
    data = FORMS["pillow"](sorted(colours.glob("*/*.png")))
    zoo.train(fields, data=data, out=tmp_path, backend="paddle", max_steps=1)
    with pytest.raises(zoo.ZooError, match=r"your own data \(list\)"):
        zoo.train(out=tmp_path, backend="paddle", resume=True)
    with pytest.raises(zoo.ZooError, match="in the same order"):
        zoo.train(data=data[::-1], out=tmp_path, backend="paddle", resume=True)
    run = zoo.train(data=data, out=tmp_path, backend="paddle", resume=True, max_steps=3)
    support.assert_same_weights(load_file(run.last), load_file(expected.last))


@pytest.mark.parametrize(
    ("targets", "metric", "labels"),
    [
        ([0, 1, 2, 1], "top1", ("0", "1", "2")),
        ([0.5, 1, 2, 1], "mean_accuracy", ("0",)),
        ([[0.5, 3], [1, 2]] * 2, "mean_accuracy", ("0", "1")),
        ([["b"], ["a", "b"], [], {"c"}], "map", ("a", "b", "c")),
        ([[0], [0, 2], [], [1]], "map", ("0", "1", "2")),
        ([[True, True], [False, True]] * 2, "map", ("0", "1")),
    ],
)
def test_the_targets_tell_the_task(recipe, targets, metric, labels, tmp_path):
    run = zoo.train(recipe, data=with_targets(*targets), out=tmp_path, backend="paddle", max_steps=1, epochs=9)
    assert (run.metric, zoo.describe(run.last).labels) == (metric, labels)


def test_indices_without_names_are_those_of_the_models_labels(recipe, tmp_path):
    named = tmp_path / "named.safetensors"
    zoo.convert(recipe["model"], named, labels=["1", "2", "0"])
    data = with_targets(0, 1, 2, 1)
    fields = {"data": data, "backend": "paddle", "max_steps": 1, "epochs": 9}
    plain = zoo.train(recipe, out=tmp_path / "plain", **fields)
    run = zoo.train(recipe, model=named, out=tmp_path / "run", **fields)
    assert (run.losses, zoo.describe(run.last).labels) == (plain.losses, ("1", "2", "0"))
    assert list(zoo.evaluate(named, data[:1], backend="paddle").per_class) == ["1"]
    with pytest.raises(zoo.ZooError, match="has the class 3"):
        zoo.evaluate(named, with_targets(3), backend="paddle")


def test_indices_without_names_say_how_to_name_them(recipe, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "zoo"):
        zoo.train(recipe, data=with_targets(1, 2), out=tmp_path, backend="paddle", max_steps=1, epochs=9)
    assert "labels=[...]" in caplog.text
    assert "these classes are empty, with no example: 0" in caplog.text


def test_the_usual_forms_of_boxes_are_the_same():
    import datasets

    expected = ("cat", "dog"), [[[0.25, 0, 0.5, 0.5, 1, 0], [0, 0.5, 1, 1, 0, 2]], []]
    corners, sized = [[5, 0, 10, 5], [0, 5, 20, 10]], [[5, 0, 5, 5], [0, 5, 20, 5]]
    kinds_and_names = {"labels": ["dog", "cat"], "iscrowd": [0, 1]}
    coco = [{"bbox": sized[0], "category_id": 1, "iscrowd": 0}, {"bbox": sized[1], "category_id": 0, "iscrowd": 1}]
    fields = {"bbox": [datasets.Value("float32")], "category_id": datasets.ClassLabel(names=["cat", "dog"])}
    features = datasets.Features({"image": datasets.Image(), "objects": [fields | {"iscrowd": datasets.Value("int8")}]})
    hugging_face = datasets.Dataset.from_dict({"image": [Image.fromarray(GREY)] * 2, "objects": [coco, []]}, features)
    assert (
        read(with_targets({"boxes": corners} | kinds_and_names, {"boxes": [], "labels": []}), kinds.BOXES) == expected
    )
    assert read(with_targets(coco, []), kinds.BOXES, ["cat", "dog"]) == expected
    assert read(hugging_face, kinds.BOXES) == expected
    fractions = {"boxes": np.divide(corners, (20, 10, 20, 10))} | kinds_and_names
    assert read(with_targets(fractions, []), kinds.BOXES, boxes="fractions") == expected


def test_boxes_are_those_of_the_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "turned.jpg", exif=exif)
    for picture in (tmp_path / "turned.jpg", Image.open(tmp_path / "turned.jpg")):
        _, targets = read([(picture, {"boxes": [[0, 0, 5, 20]], "labels": [0]})], kinds.BOXES)
        assert targets == [[[0, 0, 0.5, 1, 0, 0]]]


def test_a_data_set_that_augments_by_itself_keeps_its_boxes_with_its_pictures():
    class Moving:
        left = 0

        def __len__(self):
            return 1

        def __getitem__(self, index):
            self.left += 5
            return GREY, {"boxes": [[self.left, 0, 20, 10]], "labels": [0]}

    assert read(Moving(), kinds.BOXES)[1] == [[[0.5, 0, 1, 1, 0, 0]]]


def test_a_subset_has_the_names_of_its_data_set(colours):
    import paddle

    assert read(paddle.io.Subset(paddle.vision.DatasetFolder(str(colours)), [47])) == (tuple(NAMES), [2])


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (zip([GREY], [0], strict=True), kinds.CLASSES, "data is a zip, and must be a path, or have a length"),
        (7, kinds.CLASSES, "data is a int"),
        ([], kinds.CLASSES, "data is empty"),
        ((np.zeros((5, 8, 8, 3), np.uint8), np.zeros(5)), kinds.CLASSES, r"example 0 of data: .*list\(zip"),
        ({"images": [GREY], "labels": [0]}, kinds.CLASSES, "data has 'images', 'labels'"),
        ([(GREY / 255, 0)], kinds.CLASSES, "without ToTensor or Normalize"),
        ([(GREY.transpose(2, 0, 1), 0)], kinds.CLASSES, r"uint8 \(3, 10, 20\)"),
        ([(GREY, 0), (b"text", 1)], kinds.CLASSES, "example 1 of data: cannot read"),
        ([{"img": GREY, "fine": 1, "coarse": 0}], kinds.CLASSES, "cannot tell which is the target"),
        (with_targets(0, None), kinds.CLASSES, "example 1 of data: its target is None"),
        (with_targets(0, float("nan")), kinds.NUMBERS, "its target is nan"),
        (with_targets(0, "cat"), kinds.CLASSES, "some targets of data are names"),
        (with_targets(0, 10**9), kinds.CLASSES, "is no index of a class"),
        (with_targets([0.3, 0.7]), kinds.CLASSES, "its target has 2 values"),
        (with_targets([1, 2], [1, 2], [3]), kinds.NUMBERS, "example 2 of data: its target is"),
        (with_targets({"boxes": [], "labels": []}), kinds.CLASSES, "the model is no detector"),
        (with_targets(1), kinds.BOXES, "its target has no boxes"),
        (with_targets({"boxes": [[1, 2, 3]], "labels": [0]}), kinds.BOXES, "not four numbers for each"),
        (with_targets({"boxes": [[9, 5, 4, 4]], "labels": [0]}), kinds.BOXES, "name them `bbox`"),
        (with_targets({"bbox": [[9, 5, 19, 9]], "labels": [0]}), kinds.BOXES, "For corners, name it `boxes`"),
        (with_targets({"boxes": [[0, 0, 0.5, 0.5]], "labels": [0]}), kinds.BOXES, "boxes='fractions'"),
    ],
)
def test_what_is_no_data_set_is_refused_with_its_cause(data, kind, message):
    with pytest.raises(zoo.ZooError, match=message):
        read(data, kind)


def test_a_data_frame_is_read_by_its_rows(colours):
    import pandas as pd

    files = [next((colours / name).glob("*.png")) for name in NAMES]
    frame = pd.DataFrame({"path": files, "label": NAMES}).iloc[::-1]
    assert read(frame) == (tuple(NAMES), [2, 1, 0])
    assert read(pd.Series(with_targets(*NAMES)).iloc[1:]) == (("green", "red"), [0, 1])


def test_indices_in_val_stand_for_the_classes_of_train():
    class Named(list):
        classes = NAMES[::-1]

    data = GivenData({"train": Named(with_targets(0, 1, 2)), "val": with_targets(0)})
    val = data.splits(kinds.CLASSES, ReadOptions())["val"]
    assert val.classes[val[0].target] == "red"
