"""Telling the user why weights do not fit, or may not. Nothing here changes what is loaded."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import numpy as np

from zoo import registry
from zoo.base.arrays import Weights
from zoo.base.errors import Misfit, ZooError, abridge
from zoo.graph import compare, ops
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec
from zoo.registry import Entry, Fields
from zoo.weights.checkpoint import Checkpoint, is_real
from zoo.weights.foreign import try_lift
from zoo.weights.mapping import Row
from zoo.weights.matching.match import Match

log = logging.getLogger(__name__)

_PIXEL_SPREAD = 60  # about the standard deviation of a photo's pixels
_LARGEST_STEM_OUTPUT = 100  # YOLOX-Nano's is 8 by this estimate, and would be 60 times that with the wrong scale


def suggest_fitting_field(entry: Entry, fields: Fields, origin: str, fits: Callable[[str, str], bool]) -> None:
    """Raise ZooError if the weights would fit under another value of a field that nobody has set."""
    for key, graphs in _alternatives(entry, fields, list(entry.cfg_fields())):
        if values := [value for value in graphs if fits(key, value)]:
            raise _choice_error(origin, entry, key, values) from None


def check_decided(entry: Entry, fields: Fields, origin: str) -> None:
    """Refuse weights of unknown origin where they cannot show a field that matters, and nobody has set it."""
    must_be_given = [key for key, attribute in entry.cfg_fields().items() if attribute.metadata.get("ask")]
    for key, graphs in _alternatives(entry, fields, must_be_given):
        params = entry.describe(**fields).graph.params
        alike = [value for value, graph in graphs.items() if graph.params == params]
        if len(alike) > 1:
            raise _choice_error(origin, entry, key, alike)


def _alternatives(entry: Entry, fields: Fields, keys: list[str]) -> Iterator[tuple[str, dict[str, Graph]]]:
    """Each of these fields that is unset, takes one of a few values and shapes the model; with each value's graph."""
    for key in keys:
        kind: Any = entry.cfg_fields()[key].type
        if key in entry.row or key in fields or get_origin(kind) is not Literal:
            continue
        graphs = {}
        for value in get_args(kind):
            with suppress(ZooError):
                graphs[value] = entry.describe(**fields, **{key: value}).graph
        if len(set(graphs.values())) > 1:
            yield key, graphs


def _choice_error(origin: str, entry: Entry, key: str, values: list[str]) -> ZooError:
    if len(values) == 1:
        return ZooError(f"{origin} fits {entry.name} only with another {key}. Pass {key}={values[0]}.")
    return ZooError(
        f"{origin} fits {entry.name} with {key} either {' or '.join(values)}, which compute different "
        f"things, and does not say which it was trained with. Pass {key}, as with --set {key}={values[0]}."
    )


def check_implied_fields(checkpoint: Checkpoint, spec: ModelSpec) -> None:
    """A finished model cannot take on the fields that a naming implies, so it must have them already."""
    naming = checkpoint.naming
    if checkpoint.spec or naming is None or naming.like is None:
        return
    entry = registry.find(registry.own_name(spec.name) or naming.like)
    fields = entry.own_fields(naming.cfg)
    if not fields:
        return
    usual = {node.name: node.op for node in entry.describe().graph.nodes}
    actual = {node.name: node.op for node in spec.graph.nodes}
    changed = [node.name for node in entry.describe(**fields).graph.nodes if usual.get(node.name, node.op) != node.op]
    if any(actual.get(name) == usual[name] for name in changed):
        wanted = ", ".join(f"{key}={value!r}" for key, value in fields.items())
        raise ZooError(f"{checkpoint.origin} is {naming.title}, which needs {wanted}. Build the model with that.")


def check_computes_as_named(checkpoint: Checkpoint, spec: ModelSpec) -> None:
    """A naming cannot set the fields of a backbone, so the model must have them already."""
    naming = checkpoint.naming
    if checkpoint.spec or naming is None or naming.computes_as is None:
        return

    def settings(graph: Graph) -> dict[str, object]:
        layers = {name: graph[name].op for name in graph.layers}
        norms = {name: op.epsilon for name, op in layers.items() if isinstance(op, ops.BatchNorm)}
        return norms | {name: (op.stride, op.dilation) for name, op in layers.items() if isinstance(op, ops.Conv)}

    needed = settings(registry.find(naming.computes_as).describe().graph)
    if other := next((name for name, own in settings(spec.graph).items() if needed.get(name, own) != own), None):
        raise ZooError(
            f"{checkpoint.origin} is {naming.title}, whose layer {other} has other settings than in this {spec.name}. "
            f"Build {naming.computes_as} for it, without a backbone."
        )


