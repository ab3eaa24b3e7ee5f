"""All that a run needs to go on, on either backend; and its file."""

import hashlib
import json
from pathlib import Path
from typing import Any

from attrs import define, evolve, field

from zoo.base import schema
from zoo.base.arrays import Weights, in_float32
from zoo.base.errors import ZooError, prefixed
from zoo.base.versions import added_field, lowest_version
from zoo.files.paths import atomic
from zoo.graph.normalizing import fold_layers
from zoo.graph.spec import ModelSpec
from zoo.loading.formats import read_file
from zoo.loading.reference import Loaded
from zoo.training.recipe import Recipe, from_flat
from zoo.weights.formats import safetensors
from zoo.weights.formats.safetensors import AVERAGE

_MAY_HOLD_PATHS = ("data", "model", "weights", "cfg")  # of a recipe's fields


@define
class Progress:
    """The order of the data follows from the recipe's seed and `step`; `data` and `examples_a_step` vouch for it."""

    recipe: Recipe
    data: int  # the fingerprints of the splits
    examples_a_step: int
    skipped: dict[str, tuple[int, ...]]  # the examples of each split that were unreadable before the first step
    step: int = 0
    seconds: float = 0.0
    epoch_loss: tuple[float, float] = (0.0, 0.0)  # total and count so far
    best: float | None = None
    history: tuple[dict[str, float], ...] = ()
    # The examples that failed later, by their numbers among those that the run trains and validates on.
    lost_train: tuple[int, ...] = added_field(version=2, default=())
    lost_val: tuple[int, ...] = added_field(version=2, default=())
    added_layers: tuple[str, ...] = added_field(version=2, default=())  # which the model has only while it trains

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

    def final_model(self) -> Loaded:
        """What the run's model files hold."""
        spec, weights = self.spec, self.final_weights
        if self.progress.added_layers:
            graph, weights = fold_layers(spec.graph, weights, self.progress.added_layers)
            spec = evolve(spec, graph=graph)
        return Loaded(spec, in_float32(weights))


def digest(state: State) -> bytes:
    """Of all that decides the next steps. Files may lie elsewhere on each machine, so their paths do not count."""
    progress = state.progress
    fields = {key: value for key, value in progress.recipe.flat().items() if key not in _MAY_HOLD_PATHS}
    summary = json.dumps([fields, progress.data, progress.step, progress.lost_train], sort_keys=True)
    checksum = hashlib.sha256(summary.encode())
    for name in sorted(state.weights):
        checksum.update(state.weights[name].tobytes())
    return checksum.digest()


def save(path: Path, state: State) -> None:
    record = schema.unstructure(state.progress) | {"recipe": state.progress.recipe.flat()}
    slots = {f"{slot}/{name}": array for slot, tensors in state.slots.items() for name, array in tensors.items()}
    with atomic(path) as partial:
        safetensors.write(partial, state.spec, state.weights | slots, record, lowest_version(state.progress))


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
