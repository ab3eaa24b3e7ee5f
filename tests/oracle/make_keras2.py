"""Writes what Keras 2 computes: tests/cases/keras2_operations, and keras2_models.npz for the shared .h5 models.

Run it with tensorflow-cpu and tf-keras 2.19 in an environment of its own, and with ZOO_TEST_DATA set.
"""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import applications, layers

HERE = Path(__file__).parent
CASE = HERE.parent / "cases/keras2_operations"


def pictures(shape):
    return np.random.default_rng(0).random((3, *shape), np.float32)


def branches(image):
    for family in (applications.resnet50, applications.densenet, applications.mobilenet_v2):
        yield family.preprocess_input(image)
    x = layers.Conv2D(4, 3, padding="same", activation="hard_sigmoid")(image / 100.0)
    shared = keras.Sequential([layers.Conv2D(4, 1)])
    tokens = layers.Reshape((48, 4))(x)
    yield from (x, shared(shared(x)), 1.0 - x, x * x + x, tf.reduce_mean(x, axis=[1, 2]), tf.concat([x, x], -1))
    yield from (tf.nn.depth_to_space(x, 2), tf.split(x, 2, axis=-1)[1], tf.transpose(x, perm=[0, 2, 1, 3]))
    yield from (tf.image.resize(x, (4, 11), method) for method in ("bilinear", "gaussian", "mitchellcubic"))
    yield from (tf.pad(x, [[0, 0], [1, 1], [2, 0], [0, 0]], mode="REFLECT"), tf.clip_by_value(x, 0.3, 0.6))
    yield from (tf.nn.gelu(x), tf.reshape(x, (-1, 192)), layers.MultiHeadAttention(2, 3)(tokens, tokens))
    yield from (layers.SeparableConv2D(2, 3)(x), layers.Conv2DTranspose(2, 3, 2, "same")(x))
    yield from (tf.math.l2_normalize(x, -1), tf.math.l2_normalize(x, axis=[1, 2], epsilon=100.0), tf.math.erf(x))
    yield from (tf.math.rsqrt(x + 1.0), tf.math.reduce_std(x, [1, 2]), tf.math.reduce_variance(x, -1, keepdims=True))
    yield from (*tf.nn.moments(x, [1, 2], keepdims=True), tf.identity(x), tf.nn.space_to_depth(x, 2))
    yield tf.cast(tf.argmax(image, -1), tf.float32)


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    image = keras.Input((6, 8, 3))
    model = keras.Model(image, [layers.Flatten()(end) for end in branches(image)])
    model.save(CASE / "model.h5")
    np.save(CASE / "expected.npy", np.concatenate(model(pictures((6, 8, 3)) * 255), 1))
    samples = {}
    for file in Path(os.environ["ZOO_TEST_DATA"]).glob("models/keras/*/*.h5"):
        model = keras.models.load_model(file, compile=False)
        samples[file.parent.name] = model(pictures(model.input_shape[1:])).numpy()[:, ::13, ::13]
    np.savez_compressed(HERE / "keras2_models.npz", **samples)
