"""Tables and lists that give a picture several labels."""

import os

import pytest

import zoo
from tests.data.test_evidence import lay_out
from zoo.data import kinds
from zoo.data.given import open_splits
from zoo.data.options import BY_EVIDENCE

PICTURES = "a.png b.png c.png d.png e.png"
EXPECTED = {"a": {"red"}, "b": {"green", "round"}, "c": {"red", "round"}, "d": {"green"}, "e": set()}


def read(path, split="all"):
    dataset = open_splits(path, kinds.LABEL_SETS, BY_EVIDENCE)[split]
    return {
        os.path.basename(image)[0]: {label.text for label in kinds.LABEL_SETS.labels(target, dataset.classes)}
        for image, target in zip(dataset.paths(), dataset.targets(), strict=True)
    }


def table(folder, text):
    return lay_out(folder, PICTURES, labels__csv=text.replace("/", "\n")) / "labels.csv"


@pytest.mark.parametrize(
    "text",
    [
        "path,labels/e.png,/a.png,red/b.png,green; round/c.png,red;round;/d.png,green",
        "My labels/,/Image;Tags;Width/a;red;3/b;green|round;3//c;red|round;3/d;green;3/e;;3",
        "image_name,tags/a,red/b,green round/c,red round/d,green/e,",
        'path,labels/a.png,red/b.png,"green, round"/c.png,"red,round"/d.png,green/e.png,',
        "f,label/a,['red']/b,\"['green', 'round']\"/c,['red' 'round']/d,['green']/e,[]",
        "f,tags,dim,far/a,red,1,1/b,green;round,0,1/c,red;round,0,0/d,green,0,0/e,,1,0",
        "a.png,red/b.png,green/c.png,red/b.png,round/c.png,round/d.png,green/e.png,",
        "ImageID,LabelName,Confidence/a,red,1/b,green,1/b,round,1/c,red,1/c,round,1/d,green,1/d,red,0/e,red,0",
        "path,red,green,round,note/a.png,1,0,0,dim/b.png,0,1.0,1.000e+00,/c.png,1,0,1,far/d.png,0,1,0,/e.png,0,0,0,",
        "path,red,green,round/a.png,x,,/b.png,,X,x/c.png,x,,x/d.png,,x,/e.png,,,",
        "path,red,green,round/a.png,1,-1,-1/b.png,-1,1,1/c.png,1,-1,1/d.png,-1,1,-1/e.png,-1,-1,-1",
        "path\tred\tgreen\tround/a\tTRUE\tno\tno/b\tFALSE\tYes\tYes/c\tTRUE\tno\tYes/d\tFALSE\tYes\tno/e\tFALSE\tno\tno",
        "path,label1,label2/a.png,red,/b.png,green,round/c.png,round,red/d.png,green,/e.png,,",
        "a.png,red/b.png,green,round/c.png,round,red/d.png,green/e.png",
    ],
)
def test_every_form_of_a_table_gives_the_same_labels(text, tmp_path):
    assert read(table(tmp_path, text)) == EXPECTED
    assert zoo.inspect_data(tmp_path).task == "multi_label"


def test_roboflows_splits_are_read_less_the_unlabelled(tmp_path):
    header = "filename, red, target, Unlabeled\n"
    texts = {
        "train/_classes__csv": f"{header}a.png, 1, 1, 0\nb.png, 0, 0, 1",
        "valid/_classes__csv": f"{header}c.png, 0, 1, 0",
    }
    lay_out(tmp_path, "train/a.png train/b.png valid/c.png", **texts)
    assert zoo.inspect_data(tmp_path).task == "multi_label"
    assert (read(tmp_path, "train"), read(tmp_path, "val")) == ({"a": {"red", "target"}}, {"c": {"target"}})


@pytest.mark.parametrize(
    "text", ["a.png\t1,0,0\nb.png\t0,1,1\nc.png\t0,0,0\n", "a.png 0\nb.png 1 2\n"], ids=["marks", "indices"]
)
def test_paddleclas_lists_take_their_names_from_a_file(text, tmp_path):
    lay_out(tmp_path, PICTURES, train_list__txt=text, label_list__txt="red\ngreen\nround\n")
    assert zoo.inspect_data(tmp_path).task == "multi_label"
    assert read(tmp_path, "train").items() >= {"a": {"red"}, "b": {"green", "round"}}.items()


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("f,labels/a,hot dog/b,dog", {"hot", "dog"}, "read as several labels"),
        ("f,labels/a,hot dog;/b,dog", {"hot dog"}, ""),
        ("f,labels,scores/a,hot dog,0.9/b,dog,0.8", {"hot dog"}, ""),
        ("f,labels/a,hot dog/b,dog/b,cat", {"hot dog"}, ""),
        ("f,labels/a,hot dog/b,cat", {"hot dog"}, "read as one label"),
    ],
)
def test_a_space_that_may_part_labels_is_noted(text, expected, note, tmp_path):
    file = table(tmp_path, text)
    problems = zoo.inspect_data(file, "multi_label").problems
    assert read(file)["a"] == expected
    assert note in problems[0] if note else not problems


def test_a_small_split_is_read_as_the_others_are(tmp_path):
    train = "f,tags\na,red\nb,green round\nc,red round\nd,green"
    lay_out(tmp_path, PICTURES, train__csv=train, val__csv="f,tags\ne,green round")
    assert read(tmp_path, "val") == {"e": {"green", "round"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,x,y/a.png,1,1/b.png,0,2/c.png,0,1", "line 3: y is '2'"),
        ("path,x,y/a.png,1,1/b.png,0,-1", "line 3: y is -1 .* uncertain"),
        ("path,x,x/a.png,1,1", "a title of its own"),
        ("path,labels/a.png,red/b.png,Red;round", "both 'Red' and 'red'"),
        ("path,labels/a.png,hot dog/b.png,dog", "give the task multi_label. If it is right as it stands"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.inspect_data(table(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("path,x,y/a.png,1,0/b.png,0,1", "classification"),
        ("path,label,blurred,dark/a.png,cat,1,1/b.png,dog,0,1", "classification"),
        ("path,labels/a,ace of clubs/b,ace of hearts/c,two of clubs/d,two of hearts/e,joker", "classification"),
        ("path;label/a.png;1,5/b.png;1/c.png;5", "regression"),
        ("path,label/a.png,0.5/a.png,0.7", "regression"),
    ],
)
def test_other_tasks_keep_their_tables(text, task, tmp_path):
    assert zoo.inspect_data(table(tmp_path, text)).task == task


def test_one_slip_does_not_make_a_table_of_classes_multi_label(tmp_path):
    rows = "/".join(f"{number}.png,cat" for number in range(60))
    with pytest.raises(zoo.ZooError, match="gives 'dog' to an image that has 'cat'"):
        zoo.inspect_data(table(tmp_path, f"{rows}/0.png,dog"))


def test_class_folders_are_read_unless_the_task_is_named(tmp_path):
    lay_out(tmp_path, "red/a.png green/b.png", labels__csv="path,labels\nred/a.png,red\ngreen/b.png,green;round")
    assert zoo.inspect_data(tmp_path).format == "folders"
    assert read(tmp_path) == {"a": {"red"}, "b": {"green", "round"}}
