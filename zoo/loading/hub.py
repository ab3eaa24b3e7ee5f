"""A repository of the hub, or a folder laid out like one, with the model that timm or transformers describes in it.

A model file of ours describes itself, so a config beside it has no say.
"""

import logging
import os
import re
from pathlib import Path
from typing import Any

from attrs import evolve

from zoo import registry
from zoo.base.errors import ZooError, nearest, prefixed
from zoo.graph.ops import Pair
from zoo.graph.spec import Default, Preprocessing
from zoo.importers import timm_config
from zoo.importers.transformers import config as transformers_config
from zoo.importers.transformers import processor
from zoo.importers.transformers.architectures import Architecture, Inexact
from zoo.loading import formats, repository
from zoo.loading.position_grid import find_learnt_grid
from zoo.loading.repository import INDEX_SUFFIX, MODEL_FILE, WEIGHT_FILES, Repository
from zoo.weights import download
from zoo.weights.checkpoint import CANONICAL, Checkpoint
from zoo.weights.formats import safetensors

log = logging.getLogger(__name__)

_CONFIG = timm_config.NAME
_INDEX_ADDRESS = re.compile(rf"(?P<repo>[^/]+/[^/]+)/(?P<file>[^/@]+{re.escape(INDEX_SUFFIX)})(?P<revision>@.+)?")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.\w+$)")
# The fields that no shape shows. A model that the user names takes these from a config, and must have the others.
_UNSEEN_FIELDS = ("epsilon", "head_epsilon", "same_padding", "stride_on", "norm_each_layer", "antialias", "pool")


def read_path(path: Path, is_model_given: bool) -> Checkpoint:
    """A repository's folder, the index of its shards, or any one file."""
    if safetensors.is_model_file(path / MODEL_FILE):
        return repository.in_folder(path).read_weights()
    if any(os.path.isfile(path / name) for name in WEIGHT_FILES):
        return _read_repository(repository.in_folder(path), is_model_given)
    if path.name.endswith(INDEX_SUFFIX):
        return _read_repository(evolve(repository.in_folder(path.parent), weight_files=(path.name,)), is_model_given)
    checkpoint = formats.read_file(path)
    if _SHARD.search(path.name):
        index = _SHARD.sub("", path.name) + INDEX_SUFFIX
        log.warning("%s is one shard of a checkpoint. For all of it, give its %s.", path, index)
    elif path.name in WEIGHT_FILES and not checkpoint.spec and os.path.isfile(path.parent / _CONFIG):
        log.warning("%s is taken without the %s beside it. To follow that, give the folder.", path, _CONFIG)
    return checkpoint


def read_address(address: str, is_model_given: bool) -> Checkpoint:
    """A whole repository, or the one file that the address names."""
    if index := _INDEX_ADDRESS.fullmatch(address):
        whole = repository.on_hub(index["repo"] + (index["revision"] or ""))
        return _read_repository(evolve(whole, weight_files=(index["file"],)), is_model_given)
    if download.names_file(address):
        return evolve(formats.read_file(download.fetch(address)), origin=address)
    return _read_repository(repository.on_hub(address), is_model_given)


def _read_repository(repo: Repository, is_model_given: bool) -> Checkpoint:
    try:
        config_file = repo.fetch(_CONFIG)
    except download.Absent:
        return repo.read_weights()
    except ZooError as error:
        checkpoint = repo.read_weights()
        if not checkpoint.spec:
            log.warning("the weights are taken without their %s: %s", _CONFIG, error)
        return checkpoint
    if config := timm_config.read(config_file, repo.origin):
        return _read_timm(repo, config, is_model_given)
    data = repo.read_json(config_file)
    return (
        _read_transformers(repo, data, is_model_given) if transformers_config.is_config(data) else repo.read_weights()
    )


