"""Each op as a Paddle layer."""

from functools import singledispatch
from typing import Any

import paddle
from attrs import frozen
from paddle import nn

from zoo.base.arrays import DataFormat, channel_axis
from zoo.graph import ops
from zoo.graph.values import ValueType
from zoo.paddle import layers


@frozen
class Site:
    """Where an op stands: the type of its first input, and the model's layout."""

    x: ValueType
    data_format: DataFormat
    for_program: bool = False  # whether `paddle.inference` will run it

    @property
    def channels_first(self) -> bool:
        return self.data_format == "NCHW" and self.x.kind == "map"


@singledispatch
def lower(op: ops.Op, site: Site) -> nn.Layer:
    """Ops that need no stock layer have one of their own name in `layers`."""
    return getattr(layers, type(op).__name__)(op, site.data_format, site.x)


def _zero_parameters(bias: bool) -> dict[str, Any]:
    """Our weights replace the initial ones, and Paddle's default would draw from its global generator."""
    return {
        "weight_attr": paddle.ParamAttr(initializer=nn.initializer.Constant()),
        "bias_attr": None if bias else False,
    }


def _padding(op: ops.Window, site: Site) -> list[int] | str:
    # Paddle's SAME ignores dilation, so it serves only strided windows, where the padding depends on the size.
    if op.padding == "same" and op.stride != (1, 1):
        return "SAME"
    _, height, width = site.x.shape
    return list(op.sides(height, width))


@lower.register
def _conv(op: ops.Conv, site: Site) -> nn.Layer:
    options = {"stride": op.stride, "padding": _padding(op, site), "dilation": op.dilation, "groups": op.groups}
    options |= _zero_parameters(op.bias)
    return nn.Conv2D(site.x.channels, op.filters, op.kernel, **options, data_format=site.data_format)


@lower.register
def _dense(op: ops.Dense, site: Site) -> nn.Layer:
    layer_class = layers.ChannelsFirstLinear if site.channels_first else nn.Linear
    return layer_class(site.x.channels, op.units, **_zero_parameters(op.bias))


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site) -> nn.Layer:
    layer_class = layers.ChannelsFirstLayerNorm if site.channels_first else nn.LayerNorm
    return layer_class(site.x.channels, op.epsilon)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site) -> nn.Layer:
    if site.x.kind == "vector":
        return nn.BatchNorm1D(site.x.channels, op.momentum, op.epsilon)
    return nn.BatchNorm2D(site.x.channels, op.momentum, op.epsilon, data_format=site.data_format)


@lower.register
def _max_pool(op: ops.MaxPool, site: Site) -> nn.Layer:
    return nn.MaxPool2D(op.kernel, op.stride, _padding(op, site), data_format=site.data_format)


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site) -> nn.Layer:
    return nn.AvgPool2D(op.kernel, op.stride, _padding(op, site), exclusive=True, data_format=site.data_format)


_ACTIVATIONS = {
    "relu": nn.ReLU, "relu6": nn.ReLU6, "elu": nn.ELU, "selu": nn.SELU, "gelu": nn.GELU, "silu": nn.Silu,
    "mish": nn.Mish, "softplus": nn.Softplus, "softsign": nn.Softsign, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh,
    "hard_sigmoid": nn.Hardsigmoid, "hard_swish": nn.Hardswish,
}  # fmt: skip


@lower.register
def _activation(op: ops.Activation, site: Site) -> nn.Layer:
    if op.function == "leaky_relu":
        return layers.LeakyMaximum(op, site.data_format, site.x) if site.for_program else nn.LeakyReLU(op.slope)
    if op.function == "silu" and site.for_program:
        return nn.Swish()  # the same, under the name that oneDNN fuses
    if op.function == "softmax":
        return nn.Softmax(channel_axis(site.data_format))
    return _ACTIVATIONS[op.function]()


@lower.register
def _dropout(op: ops.Dropout, site: Site) -> nn.Layer:
    return nn.Dropout(op.rate, axis=0 if op.whole else None, mode="upscale_in_train")


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site) -> nn.Layer:
    options = {"stride": op.stride, "padding": list(op.crop), "data_format": site.data_format}
    return nn.Conv2DTranspose(site.x.channels, op.filters, op.kernel, **options, **_zero_parameters(op.bias))


@lower.register
def _group_norm(op: ops.GroupNorm, site: Site) -> nn.Layer:
    return nn.GroupNorm(op.groups, site.x.channels, op.epsilon, data_format=site.data_format)
