"""Describing, building, saving and loading models."""

from typing import Any

from zoo import registry
from zoo.backends import lookup as backends
from zoo.backends.lookup import Model
from zoo.backends.precision import granted
from zoo.base.arrays import Weights
from zoo.base.errors import ZooError
from zoo.base.schema import count, structure
from zoo.entry import Entry
from zoo.files.paths import PathLike, as_path, atomic
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.loading import reference as references
from zoo.loading import resolve as assembly
from zoo.loading import sources
from zoo.loading.starting import starting
from zoo.weights.checkpoint import stored_as
from zoo.weights.formats import detect, safetensors


def describe(model: PathLike | Model, /, **options: Any) -> ModelSpec:
    """The ModelSpec of a name, `name.tag`, a saved file or a built model, with no framework loaded.

    `options` are those of `build` that shape the model. Raises ZooError for an unknown name or option.
    """
    if backends.owner(model) is None:
        return assembly.describe(model, options)
    if options:
        raise ZooError("a built model is described as it is. Leave out the options, or give its name.")
    return backends.identify(model)[1].spec


def build(
    name: PathLike,
    /,
    backend: str | None = None,
    *,
    pretrained: bool = False,
    weights: sources.Source | None = None,
    num_classes: int | None = None,
    in_channels: int | None = None,
    input_size: int | tuple[int, int] | None = None,
    data_format: str | None = None,
    features_only: bool = False,
    dtype: str = "float32",
    seed: int = 0,
    **cfg: Any,
) -> Model:
    """A native `keras.Model` or `paddle.nn.Layer`, from a name, `name.tag`, or a YAML or Darknet cfg file.

    `cfg` overrides the model's row.

    Raises ZooError for an unknown name, option or backend, and for weights that cannot be had or do not fit.
    """
    entry, _ = references.split_name(name)
    options = _given(num_classes=num_classes, in_channels=in_channels, input_size=input_size) | cfg
    options |= _given(features_only=features_only or None)
    pretrained, seed = structure(pretrained, bool, "pretrained"), count(seed, "seed", 0)
    if entry.family is None and not pretrained and weights is None:
        options |= _given(dtype=None if dtype == "float32" else dtype)
        return _hand_written(entry, backend, options | _given(data_format=data_format, seed=seed or None))
    assembly.describe(name, options)  # a wrong option should not wait for a framework
    backend = backends.choose(backend)
    layout = backends.data_format(backends.load(backend), data_format)
    dtype = _dtype(backends.load(backend), dtype)
    found = starting(name, weights, pretrained, options, seed)
    return entry.builders[backend](BuiltSpec(found.spec, layout), found.weights, seed, dtype)


def load(
    path: PathLike | Model,
    /,
    backend: str | None = None,
    *,
    num_classes: int | None = None,
    in_channels: int | None = None,
    input_size: int | tuple[int, int] | None = None,
    data_format: str | None = None,
    features_only: bool = False,
    dtype: str = "float32",
    seed: int = 0,
) -> Model:
    """A native model on either backend, from a file that `save` wrote, `hf:owner/repo`, or a whole Keras model.

    The options are those of `build`.
    Raises ZooError if the file is missing, damaged, of a newer format, or holds weights alone.
    """
    options = _given(num_classes=num_classes, in_channels=in_channels, input_size=input_size)
    backend, seed = backends.choose(backend), count(seed, "seed", 0)
    found = assembly.opened(path, options | {"features_only": features_only}, seed)
    framework = backends.load(backend)
    built = BuiltSpec(found.spec, backends.data_format(framework, data_format))
    return framework.build(built, found.weights, seed, _dtype(framework, dtype))


def save(model: Model, path: PathLike, *, dtype: str | None = None) -> None:
    """Write the ModelSpec and the weights as one safetensors file. A failed write leaves an older file whole.

    `dtype` is that of the file; float16 and bfloat16 halve it. The default is the model's own.
    """
    backend, built = backends.identify(model)
    if as_path(path).suffix.lower() in set(detect.EXTENSIONS) - {".safetensors"}:
        raise ZooError(f"save writes safetensors, not what the name {path} suggests. For that, use zoo.convert.")
    with atomic(path) as partial:
        safetensors.write(partial, built.spec, stored_as(backend.get_weights(model, built.spec.graph), dtype))


def get_weights(model: Model) -> Weights:
    """A copy of every tensor, batch-norm statistics included, under canonical names and in canonical layouts."""
    backend, built = backends.identify(model)
    return backend.get_weights(model, built.spec.graph)


def load_weights(model: Model, source: sources.Source) -> None:
    """Replace all of the model's weights, and take the source's preprocessing and labels if it has them.

    Raises ZooError, and leaves the model as it was, if any tensor is missing, extra or misshapen.
    """
    backend, built = backends.identify(model)
    checkpoint = sources.open_source(source, built.spec.name)
    whole = built.spec if built.spec.num_classes else checkpoint.spec or built.spec
    found = assembly.into(checkpoint, built.spec, whole, None)
    backend.set_weights(model, found.spec.graph, found.weights)
    backend.relabel(model, found.spec)


def _dtype(backend: backends.Backend, wanted: object) -> str:
    return granted(
        structure(wanted, str, "dtype"), backend.dtypes(), f"{backend.TITLE} on this machine", "build a model"
    )


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _hand_written(entry: Entry, backend: str | None, options: dict[str, Any]) -> Model:
    backend = backends.choose(next(iter(entry.builders)) if backend is None and len(entry.builders) == 1 else backend)
    if backend not in entry.builders:
        raise ZooError(f"{entry.name} is hand-written for {' and '.join(entry.builders)} alone. Use that backend.")
    registry.check_call(entry.name, entry.builders[backend], {**entry.row, **options})
    return entry.builders[backend](**{**entry.row, **options})
