import pickle
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

import zoo
from zoo.data.dataset import hold_out
from zoo.data.labels import of_names
from zoo.tasks.classification import ClassificationTask

open_splits = ClassificationTask.open_splits


def listing(dataset):
    return [(dataset[i].picture.rpartition("/")[2], dataset.classes[dataset[i].target]) for i in range(len(dataset))]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.jpg,cat\nb.PNG,3\n",
        "a.jpg,cat\nb.PNG,3",
        '\ufeffsep=;\r\nMy pictures;;\r\n;;\r\nid;Class;File\r\n1; cat ;"a.jpg"\r\n\r\n2;3,0;b.PNG\r\n',
        "# a note\nimage\tspecies\na.jpg\tcat\nimage\tspecies\nb.PNG\t3.0\t\n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert listing(open_splits(tmp_path / "a.csv")["all"]) == [("a.jpg", "cat"), ("b.PNG", "3")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,cat\nb.jpg,\n", "line 2 has no label"),
        ("a.jpg,cat\ntotal,1\n", "line 2: 'total' is not the path"),
        ("path,label\na.jpg,cat, tabby\n", "line 2 has more cells"),
        ("a.jpg,cat,1\n", "which column"),
        ('a.jpg,"cat\nb.jpg,dog\n', "never closed"),
        ("a.jpg\nb.jpg,cat\n", "line 1"),
        ("id,path\n1,a.jpg\n2,b.jpg\n", "which column"),
        ("a.jpg,cat\nb.jpg,Cat.\n", "both 'Cat.' and 'cat'"),
        ("one,two\n", "no column of image paths"),
    ],
)
def test_an_unclear_table_is_refused(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(zoo.ZooError, match=message):
        open_splits(tmp_path / "a.csv")


def test_a_split_column(tmp_path):
    (tmp_path / "train.csv").write_text("path,split,kind\na.jpg,train,cat\nb.jpg,Validation,dog\n")
    assert {name: listing(split) for name, split in open_splits(tmp_path).items()} == {
        "train": [("a.jpg", "cat")],
        "val": [("b.jpg", "dog")],
    }


def test_a_hard_space_in_a_class_name_is_a_space(tmp_path):
    (tmp_path / "a.csv").write_text("a.jpg,big\xa0cat\nb.jpg,big cat\n", encoding="utf-8")
    assert open_splits(tmp_path / "a.csv")["all"].classes == ("big cat",)


def test_a_class_called_train_is_not_a_split(tmp_path):
    for name in ("train/a.jpg", "bus/b.JPEG", "bus/.c.jpg", ".hidden/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert listing(open_splits(tmp_path)["all"]) == [("b.JPEG", "bus"), ("a.jpg", "train")]


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar_as_distributed(hundred, binary, tmp_path):
    """A picture is 1024 red, 1024 green and 1024 blue bytes. CIFAR-100 puts the coarse label first."""
    folder = tmp_path / "data/cifar-10-x"
    folder.mkdir(parents=True)
    pixels = np.uint8([[1] * 1024 + [2] * 1024 + [3] * 1023 + [9]])
    key = "fine_label" if hundred else "label"
    label_bytes = bytes([0, 1] if hundred else [1])
    for name in ["train", "test"] if hundred else [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        if binary:
            (folder / f"{name}.bin").write_bytes(label_bytes + pixels.tobytes())
        else:
            (folder / name).write_bytes(pickle.dumps({"data": pixels, f"{key}s": [1]}, 2))
    if binary:
        (folder / ("fine_label_names.txt" if hundred else "batches.meta.txt")).write_text("ant\nbee\n\n")
    else:
        (folder / ("meta" if hundred else "batches.meta")).write_bytes(pickle.dumps({f"{key}_names": ["ant", "bee"]}))
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    for path in (folder, folder.parent, tmp_path / "cifar.tar.gz"):
        test, train = open_splits(path).values()
        assert (len(train), test.classes, list(test.targets())) == (1 if hundred else 5, ("ant", "bee"), [1])
        assert test[0].picture[[0, 31], [0, 31]].tolist() == [[1, 2, 3], [1, 2, 9]]


def test_flowers_102_counts_from_one(tmp_path):
    (tmp_path / "jpg").mkdir()
    savemat(tmp_path / "imagelabels.mat", {"labels": np.uint8([[77, 1, 102]])})
    savemat(tmp_path / "setid.mat", {"trnid": [[3]], "valid": [[1]], "tstid": [[2]]})
    assert [listing(split) for split in open_splits(tmp_path).values()] == [
        [("image_00002.jpg", "1")], [("image_00001.jpg", "77")], [("image_00003.jpg", "102")],
    ]  # fmt: skip


def test_validation_takes_a_share_of_each_class_but_never_its_last():
    dataset = of_names("", [str(n) for n in range(23)], ["a"] * 20 + ["b"] * 2 + ["c"])
    train, val = hold_out(dataset, 0.2, np.array(list(dataset.targets())))
    assert (np.bincount(list(train.targets())).tolist(), np.bincount(list(val.targets())).tolist()) == (
        [16, 1, 1],
        [4, 1],
    )
    assert not set(train.indices) & set(val.indices)
