"""What a framework must offer, and how one is found. Code above reaches TensorFlow and Paddle only through this."""

import importlib
import importlib.util
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, cast

from attrs import frozen

from zoo.backends.export_format import Format, Runner
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError, reason, suggest, unknown
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.graph.graph import Graph
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.weights.checkpoint import Checkpoint

Model = Any


class Trainer(Protocol):
    """A model in training. `variables` are native, under canonical names."""

    @property
    def xp(self) -> TensorOps: ...

    @property
    def variables(self) -> dict[str, Tensor]: ...

    def gradients(self, images: Array, targets: Array, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and its gradient for each variable that learns. The seed decides the dropout."""

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of tensors that assigns to variables and needs no gradient, made as fast as the mode allows."""

    def to_native(self, array: Array, shape: tuple[int, ...]) -> Array: ...

    def to_canonical(self, array: Array, shape: tuple[int, ...]) -> Array: ...

    def close(self) -> None: ...


class WorkerGroup(Protocol):
    """The data-parallel workers that the framework's own environment variables describe; often just this one."""

    size: int
    rank: int

    def environment(self, rank: int, ports: list[int]) -> dict[str, str]:
        """Those variables, for a worker on this machine. There is a port for each worker, after one to meet at."""

    def join(self) -> None:
        """Meet the others. It must come before any other use of the framework."""

    def mean(self, tensors: list[Tensor]) -> list[Tensor]: ...


class Runtime(Protocol):
    """What a Predictor runs on."""

    TITLE: str
    DATA_FORMAT: DataFormat  # its habit, and the layout that `compile` takes and gives

    def inference_precisions(self) -> dict[str, str]:
        """Those of this machine, each with what a user must know of it, if anything."""

    def compile(
        self, spec: ModelSpec, weights: Weights, precision: str = "float32", calibration: Sequence[Array] = ()
    ) -> Runner:
        """The tuned inference path, with the weights frozen in. It takes and gives float32, from any thread."""


class Backend(Runtime, Protocol):
    """Implemented by the `adapter` module of each framework's package. Arrays and weights are NumPy, and canonical."""

    @property
    def Trainer(self) -> Callable[[BuiltSpec, Weights, Loss, Collection[str], str, bool], Trainer]:
        """Takes the model, the loss, the frozen layers, the precision, and whether to run in graph mode."""

    @property
    def WorkerGroup(self) -> Callable[[], WorkerGroup]: ...

    def precisions(self) -> tuple[str, ...]:
        """Those that it can train in on this machine."""

    def dtypes(self) -> dict[str, str]:
        """Those that `build` takes on this machine, each with what a user must know of it, if anything."""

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

    def devices(self, model: Model, batch: Array) -> list[str]:
        """Where each output is computed."""


class TensorFlowFiles(Protocol):
    """The files that only TensorFlow can read, write or run."""

    def read_checkpoint(self, prefix: Path) -> Checkpoint: ...

    def write_keras(self, path: Path, spec: ModelSpec, weights: Weights) -> None: ...

    def run_keras(self, source: Path | Model, config: dict[str, Any], batch: Array) -> list[tuple[Array, Array | None]]:
        """Each output of a model that the importer has accepted, with the logits of a softmax or sigmoid."""


@frozen
class Framework:
    package: str  # what must be installed
    model_package: str  # where its model classes come from


FRAMEWORKS = {"tf": Framework("tensorflow", "keras"), "paddle": Framework("paddle", "paddle")}

# The command line swaps this for a context that hides the frameworks' start-up noise.
while_importing: Callable[[], AbstractContextManager[None]] = nullcontext


def installed() -> list[str]:
    return [name for name, framework in FRAMEWORKS.items() if importlib.util.find_spec(framework.package)]


def check_name(name: object) -> None:
    if not isinstance(name, str) or name not in FRAMEWORKS:
        by_package = [key for key, entry in FRAMEWORKS.items() if name in (entry.package, entry.model_package)]
        raise ZooError(f"unknown backend {name!r}. {suggest(by_package[0] if by_package else name, FRAMEWORKS)}")


def choose(name: str | None) -> str:
    """The name of the backend to use: the one given, or else the only one installed."""
    if name is not None:
        check_name(name)
    present = installed()
    if name is None and len(present) > 1:
        raise ZooError(f"both frameworks are installed, so name a backend: {' or '.join(map(repr, present))}.")
    if name is None and present:
        return present[0]
    if name not in present:
        missing = f"{FRAMEWORKS[name].package} is not" if name else "neither TensorFlow nor Paddle is"
        extras = " or ".join(f'pip install ".[{extra}]"' for extra in ([name] if name else FRAMEWORKS))
        raise ZooError(f"{missing} installed. Install twinzoo's extra; in its checkout: {extras}")
    return name


def load(name: str | None) -> Backend:
    name = choose(name)
    try:
        with while_importing():
            return cast(Backend, importlib.import_module(f"zoo.{name}.adapter"))
    except ImportError as error:
        raise ZooError(f"the {name} backend does not import: {reason(error)}. Reinstall twinzoo[{name}].") from error


def optional(module: str, extra: str, purpose: str) -> Any:
    """A module that needs one of twinzoo's extras."""
    try:
        with while_importing():
            return importlib.import_module(module)
    except ImportError as error:
        remedy = f'Install twinzoo\'s extra; in its checkout: pip install ".[{extra}]"'
        raise ZooError(f"{purpose} needs {error.name or module}, which does not import. {remedy}") from error


def export_formats(package: str) -> dict[str, Format]:
    if package in FRAMEWORKS:
        load(package)
    return cast(dict[str, Format], optional(f"zoo.{package}.export", "export", "this export").FORMATS)


def has_tensorflow() -> bool:
    return "tf" in installed()


def tensorflow_files(purpose: str) -> TensorFlowFiles:
    try:
        load("tf")
    except ZooError as error:
        raise ZooError(f"{purpose} needs TensorFlow: {error}") from error
    return cast(TensorFlowFiles, importlib.import_module("zoo.tf.files"))


def data_format(backend: Runtime | Format, wanted: str | None) -> DataFormat:
    if wanted not in (None, "NCHW", "NHWC"):
        raise unknown("data_format", wanted, ["NCHW", "NHWC"])
    return cast(DataFormat, wanted or backend.DATA_FORMAT)


def owner_name(model: object) -> str | None:
    """The backend whose framework made this object, if any."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((name for name, framework in FRAMEWORKS.items() if framework.model_package in packages), None)


def owner(model: object) -> Backend | None:
    return load(name) if (name := owner_name(model)) else None


def identify(model: object) -> tuple[Backend, BuiltSpec]:
    backend = owner(model)
    if backend is None:
        raise ZooError(f"expected a model from zoo.build or zoo.load, got {type(model).__name__}.")
    built = backend.built_spec(model)
    if built is None:
        raise ZooError(
            f"this {type(model).__name__} carries no ModelSpec: it is hand-written, or its layers were changed after "
            "it was built. Make it with zoo.build or zoo.load; their num_classes and features_only change the head."
        )
    return backend, built
