"""What an argument that names a model or its weights refers to. No other code asks that."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from zoo import registry
from zoo.backends import lookup as backends
from zoo.backends.protocol import Model
from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError, suggest
from zoo.files.paths import PathLike, as_path, names_folder
from zoo.graph.int8 import Int8Model
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.importers.paddle.folders import is_toolkit_yaml
from zoo.loading import formats
from zoo.registry import Entry
from zoo.weights import catalog
from zoo.weights.download import HUB_PREFIX
from zoo.weights.foreign import Lifted
from zoo.weights.mapping import Row

ModelArgument = PathLike | Model
WeightsArgument = PathLike | Mapping[str, Array] | Model

# timm's spellings of an address and of a folder.
_TIMM_HUB = re.compile(r"^hf[-_]hub:", re.IGNORECASE)
_TIMM_FOLDER = re.compile(r"^local-dir:", re.IGNORECASE)


@frozen(eq=False)
class Named:
    """A registered model, perhaps with one of its tags; or the model of a YAML or Darknet cfg file."""

    entry: Entry
    tag: str | None = None

    def __str__(self) -> str:
        return f"{self.entry.name}.{self.tag}" if self.tag else self.entry.name


@frozen
class Published:
    """Weights of the catalog."""

    model: str
    tag: str

    def __str__(self) -> str:
        return f"{self.model}.{self.tag}"


@frozen
class File:
    """A file, a folder, or the prefix of a TensorFlow checkpoint."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)


@frozen
class Hub:
    address: str

    def __str__(self) -> str:
        return self.address


@frozen(eq=False)
class Arrays:
    tensors: Mapping[Any, Any]

    def __str__(self) -> str:
        return "the dict of weights"


@frozen(eq=False)
class Live:
    """A native model, ours or not."""

    model: Model
    backend: str

    def __str__(self) -> str:
        return f"this {type(self.model).__name__}"

    @property
    def built(self) -> BuiltSpec | None:
        """None for a model that is not ours, or that was changed after it was built."""
        return backends.load(self.backend).built_spec(self.model)


@frozen(eq=False)
class Loaded:
    """A model with weights that fit it. It is what loading gives, and our own jobs pass it on as a model."""

    spec: ModelSpec
    weights: Weights = field(repr=False)
    rows: list[Row] = field(factory=list, repr=False)  # where each tensor came from
    lifted: Lifted | None = field(default=None, repr=False)  # a foreign model, before it was varied
    int8: Int8Model | None = field(default=None, repr=False)  # where its file holds that, and the request keeps it

    def __str__(self) -> str:
        return self.spec.name


Source = Published | File | Hub | Arrays | Live | Loaded  # each holds tensors, and may describe their model
Ref = Named | Source


def parse_model(argument: object) -> Ref:
    """Where a model is wanted. A registered name beats a file of that name."""
    if isinstance(argument, Loaded):
        return argument
    if not isinstance(argument, str | os.PathLike):
        return _parse_live(argument, "a model must be a name, a path, hf:owner/repo or a model from zoo.build")
    if names_stored_model(argument):
        return _parse_place(argument)
    if _is_description(argument):
        return Named(registry.find(argument))
    name, _, tag = str(argument).partition(".")
    entry = registry.find(name)
    if tag and tag not in catalog.releases(entry.name):
        raise _unknown_tag(tag, entry.name)
    return Named(entry, tag or None)


def parse_weights(argument: object, model: str | None = None) -> Source:
    """Where weights are wanted. A bare tag is one of the catalog's `model`, and beats a file of that name."""
    if isinstance(argument, Mapping):
        return Arrays(argument)
    if not isinstance(argument, str | os.PathLike):
        return _parse_live(argument, "weights must be a tag, a path, hf:owner/repo, a dict of arrays or a model")
    if _is_description(argument):
        raise _no_weights_in(argument)
    if isinstance(argument, str):
        if model and argument in catalog.releases(model):
            return Published(model, argument)
        name, _, tag = argument.partition(".")
        if (own := registry.own_name(name)) and tag in catalog.releases(own):
            return Published(own, tag)
        if model and not _looks_like_place(argument):
            raise _unknown_tag(argument, model)
    return _parse_place(argument)


def parse_model_or_weights(argument: object, model: str | None) -> Ref:
    """Where either will do, as for the source of a conversion to `model`."""
    if isinstance(argument, str) and argument and argument not in catalog.releases(model or ""):
        return parse_model(argument)
    return parse_weights(argument, model)


def names_stored_model(argument: PathLike) -> bool:
    """Whether a model is given as a file or hub address, and not by a name or description. It need not exist."""
    if _is_description(argument):
        return False
    if not isinstance(argument, str):
        return True
    name, _, tag = argument.partition(".")
    if (own := registry.own_name(name)) and (not tag or tag in catalog.releases(own)):
        return False
    return bool(argument) and _looks_like_place(argument)


def published_weights(model: Named) -> Published:
    """Those of its tag, or else its default ones."""
    model.entry.require_family()
    name = model.entry.catalog_name
    if tag := model.tag or next(iter(catalog.releases(name)), None):
        return Published(name, tag)
    if registry.is_description(name):
        raise _no_weights_in(name)
    if name in registry.variants():
        raise ZooError(f"{name} has no weights in our catalog. For timm's, give {HUB_PREFIX}timm/{name}.TAG.")
    raise ZooError(
        f"{name} has no pretrained weights. Give weights of your own, or choose a model from `zoo list --pretrained`."
    )


def backend_of(model: Ref) -> str | None:
    """The backend that a built model brings with it."""
    return model.backend if isinstance(model, Live) else None


def _is_description(argument: PathLike) -> bool:
    """The YAML beside a Paddle program is none: it stands for that program."""
    return registry.is_description(argument) and not is_toolkit_yaml(as_path(argument))


def _parse_live(argument: object, expectation: str) -> Live:
    backend = backends.owner_name(argument)
    if backend is None:
        raise ZooError(f"{expectation}, not {argument!r:.60}.")
    return Live(argument, backend)


def _parse_place(argument: PathLike) -> Published | Hub | File:
    if isinstance(argument, str):
        argument = _in_our_spelling(argument)
        if listed := catalog.find_address(argument):
            return Published(*listed)
        if argument.startswith(HUB_PREFIX):
            return Hub(argument)
    return File(as_path(argument))


def _in_our_spelling(place: str) -> str:
    return _TIMM_FOLDER.sub("", _TIMM_HUB.sub(HUB_PREFIX, place))


def _looks_like_place(text: str) -> bool:
    """Whether to take this for a path or an address, and not for a misspelt name."""
    text = _in_our_spelling(text)
    path = as_path(text)
    if text.startswith(HUB_PREFIX) or os.path.exists(path) or os.path.exists(f"{path}.index"):
        return True
    return len(path.parts) > 1 or names_folder(text) or path.suffix.lower() in formats.extensions()


def _unknown_tag(text: str, model: str) -> ZooError:
    tags = catalog.releases(model)
    remedy = suggest(text, tags) if tags else "It has no pretrained weights, so give a path."
    if model in registry.variants():
        remedy = f"For timm's weights, give their address: {HUB_PREFIX}timm/{model}.{text}"
    return ZooError(f"{text!r} is neither a file nor a tag of {model}. {remedy}")


def _no_weights_in(description: PathLike) -> ZooError:
    remedy = "Join the two: zoo convert WEIGHTS x.safetensors --model THIS_FILE --labels NAMES"
    return ZooError(f"{description} describes a model, and holds no weights. {remedy}")
