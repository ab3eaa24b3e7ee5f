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
    """docs/training.md explains each field. The usual defaults are those for fine-tuning a classifier."""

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
    restore_norms: bool | None = added_field(version=2, default=None)  # None for a model that needs none
    measure_norms: bool = added_field(version=2, default=False)

    epochs: int = field(default=6, validator=within(1))
    min_steps: int = field(default=0, validator=within(0))
    max_steps: int | None = field(default=None, validator=within(1))
    target_accuracy: float | None = field(default=None, validator=within(0, 1))
    metric: str | None = added_field(version=2, default=None)  # None for the task's own
    patience: int | None = added_field(version=2, default=None, validator=within(1))
    validate_every: int = field(default=1, validator=within(1))
    batch_size: int = field(default=32, validator=within(1))
    accumulate: int = field(default=1, validator=within(1))
    seed: int = field(default=0, validator=within(0, 2**32 - 1))
    mode: Literal["graph", "eager"] = "graph"
    precision: Literal["float32", "bfloat16", "float64", "auto"] = "float32"
    checkpoint_minutes: float = field(default=5.0, validator=within(0))
    tensorboard: bool = added_field(version=2, default=False)
    objects: dict[str, str] | None = added_field(version=2, default=None)  # the names of the user's, by argument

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
