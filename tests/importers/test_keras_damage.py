"""A mutated or oversized Keras config gives one ZooError. tests/test_fuzz.py mutates the text of a plain one."""

from pathlib import Path

import keras
import pytest
from keras import layers, ops

import zoo
from tests.fuzzing import EXAMPLES, assert_raises_only_zoo_error, with_other_value
from tests.support import open_file
from zoo.importers.keras.model import import_model
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats.keras import COMPILE_CONFIG

ORIGIN = "a.keras"


def of_keras_3():
    image = keras.Input((6, 8, 3))
    x = keras.Sequential([layers.Resizing(4, 4, "bicubic"), layers.Conv2DTranspose(2, 2), layers.PReLU()])(image)
    x = layers.GroupNormalization(2)(layers.UpSampling2D()(ops.pad(x[:, 1:, ::2], [(0, 0), (1, 0), (0, 0), (0, 0)])))
    x = layers.MultiHeadAttention(2, 2)(x, x) / 2
    return open_file(keras.Model(image, {"mean": layers.Dense(1)(ops.mean(x, (1, 2)))}))


def of_keras_2():
    return open_file(Path(__file__).parents[1] / "cases/keras2_operations/model.h5")


@pytest.mark.parametrize(("make", "count"), [(of_keras_3, EXAMPLES), (of_keras_2, EXAMPLES // 5)])
def test_a_mutated_config_raises_nothing_but_zoo_error(make, count):
    sound = make()
    checkpoint = Checkpoint(ORIGIN, "", sound.tensors)
    loss = {"class_name": "BinaryCrossentropy", "config": {"from_logits": True}}
    config = sound.foreign.config | {COMPILE_CONFIG: {"loss": [loss]}}
    assert import_model(checkpoint, config)
    assert_raises_only_zoo_error(lambda rng: import_model(checkpoint, with_other_value(config, rng)), ORIGIN, count)


@pytest.mark.parametrize(
    ("size", "kind", "options", "count", "words"),
    [
        (10**5, "ReLU", {}, 1, "2,147,483,648 numbers"),
        (8, "ZeroPadding2D", {"padding": 2**20}, 1, "2,147,483,648 numbers"),
        (8, "UpSampling2D", {"size": 5000}, 1, "4096"),
        (8, "Resizing", {"height": 2**22, "width": 8, "interpolation": "area"}, 1, "16,777,216 numbers"),
        (8, "Reshape", {"target_shape": [-1] + [1] * 40}, 1, "32 axes"),
        pytest.param(8, "ReLU", {}, 10_001, "10,000 layers", marks=pytest.mark.exhaustive),
    ],
)
def test_a_config_past_a_limit_is_refused(size, kind, options, count, words):
    image = {"class_name": "InputLayer", "config": {"name": "image", "batch_shape": [None, size, size, 3]}}
    stack = [{"class_name": kind, "config": {"name": f"layer{index}", **options}} for index in range(count)]
    config = {"class_name": "Sequential", "config": {"layers": [image, *stack]}}
    with pytest.raises(zoo.ZooError, match=f"{ORIGIN}.*{words}"):
        import_model(Checkpoint(ORIGIN, "", {}), config)
