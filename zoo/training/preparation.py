"""From a recipe to the data and the first state of a run, or back to those of a stopped one. No framework is needed."""

import logging
import math
import os
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Weights, in_float32
from zoo.base.errors import ZooError, abridge
from zoo.data.dataset import Dataset, find_unreadable, hold_out
from zoo.data.given import Data, is_path
from zoo.data.reduction import Reducer
from zoo.data.split_names import WHOLE
from zoo.graph import ops
from zoo.graph.spec import ModelSpec
from zoo.loading.defaults import for_training
from zoo.tasks.task import Task
from zoo.training.goal import Goal, make_goal
from zoo.training.one_size import with_one_size, with_pictures_shape
from zoo.training.origin import Origin
from zoo.training.recipe import Recipe, from_flat
from zoo.training.state import Progress, State
from zoo.training.trained_tensors import TrainedTensors, select_tensors
from zoo.training.user_objects import NO_OBJECTS, UserObjects, check_given_again, check_none_added

log = logging.getLogger(__name__)

# These do not change the steps that were already taken.
_FREE_ON_RESUME = (
    "data", "epochs", "max_steps", "target_accuracy", "mode", "precision", "checkpoint_minutes", "validate_every",
    "max_bad_records", "reader", "boxes", "version", "patience", "tensorboard", "objects",
)  # fmt: skip
_BATCH_FIELDS = ("batch_size", "accumulate")  # which may change, if a step keeps its examples
_IF_MISREAD = (
    "If the data is unchanged, an earlier twinzoo misread it, and the reading was corrected; `zoo data` shows it. "
    "To go on from the run's weights, start a new run: zoo train RUN/last.safetensors --data DATA --out NEW_RUN"
)
_GIVE_THE_SAME = "Give the same examples with the same targets, in the same order."
_FEWEST_TO_HOLD_OUT = 20
_MOST_WARMUP_STEPS = 1000

Skipped = dict[str, tuple[int, ...]]  # the unreadable examples of each split


@frozen(eq=False)
class Plan:
    """A run that is ready to go. Both data sets are aligned with the model."""

    state: State
    task: Task
    tensors: TrainedTensors
    sizes: list[tuple[int, int]]  # of the input, among which each step draws
    train: Dataset
    val: Dataset | None
    task_settings: Any  # fitted to the training data
    goal: Goal
    objects: UserObjects


def start(recipe: Recipe, workers: int, origin: Origin | None = None, objects: UserObjects = NO_OBJECTS) -> Plan:
    data = _data_of(recipe, objects)
    splits = _open_splits(recipe, data)
    spec, weights = _starting_model(recipe, origin or Origin(recipe.model), splits["train"])
    # What needs only the model comes before the pass over the pictures, so that a mistake in it shows soon.
    task = recipe.task_class(spec)
    tensors = select_tensors(recipe, spec.graph)
    sizes = recipe.augmentation.input_sizes(spec)
    goal = make_goal(recipe, task)
    recipe = _decide_reduction(recipe, spec, splits, objects)
    splits = _with_reduction(recipe, spec, splits)
    skipped = _find_skipped(recipe, data, splits)
    train, val = _datasets(recipe, task, splits, skipped)
    recipe = _fit_to_data(recipe, train, val, workers)
    _warn_of_lone_values(recipe, spec, tensors)
    progress = Progress(recipe, _fingerprint(train, val), recipe.examples_a_step(workers), skipped)
    task_settings = task.fit_settings(recipe.task_settings, train)
    return Plan(State(spec, progress, weights), task, tensors, sizes, train, val, task_settings, goal, objects)


