"""The layers of our own training loop, against Keras's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.base.arrays import difference
from zoo.tf.layers import SmallMapConv


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize(("kernel", "strides"), [((3, 3), 1), ((3, 3), 2), ((1, 1), 2), ((2, 5), (3, 1)), ((4, 2), 3)])
def test_a_conv_on_a_small_map_has_the_stock_gradients(kernel, strides, padding):
    def outputs_and_gradients(layer_class):
        rng = np.random.default_rng(0)
        x = tf.constant(rng.standard_normal((2, 7, 8, 3)), tf.float32)
        layer = layer_class(8, kernel, strides, padding, kernel_initializer=keras.initializers.GlorotUniform(1))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        gradients = tape.gradient(y, [x, *layer.weights], tf.constant(rng.standard_normal(y.shape), tf.float32))
        return [tensor.numpy() for tensor in (y, *gradients)]

    assert max(map(difference, outputs_and_gradients(SmallMapConv), outputs_and_gradients(keras.layers.Conv2D))) < 1e-5
