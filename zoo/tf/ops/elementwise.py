"""The ops that compute each number from those at the same place, as Keras layers."""

from typing import Any

import keras
import numpy as np
from keras import layers

from zoo.base.arrays import in_layout
from zoo.graph import ops
from zoo.tf.ops.site import Site, Tensor, lower, name_op

_PAIR_LAYERS = {"subtract": layers.Subtract, "maximum": layers.Maximum, "minimum": layers.Minimum}


@lower.register
def _activation(op: ops.Activation, site: Site, x: Tensor) -> Tensor:
    if op.function in ("leaky_relu", "mish") and isinstance(site.source, ops.Add):
        # oneDNN fuses conv, sum and activation, and then loses the slope or fails. This step stands in its way.
        x = name_op(site, "unfused", keras.ops.maximum(x, site.lowest))
    if op.function == "leaky_relu":
        return layers.LeakyReLU(op.slope, **site.named())(x)
    if op.function == "softmax":
        return layers.Softmax(site.axis, **site.named())(x)
    return layers.Activation(op.function, **site.named())(x)


@lower.register
def _rescale(op: ops.Rescale, site: Site, x: Tensor) -> Tensor:
    shape = in_layout(site.data_format, -1, 1, 1) if site.x.kind == "map" else (-1,)

    def along_channels(values: tuple[float, ...]) -> Any:
        return values[0] if len(values) == 1 else np.reshape(values, shape).tolist()

    return layers.Rescaling(along_channels(op.scale), along_channels(op.offset), **site.named())(x)


@lower.register
def _dropout(op: ops.Dropout, site: Site, x: Tensor) -> Tensor:
    one_draw_an_example = (None, *(1 for _ in site.x.shape))
    noise_shape = one_draw_an_example if op.whole else None
    if op.by_channel:
        noise_shape = (None, None, 1, 1) if site.data_format == "NCHW" else (None, 1, 1, None)
    return layers.Dropout(op.rate, noise_shape, site.seed, **site.named())(x)


@lower.register
def _add(op: ops.Add, site: Site, *inputs: Tensor) -> Tensor:
    return layers.Add(**site.named())(list(inputs))


@lower.register
def _multiply(op: ops.Multiply, site: Site, *inputs: Tensor) -> Tensor:
    return layers.Multiply(**site.named())(list(inputs))


@lower.register
def _binary(op: ops.Binary, site: Site, left: Tensor, right: Tensor) -> Tensor:
    if op.function == "greater":
        is_greater = name_op(site, "greater", keras.ops.greater(left, right))
        return name_op(site, "", keras.ops.cast(is_greater, left.dtype))
    if op.function == "divide":
        return name_op(site, "", keras.ops.divide(left, right))
    return _PAIR_LAYERS[op.function](**site.named())([left, right])


@lower.register
def _math(op: ops.Math, site: Site, x: Tensor) -> Tensor:
    return name_op(site, "", getattr(keras.ops, op.function)(x))


@lower.register
def _power(op: ops.Power, site: Site, x: Tensor) -> Tensor:
    if op.exponent == 2:  # many times faster
        return name_op(site, "", keras.ops.square(x))
    return name_op(site, "", keras.ops.power(x, float(op.exponent)))


@lower.register
def _clip(op: ops.Clip, site: Site, x: Tensor) -> Tensor:
    if op.low is not None:
        x = name_op(site, "low", keras.ops.maximum(x, float(op.low)))
    if op.high is not None:
        x = name_op(site, "high", keras.ops.minimum(x, float(op.high)))
    return layers.Identity(**site.named())(x)
