"""Completing a recipe. This is the one place that says where a default comes from.

A field takes the last of these that sets it:

1. its usual default, beside its declaration;
2. a preset of the task: the one that the user names, or else the model's family, or else the task;
3. what follows from the user's other fields, such as another optimizer's own rate;
4. the user's value.
"""

import logging
from typing import Any

from attrs import evolve, fields_dict

from zoo import registry
from zoo.base.errors import ZooError, nearest, unknown
from zoo.base.schema import structure
from zoo.data.augmentation.builtin import AFTER_TRANSFORM
from zoo.data.augmentation.targets import geometry_of
from zoo.data.options import ReadOptions
from zoo.graph.adapt import Variation
from zoo.graph.normalizing import needs_norms
from zoo.graph.spec import ModelSpec
from zoo.loading.reference import Named, Ref
from zoo.tasks import lookup as tasks
from zoo.tasks.task import Start, Task
from zoo.training.origin import Origin
from zoo.training.recipe import NEWEST_VERSION, Recipe, from_flat, recipe_keys
from zoo.training.settings import OptimizerSettings
from zoo.training.user_objects import NO_OBJECTS, UserObjects

log = logging.getLogger(__name__)

# The rate and decay of one optimizer would ruin a run with another.
_BY_OPTIMIZER: dict[str, dict[str, Any]] = {
    "sgd": {"learning_rate": 0.01, "weight_decay": 1e-4},
    "adam": {"learning_rate": 1e-3, "weight_decay": 0.0, "nesterov": False},
    "adamw": {"learning_rate": 1e-3, "weight_decay": 0.01, "nesterov": False, "decay": None},
}
# The names that other trainers have for our fields, and that are too unlike for a suggestion.
_ELSEWHERE = {"lr": "learning_rate", "wd": "weight_decay", "monitor": "metric", "early_stopping": "patience"}
_SMALLEST_BATCH_FOR_NORMS = 8
_GENTLER = 10


def complete_recipe(
    user_fields: dict[str, Any], origin: Origin | None = None, objects: UserObjects = NO_OBJECTS
) -> Recipe:
    """The recipe, with the defaults that suit its model and its data. `origin` keeps that model for the run."""
    for key, flag in (("model", "a model or a recipe"), ("data", "--data")):
        if user_fields.get(key) is None and key not in objects.names:
            misspelt = nearest(key, user_fields.get("cfg", {}))  # a key that no recipe has is taken for the model's
            remedy = f"Correct its key {misspelt[0]!r}, or give" if misspelt else "Give"
            raise ZooError(f"the recipe has no {key}. {remedy} {flag}.")
    origin = origin or Origin(user_fields["model"])
    model = origin.model
    cfg = user_fields.get("cfg", {})
    _check_cfg_keys(model, cfg)
    spec = origin.describe(cfg)
    reading = structure({"reader": user_fields.get("reader")}, ReadOptions, "the recipe")
    task = tasks.for_training(spec, objects.data or user_fields["data"], user_fields.get("task"), reading)
    start = _start_of(model, user_fields)
    preset = _pick_preset(user_fields, task, spec, start)
    preset_fields = task.presets()[preset]
    fields = (
        {"version": NEWEST_VERSION}
        | preset_fields
        | _implied_fields(user_fields, preset_fields, start, task)
        | user_fields
    )
    if task.serves(spec) and (ignore := task(spec).read_options(reading).ignore) is not None:
        fields.setdefault("ignore", ignore)
    recipe = from_flat(
        fields | {"model": origin.name, "task": task.NAME, "preset": preset, "objects": objects.names or None}
    )
    _check_fields_apply(recipe, preset_fields, objects)
    if objects.transform is not None:  # which takes its own windows
        recipe = evolve(recipe, augmentation=evolve(recipe.augmentation, window=None))
    is_augmented = objects.transform is not None or not recipe.augmentation.is_idle
    if preset_fields.get("freeze_trunk") and is_augmented and "min_steps" not in user_fields:
        recipe = evolve(recipe, min_steps=0)  # the preset's are for steps that need not run the trunk
    recipe.augmentation.check_targets(geometry_of(task.DATA, spec.num_classes))
    if start == "from_scratch":
        log.info("%s starts from random weights. To fine-tune published ones, give --pretrained.", origin.name)
    if not (needs_norms(spec.graph) and origin.is_foreign(spec)):
        return recipe
    return _for_folded_model(recipe, user_fields)


