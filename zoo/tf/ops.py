"""Each op as Keras layers. The layer that gives a node's value takes the node's name."""

import math
import zlib
from functools import singledispatch
from typing import Any

import keras
import numpy as np
from attrs import frozen
from keras import layers

from zoo.base.arrays import DataFormat, channel_axis, in_layout
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.tf.layers import LRN, FusedBatchNorm, PatchConv

Tensor = Any


@frozen
class Site:
    """Where an op stands: its node's name, the type of its first input, and the model's settings."""

    name: str
    x: ValueType
    source: ops.Op | None  # what made that input
    data_format: DataFormat
    dtype: str
    model_seed: int
    for_training: bool

    def named(self, part: str = "") -> dict[str, str]:
        """A layer's name and dtype. A dash, which no node's name holds, marks a helper layer."""
        return {"name": f"{self.name}-{part}" if part else self.name, "dtype": self.dtype}

    def spatial(self, part: str = "") -> dict[str, str]:
        return self.named(part) | {"data_format": "channels_first" if self.data_format == "NCHW" else "channels_last"}

    @property
    def axis(self) -> int:
        return channel_axis(self.data_format)

    @property
    def lowest(self) -> float:
        return -65504.0 if self.dtype == "float16" else -3e38

    @property
    def seed(self) -> int:
        # A layer without a seed draws one from Python's global generator.
        return zlib.crc32(f"{self.model_seed} {self.name}".encode()) >> 1

    @property
    def initializer(self) -> keras.Initializer:
        """Our weights replace what this draws. It serves clones of the model."""
        return keras.initializers.GlorotUniform(self.seed)


@singledispatch
def lower(op: ops.Op, site: Site, *inputs: Tensor) -> Tensor:
    raise NotImplementedError(type(op))


def _window(op: ops.Window, site: Site, x: Tensor, zeros_serve: bool = True) -> tuple[Tensor, str]:
    """The input and the Keras padding mode that together give the op's padding."""
    if op.padding == ops.NO_PADDING:
        return x, "valid"
    # With AVX2, oneDNN has only a reference kernel for the gradient of a window that is larger than its map.
    cramped = site.for_training and isinstance(op, ops.Conv) and min(site.x.shape[1:]) < max(op.span)
    if op.pads_like_same and not cramped:
        return x, "same"
    sides = op.sides(*site.x.shape[1:])
    if zeros_serve:
        return layers.ZeroPadding2D((sides[:2], sides[2:]), **site.spatial("pad"))(x), "valid"
    widths = [(0, 0), *in_layout(site.data_format, (0, 0), sides[:2], sides[2:])]
    return _helper(site, "pad", keras.ops.pad(x, widths, constant_values=site.lowest)), "valid"


def _helper(site: Site, part: str, result: Tensor) -> Tensor:
    """Name the `keras.ops` call that made `result`, because its automatic name could be a node's."""
    result._keras_history.operation.name = site.named(part)["name"]
    return result


