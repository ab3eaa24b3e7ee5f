"""Each argument is parsed once and each file read once; a request is checked first; and whose word counts."""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests.support import TINY, assert_parity, lively, noise, outputs, tiny
from zoo import registry
from zoo.base.limits import TooLarge
from zoo.importers.keras.model import import_model
from zoo.loading import formats, reference
from zoo.weights import catalog, download

PARSERS = (reference.parse_model, reference.parse_weights)
READERS = [file_format.read for file_format in formats.FORMATS]


@contextmanager
def calls_of(*functions):
    """Counts calls by their first argument, however the function was imported."""
    codes, counts = {function.__code__ for function in functions}, Counter()

    def profile(frame, event, _):
        if event == "call" and frame.f_code in codes:
            counts[str(frame.f_locals[frame.f_code.co_varnames[0]])] += 1

    sys.setprofile(profile)
    try:
        yield counts
    finally:
        sys.setprofile(None)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.save(tiny("paddle"), "tiny.safetensors")
    zoo.convert("tiny.safetensors", "tiny.npz")
    Path("tiny.yaml").write_text("{family: resnet_cifar20, depth: 8, width: 4}")


@pytest.mark.parametrize(
    ("job", "parsed", "read"),
    [
        (
            lambda: zoo.build("resnet_cifar20", "paddle", weights="tiny.npz", **TINY),
            "resnet_cifar20 tiny.npz",
            "tiny.npz",
        ),
        (lambda: zoo.build("tiny.yaml", "paddle", weights="tiny.npz", num_classes=0), "tiny.yaml tiny.npz", "tiny.npz"),
        (
            lambda: zoo.build("yolov3", "paddle", backbone="tiny.safetensors", width=8),
            "yolov3 tiny.safetensors",
            "tiny.safetensors",
        ),
        (lambda: zoo.load("tiny.safetensors", "paddle"), "tiny.safetensors", "tiny.safetensors"),
        (lambda: zoo.convert("tiny.npz", "a.pdparams"), "tiny.npz", "tiny.npz"),
        (lambda: zoo.convert("tiny.npz", "a.safetensors", "tiny.yaml"), "tiny.npz tiny.yaml", "tiny.npz"),
        (
            lambda: zoo.convert("tiny.npz", "a.tar", "tiny.safetensors"),
            "tiny.npz tiny.safetensors",
            "tiny.npz tiny.safetensors",
        ),
    ],
)
def test_each_argument_is_parsed_once_and_each_file_read_once(job, parsed, read, files):
    with calls_of(*PARSERS) as parses:
        job()
    assert parses == Counter(parsed.split())
    with calls_of(*READERS) as reads:
        job()
    assert reads == Counter(read.split())
    with calls_of(registry.read_yaml) as descriptions:
        job()
    assert descriptions["tiny.yaml"] == parsed.count("tiny.yaml")


def test_a_foreign_model_is_lifted_once(tmp_path):
    import keras

    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]).save(tmp_path / "m.keras")
    with calls_of(import_model) as lifts:
        assert zoo.convert(tmp_path / "m.keras", tmp_path / "m.safetensors").difference < 1e-4
    assert lifts.total() == 1


@pytest.mark.parametrize(
    "job",
    [
        lambda: zoo.build("resnet18", "paddle", pretrained=True, stage=[1]),
        lambda: zoo.build("resnet18", "paddle", pretrained=True, dtype="int8"),
        lambda: zoo.build("yolov3_resnet18", "paddle", pretrained=True, input_size=100),
        lambda: zoo.load("hf:owner/repo", "paddle", num_classes=-1),
        lambda: zoo.convert("hf:owner/repo", "m.npz", "resnet18", block="bottlenek"),
        lambda: zoo.Predictor("resnet18"),
        lambda: zoo.export("resnet18", "m.onnx", precision="int4"),
    ],
)
def test_a_bad_option_waits_for_no_download(job, monkeypatch):
    monkeypatch.setattr(download, "fetch", lambda *_, **__: pytest.fail("it began to download"))
    with pytest.raises(zoo.ZooError):
        job()


def test_a_field_comes_from_the_last_that_sets_it(tmp_path, monkeypatch):
    """The row, the naming, the catalog, a YAML file and the user each give Darknet another slope."""
    small = {"stages": [1], "width": 2}
    plain = zoo.get_weights(zoo.build("darknet53", "paddle", **small))
    np.savez(timm := tmp_path / "timm.npz", **plain, **{"stages.0.conv_down.bn.num_batches_tracked": 0.0})
    tag, release = next(iter(catalog.releases("darknet53").items()))
    (described := tmp_path / "mine.yaml").write_text("{family: darknet53, slope: 0.3}")

    def slope(model, weights, **options):
        spec = zoo.describe(zoo.build(model, "paddle", weights=weights, **small, **options))
        return spec.graph["stem.conv1.leaky_relu"].op.slope

    assert slope("darknet53", plain) == 0.1
    assert slope("darknet53", timm) == 0.01
    assert slope(described, timm) == 0.3
    assert slope(described, timm, slope=0.4) == 0.4
    monkeypatch.setitem(
        catalog.releases("darknet53"), tag, evolve(release, source=str(timm), cfg=small | {"slope": 0.2})
    )
    assert slope("darknet53", tag) == 0.2
    with pytest.raises(zoo.ZooError, match=r"slope 0\.2 there and 0\.3 here"):  # the file's word, against a known model
        slope(described, tag)


def test_a_folded_export_gives_its_size_to_the_model_that_the_options_describe(tmp_path):
    """The row of vgg11 has no batch norms, and the YAML file alone is no whole model."""
    fields = {"stages": [1, 1], "width": 2, "hidden": 4, "batch_norm": True}
    model = lively("vgg11", "paddle", input_size=8, **fields)
    zoo.export(model, export := tmp_path / "m.onnx")
    (family := tmp_path / "mine.yaml").write_text("family: vgg")
    batch = noise(zoo.describe(model))
    for name in ("vgg11", family):
        again = zoo.build(name, "paddle", weights=export, **fields)
        assert zoo.describe(again).input_size == (8, 8)
        assert_parity(outputs(again, batch), outputs(model, batch))


def test_a_registered_name_beats_a_file_of_that_name(files):
    Path("tiny.safetensors").rename("resnet18")
    assert zoo.describe("resnet18").num_params == 11_689_512
    assert zoo.describe("./resnet18").name == "resnet_cifar20"


def test_a_tag_is_described_with_the_users_anchors():
    anchors = [[[10, 10]] * 3, [[5, 5]] * 3]
    spec = zoo.describe(f"yolov3_tiny.{next(iter(catalog.releases('yolov3_tiny')))}", anchors=anchors)
    assert (spec.task.anchors[0][0], spec.labels[0]) == ((10, 10), "person")


def test_an_error_in_a_family_names_the_model_once_and_keeps_its_class():
    for options in ({"width": 100_000}, {"input_size": 30_000}):
        with pytest.raises(TooLarge, match=r"^resnet50: (?!resnet50)"):
            zoo.describe("resnet50", **options)
