"""The JSON that an export has beside it, and an ONNX export inside too: writing it, finding it and reading it."""

import itertools
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from attrs import field, fields_dict, frozen
from attrs.validators import in_

from zoo.backends.export_format import PIXELS, Artifact
from zoo.backends.final_boxes import NO_CLASS, BoxChoice
from zoo.base import schema
from zoo.base.arrays import DataFormat, channel_axis, in_layout
from zoo.base.errors import ZooError, reason
from zoo.base.versions import check_version
from zoo.files.text import read_text
from zoo.graph import ops
from zoo.graph.graph import Graph
from zoo.graph.mask_ending import Numbers, find_mask_ending
from zoo.graph.spec import Default, Preprocessing
from zoo.graph.task_records import (
    AnchorFreeDetection,
    DecodedDetection,
    Detection,
    QueryDetection,
    Segmentation,
    TaskRecord,
)
from zoo.graph.values import Shape
from zoo.loading.formats import read_file

log = logging.getLogger(__name__)

VERSION = 1
IN_FOLDER = "twinzoo.json"
METADATA_KEY = "twinzoo"

DECODED_OUTPUTS = ("boxes", "scores")
_RAW_DETECTION = Detection | AnchorFreeDetection | QueryDetection
RUN_AS_IT_IS = "To predict, score or time it, give --engine exported"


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
    if artifact.input_dtype == PIXELS:
        notes["input_dtype"] = PIXELS
    if plain := _find_plain_outputs(artifact):
        notes["plain_outputs"] = plain
    if isinstance(spec.task, Segmentation):
        notes["mask"] = schema.unstructure(_describe_mask(spec.graph))
    if artifact.box_choice:
        notes["nms"] = _describe_choice(artifact.box_choice, spec.preprocessing)
    return notes | {"defaults": spec.defaults} if spec.defaults else notes


def _find_plain_outputs(artifact: Artifact) -> list[str]:
    """Those of three axes that are no maps, and so do not follow the data format."""
    if artifact.postprocess:
        return []
    outputs = zip(artifact.outputs, artifact.spec.graph.output_types, strict=True)
    return [name for name, value in outputs if len(value.shape) == 3 and value.kind != "map"]


def _describe_mask(graph: Graph) -> "MaskNotes":
    ending = find_mask_ending(graph)
    assert ending is not None
    channels, height, width = ending.shape
    layout = None if graph.output_types[0].kind == "map" else MaskLayout((channels, height, width), ending.order)
    return MaskNotes(graph.types[ending.logits].channels, ending.gives, ending.are_apart, layout)


