"""The list of tasks, and finding the one for a model."""

from zoo.base.errors import ZooError, unknown
from zoo.files.paths import PathLike
from zoo.graph.spec import ModelSpec
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask
from zoo.tasks.regression import RegressionTask
from zoo.tasks.task import Task

TASKS: list[type[Task]] = [
    ClassificationTask,
    DetectionTask,
    RegressionTask,
]


def of(spec: ModelSpec) -> Task:
    """The model's own task. Raises ZooError if it has none, or cannot serve it."""
    task = _own_task(spec)
    if task is None:
        raise ZooError(f"{spec.name} has no head, so it gives no answers. For its raw outputs, use Predictor.run.")
    return task(spec)


def named(name: object) -> type[Task]:
    for task in TASKS:
        if name == task.NAME:
            return task
    raise unknown("task", name, [task.NAME for task in TASKS])


def for_training(spec: ModelSpec, data: PathLike, wanted: object) -> type[Task]:
    """The model's own task, unless another can adopt the model, and is wanted or claims the data."""
    adopters = [task for task in TASKS if type(spec.task) in task.ADOPTS]
    needs_adopter = bool(adopters) and _own_task(spec) is None
    usual = adopters[0] if needs_adopter else type(of(spec))
    if wanted is None:
        return next((task for task in adopters if task.claims(data)), usual)
    for task in (usual, *adopters):
        if wanted == task.NAME:
            return task
    raise ZooError(f"{spec.name} is for {usual.NAME}, and cannot be trained for {wanted!r}. Leave out task.")


def _own_task(spec: ModelSpec) -> type[Task] | None:
    return next((task for task in TASKS if type(spec.task) in task.RECORDS), None)
