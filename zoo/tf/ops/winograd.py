"""The ops of `zoo.graph.winograd`, as layers of ours."""

import keras
import tensorflow as tf

from zoo.base.tensor_ops import FreeShape
from zoo.graph.winograd.ops import Factor, GroupDense
from zoo.tf.ops.site import Site, Tensor, lower


@lower.register
def _group_dense(op: GroupDense, site: Site, x: Tensor) -> Tensor:
    return site.call(_GroupDense(op, site), x)


@lower.register
def _factor(op: Factor, site: Site, x: Tensor) -> Tensor:
    return site.call(_Matrices(op, site), x)


class _GroupDense(keras.layers.Layer):
    def __init__(self, op: GroupDense, site: Site) -> None:
        super().__init__(**site.named())
        _, groups, channels = site.x.shape
        self._units = op.units
        self.kernel = self.add_weight(shape=(1, 1, channels, groups * op.units), initializer="zeros")
        self.bias = self.add_weight(shape=(groups * op.units,), initializer="zeros") if op.bias else None

    def call(self, x: tf.Tensor) -> tf.Tensor:
        _, rows, groups, channels = x.shape
        y = tf.nn.conv2d(tf.reshape(x, (1, 1, -1, groups * channels)), self.kernel, 1, "VALID")
        if self.bias is not None:
            y = tf.nn.bias_add(y, self.bias)
        return tf.reshape(y, (-1, rows, groups, self._units))

    def compute_output_shape(self, input_shape: FreeShape) -> FreeShape:
        return *input_shape[:-1], self._units


class _Matrices(keras.layers.Layer):
    """A table as a batch of one, which a matrix product broadcasts."""

    def __init__(self, op: Factor, site: Site) -> None:
        super().__init__(**site.named())
        self.kernel = self.add_weight(shape=(1, *op.shape), initializer="zeros")

    def call(self, _: tf.Tensor) -> tf.Tensor:
        return tf.convert_to_tensor(self.kernel)

    def compute_output_shape(self, _: FreeShape) -> FreeShape:
        return None, *self.kernel.shape[1:]
