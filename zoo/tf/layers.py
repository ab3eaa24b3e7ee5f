"""The layers for which Keras has no stock one."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.tensor_ops import FreeShape


@keras.saving.register_keras_serializable(package="twinzoo")
class LRN(keras.layers.Layer):
    """Local response normalization across channels, in TensorFlow's terms."""

    def __init__(self, radius: int, bias: float, alpha: float, beta: float, data_format: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.radius = radius
        self.bias = bias
        self.alpha = alpha
        self.beta = beta
        self.data_format = data_format

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # The kernel takes only NHWC, and neither bfloat16 nor float64.
        channels_first = self.data_format == "channels_first"
        y = tf.transpose(x, (0, 2, 3, 1)) if channels_first else x
        y = tf.cast(y, tf.float32)
        y = tf.nn.local_response_normalization(y, self.radius, self.bias, self.alpha, self.beta)
        y = tf.cast(y, x.dtype)
        return tf.transpose(y, (0, 3, 1, 2)) if channels_first else y

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape


class FusedBatchNorm(keras.layers.BatchNormalization):
    """The stock layer's numbers from one kernel, which trains faster on a CPU. Our own loop uses it."""

    def call(self, x: tf.Tensor, training: bool | None = None, mask: None = None) -> tf.Tensor:
        is_nhwc_map = len(x.shape) == 4 and self.axis == -1
        if not (training and self.trainable and is_nhwc_map):
            return super().call(x, training=training)
        gamma = tf.convert_to_tensor(self.gamma, tf.float32)
        beta = tf.convert_to_tensor(self.beta, tf.float32)
        y, mean, unbiased_variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x, scale=gamma, offset=beta, mean=tf.zeros(0), variance=tf.zeros(0), epsilon=self.epsilon
        )
        count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)  # N * H * W
        variance = unbiased_variance * ((count - 1) / count)  # the stock layer keeps the biased one
        self._update_statistic(self.moving_mean, mean)
        self._update_statistic(self.moving_variance, variance)
        return y

    def _update_statistic(self, statistic: keras.Variable, batch_value: tf.Tensor) -> None:
        statistic.assign(statistic * self.momentum + tf.stop_gradient(batch_value) * (1 - self.momentum))


class RowDense(keras.layers.Dense):
    """The stock layer's numbers from a product of two matrices, the one form that oneDNN fuses with a GELU."""

    def call(self, x: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        rows = tf.reshape(x, (-1, x.shape[-1]))  # (places, channels)
        rows = tf.matmul(rows, self.kernel)  # (places, units)
        if self.use_bias:
            rows = tf.nn.bias_add(rows, self.bias)
        rows = self.activation(rows)
        y = tf.reshape(rows, tf.concat([tf.shape(x)[:-1], [self.units]], 0))
        return tf.ensure_shape(y, (*x.shape[:-1], self.units))


class PatchConv(keras.layers.Conv2D):
    """The stock layer's numbers from a matrix product, for our own loop. With AVX2, oneDNN has only a reference kernel
    for the gradient of a large window on the image, which takes minutes."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        window = (1, *self.kernel_size, 1)
        strides = (1, *self.strides, 1)
        rates = (1, 1, 1, 1)
        patches = tf.image.extract_patches(inputs, window, strides, rates, self.padding.upper())  # (N, H, W, patch)
        matrix = tf.reshape(kernel, (-1, self.filters))  # (patch, filters)
        return tf.tensordot(patches, matrix, 1)  # (N, H, W, filters)


class SmallMapConv(keras.layers.Conv2D):
    """The stock layer's numbers in NHWC, for our own loop, with the kernel's gradient from one matrix product.

    In bfloat16, oneDNN's own takes up to three times as long where the kernel is large beside the map.
    """

    MOST_PLACES_A_FILTER = 8  # in the whole batch

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        convolve = super().convolution_op
        if not inputs.shape.is_fully_defined() or tf.config.get_visible_devices("GPU"):
            return convolve(inputs, kernel)
        shape = self.compute_output_shape(tuple(inputs.shape))
        if np.prod(shape[:3]) > self.MOST_PLACES_A_FILTER * self.filters:
            return convolve(inputs, kernel)

        @tf.custom_gradient
        def with_gradients(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                dx = tf.nn.conv2d_transpose(dy, kernel, x.shape, self.strides, self.padding.upper())
                dk = tf.matmul(self._patches(x, shape[1:3]), tf.reshape(dy, (-1, self.filters)), transpose_a=True)
                return dx, tf.reshape(dk, kernel.shape)

            return convolve(x, kernel), gradients

        return with_gradients(inputs, tf.convert_to_tensor(kernel))

    def _patches(self, x: tf.Tensor, output_size: tuple[int, ...]) -> tf.Tensor:
        """(places, patch). A gather of whole pixels is quicker than `extract_patches`."""
        batch, height, width, channels = x.shape
        pixels = np.arange(batch * height * width, dtype=np.int32).reshape(batch, height, width)
        paddings = [(0, 0)]
        for side, outputs, taps, stride in zip(
            (height, width), output_size, self.kernel_size, self.strides, strict=True
        ):
            padding = max(0, (outputs - 1) * stride + taps - side)
            paddings.append((padding // 2, padding - padding // 2))
        pixels = np.pad(pixels, paddings, constant_values=pixels.size)  # the number of a pixel of zeros
        windows = np.lib.stride_tricks.sliding_window_view(pixels, self.kernel_size, (1, 2))
        windows = windows[:, :: self.strides[0], :: self.strides[1]]  # (N, H, W, rows, columns)
        rows = tf.concat([tf.reshape(x, (-1, channels)), tf.zeros((1, channels), x.dtype)], 0)
        return tf.reshape(tf.gather(rows, windows.ravel()), (-1, np.prod(self.kernel_size) * channels))


class Stretch(keras.layers.Layer):
    """A bilinear resize of an NHWC map to the size of another, from one kernel. Keras's own needs a fixed size."""

    def call(self, x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        size = like.shape[1:3] if like.shape[1:3].is_fully_defined() else tf.shape(like)[1:3]
        return tf.cast(tf.image.resize(x, size), x.dtype)

    def compute_output_shape(self, x_shape: FreeShape, like_shape: FreeShape) -> FreeShape:
        return *like_shape[:3], x_shape[3]
