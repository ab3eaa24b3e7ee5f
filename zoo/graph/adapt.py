"""Passes over a ModelSpec: a new head, other input channels, another input size, other outputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, field, fields_dict, frozen

from zoo.base import limits
from zoo.base.errors import ZooError, abridge, prefixed, unknown
from zoo.base.schema import structure, within
from zoo.graph import marks, ops
from zoo.graph.builder import pair
from zoo.graph.evidence import infer_segmentation, infer_task_from_graph
from zoo.graph.graph import Graph, Node
from zoo.graph.heads import resize_heads
from zoo.graph.mask_ending import find_mask_ending
from zoo.graph.ops import ShapeError
from zoo.graph.spec import ModelSpec, Resize, as_stated
from zoo.graph.task_records import (
    BinaryClassification,
    Classification,
    Embedding,
    FeatureMaps,
    MultiLabel,
    PictureScores,
    Regression,
    Segmentation,
    TaskRecord,
)

OutIndices = int | tuple[int, ...]  # the last so many feature maps, or their numbers

_NEW_HEAD = "head"
_CUT_FOR_A_HEAD = "Leave out num_classes, or cut the model with outputs at a vector, which then gets a new head."
_MOST_SIZES_TO_TRY = 1024
_MOST_NODES_TO_TRY = 100_000  # over all the sizes, so that a deep model's error comes quickly too


@frozen
class Variation:
    """The options that every model takes. None keeps what the model has."""

    num_classes: int | None = field(default=None, validator=within(0, 10**6))
    in_channels: int | None = field(default=None, validator=within(1, 4096))
    input_size: int | tuple[int, int] | None = field(default=None, validator=within(1, 2**15))
    features_only: bool = False
    out_indices: OutIndices | None = None
    resize: Resize | None = None

    def check_complete(self) -> None:
        """Raise if an option lacks one that it needs. Call it only once the options from all sources are merged."""
        if self.out_indices is not None and not self.features_only:
            raise ZooError("out_indices chooses among feature maps. Pass features_only=True too, or leave it out.")

    def apply(self, spec: ModelSpec) -> ModelSpec:
        self.check_complete()
        with prefixed(spec.name, limits.TooLarge):
            # Cut first: the trunk alone can take sizes that are too small for the head.
            if self.features_only:
                spec = feature_maps(spec, self.out_indices)
            elif self.num_classes is not None:
                spec = with_classes(spec, self.num_classes)
            if self.in_channels is not None:
                spec = with_channels(spec, self.in_channels)
            if self.input_size is not None:
                spec = as_stated(with_size(spec, pair(self.input_size)), "input_size")
        return self.apply_resize(spec)

    def apply_resize(self, spec: ModelSpec) -> ModelSpec:
        if self.resize is None:
            return spec
        return evolve(spec, preprocessing=evolve(spec.preprocessing, resize=self.resize))


def split_options(options: Mapping[str, Any], model: str) -> tuple[Variation, dict[str, Any]]:
    """The options that every model takes, checked; and the others, which are fields of its family."""
    shared = {key: value for key, value in options.items() if key in fields_dict(Variation)}
    fields = {key: value for key, value in options.items() if key not in shared}
    return structure(shared, Variation, model), fields


def with_classes(spec: ModelSpec, count: int) -> ModelSpec:
    """The model with heads for `count` classes. 0 cuts its head off, and an embedding gets a classifier's."""
    if isinstance(spec.task, Embedding):
        return _embedding_with_classes(spec, count)
    if count == spec.num_classes:
        return spec
    if isinstance(spec.task, Segmentation):
        return _segmenter_with_classes(spec, count)
    if isinstance(spec.task, PictureScores) and not spec.graph.heads:
        spec = evolve(spec, graph=evolve(spec.graph, heads=marks.find_heads(spec.graph, gives_scores=True)))
    if not spec.graph.heads:
        raise _no_head(spec)
    if count == 0:
        return _embedding(spec)
    if isinstance(spec.task, BinaryClassification) and count > 2:  # one sigmoid cannot choose among more
        spec = _unlabelled(spec, spec.graph.without_ending(), Classification())
    return _with_new_heads(spec, spec.graph, count)