def interchangeable_specs(entry: Entry, fields: Fields) -> Iterator[ModelSpec]:
    """The model under each other value of a field that was set, and is meant to change what trained weights compute."""
    for key in entry.own_fields(fields):
        for value in entry.cfg_fields()[key].metadata.get("takes_weights_of", ()):
            with suppress(ZooError):
                yield entry.describe(**{**fields, key: value})


def check_architecture(checkpoint: Checkpoint, match: Match, spec: ModelSpec, others: Iterable[ModelSpec]) -> None:
    """Refuse weights that have the right shapes, where the source's own model computes something else with them.

    The source's model may also be one of the `others`.
    """
    source = checkpoint.spec
    lifted = None if source else try_lift(checkpoint.foreign)

    def difference_from(ours: ModelSpec) -> str | None:
        if lifted:
            return compare.paired_difference(lifted.spec.graph, ours.graph, lifted.pair_layers(match.rows, ours.graph))
        return compare.difference(source.graph, ours.graph) if source else None

    difference = difference_from(spec)
    if difference and all(map(difference_from, others)):
        raise Misfit(
            f"{checkpoint.origin} is for another architecture than this {spec.name}: {difference}. Give the cfg "
            "fields that it was trained with, such as epsilon or same_padding, or open it whole with zoo.load."
        )
    if source and spec.num_classes == source.num_classes != 0 and type(spec.task) is not type(source.task):
        raise ZooError(f"{checkpoint.origin} was trained for another task than {spec.name}. Open it with zoo.load.")


def find_non_finite(weights: Weights) -> dict[str, str]:
    """The tensors that hold NaN or infinity, with which of the two."""
    with np.errstate(invalid="ignore"):
        faulty = {name: array for name, array in weights.items() if is_real(array) and not np.isfinite(array).all()}
        return {name: "NaN" if np.isnan(array).any() else "infinity" for name, array in faulty.items()}


def check_finite(weights: Weights, rows: list[Row], origin: str) -> None:
    """Refuse weights with NaN or infinity, under the names that `rows` give them in the source."""
    sources = {row.target: row.source for row in rows if row.source}
    faults = []
    for name, fault in find_non_finite(weights).items():
        source = sources.get(name, name)
        faults.append(f"{fault} in {name}" if source == name else f"{fault} in {source} (our {name})")
    if faults:
        raise ZooError(
            f"{origin} has {abridge(faults, 3)}. Its training diverged, or it overflowed a narrow type. "
            "Take an earlier checkpoint, or one in float32."
        )


def warn_if_not_finite(weights: Weights, origin: str) -> None:
    """For weights that are taken as they are, and may be saved to be looked into."""
    if faults := [f"{fault} in {name}" for name, fault in find_non_finite(weights).items()]:
        log.warning("%s has %s.", origin, abridge(faults, 3))


def warn_if_matched_by_shape(checkpoint: Checkpoint, match: Match, spec: ModelSpec) -> None:
    # A Darknet cfg is the other half of its weights, so it vouches for them.
    if checkpoint.spec is None and not match.by_name and not registry.is_darknet_cfg(spec.name):
        log.warning(
            "%s was matched by shapes and order. Those cannot show all of an architecture, so compare the outputs "
            "with the original's.",
            checkpoint.origin,
        )


def warn_of_input_scale(checkpoint: Checkpoint, weights: Weights, spec: ModelSpec) -> None:
    """A family that takes raw pixels may also have weights for normalized ones, as YOLOX has from its first release."""
    graph, preprocessing = spec.graph, spec.preprocessing
    input_spread = _PIXEL_SPREAD * preprocessing.scale / max(preprocessing.std)
    norm = graph.norm_after(graph.stem[0]) if graph.stem else None
    if checkpoint.known_preprocessing or input_spread < _PIXEL_SPREAD or norm is None:
        return
    op = graph[norm].op
    assert isinstance(op, ops.BatchNorm)
    kernel = weights[graph.tensor(graph.stem[0], "weight")].astype(np.float64)
    norm_gain = op.gain(weights[graph.tensor(norm, "weight")], weights[graph.tensor(norm, "running_var")])
    squared_gains = (kernel**2).sum(axis=(1, 2, 3)) * norm_gain**2
    if input_spread * np.sqrt(squared_gains.mean()) > _LARGEST_STEM_OUTPUT:
        log.warning(
            "the first layer of %s seems made for normalized pixels, and %s takes them from 0 to 255. If its answers "
            "are poor, state its preprocessing, such as --channel-order rgb --scale 1/255 --mean 0.485,0.456,0.406 "
            "--std 0.229,0.224,0.225.",
            checkpoint.origin,
            spec.name,
        )


def note_usual_preprocessing(checkpoint: Checkpoint, entry: Entry) -> None:
    if checkpoint.path and entry.module and not checkpoint.known_preprocessing:
        log.info(
            "%s does not say how its input is prepared, so it gets the usual way of %s.", checkpoint.origin, entry.name
        )
