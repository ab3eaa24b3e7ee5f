"""The layers for which Paddle has no stock one, or none that every engine runs correctly.

In shapes, N is the batch, C the channels, H and W a map's size, and L the number of tokens.
"""

import functools
import operator

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat, in_layout
from zoo.base.errors import ZooError
from zoo.graph import ops, sampling
from zoo.graph.values import ValueType

BARE = "twinzoo_bare"  # begins Paddle's own name for a parameter that takes no weight decay

_TO_NHWC = [0, 2, 3, 1]
_TO_NCHW = [0, 3, 1, 2]
_END = 2**30  # of a slice along an axis whose length is free


def _pad_with_zeros(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Under oneDNN, `pad` corrupts memory."""
    if not before and not after:
        return x
    zero = paddle.zeros_like(paddle.slice(x, [axis], [0], [1]))
    return paddle.concat([zero] * before + [x] + [zero] * after, axis)


class OpLayer(nn.Layer):
    """An op as a layer. `input_type` is that of its first input."""

    def __init__(self, op: ops.Op, data_format: DataFormat, input_type: ValueType) -> None:
        super().__init__(BARE if isinstance(op, ops.Bare | ops.PReLU) else None)
        self.op = op
        self.data_format = data_format
        self.input_type = input_type
        for role, param in op.params(input_type).items():
            attributes = paddle.ParamAttr(initializer=nn.initializer.Constant(), trainable=param.trainable)
            setattr(self, role, self.create_parameter(param.shape, attributes))

    def batch_axis(self, axis: int) -> int:
        """Where an axis of the first input's type lies in a batch."""
        return self.input_type.batch_axis_of(axis, self.data_format)

    @property
    def channel_shape(self) -> list[int]:
        """The shape in which one number a channel is broadcast over the first input."""
        shape = [1] * (1 + len(self.input_type.shape))
        shape[self.batch_axis(self.input_type.channel_axis)] = -1
        return shape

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
        return nn.functional.adaptive_avg_pool2d(x, 1, self.data_format).flatten(1)  # (N, C)


class LRN(OpLayer):
    """Paddle's own cannot be traced with a free height and width."""

    op: ops.LRN

    def forward(self, x: Tensor) -> Tensor:
        radius = self.op.radius
        axis = 1 if self.data_format == "NCHW" else 3
        channels = x.shape[axis]
        squares = _pad_with_zeros(x * x, axis, radius, radius)  # C + 2 * radius channels
        neighbours = [paddle.slice(squares, [axis], [start], [start + channels]) for start in range(2 * radius + 1)]
        window_sums = paddle.add_n(neighbours)  # shaped like x
        return x * (window_sums * self.op.alpha + self.op.bias) ** -self.op.beta


class LeakyMaximum(OpLayer):
    """Under oneDNN, a stock leaky ReLU after a conv crashes the process."""

    op: ops.Activation

    def forward(self, x: Tensor) -> Tensor:
        if self.op.slope <= 1:
            return paddle.maximum(x, x * self.op.slope)
        return paddle.minimum(x, x * self.op.slope)


class L2Normalize(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        squared_norm = (x * x).sum(1, keepdim=True)  # (N, 1)
        return x * paddle.rsqrt(paddle.clip(squared_norm, min=1e-24))


class Rescale(OpLayer):
    op: ops.Rescale

    def forward(self, x: Tensor) -> Tensor:
        shape = self.channel_shape
        scale = paddle.to_tensor(self.op.scale, x.dtype).reshape(shape)
        return x * scale + paddle.to_tensor(self.op.offset, x.dtype).reshape(shape)


class Flatten(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        if self.data_format == "NHWC":
            x = x.transpose(_TO_NCHW)
        return x.flatten(1)  # (N, C * H * W)


class Expand(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self.spatial_axes)


class Pad(OpLayer):
    op: ops.Pad

    def forward(self, x: Tensor) -> Tensor:
        top, bottom, left, right = self.op.sides
        widths = in_layout(self.data_format, self.op.channels, (top, bottom), (left, right))
        for axis, (before, after) in enumerate(widths, 1):
            x = _pad_with_zeros(x, axis, before, after)
        return x


class Upsample(OpLayer):
    """Under oneDNN, `interpolate` fails."""

    op: ops.Upsample

    def forward(self, x: Tensor) -> Tensor:
        for axis, factor in zip(self.spatial_axes, self.op.factor, strict=True):
            x = x.repeat_interleave(factor, axis) if self.op.method == "nearest" else _interpolate(x, axis, factor)
        return x


def _interpolate(x: Tensor, axis: int, factor: int) -> Tensor:
    """Enlarge one axis linearly, with half-pixel centres. Each pixel becomes `factor` blends with its neighbours."""
    first = paddle.slice(x, [axis], [0], [1])
    last = paddle.slice(x, [axis], [-1], [_END])
    extended = paddle.concat([first, x, last], axis)  # at an edge, a pixel is its own neighbour
    previous = paddle.slice(extended, [axis], [0], [-2])  # shaped like x
    following = paddle.slice(extended, [axis], [2], [_END])
    blends = []
    for phase in range(factor):
        offset = (phase + 0.5) / factor - 0.5  # from the old pixel's centre
        neighbour = previous if offset < 0 else following
        blends.append(x + (neighbour - x) * abs(offset))
    interleaved = paddle.stack(blends, axis + 1)  # (..., length, factor, ...)
    return interleaved.flatten(axis, axis + 1)


class Add(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)


class Multiply(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.mul, inputs)


class Concat(OpLayer):
    op: ops.Concat

    def forward(self, *inputs: Tensor) -> Tensor:
        return paddle.concat(list(inputs), self.batch_axis(self.op.axis))


class ChannelsFirstLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(_TO_NHWC)).transpose(_TO_NCHW)


class ChannelsFirstLayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(_TO_NHWC)).transpose(_TO_NCHW)


class Scale(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight.reshape(self.channel_shape)


class ClassToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        size = tuple(x.shape[axis] for axis in self.spatial_axes)
        expected = self.input_type.shape[1:]
        is_known = min(size) > 0  # a traced axis that is free has length -1
        if is_known and size != expected:  # as many patches in another grid would pass unnoticed
            raise ZooError(f"this model takes {expected} patches, not {size}. Build it with that input_size.")
        patches = x.flatten(2).transpose([0, 2, 1]) if self.data_format == "NCHW" else x.flatten(1, 2)  # (N, H * W, C)
        class_token = paddle.zeros_like(patches[:, :1]) + self.weight  # (N, 1, C)
        return paddle.concat([class_token, patches], 1)  # (N, 1 + H * W, C)


class Position(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


class Attention(OpLayer):
    op: ops.Attention

    def forward(self, x: Tensor) -> Tensor:
        """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
        channels, length = self.op.output(self.input_type).shape
        head_width = channels // self.op.heads

        def split_heads(third: Tensor) -> Tensor:
            return third.reshape([-1, length, self.op.heads, head_width]).transpose([0, 2, 1, 3])

        query, key, value = (split_heads(third) for third in paddle.split(x, 3, 2))  # (N, heads, L, head_width)
        scores = paddle.matmul(query * head_width**-0.5, key, transpose_y=True)  # (N, heads, L, L)
        attention = nn.functional.softmax(scores)
        mixed = paddle.matmul(attention, value)  # (N, heads, L, head_width)
        mixed = mixed.transpose([0, 2, 1, 3])  # (N, L, heads, head_width)
        return mixed.reshape([-1, length, channels])  # (N, L, C)


class FirstToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :1].flatten(1)  # (N, C)


class Grid(OpLayer):
    def forward(self, _: Tensor, tokens: Tensor) -> Tensor:
        channels, height, width = self.input_type.shape
        patches = tokens[:, 1:]  # (N, H * W, C)
        x = patches.reshape([-1, height, width, channels])
        return x.transpose(_TO_NCHW) if self.data_format == "NCHW" else x


class Resample(OpLayer):
    op: ops.Resample

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (paddle.to_tensor(matrix, x.dtype) for matrix in sampling.matrices(self.op, self.input_type))
        if self.data_format == "NHWC":
            x = x.transpose(_TO_NCHW)
        x = paddle.matmul(x, columns, transpose_y=True)  # (N, C, H, new W)
        x = paddle.matmul(rows, x)  # (N, C, new H, new W)
        return x.transpose(_TO_NHWC) if self.data_format == "NHWC" else x


class PReLU(OpLayer):
    """Under oneDNN, Paddle's own is wrong in bfloat16."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.relu(x) - nn.functional.relu(-x) * self.weight.reshape(self.channel_shape)


class Shuffle(OpLayer):
    op: ops.Shuffle

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.channel_shuffle(x, self.op.groups, self.data_format)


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
        return paddle.pow(x, float(self.op.exponent))


class Clip(OpLayer):
    op: ops.Clip

    def forward(self, x: Tensor) -> Tensor:
        return paddle.clip(x, self.op.low, self.op.high)


class ToTensor(OpLayer):
    op: ops.ToTensor

    def forward(self, x: Tensor) -> Tensor:
        if self.op.channels_last == (self.data_format == "NHWC"):
            return x
        return x.transpose(_TO_NHWC if self.op.channels_last else _TO_NCHW)


class ToMap(OpLayer):
    op: ops.ToMap

    def forward(self, x: Tensor) -> Tensor:
        if self.op.channels_last == (self.data_format == "NHWC"):
            return x
        return x.transpose(_TO_NCHW if self.op.channels_last else _TO_NHWC)


class Reshape(OpLayer):
    op: ops.Reshape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape([0, *self.op.shape])  # 0 keeps the batch as it is


class Transpose(OpLayer):
    op: ops.Transpose

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose([0, *map(self.batch_axis, self.op.axes)])


class Slice(OpLayer):
    op: ops.Slice

    def forward(self, x: Tensor) -> Tensor:
        limits = [self.batch_axis(self.op.axis)], [self.op.start], [_END if self.op.stop is None else self.op.stop]
        return paddle.slice(x, *limits) if self.op.step == 1 else paddle.strided_slice(x, *limits, [self.op.step])


class Take(OpLayer):
    op: ops.Take

    def forward(self, x: Tensor) -> Tensor:
        return paddle.index_select(x, paddle.to_tensor(self.op.indices, "int64"), self.batch_axis(self.op.axis))


# amax and amin share the gradient between ties, as TensorFlow does.
_REDUCTIONS = {"mean": paddle.mean, "sum": paddle.sum, "max": paddle.amax, "min": paddle.amin}


class Reduce(OpLayer):
    op: ops.Reduce

    def forward(self, x: Tensor) -> Tensor:
        axes = sorted(map(self.batch_axis, self.op.axes))
        if self.op.function == "argmax":
            return paddle.argmax(x, axes[0], keepdim=True).astype(x.dtype)
        return _REDUCTIONS[self.op.function](x, axes, keepdim=True)


class Softmax(OpLayer):
    op: ops.Softmax

    def forward(self, x: Tensor) -> Tensor:
        function = nn.functional.log_softmax if self.op.log else nn.functional.softmax
        return function(x, self.batch_axis(self.op.axis))


class MatMul(OpLayer):
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return paddle.matmul(left, right)


class Table(OpLayer):
    op: ops.Table

    def forward(self, x: Tensor) -> Tensor:
        table = (self.weight if self.op.learnt else self.weight.detach()).unsqueeze(0)
        if self.op.is_map and self.data_format == "NHWC":
            table = table.transpose(_TO_NHWC)
        zeros = paddle.zeros_like(x.flatten(1)[:, :1])  # (N, 1)
        return zeros.reshape([-1] + [1] * len(self.op.shape)) + table
