"""From a function that traces a source to a finished Graph: raised, named and marked, with its weights."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from zoo.base import limits
from zoo.base.arrays import DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.graph import marks, ops
from zoo.graph.builder import Value
from zoo.graph.graph import INPUT, Graph, find_ancestors
from zoo.graph.rewrite import Rule, rewrite_tracking
from zoo.importers.tracing import raising
from zoo.importers.tracing.constants import is_parameter, source_name
from zoo.importers.tracing.draft import Draft
from zoo.importers.tracing.naming import name_nodes, name_outputs
from zoo.importers.tracing.picture import Picture
from zoo.importers.tracing.tensor import Operand, Tensor, as_map, as_plain, as_tensor, from_map, wrap
from zoo.weights.mapping import Row

# The second and third size at which a source is traced, as what is added to its height and width.
_EVEN_GROWTH = (64, 128)
_ODD_GROWTH = (33, 95)  # halving keeps the first odd if it rounds up, and the second if it rounds down
_LIKE_ASPECT = 1.25


@frozen(eq=False)
class Tensors:
    """What a trace gives, under the source's names. `inner` are tensors that the source's runtime can show too."""

    outputs: Mapping[str, Operand]
    inner: Mapping[str, Tensor]


Trace = Callable[[Operand], Tensors]  # from the source's input. It calls `draft.current().begin` before each op.


@frozen(eq=False)
class Traced:
    graph: Graph
    weights: Weights
    rows: list[Row]
    sources: dict[str, tuple[str, Tensor]]  # by layer: the source's tensor that holds the same numbers


@frozen(eq=False)
class _Pass:
    """One trace at one size, after the rules. Nodes still go by their ids."""

    draft: Draft
    graph: Graph
    moved: Mapping[str, str]
    weights: Weights
    tensors: Mapping[str, Tensor]
    output_names: tuple[str, ...]


def trace_graph(
    trace: Trace,
    picture: Picture,
    size: tuple[int, int],
    rules: Sequence[Rule] = raising.RULES,
    reads_size: bool = True,
) -> Traced:
    """A source that has layers already needs no `rules`. Unless it `reads_size`, it is traced only once."""
    limits.check_numbers((picture.batch or 1) * picture.channels * math.prod(size), "its batch of inputs")
    first = _trace_once(trace, picture, Draft((picture.channels, *size), picture.batch or 1), rules)
    graph = first.graph
    sized = _find_sized(first, trace, picture, rules) if reads_size else set()
    names = name_nodes(graph, first.draft.labels)
    owners = _find_owners(graph, first.weights)
    nodes = tuple(
        evolve(
            node,
            name=names[node.name],
            inputs=tuple(names[name] for name in node.inputs),
            shares=names[owners[node.name]] if node.name in owners else "",
            sized=node.name in sized,
        )
        for node in graph.nodes
    )
    named = Graph(
        graph.input_shape, nodes, tuple(names[name] for name in graph.outputs), output_names=first.output_names
    )
    named = evolve(named, heads=marks.find_heads(named))
    named = evolve(named, features=marks.find_features(named))
    by_name = {
        named.tensor(names[layer], role): first.weights[tensor]
        for layer in graph.layers
        for role, tensor in graph.tensors(layer).items()
    }
    rows = [
        Row(source_name(array) or None, name, array.shape, "" if source_name(array) else "computed, or made neutral")
        for name, array in by_name.items()
    ]
    weights = {name: np.ascontiguousarray(array, np.float32).view(np.ndarray) for name, array in by_name.items()}
    return Traced(named, weights, rows, _find_sources(first, names))


def _trace_once(trace: Trace, picture: Picture, draft: Draft, rules: Sequence[Rule]) -> _Pass:
    with draft.tracing():
        tensors = trace(picture.as_input(draft))
        draft.begin("")
        outputs = {name: _as_output(as_tensor(x), picture, draft.input) for name, x in tensors.outputs.items()}
    ends = tuple(x.value.name for x in outputs.values())
    channels, height, width = draft.input.shape
    needed = find_ancestors(draft.nodes.values(), ends)
    nodes = tuple(node for node in draft.nodes.values() if node.name in needed)
    graph = Graph((channels, height, width), nodes, ends)
    graph, weights, moved = rewrite_tracking(graph, draft.weights, rules)
    output_names = name_outputs(outputs) if len(outputs) > 1 else ()
    return _Pass(draft, graph, moved, weights, {**tensors.inner, **outputs}, output_names)


def _as_output(x: Tensor, picture: Picture, image: Value) -> Tensor:
    """A map where it is one. Anything else keeps the source's axes, less a first one that is the batch."""
    if layout := x.layout or _guess_layout(x, picture, image):
        return from_map(as_map(x, layout), layout, x.batch_axis)
    shape = x.example_shape
    own_shape = shape[1:] if shape[:1] == (1,) else shape
    return wrap(as_plain(x, own_shape or (1,)), shape, x.batch_axis)


