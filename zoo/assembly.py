"""From a name or a file, and options, to a ModelSpec with weights that fit it. No framework is involved."""

import os
from collections.abc import Mapping
from typing import Any

from attrs import evolve

from zoo import registry, sources
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.graph.arrays import Weights
from zoo.graph.graph import Graph
from zoo.spec import ModelSpec
from zoo.variation import Variation, split_options
from zoo.weights import catalog, download, fitting
from zoo.weights.checkpoint import Checkpoint

Options = Mapping[str, Any]


def is_file(model: object) -> bool:
    """Whether MODEL is a file or hub address, as against `name` or `name.tag`. A registered name wins."""
    if isinstance(model, os.PathLike):
        return True
    if not isinstance(model, str) or not model:
        return False
    name, dot, tag = model.partition(".")
    if name in registry.names() and (not dot or tag in catalog.releases(name)):
        return False
    return model.startswith(download.HUB_PREFIX) or sources.looks_like_file(model)


def split_name(model: object) -> tuple[registry.Entry, str | None]:
    """The entry and tag of `name` or `name.tag`."""
    if is_file(model):
        raise ZooError(f"{model} is not a model's name. Open a saved model with zoo.load, or pass it as weights=.")
    name, _, tag = model.partition(".") if isinstance(model, str) else (model, "", "")
    entry = registry.find(name)
    if tag and tag not in catalog.releases(entry.name):
        sources.open_source(tag, entry.name)
    return entry, tag or None


def describe(model: PathLike, options: Options) -> ModelSpec:
    if is_file(model):
        return from_file(model, options)[0]
    entry, tag = split_name(model)
    _variation(options, entry.name)
    if tag is None:
        return entry.describe(**options)
    release = catalog.releases(entry.name)[tag]
    return _inherit(entry.describe(**{**release.cfg, **options}), release.annotate(entry.describe(**release.cfg)))


def pretrained(model: PathLike, options: Options) -> tuple[ModelSpec, Weights]:
    """A file's model, or a named model with its tag's weights or else its default ones."""
    if is_file(model):
        return from_file(model, options)
    entry, tag = split_name(model)
    entry.describe(**options)
    return from_name(entry, tag or sources.default_tag(entry.name), options)


def from_name(
    entry: registry.Entry, source: sources.Source, options: Options, seed: int = 0
) -> tuple[ModelSpec, Weights]:
    asked = _variation(options, entry.name)
    release = sources.find_release(entry.name, source)
    options = {**(release.cfg if release else {}), **options}
    entry.describe(**options)  # a wrong option should not wait for a download
    checkpoint = sources.open_source(source, entry.name)
    if checkpoint.spec is not None:
        options.setdefault("input_size", checkpoint.spec.input_size)
    spec = entry.describe(**options)
    uncut = {"features_only": False, "num_classes": None, "input_size": None}
    return fit(checkpoint, spec, (spec if spec.num_classes else entry.describe(**options | uncut)).graph, asked, seed)


def from_file(path: PathLike, options: Options, seed: int = 0) -> tuple[ModelSpec, Weights]:
    asked = _variation(options, str(path))
    if fields := split_options(options, str(path))[1]:
        raise ZooError(f"{path} holds a finished model, so {next(iter(fields))!r} cannot be set. Build it by name.")
    checkpoint = sources.open_source(path)
    if checkpoint.spec is None:
        raise ZooError(f"{path} holds weights but no model. Name the model: zoo.build(NAME, weights={str(path)!r}).")
    return fit(checkpoint, asked.apply(checkpoint.spec), checkpoint.spec.graph, asked, seed)


def fit(
    checkpoint: Checkpoint, spec: ModelSpec, whole: Graph, asked: Variation, seed: int = 0
) -> tuple[ModelSpec, Weights]:
    """The checkpoint's weights for `spec`, and `spec` with what the checkpoint knows of their use."""
    found = {name: array for name, array in checkpoint.tensors.items() if not name.endswith(".num_batches_tracked")}
    weights = fitting.fit(found, checkpoint.origin, spec, whole, asked, seed)
    if checkpoint.spec is None:
        return spec, weights
    fitting.check_architecture(checkpoint.spec, checkpoint.origin, spec)
    return _inherit(spec, checkpoint.spec), weights


def _inherit(spec: ModelSpec, source: ModelSpec) -> ModelSpec:
    """Preprocessing goes with the weights, and labels go with the head."""
    spec = evolve(spec, preprocessing=source.preprocessing.for_channels(spec.in_channels))
    if spec.num_classes != source.num_classes:
        return spec
    return evolve(
        spec, task=source.task if spec.num_classes else spec.task, labels=source.labels, label_ids=source.label_ids
    )


def _variation(options: Options, model: str) -> Variation:
    asked = split_options(options, model)[0]
    if asked.features_only and asked.num_classes:
        raise ZooError("features_only leaves no head, so num_classes would do nothing. Pass only one of them.")
    return asked
