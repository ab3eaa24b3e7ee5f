"""Our own ONNX and Paddle exports, imported again."""

import json
import shutil

import numpy as np
import onnx
import pytest
from attrs import evolve

import zoo
from tests import support
from tests.models.test_registry_wide import SMALL
from zoo import registry
from zoo.graph.task_records import DecodedDetection, Embedding
from zoo.loading.reference import Loaded, parse_model
from zoo.loading.resolve import load_to_run

TARGETS = {"onnx": "m.onnx", "paddle": "m"}
QUICK = {("resnet_cifar20", "onnx"), ("vit_tiny_patch16_224", "onnx"), ("resnet_cifar20", "paddle")}
PICTURE = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)


def lively(name, **options):
    loaded = load_to_run(parse_model(name), "random", options)
    spec = loaded.spec
    labels = spec.labels or tuple(f"class {index}" for index in range(spec.num_classes))
    return Loaded(evolve(spec, labels=labels), loaded.weights)


def detector():
    return lively("yolov3_tiny", width=2, num_classes=2, input_size=(64, 96))


def classifier():
    return lively("resnet_cifar20", num_classes=3, input_size=(12, 20), **support.TINY)


def export(model, folder, kind="onnx", **options):
    """The paths of the export and of its JSON."""
    report = zoo.export(model, folder / TARGETS[kind], kind, backend="paddle", **options)
    return folder / TARGETS[kind], folder / report.notes


def strip_metadata(path):
    if path.suffix == ".onnx":
        model = onnx.load(path)
        model.ClearField("metadata_props")
        onnx.save(model, path)


def meaning(spec):
    of_outputs = spec.task, spec.output_names, spec.labels, spec.label_ids
    defaults = [each for each in spec.defaults if each != "labels" or spec.num_classes]
    return spec.name, spec.input_size, *of_outputs, spec.preprocessing, defaults


def run(model, batch, **options):
    """Eagerly on Paddle, in NCHW."""
    return support.outputs(zoo.load(model, "paddle", **options), batch)


def test_the_small_models_cover_every_family():
    assert {registry.find(name).module for name in SMALL} == {registry.find(name).module for name in zoo.list_models()}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(name, kind, marks=() if (name, kind) in QUICK else pytest.mark.exhaustive)
        for name in SMALL
        for kind in TARGETS
    ],
)
def test_every_family_comes_back(name, kind, tmp_path):
    model = lively(name, **SMALL[name])
    batch = support.noise(model.spec, 3)
    expected = support.outputs(zoo.build(name, "paddle", weights=model.weights, **SMALL[name]), batch)
    path, notes = export(model, tmp_path, kind)
    assert meaning(zoo.describe(path)) == meaning(model.spec)
    support.assert_parity(run(path, batch), expected)

    notes.unlink()
    strip_metadata(path)
    size = model.spec.input_size
    assert zoo.describe(path, input_size=size).defaults == ("preprocessing", "labels")
    support.assert_parity(run(path, batch, input_size=size), expected)
    assert zoo.convert(path, tmp_path / "m.safetensors", input_size=size).difference < 1e-4


@pytest.mark.parametrize("kind", support.with_exhaustive(TARGETS, ["onnx"]))
@pytest.mark.parametrize(("layout", "decode"), [("NHWC", False), ("NCHW", True)])
def test_a_detector_gives_the_same_boxes(kind, layout, decode, tmp_path):
    model = detector()
    path, _ = export(model, tmp_path, kind, data_format=layout, decode=decode)
    predictor = zoo.Predictor(path, backend="paddle")
    assert predictor.spec.task == (DecodedDetection(2) if decode else model.spec.task)
    options = {"score_threshold": 0.01, "top_k": 5}
    (expected,) = zoo.Predictor(model, backend="paddle").predict(PICTURE, **options)
    (actual,) = predictor.predict(PICTURE, **options)
    assert len(actual.predictions) == 5
    for ours, theirs in zip(actual.predictions, expected.predictions, strict=True):
        assert (ours.label, ours.box) == (theirs.label, pytest.approx(theirs.box, abs=0.01))


