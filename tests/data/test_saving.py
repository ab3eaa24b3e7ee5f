"""A file of labels gives the same examples however an editor or a spreadsheet has saved it."""

import pytest

import zoo
from tests.data.samples import SAMPLES
from zoo.files.text import peek

WAYS = {
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "DOS": lambda text: f"{text}\x1a".encode("cp1252"),
    "an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "untidily": lambda text: (text.replace("\n", "  \n") + "\n\n").encode(),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_reads_the_same_in_every_encoding_and_with_any_line_ends(name, tmp_path):
    sample, root = SAMPLES[name], tmp_path / "root"
    file = sample.write(root)
    text, plain = file.read_text("utf-8"), sample.read(root)
    assert {split: labels for split, (labels, _) in plain.items()} == sample.splits
    for way, save in WAYS.items():
        file.write_bytes(save(text))
        assert sample.read(root) == plain, way


@pytest.mark.parametrize(
    ("name", "plain", "respelt"),
    [
        ("table of ids", ",1", ",1.0"),
        ("table of one mark", ",1", ",1.00E+00"),
        ("lists of marks", "1", "1.000e+00"),
        ("lists of classes", "é.png 0", '"é.png" "0"'),
        ("lists of classes", "é.png 0", '"é.png 0"'),
        ("class lines", "1,1,1", "1.0,1.0,1.0"),
        ("VOC's names", "é", "# by Ann\né"),
        ("YOLO's lists", "é", "# by Ann\né"),
        ("Darknet's data", "= 2", "= 2  # checked"),
        ("LabelMe's masks", '"café",\n   "shape_type": "circle"', '"cafe\u0301", "shape_type": "circle"'),
        ("COCO's polygons", " 1,", ' "1",'),
        ("COCO's runs", " 8,", ' "8",'),
    ],
)
def test_another_spelling_reads_the_same(name, plain, respelt, tmp_path):
    sample = SAMPLES[name]
    file = sample.write(tmp_path)
    text, expected = file.read_text("utf-8"), sample.read(tmp_path)
    assert plain in text
    file.write_text(text.replace(plain, respelt), "utf-8")
    assert sample.read(tmp_path) == expected


def test_a_table_of_boxes_has_whole_classes_and_no_marks_for_thousands(tmp_path):
    file = SAMPLES["table of boxes"].write(tmp_path)
    file.write_text("file;class;x1;y1;x2;y2\nb.png;3;1;1;5;5\nc.png;3.0;1,5;1;5;5")
    assert zoo.inspect_data(file).classes == ("3",)
    file.write_text("file;class;x1;y1;x2;y2\nb.png;3;1,200;1;1,500;5")
    with pytest.raises(zoo.ZooError, match="'1,200' may mark thousands"):
        zoo.inspect_data(file, "detection")


@pytest.mark.parametrize(("text", "is_named"), [("names:\n\t0: sky", True), ("author: Ann", False)])
def test_settings_that_may_name_the_classes_of_masks_are_named_if_broken(text, is_named, tmp_path):
    SAMPLES["class mapping"].write(tmp_path).write_text(text)
    assert ("no classes are taken from data.yaml" in "".join(zoo.inspect_data(tmp_path).problems)) == is_named


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("start", ["", "a", "ab"])
def test_a_long_file_is_peeked_at_wherever_that_cuts_a_character(encoding, start, tmp_path):
    (tmp_path / "a.txt").write_text(start + "猫狗\n" * 30_000, encoding)
    assert peek(tmp_path / "a.txt").startswith(f"{start}猫狗\n")
