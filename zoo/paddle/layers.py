"""The layers for which Paddle has no stock one, or none that every engine runs correctly."""

import functools
import operator

import paddle
from paddle import Tensor, nn

from zoo.graph import ops
from zoo.graph.arrays import DataFormat, channel_axis, in_layout


class OpLayer(nn.Layer):
    def __init__(self, op: ops.Op, data_format: DataFormat) -> None:
        super().__init__()
        self.op, self.data_format = op, data_format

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


class L2Normalize(OpLayer):
    def forward(self, x: Tensor) -> Tensor:
        return x * paddle.rsqrt(paddle.clip((x * x).sum(1, keepdim=True), min=1e-24))


class Rescale(OpLayer):
    op: ops.Rescale

    def forward(self, x: Tensor) -> Tensor:
        shape = [1, *in_layout(self.data_format, -1, 1, 1)] if x.ndim == 4 else [1, -1]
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
        first, second, third = in_layout(self.data_format, self.op.channels, self.op.sides[:2], self.op.sides[2:])
        return nn.functional.pad(x, [0, 0, *first, *second, *third])


class Repeat(OpLayer):
    """Nearest-neighbour upsampling. `interpolate` fails under oneDNN."""

    op: ops.Upsample

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self.spatial_axes
        return x.repeat_interleave(self.op.factor[0], rows).repeat_interleave(self.op.factor[1], columns)


class Add(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.add, inputs)


class Multiply(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return functools.reduce(operator.mul, inputs)


class Concat(OpLayer):
    def forward(self, *inputs: Tensor) -> Tensor:
        return paddle.concat(list(inputs), channel_axis(self.data_format))
