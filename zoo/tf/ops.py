"""Each op as Keras layers. The layer that gives a node's value takes the node's name.

In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

import math
import zlib
from functools import singledispatch
from typing import Any

import keras
import numpy as np
from attrs import frozen
from keras import layers

from zoo.base.arrays import DataFormat, channel_axis, in_layout
from zoo.graph import ops, sampling
from zoo.graph.values import ValueType
from zoo.tf.layers import LRN, FusedBatchNorm, PatchConv
from zoo.tf.sharing import Holders

Tensor = Any

# For `layers.Permute`, which leaves out the batch.
_TO_NHWC = (2, 3, 1)
_TO_NCHW = (3, 1, 2)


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
    owner: str  # whose weights it uses
    holders: Holders

    def call(self, layer: keras.Layer, x: Tensor) -> Tensor:
        """Apply the layer that has the node's weights."""
        return self.holders.call(self.owner, layer, x)

    def batch_axis(self, axis: int) -> int:
        """Where an axis of the first input's type lies in a batch."""
        return self.x.batch_axis_of(axis, self.data_format)

    def named(self, part: str = "") -> dict[str, str]:
        """A layer's name and dtype. A dash, which no node's name holds, marks a helper layer."""
        return {"name": f"{self.name}-{part}" if part else self.name, "dtype": self.dtype}

    def spatial(self, part: str = "") -> dict[str, str]:
        """The same with the data format, for a layer that works on maps."""
        return self.named(part) | {"data_format": "channels_first" if self.data_format == "NCHW" else "channels_last"}

    @property
    def channels_first(self) -> bool:
        return self.data_format == "NCHW" and self.x.kind == "map"

    @property
    def axis(self) -> int:
        return channel_axis(self.data_format)

    @property
    def lowest(self) -> float:
        """A finite stand-in for minus infinity."""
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


def _pad_for_window(op: ops.Window, site: Site, x: Tensor, pad_with_zeros: bool = True) -> tuple[Tensor, str]:
    """The input and the Keras padding mode that together give the op's padding."""
    if op.padding == ops.NO_PADDING:
        return x, "valid"
    _, height, width = site.x.shape
    # With AVX2, oneDNN has only a reference kernel for the gradient of a window that is larger than its map.
    slow_gradient = site.for_training and isinstance(op, ops.Conv) and min(height, width) < max(op.span)
    if op.pads_like_same and not slow_gradient:
        return x, "same"
    top, bottom, left, right = op.sides(height, width)
    if pad_with_zeros:
        return layers.ZeroPadding2D(((top, bottom), (left, right)), **site.spatial("pad"))(x), "valid"
    widths = [(0, 0), *in_layout(site.data_format, (0, 0), (top, bottom), (left, right))]
    return _name_op(site, "pad", keras.ops.pad(x, widths, constant_values=site.lowest)), "valid"


def _name_op(site: Site, part: str, result: Tensor) -> Tensor:
    """Name the `keras.ops` call that made `result`, because its automatic name could be a node's."""
    result._keras_history.operation.name = site.named(part)["name"]
    return result


