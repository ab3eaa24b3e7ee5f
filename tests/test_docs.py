"""Every code block of the README and the docs, in order, in a folder with the files that they name.

Training is cut to two steps on small pictures. `make` only says what it would do, since it would run these tests again.
"""

import pickle
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

import zoo
from scripts import models_page
from tests import support
from tests.data import mask_layouts
from tests.importers import test_onnx_detectors
from tests.oracle import noise, torch_save
from tests.support import ROOT
from tests.tasks.segmentation import scenes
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


def for_masks(folder):
    mask_layouts.as_folders(folder / "streets")


def for_inference(folder):
    for split in ("train", "val"):
        shutil.copytree(folder / "photos", folder / "splits" / split)
    shutil.rmtree(folder / "photos")
    (folder / "splits").rename(folder / "photos")
    model = support.tiny("paddle", num_classes=3)
    zoo.convert(
        model, folder / "run/best.safetensors", labels=["blue", "green", "red"], preprocessing={"crop_fraction": 0.9}
    )
    detector = support.lively("yolox_nano", "paddle", num_classes=2, input_size=64)
    zoo.convert(detector, folder / "detector.safetensors", labels=["cat", "dog"])


def for_int8(folder):
    zoo.convert(support.tiny("paddle", num_classes=3), folder / "run/best.safetensors", labels=["blue", "green", "red"])


def for_detection(folder):
    (folder / "cells").mkdir()
    for index in range(4):
        Image.new("RGB", (8, 8)).save(folder / f"cells/{index}.png")
        (folder / f"cells/{index}.xml").write_text(VOC)
    (folder / "x.cfg").write_text(CFG)
    (folder / "x.names").write_text("cell\n")
    zoo.convert(support.lively(folder / "x.cfg", "paddle"), folder / "x.weights")


def for_segmentation(folder):
    scenes.write(folder / "scenes")


def for_multi_label(folder):
    pictures = sorted((folder / "photos").glob("*/*.png"))
    rows = [f"{picture},{picture.parent.name}{';odd' * (index % 2)}\n" for index, picture in enumerate(pictures)]
    (folder / "tags.csv").write_text("path,labels\n" + "".join(rows))


def for_regression(folder):
    pictures = sorted((folder / "photos").glob("*/[0-2].png"))
    rows = [f"{picture},0.{index}\n" for index, picture in enumerate(pictures)]
    (folder / "scores.csv").write_text("path,size\n" + "".join(rows))
    for clip, colour in (("clip1", "red"), ("clip2", "blue")):
        shutil.copytree(folder / "photos" / colour, folder / clip)
    (folder / "records").mkdir()
    support.write_records(folder / "records/train.tfrecords", "train", 2)
    graph = zoo.describe("dan", head="pool5").graph
    arrays = []  # in TensorFlow's layouts
    for name, array in initial_weights(graph, 0).items():
        arrays.append(array.transpose(2, 3, 1, 0) if graph.params[name].kind == "conv" else array.T)
    (folder / "param25.pkl").write_bytes(pickle.dumps(arrays))
    layers = np.empty(13, object)
    for index in range(13):
        layers[index] = {"name": f"conv{index}", "type": "conv", "filters": arrays[2 * index]}
        layers[index]["biases"] = arrays[2 * index + 1]
    scipy.io.savemat(folder / "vgg-face.mat", {"layers": layers})


def resnet50_weights():
    shapes = {name: param.shape for name, param in zoo.describe("resnet50").graph.params.items()}
    _, timms_checksum = support.oracle()["resnet50 outline"]
    assert noise.checksum(shapes) == timms_checksum  # so these are PyTorch's names and shapes
    return noise.weights(shapes)


def for_weights(folder):
    import keras
    import tensorflow as tf

    tf.train.Checkpoint(kernel=tf.Variable(np.ones((2, 3)))).write(str(folder / "model.ckpt-79999"))
    counters = {"bn1.num_batches_tracked": np.array(7, np.int64)}
    torch_save.save(resnet50_weights() | counters, folder / "resnet50.pth")
    layers = [keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(2)]
    keras.Sequential(layers).save(folder / "mine.h5")
    (folder / "names.txt").write_text("cat\ndog\n")


def for_importing(folder):
    import keras

    model = support.tiny("paddle", num_classes=3)
    zoo.export(model, folder / "model.onnx")
    zoo.export(model, folder / "paddle_folder", "paddle")
    net = test_onnx_detectors.Net()
    net.save(folder / "detector.onnx", *test_onnx_detectors.plain(net))
    layers = [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    keras.Sequential(layers).save(folder / "mine.keras")
    (folder / "names.txt").write_text("blue\ngreen\nred\n")


def run_command(words, cli, folder):
    if words[0] == "zoo":
        short = ["--set=max_steps=2", "--set=input_size=32"] if words[1] == "train" else []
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
    globals().get(f"for_{page.stem.lower().replace('-', '_')}", lambda _: None)(tmp_path)
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names := {"__name__": "__main__"})
            if '"model.onnx"' in code and "onnxruntime" in code:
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
    if page.name == "weights.md":
        converted = zoo.build("resnet50", "paddle", weights="r50.pdparams")
        support.assert_same_weights(zoo.get_weights(converted), resnet50_weights())
    shutil.rmtree(tmp_path)


class CallRecorder(pickle.Unpickler):
    """Imports nothing that a pickle names. Each class or function is a dict that holds its name and arguments."""

    def find_class(self, module, name):
        def record(self, *arguments):
            self["call"] = (module, name, arguments)

        return type(name, (dict,), {"__init__": record, "__setstate__": lambda *_: None})

    def persistent_load(self, reference):
        tag, storage_type, key, device, count = reference
        return tag, storage_type(), self.read_member(f"data/{key}"), device, count


def record_torch_file(path):
    """The calls that rebuild the content, and the members that say how to read it."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{path.stem}/data.pkl") as stream:
        recorder = CallRecorder(stream)
        recorder.read_member = lambda name: archive.read(f"{path.stem}/{name}")
        return recorder.load(), [recorder.read_member(name) for name in ("byteorder", "version")]


def test_our_pth_file_is_what_torch_save_writes(tmp_path):
    tensors = {"plain": noise.uniform("sample", (4, 6), -1, 1), "count": np.array(7, np.int64)}
    torch_save.save(tensors, tmp_path / "ours.pth")
    ours, our_header = record_torch_file(tmp_path / "ours.pth")
    theirs, their_header = record_torch_file(ROOT / "tests/oracle/sample_zip.pth")
    assert our_header == their_header
    assert ours == {key: theirs["state_dict"][key] for key in ("call", *tensors)}


def test_the_models_page_is_current():
    assert models_page.PAGE.read_text(encoding="utf-8") == models_page.page(), "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page.name, target)
            assert not anchor or f"#-{anchor}\n" in linked.read_text(encoding="utf-8").lower().replace(" ", "-")