def resume(state: State, user_fields: dict[str, Any], workers: int, objects: UserObjects = NO_OBJECTS) -> Plan:
    progress, spec = state.progress, state.spec
    before = progress.recipe.flat()
    check_given_again(progress.recipe.objects, objects, user_fields)
    check_none_added(progress.recipe.objects, objects)
    if not isinstance(user_fields.get("model", ""), str):
        user_fields = user_fields | {"model": Origin(user_fields["model"]).name}
    if user_fields.get("min_steps"):
        log.warning("min_steps counts only at the start of a run. To train for longer, give --epochs.")
    cfg = before["cfg"] | user_fields.get("cfg", {})
    recipe = from_flat(before | user_fields | {"min_steps": 0, "cfg": cfg, "objects": objects.names or None})
    _check_unchanged({"task": before["task"]}, {"task": recipe.task})
    task = recipe.task_class(spec)
    train, val = reopen_datasets(recipe, _data_of(recipe, objects), task, progress)
    recipe = _fit_to_data(recipe, train, val, workers)
    _check_unchanged(before, recipe.flat())
    examples = recipe.examples_a_step(workers)
    if examples != progress.examples_a_step:
        raise ZooError(
            f"this run takes {progress.examples_a_step} examples a step, and batch_size x accumulate x workers is now "
            f"{examples}. Keep that product."
        )
    if len(train) // examples * recipe.epochs < progress.step:
        raise ZooError(f"this run is past epoch {recipe.epochs} already. epochs is the total, so give a larger one.")
    progress.recipe = recipe
    tensors = select_tensors(recipe, spec.graph, progress.added_layers)
    sizes = recipe.augmentation.input_sizes(spec)
    task_settings = task.fit_settings(recipe.task_settings, train)
    return Plan(state, task, tensors, sizes, train, val, task_settings, make_goal(recipe, task), objects)


def _warn_of_lone_values(recipe: Recipe, spec: ModelSpec, tensors: TrainedTensors) -> None:
    graph = spec.graph
    norms = [node.name for node in graph.nodes if isinstance(node.op, ops.BatchNorm)]
    lone = [name for name in norms if graph.types[name].is_one_place and name not in tensors.frozen_layers]
    if recipe.batch_size == 1 and lone:
        log.warning(
            "with a batch_size of 1, the batch norm %s sees one number for each channel, and its statistics will be "
            "useless. Raise batch_size, or give --set freeze_norms=true.",
            lone[0],
        )


def _data_of(recipe: Recipe, objects: UserObjects) -> Data:
    data = objects.data or recipe.data.data
    if data is None:
        raise ZooError("the recipe has no data. Give --data.")
    return data


def reopen_datasets(recipe: Recipe, data: Data, task: Task, progress: Progress) -> tuple[Dataset, Dataset | None]:
    """A checkpoint does not say which release read its data, so a difference has two possible causes."""
    try:
        splits = _with_reduction(recipe, task.spec, _open_splits(recipe, data))
        train, val = _datasets(recipe, task, splits, progress.skipped)
    except ZooError as error:
        if not (is_path(data) and os.path.exists(data)):
            raise
        raise ZooError(f"{error} {_IF_MISREAD}") from None
    if _fingerprint(train, val) != progress.data:
        remedy = f"If its files changed, restore them. {_IF_MISREAD}" if is_path(data) else _GIVE_THE_SAME
        raise ZooError(f"{data} is not the data that this run began on. {remedy}")
    return train, val


def _check_unchanged(before: dict[str, Any], now: dict[str, Any]) -> None:
    for key in now | before:
        value = now.get(key)
        if value != before.get(key) and key not in (*_FREE_ON_RESUME, *_BATCH_FIELDS):
            raise ZooError(f"this run has {key} {before.get(key)!r}, and cannot go on with {value!r}. Leave that out.")


def _open_splits(recipe: Recipe, data: Data) -> dict[str, Dataset]:
    splits = recipe.task_class.open_splits(data, recipe.data.read_options)
    train = splits.get("train") or splits.get(WHOLE)
    if train is None:
        raise ZooError(
            f"{data} has no training split, only {abridge(splits)}. Add one, or name a split's file or folder."
        )
    splits.announce(name for name in ("train", WHOLE, "val") if name in splits)
    if not train.classes:
        raise ZooError(f"the training images of {train.origin} have no labels. Add some.")
    return {"train": train, "val": splits["val"]} if "val" in splits else {"train": train}


def _starting_model(recipe: Recipe, origin: Origin, train: Dataset) -> tuple[ModelSpec, Weights]:
    count = len(train.classes)
    stated = recipe.cfg.get("num_classes", count)
    loaded = origin.load(recipe, stated) if stated in (count, 1) else None  # one output may stand for two classes
    if loaded is None or (stated != count and loaded.spec.num_classes != count):
        raise ZooError(f"num_classes is {stated}, but {train.origin} has {count}. Leave it out.")
    spec = for_training(loaded.spec)
    is_size_given = "input_size" in recipe.cfg
    if recipe.task_class.SIZE_FOLLOWS_DATA and not is_size_given and origin.has_usual_size(recipe):
        spec = with_pictures_shape(spec, train)
    spec = with_one_size(spec, train, is_size_given)
    return recipe.task_class.prepare_model(spec, in_float32(loaded.weights), train, recipe.seed)


