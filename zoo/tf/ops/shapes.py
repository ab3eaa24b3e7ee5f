"""The ops that only move numbers, as Keras layers."""

import math

import keras
import numpy as np
from keras import layers

from zoo.base.arrays import in_layout
from zoo.graph import ops
from zoo.tf.ops.site import TO_NCHW, TO_NHWC, Site, Tensor, lower, name_op


@lower.register
def _flatten(op: ops.Flatten, site: Site, x: Tensor) -> Tensor:
    if site.data_format == "NHWC" and math.prod(site.x.shape[1:]) > 1:
        x = layers.Permute(TO_NCHW, **site.named("chw"))(x)
    # To Keras, "channels_last" means: in the order given.
    return layers.Flatten("channels_last", **site.named())(x)  # (N, C * H * W)


@lower.register
def _expand(op: ops.Expand, site: Site, x: Tensor) -> Tensor:
    return layers.Reshape(in_layout(site.data_format, site.x.channels, 1, 1), **site.named())(x)


@lower.register
def _concat(op: ops.Concat, site: Site, *inputs: Tensor) -> Tensor:
    axis = site.batch_axis(op.axis)
    is_last = axis == len(site.x.shape)
    return layers.Concatenate(-1 if is_last else axis, **site.named())(list(inputs))


@lower.register
def _to_tensor(op: ops.ToTensor, site: Site, x: Tensor) -> Tensor:
    if op.channels_last == (site.data_format == "NHWC"):
        return layers.Identity(**site.named())(x)
    return layers.Permute(TO_NHWC if op.channels_last else TO_NCHW, **site.named())(x)


@lower.register
def _to_map(op: ops.ToMap, site: Site, x: Tensor) -> Tensor:
    if op.channels_last == (site.data_format == "NHWC"):
        return layers.Identity(**site.named())(x)
    return layers.Permute(TO_NCHW if op.channels_last else TO_NHWC, **site.named())(x)


@lower.register
def _reshape(op: ops.Reshape, site: Site, x: Tensor) -> Tensor:
    return layers.Reshape(op.shape, **site.named())(x)


@lower.register
def _transpose(op: ops.Transpose, site: Site, x: Tensor) -> Tensor:
    return layers.Permute(tuple(map(site.batch_axis, op.axes)), **site.named())(x)


@lower.register
def _slice(op: ops.Slice, site: Site, x: Tensor) -> Tensor:
    earlier_axes = [slice(None)] * site.batch_axis(op.axis)
    return name_op(site, "", x[(*earlier_axes, slice(op.start, op.stop, op.step))])


@lower.register
def _take(op: ops.Take, site: Site, x: Tensor) -> Tensor:
    return name_op(site, "", keras.ops.take(x, np.array(op.indices, np.int32), site.batch_axis(op.axis)))
