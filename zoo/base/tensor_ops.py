"""The few tensor functions over which losses and update rules are written once. Each backend supplies them."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError

Tensor = Any
FreeShape = tuple[int | None, ...]  # less the batch; None for a free axis
HostFunction = Callable[..., Sequence[Array]]


@frozen(eq=False)
class NamedVariable:
    """A model's variable under its canonical name."""

    name: str
    variable: Tensor
    trainable: bool
    kernel: bool  # as against a bias, or a tensor of a norm


class Arithmetic(Protocol):
    """The part that an export format supplies too."""

    def tensor(self, value: object, like: Tensor | None = None) -> Tensor:
        """With the dtype of `like`, if given. A tensor keeps its gradient."""

    def exp(self, x: Tensor) -> Tensor: ...

    def sigmoid(self, x: Tensor) -> Tensor: ...

    def softmax(self, x: Tensor) -> Tensor:
        """Along the last axis."""

    def minimum(self, x: Tensor, other: object) -> Tensor: ...

    def reshape(self, x: Tensor, shape: list[int]) -> Tensor: ...

    def concat(self, parts: list[Tensor], axis: int) -> Tensor: ...

    def transpose(self, x: Tensor, axes: list[int]) -> Tensor: ...


class Extrema(Protocol):
    def minimum(self, x: Tensor, other: object) -> Tensor: ...

    def maximum(self, x: Tensor, other: object) -> Tensor: ...


class TensorOps(Arithmetic, Extrema, Protocol):
    def numpy(self, x: Tensor) -> Array: ...

    def variable(self, value: object) -> Tensor:
        """A copy that can be assigned to, and that takes no gradient."""

    def assign(self, variable: Tensor, value: Tensor) -> None: ...

    def variables(self, model: Any) -> list[NamedVariable]:
        """Those of a model, ours or not, or of a list of variables."""

    def sum(self, x: Tensor, axis: int | None = None) -> Tensor: ...

    def mean(self, x: Tensor) -> Tensor: ...

    def sqrt(self, x: Tensor) -> Tensor: ...

    def log(self, x: Tensor) -> Tensor: ...

    def floor(self, x: Tensor) -> Tensor: ...

    def softplus(self, x: Tensor) -> Tensor: ...

    def max(self, x: Tensor, axis: int) -> Tensor: ...

    def argmax(self, x: Tensor, axis: int) -> Tensor: ...

    def cumsum(self, x: Tensor, axis: int) -> Tensor: ...

    def split(self, x: Tensor, lengths: list[int]) -> list[Tensor]:
        """Along the first axis."""

    def stop_gradient(self, x: Tensor) -> Tensor: ...

    def pick(self, rows: Tensor, indices: Tensor) -> Tensor:
        """From (batch, rows, columns), the rows that (batch, count) whole numbers name."""

    def log_softmax(self, x: Tensor) -> Tensor: ...

    def as_indices(self, x: Tensor) -> Tensor:
        """Whole numbers as int64."""

    def one_hot(self, indices: Tensor, count: int) -> Tensor: ...

    def on_host(self, function: HostFunction, inputs: list[Tensor], shapes: Sequence[FreeShape]) -> list[Tensor]:
        """What a function of NumPy arrays gives for these tensors, in the first one's dtype and with no gradient.

        It may be traced. `shapes` are those of the results.
        """


@frozen(eq=False)
class Loss:
    """`terms` gives named scalars, from a model's outputs and a batch's named targets.

    `target_shapes` leave out the batch. None stands for an axis whose length changes from one batch to the next.
    Unless it `is_traceable`, `terms` runs as Python at every step.
    """

    terms: Callable[[TensorOps, list[Tensor], Mapping[str, Tensor]], dict[str, Tensor]]
    target_shapes: dict[str, FreeShape]
    is_traceable: bool = True

    def total(self, xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> Tensor:
        return reduce(operator.add, self.terms(xp, outputs, targets).values())


def check_has_gradient(gradients: Iterable[Tensor | None]) -> None:
    if all(gradient is None for gradient in gradients):
        raise ZooError(
            "the loss has no gradient for any layer that learns. Compute it from the outputs with the backend's own "
            "functions, without NumPy or an argmax."
        )


def _softmax(x: Array) -> Array:
    shares = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(shares / shares.sum(-1, keepdims=True))


NUMPY: Any = SimpleNamespace(  # an Arithmetic, and Extrema
    tensor=lambda value, like=None: np.asarray(value, np.float32),
    sigmoid=lambda x: 1 / (1 + np.exp(np.minimum(-x, 80))),
    softmax=_softmax,
    concat=np.concatenate,
    exp=np.exp,
    minimum=np.minimum,
    maximum=np.maximum,
    reshape=np.reshape,
    transpose=np.transpose,
)


@frozen
class Postprocess:
    """What an export adds after the model: its outputs' names and shapes, and their function of NHWC maps."""

    outputs: dict[str, tuple[int, ...]]
    compute: Callable[[Arithmetic, list[Tensor]], list[Tensor]]
