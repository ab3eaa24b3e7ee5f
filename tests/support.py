import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.backends import lookup as backends
from zoo.base.arrays import relayout
from zoo.base.tensor_ops import NUMPY
from zoo.graph.initializers import lively_weights
from zoo.loading.reference import parse_weights
from zoo.loading.sources import read_source
from zoo.tasks import lookup as tasks

ROOT = Path(__file__).parents[1]
TINY = {"depth": 8, "width": 4}
TINY_DETR = {
    "backbone": {"name": "resnet18", "stages": [1, 1], "width": 4}, "width": 16, "heads": 2, "hidden": 24,
    "encoder_depth": 1, "decoder_depth": 2, "queries": 7, "input_size": 48,
}  # fmt: skip


@cache
def oracle():
    """What torchvision and timm gave; see tests/oracle/make_expected.py."""
    return dict(np.load(ROOT / "tests/oracle/expected.npz"))


def with_exhaustive(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.exhaustive) for name in names]


def lively(name, backend, **options):
    model = zoo.build(name, backend, **options)
    zoo.load_weights(model, lively_weights(zoo.describe(model).graph))
    return model


def tiny(backend, **options):
    return lively("resnet_cifar20", backend, **TINY | options)


def noise(spec, count=2):
    return np.random.default_rng(1).standard_normal((count, *spec.graph.input_shape), np.float32)


def outputs(model, batch):
    """An eager call in inference mode, NCHW in and out whatever the model's layout."""
    backend, built = backends.identify(model)
    results = backend.run(model, relayout(batch, "NCHW", built.data_format))
    return built.spec.graph.relayout_outputs(results, built.data_format, "NCHW")


def decode_boxes(spec, maps):
    """The corners and scores of the first picture, from a detector's maps in NCHW."""
    corners, scores = tasks.of(spec).coder.decode(NUMPY, [relayout(each, "NCHW", "NHWC") for each in maps])
    return corners[0], scores[0]


def open_file(source):
    """The Checkpoint of a path or a live model, as loading reads it."""
    return read_source(parse_weights(source))


def assert_parity(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_parity(*pair)
        return
    assert actual.shape == expected.shape
    assert np.abs(expected).max() > 0
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()


def assert_same_weights(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert actual[name].dtype == expected[name].dtype, name
        assert np.array_equal(actual[name], expected[name]), name


def python(*arguments, env=None, check=True):
    """A fresh interpreter."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def write_records(path, split, count, seed=0, dtype=np.float32):
    """By TensorFlow itself. The five targets are the picture's colour, and the shares of two stripes."""
    import tensorflow as tf

    rng = np.random.default_rng(seed)
    labels = rng.uniform(0.1, 0.9, (count, 5)).astype(dtype)
    images = np.uint8(labels[:, None, None, :3] * 235 + rng.integers(0, 20, (count, 224, 224, 1)))
    with tf.io.TFRecordWriter(str(path)) as writer:
        for image, label in zip(images, labels, strict=True):
            image[: int(label[3] * 60)], image[-int(label[4] * 60) :] = 255, 0
            features = {
                f"{split}/{name}": tf.train.Feature(bytes_list=tf.train.BytesList(value=[each.tobytes()]))
                for name, each in (("image", image), ("label", label))
            }
            features["frame"] = tf.train.Feature(int64_list=tf.train.Int64List(value=[3]))
            writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
    return images, labels
