"""Finding the boxes and scores that an ONNX detector's NonMaxSuppression chooses from.

Exporters put a TopK, a score filter, class offsets or one NMS a class between the two. All that follows a choice which
depends on the picture is "selected", and is cut off. The numbers that flow into that part are the candidates.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import permutations

import numpy as np
from attrs import evolve

from zoo.base.errors import ZooError
from zoo.graph.task_records import Suppression
from zoo.importers.tracing.detectors import Cut, Survey, Unsure, as_written, end_at_cut, end_raw, steps_after, surveying
from zoo.importers.tracing.foreign import Ending, ProgramModel
from zoo.importers.tracing.program import Interpreter, Program, Step
from zoo.importers.tracing.tensor import Tensor

_NMS = "NonMaxSuppression"
_IOU, _LEAST_SCORE = 3, 4  # its inputs
_CHOICES = {_NMS, "TopK", "NonZero", "ArgMax", "Compress"}
_LAYERS = {"Conv", "Gemm", "RoiAlign"}
_WRAPPERS = {"Identity", "Cast", "Squeeze", "Unsqueeze"}
# These pass on numbers of their first input, and only those.
_MOVES = _WRAPPERS | {
    "Reshape", "Flatten", "Transpose", "Slice", "Split", "Gather", "GatherND", "GatherElements", "Compress", "TopK",
    "ReduceMax",
}  # fmt: skip
_PICKS = _MOVES - {"Slice", "Split"}  # which may drop a class
_SHAPES = {"Shape", "Size"}
_FILTERS = {"Greater", "GreaterOrEqual"}
_PASS_NOTHING = _SHAPES | _FILTERS | {_NMS, "NonZero", "ArgMax", "Less", "LessOrEqual", "Equal"}
_INPUT_COUNTS = dict.fromkeys({*_MOVES, "NonZero"}, 1) | dict.fromkeys({*_FILTERS, _NMS, "Add", "Sub"}, 2)


class _Flow:
    """Where the numbers of a program go."""

    def __init__(self, program: Program, picture: str) -> None:
        self.steps = program.steps_for(program.outputs)
        self.makers = program.makers()
        self.of_picture = {picture}
        self.selected: set[str] = set()
        for step in self.steps:
            depends = step.type not in _SHAPES and not self.of_picture.isdisjoint(step.inputs)
            if depends:
                self.of_picture.update(filter(None, step.outputs))
            if (depends and step.type in _CHOICES) or not self.selected.isdisjoint(step.inputs):
                self.selected.update(filter(None, step.outputs))
        self.selecting = [step for step in self.steps if not self.selected.isdisjoint(step.outputs)]

    def trace_back(self, names: Iterable[str]) -> tuple[list[str], list[Step]]:
        """The last tensors before the selected part whose numbers reach these; and the steps that they pass."""
        candidates: dict[str, None] = {}
        path: dict[Step, None] = {}
        waiting = list(names)[::-1]
        while waiting:
            name = waiting.pop()
            step = self.makers.get(name)
            if name not in self.selected:
                if name in self.of_picture:
                    candidates[self.unwrap(name)] = None
            elif step and step not in path and step.type not in _PASS_NOTHING:
                is_index = step.type == "TopK" and name != step.outputs[0]
                if not is_index:
                    path[step] = None
                    waiting += step.inputs[:1] if step.type in _MOVES | {"Expand", "Tile"} else step.inputs[::-1]
        return list(candidates), list(path)

    def go_back(self, name: str, through: set[str]) -> Iterator[str]:
        """This tensor, and those that it is made from by ops of these types."""
        yield name
        while (step := self.makers.get(name)) and step.type in through:
            name = step.inputs[0]
            yield name

    def unwrap(self, name: str) -> str:
        *_, first = self.go_back(name, _WRAPPERS)
        return first

    def maker(self, name: str, op_type: str) -> Step | None:
        step = self.makers.get(self.unwrap(name))
        return step if step and step.type == op_type else None


def find_ending(model: ProgramModel, size: tuple[int, int]) -> Ending | None:
    """None for a model that chooses no boxes, and for one with layers after that, such as a Faster R-CNN."""
    if not _has_nms(model.program):
        return _end_before_top_k(model, size)
    ending = _find_ending(evolve(model, program=_inline_branches(model.program)), size)
    return ending if ending and all(map(model.has_value, ending.needs)) else None


def _end_before_top_k(model: ProgramModel, size: tuple[int, int]) -> Ending | None:
    """For a detector that needs no NMS, such as YOLOv10, and only picks its best boxes."""
    if not any(step.type == "TopK" for step in model.program.steps):
        return None
    flow = _read_flow(model)
    candidates, path = flow.trace_back(model.program.outputs)
    computing = [name for step in path if step.type not in _PICKS | {"Concat"} for name in step.outputs]
    changes_candidates = bool(flow.trace_back(computing)[0])  # as against their indices
    is_plain_pick = all(step.type not in _LAYERS | {"NonZero", "Compress"} for step in flow.selecting)
    if len(candidates) != 2 or changes_candidates or not is_plain_pick:
        return None
    note = (
        f"{model.name} is cut before its TopK, at its decoded boxes and their scores. As in the original, no box "
        "suppresses another."
    )
    with surveying(model, size, candidates) as survey:
        for boxes, scores in permutations(candidates):
            with suppress(Unsure):
                return evolve(end_at_cut(survey, _find_pick(flow, survey, boxes, scores, path)), notes=(note,))
    return None


def _find_pick(flow: _Flow, survey: Survey, boxes: str, picked_scores: str, path: list[Step]) -> Cut:
    if len(survey.shape(boxes)) != 2:
        raise Unsure("we find no one tensor of all its boxes before it")
    scores, moves = _find_scores(flow, survey, [picked_scores], survey.shape(boxes)[0])
    if any(step.type not in _PICKS for step in moves):
        raise Unsure("it takes only some of its classes")
    return Cut(boxes, scores, Suppression(most_iou=1.0, best_class_only=_takes_best_class(flow, moves + path)))


def _takes_best_class(flow: _Flow, score_steps: list[Step]) -> bool:
    best_only = any(step.type == "ReduceMax" for step in score_steps)
    if not best_only and any(step.type == "ArgMax" for step in flow.steps):
        raise Unsure("its classes come from another tensor than its scores")
    return best_only


def _read_flow(model: ProgramModel) -> _Flow:
    flow = _Flow(model.program, model.picture_name)
    for step in flow.steps:
        if step.type in _INPUT_COUNTS and len(step.inputs) < _INPUT_COUNTS[step.type]:
            raise ZooError(f"{step} lacks an input. Export it again.")
    return flow


def _branches(step: Step) -> list[Program]:
    return [value for value in step.attributes.values() if isinstance(value, Program)] if step.type == "If" else []


def _has_nms(program: Program) -> bool:
    return any(step.type == _NMS or any(map(_has_nms, _branches(step))) for step in program.steps)


def _inline_branches(program: Program) -> Program:
    """torchvision's batched_nms stands in an If, whose other branch is for a picture without boxes."""
    steps: list[Step] = []
    constants = dict(program.constants)
    for step in program.steps:
        taken = list(filter(_has_nms, _branches(step)))
        if len(taken) != 1:
            steps.append(step)
            continue
        branch = _inline_branches(taken[0])
        constants |= branch.constants
        steps += branch.steps
        steps += [
            Step("", "Identity", (own,), (outer,)) for own, outer in zip(branch.outputs, step.outputs, strict=False)
        ]
    return evolve(program, steps=steps, constants=constants)


