"""The ops that move over the rows and columns of a map, as Keras layers."""

import itertools
import math
import operator
from collections.abc import Callable

import keras
from attrs import evolve
from keras import layers

from zoo.base.arrays import in_layout
from zoo.graph import ops, sampling
from zoo.tf.layers import PatchConv, SmallMapConv, Stretch
from zoo.tf.ops.site import Site, Tensor, apply_on_channels, lower, name_op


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
    return name_op(site, "pad", keras.ops.pad(x, widths, constant_values=site.lowest)), "valid"


@lower.register
def _conv(op: ops.Conv, site: Site, x: Tensor) -> Tensor:
    # Only oneDNN has a depthwise kernel for a stride that differs down and across.
    has_even_stride = op.stride[0] == op.stride[1]
    if op.is_depthwise(site.x) and not has_even_stride and op.padding != "same":
        return _subsample_conv(op, site, x)
    x, padding = _pad_for_window(op, site, x)
    options = {"strides": op.stride, "padding": padding, "dilation_rate": op.dilation, "use_bias": op.bias}
    if op.is_depthwise(site.x) and has_even_stride:
        options |= {"depth_multiplier": op.filters // op.groups, "depthwise_initializer": site.initializer}
        return site.call(layers.DepthwiseConv2D(op.kernel, **options, **site.spatial()), x)
    options |= {"groups": op.groups, "kernel_initializer": site.initializer}
    return site.call(_pick_conv_class(op, site)(op.filters, op.kernel, **options, **site.spatial()), x)


def _subsample_conv(op: ops.Conv, site: Site, x: Tensor) -> Tensor:
    """The conv at the stride that both axes share, less the rows or columns that it should have skipped."""
    shared = math.gcd(*op.stride)
    y = _conv(evolve(op, stride=(shared, shared)), site, x)
    rows, columns = (slice(None, None, stride // shared) for stride in op.stride)
    return name_op(site, "stride", y[(slice(None), *in_layout(site.data_format, slice(None), rows, columns))])


def _pick_conv_class(op: ops.Conv, site: Site) -> type[layers.Conv2D]:
    is_plain = site.data_format == "NHWC" and op.groups == 1 and op.dilation == (1, 1)
    if not (site.for_training and is_plain):
        return layers.Conv2D
    if site.source is None and max(op.kernel) > 7:
        return PatchConv
    return SmallMapConv if site.compute_dtype == "bfloat16" else layers.Conv2D


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site, x: Tensor) -> Tensor:
    options = {"strides": op.stride, "use_bias": op.bias, "kernel_initializer": site.initializer}
    # On a CPU, only oneDNN has a kernel for NCHW, and not in every type.
    layer = layers.Conv2DTranspose(op.filters, op.kernel, data_format="channels_last", **options, **site.named())
    x = apply_on_channels(site, layer, x)
    if op.crop == ops.NO_PADDING:
        return x
    top, bottom, left, right = op.crop
    return layers.Cropping2D(((top, bottom), (left, right)), **site.spatial("crop"))(x)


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
def _stretch(op: ops.Stretch, site: Site, x: Tensor, like: Tensor) -> Tensor:
    if not site.keeps_to_stock and site.data_format == "NHWC" and site.dtype != "float64":
        return Stretch(**site.named())(x, like)
    x = _stretch_axis(site, "rows", x, like, site.batch_axis(1))
    x = _stretch_axis(site, "columns", x, like, site.batch_axis(2))
    return layers.Identity(**site.named())(x)


def _stretch_axis(site: Site, part: str, x: Tensor, like: Tensor, axis: int) -> Tensor:
    """Places are counted by summing ones, since a Functional model cannot ask for a size that is free."""
    numbers = itertools.count()

    def call(function: Callable[..., Tensor], *arguments: object) -> Tensor:
        return name_op(site, f"{part}-{next(numbers)}", function(*arguments))

    def ones_along(source: Tensor) -> Tensor:
        line = call(operator.getitem, source, tuple(slice(None) if each == axis else 0 for each in range(4)))
        return call(keras.ops.ones_like, line, site.wide_dtype)

    old_length = call(keras.ops.sum, ones_along(x))
    ones = ones_along(like)
    step = call(keras.ops.divide, old_length, call(keras.ops.sum, ones))
    centres = call(keras.ops.subtract, call(keras.ops.cumsum, ones, 0), 0.5)
    places = call(keras.ops.relu, call(keras.ops.subtract, call(keras.ops.multiply, centres, step), 0.5))
    before = call(keras.ops.floor, places)
    after = call(keras.ops.minimum, call(keras.ops.add, before, 1.0), call(keras.ops.subtract, old_length, 1.0))
    shape = [-1 if each == axis else 1 for each in range(4)]
    shares = call(keras.ops.reshape, call(keras.ops.subtract, places, before), shape)
    first, second = (call(keras.ops.take, x, call(keras.ops.cast, each, "int32"), axis) for each in (before, after))
    return call(keras.ops.add, first, call(keras.ops.multiply, call(keras.ops.subtract, second, first), shares))


@lower.register
def _resample(op: ops.Resample, site: Site, x: Tensor) -> Tensor:
    if pool := sampling.as_pool(op, site.x):
        return lower(pool, site, x)
    is_bilinear = op.method == "linear" and sampling.convention(op, site.x) == "half_pixel"
    if is_bilinear and site.dtype != "float64":  # the kernel computes in float32
        return layers.Resizing(*op.size, "bilinear", **site.spatial())(x)
    rows, columns = (matrix.astype(site.wide_dtype) for matrix in sampling.matrices(op, site.x))
    channels, height, _ = site.x.shape
    if site.data_format == "NCHW":
        x = name_op(site, "columns", keras.ops.matmul(x, columns.T))  # (N, C, H, new W)
    else:
        x = name_op(site, "columns", keras.ops.matmul(columns, x))  # (N, H, new W, C)
        x = layers.Reshape((height, op.size[1] * channels), **site.named("lines"))(x)
    x = name_op(site, "rows", keras.ops.matmul(rows, x))
    return layers.Reshape(in_layout(site.data_format, channels, *op.size), **site.named())(x)