def test_the_json_and_the_metadata_each_suffice_and_the_json_comes_first(tmp_path):
    model = classifier()
    path, notes = export(model, tmp_path, data_format="NHWC")
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"labels": ["a", "b", "c"]}))
    assert zoo.describe(path).labels == ("a", "b", "c")
    assert meaning(zoo.describe(shutil.copy(path, tmp_path / "alone.onnx"))) == meaning(model.spec)
    edited = notes.read_text()
    notes.write_text(json.dumps(json.loads(edited) | {"model": "stale"}))
    assert meaning(zoo.describe(path)) == meaning(model.spec)
    notes.write_text(edited)
    strip_metadata(path)
    assert meaning(zoo.describe(path)) == meaning(evolve(model.spec, labels=("a", "b", "c")))


def test_the_user_has_the_last_word(tmp_path):
    model = classifier()
    path, _ = export(model, tmp_path)
    assert meaning(zoo.describe(path, input_size=16))[2:] == meaning(model.spec)[2:]
    assert zoo.describe(path, num_classes=7).num_classes == 7
    pool = next(node.output[0] for node in onnx.load(path).graph.node if node.op_type in ("Flatten", "ReduceMean"))
    cut = zoo.describe(path, outputs=[pool])
    assert (cut.task, cut.preprocessing, cut.input_size) == (Embedding(), model.spec.preprocessing, (12, 20))


def test_a_classifier_to_which_a_softmax_was_added_gives_the_same_answers(tmp_path):
    model = classifier()
    path, _ = export(model, tmp_path)
    changed = onnx.load(path)
    changed.graph.node.append(onnx.helper.make_node("Softmax", ["output"], ["probabilities"]))
    changed.graph.output[0].name = "probabilities"
    onnx.save(changed, path)
    answers = [zoo.Predictor(each, backend="paddle").predict(PICTURE)[0].predictions for each in (path, model)]
    for ours, theirs in zip(*answers, strict=True):
        assert (ours.label, ours.score) == (theirs.label, pytest.approx(theirs.score, abs=1e-5))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"outputs": {"output": [None, 4]}}, "the outputs the shapes [(4,)]"),
        ({"input": [None, 1, None, None]}, "the input the shape"),
        ({"labels": ["one"]}, "3 classes but 1 labels"),
        ({"last_activation": "softmax"}, "ends in a softmax"),
        ({"task": {"type": "Detection", "anchors": [[[1, 1]]]}}, "does not fit"),
        ({"task": {"type": "Dreaming"}}, "unknown type"),
        ({"input_size": [0, 0]}, "input_size"),
        ({"version": 9}, "Upgrade"),
        ("[]", "not from `zoo export`"),
        ("{", "not JSON"),
    ],
)
def test_a_json_that_does_not_fit_is_not_taken(exported_classifier, change, cause, tmp_path, cli):
    original, document = exported_classifier
    path = shutil.copy(original, tmp_path / "m.onnx")
    (tmp_path / "m.onnx.json").write_text(change if isinstance(change, str) else json.dumps(document | change))
    code, out, err = cli("show", path, "--json")
    assert (code, "not taken" in err, cause in err) == (0, True, True), err
    assert (json.loads(out)["labels"], json.loads(out)["defaults"]) == ([], ["input_size", "preprocessing", "labels"])


@pytest.fixture(scope="module")
def exported_classifier(tmp_path_factory):
    path, notes = export(classifier(), tmp_path_factory.mktemp("export"))
    strip_metadata(path)
    return path, json.loads(notes.read_text())


def test_what_was_only_a_default_stays_one(exported_classifier, tmp_path):
    path, _ = export(shutil.copy(exported_classifier[0], tmp_path / "bare.onnx"), tmp_path, input_size=8)
    assert zoo.describe(path).defaults == ("preprocessing", "labels")


@pytest.mark.parametrize("name", ["model.onnx", "program", "program/model.json"])
def test_an_export_of_the_first_release_comes_back(name):
    stored = support.ROOT / "tests/stored/1"
    original = zoo.describe(stored / "model.safetensors")
    exported = support.ROOT / "tests/exporting/first_release" / name
    assert meaning(zoo.describe(exported)) == meaning(original)
    batch = support.noise(original)
    support.assert_parity(run(exported, batch), run(stored / "model.safetensors", batch))
