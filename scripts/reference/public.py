"""What is public in Python: the functions and classes, their members, and the records that they return."""

import inspect
from typing import Any

import zoo
from zoo.conversion.convert import Conversion
from zoo.data.splits import MaskSummary, SplitSummary
from zoo.evaluation.inspection import Inspection
from zoo.evaluation.result import Evaluation
from zoo.exporting.export import Export
from zoo.graph.builder import Value
from zoo.graph.spec import FeatureInfo
from zoo.inference.result import Result
from zoo.inference.verify import Comparison, Verification
from zoo.tasks.results import Prediction
from zoo.training.bench import Timing
from zoo.training.run import Run
from zoo.weights.mapping import Row

RECORDS = (
    *(Comparison, Conversion, Evaluation, Export, FeatureInfo, Inspection, MaskSummary, Prediction, Result, Row, Run),
    *(SplitSummary, Timing, Value, Verification),
)
# Members that other modules of ours use, and so have no underscore.
_PRIVATE = {"apply", "include", "node", "graph", "task", "label", "returns_list", "fits", "for_channels", "xp", "curve"}
_NOT_CALLED_BY_USERS = ("ZooError", "Schedule")


def find_exports() -> dict[str, Any]:
    """The public functions and classes, by full name."""
    modules = zoo, zoo.tf, zoo.paddle
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("zoo.")


def find_members(title: str, cls: object) -> dict[str, Any]:
    """The public methods and attributes, by full name, less those that implement a framework's base class."""
    if not inspect.isclass(cls):
        return {}
    ours = {name for base in cls.__mro__ if _is_ours(base) for name in vars(base)}
    inherited = {name for base in cls.__mro__ if not _is_ours(base) for name in vars(base)}
    names = sorted(ours - inherited - _PRIVATE - {"get_config"})
    return {f"{title}.{name}": getattr(cls, name) for name in names if not name.startswith("_")}


def find_all_members() -> dict[str, Any]:
    return {name: member for title, cls in find_exports().items() for name, member in find_members(title, cls).items()}


def list_parameters(title: str, value: object) -> list[inspect.Parameter]:
    if not callable(value) or title.endswith(_NOT_CALLED_BY_USERS):
        return []
    return [parameter for parameter in inspect.signature(value).parameters.values() if parameter.name != "self"]


def read_docstring(value: object) -> str:
    """A class may inherit it from one of ours, but not from Python's or a framework's."""
    if inspect.isclass(value):
        texts = [base.__doc__ for base in value.__mro__ if _is_ours(base) and base.__doc__]
        return inspect.cleandoc(texts[0]) if texts else ""
    return inspect.getdoc(value) or ""
