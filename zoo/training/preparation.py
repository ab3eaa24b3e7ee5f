"""From a recipe to the data and the first state of a run, or back to those of a stopped one. No framework is needed."""

import logging
from typing import Any

import numpy as np
from attrs import evolve, frozen

from zoo.base import schema
from zoo.base.arrays import Weights, in_float32
from zoo.base.errors import ZooError, abridge
from zoo.base.tensor_ops import NamedVariable
from zoo.data.dataset import Dataset, find_unreadable, hold_out
from zoo.data.splits import WHOLE
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.loading import reference as references
from zoo.loading import resolve as assembly
from zoo.loading.starting import starting
from zoo.optimization.decay import check_patterns, decay_rates, matches
from zoo.tasks import lookup as tasks
from zoo.tasks.protocol import Selection
from zoo.training.batches import input_sizes
from zoo.training.recipe import IGNORE_THRESHOLD, Recipe
from zoo.training.state import Progress, State

log = logging.getLogger(__name__)

# These do not change the steps that were already taken.
_FREE_ON_RESUME = {"data", "epochs", "max_steps", "target_accuracy", "mode", "precision",
                   "checkpoint_minutes", "validate_every", "max_bad_records"}  # fmt: skip
_FEWEST_TO_SPLIT = 20


@frozen(eq=False)
class Plan:
    """The targets of both data sets are the model's indices."""

    state: State
    train: Dataset
    val: Dataset | None


def start(recipe: Recipe, workers: int) -> Plan:
    splits = _splits(recipe)
    spec, weights = _model(recipe, splits["train"])
    decay_by_tensor(recipe, spec)  # which checks the patterns
    faults = {name: find_unreadable(dataset) for name, dataset in splits.items()}
    for fault in (messages := [fault for found in faults.values() for fault in found.values()]):
        log.warning("%s", fault)
    if messages and not recipe.skip_bad_images:
        raise ZooError(
            f"{len(messages)} images of {recipe.data} cannot be read, the first being: {messages[0]} "
            "To train without them, give --set skip_bad_images=true."
        )
    skipped = {name: tuple(found) for name, found in faults.items()}
    train, val = _datasets(recipe, splits, skipped, spec)
    recipe = _sized(recipe, train, val, workers)
    progress = Progress(recipe, _fingerprint(train, val), recipe.batch_size * recipe.accumulate * workers, skipped)
    return Plan(State(spec, progress, weights), train, val)


def resume(state: State, stated: dict[str, Any], workers: int) -> Plan:
    progress, before = state.progress, schema.unstructure(state.progress.recipe)
    cfg = before["cfg"] | stated.get("cfg", {})
    if stated.get("min_steps"):
        log.warning("min_steps counts only at the start of a run. To train for longer, give --epochs.")
    stated = stated | {"min_steps": 0}
    recipe = schema.structure(before | stated | {"cfg": cfg}, Recipe, "the recipe")
    train, val = _datasets(recipe, _splits(recipe), progress.skipped, state.spec)
    if _fingerprint(train, val) != progress.data:
        raise ZooError(f"{recipe.data} is not the data that this run began on. Restore it, or start a new run.")
    recipe = _sized(recipe, train, val, workers)
    for key, value in schema.unstructure(recipe).items():
        if value != before[key] and key not in (*_FREE_ON_RESUME, "batch_size", "accumulate"):
            raise ZooError(f"this run has {key} {before[key]!r}, and cannot go on with {value!r}. Leave that out.")
    if (examples := recipe.batch_size * recipe.accumulate * workers) != progress.examples_a_step:
        raise ZooError(
            f"this run takes {progress.examples_a_step} examples a step, and batch_size x accumulate x workers is now "
            f"{examples}. Keep that product."
        )
    if len(train) // examples * recipe.epochs < progress.step:
        raise ZooError(f"this run is past epoch {recipe.epochs} already. epochs is the total, so give a larger one.")
    progress.recipe = recipe
    return Plan(state, train, val)


def frozen_layers(recipe: Recipe, spec: ModelSpec) -> set[str]:
    layers = list(spec.graph.layers)
    check_patterns(list(recipe.freeze), layers, "freeze")
    frozen = {name for name in layers if any(matches(name, pattern) for pattern in recipe.freeze)}
    if len(frozen) == len(layers):
        raise ZooError("freeze covers every layer, so nothing would learn. Leave the head out of it.")
    return frozen


