"""The layers for which Paddle has no stock one, or none that every engine runs correctly."""

import functools
import operator

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat, channel_axis, in_layout
from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.graph.values import ValueType

BARE = "twinzoo_bare"  # begins Paddle's own name for such a parameter


def _zero_padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Under oneDNN, `pad` corrupts memory."""
    if not before and not after:
        return x
    zero = paddle.zeros_like(paddle.slice(x, [axis], [0], [1]))
    return paddle.concat([zero] * before + [x] + [zero] * after, axis)


class OpLayer(nn.Layer):
    """An op as a layer. `input_type` is that of its first input."""

    def __init__(self, op: ops.Op, data_format: DataFormat, input_type: ValueType) -> None:
        super().__init__(BARE if isinstance(op, ops.Bare) else None)
        self.op = op
        self.data_format = data_format
        self.input_type = input_type
        for role, param in op.params(input_type).items():
            setattr(self, role, self.create_parameter(param.shape, default_initializer=nn.initializer.Constant()))

    def extra_repr(self) -> str:
        return repr(self.op)

    @property
    def spatial_axes(self) -> list[int]:
        return [2, 3] if self.data_format == "NCHW" else [1, 2]


class GlobalPool(OpLayer):
    op: ops.GlobalPool

    def forward(self, x: Tensor) -> Tensor:
        if self.op.kind == "max":
            return paddle.amax(x, self.spatial_axes)  # shares the gradient between ties, as TensorFlow does
        return nn.functional.adaptive_avg_pool2d(x, 1, self.data_format).flatten(1)


class LRN(OpLayer):
    """Paddle's own cannot be traced with a free height and width."""

    op: ops.LRN

    def forward(self, x: Tensor) -> Tensor:
        radius, axis = self.op.radius, 1 if self.data_format == "NCHW" else 3
        squares, channels = _zero_padded(x * x, axis, radius, radius), x.shape[axis]
        shifts = [paddle.slice(squares, [axis], [start], [start + channels]) for start in range(2 * radius + 1)]
        return x * (paddle.add_n(shifts) * self.op.alpha + self.op.bias) ** -self.op.beta


class LeakyMaximum(OpLayer):
    """Under oneDNN, a stock leaky ReLU after a conv crashes the process."""

    op: ops.Activation

    def forward(self, x: Tensor) -> Tensor:
        return (paddle.maximum if self.op.slope <= 1 else paddle.minimum)(x, x * self.op.slope)


class L2Normalize(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * paddle.rsqrt(paddle.clip((x * x).sum(1, keepdim=True), min=1e-24))


class Rescale(OpLayer):
    op: ops.Rescale

    def forward(self, x: Tensor) -> Tensor:
        shape = [1, *in_layout(self.data_format, -1, 1, 1)] if self.input_type.kind == "map" else [1, -1]
        scale = paddle.to_tensor(self.op.scale, x.dtype).reshape(shape)
        return x * scale + paddle.to_tensor(self.op.offset, x.dtype).reshape(shape)


class Flatten(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return (x if self.data_format == "NCHW" else x.transpose([0, 3, 1, 2])).flatten(1)


class Expand(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self.spatial_axes)


class Pad(OpLayer):
    op: ops.Pad

    def forward(self, x: Tensor) -> Tensor:
        for axis, widths in enumerate(
            in_layout(self.data_format, self.op.channels, self.op.sides[:2], self.op.sides[2:]), 1
        ):
            x = _zero_padded(x, axis, *widths)
        return x


class Upsample(OpLayer):
    """Under oneDNN, `interpolate` fails."""

    op: ops.Upsample

    def forward(self, x: Tensor) -> Tensor:
        for axis, factor in zip(self.spatial_axes, self.op.factor, strict=True):
            x = x.repeat_interleave(factor, axis) if self.op.method == "nearest" else self._linear(x, axis, factor)
        return x

    @staticmethod
    def _linear(x: Tensor, axis: int, factor: int) -> Tensor:
        first, last = paddle.slice(x, [axis], [0], [1]), paddle.slice(x, [axis], [-1], [2**30])
        extended = paddle.concat([first, x, last], axis)
        previous, following = paddle.slice(extended, [axis], [0], [-2]), paddle.slice(extended, [axis], [2], [2**30])
        offsets = [(phase + 0.5) / factor - 0.5 for phase in range(factor)]
        phases = [x + ((previous if offset < 0 else following) - x) * abs(offset) for offset in offsets]
        return paddle.stack(phases, axis + 1).flatten(axis, axis + 1)


class Add(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)


class Multiply(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.mul, inputs)


class Concat(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return paddle.concat(list(inputs), channel_axis(self.data_format))


class ChannelsFirstLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])


class ChannelsFirstLayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])


class Scale(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight.reshape([1, *in_layout(self.data_format, -1, 1, 1)])


class ClassToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        size = tuple(x.shape[axis] for axis in self.spatial_axes)
        if size != self.input_type.shape[1:] and min(size) > 0:  # as many patches in another grid would pass unnoticed
            raise ZooError(
                f"this model takes {self.input_type.shape[1:]} patches, not {size}. Build it with that input_size."
            )
        x = x.flatten(2).transpose([0, 2, 1]) if self.data_format == "NCHW" else x.flatten(1, 2)
        return paddle.concat([paddle.zeros_like(x[:, :1]) + self.weight, x], 1)


class Position(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Attention(OpLayer):
    op: ops.Attention

    def forward(self, x: Tensor) -> Tensor:
        heads, (channels, length) = self.op.heads, self.op.output(self.input_type).shape
        parts = (each.reshape([-1, length, heads, channels // heads]) for each in paddle.split(x, 3, 2))
        query, key, value = (each.transpose([0, 2, 1, 3]) for each in parts)
        shares = nn.functional.softmax(paddle.matmul(query * (channels // heads) ** -0.5, key, transpose_y=True))
        return paddle.matmul(shares, value).transpose([0, 2, 1, 3]).reshape([-1, length, channels])


class FirstToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :1].flatten(1)


class Grid(OpLayer):
    def forward(self, _: Tensor, tokens: Tensor) -> Tensor:
        x = tokens[:, 1:].reshape([-1, *in_layout("NHWC", *self.input_type.shape)])
        return x.transpose([0, 3, 1, 2]) if self.data_format == "NCHW" else x
