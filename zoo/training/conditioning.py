"""Making a model that others trained fit for our rates, before its first step.

Folded convs get their batch norms back, and a new head gets inputs of the usual size. Both are measured on the
training data. The layers that this adds are in the run's checkpoint, and are folded away in its model files.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from zoo.backends import lookup as backends
from zoo.backends.protocol import WorkerGroup
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.graph import normalizing, ops
from zoo.graph.adapt import with_outputs
from zoo.graph.graph import INPUT, Graph
from zoo.graph.heads import resize_heads
from zoo.graph.initializers import initial_weights
from zoo.graph.normalizing import Moments
from zoo.graph.rewrite import Pattern, Replacement, Rule, rewrite
from zoo.inference.compiled import CompiledModel
from zoo.loading.reference import Loaded
from zoo.training.batches import Batches
from zoo.training.preparation import Plan
from zoo.training.state import State
from zoo.training.trained_tensors import select_tensors
from zoo.training.workers import average_tensors

log = logging.getLogger(__name__)

_PICTURES = 128  # to measure on
_PICTURES_AT_ONCE = 8  # since every conv's output is held
_MOST_PLACES = 4096  # of those pictures together
# Root mean squares. Pooled features after a batch norm and a ReLU are of about the usual size.
_LARGEST_FEATURES = 2.0
_USUAL_FEATURES = 0.5


def condition(plan: Plan, backend: str, group: WorkerGroup, is_foreign: bool) -> Plan:
    """The plan of a new run, with the model that it trains. `is_foreign` is false for one of our own models."""
    plan = _with_measured_norms(plan, backend, group)
    state = plan.state
    recipe, graph, weights = state.progress.recipe, state.spec.graph, state.weights
    folded = [name for name in normalizing.folded_convs(graph) if name not in plan.tensors.frozen_layers]
    convs = folded if recipe.restore_norms else []
    has_new_head = is_foreign and graph.output_types[0].is_one_place and _has_new_head(state)
    if has_new_head:
        # A conv head that was only drawn anew, for as many other classes, still has the scale of a trunk's conv.
        widths = {head: graph.types[head].channels for head in graph.heads}
        graph = resize_heads(_without_relu_after_head(graph), widths)
        weights = weights | initial_weights(graph, recipe.seed, graph.head_params)
    lacks_norms = has_new_head and normalizing.folded_convs(graph)
    head_inputs = _head_inputs(graph) if lacks_norms else {}
    own_layers = set(graph.types)
    if convs or head_inputs:
        moments = _measure(plan, [*convs, *head_inputs.values()], backend, group)
        for head, source in head_inputs.items():
            size = _size_of_features(moments[source], graph.types[source].is_one_place)
            if size > _LARGEST_FEATURES:
                graph = normalizing.scale_input(graph, head, _USUAL_FEATURES / size)
        graph, weights = normalizing.insert_norms(graph, weights, {name: moments[name] for name in convs})
    if convs:
        log.info(
            "%d convs of %s have no batch norm, so they train with one that is measured on the data. The model files "
            "have it folded in again. To train without, give --set restore_norms=false.",
            len(convs),
            state.spec.name,
        )
    if graph == state.spec.graph:
        return plan
    spec = evolve(state.spec, graph=graph)
    progress = evolve(state.progress, added_layers=tuple(name for name in graph.types if name not in own_layers))
    task, tensors = recipe.task_class(spec), select_tensors(recipe, graph, progress.added_layers)
    return evolve(plan, state=State(spec, progress, weights), task=task, tensors=tensors)


def _with_measured_norms(plan: Plan, backend: str, group: WorkerGroup) -> Plan:
    """A norm takes each batch's statistics in training. If its own are far from those, the model forgets at once."""
    state = plan.state
    graph, measures_all = state.spec.graph, state.progress.recipe.measure_norms
    norms = [
        norm.name
        for norm in normalizing.norms_of_convs(graph)
        if plan.tensors.frozen_layers.isdisjoint((norm.name, *norm.inputs))
        and (measures_all or normalizing.is_placeholder(norm, state.weights))
    ]
    if not norms:
        return plan
    weights = normalizing.renew_norms(graph, state.weights, _measure(plan, norms, backend, group))
    return evolve(plan, state=State(state.spec, state.progress, weights))


