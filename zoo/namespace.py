"""The few tensor functions over which losses and update rules are written once. Each backend supplies them."""

from typing import Any, Protocol

from attrs import frozen

from zoo.graph.arrays import Array

Tensor = Any


@frozen(eq=False)
class Named:
    """A model's variable under its canonical name."""

    name: str
    variable: Tensor
    trainable: bool
    kernel: bool  # as against a bias, or a tensor of a norm


class Namespace(Protocol):
    def tensor(self, value: object, like: Tensor | None = None) -> Tensor:
        """With the dtype of `like`, if given. A tensor keeps its gradient."""

    def numpy(self, x: Tensor) -> Array: ...

    def variable(self, value: object) -> Tensor:
        """A copy that can be assigned to, and that takes no gradient."""

    def assign(self, variable: Tensor, value: Tensor) -> None: ...

    def variables(self, model: Any) -> list[Named]:
        """Those of a model, ours or not, or of a list of variables."""

    def sum(self, x: Tensor, axis: int | None = None) -> Tensor: ...

    def mean(self, x: Tensor) -> Tensor: ...

    def sqrt(self, x: Tensor) -> Tensor: ...

    def at_most(self, x: Tensor, limit: float) -> Tensor: ...

    def reshape(self, x: Tensor, shape: list[int]) -> Tensor: ...

    def log_softmax(self, x: Tensor) -> Tensor: ...

    def one_hot(self, indices: Tensor, count: int) -> Tensor: ...
