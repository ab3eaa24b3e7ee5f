"""The JSON that an export has beside it, and an ONNX export inside too: writing it, and taking it back on import."""

import json
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from attrs import evolve, fields_dict, frozen

from zoo.backends.export_format import Artifact
from zoo.backends.final_boxes import NO_CLASS, BoxChoice
from zoo.base import schema
from zoo.base.arrays import DataFormat, in_layout
from zoo.base.errors import ZooError, reason
from zoo.base.versions import check_version
from zoo.files.text import read_text
from zoo.graph import marks, ops
from zoo.graph.graph import Graph
from zoo.graph.spec import Default, ModelSpec, Preprocessing
from zoo.graph.task_records import AnchorFreeDetection, DecodedDetection, Detection, QueryDetection, TaskRecord
from zoo.weights.checkpoint import Checkpoint
from zoo.weights.foreign import Lifted, Lifting

VERSION = 1
IN_FOLDER = "twinzoo.json"
METADATA_KEY = "twinzoo"

_DECODED_OUTPUTS = ["boxes", "scores"]


def notes_path(target: Path, is_folder: bool) -> Path:
    return target / IN_FOLDER if is_folder else target.with_name(f"{target.name}.json")


def describe_export(artifact: Artifact, format_name: str) -> dict[str, object]:
    spec = artifact.spec
    notes: dict[str, object] = {
        "version": VERSION,
        "model": spec.name,
        "format": format_name,
        "precision": artifact.precision,
        "data_format": artifact.data_format,
        "input_size": spec.input_size,
        "input": [None, *artifact.input_shape],
        "outputs": {name: [None, *shape] for name, shape in artifact.outputs.items()},
        "preprocessing": schema.unstructure(spec.preprocessing),
        "task": schema.unstructure(spec)["task"],
        "last_activation": spec.graph.last_activation(),
        "labels": spec.labels,
        "label_ids": spec.label_ids,
    }
    if artifact.box_choice:
        notes["nms"] = _describe_choice(artifact.box_choice, spec.preprocessing)
    return notes | {"defaults": spec.defaults} if spec.defaults else notes


def _describe_choice(choice: BoxChoice, preprocessing: Preprocessing) -> dict[str, object]:
    return {
        "score_threshold": choice.rule.least_score,
        "nms_threshold": choice.rule.most_iou if choice.suppresses else None,
        "top_k": choice.most,
        "best_class_only": choice.has_one_class_a_box,
        "across_classes": choice.rule.across_classes,
        "outputs": {
            "boxes": "float32 x1, y1, x2, y2 in the input's pixels, not clipped; best first, then zeros",
            "scores": "float32, then zeros",
            "classes": f"int32 indices of labels, then {NO_CLASS}",
            "count": "int32, the rows that hold a box",
        },
        "to_picture": (
            f"{_describe_placing(preprocessing)} Then x = (x - left) * picture_width / columns and "
            "y = (y - top) * picture_height / rows. Clip each box to the picture, and drop any that has no area left."
        ),
    }


def _describe_placing(preprocessing: Preprocessing) -> str:
    """Where the picture lies in the input."""
    if preprocessing.resize == "stretch":
        return "The picture is resized to the input's columns and rows, so left = top = 0."
    if preprocessing.resize == "crop":
        return "The picture is resized to columns and rows, and left and top are minus the corner of the crop."
    fitted = f"The picture is scaled to fit the input and lies on grey {preprocessing.letterbox_grey}."
    if preprocessing.letterbox_align == "top_left":
        return f"{fitted} Its columns and rows are rounded down, and left = top = 0."
    return f"{fitted} Its columns and rows are rounded, left = (width - columns) // 2 and top = (height - rows) // 2."


@frozen
class _Notes:
    """The keys that an import needs."""

    model: str
    data_format: DataFormat
    input_size: tuple[int, int]
    input: tuple[int | None, ...]
    outputs: dict[str, tuple[int | None, ...]]
    preprocessing: Preprocessing
    task: TaskRecord
    last_activation: str | None
    labels: tuple[str, ...]
    label_ids: tuple[str, ...]
    defaults: tuple[Default, ...] = ()
    nms: dict[str, Any] | None = None


def lift_with_notes(checkpoint: Checkpoint, how: Lifting) -> Lifted:
    """The foreign model, with the first notes that fit it. If the user cuts it, only those on its input count."""
    assert checkpoint.foreign is not None
    lift = cache(checkpoint.foreign.lift)
    found, complaints = _read_all(checkpoint)
    if found and not how.outputs and all(notes.nms for notes in found.values()):
        raise ZooError(
            f"{checkpoint.origin} was exported with --nms, so it is for a runtime and cannot be opened again. Use the "
            "model that it was made from, or export that with --decode."
        )
    for place, notes in found.items():
        try:
            lifted = lift(evolve(how, input_size=how.input_size or notes.input_size))  # an export may leave it free
            spec = _with_input_of(notes, lifted.spec) if how.outputs else _with_all_of(notes, lifted.spec)
        except ZooError as error:
            complaints.append(f"{place} does not fit the model, so it is not taken: {error}")
            continue
        if spec.preprocessing.resize != notes.preprocessing.resize:
            height, width = spec.input_size
            complaints.append(f"it opens at one size, so pictures are stretched to {height}x{width}.")
        weights = {name: lifted.weights[name] for name in spec.graph.params}
        lifted = evolve(lifted, spec=spec, weights=weights, defaults=notes.defaults)
        break
    else:
        lifted = lift(how)
    return evolve(lifted, notes=(*lifted.notes, *complaints))