def _find_ending(model: ProgramModel, size: tuple[int, int]) -> Ending | None:
    flow = _read_flow(model)
    suppressions = [step for step in flow.steps if step.type == _NMS]
    if any(step.type in _LAYERS for step in steps_after(flow.steps, suppressions)):
        return None
    candidates, _ = flow.trace_back(name for step in suppressions for name in step.inputs[:2])
    if not candidates:
        return None
    with_settings = [step for step in flow.selecting if step.type in (_NMS, "Mul", "Sub")]
    with_settings += [step for step in flow.steps if step.type in _FILTERS]
    settings = [name for step in with_settings for name in step.inputs]
    constants = [name for name in settings if name and name not in flow.selected and name not in flow.of_picture]
    with surveying(model, size, [*candidates, *constants]) as survey:
        try:
            return end_at_cut(survey, _find_cut(flow, survey, suppressions))
        except Unsure as doubt:
            return end_raw(model, candidates, doubt)


def _find_cut(flow: _Flow, survey: Survey, suppressions: list[Step]) -> Cut:
    later = steps_after(flow.steps, suppressions)
    if any(step.type == _NMS for step in later):
        raise Unsure("it suppresses in several rounds")
    if any(step.attributes.keys() - {"center_point_box"} for step in suppressions):
        raise Unsure("that has attributes that we do not understand")
    boxes, box_path = flow.trace_back(step.inputs[0] for step in suppressions)
    traced = {(survey.tensor(name).value, survey.tensor(name).view) for name in boxes}  # each NMS may have its own copy
    if len(traced) != 1 or len(survey.shape(boxes[0])) != 2:
        raise Unsure("we find no one tensor of all its boxes before it")
    parts, score_path = flow.trace_back(step.inputs[1] for step in suppressions)
    if not parts or any(step.type not in _MOVES | {"Concat"} for step in score_path):
        raise Unsure("it computes its scores only after choosing some")

    scores, moves = _find_scores(flow, survey, parts, survey.shape(boxes[0])[0])
    best_only = _takes_best_class(flow, moves + score_path)
    background = _find_filtered_class(flow, survey, later)
    if not best_only and moves:
        background = _find_unused_class(survey, scores, parts, moves, survey.shape(boxes[0])[0])
    may_mix = len(suppressions) == 1 and len(survey.shape(scores)) > 1 and not _offsets_classes(flow, survey, box_path)
    plain_boxes = _without_end_pixel(flow, survey, boxes[0])
    suppression = Suppression(
        most_iou=_read_setting(survey, suppressions, _IOU),
        least_score=max(_read_setting(survey, suppressions, _LEAST_SCORE), _find_score_filter(flow, survey, parts)),
        best_class_only=best_only,
        across_classes=may_mix and (best_only or _has_one_row(flow, survey, suppressions[0].inputs[1])),
        counts_end_pixel=plain_boxes is not None,
    )
    return Cut(plain_boxes or boxes[0], scores, suppression, background)


