"""Each parser of text and data, on seeded mutations of a sound file: it reads them, or raises ZooError.

The formats of weights are in tests/weights/test_formats.py.
"""

import json
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.data import samples
from tests.fuzzing import EXAMPLES, fuzz, mutated, with_other_bytes
from tests.support import open_file
from zoo.data import findings
from zoo.data.evidence import open_source
from zoo.data.images import read_image
from zoo.data.options import BY_EVIDENCE
from zoo.data.readers import tfrecord_container
from zoo.importers import tf_checkpoint, timm_config
from zoo.importers.keras import model as keras_model
from zoo.tasks import lookup as tasks
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask
from zoo.tasks.regression import RegressionTask
from zoo.training.defaults import complete_recipe
from zoo.training.user_fields import gather_fields
from zoo.weights.checkpoint import Checkpoint

MODEL = "family: mobilenet\nform: v3\nactivation: relu\ninput_size: [32, 32]\nstages: [[{width: 8, expand: 2}]]"
CFG = """[net]\nwidth=32\nheight=32\n[convolutional]\nfilters=6\nsize=3\nstride=2\npad=1\ngroups=3\nbatch_normalize=1
activation=leaky\n[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n[shortcut]\nfrom=-3\n[route]\nlayers=-1,0
[dropout]\nprobability=0.1\n[conv]\nfilters=6\nactivation=linear\n[yolo]\nmask=0\nanchors=4,5\nclasses=1\nscale_x_y=1.1"""
VOC = """<?xml version="1.0" encoding="latin1"?><annotation><size><width>8</width><height>8</height></size><object>
<name>a</name><difficult>0</difficult><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>6</ymax></bndbox></object>
</annotation>"""
COCO = {
    "images": [{"id": 1, "file_name": "images/a.png", "width": 8, "height": 8}],
    "categories": [{"id": 3, "name": "a", "supercategory": "b"}],
    "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
}
TIMM = {
    "architecture": "resnet18", "num_classes": 2, "label_names": ["a", "b"], "label_descriptions": {"a": "b"},
    "model_args": {"in_chans": 3}, "pretrained_cfg": {"input_size": [3, 64, 64], "crop_pct": 0.9, "std": [1, 1, 1]},
}  # fmt: skip
RECIPE = """version: 1\nmodel: resnet_cifar20\ndata: .\ncfg: {depth: 8}\noptimizer: sgd\nboundaries: [90, 0.5]
weight_decay: {fc: 0}\nfreeze: [conv1]\npreset: fine_tune\ntask: classification\nweights: null\nscales: [1]"""


def splits_of(task, whole_folder=False):
    def read(file):
        splits = task.open_splits(next(each for each in file.parents if each.name == "root") if whole_folder else file)
        return [dataset.fingerprint() for dataset in splits.values()]

    return read


def as_numbers(file):
    return tasks.claims(RegressionTask, open_source(file, BY_EVIDENCE)), splits_of(RegressionTask)(file)


def described_by_timm(file):
    config = timm_config.read(file, "a")
    return config and config.annotate(zoo.describe("resnet_cifar20", depth=8, **config.options()))


@cache
def keras_checkpoint():
    import keras
    from keras import layers

    image = keras.Input((8, 8, 3))
    x = layers.BatchNormalization()(layers.Conv2D(3, 3, padding="same", activation="relu")(image))
    x = layers.MaxPooling2D()(layers.ZeroPadding2D(1)(layers.Add()([x, image]) * 0.5))
    return open_file(keras.Model(image, layers.Dense(2)(layers.Flatten()(x))))


def imported_from_keras(file):
    with suppress(ValueError):  # it is no JSON
        config = json.loads(file.read_bytes())
        tensors = keras_checkpoint().tensors
        return isinstance(config, dict) and keras_model.import_model(Checkpoint("a", "", tensors), config)
    return None


def one_record(file):
    support.write_records(file, "train", 1)
    return file.read_bytes()


def as_example(file):
    with suppress(ValueError):
        return tfrecord_container.byte_features(file.read_bytes())
    return None


def picture(file):
    Image.fromarray(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).save(file)
    return file.read_bytes()


