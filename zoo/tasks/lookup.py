"""The list of tasks, and finding the one for a model."""

import logging
from weakref import WeakValueDictionary

from attrs import evolve

from zoo.base.arrays import Weights
from zoo.base.errors import NoLoss, ZooError, abridge, unknown
from zoo.base.notes import Notes
from zoo.data.evidence import Source, open_source, reading
from zoo.data.given import Data, GivenData
from zoo.data.options import BY_EVIDENCE, ReadOptions
from zoo.data.sequences.targets import Targets
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Guessable
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.detection.task import DetectionTask
from zoo.tasks.embedding.task import EmbeddingTask
from zoo.tasks.multi_label import MultiLabelTask
from zoo.tasks.regression import RegressionTask
from zoo.tasks.segmentation.task import SegmentationTask
from zoo.tasks.task import Task

log = logging.getLogger(__name__)

TASKS: list[type[Task]] = [
    ClassificationTask,
    DetectionTask,
    MultiLabelTask,
    RegressionTask,
    SegmentationTask,
    EmbeddingTask,
]
_NAME_A_TASK = (
    "Or say what they mean with --task or task=, if need be after cutting it with --outputs or outputs= at a layer "
    "that `zoo show` lists."
)
# By id. One command asks for its model's task several times.
_warned_of: WeakValueDictionary[int, ModelSpec] = WeakValueDictionary()


def of(spec: ModelSpec) -> Task:
    """The model's own task. Raises ZooError if it has none, or cannot serve it."""
    task = _own_task(spec)
    if task is None:
        raise ZooError(
            f"{_describe_outputs(spec)}, so it gives no answers. For its raw outputs, use Predictor.run. {_NAME_A_TASK}"
        )
    served = task(spec)
    if id(spec) not in _warned_of and _warn_of_doubt(served.spec):
        _warned_of[id(spec)] = spec
    return served


def _describe_outputs(spec: ModelSpec) -> str:
    if spec.graph.output_names and spec.returns_list:
        return f"{spec.name} has the outputs {abridge(spec.output_names)}, and no task that we can tell"
    shapes = abridge("x".join(map(str, output.shape)) for output in spec.graph.output_types)
    return f"{spec.name} ends in {shapes} numbers, and has no head whose task we can tell"


def check_trainable(spec: ModelSpec) -> None:
    """Raise ZooError if we have no loss for the model as it is."""
    if _own_task(spec) is None:
        raise NoLoss(
            f"{_describe_outputs(spec)}, so we have no loss for it. Train it in your own loop after zoo.load, or cut "
            "it with --outputs at a vector, which then gets a new head. If it gives a mask, add --task segmentation. "
            "If it is an export of a model in `zoo list`, convert it with --model NAME, and train that."
        )
    of(spec).check_trainable()


def settle(spec: ModelSpec, weights: Weights, wanted: object) -> ModelSpec:
    """The model for the task that the user names. With None it keeps its own, and warns if that was a guess."""
    if wanted is None:
        return evolve(spec, task=type(spec.task)()) if _warn_of_doubt(spec) else spec
    chosen = named(wanted)
    if claimed := chosen.claim_outputs(spec, weights):
        return claimed
    raise ZooError(
        f"the outputs of {spec.name} cannot be read for {chosen.NAME}. Leave out task, or pick others with outputs."
    )


def _warn_of_doubt(spec: ModelSpec) -> bool:
    """Returns whether there is one."""
    record = spec.task
    if not isinstance(record, Guessable) or not record.doubt:
        return False
    log.warning("%s %s. It is taken as %s. %s, or task=.", spec.name, record.doubt, record.TAKEN_AS, record.TO_SETTLE)
    return True


def has_task(spec: ModelSpec) -> bool:
    """Whether it gives answers, and not only raw outputs."""
    return _own_task(spec) is not None


def name_of(spec: ModelSpec) -> str:
    """Of the model's task. A model without one, such as one that gives features, goes by its record."""
    task = _own_task(spec)
    return task.NAME if task else type(spec.task).__name__.lower()


def named(name: object) -> type[Task]:
    for task in TASKS:
        if name == task.NAME:
            return task
    raise unknown("task", name, [task.NAME for task in TASKS])


def for_training(spec: ModelSpec, data: Data, wanted: object, options: ReadOptions = BY_EVIDENCE) -> type[Task]:
    """The model's own task, unless another can adopt the model, and is wanted or claims the data."""
    for task in TASKS:
        if wanted == task.NAME and type(spec.task) in task.ADOPTS_IF_NAMED:
            return task
    adopters = [task for task in TASKS if type(spec.task) in task.ADOPTS]
    needs_adopter = bool(adopters) and not spec.task.HAS_HEAD and spec.graph.output_types[0].is_one_place
    if not needs_adopter:
        check_trainable(spec)
    usual = adopters[0] if needs_adopter else type(of(spec))
    if wanted is None:
        return _find_claimant(adopters, data, options) or usual
    for task in (usual, *adopters):
        if wanted == task.NAME:
            return task
    raise ZooError(f"{spec.name} is for {usual.NAME}, and cannot be trained for {wanted!r}. Leave out task.")


def _find_claimant(adopters: list[type[Task]], data: Data, options: ReadOptions) -> type[Task] | None:
    if not adopters:
        return None
    training = data.training_targets() if isinstance(data, GivenData) else data
    if isinstance(training, Targets):
        return next((task for task in adopters if task.DATA.is_meant_by(training)), None)
    with Notes().collecting():
        source = open_source(training, options)
    return next((task for task in adopters if claims(task, source)), None)


def claims(task: type[Task], source: Source) -> bool:
    with Notes().collecting(), reading(source.path):  # the notes are given when the data is read
        return task.claims(source)


def _own_task(spec: ModelSpec) -> type[Task] | None:
    return next((task for task in TASKS if task.serves(spec)), None)