def _find_scores(flow: _Flow, survey: Survey, parts: list[str], count: int) -> tuple[str, list[Step]]:
    """The table of all classes that these parts are taken from, and the steps that take them."""
    chains = [list(flow.go_back(part, _MOVES)) for part in parts]
    reduces = any(flow.maker(name, "ReduceMax") for name in chains[0])
    if len(parts) == 1 and survey.shape(parts[0]) == (count,) and not reduces:
        return parts[0], []  # of one class
    for name in chains[0]:
        shape = survey.shape(name)
        if len(shape) == 2 and count in shape and all(name in chain for chain in chains):
            taken = {part for chain in chains for part in chain[: chain.index(name)]}
            return name, [step for step in flow.steps if not taken.isdisjoint(step.outputs)]
    if len(parts) == 1 and survey.shape(chains[0][-1]) == (count,):
        return parts[0], []  # the best of one class
    raise Unsure("we find no one tensor of all its scores before it")


def _find_unused_class(survey: Survey, scores: str, parts: list[str], moves: list[Step], count: int) -> int | None:
    """With each score replaced by its class, the moves show which classes reach the NMS."""
    shape = survey.shape(scores)
    classes = np.indices(shape, np.float32)[0 if shape[1] == count else 1]
    table = survey.tensor(scores)
    taken = {name for step in moves for name in step.outputs}
    given = {name: x for name, x in survey.values.items() if name not in taken}
    given[scores] = np.resize(classes, table.shape)
    values = Interpreter(survey.model.program, survey.model.converters).run(moves, given)
    unused = np.setdiff1d(classes, np.concatenate([np.ravel(np.asarray(values[part])) for part in parts]))
    if len(unused) > 1:
        raise Unsure("it takes only some of its classes")
    return int(unused[0]) if len(unused) else None


