"""All that a run needs to go on, on either backend; and its file."""

from pathlib import Path

from attrs import define, field

from zoo.base import schema
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.files.paths import atomic
from zoo.graph.spec import ModelSpec
from zoo.training.recipe import Recipe
from zoo.weights.formats import detect, safetensors

AVERAGE = safetensors.AVERAGE


@define
class Progress:
    """The order of the data follows from the recipe's seed and `step`; `data` and `examples_a_step` vouch for it."""

    recipe: Recipe
    data: int
    examples_a_step: int
    skipped: dict[str, tuple[int, ...]]  # the unreadable examples of each split
    step: int = 0
    seconds: float = 0.0
    epoch_loss: tuple[float, float] = (0.0, 0.0)  # total and count so far
    best: float | None = None
    history: tuple[dict[str, float], ...] = ()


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
    extra = {f"{slot}/{name}": array for slot, tensors in state.slots.items() for name, array in tensors.items()}
    with atomic(path) as partial:
        safetensors.write(partial, state.spec, state.weights | extra, schema.unstructure(state.progress))


def load(path: Path) -> State:
    checkpoint = detect.read(path)
    if checkpoint.spec is None or checkpoint.training is None:
        raise ZooError(f"{path} is not the checkpoint of a run. Start a new run in another folder.")
    record, slots = checkpoint.training
    return State(checkpoint.spec, schema.structure(record, Progress, str(path)), checkpoint.tensors, slots)