@lower.register
def _conv(op: ops.Conv, site: Site, x: Tensor) -> Tensor:
    x, padding = _pad_for_window(op, site, x)
    options = {"strides": op.stride, "padding": padding, "dilation_rate": op.dilation, "use_bias": op.bias}
    if op.is_depthwise(site.x):
        options |= {"depth_multiplier": op.filters // op.groups, "depthwise_initializer": site.initializer}
        return site.call(layers.DepthwiseConv2D(op.kernel, **options, **site.spatial()), x)
    options |= {"groups": op.groups, "kernel_initializer": site.initializer}
    layer_class = PatchConv if _trains_faster_as_patches(op, site) else layers.Conv2D
    return site.call(layer_class(op.filters, op.kernel, **options, **site.spatial()), x)


def _trains_faster_as_patches(op: ops.Conv, site: Site) -> bool:
    fits_patch_conv = site.data_format == "NHWC" and op.groups == 1 and op.dilation == (1, 1)
    large_window_on_image = site.source is None and max(op.kernel) > 7
    return site.for_training and fits_patch_conv and large_window_on_image


@lower.register
def _dense(op: ops.Dense, site: Site, x: Tensor) -> Tensor:
    layer = layers.Dense(op.units, use_bias=op.bias, kernel_initializer=site.initializer, **site.named())
    return _apply_on_channels(site, layer, x)


def _apply_on_channels(site: Site, layer: keras.Layer, x: Tensor) -> Tensor:
    """Apply a layer that works on the last axis."""
    if not site.channels_first:
        return site.call(layer, x)
    x = layers.Permute(_TO_NHWC, **site.named("nhwc"))(x)
    x = site.call(layer, x)
    return layers.Permute(_TO_NCHW, **site.named("nchw"))(x)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site, x: Tensor) -> Tensor:
    return _apply_on_channels(site, layers.LayerNormalization(epsilon=op.epsilon, **site.named()), x)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site, x: Tensor) -> Tensor:
    can_fuse = site.for_training and site.dtype != "float64"
    layer_class = FusedBatchNorm if can_fuse else layers.BatchNormalization
    return site.call(layer_class(site.axis, op.momentum, op.epsilon, **site.named()), x)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site, x: Tensor) -> Tensor:
    never_negative = site.source in (ops.Activation("relu"), ops.Activation("relu6"))  # so a padded 0 cannot win
    x, padding = _pad_for_window(op, site, x, pad_with_zeros=never_negative)
    return layers.MaxPooling2D(op.kernel, op.stride, padding, **site.spatial())(x)


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site, x: Tensor) -> Tensor:
    x, padding = _pad_for_window(op, site, x)
    return layers.AveragePooling2D(op.kernel, op.stride, padding, **site.spatial())(x)


@lower.register
def _global_pool(op: ops.GlobalPool, site: Site, x: Tensor) -> Tensor:
    layer_class = layers.GlobalMaxPooling2D if op.kind == "max" else layers.GlobalAveragePooling2D
    return layer_class(**site.spatial())(x)  # (N, C)


@lower.register
def _lrn(op: ops.LRN, site: Site, x: Tensor) -> Tensor:
    return LRN(op.radius, op.bias, op.alpha, op.beta, **site.spatial())(x)


@lower.register
def _activation(op: ops.Activation, site: Site, x: Tensor) -> Tensor:
    if op.function in ("leaky_relu", "mish") and isinstance(site.source, ops.Add):
        # oneDNN fuses conv, sum and activation, and then loses the slope or fails. This step stands in its way.
        x = _name_op(site, "unfused", keras.ops.maximum(x, site.lowest))
    if op.function == "leaky_relu":
        return layers.LeakyReLU(op.slope, **site.named())(x)
    if op.function == "softmax":
        return layers.Softmax(site.axis, **site.named())(x)
    return layers.Activation(op.function, **site.named())(x)


@lower.register
def _l2_normalize(op: ops.L2Normalize, site: Site, x: Tensor) -> Tensor:
    options = site.named()
    if site.dtype == "float16":  # in which the sum of squares would overflow
        options["dtype"] = "float32"
    return layers.UnitNormalization(**options)(x)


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
    return layers.Dropout(op.rate, noise_shape, site.seed, **site.named())(x)


@lower.register
def _flatten(op: ops.Flatten, site: Site, x: Tensor) -> Tensor:
    if site.data_format == "NHWC" and math.prod(site.x.shape[1:]) > 1:
        x = layers.Permute(_TO_NCHW, **site.named("chw"))(x)
    # To Keras, "channels_last" means: in the order given.
    return layers.Flatten("channels_last", **site.named())(x)  # (N, C * H * W)


@lower.register
def _expand(op: ops.Expand, site: Site, x: Tensor) -> Tensor:
    return layers.Reshape(in_layout(site.data_format, site.x.channels, 1, 1), **site.named())(x)


