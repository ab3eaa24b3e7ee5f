"""What a framework must offer. Code above this package reaches TensorFlow and Paddle only through these protocols.

Arrays and weights are NumPy's, under canonical names and in canonical layouts.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import CheckFailed
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.graph.graph import Graph
from zoo.graph.int8 import Rounding
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.graph.winograd.choice import Work
from zoo.weights.checkpoint import Checkpoint

Model = Any  # a keras.Model or a paddle.nn.Layer
Runner = Callable[[Array], list[Array]]  # from a batch to its outputs
KerasRun = Callable[[Array], Mapping[str, Any]]  # from a batch to tensors, named as `zoo.importers.keras.shown` says
Use = Literal["build", "train", "predict"]
Offer = Mapping[str, str]  # precisions, each with what a user must know of it, if anything


class Trainer(Protocol):
    """A model in training."""

    @property
    def xp(self) -> TensorOps: ...

    @property
    def variables(self) -> dict[str, Tensor]:
        """The native variables, under canonical names."""

    def gradients(self, images: Array, targets: Mapping[str, Array], seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and its gradient for each variable that learns. The seed decides the dropout."""

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of tensors that assigns to variables and needs no gradient, made as fast as the mode allows."""

    def to_native(self, name: str, array: Array) -> Array:
        """A canonical array, laid out like the variable of this name."""

    def to_canonical(self, name: str, array: Array) -> Array: ...

    def close(self) -> None: ...


class WorkerLost(CheckFailed):
    """Another worker has stopped, or cannot be reached."""


class WorkerGroup(Protocol):
    """The data-parallel workers that the framework's own environment variables describe; often just this one."""

    size: int
    rank: int

    def environment(self, rank: int, ports: list[int]) -> dict[str, str]:
        """Those variables, for a worker on this machine. There is a port for each worker, after one to meet at."""

    def check_available(self) -> None:
        """Raise ZooError if the installed build of the framework cannot have several workers."""

    def join(self) -> None:
        """Take a card, if there are any, and meet the others. It must come before any other use of the framework."""

    def mean(self, flat: Tensor) -> Tensor:
        """It may overwrite `flat`. Waits for the others, however long they take. Raises WorkerLost if one has died."""

    def leave(self) -> None: ...


class Runtime(Protocol):
    """What a Predictor runs on."""

    TITLE: str
    DATA_FORMAT: DataFormat  # its habit, and the layout that `compile` takes and gives

    def precisions(self, use: Use) -> Offer:
        """Those that it has for this use, on this machine."""

    def winograd_costs(self) -> Mapping[str, Work]:
        """From benchmarks/winograd_costs.py, by instruction set, best first. Empty on a device that has none."""

    def compile(self, spec: ModelSpec, weights: Weights, precision: str = "float32", once: bool = False) -> Runner:
        """The tuned inference path, with the weights frozen in. It takes and gives float32, from any thread.

        For a model that runs only `once`, it may leave out tuning that would cost more than it saves.
        """


class Int8Runtime(Runtime, Protocol):
    """One that has int8 among its precisions."""

    def compile_int8(self, spec: ModelSpec, weights: Weights, rounding: Rounding) -> Runner: ...


class Backend(Runtime, Protocol):
    """Implemented by the `adapter` module of each framework's package."""

    @property
    def Trainer(self) -> Callable[[BuiltSpec, Weights, Loss, Collection[str], str, bool], Trainer]:
        """Takes the model, its weights, the loss, the frozen layers, the precision, and whether to use graph mode."""

    @property
    def tensor_ops(self) -> TensorOps: ...

    @property
    def WorkerGroup(self) -> Callable[[], WorkerGroup]: ...

    def build(self, built: BuiltSpec, weights: Weights, seed: int = 0, dtype: str = "float32") -> Model:
        """A native model. The seed is for its dropout, where the framework keeps that state in the model."""

    def built_spec(self, model: Model) -> BuiltSpec | None:
        """None for a model that is not ours, or that was changed after it was built."""

    def relabel(self, model: Model, spec: ModelSpec) -> None:
        """Give the model another spec with the same graph."""

    def get_weights(self, model: Model, graph: Graph) -> Weights: ...

    def set_weights(self, model: Model, graph: Graph, weights: Weights) -> None: ...

    def read_live(self, model: Model) -> Checkpoint:
        """The tensors of a model that is not ours."""

    def run(self, model: Model, batch: Array) -> list[Array]:
        """One eager call in inference mode."""

    def set_inference_mode(self, model: Model) -> None:
        """From now on, a plain call has no dropout, and leaves the batch norms' statistics alone."""

    def devices(self, model: Model, batch: Array) -> list[str]:
        """Where each output is computed."""

    def count_cards(self) -> int:
        """The graphics cards that the installed build can use."""

    def name_device(self) -> str:
        """The device that new models compute on, for the user."""


class TensorFlowFiles(Protocol):
    """The files that only TensorFlow can read, write or run."""

    def read_checkpoint(self, prefix: Path) -> Checkpoint: ...

    def write_keras(self, path: Path, spec: ModelSpec, weights: Weights) -> None: ...

    def open_keras(self, original: Path | Model, config: dict[str, Any]) -> KerasRun:
        """Keras's own reading of a model that the importer has accepted."""
