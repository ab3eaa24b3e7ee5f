"""From a recipe to the data and the first state of a run, or back to those of a stopped one. No framework is needed."""

import logging
from typing import Any

import numpy as np
from attrs import evolve, frozen

from zoo import assembly, schema, sources
from zoo.data import labels
from zoo.data.dataset import WHOLE, Dataset, split_off, unreadable
from zoo.data.splits import open_splits
from zoo.errors import ZooError, abridge
from zoo.graph import ops
from zoo.graph.arrays import Weights
from zoo.graph.initializers import initial_weights
from zoo.namespace import Named
from zoo.optimization.decay import check_patterns, decay_rates, matches
from zoo.spec import Classification, ModelSpec
from zoo.training.recipe import Recipe
from zoo.training.state import Progress, State

log = logging.getLogger(__name__)

# These do not change the steps that were already taken.
_FREE_ON_RESUME = {"data", "epochs", "max_steps", "target_accuracy", "mode", "precision", "checkpoint_minutes"}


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
    faults = {name: unreadable(dataset) for name, dataset in splits.items()}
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
        Named(name, None, param.trainable and name.rpartition(".")[0] not in frozen, len(param.shape) > 1)
        for name, param in spec.graph.params.items()
    ]
    rates = decay_rates(recipe.weight_decay, named)
    return {each.name: rate for each, rate in zip(named, rates, strict=True) if each.trainable}


def with_logits(spec: ModelSpec) -> ModelSpec:
    """An imported model may end in a softmax, which the loss applies itself."""
    last = spec.graph[spec.graph.outputs[0]]
    return evolve(spec, graph=spec.graph.ending_at(last.inputs)) if last.op == ops.Activation("softmax") else spec


def _splits(recipe: Recipe) -> dict[str, Dataset]:
    splits = open_splits(recipe.data)
    if (train := splits.get("train") or splits.get(WHOLE)) is None:
        raise ZooError(
            f"{recipe.data} has no training split, only {abridge(splits)}. Add one, or name a split's folder."
        )
    if len(train.classes) < 2:
        raise ZooError(f"{train.origin} has only the class {train.classes[0]!r}. A classifier needs two or more.")
    if "val" in splits and (strangers := sorted(set(splits["val"].classes) - set(train.classes))):
        raise ZooError(f"{splits['val'].origin} has classes that the training split lacks: {abridge(strangers)}.")
    return {"train": train} | ({"val": splits["val"]} if "val" in splits else {})


def _model(recipe: Recipe, train: Dataset) -> tuple[ModelSpec, Weights]:
    count = len(train.classes)
    if recipe.cfg.get("num_classes", count) != count:
        raise ZooError(f"num_classes is {recipe.cfg['num_classes']}, but {train.origin} has {count}. Leave it out.")
    options = recipe.cfg | {"num_classes": count}
    if assembly.is_file(recipe.model):
        if recipe.weights:
            raise ZooError(f"{recipe.model} holds its weights already. Leave out weights, or give a model's name.")
        found = assembly.opened(recipe.model, options, recipe.seed)
    else:
        entry, tag = assembly.split_name(recipe.model)
        spec = entry.describe(**options)
        source = recipe.weights or tag or (sources.default_tag(entry.name) if recipe.pretrained else None)
        if source is None:
            found = assembly.Assembly(spec, initial_weights(spec.graph, recipe.seed), [])
        else:
            found = assembly.from_name(entry, sources.open_source(source, entry.name), options, recipe.seed)
    spec, weights = found.spec, {name: array.astype(np.float32, copy=False) for name, array in found.weights.items()}
    if not isinstance(spec.task, Classification):
        raise ZooError(f"{spec.name} is not a classifier, and only classifiers can be trained.")
    if spec.graph[spec.graph.outputs[0]].op == ops.Activation("sigmoid"):
        raise ZooError(f"{spec.name} ends in a sigmoid, and training needs logits or a softmax.")
    if set(labels.by_name(train.classes, spec)) == set(range(count)):
        return spec, weights
    if spec.labels:  # as many classes, but other ones
        head = [name for name in spec.graph.params if name.rpartition(".")[0] in spec.graph.heads]
        weights |= initial_weights(spec.graph, recipe.seed, head)
        log.warning("%s has other classes than %s, so the head is new.", train.origin, spec.name)
    return evolve(spec, labels=train.classes, label_ids=()), weights


def _datasets(
    recipe: Recipe, splits: dict[str, Dataset], skipped: dict[str, tuple[int, ...]], spec: ModelSpec
) -> tuple[Dataset, Dataset | None]:
    ready = {}
    for name, dataset in splits.items():
        indices = labels.by_name(dataset.classes, spec)
        if None in indices:
            raise ZooError(f"{dataset.origin} has classes that this run began without. Restore it, or start a new run.")
        dataset = evolve(dataset, targets=np.array(indices)[dataset.targets], classes=spec.labels)
        ready[name] = dataset.subset(~np.isin(np.arange(len(dataset)), skipped.get(name, ())))
    train, val = ready["train"], ready.get("val")
    if val is None and recipe.val_fraction:
        train, val = split_off(train, recipe.val_fraction)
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
    steps = most // recipe.batch_size * recipe.epochs
    if recipe.warmup_steps is None:
        recipe = evolve(recipe, warmup_steps=min(steps // 10, 1000))
    recipe.curve(steps)
    return recipe
