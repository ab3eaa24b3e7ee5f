"""From whatever holds a set of weights (a tag, a path, a hub address, a dict, a live model) to a Checkpoint."""

import os
from collections.abc import Mapping

import numpy as np
from attrs import evolve

from zoo import registry
from zoo.backends import lookup as backends
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, suggest
from zoo.entry import Entry
from zoo.files import untrusted
from zoo.files.paths import PathLike, as_path
from zoo.importers.keras import config as keras_config
from zoo.loading import hub
from zoo.weights import catalog, download
from zoo.weights.checkpoint import CANONICAL, Checkpoint, is_real
from zoo.weights.formats import detect
from zoo.weights.matching.by_name import unwrapped
from zoo.weights.matching.order import is_deliberate

Source = PathLike | Mapping[str, Array] | backends.Model


def _no_weights(model: PathLike) -> ZooError:
    remedy = "Join the two: zoo convert WEIGHTS x.safetensors --model THIS_FILE --labels NAMES"
    return ZooError(f"{model} describes a model, and holds no weights. {remedy}")


def default_tag(model: str) -> str:
    if tags := catalog.releases(model):
        return next(iter(tags))
    if registry.is_description(model):
        raise _no_weights(model)
    raise ZooError(
        f"{model} has no pretrained weights. Give weights of your own, or choose a model from `zoo list --pretrained`."
    )


def open_release(entry: Entry, tag: str | None) -> Checkpoint:
    """Without a tag, the default one."""
    return open_source(tag or default_tag(entry.catalog_name), entry.catalog_name)


def as_release(checkpoint: Checkpoint, model: str, tag: str) -> Checkpoint:
    """The checkpoint with all that the catalog knows of this release."""
    release = catalog.releases(model)[tag]
    return evolve(checkpoint, spec=release.annotate(registry.find(model).describe(**release.cfg)), cfg=release.cfg)


def open_source(source: Source, model: str | None = None) -> Checkpoint:
    """Tags are those of `model`."""
    if isinstance(source, Mapping):
        return _from_dict(source)
    if not isinstance(source, str | os.PathLike):
        return _with_carried_spec(_from_live(source))
    for name in catalog.everything():
        for tag, release in catalog.releases(name).items():
            addresses = (release.source, f"{release.source}@{release.revision}") if ":" in release.source else ()
            if source in (tag if name == model else None, f"{name}.{tag}", *addresses):
                checkpoint = open_file(release.fetch())
                return as_release(evolve(checkpoint, origin=f"{name}.{tag}"), name, tag)
    if isinstance(source, str) and source.startswith(download.HUB_PREFIX):
        if download.file_of(source, ""):
            return hub.from_hub(source, model)
        return evolve(open_file(download.fetch(source)), origin=source)
    if hub.is_folder(as_path(source)):
        return hub.from_folder(as_path(source), model)
    if model and isinstance(source, str) and not looks_like_file(source):
        tags = catalog.releases(model)
        remedy = suggest(source, tags) if tags else "It has no pretrained weights, so give a path."
        raise ZooError(f"{source!r} is neither a file nor a tag of {model}. {remedy}")
    return open_file(source)


def open_file(path: PathLike) -> Checkpoint:
    file = as_path(path)
    if registry.is_description(file):
        raise _no_weights(file)
    if prefix := detect.tensorflow_prefix(file):
        return backends.tensorflow_files(f"reading {file}, a TensorFlow checkpoint,").read_checkpoint(prefix)
    return _with_carried_spec(evolve(detect.read(file), path=file))


def looks_like_file(text: str) -> bool:
    """Whether a message should treat this as a path, and not as a misspelt name."""
    path = as_path(text)
    exists = os.path.exists(path) or os.path.exists(f"{path}.index")
    return exists or len(path.parts) > 1 or path.suffix.lower() in detect.EXTENSIONS


def averaged(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with its moving averages in place of the weights that have them."""
    if not checkpoint.averaged:
        raise ZooError(f"{checkpoint.origin} holds no moving averages of its weights. Leave out ema.")
    shadows = {unwrapped(name): array for name, array in checkpoint.averaged.items()}
    if not any(unwrapped(name) in shadows for name in checkpoint.tensors):
        raise ZooError(f"the moving averages in {checkpoint.origin} are not named after its weights. Save them alone.")
    tensors = {name: shadows.get(unwrapped(name), array) for name, array in checkpoint.tensors.items()}
    left_out = {name: why for name, why in checkpoint.left_out.items() if why != "a moving average"}
    return evolve(checkpoint, tensors=tensors, left_out=left_out)


def _with_carried_spec(checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.keras_config is None:
        return checkpoint
    with untrusted.reading(checkpoint.origin, "a Keras model"):
        built = keras_config.carried(checkpoint.keras_config)
    return (
        checkpoint
        if built is None
        else evolve(checkpoint, spec=built.spec, layout=evolve(checkpoint.layout, flatten="CHW"))
    )


def _from_live(model: backends.Model) -> Checkpoint:
    backend = backends.owner(model)
    if backend is None:
        raise ZooError(f"weights must be a tag, a path, hf:owner/repo, a dict of arrays or a model, not {model!r:.60}.")
    built = backend.built_spec(model)
    if built is None:
        return backend.read_live(model)
    weights = backend.get_weights(model, built.spec.graph)
    return Checkpoint(f"the model {built.spec.name}", "twinzoo", weights, CANONICAL, True, built.spec)


def _from_dict(source: Mapping[str, Array]) -> Checkpoint:
    if not source:
        raise ZooError("the dict of weights is empty. Give the arrays by name.")
    tensors = {}
    for name, value in source.items():
        try:
            array = np.asarray(value)
            tensors[str(name)] = array if is_real(array) else array.astype(np.float32, casting="same_kind")
        except (ValueError, TypeError):
            raise ZooError(f"{name!r} in the dict of weights is not an array of real numbers.") from None
    return Checkpoint("the dict of weights", "dict", tensors, ordered=is_deliberate(list(tensors)))
