"""A 3x3 conv for our own training loop on a CPU, by Winograd's F(4x4, 3x3).

Lavin and Gray, 2016, https://arxiv.org/abs/1509.09308. Paddle's own conv copies each picture nine times, on one
thread, and multiplies picture by picture. This one and its gradients are matrix products alone. Nothing is copied,
because one matrix pads, cuts and transforms a whole axis, and each product turns the next axis to the end.

In shapes, a and b count the points down and across, i and j the tiles, and K the filters.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.jit.dy2static.py_layer import StaticPyLayer

from zoo.base.arrays import Array
from zoo.graph import ops
from zoo.graph.winograd.transforms import along_one_axis

_TILE, _TAPS = 4, 3
_POINTS = _TILE + _TAPS - 1
_MATRICES = along_one_axis(_TILE)

# Measured costs, in the multiplications of Paddle's conv that take as long.
_COPY_COST = 200  # of each number that it copies
_PRODUCT_COST = 2.5  # of one of our multiplications, many of which are in thin matrices
_KERNEL_COST = 2500  # of transforming one 3x3 kernel
_CALL_COST = 4e6


class WinogradConv(nn.Conv2D):
    """The stock layer's numbers in NCHW, but for rounding. A batch of a shape that gains nothing goes the stock way."""

    def __init__(self, channels: int, filters: int, kernel: ops.Pair, **options: Any) -> None:
        super().__init__(channels, filters, kernel, **options)
        self._sides = tuple(options["padding"])

    def forward(self, x: Tensor) -> Tensor:
        if not _pays(x.shape, self.weight.shape[0]):
            return super().forward(x)
        convolution = _Convolution if paddle.in_dynamic_mode() else StaticPyLayer(_Convolution)
        y = convolution.apply(x, self.weight, self._sides)
        return y if self.bias is None else y + self.bias.reshape([-1, 1, 1])


def _pays(shape: list[int], filters: int) -> bool:
    """The transforms grow with the cube of the map's side, so a large map with few channels loses."""
    if min(shape) < 1:  # an axis is free, in a trace
        return False
    batch, channels, height, width = shape
    rows, columns = (_POINTS * math.ceil(side / _TILE) for side in (height, width))
    transforms = (channels + filters) * height * columns * (width + rows)
    products = channels * filters * rows * columns
    ours = batch * (transforms + products) * _PRODUCT_COST + channels * filters * _KERNEL_COST + _CALL_COST
    return ours < batch * height * width * channels * _TAPS**2 * (filters + _COPY_COST)


class _Convolution(paddle.autograd.PyLayer):
    """Paddle's own gradients of these products would keep seven times the input until the backward pass."""

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor, sides: ops.Sides) -> Tensor:
        context.save_for_backward(x, kernel)
        context.sides = sides
        context.needs_gradients = not x.stop_gradient, not kernel.stop_gradient
        into, back = _transforms(x, sides)
        return _collect(paddle.matmul(_spread(x, *into), _transform_kernel(kernel), transpose_y=True), *back)

    @staticmethod
    def backward(context: Any, y_gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, kernel = context.saved_tensor()
        into, back = _transforms(x, context.sides)
        by_point = _spread(y_gradient, *back)  # (b a, i j N, K)
        x_gradient = kernel_gradient = None
        if context.needs_gradients[0]:
            x_gradient = _collect(paddle.matmul(by_point, _transform_kernel(kernel)), *into)
        if context.needs_gradients[1]:
            u_gradient = paddle.matmul(by_point, _spread(x, *into), transpose_x=True)  # (b a, K, C)
            taps = paddle.matmul(u_gradient.reshape([_POINTS**2, -1]), _kernel_matrix(kernel), transpose_x=True)
            kernel_gradient = taps.reshape(kernel.shape)
        return x_gradient, kernel_gradient


def _spread(maps: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """From (N, C, H, W) to (b a, i j N, C)."""
    _, channels, height, width = maps.shape
    x = paddle.matmul(across, maps.reshape([-1, width]), transpose_y=True)  # (b j, N C H)
    x = paddle.matmul(down, x.reshape([_POINTS, -1, height]), transpose_y=True)  # (b, a i, j N C)
    return x.reshape([_POINTS**2, -1, channels])


def _collect(by_point: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """From (b a, i j N, C) to (N, C, H, W). It is the transpose of `_spread`."""
    (rows, height), (columns, width) = down.shape, across.shape
    x = paddle.matmul(by_point.reshape([_POINTS, rows, -1]), down, transpose_x=True)  # (b, j N C, H)
    x = paddle.matmul(x.reshape([columns, -1]), across, transpose_x=True)  # (N C H, W)
    return x.reshape([-1, by_point.shape[2], height, width])


def _transform_kernel(kernel: Tensor) -> Tensor:
    """From (K, C, 3, 3) to (b a, K, C)."""
    u = paddle.matmul(_kernel_matrix(kernel), kernel.reshape([-1, _TAPS**2]), transpose_y=True)
    return u.reshape([_POINTS**2, *kernel.shape[:2]])


def _kernel_matrix(like: Tensor) -> Tensor:
    """The paper's G on both axes, (b a, taps)."""
    g = _MATRICES.G
    return paddle.to_tensor(np.einsum("ar,bc->barc", g, g).reshape(_POINTS**2, _TAPS**2), like.dtype)


def _transforms(x: Tensor, sides: ops.Sides) -> tuple[list[Tensor], list[Tensor]]:
    """Those of the input and those of the output, each down and across."""
    _, _, height, width = x.shape
    top, bottom, left, right = sides
    into, back = zip(_axis_matrices(height, top, bottom), _axis_matrices(width, left, right), strict=True)
    return [paddle.to_tensor(each, x.dtype) for each in into], [paddle.to_tensor(each, x.dtype) for each in back]


@lru_cache(maxsize=256)
def _axis_matrices(length: int, before: int, after: int) -> tuple[Array, Array]:
    """The paper's Bᵀ for all tiles of a padded axis, (points x tiles, length); and its A, (points x tiles, outputs)."""
    outputs = before + length + after - _TAPS + 1
    tiles = math.ceil(outputs / _TILE)
    into = np.zeros((_POINTS, tiles, tiles * _TILE + _TAPS - 1))
    back = np.zeros((_POINTS, tiles, tiles * _TILE))
    for tile in range(tiles):
        start = tile * _TILE
        into[:, tile, start : start + _POINTS] = _MATRICES.B_T
        back[:, tile, start : start + _TILE] = _MATRICES.A_T.T
    into, back = into[..., before : before + length], back[..., :outputs]
    return into.reshape(-1, length).copy(), back.reshape(-1, outputs).copy()


# They branch on no tensor, so `to_static` has nothing to rewrite in them.
for _function in (_Convolution.forward, _Convolution.backward):
    paddle.jit.not_to_static(_function)
