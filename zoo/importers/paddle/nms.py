"""Cutting a Paddle detector before its NMS, which is one op that reads all the boxes and scores."""

from zoo.graph.task_records import Suppression
from zoo.importers.tracing.detectors import Cut, Unsure, as_written, end_at_cut, end_raw, steps_after, surveying
from zoo.importers.tracing.foreign import Ending, ProgramModel
from zoo.importers.tracing.program import Step

_TYPES = {"multiclass_nms", "multiclass_nms2", "multiclass_nms3", "matrix_nms"}
_LAYERS = {"conv2d", "roi_align", "roi_pool"}
_ATTRIBUTES = {
    "score_threshold", "nms_threshold", "nms_eta", "normalized", "background_label", "nms_top_k", "keep_top_k",
    "post_threshold", "use_gaussian", "gaussian_sigma",
}  # fmt: skip
_USUAL_IOU = 0.3  # Paddle's default
_IOU_FOR_MATRIX_NMS = 0.5  # which Paddle2ONNX puts in its place too


def find_ending(model: ProgramModel, size: tuple[int, int]) -> Ending | None:
    """None for a model without NMS, and for one of two stages, such as a Faster R-CNN."""
    steps = model.program.steps_for(model.program.outputs)
    suppressions = [step for step in steps if step.type in _TYPES]
    if len(suppressions) != 1 or any(step.type in _LAYERS for step in steps_after(steps, suppressions)):
        return None
    [nms] = suppressions
    candidates = [name for name in nms.inputs if name]
    if len(candidates) != 2:  # a third counts the proposals of a first stage
        return None
    with surveying(model, size, candidates) as survey:
        try:
            return end_at_cut(survey, _read_cut(nms, model.name))
        except Unsure as doubt:
            return end_raw(model, candidates, doubt)


def _is_number(value: object) -> bool:
    """JSON has whole numbers that no float holds."""
    return isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 64)


def _read_cut(nms: Step, model: str) -> Cut:
    if strangers := nms.attributes.keys() - _ATTRIBUTES:
        raise Unsure(f"that has the attribute {min(strangers):.60}, which we do not understand")
    if not all(map(_is_number, nms.attributes.values())):
        raise Unsure("that has attributes that are no numbers")
    setting = nms.attributes.get
    most_iou = setting("nms_threshold", _USUAL_IOU)
    notes = []
    if nms.type == "matrix_nms":
        most_iou = _IOU_FOR_MATRIX_NMS
        notes.append(
            f"{model} has Matrix NMS, which lowers the scores of boxes that overlap. Ours drops such boxes and keeps "
            "the others' scores, so the answers differ."
        )
    elif setting("nms_eta", 1) < 1:
        notes.append(f"the NMS of {model} lowers its threshold as it goes. Ours does not, so it may keep more boxes.")
    suppression = Suppression(
        most_iou=as_written(most_iou),
        least_score=as_written(max(setting("score_threshold", 0), setting("post_threshold", 0))),
        counts_end_pixel=not setting("normalized", True),
    )
    return Cut(nms.inputs[0], nms.inputs[1], suppression, setting("background_label", 0), tuple(notes))
