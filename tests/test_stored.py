"""What an earlier release stored must open. The files in tests/stored are never rewritten."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import zoo
from tests.old_packages import COMPARABLE_PICTURES, load_in_keras
from tests.oracle import detr
from tests.oracle.noise import pictures
from tests.support import assert_parity, assert_same_weights, noise, outputs
from tests.tasks.segmentation import scenes
from tests.training.batching import batches_of, classifier, only_batch
from tests.training.test_reduction import write_photos
from zoo.base.arrays import difference, relayout
from zoo.importers.keras import carrier as keras_carrier
from zoo.training.user_fields import gather_fields

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def stored(tmp_path):
    """Version 1, which has a file of every kind. Later folders hold what their version added."""
    return Path(shutil.copytree(STORED / "1", tmp_path / "stored"))


def test_a_model_of_every_op_computes_what_it_did(stored, backend):
    arrays = np.load(stored / "expected.npz")
    actual = outputs(zoo.load(stored / "every_op.safetensors", backend), arrays["batch"])
    expected = [arrays[name] for name in arrays.files if name.startswith("arr_")]
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert difference(*pair) < 1e-4, index


def test_keras_itself_opens_the_keras_file_and_gives_our_numbers(stored, backend):
    batch = noise(zoo.describe(stored / "model.safetensors"))
    expected = load_in_keras(stored / "model.keras")(relayout(batch, "NCHW", "NHWC")).numpy()
    for name in ("model.keras", "model.safetensors"):
        assert_parity(outputs(zoo.load(stored / name, backend), batch), [expected])


@pytest.mark.parametrize("name", ["model.safetensors", "model.keras", "run/checkpoint.safetensors"])
def test_a_model_keeps_its_weights_labels_and_preprocessing(stored, name, backend):
    model = zoo.load(stored / name, backend)
    assert_same_weights(zoo.get_weights(model), load_file(stored / "model.safetensors"))
    assert zoo.describe(model).labels == ("blue", "green", "red")
    assert zoo.describe(model).preprocessing == zoo.Preprocessing(crop_fraction=1.0)


def test_a_detector_keeps_its_anchors(stored):
    assert zoo.describe(stored / "detector.safetensors").task.anchors == (((8, 9),), ((2, 3), (4, 5)))


def test_a_checkpoint_resumes_and_a_recipe_repeats_the_run(stored, colours, backend):
    losses = np.load(stored / "expected.npz")["losses"]
    # The stored "auto" was float32, and is bfloat16 where TensorFlow has that.
    how = {"backend": backend, "data": colours, "max_steps": 6, "precision": "float32"}
    assert zoo.train(out=stored / "run", resume=True, **how).losses == pytest.approx(losses[3:], rel=1e-3)
    assert zoo.train(stored / "recipe.yaml", out=stored / "again", **how).losses == pytest.approx(losses, rel=1e-3)


def test_a_yaml_model_describes_what_it_did(stored):
    assert zoo.describe(stored / "model.yaml").graph == zoo.describe(stored / "model.safetensors").graph


def test_a_newer_version_is_refused(stored, cli, monkeypatch):
    for file in (stored / "model.safetensors", stored / "run/checkpoint.safetensors"):
        with safe_open(file, "numpy") as opened:
            record = json.loads(opened.metadata()["twinzoo"])
        save_file(load_file(file), file, {"twinzoo": json.dumps(record | {"version": 99})})
    for file in (stored / "recipe.yaml", stored / "model.yaml"):
        file.write_text(file.read_text().replace("version: 1", "version: 99"))
    with monkeypatch.context() as patch:
        patch.setattr(keras_carrier, "lowest_version", lambda _: 99)
        zoo.build("resnet_cifar20", "tf", depth=8, width=1).save(stored / "model.keras")
    for command in (
        *(["show", stored / f"model.{extension}"] for extension in ("safetensors", "keras", "yaml")),
        ["train", stored / "recipe.yaml", "--out", stored / "new", "--backend=paddle"],
        ["train", "--resume", "--out", stored / "run", "--backend=paddle"],
    ):
        code, _, error = cli(*command)
        assert code == 2
        assert re.search(r"format version 99, and this twinzoo reads up to \d\. Upgrade\.", error)


@pytest.mark.parametrize(
    ("name", "record", "arrays"),
    [
        ("binary.safetensors", "BinaryClassification", ["binary"]),
        ("binary.keras", "BinaryClassification", ["binary"]),
        ("multi_label.safetensors", "MultiLabel", ["multi_label"]),
        ("doubt.safetensors", "Regression", ["doubt"]),
        ("named.safetensors", "FeatureMaps", ["size", "age"]),
    ],
)
def test_a_model_of_version_2_gives_the_outputs_of_its_keras_original(name, record, arrays):
    expected = np.load(STORED / "2/expected.npz")
    actual = outputs(zoo.load(STORED / "2" / name, "paddle"), relayout(expected["batch"], "NHWC", "NCHW"))
    assert_parity(actual, [expected[key] for key in arrays])
    assert type(zoo.describe(STORED / "2" / name).task).__name__ == record


def test_the_fields_of_version_2_are_kept():
    binary = zoo.describe(STORED / "2/binary.safetensors")
    assert (binary.labels, binary.preprocessing.crop_rounding) == (("cat", "dog"), "down")
    assert zoo.describe(STORED / "2/named.safetensors").output_names == ("size", "age")
    assert "without a sigmoid" in zoo.describe(STORED / "2/doubt.safetensors").task.doubt
    assert gather_fields(STORED / "2/recipe.yaml", {})["reader"] == "folders"


def test_the_augmentation_of_version_2_draws_what_it_drew():
    fields = gather_fields(STORED / "2/augmented/recipe.yaml", {})
    arrays = np.load(STORED / "2/augmented/expected.npz")
    batches = batches_of(classifier(size=8), arrays["pictures"], **fields)
    steps = [only_batch(batches, step) for step in range(len(arrays["images"]))]
    np.testing.assert_allclose([step.images for step in steps], arrays["images"], atol=1)  # stored as whole levels
    np.testing.assert_allclose([step.targets["probabilities"] for step in steps], arrays["probabilities"], atol=1e-6)


def test_a_yolox_of_version_2_keeps_its_records_and_its_run_goes_on(squares, tmp_path):
    folder = shutil.copytree(STORED / "2/yolox", tmp_path / "run")
    spec = zoo.describe(folder / "checkpoint.safetensors")
    assert (type(spec.task).__name__, spec.labels) == ("AnchorFreeDetection", ("red", "green"))
    assert (spec.preprocessing.letterbox_align, spec.preprocessing.letterbox_grey) == ("top_left", 114)
    run = zoo.train(out=folder, resume=True, backend="paddle", data=squares, max_steps=4)
    assert run.losses == pytest.approx(np.load(folder / "losses.npy"), rel=1e-3)


def test_a_segmenter_of_version_2_keeps_its_record_and_its_run_goes_on(tmp_path):
    folder = shutil.copytree(STORED / "2/segmenter", tmp_path / "run")
    spec = zoo.describe(folder / "checkpoint.safetensors")
    assert (type(spec.task).__name__, spec.task.ignore, spec.num_classes) == ("Segmentation", 3, 3)
    run = zoo.train(out=folder, resume=True, backend="paddle", data=scenes.write(tmp_path / "data"), max_steps=4)
    assert run.losses == pytest.approx(np.load(folder / "losses.npy"), rel=1e-3)


def test_a_run_of_version_2_goes_on_without_the_picture_that_it_lost(colours, tmp_path):
    folder = shutil.copytree(STORED / "2/run", tmp_path / "run")
    run = zoo.train(out=folder, resume=True, backend="paddle", data=colours, max_steps=9)
    assert run.losses == pytest.approx(np.load(STORED / "2/expected.npz")["losses"], rel=1e-3)
    assert run.skipped_images == (str(colours / "green/3.png"),)


def test_a_run_that_reduces_its_photos_goes_on_with_the_same_pixels(tmp_path):
    folder = shutil.copytree(STORED / "2/reduced", tmp_path / "run")
    run = zoo.train(out=folder, resume=True, backend="paddle", data=write_photos(tmp_path / "data"), max_steps=4)
    assert run.losses == pytest.approx(np.load(folder / "losses.npy"), rel=1e-4)


def test_a_multi_label_run_of_version_2_goes_on_as_it_did(colours, tmp_path):
    folder = shutil.copytree(STORED / "2/multi_label_run", tmp_path / "run")
    run = zoo.train(out=folder, resume=True, backend="paddle", data=colours, max_steps=6)
    assert run.losses == pytest.approx(np.load(STORED / "2/multi_label_losses.npy"), rel=1e-3)


@pytest.mark.parametrize(
    "name",
    ["at_any_size.safetensors", "at_one_size.safetensors", "at_one_size.keras", "with_shared_weights.safetensors"],
)
def test_the_ops_of_imported_models_compute_what_they_did(name):
    arrays = np.load(STORED / "2/imported/expected.npz")
    expected = [arrays[key] for key in arrays.files if key.startswith(Path(name).stem)]
    actual = outputs(zoo.load(STORED / "2/imported" / name, "paddle"), arrays["batch"])
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert difference(*pair) < 1e-4, index


def test_an_imported_detector_keeps_its_boxes_its_nms_its_size_and_its_defaults():
    path, arrays = STORED / "2/imported/detector.safetensors", np.load(STORED / "2/imported/expected.npz")
    actual = outputs(zoo.load(path, "paddle"), arrays["picture"].astype(np.float32))
    assert_parity(actual, [arrays["boxes"], arrays["scores"]])
    spec = zoo.describe(path)
    assert (spec.task.suppression.most_iou, spec.labels, spec.defaults) == (0.3, ("a", "b", "c"), ("preprocessing",))
    assert any(node.sized for node in spec.graph.nodes)


def test_a_detr_keeps_its_shared_norm_its_aspect_and_its_recipe():
    """It is the model "auxiliary" of tests/oracle/make_detr.py, with the resize of the others there."""
    spec = zoo.describe(STORED / "2/detr/model.safetensors")
    assert (spec.preprocessing.resize, spec.preprocessing.longest_side) == ("keep_aspect", 70 / 48)
    assert len(spec.task.decoder_outputs) == 3
    predictor = zoo.Predictor(STORED / "2/detr/model.safetensors", engine="openvino", input_size=(40, 56))
    expected = [detr.expected()[f"auxiliary {name}"][COMPARABLE_PICTURES] for name in ("logits", "boxes")]
    assert_parity(predictor.run(predictor.preprocess(pictures()[COMPARABLE_PICTURES])), expected)
    fields = gather_fields(STORED / "2/detr/recipe.yaml", {})
    assert (fields["freeze_norms"], fields["backbone_rate"]) == (True, 0.1)


def test_a_dinov2_behind_its_frozen_trunk_goes_on_as_it_did(colours, tmp_path):
    folder = shutil.copytree(STORED / "2/dinov2", tmp_path / "run")
    run = zoo.train(out=folder, resume=True, backend="paddle", data=colours, max_steps=4)
    assert run.losses == pytest.approx(np.load(folder / "losses.npy"), rel=1e-3)
