"""What is taken for an example, a split and a label, and what the user is told."""

import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

import zoo
from zoo.base import limits
from zoo.data.images import read_image
from zoo.data.options import ReadOptions
from zoo.files.text import read_labels, read_text
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask


def lay_out(root, pictures="", **texts):
    """Each picture is another. A text's keyword is its file's name, with a double underscore for the dot."""
    for number, name in enumerate(pictures.split()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (100, 50), (20 * number, 0, 0)).save(root / name)
    for name, text in texts.items():
        file = root / name.replace("__", ".")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return root


def counts(root, **options):
    return {name: split.per_class for name, split in zoo.inspect_data(root, **options).splits.items()}


def problems(root, **options):
    return "\n".join(zoo.inspect_data(root, **options).problems)


AB = {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("pictures", "expected"),
    [
        ("train/1.png bus/2.png car/3.png", {"all": {"bus": 1, "car": 1, "train": 1}}),
        ("train/1.png train/old/2.png bus/3.png car/4.png", {"all": {"bus": 1, "car": 1, "train": 2}}),
        ("train/x/1.png bus/y/2.png car/z/3.png", {"all": {"bus": 1, "car": 1, "train": 1}}),
        ("dev1/1.png dev2/2.png", {"all": {"dev1": 1, "dev2": 1}}),
        ("valid/1.png invalid/2.png", {"all": {"invalid": 1, "valid": 1}}),
        ("test_tube/1.png train_station/2.png", {"all": {"test_tube": 1, "train_station": 1}}),
        ("train/a/1.png train/b/2.png unsorted/3.png", {"train": AB}),
        ("Training_Set/a/1.png Training_Set/b/2.png dev/a/3.png dev/b/4.png", {"train": AB, "val": AB}),
        ("seg_train/seg_train/a/1.png seg_train/seg_train/b/2.png seg_test/seg_test/a/3.png seg_pred/4.png",
         {"train": AB, "test": {"a": 1}}),
        ("petsTrain/a/1.png petsTrain/b/2.png petsTest/a/3.png", {"train": AB, "test": {"a": 1}}),
        ("image/1.png label/2.png", {"all": {"image": 1, "label": 1}}),
        ("pets/train/a/1.png pets/train/b/2.png pets/val/a/3.png", {"train": AB, "val": {"a": 1}}),
        ("a/images/1.png a/masks/1.png b/2.png b/2_mask_1.png b/@eaDir/2.png/t.jpg", {"all": AB}),
        ("mask/1.png no_mask/1.png mask/2_mask.png", {"all": {"mask": 2, "no_mask": 1}}),
    ],
)  # fmt: skip
def test_folders_as_people_name_them(pictures, expected, tmp_path):
    assert counts(lay_out(tmp_path, pictures)) == expected


