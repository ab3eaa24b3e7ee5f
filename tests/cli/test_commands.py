import json
import shutil

import pytest
from attrs import evolve
from PIL import Image
from skimage import data as photos

import zoo
from tests import support
from zoo.cli.output import printable
from zoo.cli.score_tables import print_scores
from zoo.evaluation.result import Evaluation


def test_list_and_show(cli):
    assert json.loads(cli("list", "vgg11*", "--json")[1]) == ["vgg11", "vgg11_bn"]
    assert "25,557,032" in cli("list")[1]
    shown = json.loads(cli("show", "resnet50.a1_in1k", "--set", "num_classes=10", "--json")[1])
    assert (shown["num_params"], shown["weights"]["a1_in1k"]["top1"]) == (23_528_522, 80.382)
    assert "layer4.2.conv3" in cli("show", "resnet50")[1]


def test_verify_names_the_layer_with_a_planted_epsilon(cli, monkeypatch):
    from zoo.paddle import model

    arguments = "verify", "resnet_cifar20", "--set", "depth=8", "--json"
    assert cli(*arguments)[0] == 0
    honest, target = model.lower, zoo.describe("resnet_cifar20", depth=8).graph["layer2.0.bn2"].op

    def lower(op, site):
        return honest(evolve(op, epsilon=1e-3) if op == target and site.x.channels == 32 else op, site)

    monkeypatch.setattr(model, "lower", lower)
    code, out, err = cli(*arguments)
    assert code == 1
    assert "first at layer layer2.0.bn2" in err
    layers = [comparison["first_different_layer"] for comparison in json.loads(out)["comparisons"]]
    assert layers == [None, "layer2.0.bn2", "layer2.0.bn2"]


def test_an_unreadable_image_is_named_and_the_others_answered(cli, data, tmp_path):
    shutil.copy(data / "photos/dog.jpg", tmp_path / "b dög.JPG")
    (tmp_path / "a.jpg").write_bytes((data / "photos/dog.jpg").read_bytes()[:9000])
    code, out, err = cli("predict", "resnet18", tmp_path, "--backend", "paddle", "--json")
    cut, dog = json.loads(out)
    assert code == 2
    assert "a.jpg: image file is truncated" in err
    assert (cut["predictions"], sorted(dog)) == ([], ["image", "predictions", "size"])
    assert sorted(dog["predictions"][0]) == ["index", "label", "score"]


def test_the_terminal_stays_clean(backend, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    zoo.build("resnet18", "paddle", pretrained=True)  # a download would show its progress
    Image.fromarray(photos.coffee()).save(tmp_path / "coffee.png")
    arguments = "-m", "zoo", "predict", "resnet18", tmp_path, "--backend", backend, "--json"
    done = support.python(*arguments, env={"HF_HUB_OFFLINE": "1"})
    assert done.stderr == ""
    assert json.loads(done.stdout)[0]["predictions"][0]["label"] == "espresso"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "resnet5"], "Did you mean 'resnet50'"),
        (["show", "resnet50", "--set", "stages"], "field=value"),
        (["show", "resnet50", "--set", "stages=[1,"], "Correct the YAML"),
        (["show", "gone.safetensors"], "cannot read gone.safetensors"),
        (["predict", "resnet18", "a.jpg"], "name a backend"),
        (["predict", "resnet18", ".ci", "--backend", "paddle", "--json"], "holds no images"),
        (["verify", "resnet18", "--jsno"], "--json"),
    ],
)
def test_a_mistake_exits_with_2(cli, arguments, message):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_control_characters_do_not_reach_the_terminal():
    assert printable("a\x1b[2Jb\n\udcffé") == r"a\x1b[2Jb\n\udcffé"


def test_the_score_tables_take_each_tasks_own_names(capsys):
    facts = {"data": "d", "split": "val", "count": 4, "precision": "float32", "engine": "native"}
    by_class = {"per_class": {"cat": 0.5}}
    by_region = {"iou by {region}": {"sky": 0.125}}
    classifier = Evaluation(model="a", metric="top1", overall={"top1": 0.75}, itemized=by_class, **facts)
    segmenter = Evaluation(model="b", metric="miou", overall={"miou": 0.25}, itemized=by_region, **facts)
    print_scores([segmenter, classifier], several_datasets=False)
    assert capsys.readouterr().out.splitlines() == [
        "model  split  count    miou    top1",
        "b      val        4  25.00%",
        "a      val        4          75.00%",
        "",
        "iou by {region}       b  a",
        "sky              12.50%",
        "",
        "top1 by class  b       a",
        "cat               50.00%",
    ]


def test_a_runs_folder_in_place_of_a_model_is_answered_with_its_best_file(cli, tmp_path):
    for name in ("last", "checkpoint", "best"):
        (tmp_path / f"{name}.safetensors").touch()
    code, _, error = cli("show", tmp_path)
    assert (code, f"such as {tmp_path / 'best.safetensors'}." in error) == (2, True)


def test_training_from_random_weights_says_so(cli, colours, tmp_path):
    short = ["--set=max_steps=1", "--set=depth=8", "--set=val_fraction=0"]
    _, _, error = cli("train", "resnet_cifar20", "--data", colours, "--out", tmp_path, "--backend=paddle", *short)
    assert "resnet_cifar20 starts from random weights" in error


def test_a_flag_of_train_that_overrides_set_says_so(cli, tmp_path):
    _, _, error = cli("train", "--epochs=3", "--set=epochs=5", "--out", tmp_path, "--backend=paddle")
    assert "epochs is given both by a flag and by --set. The flag counts." in error