def _has_new_head(state: State) -> bool:
    graph = state.spec.graph
    initial = initial_weights(graph, state.progress.recipe.seed, graph.head_params)
    return bool(initial) and all(np.array_equal(array, state.weights[name]) for name, array in initial.items())


def _without_relu_after_head(graph: Graph) -> Graph:
    """Under SqueezeNet's ReLU, a class of a new head that starts below zero would never learn."""
    relus = [
        node.name
        for node in graph.nodes
        if node.inputs[0] in graph.heads and node.op in (ops.Activation("relu"), ops.Activation("relu6"))
    ]
    if not relus:
        return graph
    log.info("%s is left out, since a ReLU would keep the new head from learning.", abridge(relus))
    rule = Rule(
        Pattern("relu", ops.Activation),
        check=lambda match: match["relu"].name in relus,
        replace=lambda match: Replacement(match["relu"].inputs[0]),
    )
    return rewrite(graph, {}, [rule])[0]


def _head_inputs(graph: Graph) -> dict[str, str]:
    inputs = {head: graph[head].inputs[0] for head in graph.heads if not graph[head].shares}
    return {head: name for head, name in inputs.items() if name != INPUT and graph.types[name].kind != "tokens"}


def _size_of_features(moments: Moments, is_one_place: bool) -> float:
    """A head on a map is pooled, which takes most of the variance away."""
    squares = moments.mean**2 + moments.variance if is_one_place else moments.mean**2
    return float(np.sqrt(squares.mean()))


def _measure(plan: Plan, layers: Sequence[str], backend: str, group: WorkerGroup) -> dict[str, Moments]:
    layers = list(dict.fromkeys(layers))
    spec = plan.state.spec
    model = CompiledModel(Loaded(with_outputs(spec, layers), plan.state.weights), backend)
    parts: dict[str, list[Moments]] = {name: [] for name in layers}
    for images in itertools.islice(_first_inputs(plan, group.size), _PICTURES // _PICTURES_AT_ONCE):
        for name, output in zip(layers, model.run(images, "NHWC"), strict=True):
            rows = output.reshape(-1, output.shape[-1])  # (pictures x places, channels)
            rows = rows[:: len(rows) // _MOST_PLACES | 1]  # an odd step, so that it falls on every column
            parts[name].append(Moments(rows.mean(0, np.float64), rows.var(0, np.float64)))
    if not parts[layers[0]]:
        raise ZooError(f"the images of {plan.train.origin} can no longer be read. Restore them, and start again.")
    moments = dict(zip(layers, _same_on_workers([_pool(parts[name]) for name in layers], backend, group), strict=True))
    if broken := [name for name in layers if not np.isfinite(moments[name].variance).all()]:
        raise ZooError(f"layer {broken[0]} of {spec.name} is not finite on the training data. Check the preprocessing.")
    return moments


def _first_inputs(plan: Plan, workers: int) -> Iterator[Array]:
    """The first epoch's pictures as they are augmented, in equal parts. They are the same on every worker."""
    size = min(_PICTURES_AT_ONCE, plan.state.progress.recipe.examples_a_step(workers))
    recipe = evolve(plan.state.progress.recipe, batch_size=size, accumulate=1)
    batches = Batches(
        plan.train, plan.task, recipe, [plan.state.spec.input_size], "NHWC", transform=plan.objects.transform
    )
    for step in range(batches.steps_an_epoch):
        for batch in batches.of_step(step).batches:
            yield batch.images


def _pool(parts: Sequence[Moments]) -> Moments:
    means = np.stack([part.mean for part in parts])
    variances = np.stack([part.variance for part in parts])
    return Moments(means.mean(0), variances.mean(0) + means.var(0))


def _same_on_workers(moments: list[Moments], backend: str, group: WorkerGroup) -> list[Moments]:
    """Unlike machines round differently, and workers must start from the very same weights."""
    if group.size == 1:
        return moments
    xp = backends.load(backend).tensor_ops
    own = [xp.tensor(np.array([layer.mean, layer.variance], np.float32)) for layer in moments]
    return [Moments(*xp.numpy(rows)) for rows in average_tensors(xp, group, own)]