def _embedding_with_classes(spec: ModelSpec, count: int) -> ModelSpec:
    """A vector gets a head. A map of scores has one already."""
    graph = spec.graph
    if graph.output_types[0].is_one_place:
        return evolve(spec, graph=_with_added_head(graph, count), task=Classification()) if count else spec
    ending = find_mask_ending(graph)
    is_unmarked_segmenter = infer_segmentation(evolve(graph, heads=marks.find_heads(graph)), None) is not None
    if count and ending and (is_unmarked_segmenter or ending.gives == "levels"):
        return with_classes(as_segmenter(spec), count)
    heads = () if graph.last_activation() and not graph.link_function() else marks.find_heads(graph)
    if count == 0 and heads and graph.outputs[0] not in graph.features:
        raise _no_embedding(spec)
    if count == 0:
        return spec
    if not heads:
        raise _no_head(spec)
    return _with_new_heads(spec, evolve(graph, heads=heads), count)


def as_segmenter(spec: ModelSpec) -> ModelSpec:
    """The trained model, with its output read as a mask. Raises ZooError if it cannot be."""
    graph = evolve(spec.graph, heads=spec.graph.heads or marks.find_heads(spec.graph, gives_scores=True))
    if isinstance(spec.task, Segmentation):
        return evolve(spec, graph=graph, task=evolve(spec.task, doubt=""))
    if spec.graph.output_types[0].is_one_place:
        raise ZooError(
            f"{spec.name} answers for a whole picture, and gives no mask. To segment with it, train a segmenter that "
            "has it as its backbone: unet_resnet18, with --set backbone=MODEL."
        )
    Segmentation().check_graph(spec.graph, spec.name)
    return with_record(evolve(spec, graph=graph), Segmentation())


def _segmenter_with_classes(spec: ModelSpec, count: int) -> ModelSpec:
    """1 asks for one channel, which is the second of two classes. An ending that cannot follow is cut off."""
    graph, ending = as_segmenter(spec).graph, find_mask_ending(spec.graph)
    assert ending is not None
    if count == 0:
        raise _no_embedding(spec)
    if count == graph.types[ending.logits].channels:
        return spec
    if count == 1 or ending.are_apart or ending.gives == "levels":
        graph = graph.ending_at([ending.logits])
    if not graph.heads:
        raise _no_head(spec)
    return _with_new_heads(_unlabelled(spec, graph, Segmentation()), graph, count)


def _with_added_head(graph: Graph, count: int) -> Graph:
    name = graph.unused_name(_NEW_HEAD)
    if graph.output_types[0].kind == "map":
        graph = graph.followed_by(Node(graph.unused_name(f"{name}_pool"), ops.GlobalPool(), graph.outputs))
    return evolve(graph.followed_by(Node(name, ops.Dense(count), graph.outputs)), heads=(name,))


def _with_new_heads(spec: ModelSpec, graph: Graph, count: int) -> ModelSpec:
    last = graph[graph.outputs[0]]
    if isinstance(last.op, ops.Rescale) and len(graph.outputs) == 1:  # the units of a regressor's old outputs
        graph = evolve(graph.ending_at(last.inputs), output_names=graph.output_names)
    widths = {name: spec.task.head_width(index, count) for index, name in enumerate(graph.heads)}
    try:
        return _unlabelled(spec, resize_heads(graph, widths), spec.task)
    except ShapeError as error:
        raise ZooError(f"{spec.name} cannot take num_classes={count}: {error} {_CUT_FOR_A_HEAD}") from None


def _no_embedding(spec: ModelSpec) -> ZooError:
    return ZooError(f"{spec.name} has no single embedding. In place of num_classes=0, pass features_only=True.")


def _no_head(spec: ModelSpec) -> ZooError:
    return ZooError(
        f"{spec.name} has no head to resize: no conv or dense layer alone gives its outputs their width. "
        f"{_CUT_FOR_A_HEAD}"
    )


