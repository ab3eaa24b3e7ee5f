"""The page of the recipe's fields and presets, from the classes that declare them."""

from collections.abc import Iterator
from typing import Literal, get_args, get_origin

import attrs
from docstring_parser import google

from scripts.reference.markdown import format_prose, format_table, format_value
from zoo.data.augmentation import Augmentation
from zoo.tasks.lookup import TASKS
from zoo.training.recipe import Recipe
from zoo.training.settings import DataSettings, OptimizerSettings, ScheduleSettings

_INTRODUCTION = """\
A recipe holds all that decides a [training run](../topics/training.md#recipes). Give a field in a YAML file, as
`--set FIELD=VALUE` to `zoo train`, or as a keyword of `zoo.train`. Most runs start from a [preset](#presets), which
changes some of these defaults. A run's `recipe.yaml` has the values that it took."""
PARTS = {
    "The run": Recipe,
    "Data": DataSettings,
    "Augmentation": Augmentation,
    "Optimizer": OptimizerSettings,
    "Schedule": ScheduleSettings,
} | {f"Task: {task.NAME}": task.SETTINGS for task in TASKS if attrs.fields(task.SETTINGS)}


def list_blocks() -> Iterator[str]:
    yield "# Recipe fields"
    yield _INTRODUCTION
    for heading, part in PARTS.items():
        yield f"## {heading}"
        fields = attrs.fields_dict(part)
        rows = [_format_field(fields[name], meaning) for name, meaning in explain_fields(part).items()]
        yield format_table(("Field", "Default", "Meaning"), rows)
    yield "## Presets"
    yield "Each lists the fields that it changes. `--set preset=NAME` chooses one, and your own fields override it."
    yield format_table(("Preset", "Tasks", "Fields"), _list_presets())


def explain_fields(part: type) -> dict[str, str]:
    return {entry.arg_name: entry.description or "" for entry in google.parse(part.__doc__ or "").params}


def _format_field(field: "attrs.Attribute[object]", meaning: str) -> tuple[str, str, str]:
    has_default = field.default is not attrs.NOTHING and not isinstance(field.default, attrs.Factory)
    default = f"`{format_value(field.default)}`" if has_default and field.default is not None else ""
    if get_origin(field.type) is Literal:
        meaning = f"One of {', '.join(f'`{choice}`' for choice in get_args(field.type))}. {meaning}"
    return f"`{field.name}`", default, format_prose(meaning)


def _list_presets() -> Iterator[tuple[str, str, str]]:
    tasks_by_preset: dict[tuple[str, str], list[str]] = {}
    for task in TASKS:
        for name, fields in task.presets().items():
            listed = ", ".join(f"`{key}: {format_value(value)}`" for key, value in fields.items())
            tasks_by_preset.setdefault((name, listed), []).append(task.NAME)
    for (name, listed), tasks in tasks_by_preset.items():
        yield f"`{name}`", ", ".join(tasks), listed or "The defaults above"
