"""The weights that a named model starts from: initial ones, a source's, or its backbone's."""

import logging
from collections.abc import Mapping
from typing import Any

from zoo import registry, sources
from zoo.assembly import Assembly, Options, describe, from_name, names_weights, pretrained, split_name
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.graph.initializers import initial_weights
from zoo.weights import catalog, fitting

log = logging.getLogger(__name__)


def starting(
    model: PathLike, weights: sources.Source | None, pretrained: bool, options: Options, seed: int
) -> Assembly:
    """A named model with the weights that are asked for, or else initial ones.

    A model on a backbone for which no whole weights are published takes the backbone's.
    """
    (entry, tag), spec = split_name(model), describe(model, options)
    if tag is not None and weights is not None:
        raise ZooError(f"{model} names its weights already. Leave out weights, or the tag.")
    source, key = tag if weights is None else weights, entry.backbone_field or ""
    backbone = {**entry.row, **options}.get(key)
    published = catalog.releases(entry.name) and backbone == entry.row.get(key)
    if source is None and backbone and (names_weights(backbone) or (pretrained and not published)):
        return _on_backbone(entry, backbone, options, seed)
    if source is None and not pretrained:
        return Assembly(spec, initial_weights(spec.graph, seed), [])
    source = sources.default_tag(entry.name) if source is None else source
    return from_name(entry, sources.open_source(source, entry.name), options, seed)


def _on_backbone(entry: registry.Entry, backbone: Any, options: Options, seed: int) -> Assembly:
    key, fields = entry.backbone_field or "", dict(backbone) if isinstance(backbone, Mapping) else {"name": backbone}
    name = fields.pop("name")
    trunk = pretrained(name, fields)
    spec = entry.describe(**{**options, key: trunk.spec})
    taken = {f"{key}.{each}": array for each, array in trunk.weights.items() if f"{key}.{each}" in spec.graph.params}
    for stem in (f"{layer}.weight" for layer in spec.graph.stem if spec.in_channels != trunk.spec.in_channels):
        taken[stem] = fitting.adapt_stem(taken[stem], spec.in_channels)
    log.warning(
        "%s: only the backbone is pretrained, from %s. The layers after it are new, and need training.",
        entry.name,
        _title(name),
    )
    new = initial_weights(spec.graph, seed, [each for each in spec.graph.params if each not in taken])
    return Assembly(spec, {each: (taken if each in taken else new)[each] for each in spec.graph.params}, [])


def _title(model: PathLike) -> str:
    return str(model) if names_weights(model) else f"{model}.{sources.default_tag(str(model))}"
