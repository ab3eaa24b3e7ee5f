"""The ops that work on the channels, as Keras layers."""

import keras
from keras import layers

from zoo.base.arrays import in_layout
from zoo.graph import ops
from zoo.tf.layers import LRN, FusedBatchNorm
from zoo.tf.ops.site import Site, Tensor, apply_on_channels, lower, name_op


@lower.register
def _dense(op: ops.Dense, site: Site, x: Tensor) -> Tensor:
    layer = layers.Dense(op.units, use_bias=op.bias, kernel_initializer=site.initializer, **site.named())
    return apply_on_channels(site, layer, x)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Tensor) -> Tensor:
    can_fuse = site.for_training and site.dtype != "float64"
    layer_class = FusedBatchNorm if can_fuse else layers.BatchNormalization
    return site.call(layer_class(site.axis, op.momentum, op.epsilon, **site.named()), x)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Tensor) -> Tensor:
    return apply_on_channels(site, layers.LayerNormalization(epsilon=op.epsilon, **site.named()), x)


@lower.register
def _group_norm(op: ops.GroupNorm, site: Site, x: Tensor) -> Tensor:
    epsilon = max(op.epsilon, 1e-30)  # Keras refuses 0
    return site.call(layers.GroupNormalization(op.groups, site.axis, epsilon, **site.named()), x)


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Tensor) -> Tensor:
    return LRN(op.radius, op.bias, op.alpha, op.beta, **site.spatial())(x)


@lower.register
def _l2_normalize(op: ops.L2Normalize, site: Site, x: Tensor) -> Tensor:
    options = site.named()
    if site.compute_dtype == "float16":  # in which the sum of squares would overflow
        options["dtype"] = "float32"
    return layers.UnitNormalization(**options)(x)


@lower.register
def _scale(op: ops.Scale, site: Site, x: Tensor) -> Tensor:
    axes = "b" + "".join(in_layout(site.data_format, "c", "h", "w"))
    shape = in_layout(site.data_format, site.x.channels, None, None)
    return site.call(layers.EinsumDense(f"{axes},c->{axes}", shape, kernel_initializer="ones", **site.named()), x)


@lower.register
def _affine(op: ops.Affine, site: Site, x: Tensor) -> Tensor:
    """No stock layer learns one number for all channels, so the map gets a last axis of length 1."""
    shape = (*x.shape[1:], 1)
    layer = layers.EinsumDense("abcde,e->abcde", shape, bias_axes="e", kernel_initializer="ones", **site.named())
    x = name_op(site, "expand", keras.ops.expand_dims(x, -1))
    return name_op(site, "squeeze", keras.ops.squeeze(site.call(layer, x), -1))


@lower.register
def _prelu(op: ops.PReLU, site: Site, x: Tensor) -> Tensor:
    shared_axes = sorted(map(site.batch_axis, range(0 if op.shared else 1, len(site.x.shape))))
    return site.call(layers.PReLU(shared_axes=shared_axes, **site.named()), x)


@lower.register
def _shuffle(op: ops.Shuffle, site: Site, x: Tensor) -> Tensor:
    return lower(ops.Take(0, tuple(op.order(site.x.channels))), site, x)
