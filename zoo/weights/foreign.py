"""A whole model that another tool wrote. Only its importer knows which framework that was."""

from collections.abc import Collection, Sequence
from typing import Protocol

from attrs import field, frozen

from zoo.base.arrays import PARITY, Array, Weights
from zoo.base.errors import ZooError
from zoo.graph.graph import Graph
from zoo.graph.spec import Default, ModelSpec
from zoo.weights.mapping import Row


class CannotRun(ZooError):
    """The original cannot be run here. The message is a clause that gives the cause."""


@frozen
class Lifting:
    """What the user says of a model that decides how it is read.

    `input_size` counts where the source leaves the size free. `outputs` are names in the source, at which to cut it.
    """

    input_size: tuple[int, int] | None = None
    outputs: tuple[str, ...] = ()


AS_IT_IS = Lifting()


class Original(Protocol):
    """The source in its own runtime, for the parity check."""

    @property
    def layers(self) -> Collection[str]:
        """The lifted layers whose values it can show. The outputs are among them."""

    @property
    def tolerance(self) -> float:
        """How far from exact its own arithmetic may be, as a share of the largest output."""

    def run(self, batch: Array, layers: Sequence[str]) -> list[Array]:
        """Its values for these layers, as the lifted model gives them in NCHW, from a batch of any size in NCHW.

        Raises CannotRun.
        """


FLOAT32_TOLERANCE = PARITY
FLOAT16_TOLERANCE = 0.02


@frozen(eq=False)
class Lifted:
    """A foreign model in our terms. `rows` say where each tensor came from."""

    spec: ModelSpec
    weights: Weights = field(repr=False)
    rows: list[Row] = field(repr=False)
    original: Original = field(repr=False)
    defaults: tuple[Default, ...] = ()  # what `spec` has by default, since neither the source nor the user says it
    notes: tuple[str, ...] = ()  # sentences for the user, on what was cut off or could not be taken
    labels: tuple[str, ...] = ()  # those of the source, also where `spec` has no classes until its task is named

    def pair_layers(self, rows: list[Row], graph: Graph) -> dict[str, str]:
        """From each of its layers to the layer of another graph that took the same kernel, as `rows` tell."""
        own_targets = {row.source: row.target for row in self.rows if row.source and row.target}
        pairs: dict[str, str] = {}
        for row in rows:
            if row.target and row.source in own_targets:
                there = own_targets[row.source].rpartition(".")[0]
                here = row.target.rpartition(".")[0]
                if there in self.spec.graph.layers and here in graph.layers:
                    pairs.setdefault(there, here)
        return pairs


class ForeignModel(Protocol):
    def has_value(self, name: str) -> bool:
        """Whether the source has a tensor or a layer of this name, at which `lift` can cut it."""

    def lift(self, how: Lifting = AS_IT_IS) -> Lifted:
        """Its ModelSpec and weights, made once. Raises ZooError, naming all that we cannot convert."""


def try_lift(model: ForeignModel | None, how: Lifting = AS_IT_IS) -> Lifted | None:
    """None if there is no model, or one that cannot be converted. Its weights alone may still serve."""
    try:
        return model.lift(how) if model else None
    except ZooError:
        return None
