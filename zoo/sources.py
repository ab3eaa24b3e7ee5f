"""From whatever names a set of weights (a tag, a path, a hub address, a dict) to a Checkpoint."""

import os
from collections.abc import Mapping

import numpy as np
from attrs import evolve

from zoo import registry
from zoo.errors import ZooError, suggest
from zoo.files import PathLike, as_path, existing_file
from zoo.graph.arrays import Array
from zoo.weights import catalog, download
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats import safetensors

Source = PathLike | Mapping[str, Array]


def default_tag(model: str) -> str:
    if tags := catalog.releases(model):
        return next(iter(tags))
    raise ZooError(
        f"{model} has no pretrained weights. Give weights of your own, or choose a model from `zoo list --pretrained`."
    )


def find_release(model: str, source: object) -> catalog.Release | None:
    """The model's release that `source` names, by tag or by address."""
    releases = catalog.releases(model).items() if isinstance(source, str) else ()
    return next((release for tag, release in releases if source in (tag, release.source)), None)


def open_source(source: Source, model: str | None = None) -> Checkpoint:
    """Tags are those of `model`."""
    if isinstance(source, Mapping):
        return _from_dict(source)
    if not isinstance(source, str | os.PathLike):
        raise ZooError(f"weights must be a tag, a path, hf:owner/repo or a dict of arrays, not {source!r:.60}.")
    if model and (release := find_release(model, source)):
        checkpoint = open_file(download.fetch(release.source, release.revision, release.sha256))
        spec = release.annotate(registry.find(model).describe(**release.cfg))
        return evolve(checkpoint, origin=f"{model}.{source}" if source != release.source else source, spec=spec)
    if isinstance(source, str) and source.startswith(download.HUB_PREFIX):
        return evolve(open_file(download.fetch(source)), origin=source)
    if model and isinstance(source, str) and not looks_like_file(source):
        tags = catalog.releases(model)
        remedy = suggest(source, tags) if tags else "It has no pretrained weights, so give a path."
        raise ZooError(f"{source!r} is neither a file nor a tag of {model}. {remedy}")
    return open_file(source)


def open_file(path: PathLike) -> Checkpoint:
    return safetensors.read(existing_file(path))


def looks_like_file(text: str) -> bool:
    """Whether a message should treat this as a path, and not as a misspelt name."""
    path = as_path(text)
    return os.path.exists(path) or len(path.parts) > 1 or path.suffix == ".safetensors"


def _from_dict(source: Mapping[str, Array]) -> Checkpoint:
    tensors = {}
    for name, value in source.items():
        try:
            tensors[str(name)] = array = np.asarray(value)
            numeric = np.can_cast(array.dtype, np.float64, "same_kind")
        except (ValueError, TypeError):
            numeric = False
        if not numeric:
            raise ZooError(f"{name!r} in the dict of weights is not an array of real numbers.")
    return Checkpoint("the dict of weights", tensors)
