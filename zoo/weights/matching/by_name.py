"""Pairing a source's layers with a Graph's by their names, or as the user's overrides say."""

from zoo.base.errors import ZooError, unknown
from zoo.graph.graph import Graph
from zoo.weights.matching.grouping import Layer, Pairs
from zoo.weights.matching.overrides import Overrides
from zoo.weights.namings import Naming, strip_wrappers


def pair_by_name(layers: list[Layer], graph: Graph, naming: Naming | None) -> Pairs:
    """The pairs, if most names are the graph's. A few alone would be a coincidence."""
    names = {layer.name: _translate(layer.name, graph, naming) for layer in layers}
    pairs = max(_within(graph, names), _within(graph, _strip_outer_module(names)), key=len)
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


def _translate(name: str, graph: Graph, naming: Naming | None) -> str:
    if name not in graph.layers:
        name = strip_wrappers(name)
    return naming.rename(name, graph) if naming and naming.rename else name


def _strip_outer_module(names: Pairs) -> Pairs:
    """A model that was saved inside another module has that module's attribute before every name."""
    first_name = next(iter(names.values()), "")
    prefix = first_name.partition(".")[0] + "."
    return {source: name.removeprefix(prefix) for source, name in names.items()}


def _within(graph: Graph, names: Pairs) -> Pairs:
    return {source: name for source, name in names.items() if name in graph.layers}
