"""The ops of `zoo.graph.winograd`, as Paddle layers."""

import paddle
from paddle import Tensor

from zoo.graph.winograd.ops import Factor, GroupDense
from zoo.paddle.layers import OpLayer
from zoo.paddle.ops.site import lowers


@lowers(Factor)
class Matrices(OpLayer):
    def forward(self, _: Tensor) -> Tensor:
        return self.weight.unsqueeze(0)


@lowers(GroupDense)
class GroupProduct(OpLayer):
    """Paddle's conv would want the channels first."""

    op: GroupDense

    def forward(self, x: Tensor) -> Tensor:
        rows, groups, channels = self.input_type.shape
        kernels = self.weight.reshape([groups, self.op.units, channels]).transpose([0, 2, 1])
        y = paddle.matmul(x.reshape([-1, groups, channels]).transpose([1, 0, 2]), kernels)  # (groups, N * rows, units)
        if self.op.bias:
            y = y + self.bias.reshape([groups, 1, self.op.units])
        return y.transpose([1, 0, 2]).reshape([-1, rows, groups, self.op.units])
