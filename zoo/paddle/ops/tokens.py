"""The ops of a vision transformer's tokens, as Paddle layers."""

import paddle
from paddle import Tensor, nn

from zoo.base.errors import ZooError
from zoo.graph import ops
from zoo.paddle.layers import TO_NCHW, OpLayer
from zoo.paddle.ops.site import lowers


@lowers(ops.ClassToken)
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


@lowers(ops.Position)
class Position(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


@lowers(ops.Attention)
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
