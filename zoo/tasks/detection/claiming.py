"""Reading an imported model's raw outputs as boxes and scores, where the user says that it is a detector."""

import logging

import numpy as np
from attrs import evolve

from zoo.base.arrays import Weights, in_float32
from zoo.base.errors import ZooError, abridge
from zoo.graph import ops
from zoo.graph.box_evidence import BoxFormat, are_probabilities, find_box_format, sample_value
from zoo.graph.graph import Graph, Node
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import DecodedDetection

log = logging.getLogger(__name__)

_RAW = "Leave out task, and take its raw outputs from Predictor.run; or pick others with outputs."


class _Extension:
    """A graph, and the layers that are added to its end."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def add(self, op: ops.Op, *inputs: str) -> str:
        node = Node(f"detection.{len(self.graph.nodes)}", op, inputs, sized=True)
        self.graph = evolve(self.graph, nodes=(*self.graph.nodes, node))
        return node.name

    def add_rows(self, name: str) -> str:
        """A value with the candidates, which outnumber a box's numbers and the classes, along its first axis."""
        shape = self.graph.shapes[name]
        rows, columns = (*(length for length in shape if length > 1), 1)[:2]
        if shape != (rows, columns):
            name = self.add(ops.Reshape((rows, columns)), name)
        return name if rows >= columns else self.add(ops.Transpose((1, 0)), name)

    def add_corners(self, boxes: str, box_format: BoxFormat) -> str:
        if box_format == BoxFormat():
            return boxes
        terms = [
            self.add(ops.Rescale(tuple(factors.tolist())), self.add(ops.Take(1, places), boxes))
            for places, factors in box_format.corner_terms()
        ]
        return self.add(ops.Add(), *terms) if len(terms) > 1 else terms[0]


def as_detector(spec: ModelSpec, weights: Weights) -> ModelSpec | None:
    """The model with the outputs of DecodedDetection. None if its own have no such shapes.

    Raises ZooError if they have, but are not decoded boxes and probabilities.
    """
    types = spec.graph.output_types
    axes = [sum(length > 1 for length in output.shape) for output in types]
    if len(types) > 2 or any(output.kind not in ("tensor", "vector") for output in types) or not set(axes) <= {1, 2}:
        return None
    if spec.graph.params.keys() - weights.keys():
        return None  # only its weights hold its anchors
    weights = in_float32(weights)
    extension = _Extension(spec.graph)
    tables = [extension.add_rows(name) for name in spec.graph.outputs]
    pairs = [tables, tables[::-1]] if len(tables) == 2 else _split_one_table(extension, tables[0], spec)
    shapes = extension.graph.shapes
    pairs = [[boxes, scores] for boxes, scores in pairs if shapes[boxes] == (shapes[scores][0], 4)]
    if not pairs:
        return None
    for boxes, scores in pairs:
        if box_format := find_box_format(extension.graph, weights, boxes):
            ends = (extension.add_corners(boxes, box_format), scores)
            graph = evolve(extension.graph.ending_at(ends), heads=(), output_names=("boxes", "scores"))
            record = _make_record(graph, weights, spec.name)
            if len(tables) == 1:
                _warn_of_columns(spec.name, shapes[tables[0]][1], record.classes)
            return evolve(spec, graph=graph, task=record, labels=(), label_ids=())
    raise ZooError(
        f"{spec.name} gives {abridge(spec.output_names)}, and we find no boxes there that its own layers decode. "
        f"They may be offsets from anchors that the file does not hold. {_RAW}"
    )


def _split_one_table(extension: _Extension, table: str, spec: ModelSpec) -> list[list[str]]:
    """YOLOv5, v6, v7 and X write a row a box, with an objectness. YOLOv8 and later write a column, without one."""
    count, width = extension.graph.shapes[table]
    has_objectness = spec.graph.output_types[0].shape[-1] != count and width > 5
    first_class = 5 if has_objectness else 4
    if width <= first_class:
        return []
    boxes = extension.add(ops.Slice(1, stop=4), table)
    scores = extension.add(ops.Slice(1, start=first_class), table)
    if has_objectness:
        scores = extension.add(ops.Multiply(), scores, extension.add(ops.Slice(1, 4, 5), table))
    return [[boxes, scores]]


def _warn_of_columns(model: str, width: int, classes: int) -> None:
    log.warning(
        "the %d numbers that %s gives for each candidate are taken as %s and %d classes. If they hold anything else, "
        "such as landmarks, name its boxes and its scores with outputs.",
        width,
        model,
        "a box" if width == 4 + classes else "a box, its objectness",
        classes,
    )


def _make_record(graph: Graph, weights: Weights, model: str) -> DecodedDetection:
    scores = graph.outputs[1]
    if not are_probabilities(graph, weights, scores):
        raise ZooError(f"the scores of {model} are not probabilities, so we cannot tell what they mean. {_RAW}")
    classes = graph.types[scores].channels
    if classes == 1 or not np.allclose(sample_value(graph, weights, scores).sum(1), 1, atol=1e-4):
        return DecodedDetection(classes)
    log.warning("the scores of %s add up to 1, so its class 0 is taken as the background, as in SSD.", model)
    return DecodedDetection(classes, background=0)