@lower.register
def _pad(op: ops.Pad, site: Site, x: Tensor) -> Tensor:
    if any(op.channels) and not any(op.sides):
        return _pad_channels(op, site, x)
    if any(op.channels):
        x = _pad_channels(op, site, x, part="channels")
    top, bottom, left, right = op.sides
    return layers.ZeroPadding2D(((top, bottom), (left, right)), **site.spatial())(x)


def _pad_channels(op: ops.Pad, site: Site, x: Tensor, part: str = "") -> Tensor:
    """Given the other layout, the layer takes the channels for one of its two spatial axes."""
    if site.data_format == "NCHW":
        return layers.ZeroPadding2D((op.channels, (0, 0)), "channels_last", **site.named(part))(x)
    return layers.ZeroPadding2D(((0, 0), op.channels), "channels_first", **site.named(part))(x)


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
    axis = site.batch_axis(op.axis)
    is_last = axis == len(site.x.shape)
    return layers.Concatenate(-1 if is_last else axis, **site.named())(list(inputs))


@lower.register
def _scale(op: ops.Scale, site: Site, x: Tensor) -> Tensor:
    axes = "b" + "".join(in_layout(site.data_format, "c", "h", "w"))
    shape = in_layout(site.data_format, site.x.channels, None, None)
    return site.call(layers.EinsumDense(f"{axes},c->{axes}", shape, kernel_initializer="ones", **site.named()), x)


def _learnt_tokens(site: Site, tokens: Tensor, length: int) -> Tensor:
    """The same learnt tokens for each example. No stock layer only holds a tensor, so one multiplies it by 1."""
    corner = _name_op(site, "corner", tokens[:, 0, :1])  # (N, 1)
    ones = _name_op(site, "ones", keras.ops.ones_like(corner))
    shape = (length, site.x.channels)
    table = layers.EinsumDense("ba,alc->blc", shape, kernel_initializer=site.initializer, **site.named())
    return site.call(table, ones)  # (N, length, C)


@lower.register
def _class_token(op: ops.ClassToken, site: Site, x: Tensor) -> Tensor:
    channels, height, width = site.x.shape
    if site.data_format == "NCHW":
        x = layers.Permute(_TO_NHWC, **site.named("nhwc"))(x)
    patches = layers.Reshape((height * width, channels), **site.named("tokens"))(x)  # (N, H * W, C)
    class_token = _learnt_tokens(site, patches, 1)  # (N, 1, C)
    return layers.Concatenate(1, **site.named("join"))([class_token, patches])  # (N, 1 + H * W, C)


@lower.register
def _position(op: ops.Position, site: Site, x: Tensor) -> Tensor:
    _, length = site.x.shape
    return layers.Add(**site.named("add"))([x, _learnt_tokens(site, x, length)])


