"""What every format reader returns."""

from attrs import field, frozen

from zoo.graph.arrays import Array
from zoo.spec import ModelSpec


@frozen(eq=False)
class Checkpoint:
    """Named tensors as their source holds them. `origin` names the source in messages."""

    origin: str
    tensors: dict[str, Array] = field(repr=False)
    spec: ModelSpec | None = field(default=None, repr=False)