def _decide_reduction(recipe: Recipe, spec: ModelSpec, splits: dict[str, Dataset], objects: UserObjects) -> Recipe:
    """It is stored only where it does something. A recipe of version 1 repeats a run that decoded in full."""
    if recipe.data.reduce_jpegs is not None or recipe.version == 1 or objects.transform is not None:
        return recipe
    if not _make_reducer(recipe, spec).finds_large([path for path in splits["train"].paths() if path]):
        return recipe
    log.info("large JPEG files are decoded at a reduced size. For their full size, give --set reduce_jpegs=false.")
    return evolve(recipe, data=evolve(recipe.data, reduce_jpegs=True))


def _make_reducer(recipe: Recipe, spec: ModelSpec) -> Reducer:
    return Reducer(partial(recipe.augmentation.needed_scale, spec, recipe.augmentation.input_sizes(spec)))


def _with_reduction(recipe: Recipe, spec: ModelSpec, splits: dict[str, Dataset]) -> dict[str, Dataset]:
    if not recipe.data.reduce_jpegs:
        return splits
    reducer = _make_reducer(recipe, spec)
    return {name: evolve(dataset, reducer=reducer) for name, dataset in splits.items()}


def _find_skipped(recipe: Recipe, data: Data, splits: dict[str, Dataset]) -> Skipped:
    unreadable = {name: find_unreadable(dataset) for name, dataset in splits.items()}
    messages = [message for by_example in unreadable.values() for message in by_example.values()]
    for message in messages:
        log.warning("%s", message)
    if messages and not recipe.data.skip_bad_images:
        raise ZooError(
            f"{len(messages)} images of {data} cannot be read, the first being: {messages[0]} "
            "To train without them, give --set skip_bad_images=true."
        )
    return {name: tuple(by_example) for name, by_example in unreadable.items()}


def _datasets(
    recipe: Recipe, task: Task, splits: dict[str, Dataset], skipped: Skipped
) -> tuple[Dataset, Dataset | None]:
    def ready(name: str) -> Dataset:
        is_skipped = np.isin(np.arange(len(splits[name])), skipped.get(name, ()))
        return task.align(splits[name]).subset(~is_skipped)

    train = ready("train")
    val = ready("val") if "val" in splits else None
    if val is None and recipe.data.val_fraction:
        if len(train) < _FEWEST_TO_HOLD_OUT:
            log.warning("%d images are too few to hold some out, so there is no validation.", len(train))
        else:
            train, val = hold_out(train, recipe.data.val_fraction, task.strata(train))
    if not val:
        return train, None
    task.check_scorable(val)
    if task.DATA.has_masks:  # they are scored at their picture's own size
        val = evolve(val, reducer=None)
    return train, val


def _fingerprint(train: Dataset, val: Dataset | None) -> int:
    return train.fingerprint() << 32 | (val.fingerprint() if val else 0)


def _fit_to_data(recipe: Recipe, train: Dataset, val: Dataset | None, workers: int) -> Recipe:
    """The recipe with what depends on the data settled, and checked."""
    for key in ("target_accuracy", "patience", "metric"):
        if getattr(recipe, key) is not None and val is None:
            raise ZooError(
                f"{key} needs validation data. Give a val split, or a val_fraction above 0 and at least "
                f"{_FEWEST_TO_HOLD_OUT} images."
            )
    largest_batch = len(train) // (recipe.accumulate * workers)
    if not largest_batch:
        raise ZooError(f"{train.origin} has {len(train)} training images, too few for one step. Add some.")
    if largest_batch < recipe.batch_size:
        log.warning("there are only %d training images, so batch_size is %d.", len(train), largest_batch)
        recipe = evolve(recipe, batch_size=largest_batch)
    steps_an_epoch = largest_batch // recipe.batch_size
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps_an_epoch))
    # A run that min_steps makes longer validates no more often than it would have.
    validate_every = recipe.validate_every * math.ceil(epochs / recipe.epochs)
    steps = steps_an_epoch * epochs
    schedule = recipe.schedule
    if schedule.warmup_steps is None:
        schedule = evolve(schedule, warmup_steps=min(steps // 10, _MOST_WARMUP_STEPS))
    schedule.check_for(steps)
    return evolve(recipe, epochs=epochs, validate_every=validate_every, min_steps=0, schedule=schedule)