@lower.register
def _attention(op: ops.Attention, site: Site, x: Tensor) -> Tensor:
    """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
    channels, length = op.output(site.x).shape
    head_width = channels // op.heads

    def split_heads(third: int, axes: tuple[int, int, int]) -> Tensor:
        y = _name_op(site, f"part{third}", x[:, :, third * channels : (third + 1) * channels])  # (N, L, C)
        y = layers.Reshape((length, op.heads, head_width), **site.named(f"split{third}"))(y)
        return layers.Permute(axes, **site.named(f"heads{third}"))(y)

    query = split_heads(0, (2, 1, 3))  # (N, heads, L, head_width)
    key = split_heads(1, (2, 3, 1))  # (N, heads, head_width, L)
    value = split_heads(2, (2, 1, 3))  # (N, heads, L, head_width)
    query = layers.Rescaling(head_width**-0.5, **site.named("scale"))(query)
    scores = _name_op(site, "scores", keras.ops.matmul(query, key))  # (N, heads, L, L)
    attention = layers.Activation("softmax", **site.named("softmax"))(scores)
    mixed = _name_op(site, "mix", keras.ops.matmul(attention, value))  # (N, heads, L, head_width)
    mixed = layers.Permute((2, 1, 3), **site.named("tokens"))(mixed)  # (N, L, heads, head_width)
    return layers.Reshape((length, channels), **site.named())(mixed)  # (N, L, C)


@lower.register
def _first_token(op: ops.FirstToken, site: Site, x: Tensor) -> Tensor:
    token = _name_op(site, "first", x[:, :1])  # (N, 1, C)
    return layers.Flatten("channels_last", **site.named())(token)  # (N, C)


@lower.register
def _grid(op: ops.Grid, site: Site, _: Tensor, tokens: Tensor) -> Tensor:
    channels, height, width = site.x.shape
    patches = _name_op(site, "patches", tokens[:, 1:])  # (N, H * W, C)
    if site.data_format == "NHWC":
        return layers.Reshape((height, width, channels), **site.named())(patches)
    x = layers.Reshape((height, width, channels), **site.named("nhwc"))(patches)
    return layers.Permute(_TO_NCHW, **site.named())(x)


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site, x: Tensor) -> Tensor:
    options = {"strides": op.stride, "use_bias": op.bias, "kernel_initializer": site.initializer}
    x = site.call(layers.Conv2DTranspose(op.filters, op.kernel, **options, **site.spatial()), x)
    if op.crop == ops.NO_PADDING:
        return x
    top, bottom, left, right = op.crop
    return layers.Cropping2D(((top, bottom), (left, right)), **site.spatial("crop"))(x)


@lower.register
def _resample(op: ops.Resample, site: Site, x: Tensor) -> Tensor:
    dtype = "float64" if site.dtype == "float64" else "float32"
    rows, columns = (matrix.astype(dtype) for matrix in sampling.matrices(op, site.x))
    channels, height, _ = site.x.shape
    if site.data_format == "NCHW":
        x = _name_op(site, "columns", keras.ops.matmul(x, columns.T))  # (N, C, H, new W)
    else:
        x = _name_op(site, "columns", keras.ops.matmul(columns, x))  # (N, H, new W, C)
        x = layers.Reshape((height, op.size[1] * channels), **site.named("lines"))(x)
    x = _name_op(site, "rows", keras.ops.matmul(rows, x))
    return layers.Reshape(in_layout(site.data_format, channels, *op.size), **site.named())(x)


@lower.register
def _group_norm(op: ops.GroupNorm, site: Site, x: Tensor) -> Tensor:
    epsilon = max(op.epsilon, 1e-30)  # Keras refuses 0
    return site.call(layers.GroupNormalization(op.groups, site.axis, epsilon, **site.named()), x)


@lower.register
def _prelu(op: ops.PReLU, site: Site, x: Tensor) -> Tensor:
    shared_axes = sorted(map(site.batch_axis, range(0 if op.shared else 1, len(site.x.shape))))
    return site.call(layers.PReLU(shared_axes=shared_axes, **site.named()), x)


@lower.register
def _shuffle(op: ops.Shuffle, site: Site, x: Tensor) -> Tensor:
    return _take(ops.Take(0, tuple(op.order(site.x.channels))), site, x)


_PAIR_LAYERS = {"subtract": layers.Subtract, "maximum": layers.Maximum, "minimum": layers.Minimum}


@lower.register
def _binary(op: ops.Binary, site: Site, left: Tensor, right: Tensor) -> Tensor:
    if op.function == "greater":
        is_greater = _name_op(site, "greater", keras.ops.greater(left, right))
        return _name_op(site, "", keras.ops.cast(is_greater, left.dtype))
    if op.function == "divide":
        return _name_op(site, "", keras.ops.divide(left, right))
    return _PAIR_LAYERS[op.function](**site.named())([left, right])


@lower.register
def _math(op: ops.Math, site: Site, x: Tensor) -> Tensor:
    return _name_op(site, "", getattr(keras.ops, op.function)(x))


@lower.register
def _power(op: ops.Power, site: Site, x: Tensor) -> Tensor:
    return _name_op(site, "", keras.ops.power(x, float(op.exponent)))


@lower.register
def _clip(op: ops.Clip, site: Site, x: Tensor) -> Tensor:
    if op.low is not None:
        x = _name_op(site, "low", keras.ops.maximum(x, float(op.low)))
    if op.high is not None:
        x = _name_op(site, "high", keras.ops.minimum(x, float(op.high)))
    return layers.Identity(**site.named())(x)


@lower.register
def _to_tensor(op: ops.ToTensor, site: Site, x: Tensor) -> Tensor:
    if op.channels_last == (site.data_format == "NHWC"):
        return layers.Identity(**site.named())(x)
    return layers.Permute(_TO_NHWC if op.channels_last else _TO_NCHW, **site.named())(x)


@lower.register
def _to_map(op: ops.ToMap, site: Site, x: Tensor) -> Tensor:
    if op.channels_last == (site.data_format == "NHWC"):
        return layers.Identity(**site.named())(x)
    return layers.Permute(_TO_NCHW if op.channels_last else _TO_NHWC, **site.named())(x)


@lower.register
def _reshape(op: ops.Reshape, site: Site, x: Tensor) -> Tensor:
    return layers.Reshape(op.shape, **site.named())(x)


@lower.register
def _transpose(op: ops.Transpose, site: Site, x: Tensor) -> Tensor:
    return layers.Permute(tuple(map(site.batch_axis, op.axes)), **site.named())(x)


@lower.register
def _slice(op: ops.Slice, site: Site, x: Tensor) -> Tensor:
    earlier_axes = [slice(None)] * site.batch_axis(op.axis)
    return _name_op(site, "", x[(*earlier_axes, slice(op.start, op.stop, op.step))])


@lower.register
def _take(op: ops.Take, site: Site, x: Tensor) -> Tensor:
    return _name_op(site, "", keras.ops.take(x, np.array(op.indices, np.int32), site.batch_axis(op.axis)))


@lower.register
def _reduce(op: ops.Reduce, site: Site, x: Tensor) -> Tensor:
    axes = sorted(map(site.batch_axis, op.axes))
    if op.function != "argmax":
        return _name_op(site, "", getattr(keras.ops, op.function)(x, axes, keepdims=True))
    places = _name_op(site, "places", keras.ops.argmax(x, axes[0]))
    places = _name_op(site, "axis", keras.ops.expand_dims(places, axes[0]))
    return _name_op(site, "", keras.ops.cast(places, "float64" if site.dtype == "float64" else "float32"))


@lower.register
def _softmax(op: ops.Softmax, site: Site, x: Tensor) -> Tensor:
    if op.log:
        return _name_op(site, "", keras.ops.log_softmax(x, site.batch_axis(op.axis)))
    return layers.Softmax(site.batch_axis(op.axis), **site.named())(x)


@lower.register
def _matmul(op: ops.MatMul, site: Site, left: Tensor, right: Tensor) -> Tensor:
    return _name_op(site, "", keras.ops.matmul(left, right))


@lower.register
def _table(op: ops.Table, site: Site, x: Tensor) -> Tensor:
    corner = _name_op(site, "corner", x[(slice(None), *(slice(1) for _ in site.x.shape))])
    corner = layers.Reshape((1,), **site.named("column"))(corner)  # (N, 1)
    ones = _name_op(site, "ones", keras.ops.ones_like(corner))
    rows = (math.prod(op.shape[:-1]), op.shape[-1])
    table = layers.EinsumDense("ba,alc->blc", rows, kernel_initializer="zeros", trainable=op.learnt, **site.named())
    y = site.call(table, ones)
    if not op.learnt:  # `model.trainable = True` reaches every layer
        y = _name_op(site, "constant", keras.ops.stop_gradient(y))
    y = layers.Reshape(op.shape, **site.named("shaped"))(y)
    if op.is_map and site.data_format == "NHWC":
        return layers.Permute(_TO_NHWC, **site.named("nhwc"))(y)
    return y