@lower.register
def _conv(op: ops.Conv, site: Site, x: Tensor) -> Tensor:
    x, padding = _window(op, site, x)
    options = {"strides": op.stride, "padding": padding, "dilation_rate": op.dilation, "use_bias": op.bias}
    if op.is_depthwise(site.x):
        options |= {"depth_multiplier": op.filters // op.groups, "depthwise_initializer": site.initializer}
        return layers.DepthwiseConv2D(op.kernel, **options, **site.spatial())(x)
    options |= {"groups": op.groups, "kernel_initializer": site.initializer}
    plain = site.data_format == "NHWC" and op.groups == max(op.dilation) == 1
    wide = site.for_training and plain and site.source is None and max(op.kernel) > 7
    return (PatchConv if wide else layers.Conv2D)(op.filters, op.kernel, **options, **site.spatial())(x)


@lower.register
def _dense(op: ops.Dense, site: Site, x: Tensor) -> Tensor:
    return _on_channels(site, layers.Dense(op.units, None, op.bias, site.initializer, **site.named()), x)


def _on_channels(site: Site, layer: keras.Layer, x: Tensor) -> Tensor:
    """Apply a layer that works on the last axis."""
    if site.x.kind != "map" or site.data_format == "NHWC":
        return layer(x)
    return layers.Permute((3, 1, 2), **site.named("nchw"))(layer(layers.Permute((2, 3, 1), **site.named("nhwc"))(x)))


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Tensor) -> Tensor:
    return _on_channels(site, layers.LayerNormalization(epsilon=op.epsilon, **site.named()), x)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Tensor) -> Tensor:
    return (FusedBatchNorm if site.for_training and site.dtype != "float64" else layers.BatchNormalization)(
        site.axis, op.momentum, op.epsilon, **site.named()
    )(x)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site, x: Tensor) -> Tensor:
    x, padding = _window(op, site, x, zeros_serve=site.source in (ops.Activation("relu"), ops.Activation("relu6")))
    return layers.MaxPooling2D(op.kernel, op.stride, padding, **site.spatial())(x)


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site, x: Tensor) -> Tensor:
    x, padding = _window(op, site, x)
    return layers.AveragePooling2D(op.kernel, op.stride, padding, **site.spatial())(x)


@lower.register
def _global_pool(op: ops.GlobalPool, site: Site, x: Tensor) -> Tensor:
    return (layers.GlobalMaxPooling2D if op.kind == "max" else layers.GlobalAveragePooling2D)(**site.spatial())(x)


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Tensor) -> Tensor:
    return LRN(op.radius, op.bias, op.alpha, op.beta, **site.spatial())(x)


@lower.register
def _activation(op: ops.Activation, site: Site, x: Tensor) -> Tensor:
    if op.function in ("leaky_relu", "mish") and isinstance(site.source, ops.Add):
        # oneDNN fuses conv, sum and activation, and then loses the slope or fails. This step stands in its way.
        x = _helper(site, "unfused", keras.ops.maximum(x, site.lowest))
    if op.function == "leaky_relu":
        return layers.LeakyReLU(op.slope, **site.named())(x)
    if op.function == "softmax":
        return layers.Softmax(site.axis, **site.named())(x)
    return layers.Activation(op.function, **site.named())(x)


@lower.register
def _l2_normalize(op: ops.L2Normalize, site: Site, x: Tensor) -> Tensor:
    # The sum of squares would overflow in float16.
    return layers.UnitNormalization(**site.named() | ({"dtype": "float32"} if site.dtype == "float16" else {}))(x)


@lower.register
def _rescale(op: ops.Rescale, site: Site, x: Tensor) -> Tensor:
    shape = in_layout(site.data_format, -1, 1, 1) if site.x.kind == "map" else (-1,)
    scale, offset = (each[0] if len(each) == 1 else np.reshape(each, shape).tolist() for each in (op.scale, op.offset))
    return layers.Rescaling(scale, offset, **site.named())(x)


@lower.register
def _dropout(op: ops.Dropout, site: Site, x: Tensor) -> Tensor:
    mask = (None, *[1] * len(site.x.shape)) if op.whole else None
    return layers.Dropout(op.rate, mask, site.seed, **site.named())(x)


@lower.register
def _flatten(op: ops.Flatten, site: Site, x: Tensor) -> Tensor:
    if site.data_format == "NHWC" and math.prod(site.x.shape[1:]) > 1:
        x = layers.Permute((3, 1, 2), **site.named("chw"))(x)
    return layers.Flatten("channels_last", **site.named())(x)  # which means: in the order given


@lower.register
def _expand(op: ops.Expand, site: Site, x: Tensor) -> Tensor:
    return layers.Reshape(in_layout(site.data_format, site.x.channels, 1, 1), **site.named())(x)


@lower.register
def _padding(op: ops.Pad, site: Site, x: Tensor) -> Tensor:
    if any(op.channels):
        # Told the other layout, the layer takes the channels for one of its two spatial axes.
        first = site.data_format == "NCHW"
        widths, other = ((op.channels, (0, 0)), "channels_last") if first else (((0, 0), op.channels), "channels_first")
        x = layers.ZeroPadding2D(widths, other, **site.named("channels" if any(op.sides) else ""))(x)
    if any(op.channels) and not any(op.sides):
        return x
    return layers.ZeroPadding2D((op.sides[:2], op.sides[2:]), **site.spatial())(x)


