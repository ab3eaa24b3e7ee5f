"""Grad-CAM equals the usual one by Keras's GradientTape, and lies where the model looked."""

from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import lively
from zoo.backends import lookup as backends
from zoo.base.errors import ZooError
from zoo.data.preprocessing import preprocess_with_frame
from zoo.evaluation.report.grad_cam import GradCam, find_layer
from zoo.evaluation.report.pictures import thumbnail, with_heat
from zoo.graph import ops
from zoo.graph.graph import INPUT, Graph, Node
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run


def our_heat(model, backend, image, direction):
    loaded = load_to_run(parse_model(model))
    with closing(GradCam(backends.load(backend), loaded.spec, loaded.weights)) as grad_cam:
        return grad_cam.heat(image, np.array(direction))


def taped_heat(model, layer, logits, image, direction, extra_tokens=0):
    import keras
    import tensorflow as tf

    split = keras.Model(model.input, [model.get_layer(layer).output, model.get_layer(logits).output])
    with tf.GradientTape() as tape:
        activations, scores = split(image[None], training=False)
        score = tf.reduce_sum(scores * direction)
    gradients = tape.gradient(score, activations)
    activations, gradients = (
        each.numpy().reshape(-1, each.shape[-1])[extra_tokens:] for each in (activations, gradients)
    )
    heat = np.maximum((activations * gradients.mean(0)).sum(1), 0)
    assert heat.std() > 0
    return heat / heat.max()


def randomize(model):
    rng = np.random.default_rng(2)
    for variable in model.weights:
        values = rng.standard_normal(variable.shape) / 2
        variable.assign(np.abs(values) + 0.5 if "variance" in variable.name else values)


def picture_noise(height, width):
    return np.random.default_rng(0).standard_normal((height, width, 3), np.float32)


@pytest.mark.parametrize(("ending", "direction"), [("softmax", [0.0, 1.0, 0.0]), ("sigmoid", [-1.0])])
def test_an_imported_flatten_head_is_explained_by_its_logits(backend, ending, direction):
    import keras
    from keras import layers

    image = keras.Input((12, 16, 3))
    x = layers.MaxPool2D(name="map")(layers.Conv2D(6, 3, padding="same", activation="relu")(image))
    x = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Dense(8)(layers.Flatten()(x))))
    logits = layers.Dense(len(direction), name="logits")(layers.ReLU()(x))
    model = keras.Model(image, layers.Activation(ending)(logits))
    randomize(model)
    expected = taped_heat(model, "map", "logits", picture_noise(12, 16), direction)
    actual = our_heat(model, backend, picture_noise(12, 16), direction)
    np.testing.assert_allclose(actual, expected.reshape(6, 8), atol=1e-4)


def test_a_transformer_is_explained_on_the_patches_before_its_last_attention(backend):
    fields = {"width": 8, "heads": 2, "depth": 2, "patch": 4, "input_size": (12, 16), "num_classes": 3}
    model = lively("vit_tiny_patch16_224", "tf", **fields)
    direction = [1.0, 0.0, 0.0]
    expected = taped_heat(model, "blocks.1.norm1", "head", picture_noise(12, 16), direction, extra_tokens=1)
    np.testing.assert_allclose(
        our_heat(model, backend, picture_noise(12, 16), direction), expected.reshape(3, 4), atol=1e-4
    )


def test_an_imported_transformer_is_explained_on_the_tokens_that_its_attention_reads(backend):
    import keras
    from keras import layers

    image = keras.Input((12, 16, 3))
    tokens = layers.LayerNormalization(name="tokens")(layers.Reshape((12, 8))(layers.Conv2D(8, 4, 4)(image)))
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 4)(tokens, tokens))
    model = keras.Model(image, layers.Dense(2, name="logits")(layers.GlobalAveragePooling1D()(x)))
    randomize(model)
    expected = taped_heat(model, "tokens", "logits", picture_noise(12, 16), [1.0, 0.0])
    actual = our_heat(model, backend, picture_noise(12, 16), [1.0, 0.0])
    np.testing.assert_allclose(actual, expected.reshape(3, 4), atol=1e-4)


def test_a_model_without_a_map_is_refused():
    g = zoo.Builder(8)
    with pytest.raises(ZooError, match="no feature map"):
        find_layer(g.finish(g.dense("fc", g.flatten(g.max_pool(g.input, 2, 2)), 2)))


def test_a_crop_inside_the_model_narrows_the_region_that_the_map_covers():
    nodes = (
        Node("rows", ops.Slice(1, 4, 12), (INPUT,)),
        Node("columns", ops.Slice(2, 10), ("rows",)),
        Node("conv", ops.Conv(filters=2, kernel=(1, 1)), ("columns",)),
    )
    assert find_layer(Graph((3, 16, 20), nodes, ("conv",))).covered == (10, 4, 20, 12)


@pytest.mark.parametrize("resize", ["crop", "letterbox", "stretch"])
def test_the_heat_lies_on_the_spot_that_raised_it(resize):
    """The model's input serves as its own heat map."""
    g = zoo.Builder(32)
    preprocessing = zoo.Preprocessing(resize, mean=(0.0,), std=(1.0,))
    spec = zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(g.input), 2)), preprocessing=preprocessing)
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[20:36, 120:136, 0] = 255
    image, frame = preprocess_with_frame(pixels, spec)
    heat = image[..., 0] - image[..., 1]  # which is 0 on a letterbox's grey
    drawn = np.asarray(with_heat(Image.new("RGB", (200, 100)), heat, (0, 0, 32, 32), frame), int)
    is_pale = drawn.min(2) > 180
    hot = np.argwhere((drawn[..., 0] > 100) & ~is_pale)
    np.testing.assert_allclose(hot.mean(0), (27.5, 127.5), atol=1)
    seen_columns = np.flatnonzero(~is_pale.all(0))
    expected = (100 - 100 * 32 / 36 / 2, 100 + 100 * 32 / 36 / 2) if resize == "crop" else (0, 200)
    np.testing.assert_allclose((seen_columns[0], seen_columns[-1] + 1), expected, atol=1)


@pytest.mark.parametrize("channels", [1, 3, 6])
def test_a_thumbnail_keeps_the_shape_of_any_array(channels):
    assert thumbnail(np.zeros((10, 40, channels), np.uint8), channels, 80).size == (80, 20)
