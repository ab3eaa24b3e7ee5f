"""Paddle's ops that decode boxes: yolo_box, and SSD's prior_box and box_coder."""

import math

import numpy as np

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.importers.tracing.arithmetic import (
    activate,
    add,
    clip,
    compute,
    greater_equal,
    minimum,
    multiply,
    power,
    subtract,
)
from zoo.importers.tracing.constants import Unsupported, check_size
from zoo.importers.tracing.program import Call, Converter
from zoo.importers.tracing.shapes import concatenate, reshape, slice_along, split, transpose
from zoo.importers.tracing.tensor import Operand

_SAME_RATIO = 1e-6


def _yolo_box(call: Call) -> tuple[Operand, Operand]:
    """Candidates come by anchor, row and column. One whose objectness is below `conf_thresh` is all zeros."""
    x = call.x
    batch, _, height, width = x.shape
    anchors = np.reshape(call.get("anchors"), (-1, 2))
    picture = np.asarray(call.constant(1), np.float64).reshape(-1, 2)[0, ::-1]  # width, height
    iou_share = call.get("iou_aware_factor", 0.5)
    ious = None
    if call.get("iou_aware", False):
        ious = activate(reshape(slice_along(x, 1, 0, len(anchors)), (batch, -1, 1)), "sigmoid")
        x = slice_along(x, 1, len(anchors), None)
    classes = call.get("class_num")
    by_anchor = transpose(reshape(x, (batch, len(anchors), 5 + classes, height * width)), (0, 1, 3, 2))
    shifts, log_sizes, objectness, logits = split(reshape(by_anchor, (batch, -1, 5 + classes)), (2, 2, 1, classes), 2)

    check_size(shifts.shape)
    anchor, row, column = np.indices((len(anchors), height, width)).reshape(3, -1)
    cell = picture / (width, height)  # in the picture's pixels
    reach = call.get("scale_x_y", 1.0)
    origins = (np.column_stack([column, row]) - (reach - 1) / 2) * cell
    centres = add(multiply(activate(shifts, "sigmoid"), reach * cell), origins)
    half_sizes = multiply(compute(log_sizes, "exp"), anchors[anchor] / call.get("downsample_ratio") * cell / 2)
    low, high = subtract(centres, half_sizes), add(centres, half_sizes)
    if call.get("clip_bbox", True):
        low, high = clip(low, 0, None), minimum(high, picture - 1)

    confidence = activate(objectness, "sigmoid")
    if ious is not None:
        confidence = multiply(power(confidence, 1 - iou_share), power(ious, iou_share))
    passes = greater_equal(confidence, call.get("conf_thresh"))
    scores = multiply(activate(logits, "sigmoid"), multiply(confidence, passes))
    return multiply(concatenate([low, high], 2), passes), scores


def _prior_box(call: Call) -> tuple[Array, Array]:
    """Corners as fractions of the image, and their variances: each (rows, columns, priors, 4)."""
    rows, columns = call.x.shape[2:]
    image = np.array(call.input(1).shape[:1:-1])  # width, height
    sizes = np.array(_prior_sizes(call))
    check_size((rows, columns, len(sizes), 4))
    step = np.array([call.get("step_w", 0.0), call.get("step_h", 0.0)])
    if not step.all():
        step = image / (columns, rows)
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), 2)[:, :, None]
    centres = (cells + call.get("offset", 0.5)) * step
    corners = np.concatenate([(centres - sizes / 2) / image, (centres + sizes / 2) / image], 3).astype(np.float32)
    variances = np.broadcast_to(np.array(call.get("variances"), np.float32), corners.shape)
    return corners.clip(0, 1) if call.get("clip", False) else corners, variances


def _prior_sizes(call: Call) -> list[tuple[float, float]]:
    """The widths and heights of one cell's priors, in pixels."""
    ratios = [1.0]
    flips = call.get("flip", False)
    given_ratios, min_sizes, max_sizes = call.get("aspect_ratios", []), call.get("min_sizes"), call.get("max_sizes", [])
    limits.check_layers((len(given_ratios) + 1) * max(len(min_sizes), len(given_ratios)))
    for ratio in given_ratios:
        if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
            ratios += [ratio, 1 / ratio] if flips else [ratio]
    large_comes_second = call.get("min_max_aspect_ratios_order", False)
    sizes = []
    for index, side in enumerate(min_sizes):
        square, *oblong = ((side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios)
        large = [(math.sqrt(side * max_sizes[index]),) * 2] if max_sizes else []
        sizes += [square, *large, *oblong] if large_comes_second else [square, *oblong, *large]
    return sizes


def _box_coder(call: Call) -> Operand:
    """Offsets (batch, priors, 4) to corners. Boxes that are not normalized count their end pixel."""
    if call.get("code_type") != "decode_center_size":
        raise Unsupported("encodes boxes, which only training needs")
    call.choose("axis", 0)
    priors = np.asarray(call.constant(0))
    listed_variances = np.array(call.get("variance", []) or [1.0] * 4)
    variances = np.asarray(call.constant(1, listed_variances))
    end_pixel = 0.0 if call.get("box_normalized", True) else 1.0
    prior_sizes = priors[:, 2:] - priors[:, :2] + end_pixel
    shifts, log_sizes = split(multiply(call.input(2), variances), (2, 2), 2)
    centres = add(multiply(shifts, prior_sizes), priors[:, :2] + prior_sizes / 2)
    half_sizes = multiply(compute(log_sizes, "exp"), prior_sizes / 2)
    return concatenate([subtract(centres, half_sizes), subtract(add(centres, half_sizes), end_pixel)], 2)


CONVERTERS: dict[str, Converter] = {"yolo_box": _yolo_box, "prior_box": _prior_box, "box_coder": _box_coder}