def _read_timm(repo: Repository, config: timm_config.Config, is_model_given: bool) -> Checkpoint:
    if obstacle := _find_obstacle(config):
        if not is_model_given:
            raise cannot_open(repo.origin, obstacle)
        _warn_of_obstacle(repo.origin, obstacle)
        return evolve(repo.read_weights(), preprocessing=config.preprocessing())
    checkpoint = repo.read_weights()
    if checkpoint.spec:
        return checkpoint
    entry = registry.find(config.architecture)
    implied = entry.own_fields(checkpoint.implied_fields)
    with prefixed(f"the {_CONFIG} of {repo.origin}"):
        fields = implied | config.options()
        spec = config.annotate(entry.describe(**fields, **find_learnt_grid(checkpoint, entry, fields)))
    return evolve(checkpoint, spec=evolve(spec, defaults=config.defaults), cfg=_unseen({**entry.row, **implied}))


def _find_obstacle(config: timm_config.Config) -> str | None:
    """Why the config describes no model of ours."""
    if not registry.own_name(config.architecture):
        near = ", ".join(nearest(config.architecture, [*registry.spellings(), *registry.variants()], 0.0))
        return f"we lack its architecture, {config.architecture!r:.80}. The nearest that we have: {near}."
    try:
        config.options()
    except ZooError as error:
        return str(error)
    return None


def _read_transformers(repo: Repository, data: dict[str, Any], is_model_given: bool) -> Checkpoint:
    """The tensors of a model that we lack can still be listed and converted, so its obstacle waits for a use."""
    checkpoint = evolve(repo.read_weights(), layout=CANONICAL)
    if checkpoint.spec:
        return checkpoint
    try:
        return _with_transformers_model(checkpoint, repo, data)
    except Inexact as obstacle:
        if is_model_given:
            _warn_of_obstacle(repo.origin, str(obstacle))
        return evolve(checkpoint, obstacle=str(obstacle))


def _with_transformers_model(checkpoint: Checkpoint, repo: Repository, data: dict[str, Any]) -> Checkpoint:
    where = f"the {_CONFIG} of {repo.origin}"
    architecture, head = transformers_config.read(data, where)
    fields = architecture.fields()
    size, preprocessing = _read_processor(repo, architecture) or (architecture.image_size, None)
    options = {"num_classes": head.num_classes, "in_channels": architecture.num_channels, "input_size": size}
    with prefixed(where):
        spec = head.annotate(_nearest_entry(architecture.MODELS, fields).describe(**fields, **options))
    architecture.check_graph(spec.graph)
    defaults: tuple[Default, ...] = ()
    if preprocessing is None:
        preprocessing = checkpoint.known_preprocessing or spec.preprocessing
        defaults = ("preprocessing",) if size else ("input_size", "preprocessing")
    spec = evolve(spec, preprocessing=preprocessing.for_channels(spec.in_channels), defaults=defaults)
    return evolve(transformers_config.without_pooler(checkpoint), spec=spec, cfg=_unseen(fields))


def _read_processor(repo: Repository, architecture: Architecture) -> tuple[Pair, Preprocessing] | None:
    try:
        file = repo.fetch(processor.NAME)
    except ZooError as error:
        cause = f"{repo.origin} has no {processor.NAME}." if isinstance(error, download.Absent) else error
        log.warning("%s So its preprocessing is only a default, which `zoo show` prints.", cause)
        return None
    return processor.read(repo.read_json(file), architecture.PROCESSOR, f"the {processor.NAME} of {repo.origin}")


def _nearest_entry(names: tuple[str, ...], fields: dict[str, Any]) -> registry.Entry:
    """The first of these models whose row differs from the fields the least."""

    def differences(entry: registry.Entry) -> list[str]:
        defaults = {key: attribute.default for key, attribute in entry.cfg_fields().items()}
        return [key for key, value in fields.items() if entry.row.get(key, defaults.get(key)) != value]

    return min(map(registry.find, names), key=lambda entry: len(differences(entry)))


def _unseen(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key in _UNSEEN_FIELDS}


def cannot_open(origin: str, obstacle: str) -> ZooError:
    return ZooError(f"{origin} cannot be opened: {obstacle} To try its weights on a model, name that too.")


def _warn_of_obstacle(origin: str, obstacle: str) -> None:
    log.warning("%s: %s So compare this model's outputs with the original's.", origin, obstacle)