def _check_fields_apply(recipe: Recipe, preset: dict[str, Any], objects: UserObjects) -> None:
    """Refuse a field that asks for something of the part that a user's object replaces."""
    replaced: list[tuple[str, Any]] = []
    if objects.transform is not None:
        replaced.append(("transform", recipe.augmentation))
        if recipe.data.reduce_jpegs:
            raise ZooError(
                "reduce_jpegs would change the pixels that your transform counts its sizes in. Leave it out."
            )
    if objects.loss is not None:
        replaced.append(("loss", recipe.task_settings))
    for argument, part in replaced:
        for key, declared in fields_dict(type(part)).items():
            value = getattr(part, key)
            is_idle = not value or value in ("none", preset.get(key, declared.default))
            if not is_idle and key not in AFTER_TRANSFORM:
                raise ZooError(f"your {argument} takes the place of ours, so {key} would do nothing. Leave it out.")


def _for_folded_model(recipe: Recipe, user_fields: dict[str, Any]) -> Recipe:
    """It gets its batch norms back. Without them, all but its head needs a lower rate."""
    if recipe.restore_norms is None:
        recipe = evolve(recipe, restore_norms=recipe.batch_size >= _SMALLEST_BATCH_FOR_NORMS)
    if recipe.restore_norms or user_fields.keys() & {"learning_rate", "values", "preset"}:
        return recipe
    schedule = evolve(recipe.schedule, learning_rate=recipe.schedule.highest_rate / _GENTLER)
    head_rate = recipe.optimizer.head_rate * (1 if "head_rate" in user_fields else _GENTLER)
    return evolve(recipe, schedule=schedule, optimizer=evolve(recipe.optimizer, head_rate=head_rate))


def _check_cfg_keys(model: Ref, cfg: dict[str, Any]) -> None:
    """A key that is not the recipe's was taken for the model's, so a misspelt one may have meant either."""
    if isinstance(model, Named) and not model.entry.module:
        return  # only a user's function knows what it takes
    known = [*recipe_keys(), *fields_dict(Variation), "preprocessing", "labels"]
    remedy = " For a field of the model, give the model's name, and the file as weights."
    if isinstance(model, Named):
        known += model.entry.cfg_fields()
        remedy = ""
    else:
        known.append("outputs")
    for key in cfg:
        if key in _ELSEWHERE and key not in known:
            raise ZooError(f"the recipe: unknown field {key!r}. Here it is called {_ELSEWHERE[key]}.")
        if key not in known:
            raise ZooError(f"the recipe: {unknown('field', key, known)}{remedy}")


def _start_of(model: Ref, user_fields: dict[str, Any]) -> Start:
    is_plain_name = isinstance(model, Named) and model.tag is None
    if is_plain_name and not user_fields.get("pretrained") and not user_fields.get("weights"):
        return "from_scratch"
    return "from_weights"


def _pick_preset(user_fields: dict[str, Any], task: type[Task], spec: ModelSpec, start: Start) -> str:
    presets, wanted = task.presets(), user_fields.get("preset")
    if wanted is not None:
        if str(wanted) not in presets:
            raise unknown(f"preset for {task.NAME}", wanted, presets)
        return str(wanted)
    # A saved file keeps its model's name, and so its family's presets.
    of_family = registry.find(spec.name).presets if registry.own_name(spec.name) else {}
    name = of_family.get(start)
    if start == "from_weights" and not user_fields.get("freeze_trunk", "freeze" not in user_fields):
        name = of_family.get("unfrozen", name)
    return name if name in presets else task.usual_preset(spec, start)


def _implied_fields(
    user_fields: dict[str, Any], preset: dict[str, Any], start: Start, task: type[Task]
) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    # A mask labels every part of its picture. For any other target, the user's crop is meant of the whole.
    shapes_own_crop = not task.DATA.has_masks and user_fields.keys() & {"min_area", "scales"}
    if shapes_own_crop or user_fields.get("crop", "resized") != "resized":
        implied["window"] = None
    if "epochs" in user_fields:
        implied["min_steps"] = 0
    if isinstance(user_fields.get("learning_rate"), dict):
        implied |= {"head_rate": 1, "backbone_rate": 1}
    if user_fields.get("schedule", "piecewise") != "piecewise":
        implied["boundaries"] = []
    if user_fields.get("boundaries"):
        implied["schedule"] = "piecewise"
    usual_optimizer = preset.get("optimizer", OptimizerSettings().optimizer)
    optimizer = str(user_fields.get("optimizer", usual_optimizer))
    if optimizer != usual_optimizer and optimizer in _BY_OPTIMIZER:
        implied |= _BY_OPTIMIZER[optimizer]
        if start == "from_weights" and "learning_rate" in preset:  # a gentle preset stays as gentle
            gentleness = preset["learning_rate"] / _BY_OPTIMIZER[usual_optimizer]["learning_rate"]
            implied["learning_rate"] *= min(1, gentleness)
    return implied
