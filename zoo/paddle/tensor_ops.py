"""Paddle as a `zoo.base.tensor_ops.TensorOps`."""

from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import functional

from zoo.base.arrays import Array
from zoo.base.tensor_ops import NamedVariable
from zoo.paddle.layers import BARE


def tensor(value: object, like: Tensor | None = None) -> Tensor:
    if not isinstance(value, Tensor | paddle.pir.Value):
        return paddle.to_tensor(value, None if like is None else like.dtype)
    return value if like is None or value.dtype == like.dtype else value.astype(like.dtype)


def numpy(x: Tensor) -> Array:
    return x.numpy()


def variable(value: object) -> Tensor:
    return tensor(value).detach().clone()


def assign(variable: Tensor, value: Tensor) -> None:
    with paddle.no_grad():
        variable.copy_(tensor(value, variable), False)


def variables(model: Any) -> list[NamedVariable]:
    model = model.network if isinstance(model, paddle.Model) else model
    pairs = model.named_parameters() if isinstance(model, paddle.nn.Layer) else ((each.name, each) for each in model)
    return [
        NamedVariable(
            name.replace("._mean", ".running_mean").replace("._variance", ".running_var"),
            each,
            not each.stop_gradient,
            # Paddle's own names for parameters run conv2d_0.w_0, conv2d_0.b_0, batch_norm2d_0.w_0.
            not each.name.startswith(BARE)
            and (each.ndim > 1 or not (name.endswith("bias") or ".b_" in each.name or "norm" in each.name)),
        )
        for name, each in pairs
    ]


sum, mean, max, argmax, cumsum = paddle.sum, paddle.mean, paddle.max, paddle.argmax, paddle.cumsum
sqrt, exp, log, floor = paddle.sqrt, paddle.exp, paddle.log, paddle.floor
sigmoid, softplus, log_softmax = functional.sigmoid, functional.softplus, functional.log_softmax
reshape, concat, transpose = paddle.reshape, paddle.concat, paddle.transpose


def stop_gradient(x: Tensor) -> Tensor:
    return x.detach()


def minimum(x: Tensor, other: object) -> Tensor:
    return paddle.minimum(x, tensor(other, x))


def maximum(x: Tensor, other: object) -> Tensor:
    return paddle.maximum(x, tensor(other, x))


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    indices = indices.astype("int64")
    images = paddle.cumsum(paddle.ones_like(indices), 0) - 1
    return paddle.gather_nd(rows, paddle.stack([images, indices], -1))


def one_hot(indices: Tensor, count: int) -> Tensor:
    return functional.one_hot(indices.astype("int64"), count)
