"""All that a run needs to go on, on either backend; and its file."""

from pathlib import Path
from typing import Any

from attrs import define, field

from zoo.base import schema
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError, prefixed
from zoo.files.paths import atomic
from zoo.graph.spec import ModelSpec
from zoo.loading.formats import read_file
from zoo.training.recipe import Recipe, from_flat
from zoo.weights.formats import safetensors
from zoo.weights.formats.safetensors import AVERAGE


@define
class Progress:
    """The order of the data follows from the recipe's seed and `step`; `data` and `examples_a_step` vouch for it."""

    recipe: Recipe
    data: int  # the fingerprints of the splits
    examples_a_step: int
    skipped: dict[str, tuple[int, ...]]  # the unreadable examples of each split
    step: int = 0
    seconds: float = 0.0
    epoch_loss: tuple[float, float] = (0.0, 0.0)  # total and count so far
    best: float | None = None
    history: tuple[dict[str, float], ...] = ()

    def count_step(self, loss: float) -> None:
        total, count = self.epoch_loss
        self.epoch_loss = total + loss, count + 1
        self.step += 1


@define(eq=False)
class State:
    """`slots` holds the optimizer's state and the moving average, each as canonical weights."""

    spec: ModelSpec
    progress: Progress
    weights: Weights = field(repr=False)
    slots: dict[str, Weights] = field(factory=dict, repr=False)

    @property
    def final_weights(self) -> Weights:
        return self.slots.get(AVERAGE, self.weights)


def save(path: Path, state: State) -> None:
    record = schema.unstructure(state.progress) | {"recipe": state.progress.recipe.flat()}
    slots = {f"{slot}/{name}": array for slot, tensors in state.slots.items() for name, array in tensors.items()}
    with atomic(path) as partial:
        safetensors.write(partial, state.spec, state.weights | slots, record)


def load(path: Path) -> State:
    checkpoint = read_file(path)
    if checkpoint.spec is None or checkpoint.training is None:
        raise ZooError(f"{path} is not the checkpoint of a run. Start a new run in another folder.")
    stored, slots = checkpoint.training
    record = schema.structure(stored, dict[str, Any], str(path))
    with prefixed(path):
        recipe = from_flat(schema.structure(record.get("recipe"), dict[str, Any], "the recipe"))
    progress = schema.structure(record | {"recipe": recipe}, Progress, str(path))
    return State(checkpoint.spec, progress, checkpoint.tensors, slots)
