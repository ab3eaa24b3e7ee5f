"""Finding the module of a task."""

from collections.abc import Mapping

from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Postprocess
from zoo.files.paths import PathLike
from zoo.graph.spec import Classification, Detection, ModelSpec, Regression
from zoo.tasks import classification, regression
from zoo.tasks.detection import task as detection
from zoo.tasks.detection import yolo_boxes
from zoo.tasks.protocol import TaskModule

_MODULES: dict[type, TaskModule] = {Classification: classification, Detection: detection, Regression: regression}


def of(spec: ModelSpec) -> TaskModule:
    if type(spec.task) not in _MODULES:
        raise ZooError(f"{spec.name} has no head, so it gives no answers. For its raw outputs, use Predictor.run.")
    return _MODULES[type(spec.task)]


def named(name: str) -> TaskModule:
    return next(module for module in _MODULES.values() if name == module.NAME)


def for_training(spec: ModelSpec, data: PathLike, asked: object) -> TaskModule:
    """The model's own task, except that a classifier learns regression if it is asked to, or the data is for that."""
    own = of(spec)
    if own is classification and (asked == regression.NAME or (asked is None and regression.suits(data))):
        return regression
    if asked not in (None, own.NAME):
        raise ZooError(f"{spec.name} is for {own.NAME}, and cannot be trained for {asked!r}. Leave out task.")
    return own


def ending(spec: ModelSpec) -> Postprocess:
    """What `decode` adds to an export."""
    check_options(spec, {"decode": True})
    return yolo_boxes.ending(spec)


def check_options(spec: ModelSpec, options: Mapping[str, object]) -> None:
    """Refuse any that is given and that would do nothing."""
    task = of(spec)
    for name, value in options.items():
        if value is not None and value is not False and name not in task.OPTIONS:
            raise ZooError(f"{spec.name} is for {task.NAME}, where {name} does nothing. Leave it out.")
