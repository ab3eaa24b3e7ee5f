"""What the layers that we write for Paddle have in common."""

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat
from zoo.graph import ops
from zoo.graph.values import ValueType

BARE = "twinzoo_bare"  # begins Paddle's own name for a parameter that takes no weight decay
TO_NHWC = [0, 2, 3, 1]
TO_NCHW = [0, 3, 1, 2]
END = 2**30  # of a slice along an axis whose length is free


class OpLayer(nn.Layer):
    """An op as a layer. `input_type` is that of its first input."""

    def __init__(self, op: ops.Op, data_format: DataFormat, input_type: ValueType) -> None:
        super().__init__(BARE if isinstance(op, ops.Bare | ops.Affine | ops.PReLU) else None)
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


def pad_with_zeros(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Under oneDNN, `pad` corrupts memory."""
    if not before and not after:
        return x
    zero = paddle.zeros_like(paddle.slice(x, [axis], [0], [1]))
    return paddle.concat([zero] * before + [x] + [zero] * after, axis)