@pytest.mark.parametrize(
    ("pictures", "message"),
    [
        ("train/1.png test/2.png", "holds no labelled images"),
        ("train/1.png test/2.png trainannot/3.png", "look like splits"),
        ("val/a/1.png valid/a/2.png", "two names for the val split"),
    ],
)
def test_folders_that_are_no_classes_are_refused(pictures, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.inspect_data(lay_out(tmp_path, pictures))


def test_a_user_can_say_that_folders_named_like_splits_are_classes(tmp_path):
    assert counts(lay_out(tmp_path, "train/1.png test/2.png"), reader="folders") == {"all": {"test": 1, "train": 1}}


def test_what_is_left_out_is_counted(tmp_path):
    lay_out(tmp_path, "a/1.png b/2.png a/@eaDir/1.png/s.jpg a/@eaDir/1.png/m.jpg __MACOSX/a/._1.png")
    (tmp_path / "a/everything").symlink_to(tmp_path)
    assert counts(tmp_path) == {"all": AB}
    assert "left out 3 thumbnails" in problems(tmp_path)
    assert "left out 1 links to a parent folder" in problems(tmp_path)


def test_empty_and_unseen_classes_and_missing_files_are_noted(tmp_path):
    lay_out(tmp_path, "train/a/1.png train/b/2.png val/c/3.png")
    (tmp_path / "train/d").mkdir()
    (tmp_path / "train/a/4.png").touch()
    for part in ("val has classes that training never sees: c", "train/d is empty", "1 images of train are missing or"):
        assert part in problems(tmp_path)


def test_long_files_are_copies_only_if_all_their_bytes_are(tmp_path):
    for name, ending in (("train/a/1", b"x"), ("train/b/2", b"y"), ("val/a/3", b"z"), ("val/b/4", b"y")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / f"{name}.bmp").write_bytes(bytes(20_000) + ending)
    assert "1 of 2 val images are also in train, such as " + str(tmp_path / "val/b/4.bmp") in problems(tmp_path)


class TestTablesBesideFolders:
    PICTURES = "a/1.png b/2.png"

    def test_one_that_agrees_changes_nothing(self, tmp_path):
        inspection = zoo.inspect_data(lay_out(tmp_path, self.PICTURES, labels__csv="file,label\nb/2.png,b\na/1.png,a"))
        assert (inspection.format, inspection.problems) == ("folders", ())

    @pytest.mark.parametrize("name", ["labels__csv", "train__csv"])
    def test_one_that_contradicts_them_is_refused(self, name, tmp_path):
        lay_out(tmp_path, self.PICTURES, **{name: "file,label\na/1.png,b\nb/2.png,b"})
        with pytest.raises(zoo.ZooError, match="they disagree"):
            zoo.inspect_data(tmp_path)
        assert counts(tmp_path, reader="folders") == {"all": AB}

    def test_one_of_other_facts_is_named_and_not_read(self, tmp_path):
        lay_out(tmp_path, self.PICTURES, credits__csv="file,sharpness\na/1.png,0.5\nb/2.png,0.7")
        assert counts(tmp_path) == {"all": AB}
        assert "--reader csv" in problems(tmp_path)

    def test_a_label_file_that_nobody_reads_is_named(self, tmp_path):
        lay_out(tmp_path, self.PICTURES, metadata__jsonl='{"file_name": "a/1.png", "label": "b"}')
        assert "leaves 1 label files unread: metadata.jsonl" in problems(tmp_path)

    def test_lists_state_the_splits_and_the_folders_name_the_classes(self, tmp_path):
        lists = {"train_list__txt": "a/1.png 1\nb/2.png 0", "val_list__txt": "a/3.png 1"}
        assert counts(lay_out(tmp_path, "a/1.png b/2.png a/3.png", **lists)) == {"train": AB, "val": {"a": 1}}


@pytest.mark.parametrize(
    "tables",
    [
        {"train__csv": "image_id,label\n0.png,a\n1.png,b", "test__csv": "image_id\n2.png"},
        {"train__csv": "id,age,label\n0,31,a\n1,40,b", "test__csv": "id,age\n2,50"},
        {"train_labels__csv": ",id,kind\n0,1,b\n1,0,a", "sample_submission__csv": "id,kind\n2,a"},
        {"train__csv": "id,image_id,label\n0,1,b\n1,0,a"},
        {"train__csv": "image,a,b\n0,1.0,0.0\n1,0.0,1.0"},
    ],
)
def test_tables_of_competitions(tables, tmp_path):
    lay_out(tmp_path, "train_images/0.png train_images/1.png test_images/2.png", **tables)
    assert counts(tmp_path) == {"train": AB}
    train = ClassificationTask.open_splits(tmp_path)["train"]
    assert {path[-5:]: int(target) for path, target in zip(train.paths(), train.targets(), strict=True)} == {
        "0.png": 0,
        "1.png": 1,
    }


@pytest.mark.parametrize(
    ("labels", "is_multi_label"),
    [
        (["rust scab", "rust", "scab"], True),
        (["['a', 'b']", "['a']", "['b']"], True),
        (["a|b", "b|c"], True),
        (["16 0", "5"], True),
        (["hot dog", "dog"], False),
        (["maillot", "maillot, tank suit"], False),
        (["animal;cat", "animal;dog"], False),
    ],
)
def test_a_list_of_labels_is_told_from_a_long_name(labels, is_multi_label, tmp_path):
    rows = [f'{number}.png,"{label}"' for number, label in enumerate(labels)]
    table = lay_out(tmp_path, a__csv="\n".join(["path,label", *rows])) / "a.csv"
    if is_multi_label:
        with pytest.raises(zoo.ZooError, match="multi-label"):
            zoo.inspect_data(table, "classification")
    assert zoo.inspect_data(table, reader="csv" if is_multi_label else None).classes == tuple(sorted(labels))


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"meta/train__txt": "a/1\nb/2", "meta/test__txt": "a/3"}, {"train": AB, "test": {"a": 1}}),
        ({"test__txt": "a/3.png a"}, {"all": {"a": 2, "b": 1}}),
        ({"predictions__csv": "file,label\na/1.png,b"}, {"all": {"a": 2, "b": 1}}),
        ({"val__txt": "1.png\tb\t0\t1\t60\t60"}, {"all": {"a": 2, "b": 1}}),
        ({"train__csv": "file,label,is_test\na/1.png,a,0\nb/2.png,b,0\na/3.png,a,1"}, {"train": AB, "test": {"a": 1}}),
    ],
)
def test_other_files_beside_class_folders(texts, expected, tmp_path):
    assert counts(lay_out(tmp_path, "a/1.png b/2.png a/3.png", **texts)) == expected


