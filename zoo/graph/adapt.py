"""Passes over a ModelSpec: a new head, other input channels, another input size, feature outputs."""

from collections.abc import Mapping
from typing import Any

from attrs import evolve, field, fields_dict, frozen

from zoo.base.errors import ZooError
from zoo.base.schema import structure, within
from zoo.graph import ops
from zoo.graph.builder import pair
from zoo.graph.graph import Node
from zoo.graph.ops import ShapeError
from zoo.graph.spec import Classification, Detection, Embedding, FeatureMaps, ModelSpec, Resize


@frozen
class Variation:
    """The options that every model takes. None keeps what the model has."""

    num_classes: int | None = field(default=None, validator=within(0, 10**6))
    in_channels: int | None = field(default=None, validator=within(1, 4096))
    input_size: int | tuple[int, int] | None = field(default=None, validator=within(1, 2**15))
    features_only: bool = False
    resize: Resize | None = None

    def apply(self, spec: ModelSpec) -> ModelSpec:
        # Cut first: the trunk alone can take sizes that are too small for the head.
        if self.features_only:
            spec = feature_maps(spec)
        elif self.num_classes is not None:
            spec = with_classes(spec, self.num_classes)
        if self.in_channels is not None:
            spec = with_channels(spec, self.in_channels)
        return self.with_resize(spec if self.input_size is None else with_size(spec, pair(self.input_size)))

    def with_resize(self, spec: ModelSpec) -> ModelSpec:
        return evolve(spec, preprocessing=evolve(spec.preprocessing, resize=self.resize)) if self.resize else spec


def split_options(options: Mapping[str, Any], model: str) -> tuple[Variation, dict[str, Any]]:
    """The options that every model takes, checked, and the others."""
    shared = {key: value for key, value in options.items() if key in fields_dict(Variation)}
    return structure(shared, Variation, model), {key: options[key] for key in options if key not in shared}


def with_classes(spec: ModelSpec, count: int) -> ModelSpec:
    graph = spec.graph
    if count == spec.num_classes:
        return spec
    if isinstance(spec.task, Embedding) and len(graph.shapes[graph.outputs[0]]) == 1 and "head" not in graph.shapes:
        head = Node("head", ops.Dense(count), graph.outputs)
        graph = evolve(graph, nodes=(*graph.nodes, head), outputs=(head.name,), heads=(head.name,))
        return evolve(spec, graph=graph, task=Classification())
    if not graph.heads:
        raise ZooError(f"{spec.name} has no head to resize. Leave out num_classes.")
    if count == 0:
        return _embedding(spec)
    if isinstance((last := graph[graph.outputs[0]]).op, ops.Rescale):  # the units of a regressor's old outputs
        graph = graph.ending_at(last.inputs)
    nodes = {node.name: node for node in graph.nodes}
    for index, name in enumerate(graph.heads):
        op, width = graph[name].op, spec.task.head_width(index, count)
        assert isinstance(op, ops.Conv | ops.Dense)
        resized = evolve(op, filters=width) if isinstance(op, ops.Conv) else evolve(op, units=width)
        nodes[name] = evolve(nodes[name], op=resized)
    return evolve(spec, graph=evolve(graph, nodes=tuple(nodes.values())), labels=(), label_ids=())


def with_channels(spec: ModelSpec, count: int) -> ModelSpec:
    if count == spec.in_channels:
        return spec
    try:
        graph = evolve(spec.graph, input_shape=(count, *spec.input_size))
    except ShapeError as error:
        raise ZooError(f"{spec.name} cannot take in_channels={count}: {error} Leave out in_channels.") from None
    return evolve(spec, graph=graph, preprocessing=spec.preprocessing.for_channels(count))


def with_size(spec: ModelSpec, size: tuple[int, int]) -> ModelSpec:
    try:
        return _resized(spec, size)
    except ShapeError as error:
        tries = min(1024, 100_000 // len(spec.graph.nodes))
        larger = next((side for side in range(min(size), min(size) + tries) if _takes(spec, side)), None)
        remedy = f"The next size that works is {larger}." if larger else f"Its own size is {spec.input_size}."
        raise ZooError(f"{spec.name} cannot take an input of {size[0]}x{size[1]}: {error} {remedy}") from None


def feature_maps(spec: ModelSpec) -> ModelSpec:
    if not spec.graph.features:
        raise ZooError(f"{spec.name} has no feature maps. Leave out features_only.")
    graph, maps = spec.graph, []
    for name in graph.features:
        if len(graph.shapes[name]) == 2:
            grid = Node(f"{name}.grid", ops.Grid(), (graph.patches(name), name))
            graph, name = evolve(graph, nodes=(*graph.nodes, grid)), grid.name
        maps.append(name)
    graph = evolve(graph.ending_at(maps), heads=(), features=tuple(maps))
    return evolve(spec, graph=graph, task=FeatureMaps(), labels=(), label_ids=())


def every_layer(spec: ModelSpec) -> ModelSpec:
    """The model with each of its layers as an output."""
    layers = tuple(node.name for node in spec.graph.nodes)
    return ModelSpec(evolve(spec.graph, outputs=layers), FeatureMaps(), spec.preprocessing)


def _embedding(spec: ModelSpec) -> ModelSpec:
    if isinstance(spec.task, Detection) or len(spec.graph.heads) > 1:
        raise ZooError(f"{spec.name} has no single embedding. In place of num_classes=0, pass features_only=True.")
    head = spec.graph[spec.graph.heads[0]]
    graph = spec.graph.ending_at(head.inputs)
    if len(graph.shapes[head.inputs[0]]) == 3:
        pool = Node(head.name, ops.GlobalPool(), head.inputs)
        graph = evolve(graph, nodes=(*graph.nodes, pool), outputs=(pool.name,))
    return evolve(spec, graph=graph, task=Embedding(), labels=(), label_ids=())


def _resized(spec: ModelSpec, size: tuple[int, int]) -> ModelSpec:
    step = spec.task.size_step(spec.graph)
    if size[0] % step or size[1] % step:
        raise ShapeError(f"its height and width must be multiples of {step}.")
    return evolve(spec, graph=evolve(spec.graph, input_shape=(spec.in_channels, *size)))


def _takes(spec: ModelSpec, side: int) -> bool:
    try:
        _resized(spec, (side, side))
    except ZooError:
        return False
    return True
