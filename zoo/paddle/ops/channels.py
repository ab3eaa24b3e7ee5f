"""The ops that work on the channels, as Paddle layers."""

import paddle
from paddle import Tensor, nn

from zoo.graph import ops
from zoo.paddle.layers import TO_NCHW, TO_NHWC, OpLayer, pad_with_zeros
from zoo.paddle.ops.site import Site, lower, lowers, zero_parameters


@lower.register
def _dense(op: ops.Dense, site: Site) -> nn.Layer:
    layer_class = ChannelsFirstLinear if site.channels_first else nn.Linear
    return layer_class(site.x.channels, op.units, **zero_parameters(op.bias))


class ChannelsFirstLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(TO_NHWC)).transpose(TO_NCHW)


@lower.register
def _batch_norm(op: ops.BatchNorm, site: Site) -> nn.Layer:
    if site.x.kind == "vector":
        return nn.BatchNorm1D(site.x.channels, op.momentum, op.epsilon)
    return nn.BatchNorm2D(site.x.channels, op.momentum, op.epsilon, data_format=site.data_format)


@lower.register
def _layer_norm(op: ops.LayerNorm, site: Site) -> nn.Layer:
    layer_class = ChannelsFirstLayerNorm if site.channels_first else LayerNorm
    return layer_class(site.x.channels, op.epsilon)


class LayerNorm(nn.LayerNorm):
    """Paddle's CPU kernel gives the input a wrong gradient whenever that of the weight is not asked for."""

    def forward(self, x: Tensor) -> Tensor:
        if x.stop_gradient:
            return super().forward(x)
        if self.weight.stop_gradient:
            return nn.functional.layer_norm(x, self._normalized_shape, epsilon=self._epsilon) * self.weight + self.bias
        weight = self.weight
        if paddle.in_dynamic_mode() and weight.place.is_cpu_place():
            weight = weight + x.flatten()[:1] * 0  # on the way to x, so `paddle.grad` of an inner value asks for it
        return nn.functional.layer_norm(x, self._normalized_shape, weight, self.bias, self._epsilon)


class ChannelsFirstLayerNorm(LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(TO_NHWC)).transpose(TO_NCHW)


@lower.register
def _group_norm(op: ops.GroupNorm, site: Site) -> nn.Layer:
    return nn.GroupNorm(op.groups, site.x.channels, op.epsilon, data_format=site.data_format)


@lowers(ops.LRN)
class LRN(OpLayer):
    """Paddle's own cannot be traced with a free height and width."""

    op: ops.LRN

    def forward(self, x: Tensor) -> Tensor:
        radius = self.op.radius
        axis = 1 if self.data_format == "NCHW" else 3
        channels = x.shape[axis]
        squares = pad_with_zeros(x * x, axis, radius, radius)  # C + 2 * radius channels
        neighbours = [paddle.slice(squares, [axis], [start], [start + channels]) for start in range(2 * radius + 1)]
        window_sums = paddle.add_n(neighbours)  # shaped like x
        return x * (window_sums * self.op.alpha + self.op.bias) ** -self.op.beta


@lowers(ops.L2Normalize)
class L2Normalize(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        squared_norm = (x * x).sum(1, keepdim=True)  # (N, 1)
        return x * paddle.rsqrt(paddle.clip(squared_norm, min=1e-24))


@lowers(ops.Scale)
class Scale(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight.reshape(self.channel_shape)


@lowers(ops.Affine)
class Affine(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight + self.bias


@lowers(ops.PReLU)
class PReLU(OpLayer):
    """Under oneDNN, Paddle's own is wrong in bfloat16."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.relu(x) - nn.functional.relu(-x) * self.weight.reshape(self.channel_shape)


@lowers(ops.Shuffle)
class Shuffle(OpLayer):
    op: ops.Shuffle

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.channel_shuffle(x, self.op.groups, self.data_format)
