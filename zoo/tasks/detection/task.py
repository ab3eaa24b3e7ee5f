"""Detection, as a `TaskModule`. A target is rows of x1, y1, x2, y2 in the input's pixels, the class, and a score."""

import math
from collections.abc import Sequence

import numpy as np

from zoo.base.arrays import Array, Weights
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data import boxes
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.data.readers import coco, voc, yolo_txt
from zoo.data.splits import Splits
from zoo.files.paths import PathLike
from zoo.graph.spec import BuiltSpec, ModelSpec
from zoo.tasks import classes
from zoo.tasks.detection import yolo_boxes
from zoo.tasks.detection.average_precision import average_precision
from zoo.tasks.detection.yolo_loss import YoloLoss, check_settings
from zoo.tasks.protocol import Prediction, Scores, Selection

NAME, METRIC, SCORES_EVERY_SPLIT = "detection", "map50", False
OPTIONS: tuple[str, ...] = (
    "top_k",
    "score_threshold",
    "nms_threshold",
    "draw",
    "decode",
    "label_smoothing",
    "ignore_threshold",
)

_SCORE_TO_SHOW, _SCORE_TO_RANK, _NMS, _MOST_BOXES = 0.25, 0.001, 0.45, 100
_OBJECT_PRIOR = 0.01
_LEAST_VISIBLE = 0.25  # a box of which a crop leaves less is neither an object nor background


def open_splits(data: PathLike, max_bad_records: int = 0) -> Splits:
    return Splits(
        data,
        (voc.read, coco.read, yolo_txt.read),
        "images with boxes. Give a folder with Pascal VOC XML, COCO JSON or YOLO text files beside its images",
    )


def adapted(spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
    """A new head starts out expecting few objects. At even odds, the background would swamp the first steps."""
    if not any(map(len, train.targets())):
        raise ZooError(f"the training images of {train.origin} have no boxes. Add some.")
    spec, weights = classes.for_data(spec, weights, train, seed)
    for name in (name for name in spec.graph.head_params if name.endswith(".bias") and not weights[name].any()):
        bias = np.zeros_like(weights[name]).reshape(-1, 5 + spec.num_classes)
        bias[:, 4] = math.log(_OBJECT_PRIOR / (1 - _OBJECT_PRIOR))
        weights = weights | {name: bias.ravel()}
    return spec, weights


def aligned(dataset: Dataset, spec: ModelSpec) -> Dataset:
    rows = np.concatenate(list(dataset.targets()))
    table, names = classes.renumbered(dataset, spec, np.unique(rows[:, boxes.CLASS]).astype(np.int64))
    return dataset.with_targets(
        lambda rows: np.column_stack([rows[:, :4], table[rows[:, 4].astype(int)], rows[:, 5]]).astype(np.float32), names
    )


def target(stored: Array, spec: ModelSpec, frame: Frame, size: tuple[int, int]) -> Array:
    whole = frame.place(stored[:, :4])
    visible = np.clip(whole, 0, size[::-1] * 2)
    before, after = (np.prod(each[:, 2:] - each[:, :2], 1) for each in (whole, visible))
    scores = (after >= _LEAST_VISIBLE * before) & (stored[:, boxes.KIND] != boxes.CROWD)
    rows = np.column_stack([visible, stored[:, boxes.CLASS], scores])[after > 0]
    return (rows if len(rows) else np.zeros((1, 6))).astype(np.float32)


def sample_target(spec: ModelSpec) -> Array:
    return np.array([[0, 0, side / 2, side / 2, 0, 1] for side in spec.input_size], np.float32)


def mixed(own: Array, other: Array, share: float) -> Array:
    parts = [np.column_stack([rows[:, :5], rows[:, 5] * weight]) for rows, weight in ((own, share), (other, 1 - share))]
    return np.concatenate(parts)


def objective(built: BuiltSpec, smoothing: float, ignore_threshold: float) -> tuple[ModelSpec, Loss]:
    check_settings(ignore_threshold, smoothing)

    def loss(xp: TensorOps, outputs: list[Tensor], targets: Tensor) -> Tensor:
        compute = YoloLoss(xp, built, ignore_threshold, smoothing)
        return compute(outputs, targets[:, :, :4], targets[:, :, 4], targets[:, :, 5])

    return built.spec, loss


def decode(spec: ModelSpec, outputs: list[Array], frame: Frame, keep: Selection) -> tuple[Prediction, ...]:
    rows = _found(spec, outputs, frame, keep, _SCORE_TO_SHOW)
    rows[:, :4] *= frame.picture_size * 2
    return tuple(
        Prediction(int(index), spec.label(int(index)), score, tuple(round(side, 2) for side in corners))
        for *corners, index, score in rows.tolist()
    )


def _found(spec: ModelSpec, outputs: list[Array], frame: Frame, keep: Selection, usual_score: float) -> Array:
    """Rows of corners as fractions of the picture, class and score."""
    least = usual_score if keep.score_threshold is None else keep.score_threshold
    overlap = _NMS if keep.nms_threshold is None else keep.nms_threshold
    corners, scores = yolo_boxes.decode(spec, outputs)
    fractions = frame.recover(corners)
    scores[(fractions[:, 2:] <= fractions[:, :2]).any(1)] = -1  # they lie in a letterbox's margin
    places, labels = yolo_boxes.select(corners, scores, least, overlap, keep.top_k or _MOST_BOXES)
    return np.column_stack([fractions[places], labels, scores[places, labels]])


class _Boxes:
    def __init__(self, spec: ModelSpec, names: tuple[str, ...], keep: Selection) -> None:
        self._spec, self._names, self._keep = spec, names, keep
        self._true: list[Array] = []
        self._found: list[Array] = []

    def add(self, outputs: list[Array], frames: list[Frame], targets: Array) -> None:
        self._true.extend(targets)
        for frame, *maps in zip(frames, *outputs, strict=True):
            self._found.append(_found(self._spec, maps, frame, self._keep, _SCORE_TO_RANK))

    def result(self) -> Scores:
        by_class = {self._names[index]: row for index, row in average_precision(self._true, self._found).items()}
        table = np.array(list(by_class.values()))
        return Scores(
            map=float(table.mean()),
            map50=float(table[:, 0].mean()),
            per_class={name: float(row.mean()) for name, row in by_class.items()},
            per_class_50={name: float(row[0]) for name, row in by_class.items()},
        )


def agree(first: Sequence[Prediction], second: Sequence[Prediction]) -> bool:
    """Whether the best boxes have one class and overlap by half, or neither has a box."""
    if not (first and second):
        return not first and not second
    corners = np.array([first[0].box, second[0].box])
    return first[0].index == second[0].index and len(yolo_boxes.select(corners, np.ones((2, 1)), 0, 0.5, 2)[0]) == 1


def scorer(spec: ModelSpec, dataset: Dataset, keep: Selection) -> _Boxes:
    if not any((stored[:, boxes.KIND] == boxes.PLAIN).any() for stored in dataset.targets()):
        raise ZooError(f"the images to score in {dataset.origin} have no boxes. Give a split that has some.")
    return _Boxes(spec, dataset.classes, keep)
