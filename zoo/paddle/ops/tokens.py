"""The ops of a transformer's tokens, as Paddle layers."""

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat, in_layout
from zoo.base.errors import ZooError
from zoo.graph import ops, sampling
from zoo.paddle.layers import TO_NCHW, OpLayer
from zoo.paddle.ops.site import lowers


def _as_tokens(x: Tensor, data_format: DataFormat) -> Tensor:
    return x.flatten(2).transpose([0, 2, 1]) if data_format == "NCHW" else x.flatten(1, 2)  # (N, H * W, C)


@lowers(ops.ClassToken)
class ClassToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        size = tuple(x.shape[axis] for axis in self.spatial_axes)
        expected = self.input_type.shape[1:]
        is_known = min(size) > 0  # a traced axis that is free has length -1
        if is_known and size != expected:  # as many patches in another grid would pass unnoticed
            raise ZooError(f"this model takes {expected} patches, not {size}. Build it with that input_size.")
        patches = _as_tokens(x, self.data_format)
        class_token = paddle.zeros_like(patches[:, :1]) + self.weight  # (N, 1, C)
        return paddle.concat([class_token, patches], 1)  # (N, 1 + H * W, C)


@lowers(ops.Position)
class Position(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


@lowers(ops.GridPosition)
class GridPosition(OpLayer):
    op: ops.GridPosition

    def forward(self, _: Tensor, tokens: Tensor) -> Tensor:
        channels, height, width = self.input_type.shape
        dtype = "float64" if self.weight.dtype == paddle.float64 else "float32"
        matrices = sampling.position_matrices(self.op, self.input_type)
        rows, columns = (paddle.assign(matrix.astype(dtype)) for matrix in matrices)
        table = self.weight.astype(dtype)
        x = paddle.matmul(columns, table[:, 1:].reshape([*self.op.grid, channels]))  # (learnt rows, W, C)
        x = paddle.matmul(rows, x.flatten(1))  # (H, W * C)
        positions = paddle.concat([table[:, :1], x.reshape([1, height * width, channels])], 1)  # (1, 1 + H * W, C)
        return tokens + positions.astype(tokens.dtype)


@lowers(ops.TokenScale)
class TokenScale(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


@lowers(ops.Attention)
class Attention(OpLayer):
    op: ops.Attention

    def forward(self, x: Tensor) -> Tensor:
        """`x` is (N, L, 3 * C): the queries, the keys and the values, side by side."""
        return _attend(self.op.heads, self.op.output(self.input_type).channels, *paddle.split(x, 3, 2))


def _attend(heads: int, channels: int, *parts: Tensor) -> Tensor:
    """`parts` are the queries, the keys and the values, each (N, L, C). In a reshape, 0 keeps an axis as it is."""
    head_width = channels // heads

    def split_heads(tokens: Tensor) -> Tensor:
        return tokens.reshape([0, 0, heads, head_width]).transpose([0, 2, 1, 3])

    query, key, value = (split_heads(part) for part in parts)  # (N, heads, L, head_width)
    scores = paddle.matmul(query * head_width**-0.5, key, transpose_y=True)  # (N, heads, L, L)
    attention = nn.functional.softmax(scores)
    mixed = paddle.matmul(attention, value)  # (N, heads, L, head_width)
    mixed = mixed.transpose([0, 2, 1, 3])  # (N, L, heads, head_width)
    return mixed.reshape([0, 0, channels])  # (N, L, C)


@lowers(ops.FirstToken)
class FirstToken(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x[:, :1].flatten(1)  # (N, C)


@lowers(ops.Grid)
class Grid(OpLayer):
    def forward(self, _: Tensor, tokens: Tensor) -> Tensor:
        channels, height, width = self.input_type.shape
        patches = tokens[:, 1:]  # (N, H * W, C)
        x = patches.reshape([-1, height, width, channels])
        return x.transpose(TO_NCHW) if self.data_format == "NCHW" else x


@lowers(ops.ToTokens)
class ToTokens(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return _as_tokens(x, self.data_format)


@lowers(ops.LearntTokens)
class LearntTokens(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return paddle.zeros_like(x[:, :1]) + self.weight  # (N, L, C)


@lowers(ops.SinePositions)
class SinePositions(OpLayer):
    op: ops.SinePositions

    def forward(self, x: Tensor) -> Tensor:
        dtype = "float64" if x.dtype == paddle.float64 else "float32"  # 16 bits cannot count the places
        shape = [1, *in_layout(self.data_format, -1, 1, 1)]
        waves = self.op.waves(self.input_type.channels)
        down, across, phases = (paddle.assign(numbers.reshape(shape).astype(dtype)) for numbers in waves)

        def shares_along(axis: int) -> Tensor:
            others = [each for each in (1, 2, 3) if each != axis]
            ones = paddle.ones_like(paddle.slice(x, others, [0, 0], [1, 1]), dtype)
            return paddle.cumsum(ones, axis) / paddle.sum(ones, axis, keepdim=True)

        rows, columns = self.spatial_axes
        return paddle.sin(shares_along(rows) * down + (shares_along(columns) * across + phases)).astype(x.dtype)


@lowers(ops.CrossAttention)
class CrossAttention(OpLayer):
    op: ops.CrossAttention

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return _attend(self.op.heads, self.input_type.channels, query, key, value)
