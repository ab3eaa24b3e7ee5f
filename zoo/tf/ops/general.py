"""Reductions, products and tables, as Keras layers."""

import math

import keras
from keras import layers

from zoo.graph import ops
from zoo.tf.ops.site import TO_NHWC, Site, Tensor, lower, name_op


@lower.register
def _reduce(op: ops.Reduce, site: Site, x: Tensor) -> Tensor:
    axes = sorted(map(site.batch_axis, op.axes))
    if op.function != "argmax":
        return name_op(site, "", getattr(keras.ops, op.function)(x, axes, keepdims=True))
    places = name_op(site, "places", keras.ops.argmax(x, axes[0]))
    places = name_op(site, "axis", keras.ops.expand_dims(places, axes[0]))
    return name_op(site, "", keras.ops.cast(places, site.wide_dtype))


@lower.register
def _softmax(op: ops.Softmax, site: Site, x: Tensor) -> Tensor:
    if op.log:
        return name_op(site, "", keras.ops.log_softmax(x, site.batch_axis(op.axis)))
    return layers.Softmax(site.batch_axis(op.axis), **site.named())(x)


@lower.register
def _matmul(op: ops.MatMul, site: Site, left: Tensor, right: Tensor) -> Tensor:
    return name_op(site, "", keras.ops.matmul(left, right))


@lower.register
def _table(op: ops.Table, site: Site, x: Tensor) -> Tensor:
    corner = name_op(site, "corner", x[(slice(None), *(slice(1) for _ in site.x.shape))])
    corner = layers.Reshape((1,), **site.named("column"))(corner)  # (N, 1)
    ones = name_op(site, "ones", keras.ops.ones_like(corner))
    rows = (math.prod(op.shape[:-1]), op.shape[-1])
    table = layers.EinsumDense("ba,alc->blc", rows, kernel_initializer="zeros", trainable=op.learnt, **site.named())
    y = site.call(table, ones)
    if not op.learnt:  # `model.trainable = True` reaches every layer
        y = name_op(site, "constant", keras.ops.stop_gradient(y))
    y = layers.Reshape(op.shape, **site.named("shaped"))(y)
    if op.is_map and site.data_format == "NHWC":
        return layers.Permute(TO_NHWC, **site.named("nhwc"))(y)
    return y
