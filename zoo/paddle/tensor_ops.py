"""Paddle as a `zoo.base.tensor_ops.TensorOps`."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor
from paddle.nn import functional

from zoo.base.arrays import Array
from zoo.base.tensor_ops import FreeShape, HostFunction, NamedVariable
from zoo.paddle.layers import BARE


def tensor(value: object, like: Tensor | None = None) -> Tensor:
    if not isinstance(value, Tensor | paddle.pir.Value):
        return paddle.to_tensor(value, None if like is None else like.dtype)
    if like is None or value.dtype == like.dtype:
        return value
    return value.astype(like.dtype)


def numpy(x: Tensor) -> Array:
    return x.numpy()


def variable(value: object) -> Tensor:
    return tensor(value).detach().clone()


def assign(variable: Tensor, value: Tensor) -> None:
    with paddle.no_grad():
        variable.copy_(tensor(value, variable), False)


def variables(model: Any) -> list[NamedVariable]:
    if isinstance(model, paddle.Model):
        model = model.network
    if isinstance(model, paddle.nn.Layer):
        return [_name_variable(path, native) for path, native in model.named_parameters()]
    return [_name_variable(native.name, native) for native in model]


def _name_variable(path: str, native: Tensor) -> NamedVariable:
    name = path.replace("._mean", ".running_mean").replace("._variance", ".running_var")
    return NamedVariable(name, native, not native.stop_gradient, _is_kernel(path, native))


def _is_kernel(path: str, native: Tensor) -> bool:
    """The model need not be ours, so names and shapes are all that there is to go by."""
    # Paddle's own names for parameters run conv2d_0.w_0, conv2d_0.b_0, batch_norm2d_0.w_0.
    if native.name.startswith(BARE):
        return False
    if native.ndim > 1:
        return True
    is_bias = path.endswith("bias") or ".b_" in native.name
    return not is_bias and "norm" not in native.name


sum = paddle.sum
mean = paddle.mean
max = paddle.max
argmax = paddle.argmax
cumsum = paddle.cumsum
sqrt = paddle.sqrt
exp = paddle.exp
log = paddle.log
floor = paddle.floor
sigmoid = functional.sigmoid
softmax = functional.softmax
softplus = functional.softplus
log_softmax = functional.log_softmax
reshape = paddle.reshape
concat = paddle.concat
split = paddle.split
transpose = paddle.transpose


def stop_gradient(x: Tensor) -> Tensor:
    return x.detach()


def minimum(x: Tensor, other: object) -> Tensor:
    return paddle.minimum(x, tensor(other, x))


def maximum(x: Tensor, other: object) -> Tensor:
    return paddle.maximum(x, tensor(other, x))


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    indices = indices.astype("int64")
    images = paddle.cumsum(paddle.ones_like(indices), 0) - 1  # (batch, count): each index's place in the batch
    return paddle.gather_nd(rows, paddle.stack([images, indices], -1))


def as_indices(x: Tensor) -> Tensor:
    return x.astype("int64")


def one_hot(indices: Tensor, count: int) -> Tensor:
    return functional.one_hot(as_indices(indices), count)


def on_host(function: HostFunction, inputs: list[Tensor], shapes: Sequence[FreeShape]) -> list[Tensor]:
    """A loss is never traced here."""
    arrays = list(map(numpy, inputs))
    return [tensor(result.astype(arrays[0].dtype), inputs[0]) for result in function(*arrays)]
