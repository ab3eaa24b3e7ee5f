"""Finding a backend: by its name, or from a model that its framework made. Each is imported on first use."""

import importlib
import importlib.util
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, cast, get_args

from attrs import frozen

from zoo.backends import cards
from zoo.backends.export_format import EXPORT_KINDS, ExportFormat
from zoo.backends.extras import install_command
from zoo.backends.protocol import Backend, TensorFlowFiles
from zoo.base.arrays import DataFormat
from zoo.base.errors import ZooError, reason, suggest, unknown
from zoo.graph.spec import BuiltSpec

log = logging.getLogger(__name__)


@frozen
class Framework:
    package: str  # what must be installed
    model_package: str  # where its model classes come from
    for_gpu: Callable[[], str]  # how to install a build that can use a card
    conflict: Callable[[], str | None] = lambda: None  # what is wrong with the builds that are installed


FRAMEWORKS = {
    "tf": Framework("tensorflow", "keras", cards.tensorflow_for_gpu),
    "paddle": Framework("paddle", "paddle", cards.paddle_for_gpu, cards.paddle_conflict),
}

# The command line swaps this for a context that hides the frameworks' start-up noise.
while_importing: Callable[[], AbstractContextManager[None]] = nullcontext


def installed() -> list[str]:
    return [name for name, framework in FRAMEWORKS.items() if importlib.util.find_spec(framework.package)]


def check_name(name: object) -> None:
    if isinstance(name, str) and name in FRAMEWORKS:
        return
    meant = (key for key, framework in FRAMEWORKS.items() if name in (framework.package, framework.model_package))
    raise ZooError(f"unknown backend {name!r}. {suggest(next(meant, name), FRAMEWORKS)}")


def choose(name: str | None) -> str:
    """The name of the backend to use: the one given, or else the only one installed."""
    present = installed()
    if name is not None:
        check_name(name)
        if name not in present:
            raise ZooError(f"{FRAMEWORKS[name].package} is not installed. Add it: {install_command(name)}")
        return name
    if not present:
        commands = " or ".join(map(install_command, FRAMEWORKS))
        raise ZooError(f"neither TensorFlow nor Paddle is installed. Add one: {commands}")
    if len(present) > 1:
        names = " or ".join(map(repr, present))
        raise ZooError(f"both frameworks are installed, so name a backend: {names}. Give --backend or backend=.")
    return present[0]


def load(name: str | None) -> Backend:
    name = choose(name)
    _warn_of_conflict(FRAMEWORKS[name])  # first, since it may be why the import fails
    try:
        with while_importing():
            backend = cast(Backend, importlib.import_module(f"zoo.{name}.adapter"))
    except (ImportError, AttributeError) as error:  # the second, where a package of its own is too new for it
        raise ZooError(
            f"the {name} backend does not import: {reason(error)}. Install what it needs: {install_command(name)}"
        ) from error
    _warn_of_unused_card(FRAMEWORKS[name], backend.count_cards)
    return backend


@cache
def _warn_of_conflict(framework: Framework) -> None:
    if conflict := framework.conflict():
        log.warning("%s", conflict)


@cache
def _warn_of_unused_card(framework: Framework, count_usable: Callable[[], int]) -> None:
    present = cards.present_cards()
    if present and not count_usable():
        message = "the installed %s cannot use the %s, so it computes on the CPU. %s"
        log.warning(message, framework.package, present[0], framework.for_gpu())


def announce_device(name: str | None) -> None:
    backend = load(name)
    log.info("%s computes on the %s.", backend.TITLE, backend.name_device())


def import_optional(module: str, extra: str, purpose: str) -> Any:
    """A module that needs one of twinzoo's extras."""
    try:
        with while_importing():
            return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(
            f"{purpose} needs {error.name or module}, which does not import: {reason(error)}. Install what it needs: "
            f"{install_command(extra)}"
        ) from error


def export_format(name: str) -> ExportFormat:
    if name not in EXPORT_KINDS:
        raise unknown("format", name, EXPORT_KINDS)
    package = EXPORT_KINDS[name].package
    if package in FRAMEWORKS:
        load(package)  # so that a missing framework is named as such
    return cast(ExportFormat, import_optional(f"zoo.{package}.export", "export", f"the {name} format").FORMATS[name])


def tensorflow_files(purpose: str) -> TensorFlowFiles:
    try:
        load("tf")
    except ZooError as error:
        raise ZooError(f"{purpose} needs TensorFlow: {error}") from error
    return cast(TensorFlowFiles, importlib.import_module("zoo.tf.files"))


def pick_data_format(wanted: str | None, habit: DataFormat) -> DataFormat:
    if wanted is None:
        return habit
    if wanted not in get_args(DataFormat):
        raise unknown("data_format", wanted, get_args(DataFormat))
    return cast(DataFormat, wanted)


def owner_name(model: object) -> str | None:
    """The backend whose framework made this object, if any."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((name for name, framework in FRAMEWORKS.items() if framework.model_package in packages), None)


def identify(model: object) -> tuple[Backend, BuiltSpec]:
    """The backend and the spec of a model that we built. Raises ZooError for any other object."""
    name = owner_name(model)
    if name is None:
        raise ZooError(f"expected a model from zoo.build or zoo.load, got {type(model).__name__}.")
    backend = load(name)
    built = backend.built_spec(model)
    if built is None:
        raise ZooError(
            f"this {type(model).__name__} carries no ModelSpec: it is hand-written, or its layers were changed after "
            "it was built. Make it with zoo.build or zoo.load; their num_classes and features_only change the head."
        )
    return backend, built