def _describe_choice(choice: BoxChoice, preprocessing: Preprocessing) -> dict[str, object]:
    return {
        "score_threshold": choice.rule.least_score,
        "nms_threshold": choice.rule.most_iou if choice.suppresses else None,
        "top_k": choice.most,
        "classes": choice.classes,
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
class MaskLayout:
    """How a mask's numbers lie in an output that is no map. See `MaskEnding`."""

    shape: tuple[int, int, int]
    order: str = field(validator=in_(["".join(order) for order in itertools.permutations("CHW")]))


@frozen
class MaskNotes:
    """What a segmenter's output holds. `channels` are those of its logits."""

    channels: int
    gives: Numbers
    are_apart: bool
    layout: MaskLayout | None


@frozen
class NmsNotes:
    score_threshold: float
    classes: int


@frozen
class Notes:
    """The keys that an import needs, and running the file."""

    model: str
    format: str
    precision: str
    data_format: DataFormat
    input_size: tuple[int, int] = field(validator=schema.within(1))
    input: tuple[int | None, int | None, int | None, int | None]
    outputs: dict[str, tuple[int | None, ...]]
    preprocessing: Preprocessing
    task: TaskRecord
    last_activation: ops.Function | None
    labels: tuple[str, ...]
    label_ids: tuple[str, ...]
    defaults: tuple[Default, ...] = ()
    input_dtype: Literal["float32", "uint8"] = "float32"
    plain_outputs: tuple[str, ...] = ()
    mask: MaskNotes | None = None
    nms: NmsNotes | None = None

    @property
    def in_channels(self) -> int:
        return self.input[channel_axis(self.data_format)] or 1

    @property
    def has_free_size(self) -> bool:
        return None in self.input[1:]

    @property
    def is_decoded(self) -> bool:
        """Whether `--decode` has turned a detector's raw outputs into candidates."""
        return isinstance(self.task, _RAW_DETECTION) and tuple(self.outputs) == DECODED_OUTPUTS

    def is_map(self, output: str) -> bool:
        return len(self.outputs[output]) == 4 and output not in self.plain_outputs

    def decoded_task(self, classes: int) -> DecodedDetection:
        if isinstance(self.task, DecodedDetection):
            return self.task
        if not isinstance(self.task, _RAW_DETECTION):
            raise ZooError("it gives boxes to a model that is no detector.")
        return DecodedDetection(classes, self.task.SUPPRESSION)

    def check_input(self, graph: Graph) -> None:
        shape = in_layout(self.data_format, *graph.input_shape)
        if not _has_shape(shape, self.input):
            raise ZooError(f"it gives the input the shape {self.input[1:]}, and the model takes {shape}.")

    def check_shapes(self, shapes: Sequence[Shape]) -> None:
        """Those of the outputs for one example."""
        if len(shapes) != len(self.outputs) or not all(map(_has_shape, shapes, self.outputs.values())):
            stated = [shape[1:] for shape in self.outputs.values()]
            raise ZooError(f"it gives the outputs the shapes {stated}, and the model's have {list(shapes)}.")


def read_export(path: Path) -> tuple[Path, Notes]:
    """The export that the path is, or is a file of; and its notes."""
    if not os.path.exists(path):
        raise ZooError(f"cannot read {path}: there is no such file or folder. Check the path.")
    found, complaints = find_notes(path, read_file(path).metadata if path.suffix == ".onnx" else {})
    if not found:
        cause = complaints[0] if complaints else f"there is no {notes_path(path, os.path.isdir(path))}."
        raise ZooError(
            f"{path} cannot run on the engine exported, which needs the JSON that `zoo export` writes: {cause} Put "
            "that in its place, or leave out engine."
        )
    for complaint in complaints:
        log.warning("%s", complaint)
    place, notes = next(iter(found.items()))
    return path.parent if place == str(notes_path(path.parent, is_folder=True)) else path, notes


def check_can_be_imported(path: Path) -> None:
    """Refuse an export in a format that only its own runtime reads."""
    for notes in find_notes(path, {})[0].values():
        if notes.format in ("litert", "savedmodel"):
            raise ZooError(f"{path} is a {notes.format} export, which twinzoo does not import. {RUN_AS_IT_IS}.")


def find_notes(path: Path | None, metadata: Mapping[str, str]) -> tuple[dict[str, Notes], list[str]]:
    """Notes by their place, and what is wrong with any others.

    A file beside the model comes before its own metadata, since that is where a user corrects a label.
    """
    found, complaints = {}, []
    for place, source in _find_sources(path, metadata):
        try:
            found[place] = _parse(read_text(source) if isinstance(source, Path) else source)
        except ZooError as error:
            complaints.append(f"{place} is not taken: {error}")
    if len({notes.model for notes in found.values()}) > 1:
        beside, inside = found
        complaints.append(f"{beside} is not taken: it is for another model than {found[inside].model}.")
        del found[beside]
    return found, complaints


def _find_sources(path: Path | None, metadata: Mapping[str, str]) -> Iterator[tuple[str, Path | str]]:
    if path:
        is_folder = os.path.isdir(path)
        beside = notes_path(path, is_folder)
        around = notes_path(path.parent, is_folder=True)
        if os.path.isfile(beside):
            yield str(beside), beside
        elif not is_folder and path.name in read_listed_files(around):
            yield str(around), around
    if text := metadata.get(METADATA_KEY):
        yield f"the metadata of {path}", text


def read_listed_files(notes: Path) -> set[str]:
    """The files of an export, as its notes list them. Empty if these are no such notes."""
    try:
        return set(json.loads(read_text(notes))["files"]) if os.path.isfile(notes) else set()
    except (OSError, ZooError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def _parse(text: str) -> Notes:
    try:
        document: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"it is not JSON ({reason(error)}).") from None
    if not isinstance(document, dict) or "preprocessing" not in document:
        raise ZooError("it is not from `zoo export`.")
    check_version(document.get("version"), "it", VERSION)
    needed = {key: value for key, value in document.items() if key in fields_dict(Notes)}
    if isinstance(needed.get("nms"), dict):
        needed["nms"] = {key: value for key, value in needed["nms"].items() if key in fields_dict(NmsNotes)}
    return schema.structure(needed, Notes, "it has a fault")


def _has_shape(shape: tuple[int, ...], stated: tuple[int | None, ...]) -> bool:
    """`stated` begins with the batch, and has None for a free axis."""
    lengths = stated[1:]
    return len(shape) == len(lengths) and all(want in (None, have) for have, want in zip(shape, lengths, strict=True))