def test_a_class_of_roboflows_may_be_called_target(tmp_path):
    lay_out(tmp_path, "1.png 2.png", _classes__csv="filename, car, target\n1.png, 1, 0\n2.png, 0, 1")
    assert counts(tmp_path) == {"all": {"car": 1, "target": 1}}


def test_doubtful_classes_are_noted(tmp_path):
    assert "holds splits" in problems(lay_out(tmp_path / "a", "data/train/a/1.png data/test/a/2.png assets/3.png"))
    table = lay_out(tmp_path / "b", "1.png 2.png", a__csv="1.png,0\n2.png,#DIV/0!") / "a.csv"
    assert "#DIV/0! is read as a class" in problems(table)


LINE = "0 .5 .5 .2 .2"
XML = "<annotation><object><name>a</name><bndbox>{}</bndbox></object></annotation>".format(
    "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
)


@pytest.mark.parametrize(
    ("pictures", "texts", "splits"),
    [
        ("trainset/1.png testset/2.png", {"trainset/1__xml": XML, "testset/2__xml": XML}, ["train", "test"]),
        ("data/1.png", {"labels/1__xml": XML}, ["all"]),
        ("JPEGImages/1.png", {"labels/1__txt": LINE, "labels__txt": "a"}, ["all"]),
        ("1.png", {"1__txt": LINE, "coco__yaml": "names: [person]", "data__yaml": "names: [a]"}, ["all"]),
        ("images/x/1.png images/y/2.png", {"labels/x/1__txt": LINE, "labels/y/2__txt": LINE,
          "data__yaml": "train: /there/images/x\nval: C:\\there\\images\\y\nnames: [a]"}, ["train", "val"]),
        ("1.png", {"boxes__csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\n1,a,.1,.5,.2,.6"}, ["all"]),
    ],
)  # fmt: skip
def test_boxes_as_people_arrange_them(pictures, texts, splits, tmp_path):
    assert counts(lay_out(tmp_path, pictures, **texts)) == {split: {"a": 1} for split in splits}


def test_a_split_that_is_a_link_to_another_stays_and_is_noted(tmp_path):
    lay_out(tmp_path, "train/1.png", **{"train/1__txt": LINE})
    (tmp_path / "test").symlink_to("train")
    assert list(counts(tmp_path)) == ["train", "test"]
    assert "test is the training data" in problems(tmp_path)


