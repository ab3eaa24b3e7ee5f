"""The recipe: all that decides a run. It is written flat, and each key is routed to the part that uses it."""

from collections.abc import Mapping
from typing import Any, Literal

import yaml
from attrs import field, fields_dict, frozen

from zoo.base import schema
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.versions import added_field, lowest_version
from zoo.data.augmentation import Augmentation
from zoo.tasks import lookup as tasks
from zoo.tasks.task import Task
from zoo.training.settings import DataSettings, OptimizerSettings, ScheduleSettings

NEWEST_VERSION = 2

_SHARED_PARTS: dict[str, type] = {
    "data": DataSettings,
    "augmentation": Augmentation,
    "optimizer": OptimizerSettings,
    "schedule": ScheduleSettings,
}
_TASK_PART = "task_settings"
# A stored recipe lists these for every task. A task that has no use for one takes it only at this value.
_LISTED_FOR_EVERY_TASK = {"label_smoothing": 0.0, "ignore_threshold": 0.7}


@frozen(kw_only=True)
class Recipe:
    """The model, and the course of the run. The usual defaults are those for fine-tuning a classifier.

    Attributes:
        version: That of the recipe format. A run's own recipe has 2 if it sets a field that version 1 lacks.
        model: A name, a YAML model or a model file. Its head is new unless the data has the model's own classes.
        pretrained: Whether to start from the model's default weights.
        weights: Other weights to start from: a tag, a file or a hub address.
        cfg: Fields of the model, such as `input_size`. They may also stand beside the recipe's own.
        task: What to learn. Unless it is given, it is told from the model and the data.
        preset: A named set of defaults. Unless it is given, it follows from the task, the model and its weights.
        freeze: Patterns of the layers that do not learn, such as `layer1` or `*bn*`. Frozen batch norms keep their
            statistics.
        freeze_trunk: Whether every layer but the head is frozen. Without augmentation, each embedding is then computed
            once.
        freeze_norms: Whether every batch norm is frozen too.
        restore_norms: Whether convs without a batch norm train with one. Unless it is given, those of a deep model file
            without norms do.
        measure_norms: Whether each batch norm after a conv that learns first gets the statistics of the training
            pictures, and that conv's kernel a standard size. The model computes the same. Folded batch norms are always
            measured.
        epochs: The passes over the training data.
        min_steps: Small data gets more epochs until it has this many steps, unless `epochs` is given.
        max_steps: Stops the run after this many steps, and leaves the schedule as it is.
        target_accuracy: Stops the run once validation reaches this score, and leaves the schedule as it is.
        metric: The score that picks the best model. The default is the task's: `top1`, `map`, `map50`, `miou` or
            `mean_accuracy`. For `mae`, lower is better.
        patience: Stops the run after this many validations without a better `metric`.
        validate_every: The epochs from one validation to the next.
        batch_size: The examples that one worker computes at a time.
        accumulate: The batches whose gradients make one step. A step takes `batch_size` times `accumulate` examples
            from each worker. An epoch's incomplete step is dropped.
        seed: Decides new weights, the held-out pictures, the data's order and the augmentation.
        mode: Whether the step is traced as a graph or runs eagerly.
        precision: That of the steps. `bfloat16` needs TensorFlow and a CPU that has it, and `auto` takes it there.
            `float64` is for checks.
        checkpoint_minutes: The time from one checkpoint to the next. Each validation writes one too.
        tensorboard: Whether to write the curves for TensorBoard too.
        objects: Written by a run: the names of the data, transform, loss and callbacks that it was given in Python.
    """

    version: int = 1
    model: str
    pretrained: bool = False
    weights: str | None = None
    cfg: dict[str, Any] = field(factory=dict)
    task: str = "classification"
    preset: str | None = None
    freeze: tuple[str, ...] = ()
    freeze_trunk: bool = added_field(version=2, default=False)
    freeze_norms: bool = added_field(version=2, default=False)
    restore_norms: bool | None = added_field(version=2, default=None)
    measure_norms: bool = added_field(version=2, default=False)

    epochs: int = field(default=6, validator=within(1))
    min_steps: int = field(default=0, validator=within(0))
    max_steps: int | None = field(default=None, validator=within(1))
    target_accuracy: float | None = field(default=None, validator=within(0, 1))
    metric: str | None = added_field(version=2, default=None)
    patience: int | None = added_field(version=2, default=None, validator=within(1))
    validate_every: int = field(default=1, validator=within(1))
    batch_size: int = field(default=32, validator=within(1))
    accumulate: int = field(default=1, validator=within(1))
    seed: int = field(default=0, validator=within(0, 2**32 - 1))
    mode: Literal["graph", "eager"] = "graph"
    precision: Literal["float32", "bfloat16", "float64", "auto"] = "float32"
    checkpoint_minutes: float = field(default=5.0, validator=within(0))
    tensorboard: bool = added_field(version=2, default=False)
    objects: dict[str, str] | None = added_field(version=2, default=None)

    data: DataSettings
    augmentation: Augmentation
    optimizer: OptimizerSettings
    schedule: ScheduleSettings
    task_settings: Any  # of the task's SETTINGS class

    @property
    def task_class(self) -> type[Task]:
        return tasks.named(self.task)

    def examples_a_step(self, workers: int) -> int:
        return self.batch_size * self.accumulate * workers

    def flat(self) -> dict[str, Any]:
        """As plain data, under the keys that users write."""
        fields: dict[str, Any] = schema.unstructure(self)
        fields["version"] = lowest_version(self)
        parts = [fields.pop(name) for name in (*_SHARED_PARTS, _TASK_PART)]
        for part in parts:
            fields |= part
        return fields | {key: value for key, value in _LISTED_FOR_EVERY_TASK.items() if key not in fields}

    def as_yaml(self) -> str:
        return yaml.safe_dump(with_lists(self.flat()), sort_keys=False, allow_unicode=True, default_flow_style=None)


def recipe_keys() -> list[str]:
    """Every key that a flat recipe may have, for any task."""
    own = [key for key in fields_dict(Recipe) if key not in (*_SHARED_PARTS, _TASK_PART)]
    parts = [*_SHARED_PARTS.values(), *(task.SETTINGS for task in tasks.TASKS)]
    return list(dict.fromkeys([*own, *(key for part in parts for key in fields_dict(part))]))


def from_flat(fields: Mapping[str, Any]) -> Recipe:
    """Raises ZooError, naming the field at fault."""
    rest = dict(fields)
    task = tasks.named(rest.get("task", fields_dict(Recipe)["task"].default))
    parts: dict[str, object] = {}
    for name, cls in (_SHARED_PARTS | {_TASK_PART: task.SETTINGS}).items():
        routed = {key: rest.pop(key) for key in fields_dict(cls) if key in rest}
        parts[name] = schema.structure(routed, cls, "the recipe")
    of_other_tasks = [key for key in rest if key in recipe_keys() and key not in fields_dict(Recipe)]
    for key in of_other_tasks:
        value = rest.pop(key)
        if key not in _LISTED_FOR_EVERY_TASK or value != _LISTED_FOR_EVERY_TASK[key]:
            raise ZooError(f"the recipe is for {task.NAME}, where {key} does nothing. Leave it out.")
    return schema.structure(rest | parts, Recipe, "the recipe")


def with_lists(value: Any) -> Any:
    """Plain data as YAML and JSON give it back: with lists for its tuples."""
    if isinstance(value, dict):
        return {key: with_lists(item) for key, item in value.items()}
    return [with_lists(item) for item in value] if isinstance(value, list | tuple) else value