def decay_by_tensor(recipe: Recipe, spec: ModelSpec) -> dict[str, float]:
    """The tensors that learn, each with its weight decay."""
    frozen = frozen_layers(recipe, spec)
    named = [
        NamedVariable(
            spec.graph.tensor(layer, role), None, param.trainable and layer not in frozen, len(param.shape) in (2, 4)
        )
        for layer, params in spec.graph.layers.items()
        for role, param in params.items()
    ]
    rates = decay_rates(recipe.weight_decay, named)
    return {each.name: rate for each, rate in zip(named, rates, strict=True) if each.trainable}


def _splits(recipe: Recipe) -> dict[str, Dataset]:
    splits = recipe.task_module.open_splits(recipe.data, recipe.max_bad_records)
    if (train := splits.get("train") or splits.get(WHOLE)) is None:
        raise ZooError(
            f"{recipe.data} has no training split, only {abridge(splits)}. Add one, or name a split's file or folder."
        )
    if not train.classes:
        raise ZooError(f"the training images of {train.origin} have no labels. Add some.")
    return {"train": train} | ({"val": splits["val"]} if "val" in splits else {})


def _model(recipe: Recipe, train: Dataset) -> tuple[ModelSpec, Weights]:
    count = len(train.classes)
    if recipe.cfg.get("num_classes", count) != count:
        raise ZooError(f"num_classes is {recipe.cfg['num_classes']}, but {train.origin} has {count}. Leave it out.")
    options = recipe.cfg | {"num_classes": count}
    if not references.is_file(recipe.model):
        found = starting(recipe.model, recipe.weights, recipe.pretrained, options, recipe.seed)
    elif recipe.weights:
        raise ZooError(f"{recipe.model} holds its weights already. Leave out weights, or give a model's name.")
    else:
        found = assembly.opened(recipe.model, options, recipe.seed)
    spec, weights = recipe.task_module.adapted(found.spec, in_float32(found.weights), train, recipe.seed)
    changed = {
        "label_smoothing": recipe.label_smoothing != 0,
        "ignore_threshold": recipe.ignore_threshold != IGNORE_THRESHOLD,
    }
    tasks.check_options(spec, changed)
    # Each checks its own settings, before anything is written.
    input_sizes(recipe, spec)
    recipe.task_module.objective(BuiltSpec(spec, "NHWC"), recipe.label_smoothing, recipe.ignore_threshold)
    return spec, weights


def _datasets(
    recipe: Recipe, splits: dict[str, Dataset], skipped: dict[str, tuple[int, ...]], spec: ModelSpec
) -> tuple[Dataset, Dataset | None]:
    task = recipe.task_module
    ready = {
        name: task.aligned(dataset, spec).subset(~np.isin(np.arange(len(dataset)), skipped.get(name, ())))
        for name, dataset in splits.items()
    }
    train, val = ready["train"], ready.get("val")
    if val is None and recipe.val_fraction and len(train) < _FEWEST_TO_SPLIT:
        log.warning("%d images are too few to hold some out, so there is no validation.", len(train))
    elif val is None and recipe.val_fraction:
        train, val = hold_out(
            train, recipe.val_fraction, np.array([each if each.dtype.kind == "i" else 0 for each in train.targets()])
        )
    if val:
        task.scorer(spec, val, Selection())  # which checks that it can be scored
    return train, val or None


def _fingerprint(train: Dataset, val: Dataset | None) -> int:
    return train.fingerprint() << 32 | (val.fingerprint() if val else 0)


def _sized(recipe: Recipe, train: Dataset, val: Dataset | None, workers: int) -> Recipe:
    """The recipe with what depends on the data settled, and checked."""
    if recipe.target_accuracy is not None and val is None:
        raise ZooError("target_accuracy needs validation data. Give a val split, or a val_fraction above 0.")
    examples = len(train)
    most = examples // (recipe.accumulate * workers)
    if not most:
        raise ZooError(f"{recipe.data} has {examples} training images, too few for one step. Add some.")
    if most < recipe.batch_size:
        log.warning("there are only %d training images, so batch_size is %d.", examples, most)
        recipe = evolve(recipe, batch_size=most)
    an_epoch = most // recipe.batch_size
    if an_epoch * recipe.epochs < recipe.min_steps:  # with no more validations than there would have been
        epochs = -(-recipe.min_steps // an_epoch)
        recipe = evolve(recipe, epochs=epochs, validate_every=recipe.validate_every * -(-epochs // recipe.epochs))
    recipe, steps = evolve(recipe, min_steps=0), an_epoch * recipe.epochs
    if recipe.warmup_steps is None:
        recipe = evolve(recipe, warmup_steps=min(steps // 10, 1000))
    recipe.curve(steps)
    return recipe
