"""Paddle as a `zoo.namespace.Namespace`."""

from typing import Any

import paddle
from paddle import Tensor

from zoo.graph.arrays import Array
from zoo.namespace import Named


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


def variables(model: Any) -> list[Named]:
    model = model.network if isinstance(model, paddle.Model) else model
    pairs = model.named_parameters() if isinstance(model, paddle.nn.Layer) else ((each.name, each) for each in model)
    return [
        Named(
            name.replace("._mean", ".running_mean").replace("._variance", ".running_var"),
            each,
            not each.stop_gradient,
            # Paddle's own names for parameters run conv2d_0.w_0, conv2d_0.b_0, batch_norm2d_0.w_0.
            each.ndim > 1 or not (name.endswith("bias") or ".b_" in each.name or "norm" in each.name),
        )
        for name, each in pairs
    ]


def sum(x: Tensor, axis: int | None = None) -> Tensor:
    return paddle.sum(x, axis)


def mean(x: Tensor) -> Tensor:
    return paddle.mean(x)


def sqrt(x: Tensor) -> Tensor:
    return paddle.sqrt(x)


def at_most(x: Tensor, limit: float) -> Tensor:
    return paddle.minimum(x, tensor(limit, x))


def reshape(x: Tensor, shape: list[int]) -> Tensor:
    return paddle.reshape(x, shape)


def log_softmax(x: Tensor) -> Tensor:
    return paddle.nn.functional.log_softmax(x)


def one_hot(indices: Tensor, count: int) -> Tensor:
    return paddle.nn.functional.one_hot(indices.astype("int64"), count)
