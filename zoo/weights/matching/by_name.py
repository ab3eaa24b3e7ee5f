"""Pairing a source's layers with a Graph's by their names, or as the user's overrides say."""

from zoo.base.errors import ZooError, unknown
from zoo.graph.graph import Graph
from zoo.weights.matching.grouping import Layer, Pairs
from zoo.weights.matching.overrides import Overrides
from zoo.weights.namings import Naming, strip_outer_modules


def pair_by_name(layers: list[Layer], graph: Graph, naming: Naming | None) -> Pairs:
    """The pairs, if most names are the graph's. A few alone would be a coincidence."""
    sources = [layer.name for layer in layers]
    readings = [sources, *strip_outer_modules(sources)]
    pairs = max((_translate(sources, names, graph, naming) for names in readings), key=len)
    one_to_one = len(set(pairs.values())) == len(pairs)
    most_names_fit = 2 * len(pairs) > min(len(layers), len(graph.layers))
    return pairs if one_to_one and most_names_fit else {}


def pair_by_overrides(layers: list[Layer], graph: Graph, overrides: Overrides, model_name: str) -> Pairs:
    """Those of `layer_name_map`, and the layers to which `param_name_map` gave a name of the graph."""
    pairs = {source: target for source, target in overrides.layer_name_map.items() if target is not None}
    for layer in layers:
        renamed = any(source in overrides.param_name_map for source in layer.sources.values())
        if renamed and layer.name in graph.layers:
            pairs[layer.name] = layer.name
    for target in pairs.values():
        if target not in graph.layers:
            raise ZooError(f"in the map: {unknown(f'layer of {model_name}', target, graph.layers)}")
    if len(set(pairs.values())) < len(pairs):
        raise ZooError("in the map: two layers have one target. Give each its own.")
    return pairs


def _translate(sources: list[str], names: list[str], graph: Graph, naming: Naming | None) -> Pairs:
    """The layers that the graph has, when `sources` are read as `names`."""
    if naming and naming.rename:
        names = [naming.rename(name, graph) for name in names]
    return {source: name for source, name in zip(sources, names, strict=True) if name in graph.layers}
