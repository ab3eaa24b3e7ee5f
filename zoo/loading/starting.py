"""The weights that a named model starts from: initial ones, a source's, or its backbone's."""

from collections.abc import Mapping
from typing import Any

from zoo.base.errors import ZooError
from zoo.entry import Entry
from zoo.files.paths import PathLike
from zoo.graph.adapt import Variation
from zoo.graph.initializers import initial_weights
from zoo.loading import sources
from zoo.loading.reference import names_weights, split_name
from zoo.loading.resolve import Assembly, Options, describe, from_name, pretrained
from zoo.weights import catalog, fitting
from zoo.weights.matching.match import Match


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
    published = catalog.releases(entry.catalog_name) and key not in entry.stated and backbone == entry.row.get(key)
    if source is None and backbone and (names_weights(backbone) or (pretrained and not published)):
        return _on_backbone(entry, backbone, options, seed)
    if source is None and not pretrained:
        return Assembly(spec, initial_weights(spec.graph, seed), [])
    source = sources.default_tag(entry.catalog_name) if source is None else source
    return from_name(entry, sources.open_source(source, entry.catalog_name), options, seed)


def _on_backbone(entry: Entry, backbone: Any, options: Options, seed: int) -> Assembly:
    key, fields = entry.backbone_field or "", dict(backbone) if isinstance(backbone, Mapping) else {"name": backbone}
    name = fields.pop("name")
    trunk = pretrained(name, fields)
    spec = entry.describe(**{**options, key: trunk.spec})
    taken = {f"{key}.{each}": array for each, array in trunk.weights.items() if f"{key}.{each}" in spec.graph.params}
    found, asked = Match(taken, [], backbone_only=True), Variation(None, spec.in_channels, spec.input_size)
    grids = {f"{key}.{each}": grid for each, grid in trunk.spec.graph.grids.items()}
    return Assembly(spec, fitting.fit(found, _title(name), spec, spec.graph, asked, seed, grids), [])


def _title(model: PathLike) -> str:
    return str(model) if names_weights(model) else f"{model}.{sources.default_tag(split_name(model)[0].catalog_name)}"
