"""Data for regression: TFRecord files and tables of numbers."""

import numpy as np
import pytest

import zoo
from tests import support
from zoo.data.evidence import open_source
from zoo.data.options import BY_EVIDENCE, ReadOptions
from zoo.tasks.regression import RegressionTask

open_splits = RegressionTask.open_splits


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "frames.tfrecords"
    return path, *support.write_records(path, "val", 9)


def test_records_are_read_without_tensorflow(records):
    path, images, labels = records
    dataset = open_splits(path.parent)["val"]
    assert np.array_equal(list(dataset.targets()), labels)
    assert np.array_equal([dataset[index].picture for index in range(9)], images)
    code = "import sys; from zoo.tasks.regression import RegressionTask as T; "
    code += f"T.open_splits({str(path)!r})['val'][0].picture"
    assert support.python("-c", code + "; print('tensorflow' in sys.modules)").stdout == "False\n"


@pytest.mark.parametrize(
    ("damage", "lost", "cause"),
    [
        (lambda data, size: data[: 2 * size + 999] + b"?" * 4 + data[2 * size + 1003 :], [2], "checksum is wrong"),
        (lambda data, size: b"\x07" + data[1:], [0], "length is damaged"),
        (lambda data, size: data[: 3 * size + 99] + data[3 * size + 999 :], [3], "checksum is wrong"),
        (lambda data, size: data[:size] + bytes(3 * size) + data[4 * size :], [1, 2, 3], "about 2 after it"),
        (lambda data, size: data[:-9], [8], "cut short"),
    ],
)
def test_a_damaged_record_is_reported_and_skipped(records, damage, lost, cause, tmp_path):
    path, _, labels = records
    size = path.stat().st_size // 9
    (tmp_path / "a.tfrecord").write_bytes(damage(path.read_bytes(), size))
    assert np.array_equal(
        list(open_splits(tmp_path, ReadOptions(max_bad_records=len(lost)))["val"].targets()), np.delete(labels, lost, 0)
    )
    problems = "\n".join(zoo.inspect_data(tmp_path).problems)
    assert f"a.tfrecord: the record at byte {lost[0] * size} is skipped" in problems
    assert cause in problems
    with pytest.raises(zoo.ZooError, match="--max-bad-records"):
        open_splits(tmp_path, ReadOptions(max_bad_records=len(lost) - 1))["val"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("path,a,b\n1.jpg,0.5,-2\n", ("a", "b")),
        ("path,NO,index\n,kg,cm\n1.jpg,0.5,-2\n2.jpg,0.5,-2\n", ("NO", "index")),
        ("1.jpg,.5,-2e0", ("0", "1")),
        ("id;a;file;note;b\n1;0,5;1.jpg;fine;\u22122\n", ("a", "b")),
    ],
)
def test_tables_of_numbers(text, names, tmp_path):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    dataset = open_splits(tmp_path / "a.csv")["all"]
    assert (dataset.classes, dataset[0].target.tolist()) == (names, [0.5, -2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,a\n1.jpg,1\n2.jpg,nan\n", "line 3: a is 'nan'"),
        ("path,a,b\n1.jpg,1,2\n2.jpg,,2\n", "line 3: a is ''"),
        ("path,a\n1.jpg,50%\n", "line 2"),
        ('path,a\n1.jpg,"1,234"\n', "thousands"),
        ("path,a,a\n1.jpg,1,2\n", "title of its own"),
        ("1.jpg,cat\n", "no column of numbers"),
    ],
)
def test_an_unclear_number_is_refused(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(zoo.ZooError, match=message):
        open_splits(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "only"), [("1.jpg,0.5\n2.jpg,NA\n3.jpg,1", True), ("1.jpg,3.0", False), ("f,label,x\n1.jpg,2,.5", False)]
)
def test_whole_numbers_may_be_classes(text, only, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    assert RegressionTask.claims(open_source(tmp_path / "a.csv", BY_EVIDENCE)) == only


def test_a_files_name_decides_its_split_and_strangers_are_passed_over(records, tmp_path):
    for name in ("a.tfrecords", "test.tfrecord-00000-of-00001"):
        (tmp_path / name).write_bytes(records[0].read_bytes())
    for name, text in (("a.tfrecords.idx", "0"), ("patient.records.csv", "0"), ("b.tfrecords", "")):
        (tmp_path / name).write_text(text)
    assert {name: len(split) for name, split in open_splits(tmp_path).items()} == {"test": 9, "val": 9}


def test_labels_of_another_type_are_refused(tmp_path):
    support.write_records(tmp_path / "a.tfrecords", "train", 2, dtype=np.float64)
    with pytest.raises(zoo.ZooError, match="its label has 40 bytes, not 20"):
        open_splits(tmp_path)
