"""Every code block of the README and the manual, in order, in a folder with the files that they name.

The tutorial and the how-to pages run on real pictures and models, and the other pages on generated ones.
Training is cut to two steps on small inputs. `make` only says what it would do, since it would run these tests again.
"""

import pickle
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import click
import numpy as np
import pytest
import scipy.io
from markdown_it import MarkdownIt
from PIL import Image

import zoo
from scripts import reference
from scripts.reference import recipe
from tests import support
from tests.data import mask_layouts
from tests.importers import test_onnx_detectors
from tests.oracle import noise, torch_save
from tests.support import ROOT
from tests.test_fuzz import CFG, VOC
from zoo.base import schema
from zoo.base.arrays import difference
from zoo.cli.main import cli as commands
from zoo.files.text import parse_yaml
from zoo.graph.initializers import initial_weights
from zoo.training.recipe import from_flat, recipe_keys
from zoo.weights.matching.overrides import Overrides

DOCS = ROOT / "docs"
PAGES = [page for page in (*ROOT.glob("*.md"), *DOCS.rglob("*.md")) if page.parent != reference.FOLDER]
LESSONS = [DOCS / "tutorial.md", *(DOCS / "how-to").glob("*.md")]
DIAGRAMS = {"architecture.md"}
# The tests reach no host but the hub. These are the same weights, from the official export.
STAND_INS = {"yolox_nano --pretrained": "nano.safetensors"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def for_readme(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("zoo", "weights"):
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    for name in ("setup.py", "pyproject.toml", "README.md", "Makefile"):
        shutil.copy(ROOT / name, folder)


def for_masks(folder):
    mask_layouts.as_folders(folder / "streets")


def for_int8(folder):
    zoo.convert(support.tiny("paddle", num_classes=3), folder / "run/best.safetensors", labels=["blue", "green", "red"])


for_evaluation = for_int8


def for_inference(folder):
    for split in ("train", "val"):
        shutil.copytree(folder / "photos", folder / "splits" / split)
    shutil.rmtree(folder / "photos")
    (folder / "splits").rename(folder / "photos")
    for_int8(folder)


def for_export(folder):
    for_int8(folder)
    detector = support.lively("yolox_nano", "paddle", num_classes=2, input_size=64)
    zoo.convert(detector, folder / "detector.safetensors", labels=["cat", "dog"])


def for_detection(folder):
    (folder / "cells").mkdir()
    for index in range(4):
        Image.new("RGB", (8, 8)).save(folder / f"cells/{index}.png")
        (folder / f"cells/{index}.xml").write_text(VOC)
    (folder / "x.cfg").write_text(CFG)
    (folder / "x.names").write_text("a\n")
    model = support.lively(folder / "x.cfg", "paddle")
    zoo.convert(model, folder / "x.weights")
    zoo.convert(model, folder / "run/best.safetensors", labels=folder / "x.names")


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


def for_converting(folder):
    import tensorflow as tf

    tf.train.Checkpoint(kernel=tf.Variable(np.ones((2, 3)))).write(str(folder / "model.ckpt-79999"))
    counters = {"bn1.num_batches_tracked": np.array(7, np.int64)}
    torch_save.save(resnet50_weights() | counters, folder / "resnet50.pth")


def for_paddle_models(folder):
    zoo.export(support.tiny("paddle", num_classes=3), folder / "paddle_folder", "paddle")


def for_keras_models(folder):
    import keras

    layers = [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    keras.Sequential(layers).save(folder / "mine.keras")
    (folder / "names.txt").write_text("blue\ngreen\nred\n")


def for_imported_detectors(folder):
    net = test_onnx_detectors.Net()
    net.save(folder / "detector.onnx", *test_onnx_detectors.plain(net))
    (folder / "names.txt").write_text("blue\ngreen\nred\n")


def for_own_model(folder, data):
    shutil.copy(data / "models/onnx/squeezenet_fp16/SqueezeNet_fp16.onnx", folder / "model.onnx")


def for_coming_from(folder, data):
    shutil.copytree(data / "models/paddle/pplcnet_x0_25_textline", folder / "paddle_folder")


def for_ship(folder, data):
    labels = sorted(each.name for each in (folder / "photos/train").iterdir())
    model = support.tiny("paddle", num_classes=len(labels))
    zoo.convert(model, folder / "run/best.safetensors", labels=labels, preprocessing={"crop_fraction": 0.9})


def for_detect(folder, data):
    (folder / "cells").mkdir()
    for picture in sorted((data / "bccd/JPEGImages").iterdir())[:8]:
        shutil.copy(picture, folder / "cells")
        shutil.copy(data / f"bccd/Annotations/{picture.stem}.xml", folder / "cells")
    zoo.convert(data / "models/onnx/yolox_nano/yolox_nano.onnx", folder / "nano.safetensors", "yolox_nano")


def for_segment(folder, data):
    people = data / "segmentation/people"
    for split in ("train", "val"):
        for line in (people / f"{split}.txt").read_text().splitlines()[:4]:
            for kind, name in zip(("images", "masks"), line.split(), strict=True):
                (folder / "scenes" / kind / split).mkdir(parents=True, exist_ok=True)
                shutil.copy(people / name, folder / "scenes" / kind / split)
    (folder / "scenes/classes.txt").write_text("background\nperson\n")


def find_preparation(page):
    return globals().get(f"for_{page.stem.lower().replace('-', '_')}", lambda *_: None)


def run_command(words, cli, folder):
    if words[0] == "zoo":
        is_cut_short = words[1] == "train" and "--epochs" not in words
        short = ["--set=max_steps=2", "--set=input_size=64"] if is_cut_short else []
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


def run_page(page, cli, folder):
    """Returns the names that its Python defined."""
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            for original, stand_in in STAND_INS.items():
                code = code.replace(original, stand_in)
            for line in filter(None, code.splitlines()):
                run_command(shlex.split(line, comments=True), cli, folder)
        elif language == "yaml" and "family:" in code:
            (folder / "mine.yaml").write_text(code)
            assert zoo.describe("mine.yaml").num_params
        elif language == "yaml" and "model:" in code:
            assert from_flat(parse_yaml(code, page.name)).model
        elif language == "yaml":
            assert schema.structure(parse_yaml(code, page.name), Overrides, page.name).order
        else:
            assert language == "text" or page.name in DIAGRAMS
    return names


def with_code(pages):
    return pytest.mark.parametrize("page", sorted(filter(blocks, pages)), ids=lambda page: page.name)


@with_code(LESSONS)
def test_a_lesson_runs_on_real_files(page, tmp_path, monkeypatch, cli, data):
    for source in (data / "flowers").glob("*/*/"):
        target = tmp_path / "photos" / source.relative_to(data / "flowers")
        target.mkdir(parents=True)
        for picture in sorted(source.iterdir())[: 2 if source.parent.name == "train" else 1]:
            shutil.copy(picture, target)
    shutil.copy(data / "photos/dog.jpg", tmp_path / "photo.jpg")
    find_preparation(page)(tmp_path, data)
    monkeypatch.chdir(tmp_path)
    names = run_page(page, cli, tmp_path)
    if page.name == "ship.md":
        predictor = zoo.Predictor("run/best.safetensors", backend="paddle")
        support.assert_parity(names["logits"], predictor.run(predictor.preprocess("photo.jpg")))
        assert difference(names["scores"], names["logits"]) < 0.15  # in int8
    shutil.rmtree(tmp_path)


def run_onnx_block(page, data, monkeypatch, folder):
    """The names that a page's code for ONNX Runtime defines."""
    shutil.copy(data / "photos/dog.jpg", folder / "photo.jpg")
    monkeypatch.chdir(folder)
    (code,) = [code for _, code in blocks(DOCS / page) if "import onnxruntime" in code]
    exec(code, names := {})
    return names


@pytest.mark.parametrize("resize", ["crop", "stretch"])
def test_the_code_for_an_exported_classifier_follows_its_json(resize, data, monkeypatch, tmp_path):
    stated = {"labels": ["a", "b"], "preprocessing": {"resize": resize, "channel_order": "bgr"}}
    model = support.tiny("paddle", num_classes=2)
    zoo.export(model, tmp_path / "model.onnx", **stated)
    names = run_onnx_block("how-to/ship.md", data, monkeypatch, tmp_path)
    predictor = zoo.Predictor(model, **stated)
    support.assert_parity(names["logits"], predictor.run(predictor.preprocess("photo.jpg")))


@pytest.mark.parametrize(
    "preprocessing",
    [
        {"resize": "stretch"},
        {"resize": "letterbox", "antialias": False},
        {"resize": "letterbox", "letterbox_align": "top_left", "letterbox_grey": 114, "channel_order": "bgr"},
    ],
)
def test_the_code_for_an_exported_detector_follows_its_json(preprocessing, data, monkeypatch, tmp_path):
    (tmp_path / "x.cfg").write_text(CFG)
    model, stated = support.lively(tmp_path / "x.cfg", "paddle"), {"labels": ["a"], "preprocessing": preprocessing}
    zoo.export(model, tmp_path / "detector.onnx", nms=True, score_threshold=0.01, **stated)
    names = run_onnx_block("topics/export.md", data, monkeypatch, tmp_path)
    (result,) = zoo.Predictor(model, **stated).predict("photo.jpg", score_threshold=0.01)
    best = result.predictions[0]
    place = np.abs(names["scores"] - best.score).argmin()
    assert [names["scores"][place], *names["boxes"][place]] == pytest.approx([best.score, *best.box], abs=0.02)


@with_code(set(PAGES) - set(LESSONS))
def test_the_code_blocks_run(page, tmp_path, monkeypatch, cli, colours):
    for name in ("red", "green", "blue"):
        shutil.copytree(
            colours / name, tmp_path / "photos" / name, ignore=shutil.ignore_patterns("??.png", "[3-9].png")
        )
    Image.open(colours / "red/0.png").save(tmp_path / "photo.jpg")
    find_preparation(page)(tmp_path)
    monkeypatch.chdir(tmp_path)
    run_page(page, cli, tmp_path)
    if page.name == "converting.md":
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


def test_the_reference_is_current():
    for path, text in reference.format_pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


def test_every_flag_and_recipe_field_is_explained():
    parameters = [parameter for command in commands.commands.values() for parameter in command.params]
    assert [each.name for each in parameters if isinstance(each, click.Option) and not each.help] == []
    assert {key for part in recipe.PARTS.values() for key in recipe.explain_fields(part)} == set(recipe_keys())


def test_every_table_has_its_header():
    """Without one, its rows show as a paragraph."""
    for page in (*PAGES, *reference.FOLDER.iterdir()):
        tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
        assert not [each.content[:80] for each in tokens if each.type == "inline" and "\n|" in each.content], page.name


def test_links_lead_somewhere_in_the_plain_files():
    for page in (*PAGES, *reference.FOLDER.iterdir()):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            linked = page.parent / (target or page.name)
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.+)", linked.read_text(encoding="utf-8").lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], page.name
