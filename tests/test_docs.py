"""Every code block of the README and the docs, in order, in a folder with the files that they name.

Training is cut to two steps on small pictures. `make` only says what it would do, since it would run these tests again.
"""

import pickle
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from PIL import Image

import zoo
from scripts import models_page
from tests import support
from tests.support import ROOT
from tests.test_fuzz import CFG, VOC
from zoo.base import schema
from zoo.files.text import parse_yaml
from zoo.graph.initializers import initial_weights
from zoo.weights.matching.overrides import Overrides

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
DIAGRAMS = {"architecture.md"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def for_readme(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("zoo", "weights"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("setup.py", "pyproject.toml", "README.md", "Makefile"):
        shutil.copy(ROOT / name, folder)


def for_training(folder):
    shutil.copytree(folder / "photos", folder / "other_photos")


def for_inference(folder):
    for split in ("train", "val"):
        shutil.copytree(folder / "photos", folder / "splits" / split)
    shutil.rmtree(folder / "photos")
    (folder / "splits").rename(folder / "photos")
    model = support.tiny("paddle", num_classes=3)
    zoo.convert(
        model, folder / "run/best.safetensors", labels=["blue", "green", "red"], preprocessing={"crop_fraction": 0.9}
    )


def for_detection(folder):
    (folder / "cells").mkdir()
    for index in range(4):
        Image.new("RGB", (8, 8)).save(folder / f"cells/{index}.png")
        (folder / f"cells/{index}.xml").write_text(VOC)
    (folder / "x.cfg").write_text(CFG)
    (folder / "x.names").write_text("cell\n")
    zoo.convert(support.lively(folder / "x.cfg", "paddle"), folder / "x.weights")


def for_regression(folder):
    pictures = sorted((folder / "photos").glob("*/[0-2].png"))
    (folder / "scores.csv").write_text("path,size\n" + "".join(f"{each},0.{i}\n" for i, each in enumerate(pictures)))
    for clip, colour in (("clip1", "red"), ("clip2", "blue")):
        shutil.copytree(folder / "photos" / colour, folder / clip)
    (folder / "records").mkdir()
    support.write_records(folder / "records/train.tfrecords", "train", 2)
    weights = initial_weights(zoo.describe("dan", head="pool5").graph, 0)
    arrays = [each.transpose(2, 3, 1, 0) if each.ndim == 4 else each.T for each in weights.values()]
    (folder / "param25.pkl").write_bytes(pickle.dumps(arrays))
    layers = np.empty(13, object)
    for index in range(13):
        layers[index] = {"name": f"conv{index}", "type": "conv", "filters": arrays[2 * index]}
        layers[index]["biases"] = arrays[2 * index + 1]
    scipy.io.savemat(folder / "vgg-face.mat", {"layers": layers})


def for_weights(folder):
    import keras
    import tensorflow as tf

    tf.train.Checkpoint(kernel=tf.Variable(np.ones((2, 3)))).write(str(folder / "model.ckpt-79999"))
    # We cannot write PyTorch's format, and a file's content counts before its name.
    zoo.convert("resnet50", folder / "resnet50.npz")
    (folder / "resnet50.npz").rename(folder / "resnet50.pth")
    layers = [keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(2)]
    keras.Sequential(layers).save(folder / "mine.h5")
    (folder / "names.txt").write_text("cat\ndog\n")


def run_command(words, cli, folder):
    if words[0] == "zoo":
        short = ["--set=max_steps=2", "--set=input_size=32"] * (words[1] == "train")
        code, _, error = cli(*words[1:], *short)
        assert code == 0, error
    elif words[0] == "make":
        subprocess.run(["make", "--dry-run", *words[1:]], check=True)
    else:
        assert words[:2] == ["pip", "install"]
        subprocess.run([sys.executable, "-m", *words, "--no-deps", "--no-build-isolation", "--target=site"], check=True)
        installed = [file for file in (folder / "site").rglob("*") if file.is_file() and file.suffix != ".pyc"]
        assert sum(file.stat().st_size for file in installed) < 10 * 2**20
        sources = [file for name in ("zoo", "weights") for file in (ROOT / name).rglob("*.*")]
        data = [file.name for file in sources if file.suffix != ".pyc"]
        assert set(data) <= {file.name for file in installed}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_blocks_run(page, tmp_path, monkeypatch, cli, colours):
    for name in ("red", "green", "blue"):
        shutil.copytree(
            colours / name, tmp_path / "photos" / name, ignore=shutil.ignore_patterns("??.png", "[3-9].png")
        )
    Image.open(colours / "red/0.png").save(tmp_path / "photo.jpg")
    globals().get(f"for_{page.stem.lower()}", lambda _: None)(tmp_path)
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names := {"__name__": "__main__"})
            if "onnxruntime" in code:
                predictor = zoo.Predictor("run/best.safetensors", backend="paddle")
                support.assert_parity(names["logits"], predictor.run(predictor.preprocess("photo.jpg")))
        elif language == "sh":
            for line in filter(None, code.splitlines()):
                run_command(shlex.split(line, comments=True), cli, tmp_path)
        elif language == "yaml" and "family:" in code:
            (tmp_path / "mine.yaml").write_text(code)
            assert zoo.describe("mine.yaml").num_params
        elif language == "yaml":
            assert schema.structure(parse_yaml(code, page.name), Overrides, page.name).order
        else:
            assert page.name in DIAGRAMS
    shutil.rmtree(tmp_path)


def test_a_family_takes_under_40_lines():
    (code,) = (code for _, code in blocks(ROOT / "docs/extending.md") if "Builder" in code)
    assert len(code.splitlines()) < 40


def test_the_models_page_is_current():
    assert models_page.PAGE.read_text(encoding="utf-8") == models_page.page(), "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page.name, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text(encoding="utf-8").lower()
