"""Reading all that a Request refers to. Loading does no other I/O, and reads nothing twice."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from zoo import registry
from zoo.backends import lookup as backends
from zoo.base.errors import ZooError
from zoo.loading import formats, hub
from zoo.loading.reference import Arrays, File, Hub, Live, Loaded, Named, Published, Ref, Source
from zoo.loading.request import Request
from zoo.weights import catalog
from zoo.weights.checkpoint import CANONICAL, MOVING_AVERAGE, Checkpoint, is_real
from zoo.weights.matching.order import is_deliberate
from zoo.weights.namings import strip_wrappers


@frozen(eq=False)
class Contents:
    """`model` is what the model's file or tag says of it. `weights` is that same checkpoint for its own weights."""

    model: Checkpoint | None
    weights: Checkpoint | None
    backbone: "Contents | None" = None


def read(request: Request) -> Contents:
    backbone = read(request.backbone) if request.backbone else None
    model = request.model
    if not isinstance(request.weights, Source):
        if isinstance(model, Named):
            return Contents(_describe_tag(model), None, backbone)
        own = _pick_tensors(read_source(model), request.ema)
        return Contents(own, own)
    weights = _pick_tensors(read_source(request.weights, is_model_given=True), request.ema)
    if isinstance(model, Live):  # its own weights are about to be replaced
        return Contents(Checkpoint(str(model), "twinzoo", {}, spec=backends.identify(model.model)[1].spec), weights)
    if not isinstance(model, Named):
        return Contents(read_source(model), weights)
    if model.tag and request.weights != Published(model.entry.name, model.tag):
        weights = _as_release(weights, model.entry.name, model.tag)  # the source is taken for a copy of that release
    return Contents(None, weights, backbone)


def read_source(source: Source, is_model_given: bool = False) -> Checkpoint:
    """Where a model is given for them, a repository's weights may serve although we lack its architecture."""
    match source:
        case Published(model, tag):
            checkpoint = formats.read_file(catalog.releases(model)[tag].fetch())
            return _as_release(evolve(checkpoint, origin=str(source)), model, tag)
        case Hub(address):
            return hub.read_address(address, is_model_given)
        case File(path):
            return hub.read_path(path, is_model_given)
        case Arrays(tensors):
            return _read_arrays(tensors, str(source))
        case Live():
            return _read_live(source)
        case Loaded(spec, weights):
            return Checkpoint(f"the model {spec.name}", "twinzoo", weights, CANONICAL, ordered=True, spec=spec)


def check_exists(model: Ref) -> None:
    """Refuse a file that is not there, without reading one that is."""
    if isinstance(model, File) and not os.path.exists(model.path):
        read_source(model)  # unless it is the prefix of a TensorFlow checkpoint, this raises


def averaged(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with its moving averages in place of the weights that have them."""
    if not checkpoint.averaged:
        raise ZooError(f"{checkpoint.origin} holds no moving averages of its weights. Leave out ema.")
    averages = {strip_wrappers(name): array for name, array in checkpoint.averaged.items()}
    if not any(strip_wrappers(name) in averages for name in checkpoint.tensors):
        raise ZooError(f"the moving averages in {checkpoint.origin} are not named after its weights. Save them alone.")
    tensors = {name: averages.get(strip_wrappers(name), array) for name, array in checkpoint.tensors.items()}
    left_out = {name: reason for name, reason in checkpoint.left_out.items() if reason != MOVING_AVERAGE}
    return evolve(checkpoint, tensors=tensors, left_out=left_out)


def _pick_tensors(checkpoint: Checkpoint, ema: bool) -> Checkpoint:
    return averaged(checkpoint) if ema else checkpoint


def _describe_tag(model: Named) -> Checkpoint | None:
    """What the catalog knows of a release, with no download."""
    if model.tag is None:
        return None
    return _as_release(Checkpoint(str(model), "catalog", {}), model.entry.name, model.tag)


def _as_release(checkpoint: Checkpoint, model: str, tag: str) -> Checkpoint:
    release = catalog.releases(model)[tag]
    spec = release.annotate(registry.find(model).describe(**release.cfg))
    return evolve(checkpoint, spec=spec, cfg=release.cfg, foreign=None)


def _read_live(live: Live) -> Checkpoint:
    backend = backends.load(live.backend)
    built = backend.built_spec(live.model)
    if built is None:
        return backend.read_live(live.model)
    return read_source(Loaded(built.spec, backend.get_weights(live.model, built.spec.graph)))


def _read_arrays(values: Mapping[Any, Any], origin: str) -> Checkpoint:
    if not values:
        raise ZooError(f"{origin} is empty. Give the arrays by name.")
    tensors = {}
    for name, value in values.items():
        try:
            array = np.asarray(value)
            tensors[str(name)] = array if is_real(array) else array.astype(np.float32, casting="same_kind")
        except (ValueError, TypeError):
            raise ZooError(f"{name!r} in {origin} is not an array of real numbers.") from None
    return Checkpoint(origin, "dict", tensors, ordered=is_deliberate(list(tensors)))
