"""The ops that only move numbers, as Paddle layers."""

import paddle
from paddle import Tensor

from zoo.graph import ops
from zoo.paddle.layers import END, TO_NCHW, TO_NHWC, OpLayer
from zoo.paddle.ops.site import lowers


@lowers(ops.Flatten)
class Flatten(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        if self.data_format == "NHWC":
            x = x.transpose(TO_NCHW)
        return x.flatten(1)  # (N, C * H * W)


@lowers(ops.Expand)
class Expand(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self.spatial_axes)


@lowers(ops.Concat)
class Concat(OpLayer):
    op: ops.Concat

    def forward(self, *inputs: Tensor) -> Tensor:
        return paddle.concat(list(inputs), self.batch_axis(self.op.axis))


@lowers(ops.ToTensor)
class ToTensor(OpLayer):
    op: ops.ToTensor

    def forward(self, x: Tensor) -> Tensor:
        if self.op.channels_last == (self.data_format == "NHWC"):
            return x.reshape([0, 0, 0, 0])  # as it is; but a program cannot give one tensor two names
        return x.transpose(TO_NHWC if self.op.channels_last else TO_NCHW)


@lowers(ops.ToMap)
class ToMap(OpLayer):
    op: ops.ToMap

    def forward(self, x: Tensor) -> Tensor:
        if self.op.channels_last == (self.data_format == "NHWC"):
            return x.reshape([0, 0, 0, 0])  # as it is; but a program cannot give one tensor two names
        return x.transpose(TO_NCHW if self.op.channels_last else TO_NHWC)


@lowers(ops.Reshape)
class Reshape(OpLayer):
    op: ops.Reshape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape([0, *self.op.shape])  # 0 keeps the batch as it is


@lowers(ops.Transpose)
class Transpose(OpLayer):
    op: ops.Transpose

    def forward(self, x: Tensor) -> Tensor:
        return x.transpose([0, *map(self.batch_axis, self.op.axes)])


@lowers(ops.Slice)
class Slice(OpLayer):
    op: ops.Slice

    def forward(self, x: Tensor) -> Tensor:
        limits = [self.batch_axis(self.op.axis)], [self.op.start], [END if self.op.stop is None else self.op.stop]
        return paddle.slice(x, *limits) if self.op.step == 1 else paddle.strided_slice(x, *limits, [self.op.step])


@lowers(ops.Take)
class Take(OpLayer):
    op: ops.Take

    def forward(self, x: Tensor) -> Tensor:
        takes_rows = self.input_type.kind == "tensor" and self.op.axis == 0
        select = paddle.gather if takes_rows else paddle.index_select  # the first is several times faster there
        return select(x, paddle.to_tensor(self.op.indices, "int64"), self.batch_axis(self.op.axis))
