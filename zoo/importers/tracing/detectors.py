"""Cutting a detector before its NMS, at boxes and scores in the form that `DecodedDetection` describes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np
from attrs import evolve, frozen

from zoo.base.errors import abridge
from zoo.graph.box_evidence import BoxFormat, are_probabilities, find_box_format, sample_value
from zoo.graph.graph import Graph
from zoo.graph.task_records import DecodedDetection, FeatureMaps, Suppression
from zoo.importers.tracing.arithmetic import add, multiply
from zoo.importers.tracing.draft import Draft
from zoo.importers.tracing.foreign import Ending, ProgramModel
from zoo.importers.tracing.program import Item, Step
from zoo.importers.tracing.shapes import reshape, take, transpose
from zoo.importers.tracing.tensor import Operand, Tensor, as_plain


class Unsure(Exception):
    """Why our NMS cannot stand for the source's. The message continues "but"."""


@frozen
class Cut:
    """The source's tensors that its NMS chooses from, and how it chooses."""

    boxes: str
    scores: str
    suppression: Suppression
    background: int | None = None
    notes: tuple[str, ...] = ()


@frozen(eq=False)
class Survey:
    """A trace of the part before the NMS, which serves only to learn what its tensors are."""

    model: ProgramModel
    draft: Draft
    values: dict[str, Item]

    def shape(self, name: str) -> tuple[int, ...]:
        """For one picture, without the axes of length 1."""
        return tuple(length for length in self.tensor(name).example_shape if length > 1)

    def tensor(self, name: str) -> Tensor:
        x = self.values[name]
        if not isinstance(x, Tensor):
            raise Unsure(f"its {name!r:.100} does not depend on the picture")
        return x


@contextmanager
def surveying(model: ProgramModel, size: tuple[int, int], names: Sequence[str]) -> Iterator[Survey]:
    picture = model.picture
    draft = Draft((picture.channels, *size), picture.batch or 1)
    with draft.tracing():
        image = picture.as_input(draft)
        yield Survey(model, draft, model.evaluate(model.program.steps_for(names), image, size))


def end_at_cut(survey: Survey, cut: Cut) -> Ending:
    """Raises Unsure."""
    box_shape, score_shape = survey.shape(cut.boxes), survey.shape(cut.scores)
    count = math.prod(box_shape) // 4
    if box_shape != (count, 4) or len(score_shape) > 2 or count not in score_shape:
        raise Unsure(f"we cannot pair its boxes, of shape {box_shape}, with its scores, of shape {score_shape}")
    classes = math.prod(score_shape) // count
    survey.draft.begin("")
    boxes, scores = as_plain(survey.tensor(cut.boxes)).name, as_plain(survey.tensor(cut.scores)).name
    channels, height, width = survey.draft.input.shape
    graph = Graph((channels, height, width), tuple(survey.draft.nodes.values()), (boxes, scores))
    weights = survey.draft.weights
    side_inputs = _side_inputs_of(survey.model, cut.boxes)
    box_format = find_box_format(graph, weights, boxes)
    if box_format is None and "scale_factor" in side_inputs:
        box_format = BoxFormat()  # with which PaddleDetection always gives corners in the picture's pixels
    if box_format is None:
        raise Unsure("we cannot tell the order and the units of its boxes")
    if not are_probabilities(graph, weights, scores):
        raise Unsure("its scores are not probabilities")
    suppression = cut.suppression
    if side_inputs and np.allclose(sample_value(graph, weights, boxes)[:, 2:].max(0), (width - 1, height - 1)):
        suppression = evolve(suppression, stops_at_last_pixel=True)
    background = cut.background if cut.background in range(classes) else None
    finish = partial(_finish, survey.draft.batch, box_format, classes, score_shape[-1] == count)
    note = (
        f"{survey.model.name} is cut before its NMS, at its decoded boxes and their scores for {classes} "
        f"class{'es' if classes > 1 else ''}. It gets our NMS, at an IoU of {suppression.most_iou:g}."
    )
    if side_inputs:
        note += f" Its {' and '.join(side_inputs)} became constant, so its raw boxes are in the input's pixels."
    record = DecodedDetection(classes, suppression, background)
    return Ending((cut.boxes, cut.scores), finish, record, (note, *cut.notes))


def end_raw(model: ProgramModel, names: Sequence[str], doubt: Unsure) -> Ending:
    note = (
        f"{model.name} ends in NMS, but {doubt}. So it gives no boxes, only the raw {abridge(names):.300}. Where you "
        'know which tensors hold its decoded boxes and scores, give outputs= and task="detection" (--outputs, --task).'
    )
    return Ending(tuple(names), task=FeatureMaps(), notes=(note,))


def steps_after(steps: Sequence[Step], first: Iterable[Step]) -> list[Step]:
    """Of steps in an order that can run, those that depend on the `first`."""
    names = {name for step in first for name in step.outputs if name}
    later = []
    for step in steps:
        if not names.isdisjoint(step.inputs):
            later.append(step)
            names.update(filter(None, step.outputs))
    return later


def as_written(number: float) -> float:
    """A threshold without the digits that float32 added to it."""
    return float(f"{number:.6g}")


def _side_inputs_of(model: ProgramModel, name: str) -> list[str]:
    read = {source for step in model.program.steps_for([name]) for source in step.inputs}
    return [source for source in model.program.inputs if source in read and source != model.picture_name]


def _finish(
    batch: int, box_format: BoxFormat, classes: int, classes_first: bool, needed: list[Operand]
) -> dict[str, Operand]:
    boxes, scores = needed
    boxes = reshape(boxes, (batch, -1, 4))
    if box_format != BoxFormat():
        terms = [multiply(take(boxes, np.array(places), 2), factors) for places, factors in box_format.corner_terms()]
        boxes = reduce(add, terms)
    if classes_first:
        return {"boxes": boxes, "scores": transpose(reshape(scores, (batch, classes, -1)), (0, 2, 1))}
    return {"boxes": boxes, "scores": reshape(scores, (batch, -1, classes))}
