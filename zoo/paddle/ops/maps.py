"""The ops that move over the rows and columns of a map, as Paddle layers."""

import paddle
from paddle import Tensor, nn

from zoo.base.arrays import DataFormat, in_layout
from zoo.base.process import allows_winograd
from zoo.graph import ops, sampling
from zoo.graph.values import ValueType
from zoo.graph.winograd.rule import can_tile
from zoo.paddle.layers import END, TO_NCHW, TO_NHWC, OpLayer, pad_with_zeros
from zoo.paddle.ops.site import Site, lower, lowers, zero_parameters
from zoo.paddle.training_conv import WinogradConv


def _padding(op: ops.Window, site: Site) -> list[int] | str:
    # Paddle's SAME ignores dilation, so it serves only strided windows, where the padding depends on the size.
    if op.padding == "same" and op.stride != (1, 1):
        return "SAME"
    _, height, width = site.x.shape
    return list(op.sides(height, width))


@lower.register
def _conv(op: ops.Conv, site: Site) -> nn.Layer:
    options = {"stride": op.stride, "padding": _padding(op, site), "dilation": op.dilation, "groups": op.groups}
    options |= zero_parameters(op.bias)
    may_gain = site.for_cpu_training and site.data_format == "NCHW" and can_tile(op)
    layer_class = WinogradConv if may_gain and allows_winograd() else nn.Conv2D
    return layer_class(site.x.channels, op.filters, op.kernel, **options, data_format=site.data_format)


@lower.register
def _conv_transpose(op: ops.ConvTranspose, site: Site) -> nn.Layer:
    options = {"stride": op.stride, "padding": list(op.crop), "data_format": site.data_format}
    return nn.Conv2DTranspose(site.x.channels, op.filters, op.kernel, **options, **zero_parameters(op.bias))


@lower.register
def _max_pool(op: ops.MaxPool, site: Site) -> nn.Layer:
    return nn.MaxPool2D(op.kernel, op.stride, _padding(op, site), data_format=site.data_format)


@lower.register
def _avg_pool(op: ops.AvgPool, site: Site) -> nn.Layer:
    return nn.AvgPool2D(op.kernel, op.stride, _padding(op, site), exclusive=True, data_format=site.data_format)


@lowers(ops.GlobalPool)
class GlobalPool(OpLayer):
    op: ops.GlobalPool

    def forward(self, x: Tensor) -> Tensor:
        if self.op.kind == "max":
            return paddle.amax(x, self.spatial_axes)  # shares the gradient between ties, as TensorFlow does
        return nn.functional.adaptive_avg_pool2d(x, 1, self.data_format).flatten(1)  # (N, C)


@lowers(ops.Pad)
class Pad(OpLayer):
    op: ops.Pad

    def forward(self, x: Tensor) -> Tensor:
        top, bottom, left, right = self.op.sides
        widths = in_layout(self.data_format, self.op.channels, (top, bottom), (left, right))
        for axis, (before, after) in enumerate(widths, 1):
            x = pad_with_zeros(x, axis, before, after)
        return x


@lowers(ops.Upsample)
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
    last = paddle.slice(x, [axis], [-1], [END])
    extended = paddle.concat([first, x, last], axis)  # at an edge, a pixel is its own neighbour
    previous = paddle.slice(extended, [axis], [0], [-2])  # shaped like x
    following = paddle.slice(extended, [axis], [2], [END])
    blends = []
    for phase in range(factor):
        offset = (phase + 0.5) / factor - 0.5  # from the old pixel's centre
        neighbour = previous if offset < 0 else following
        blends.append(x + (neighbour - x) * abs(offset))
    interleaved = paddle.stack(blends, axis + 1)  # (..., length, factor, ...)
    return interleaved.flatten(axis, axis + 1)


@lower.register
def _stretch(op: ops.Stretch, site: Site) -> nn.Layer:
    return (GatheredStretch if site.for_program else Stretch)(op, site.data_format, site.x)


class Stretch(OpLayer):
    def forward(self, x: Tensor, like: Tensor) -> Tensor:
        size = [like.shape[axis] for axis in self.spatial_axes]
        if min(size) < 0:  # it is free, in a trace
            size = [paddle.shape(like)[axis] for axis in self.spatial_axes]
        return nn.functional.interpolate(x, size, mode="bilinear", data_format=self.data_format)


class GatheredStretch(OpLayer):
    """Under oneDNN, `interpolate` fails."""

    def forward(self, x: Tensor, like: Tensor) -> Tensor:
        for axis in reversed(self.spatial_axes):  # columns first, while the map is small, since they lie apart
            x = _blend_neighbours(x, axis, paddle.shape(like)[axis])
        return x


def _blend_neighbours(x: Tensor, axis: int, new_length: Tensor) -> Tensor:
    old_length = paddle.shape(x)[axis].astype("float32")
    centres = paddle.arange(new_length).astype("float32") + 0.5
    places = paddle.clip(centres * (old_length / new_length.astype("float32")) - 0.5, 0)
    before = paddle.floor(places)
    after = paddle.minimum(before + 1, old_length - 1)
    shares = (places - before).reshape([-1 if each == axis else 1 for each in range(4)])
    first, second = (paddle.index_select(x, each.astype("int64"), axis) for each in (before, after))
    return first + (second - first) * shares.astype(x.dtype)


@lower.register
def _resample(op: ops.Resample, site: Site) -> nn.Layer:
    if pool := sampling.as_pool(op, site.x):
        return lower(pool, site)
    return Resample(op, site.data_format, site.x)


class Resample(OpLayer):
    """Under oneDNN, `interpolate` fails, and `matmul` misreads a map in the layout that a conv leaves it in."""

    def __init__(self, op: ops.Resample, data_format: DataFormat, input_type: ValueType) -> None:
        super().__init__(op, data_format, input_type)
        self._matrices = sampling.matrices(op, input_type)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = self.input_type.shape
        _, new_height, new_width = self.op.output(self.input_type).shape
        rows, columns = (paddle.to_tensor(matrix, x.dtype) for matrix in self._matrices)
        if self.data_format == "NHWC":
            x = x.transpose(TO_NCHW)
        x = paddle.matmul(x.reshape([-1, width]), columns, transpose_y=True)  # (N * C * H, new W)
        x = paddle.matmul(rows, x.reshape([-1, height, new_width]))  # (N * C, new H, new W)
        x = x.reshape([-1, channels, new_height, new_width])
        return x.transpose(TO_NHWC) if self.data_format == "NHWC" else x