def test_among_too_many_files_of_one_size_namesakes_are_compared_and_the_rest_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.data.copies._ALWAYS_READ", 4)
    for name in ("train/a/1.bmp", "train/b/2.bmp", "train/b/4.bmp", "val/a/1.bmp", "val/b/3.bmp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("same")
    assert "1 of 2 val images are also in train" in problems(tmp_path)
    assert "3 images were not searched for copies" in problems(tmp_path)


def first_box(root, boxes=None):
    return DetectionTask.open_splits(root, ReadOptions(boxes=boxes))["all"][0].target[0, :4].tolist()


@pytest.mark.parametrize(
    ("line", "box", "is_noted"),
    [
        ("0 .5 .5 .2 .4 .93", [0.4, 0.3, 0.6, 0.7], True),
        ("0 .5 .5 .2 .4 .93 17", [0.4, 0.3, 0.6, 0.7], True),
        ("0 .5 .5 .2 .4 .45 .4 2 .55 .4 2", [0.4, 0.3, 0.6, 0.7], True),
        ("0 .5 .5 .2 .4 .45 .4 -1 -1", [0.4, 0.3, 0.6, 0.7], True),
        ("0 .3 .3 .4 .3 .4 .4 .3 .4", [0.3, 0.3, 0.4, 0.4], True),
        ("0 .1 .1 .9 .1 .9 .8 .1 .8", [0.1, 0.1, 0.9, 0.8], False),
        ("0 .1 .1 .9 .1 .9 .8 .1 .8 .95", [0.1, 0.1, 0.9, 0.8], True),
    ],
)
def test_a_long_yolo_line_is_read_as_it_fits(line, box, is_noted, tmp_path):
    assert first_box(lay_out(tmp_path, "a.png", a__txt=line)) == pytest.approx(box)
    assert bool(zoo.inspect_data(tmp_path, "detection").problems) == is_noted


def test_the_user_chooses_how_boxes_are_read(tmp_path):
    assert first_box(lay_out(tmp_path, "a.png", a__txt="0 .3 .3 .4 .3 .4 .4"), "box") == pytest.approx(
        [0.1, 0.15, 0.5, 0.45]
    )
    assert first_box(lay_out(tmp_path, a__txt="0 50 25 20 10"), "pixels") == pytest.approx([0.4, 0.4, 0.6, 0.6])
    for boxes, message in (("sideways", "unknown way to read boxes"), ("upright,stored", "both upright and stored")):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.inspect_data(tmp_path, boxes=boxes)


def test_boxes_that_were_divided_twice_are_noted(tmp_path):
    assert "all under a pixel" in problems(lay_out(tmp_path, "a.png", a__txt="0 .005 .01 .002 .004"))


def turned_picture(root, orientation, bbox, size):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.new("L", (100, 50))
    stored.paste(255, (60, 5, 90, 30))
    stored.save(root / "a.png", exif=exif)
    content = {
        "images": [{"id": 1, "file_name": "a.png"} | dict(zip(("width", "height"), size, strict=False))],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": bbox}],
        "categories": [{"id": 1, "name": "a"}],
    }
    (root / "a.json").write_text(json.dumps(content))
    upright = read_image(root / "a.png")
    return pytest.approx(np.divide(upright.getbbox(), upright.size * 2))


@pytest.mark.parametrize("size", [(100, 50), (50, 100), ()])
@pytest.mark.parametrize("bbox", [[60, 5, 30, 25], [20, 60, 25, 30]])
def test_boxes_of_a_turned_picture_are_read_as_they_fit(bbox, size, tmp_path):
    assert turned_picture(tmp_path, 6, bbox, size) == first_box(tmp_path)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_can_be_taken_as_stored_in_every_orientation(orientation, tmp_path):
    assert turned_picture(tmp_path, orientation, [60, 5, 30, 25], ()) == first_box(tmp_path, "stored")


def test_a_mistyped_key_of_a_data_set_is_named(tmp_path):
    lay_out(tmp_path, "a.png", a__txt="0 .5 .5 .2 .2", data__yaml="train: .\nvall: .\nnames: [a]")
    assert "'vall' is unknown, and is not read. Did you mean 'val'?" in problems(tmp_path)


def test_several_lists_of_names_are_not_guessed_between(tmp_path):
    lay_out(tmp_path, "a.png", a__txt="0 .5 .5 .2 .2", coco__names="person", mine__names="mine")
    assert zoo.inspect_data(tmp_path).classes == ("mine",)
    with pytest.raises(zoo.ZooError, match="several lists of class names"):
        zoo.inspect_data(lay_out(tmp_path, old__names="old"))


def test_cvat_encloses_turned_boxes_and_ellipses(tmp_path):
    def box_of(shape):
        text = f'<annotations><image name="a.png" width="100" height="50">{shape}</image></annotations>'
        return first_box(lay_out(tmp_path, "a.png", annotations__xml=text))

    assert box_of('<box label="a" xtl="30" ytl="20" xbr="70" ybr="30" rotation="90"/>') == pytest.approx(
        [0.45, 0.1, 0.55, 0.9]
    )
    assert box_of('<ellipse label="a" cx="50" cy="25" rx="10" ry="5"/>') == pytest.approx([0.4, 0.4, 0.6, 0.6])


def test_a_heic_photo_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = Image.new("RGB", (128, 64), "red")
    stored.paste("blue", (64, 0, 128, 64))
    pillow_heif.from_pillow(stored).save(tmp_path / "a.HEIC", exif=exif.tobytes(), quality=95)
    picture = read_image(tmp_path / "a.HEIC")
    assert picture.size == (64, 128)
    np.testing.assert_allclose(np.asarray(picture)[[10, 110], 32], [[255, 0, 0], [0, 0, 255]], atol=8)


class TestArchives:
    @pytest.fixture(autouse=True)
    def _cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))

    def zipped(self, path, *names, content=b"x"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in names:
                archive.writestr(name, content)
        return path

    def test_as_windows_and_macs_write_them(self, tmp_path):
        path = self.zipped(
            tmp_path / "a.ZIP", "pets\\a\\1.png", "pets/XX/2.png", "readme[1].txt", "__MACOSX/pets/._1.png"
        )
        path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()))
        assert counts(path) == {"all": {"a": 1, "é": 1}}

    def test_a_changed_one_is_unpacked_again(self, tmp_path):
        assert counts(self.zipped(tmp_path / "a.zip", "a/1.png", "b/2.png")) == {"all": AB}
        assert counts(self.zipped(tmp_path / "a.zip", "a/1.png", "c/2.png")) == {"all": {"a": 1, "c": 1}}

    @pytest.mark.parametrize("name", ["../1.png", "/tmp/1.png", "a\\..\\..\\1.png", "C:/1.png"])
    def test_a_file_outside_its_folder_is_refused(self, name, tmp_path):
        with pytest.raises(zoo.ZooError, match="outside its own folder"):
            zoo.inspect_data(self.zipped(tmp_path / "a.zip", "a/1.png", name))
        assert not (tmp_path / "cache").exists()

    def test_one_past_the_limit_is_refused(self, tmp_path, monkeypatch):
        monkeypatch.setattr(limits, "_ALWAYS_ALLOWED", 0)
        with pytest.raises(zoo.ZooError, match="more than its limit"):
            zoo.inspect_data(self.zipped(tmp_path / "a.zip", "a/1.png", content=bytes(10**6)))

    def test_one_that_does_not_fit_the_disk_is_refused(self, tmp_path, monkeypatch):
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=9))
        with pytest.raises(zoo.ZooError, match="has less room"):
            zoo.inspect_data(self.zipped(tmp_path / "a.zip", "a/1.png", content=bytes(10)))

    def test_its_files_are_counted_before_they_are_listed(self, tmp_path, monkeypatch):
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)  # it then ends as a large one does
        path = self.zipped(tmp_path / "a.zip", "a/1.png", "b/2.png")
        assert counts(path) == {"all": AB}
        monkeypatch.setattr(limits, "ARCHIVE_FILES", 1)
        monkeypatch.setattr("zoo.data.archive.zipfile", None)
        with pytest.raises(zoo.ZooError, match="more than the limit of 1 files"):
            zoo.inspect_data(path)

    def test_a_damaged_one_leaves_nothing(self, tmp_path):
        path = self.zipped(tmp_path / "a.zip", "a/1.png", content=bytes(range(256)))
        path.write_bytes(path.read_bytes().replace(bytes(range(50, 60)), bytes(10)))
        with pytest.raises(zoo.ZooError, match=r"a\.zip is damaged"):
            zoo.inspect_data(path)
        assert not list((tmp_path / "cache/data").iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_in_the_encodings_that_editors_save(encoding, tmp_path, caplog):
    (tmp_path / "a.txt").write_bytes("café\r\nœuf €\r\n".encode(encoding))
    assert read_text(tmp_path / "a.txt") == "café\nœuf €\n"
    assert ("not UTF-8" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("content", [b"a\0b", b"\x89PNG\r\n\x1a\n\x01\x02\xff"])
def test_a_binary_file_is_no_text(content, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(zoo.ZooError, match="is not text"):
        read_text(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 green\n1 dark red", ["green", "dark red"]),
        ("1: b\n0: a", ["a", "b"]),
        ("5 euro\n10 euro", None),
        ("0\n1", None),
    ],
)
def test_labels_lose_their_numbers_only_where_those_count_them(text, labels, tmp_path):
    assert read_labels(lay_out(tmp_path, a__txt=text) / "a.txt") == (labels or text.split("\n"))
