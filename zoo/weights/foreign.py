"""A whole model that another tool wrote. Only its importer knows which framework that was."""

from typing import Protocol

from attrs import field, frozen

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.graph.spec import ModelSpec
from zoo.weights.mapping import Row


class CannotRun(ZooError):
    """The original cannot be run here. The message is a clause that gives the cause."""


@frozen(eq=False)
class Lifted:
    """A foreign model in our terms. `rows` say where each tensor came from."""

    spec: ModelSpec
    weights: Weights = field(repr=False)
    rows: list[Row] = field(repr=False)


@frozen(eq=False)
class OriginalOutput:
    """`logits` are what a last softmax or sigmoid read, where the original's runtime shows them."""

    values: Array
    logits: Array | None = None


class ForeignModel(Protocol):
    @property
    def data_format(self) -> DataFormat:
        """The layout of the batch that `run` takes, and of the maps that it gives."""

    def lift(self) -> Lifted:
        """Its ModelSpec and weights, made once. Raises ZooError, naming all that we cannot convert."""

    def run(self, batch: Array) -> list[OriginalOutput]:
        """The original's outputs from its own runtime, for the parity check. Raises CannotRun."""


def try_lift(model: ForeignModel | None) -> Lifted | None:
    """None if there is no model, or one that cannot be converted. Its weights alone may still serve."""
    try:
        return model.lift() if model else None
    except ZooError:
        return None