def _guess_layout(x: Tensor, picture: Picture, image: Value) -> DataFormat | None:
    """An output of general ops is a map if, laid out as the picture is, it has one place or the picture's aspect."""
    if x.ndim != 4 or x.example_shape[0] != 1 or x.batch_axis:
        return None
    layout: DataFormat = "NCHW" if "CHW" in picture.axes else "NHWC"
    height, width = x.shape[2:] if layout == "NCHW" else x.shape[1:3]
    likeness = (height / width) / (image.shape[1] / image.shape[2])
    return layout if (height, width) == (1, 1) or abs(math.log(likeness)) < math.log(_LIKE_ASPECT) else None


def _find_sized(first: _Pass, trace: Trace, picture: Picture, rules: Sequence[Rule]) -> set[str]:
    """The nodes that would be others if the source were traced at another size, with all that follow them.

    Many sound models cannot take an odd size. So a failure counts only at the even one.
    """
    channels, height, width = first.graph.input_shape
    differing: set[str] = set()
    for growth in (_EVEN_GROWTH, _ODD_GROWTH):
        draft = Draft((channels, height + growth[0], width + growth[1]), first.draft.batch)
        try:
            other = _trace_once(trace, picture, draft, rules)
            ours, theirs = first.graph.nodes, {node.name: node for node in other.graph.nodes}
            differing |= set(first.graph.outputs) - set(other.graph.outputs)  # a last resize or crop did nothing here
            differing |= _find_changed_tables(first, other)
        except ZooError:
            if growth == _ODD_GROWTH:
                continue
            ours, theirs = tuple(first.draft.nodes.values()), draft.nodes
        differing |= {node.name for node in ours if theirs.get(node.name) != node}
    for node in first.draft.nodes.values():
        if differing.intersection(node.inputs):
            differing.add(node.name)
    return differing | {first.moved[name] for name in differing if name in first.moved}


def _find_changed_tables(first: _Pass, other: _Pass) -> set[str]:
    tables = [node for node in first.graph.nodes if isinstance(node.op, ops.Table)]
    weights = {node.name: node.tensor("weight") for node in tables if node.tensor("weight") in other.weights}
    return {node for node, name in weights.items() if not np.array_equal(first.weights[name], other.weights[name])}


def _find_owners(graph: Graph, weights: Weights) -> dict[str, str]:
    """For each layer that reads the same tensors of the source as an earlier one, that layer.

    Exporters store equal tensors once, so two norms that start alike are not taken to be one.
    """
    earliest: dict[object, str] = {}
    owners = {}
    for layer, params in graph.layers.items():
        arrays = [weights[name] for name in graph.tensors(layer).values()]
        if not any(map(source_name, arrays)) or not (graph.has_kernel(layer) or any(map(is_parameter, arrays))):
            continue
        key = (isinstance(graph[layer].op, ops.Bare), tuple(params.items()), tuple(map(source_name, arrays)))
        owner = earliest.setdefault((key, arrays[0].flat[:8].tobytes()), layer)  # they may be parts of one tensor
        if owner != layer and all(
            map(np.array_equal, arrays, (weights[name] for name in graph.tensors(owner).values()))
        ):
            owners[layer] = owner
    return owners


def _find_sources(traced: _Pass, names: Mapping[str, str]) -> dict[str, tuple[str, Tensor]]:
    """Where a rule merged nodes, the last of them has the merged one's value."""
    place = {name: index for index, name in enumerate(traced.draft.nodes)}
    sources = {}
    for source, x in sorted(traced.tensors.items(), key=lambda item: place.get(item[1].value.name, -1)):
        node = traced.moved.get(x.value.name, x.value.name)
        if node in names and node != INPUT:
            sources[names[node]] = (source, x)
    return sources
