"""A repository of the hub, or a folder laid out like one: its weights, and the model that timm's config describes."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from zoo import registry
from zoo.base.errors import ZooError, nearest
from zoo.importers import timm_config
from zoo.weights import download
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.formats import detect

log = logging.getLogger(__name__)

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def is_folder(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in _WEIGHTS)


def from_folder(path: Path, model: str | None) -> Checkpoint:
    def get(name: str) -> Path:
        if not os.path.isfile(path / name):
            raise download.Absent(f"{path} has no {name}. Check the path.")
        return path / name

    return _open(str(path), get, model)


def from_hub(address: str, model: str | None) -> Checkpoint:
    """`address` names no file. The client retries for long, so after one failure only the cache is asked."""
    failures: list[ZooError] = []

    def get(name: str) -> Path:
        try:
            return download.fetch(str(download.file_of(address, name)), cached_only=bool(failures))
        except download.Absent:
            raise
        except ZooError as error:
            failures.append(error)
            raise failures[0] from None

    return _open(address, get, model)


def _open(origin: str, get: Callable[[str], Path], model: str | None) -> Checkpoint:
    """Where the user names a `model`, the weights may serve although their config describes none of ours."""
    try:
        file, fault = get(timm_config.NAME), None
    except ZooError as error:
        file, fault = None, None if isinstance(error, download.Absent) else error
    config = timm_config.read(file, origin) if file else None
    if config and (obstacle := _obstacle(config)):
        if model is None:
            raise ZooError(f"{origin} cannot be opened: {obstacle} To try its weights on a model, name that too.")
        log.warning("%s: %s So compare this %s's outputs with the original's.", origin, obstacle, model)
        return evolve(_weights(origin, get), preprocessing=config.preprocessing())
    checkpoint = _weights(origin, get)
    if fault:
        log.warning("the weights are taken without their %s: %s", timm_config.NAME, fault)
    if config is None:
        return checkpoint
    entry = registry.find(config.architecture)
    cfg = entry.own_fields(checkpoint.naming.cfg if checkpoint.naming else {})
    try:
        return evolve(checkpoint, spec=config.annotate(entry.describe(**cfg, **config.options())))
    except ZooError as error:
        raise ZooError(f"the {timm_config.NAME} of {origin}: {error}") from None


def _obstacle(config: timm_config.Config) -> str | None:
    if not registry.own_name(config.architecture):
        near = ", ".join(nearest(config.architecture, registry.spellings(), 0.0))
        return f"we lack its architecture, {config.architecture!r:.80}. The nearest that we have: {near}."
    try:
        config.options()
    except ZooError as error:
        return str(error)
    return None


def _weights(origin: str, get: Callable[[str], Path]) -> Checkpoint:
    faults = []
    for name in _WEIGHTS:  # offline, a file that the repository lacks looks like one that is not cached
        try:
            path = get(name)
        except ZooError as error:
            faults.append(error)
        else:
            return evolve(detect.read(path), origin=origin, path=path)
    raise next((each for each in faults if not isinstance(each, download.Absent)), faults[0])
