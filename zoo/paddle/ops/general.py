"""Reductions, products and tables, as Paddle layers."""

import math

import paddle
from paddle import Tensor, nn

from zoo.graph import ops, ranks
from zoo.paddle.layers import OpLayer
from zoo.paddle.ops.site import lowers

# amax and amin share the gradient between ties, as TensorFlow does.
_REDUCTIONS = {"sum": paddle.sum, "max": paddle.amax, "min": paddle.amin}


@lowers(ops.Reduce)
class Reduce(OpLayer):
    op: ops.Reduce

    def forward(self, x: Tensor) -> Tensor:
        axes = sorted(map(self.batch_axis, self.op.axes))
        if self.op.function == "argmax":
            return paddle.argmax(x, axes[0], keepdim=True).astype(x.dtype)
        if self.op.function in ("max", "min") and self.input_type.kind == "tensor":
            for axis in axes:  # the gradient over several of five axes is wrong
                x = _REDUCTIONS[self.op.function](x, axis, keepdim=True)
            return x
        if self.op.function != "mean":
            return _REDUCTIONS[self.op.function](x, axes, keepdim=True)
        # Under oneDNN, `mean` prints a line.
        if self.input_type.kind == "map" and axes == self.spatial_axes:
            return nn.functional.adaptive_avg_pool2d(x, 1, self.data_format)
        total = paddle.sum(x, axes, keepdim=True)
        if min(x.shape[axis] for axis in axes) > 0:  # a traced axis that is free has length -1
            return total / math.prod(x.shape[axis] for axis in axes)
        return total / paddle.sum(paddle.ones_like(x), axes, keepdim=True)


@lowers(ops.Softmax)
class Softmax(OpLayer):
    op: ops.Softmax

    def forward(self, x: Tensor) -> Tensor:
        function = nn.functional.log_softmax if self.op.log else nn.functional.softmax
        return function(x, self.batch_axis(self.op.axis))


@lowers(ops.MatMul)
class MatMul(OpLayer):
    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        return paddle.matmul(left, right)


@lowers(ops.Table)
class Table(OpLayer):
    op: ops.Table

    def forward(self, x: Tensor) -> Tensor:
        table = self.weight if self.op.learnt else self.weight.detach()
        if self.op.is_map and self.data_format == "NHWC":
            table = table.transpose([1, 2, 0])
        zeros = paddle.zeros_like(x.flatten(1)[:, :1])  # (N, 1)
        rows = zeros + table.reshape([1, -1])
        if len(self.op.shape) > ranks.MOST_AXES:  # which oneDNN may not hold, and only a Reshape reads
            return rows
        return rows.reshape([0, *table.shape])