def _read_all(checkpoint: Checkpoint) -> tuple[dict[str, _Notes], list[str]]:
    """Notes by their place, and what is wrong with any others.

    A file beside the model comes before its own metadata, since that is where a user corrects a label.
    """
    found, complaints = {}, []
    for place, source in _find_sources(checkpoint):
        try:
            found[place] = _parse(read_text(source) if isinstance(source, Path) else source)
        except ZooError as error:
            complaints.append(f"{place} is not taken: {error}")
    if len({notes.model for notes in found.values()}) > 1:
        beside, inside = found
        complaints.append(f"{beside} is not taken: it is for another model than {found[inside].model}.")
        del found[beside]
    return found, complaints


def _find_sources(checkpoint: Checkpoint) -> Iterator[tuple[str, Path | str]]:
    if path := checkpoint.path:
        is_folder = os.path.isdir(path)
        beside = notes_path(path, is_folder)
        around = notes_path(path.parent, is_folder=True)
        if os.path.isfile(beside):
            yield str(beside), beside
        elif not is_folder and _lists_file(around, path.name):
            yield str(around), around
    if text := checkpoint.metadata.get(METADATA_KEY):
        yield f"the metadata of {checkpoint.origin}", text


def _lists_file(notes: Path, name: str) -> bool:
    """Whether a file is part of the exported folder that it lies in."""
    try:
        return os.path.isfile(notes) and name in json.loads(read_text(notes))["files"]
    except (ZooError, ValueError, KeyError, TypeError, RecursionError):
        return False


def _parse(text: str) -> _Notes:
    try:
        document: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"it is not JSON ({reason(error)}).") from None
    if not isinstance(document, dict) or "preprocessing" not in document:
        raise ZooError("it is not from `zoo export`.")
    check_version(document.get("version"), "it", VERSION)
    needed = {key: value for key, value in document.items() if key in fields_dict(_Notes)}
    notes = schema.structure(needed, _Notes, "it has a fault")
    if min(notes.input_size) < 1:
        raise ZooError(f"its input_size is {notes.input_size}.")
    return notes


def _with_input_of(notes: _Notes, spec: ModelSpec) -> ModelSpec:
    shape = in_layout(notes.data_format, *spec.graph.input_shape)
    if not _has_shape(shape, notes.input):
        raise ZooError(f"it gives the input the shape {notes.input[1:]}, and the model takes {shape}.")
    return evolve(spec, preprocessing=notes.preprocessing, name=notes.model)


def _with_all_of(notes: _Notes, spec: ModelSpec) -> ModelSpec:
    name = _with_input_of(notes, spec).name
    graph = _without_relayout(spec.graph) if notes.data_format == "NHWC" else spec.graph
    _check_outputs(notes, graph)
    task = notes.task
    if isinstance(task, Detection | AnchorFreeDetection | QueryDetection) and list(notes.outputs) == _DECODED_OUTPUTS:
        task = DecodedDetection(graph.output_types[1].channels, task.SUPPRESSION)
    ends_in_heads = task.HAS_HEAD and not isinstance(task, DecodedDetection)
    graph = evolve(graph, heads=marks.find_heads(graph) if ends_in_heads else ())
    spec = ModelSpec(evolve(graph, output_names=()), task, notes.preprocessing, notes.labels, notes.label_ids, name)
    names = tuple(notes.outputs)  # which a Paddle program does not keep
    return spec if names == spec.output_names else evolve(spec, graph=evolve(graph, output_names=names))


def _without_relayout(graph: Graph) -> Graph:
    """An output that only lays a map out with its channels last is that map."""
    nodes = [graph[name] for name in graph.outputs]
    outputs = [node.inputs[0] if node.op == ops.ToTensor(channels_last=True) else node.name for node in nodes]
    return graph.ending_at(outputs)


def _check_outputs(notes: _Notes, graph: Graph) -> None:
    shapes = [tuple(value.shape[axis] for axis in value.axis_order(notes.data_format)) for value in graph.output_types]
    if len(shapes) != len(notes.outputs) or not all(map(_has_shape, shapes, notes.outputs.values())):
        stated = [shape[1:] for shape in notes.outputs.values()]
        raise ZooError(f"it gives the outputs the shapes {stated}, and the model's have {shapes}.")
    if notes.last_activation in ("softmax", "sigmoid") and graph.link_function() != notes.last_activation:
        raise ZooError(f"it says that the model ends in a {notes.last_activation}, which it does not.")


def _has_shape(shape: tuple[int, ...], stated: tuple[int | None, ...]) -> bool:
    """`stated` begins with the batch, and has None for a free axis."""
    lengths = stated[1:]
    return len(shape) == len(lengths) and all(want in (None, have) for have, want in zip(shape, lengths, strict=True))