@lower.register
def _upsample(op: ops.Upsample, site: Site, x: Tensor) -> Tensor:
    return layers.UpSampling2D(op.factor, interpolation=op.method, **site.spatial())(x)


@lower.register
def _add(op: ops.Add, site: Site, *inputs: Tensor) -> Tensor:
    return layers.Add(**site.named())(list(inputs))


@lower.register
def _multiply(op: ops.Multiply, site: Site, *inputs: Tensor) -> Tensor:
    return layers.Multiply(**site.named())(list(inputs))


@lower.register
def _concat(op: ops.Concat, site: Site, *inputs: Tensor) -> Tensor:
    return layers.Concatenate(site.axis, **site.named())(list(inputs))


@lower.register
def _scale(op: ops.Scale, site: Site, x: Tensor) -> Tensor:
    axes = "b" + "".join(in_layout(site.data_format, "c", "h", "w"))
    shape = in_layout(site.data_format, site.x.channels, None, None)
    return layers.EinsumDense(f"{axes},c->{axes}", shape, kernel_initializer="ones", **site.named())(x)


def _learnt(site: Site, tokens: Tensor, length: int) -> Tensor:
    """The same learnt tokens for each example. No stock layer only holds a tensor, so one multiplies it by 1."""
    ones = _helper(site, "ones", keras.ops.ones_like(_helper(site, "corner", tokens[:, 0, :1])))
    shape = length, site.x.channels
    return layers.EinsumDense("ba,alc->blc", shape, kernel_initializer=site.initializer, **site.named())(ones)


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Tensor) -> Tensor:
    if site.data_format == "NCHW":
        x = layers.Permute((2, 3, 1), **site.named("nhwc"))(x)
    x = layers.Reshape((math.prod(site.x.shape[1:]), site.x.channels), **site.named("tokens"))(x)
    return layers.Concatenate(1, **site.named("join"))([_learnt(site, x, 1), x])


@lower.register
def _position(op: ops.Position, site: Site, x: Tensor) -> Tensor:
    return layers.Add(**site.named("add"))([x, _learnt(site, x, site.x.shape[1])])


@lower.register
def _attention(op: ops.Attention, site: Site, x: Tensor) -> Tensor:
    channels, length = op.output(site.x).shape
    width = channels // op.heads

    def part(index: int, axes: tuple[int, int, int]) -> Tensor:
        y = _helper(site, f"part{index}", x[:, :, index * channels : (index + 1) * channels])
        y = layers.Reshape((length, op.heads, width), **site.named(f"split{index}"))(y)
        return layers.Permute(axes, **site.named(f"heads{index}"))(y)

    query = layers.Rescaling(width**-0.5, **site.named("scale"))(part(0, (2, 1, 3)))
    scores = _helper(site, "scores", keras.ops.matmul(query, part(1, (2, 3, 1))))
    shares = layers.Activation("softmax", **site.named("softmax"))(scores)
    mixed = _helper(site, "mix", keras.ops.matmul(shares, part(2, (2, 1, 3))))
    return layers.Reshape((length, channels), **site.named())(layers.Permute((2, 1, 3), **site.named("tokens"))(mixed))


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Tensor) -> Tensor:
    return layers.Flatten("channels_last", **site.named())(_helper(site, "first", x[:, :1]))


@lower.register
def _grid(op: ops.Grid, site: Site, _: Tensor, tokens: Tensor) -> Tensor:
    first, patches = site.data_format == "NCHW", _helper(site, "patches", tokens[:, 1:])
    x = layers.Reshape(in_layout("NHWC", *site.x.shape), **site.named("nhwc" if first else ""))(patches)
    return layers.Permute((3, 1, 2), **site.named())(x) if first else x