def _find_filtered_class(flow: _Flow, survey: Survey, later: list[Step]) -> int | None:
    """Paddle2ONNX drops the background after the NMS, by keeping the rows where `class - background` is not zero."""
    for step in later:
        if step.type == "NonZero":
            difference = flow.maker(step.inputs[0], "Sub")
            column = flow.maker((difference or step).inputs[0], "Gather")
            if column and flow.maker(column.inputs[0], _NMS):
                return int(_read_number(survey, difference.inputs[1])) if difference else 0
    return None


def _has_one_row(flow: _Flow, survey: Survey, scores: str) -> bool:
    """Whether the NMS's scores, (batch, classes, boxes), have one class as it sees them."""
    *wrapped, name = flow.go_back(scores, _WRAPPERS)
    if name not in flow.selected:
        return len(survey.shape(name)) == 1
    if sum(flow.makers[wrapper].type == "Unsqueeze" for wrapper in wrapped) == 2:
        return True
    if flow.maker(name, "Transpose"):
        return False
    raise Unsure("we cannot tell whether boxes of different classes suppress each other")


def _find_score_filter(flow: _Flow, survey: Survey, parts: list[str]) -> float:
    """The least score that a comparison before the NMS lets pass."""
    filters = [step for step in flow.steps if step.type in _FILTERS and flow.unwrap(step.inputs[0]) in parts]
    return min((_read_number(survey, step.inputs[1]) for step in filters), default=0.0)


def _offsets_classes(flow: _Flow, survey: Survey, box_path: list[Step]) -> bool:
    """Whether boxes are moved apart by a multiple of their class, so that one NMS treats each class on its own."""
    for step in box_path:
        if step.type == "Mul" and any(name in flow.selected and not flow.trace_back([name])[0] for name in step.inputs):
            factors = [survey.values.get(name) for name in step.inputs]
            return not any(isinstance(factor, np.ndarray) and not factor.any() for factor in factors)
    return False


def _without_end_pixel(flow: _Flow, survey: Survey, boxes: str) -> str | None:
    """For boxes that are not `normalized`, Paddle2ONNX gives the NMS a copy with 1 added to x2 and y2."""
    join = flow.maker(boxes, "Concat")
    split = flow.maker(join.inputs[0], "Split") if join else None
    if not join or not split or len(join.inputs) != 4:
        return None
    sums = [step for name in join.inputs[2:] if (step := flow.maker(name, "Add"))]
    columns = (*join.inputs[:2], *(step.inputs[0] for step in sums))
    addends = [survey.values[step.inputs[1]] for step in sums]
    adds_one = all(isinstance(addend, np.ndarray) and (addend == 1).all() for addend in addends)
    return split.inputs[0] if columns == split.outputs and adds_one else None


def _read_setting(survey: Survey, suppressions: list[Step], place: int) -> float:
    """Both thresholds are 0 unless given."""
    names = [step.inputs[place] if place < len(step.inputs) else "" for step in suppressions]
    numbers = {_read_number(survey, name) if name else 0.0 for name in names}
    if len(numbers) > 1:
        raise Unsure("its classes have thresholds of their own")
    return max(numbers.pop(), 0.0)  # TensorFlow's least score is -inf


def _read_number(survey: Survey, name: str) -> float:
    x = survey.values.get(name)
    if x is None or isinstance(x, Tensor | list) or x.size != 1:
        raise Unsure(f"its {name!r:.100} is no constant number")
    return as_written(x.item())