PARSERS = {
    "a.cfg": (CFG, zoo.describe),
    "a.yaml": (MODEL, zoo.describe),
    "recipe.yaml": (RECIPE, lambda file: complete_recipe(gather_fields(file, {})).as_yaml()),
    "config.json": (json.dumps(TIMM), described_by_timm),
    "keras.json": (lambda _: json.dumps(keras_checkpoint().foreign.config).encode(), imported_from_keras),
    "labels.csv": ('path,label,split\nimages/a.png,cat,train\n"b.png",dog,val\n', splits_of(ClassificationTask)),
    "numbers.csv": ("id;path;x;y\n1;images/a.png;0,5;2\n2;b.png;1e-3;-4\n", as_numbers),
    "images/a.xml": (VOC, splits_of(DetectionTask, True)),
    "coco.json": (json.dumps(COCO), splits_of(DetectionTask)),
    "labels/a.txt": ("0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.5 0.1 0.3 0.6\n", splits_of(DetectionTask, True)),
    "data.yaml": ("path: .\ntrain: images\nval: [images]\nnc: 2\nnames: {0: a, 1: b}\n", splits_of(DetectionTask)),
    "a.tfrecord": (one_record, splits_of(RegressionTask)),
    "example.bin": (lambda _: b"\n\x11\n\x0f\n\x03key\x12\x08\n\x06\n\x04data", as_example),
    **dict.fromkeys(["a.png", "a.jpg", "a.tiff"], (picture, read_image)),
}  # fmt: skip


@pytest.fixture(autouse=True)
def _cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("name", PARSERS)
def test_a_mutated_file_raises_nothing_but_zoo_error(name, tmp_path):
    (sample, read), file = PARSERS[name], tmp_path / "root" / name
    for folder in ("images", "labels"):
        (tmp_path / "root" / folder).mkdir(parents=True)
    picture(tmp_path / "root/images/a.png")
    file.write_bytes(sample(file) if callable(sample) else sample.encode())
    fuzz(file, lambda: read(file))


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_mutated_file_of_labels_raises_nothing_but_zoo_error(name, tmp_path):
    """Every reader looks at it while the task is told, and then its own reads it."""
    sample, root = samples.SAMPLES[name], tmp_path / "root"

    def read():
        with suppress(zoo.ZooError):
            zoo.inspect_data(root)
        return sample.read(root)

    fuzz(sample.write(root), read, EXAMPLES // 5)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("P", "png"), ("RGBA", "png"), ("I;16", "png"), ("F", "tif"), ("P", "gif")]
)
def test_a_mutated_mask_raises_nothing_but_zoo_error(mode, suffix, tmp_path):
    sample, root = samples.SAMPLES["class names"], tmp_path / "root"
    sample.write(root)
    (root / "masks/b.png").unlink()
    Image.fromarray(samples.MASK).convert(mode).save(root / f"masks/b.{suffix}")
    fuzz(root / f"masks/b.{suffix}", lambda: sample.read(root), EXAMPLES // 5, with_other_bytes)


def test_a_mutated_pointer_to_the_latest_checkpoint_raises_nothing_but_zoo_error(tmp_path):
    for step in (1, 2):
        (tmp_path / f"model-{step}.index").touch()
    (file := tmp_path / "checkpoint").write_text('model_checkpoint_path: "C:\\\\runs\\\\model-2"\n')
    assert tf_checkpoint.find_prefix(tmp_path) == tmp_path / "model-2"
    fuzz(file, lambda: tf_checkpoint.find_prefix(tmp_path))


def test_a_mutated_zip_raises_nothing_but_zoo_error(tmp_path):
    sample = samples.SAMPLES["lists of names"]
    sample.write(tmp_path / "root")
    file = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "root"))
    fuzz(file, lambda: sample.read(file), mutate=with_other_bytes)


@pytest.mark.parametrize("mutate", [mutated, with_other_bytes])
def test_a_mutated_record_of_findings_changes_no_answer(mutate, tmp_path):
    picture(tmp_path / "a.png")
    time.sleep(0.05)  # a file that has only just been written is not remembered

    def read():
        assert findings.read_stored_sizes([str(tmp_path / "a.png")]) == [(8, 8, 1)]
        return True

    read()
    fuzz(next(tmp_path.glob("cache/findings/*")), read, EXAMPLES // 2, mutate)
