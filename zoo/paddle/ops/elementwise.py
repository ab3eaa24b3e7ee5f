"""The ops that compute each number from those at the same place, as Paddle layers."""

import functools
import operator

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import channel_axis
from zoo.graph import ops
from zoo.paddle.layers import OpLayer
from zoo.paddle.ops.site import Site, lower, lowers

# Silu is Swish's function too, but its gradient is NaN below -88, and oneDNN does not fuse it.
_ACTIVATIONS = {
    "relu": nn.ReLU, "relu6": nn.ReLU6, "elu": nn.ELU, "selu": nn.SELU, "gelu": nn.GELU, "silu": nn.Swish,
    "mish": nn.Mish, "softplus": nn.Softplus, "softsign": nn.Softsign, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh,
    "hard_sigmoid": nn.Hardsigmoid, "hard_swish": nn.Hardswish,
}  # fmt: skip


@lower.register
def _activation(op: ops.Activation, site: Site) -> nn.Layer:
    if op.function == "leaky_relu":
        return LeakyMaximum(op, site.data_format, site.x) if site.for_program else nn.LeakyReLU(op.slope)
    if op.function == "softmax":
        return nn.Softmax(channel_axis(site.data_format))
    return _ACTIVATIONS[op.function]()


class LeakyMaximum(OpLayer):
    """Under oneDNN, a stock leaky ReLU after a conv crashes the process."""

    op: ops.Activation

    def forward(self, x: Tensor) -> Tensor:
        if self.op.slope <= 1:
            return paddle.maximum(x, x * self.op.slope)
        return paddle.minimum(x, x * self.op.slope)


@lowers(ops.Rescale)
class Rescale(OpLayer):
    op: ops.Rescale

    def forward(self, x: Tensor) -> Tensor:
        shape = self.channel_shape
        scale = paddle.to_tensor(self.op.scale, x.dtype).reshape(shape)
        return x * scale + paddle.to_tensor(self.op.offset, x.dtype).reshape(shape)


@lower.register
def _dropout(op: ops.Dropout, site: Site) -> nn.Layer:
    if op.by_channel:
        return nn.Dropout2D(op.rate, site.data_format)
    return nn.Dropout(op.rate, axis=0 if op.whole else None, mode="upscale_in_train")


@lowers(ops.Add)
class Add(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)


@lowers(ops.Multiply)
class Multiply(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.mul, inputs)


class Binary(OpLayer):
    op: ops.Binary

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        if self.op.function == "greater":
            return paddle.greater_than(left, right).astype(left.dtype)
        return getattr(paddle, self.op.function)(left, right)


class Math(OpLayer):
    op: ops.Math

    def forward(self, x: Tensor) -> Tensor:
        return getattr(paddle, self.op.function)(x)


class Power(OpLayer):
    op: ops.Power

    def forward(self, x: Tensor) -> Tensor:
        if self.op.exponent == 2:  # many times faster
            return x * x
        return paddle.pow(x, float(self.op.exponent))


@lowers(ops.Clip)
class Clip(OpLayer):
    op: ops.Clip

    def forward(self, x: Tensor) -> Tensor:
        return paddle.clip(x, self.op.low, self.op.high)


_FUNCTION_LAYERS = {ops.Math: Math, ops.Power: Power, ops.Binary: Binary}


@lower.register(ops.Math)  # Python 3.10 takes no union from the annotation
@lower.register(ops.Power)
@lower.register(ops.Binary)
def _function(op: ops.Math | ops.Power | ops.Binary, site: Site) -> nn.Layer:
    layer = _FUNCTION_LAYERS[type(op)](op, site.data_format, site.x)
    return OnCopy(layer) if site.for_program and _may_run_in_place(op) else layer


def _may_run_in_place(op: ops.Math | ops.Power | ops.Binary) -> bool:
    if isinstance(op, ops.Power):
        return op.exponent != 2
    return op.function in ("divide", "log", "erf", "sin", "cos", "floor", "round")


class OnCopy(nn.Layer):
    """Runs a layer on a copy of its first input, which a kernel that oneDNN lacks can overwrite for other readers."""

    def __init__(self, layer: nn.Layer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, *others: Tensor) -> Tensor:
        return self.layer(paddle.maximum(x, x), *others)  # the engine would optimize a plainer copy away
