"""A repository of the hub, or a folder laid out like one: its weights, and the model that timm's config describes."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from zoo import registry
from zoo.base.errors import ZooError, nearest, prefixed
from zoo.importers import timm_config
from zoo.loading import formats
from zoo.weights import download
from zoo.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")

Fetch = Callable[[str], Path]  # gives a repository's file by name, or raises download.Absent


def is_repository(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in _WEIGHT_FILES)


def read_folder(folder: Path, is_model_given: bool) -> Checkpoint:
    def fetch(name: str) -> Path:
        if not os.path.isfile(folder / name):
            raise download.Absent(f"{folder} has no {name}. Check the path.")
        return folder / name

    return _read_repository(str(folder), fetch, is_model_given)


def read_address(address: str, is_model_given: bool) -> Checkpoint:
    """A whole repository, or the one file that the address names."""
    if download.names_file(address):
        return evolve(formats.read_file(download.fetch(address)), origin=address)
    failures: list[ZooError] = []

    def fetch(name: str) -> Path:
        """The client retries for long, so after one failure only the cache is asked."""
        try:
            return download.fetch(download.file_address(address, name), cached_only=bool(failures))
        except download.Absent:
            raise
        except ZooError as error:
            failures.append(error)
            raise failures[0] from None

    return _read_repository(address, fetch, is_model_given)


def _read_repository(origin: str, fetch: Fetch, is_model_given: bool) -> Checkpoint:
    try:
        config_file = fetch(timm_config.NAME)
    except download.Absent:
        return _read_weights(origin, fetch)
    except ZooError as error:
        checkpoint = _read_weights(origin, fetch)
        log.warning("the weights are taken without their %s: %s", timm_config.NAME, error)
        return checkpoint
    config = timm_config.read(config_file, origin)
    if config is None:
        return _read_weights(origin, fetch)
    if obstacle := _find_obstacle(config):
        if not is_model_given:
            raise ZooError(f"{origin} cannot be opened: {obstacle} To try its weights on a model, name that too.")
        log.warning("%s: %s So compare this model's outputs with the original's.", origin, obstacle)
        return evolve(_read_weights(origin, fetch), preprocessing=config.preprocessing())
    checkpoint = _read_weights(origin, fetch)
    entry = registry.find(config.architecture)
    with prefixed(f"the {timm_config.NAME} of {origin}"):
        spec = entry.describe(**entry.own_fields(checkpoint.implied_fields), **config.options())
        return evolve(checkpoint, spec=config.annotate(spec))


def _find_obstacle(config: timm_config.Config) -> str | None:
    """Why the config describes no model of ours."""
    if not registry.own_name(config.architecture):
        near = ", ".join(nearest(config.architecture, registry.spellings(), 0.0))
        return f"we lack its architecture, {config.architecture!r:.80}. The nearest that we have: {near}."
    try:
        config.options()
    except ZooError as error:
        return str(error)
    return None


def _read_weights(origin: str, fetch: Fetch) -> Checkpoint:
    errors = []
    for name in _WEIGHT_FILES:  # offline, a file that the repository lacks looks like one that is not cached
        try:
            path = fetch(name)
        except ZooError as error:
            errors.append(error)
        else:
            return evolve(formats.read_file(path), origin=origin)
    raise next((error for error in errors if not isinstance(error, download.Absent)), errors[0])
