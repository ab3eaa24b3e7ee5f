"""Telling what a MODEL argument is: a name, `name.tag`, or a file or hub address."""

import os
from typing import TypeGuard

from zoo import registry
from zoo.base.errors import ZooError
from zoo.entry import Entry
from zoo.files.paths import PathLike
from zoo.loading import sources
from zoo.weights import catalog, download


def is_file(model: object) -> bool:
    """Whether MODEL is a file or hub address, as against `name` or `name.tag`. A registered name wins."""
    if registry.is_description(model):
        return False
    if isinstance(model, os.PathLike):
        return True
    if not isinstance(model, str) or not model:
        return False
    name, dot, tag = model.partition(".")
    if (own := registry.own_name(name)) and (not dot or tag in catalog.releases(own)):
        return False
    return model.startswith(download.HUB_PREFIX) or sources.looks_like_file(model)


def split_name(model: object) -> tuple[Entry, str | None]:
    """The entry and tag of `name` or `name.tag`."""
    if is_file(model):
        raise ZooError(f"{model} is not a model's name. Open a saved model with zoo.load, or pass it as weights=.")
    plain = isinstance(model, str) and not registry.is_description(model)
    name, _, tag = str(model).partition(".") if plain else (model, "", "")
    entry = registry.find(name)
    if tag and tag not in catalog.releases(entry.name):
        sources.open_source(tag, entry.name)
    return entry, tag or None


def check_exists(model: str) -> None:
    if not is_file(model):
        split_name(model)
    elif not model.startswith(download.HUB_PREFIX) and not os.path.exists(os.path.expanduser(model)):
        sources.open_file(model)


def names_weights(backbone: object) -> TypeGuard[PathLike]:
    """Whether it is a file or `name.tag`."""
    return isinstance(backbone, str | os.PathLike) and (is_file(backbone) or split_name(backbone)[1] is not None)