def with_record(spec: ModelSpec, task: TaskRecord) -> ModelSpec:
    """The trained model, with another meaning for its outputs. It keeps its labels if they still fit.

    A regressor's outputs are numbered otherwise, since training takes the head of one without labels to be new.
    """
    if task.NEEDS_WHOLE_PICTURE and spec.preprocessing.resize == "crop":
        spec = evolve(spec, preprocessing=evolve(spec.preprocessing, resize="stretch", crop_fraction=1.0))
    changed = _unlabelled(spec, spec.graph, task)
    if spec.labels and len(spec.labels) == changed.num_classes:
        return evolve(changed, labels=spec.labels, label_ids=spec.label_ids)
    if isinstance(task, Regression):
        return evolve(changed, labels=tuple(map(str, range(changed.num_classes))))
    return changed


def with_channels(spec: ModelSpec, count: int) -> ModelSpec:
    if count == spec.in_channels:
        return spec
    try:
        graph = evolve(spec.graph, input_shape=(count, *spec.input_size))
    except ShapeError as error:
        raise ZooError(f"{spec.name} cannot take in_channels={count}: {error} Leave out in_channels.") from None
    return evolve(spec, graph=graph, preprocessing=spec.preprocessing.for_channels(count))


def with_size(spec: ModelSpec, size: tuple[int, int]) -> ModelSpec:
    sized = next((node.name for node in spec.graph.nodes if node.sized), None)
    if sized and size != spec.input_size:
        height, width = spec.input_size
        raise ZooError(
            f"{spec.name} cannot take an input of {size[0]}x{size[1]}: its layer {sized} holds numbers that were "
            f"worked out for {height}x{width}. If its source leaves the size free, import that with the new "
            "input_size. Or else keep the size, or cut the model before that layer with outputs."
        )
    try:
        return _resized(spec, size)
    except ShapeError as error:
        tries = min(_MOST_SIZES_TO_TRY, _MOST_NODES_TO_TRY // len(spec.graph.nodes))
        larger = next((side for side in range(min(size), min(size) + tries) if _takes_size(spec, side)), None)
        remedy = f"The next size that works is {larger}." if larger else f"Its own size is {spec.input_size}."
        raise ZooError(f"{spec.name} cannot take an input of {size[0]}x{size[1]}: {error} {remedy}") from None


def feature_maps(spec: ModelSpec, indices: OutIndices | None = None) -> ModelSpec:
    """The trunk alone, with its feature maps as outputs. Tokens are laid out again as the map that they came from."""
    graph = spec.graph
    if not graph.features:
        raise ZooError(
            f"{spec.name} has no feature maps that we can find. In place of features_only, name layers with outputs."
        )
    maps = []
    for name in graph.features if indices is None else _chosen_levels(spec, indices):
        if graph.types[name].kind == "tokens":
            grid = Node(f"{name}.grid", ops.Grid(), (graph.patches(name), name))
            graph = evolve(graph, nodes=(*graph.nodes, grid))
            maps.append(grid.name)
        else:
            maps.append(name)
    return _unlabelled(spec, evolve(graph.ending_at(maps), heads=(), features=tuple(maps)), FeatureMaps())


def _chosen_levels(spec: ModelSpec, indices: OutIndices) -> list[str]:
    """The values that `indices` number, in the order that they are computed, as timm gives them."""
    levels = marks.feature_levels(spec.graph)
    count = len(levels)
    has = f"{spec.name} has {count} feature maps" if count > 1 else f"{spec.name} has one feature map"
    if isinstance(indices, int):
        if not 1 <= indices <= count:
            raise ZooError(
                f"{has}, and out_indices={indices} asks for the last {indices}. Give a count from 1 to {count}, or a "
                "list of the maps' numbers, such as [0]."
            )
        return list(levels[-indices:])
    if not indices or not all(-count <= index < count for index in indices):
        raise ZooError(
            f"{has}, so out_indices cannot be [{abridge(indices)}]. Give numbers from 0 to {count - 1}, or from "
            f"{-count} to -1 to count from the end. `zoo show` lists the maps."
        )
    numbers = sorted(index % count for index in indices)
    if len(set(numbers)) < len(numbers):
        raise ZooError(f"{has}, and out_indices [{abridge(indices)}] names one of them twice. Name each once.")
    return [levels[number] for number in numbers]


def with_outputs(spec: ModelSpec, layers: Iterable[str]) -> ModelSpec:
    """The model with the values of these layers as its outputs."""
    return _unlabelled(spec, spec.graph.ending_at(layers), FeatureMaps())


def cut_at(spec: ModelSpec, names: Sequence[str]) -> ModelSpec:
    """The model that ends at these layers or outputs, as the user names them. It keeps what meaning it can."""
    graph = spec.graph
    known = {node.name: node.name for node in graph.nodes} | dict(zip(spec.output_names, graph.outputs, strict=True))
    if strangers := [name for name in names if name not in known]:
        raise ZooError(f"{spec.name}: {unknown('output', strangers[0], known)} `zoo show` lists its layers.")
    layers = tuple(known[name] for name in names)
    if layers == graph.outputs:
        return spec
    cut = evolve(graph.ending_at(layers), heads=())
    if len(layers) > 1:
        return _unlabelled(spec, evolve(cut, output_names=tuple(names)), FeatureMaps())
    if _only_drops_link(spec, layers[0]):
        return evolve(spec, graph=graph.ending_at(layers))
    if layers[0] not in graph.outputs or spec.task.HAS_HEAD:
        return _unlabelled(spec, cut, Embedding())
    with_head = evolve(cut, heads=marks.find_heads(cut))  # one of several outputs, which may have a task of its own
    task = infer_task_from_graph(with_head)
    return with_record(_unlabelled(spec, with_head if task.HAS_HEAD else cut, Embedding()), task)


def _only_drops_link(spec: ModelSpec, layer: str) -> bool:
    """Whether this layer holds the model's logits, and its task would make the same answers of them."""
    if isinstance(spec.task, Segmentation):
        ending = find_mask_ending(spec.graph)
        return ending is not None and ending.gives != "levels" and layer == ending.logits
    link = "softmax" if isinstance(spec.task, Classification) else "sigmoid"
    is_classifier = isinstance(spec.task, Classification | BinaryClassification | MultiLabel)
    return is_classifier and spec.graph.link_function() == link and layer == spec.graph.logits()


def without_last_reshape(spec: ModelSpec) -> ModelSpec:
    """A model whose output is a vector among axes of length 1, such as (1, 1, C), ending at that vector."""
    graph = spec.graph
    last = graph[graph.outputs[0]]
    if spec.returns_list or not isinstance(last.op, ops.Reshape):
        return spec
    vector = graph.input_type(last.name)
    if vector.kind != "vector" or vector.channels not in last.op.shape:
        return spec
    graph = graph.ending_at(last.inputs)
    return evolve(spec, graph=evolve(graph, heads=marks.find_heads(graph)))


def every_layer(spec: ModelSpec) -> ModelSpec:
    """The model with each of its layers as an output."""
    return with_outputs(spec, (node.name for node in spec.graph.nodes))


def _unlabelled(spec: ModelSpec, graph: Graph, task: TaskRecord) -> ModelSpec:
    return evolve(spec, graph=graph, task=task, labels=(), label_ids=())


def _embedding(spec: ModelSpec) -> ModelSpec:
    if spec.returns_list:
        raise _no_embedding(spec)
    head = spec.graph[spec.graph.heads[0]]
    graph = spec.graph.ending_at(head.inputs)
    if graph.output_types[0].kind == "map":
        graph = graph.followed_by(Node(head.name, ops.GlobalPool(), head.inputs))
    return _unlabelled(spec, graph, Embedding())


def _resized(spec: ModelSpec, size: tuple[int, int]) -> ModelSpec:
    step = spec.task.size_step(spec.graph)
    if size[0] % step or size[1] % step:
        raise ShapeError(f"its height and width must be multiples of {step}.")
    return evolve(spec, graph=evolve(spec.graph, input_shape=(spec.in_channels, *size)))


def _takes_size(spec: ModelSpec, side: int) -> bool:
    try:
        _resized(spec, (side, side))
    except ZooError:
        return False
    return True
