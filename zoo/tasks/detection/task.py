"""Detection. An example's target is rows of boxes, as `zoo.data.boxes` lays them out."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from attrs import asdict, evolve
from PIL import Image

from zoo.backends.final_boxes import BoxChoice
from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import NUMPY, Loss, Postprocess, Tensor, TensorOps
from zoo.data import boxes, kinds
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.files.text import read_packaged_yaml
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import (
    AnchorFreeDetection,
    DecodedDetection,
    Detection,
    QueryDetection,
    Suppression,
    TaskRecord,
)
from zoo.tasks import classes, drawing
from zoo.tasks.detection import nms
from zoo.tasks.detection.anchor_coder import AnchorCoder
from zoo.tasks.detection.anchor_free_coder import AnchorFreeCoder
from zoo.tasks.detection.average_precision import precision_curves
from zoo.tasks.detection.box_coder import BoxCoder, DetectionSettings
from zoo.tasks.detection.claiming import as_detector
from zoo.tasks.detection.decoded_coder import DecodedCoder
from zoo.tasks.detection.overlap import extents, iou
from zoo.tasks.detection.query_coder import QueryCoder
from zoo.tasks.results import Answer, Prediction, Scores, Selection
from zoo.tasks.task import Scorer, Start, Targets, Task

log = logging.getLogger(__name__)

_CODERS: dict[type[TaskRecord], type[BoxCoder]] = {
    Detection: AnchorCoder,
    AnchorFreeDetection: AnchorFreeCoder,
    DecodedDetection: DecodedCoder,
    QueryDetection: QueryCoder,
}

_SCORE_TO_SHOW = 0.25
SCORE_TO_RANK = 0.001
_MOST_BOXES = 100  # COCO's
_KEPT_A_TRUE_BOX = 2  # in more crowded data, so that false boxes do not push the true ones out
_CLIP_ROUNDING = 1e-3

_said_to_be_crowded: WeakSet[Dataset] = WeakSet()  # a run scores the same data many times


class DetectionTask(Task):
    NAME = "detection"
    RECORDS = tuple(_CODERS)
    DATA = kinds.BOXES
    METRIC = "map50"
    OPTIONS = ("top_k", "score_threshold", "nms_threshold", "draw", "decode", "nms")
    SETTINGS = DetectionSettings

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.coder = _CODERS[type(spec.task)](spec)
        self.usual_score = max(_SCORE_TO_SHOW, self.coder.suppression.least_score)  # the least of an answer
        self._said_that_it_cut = False

    def check_model(self) -> None:
        """A detector's record has checked the graph already, since its fields say what the outputs must be."""

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        return spec if type(spec.task) in cls.RECORDS else as_detector(spec, weights)

    def check_options(self, options: Mapping[str, object]) -> None:
        super().check_options(options)
        if options.get("nms_threshold") is not None and self.coder.suppression.most_iou == 1:
            raise ZooError(f"{self.spec.name} needs no NMS, so nms_threshold does nothing. Leave it out.")

    def check_trainable(self) -> None:
        self.coder.check_trainable()

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        return dict(read_packaged_yaml(Path(__file__).with_name("presets.yaml")))

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        coder = _CODERS[type(spec.task)]
        return coder.FINE_TUNING_PRESET if start == "from_weights" else coder.FROM_SCRATCH_PRESET

    def align(self, dataset: Dataset) -> Dataset:
        labels = np.concatenate([rows[:, boxes.CLASS] for rows in dataset.targets()])
        model_index, names = classes.renumber(dataset, self.spec, np.unique(labels).astype(np.int64))

        def renumbered(rows: Array) -> Array:
            rows = rows.copy()
            rows[:, boxes.CLASS] = model_index[rows[:, boxes.CLASS].astype(np.int64)]
            return rows

        return dataset.with_targets(renumbered, names)

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        if not any(map(len, train.targets())):
            raise ZooError(f"the training images of {train.origin} have no boxes. Add some.")
        spec, weights = classes.with_data_classes(spec, weights, train, seed)
        return spec, cls(spec).coder.with_prior(weights)

    def training_spec(self) -> ModelSpec:
        return self.coder.training_spec()

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        height, width = size
        placed = frame.place(target[:, :4])  # (count, 4), in the input's pixels
        visible = np.clip(placed, 0, (width, height, width, height))
        counts = (_areas(visible) >= boxes.LEAST_VISIBLE * _areas(placed)) & (target[:, boxes.KIND] != boxes.CROWD)
        inside = _areas(visible) > 0
        if not inside.any():
            return _targets(np.zeros((1, 4)), [0], [0])  # one row of padding
        return _targets(self.coder.encode_corners(visible[inside], size), target[inside, boxes.CLASS], counts[inside])

    def sample_targets(self) -> Targets:
        corners = np.array([[0, 0, side / 2, side / 2] for side in self.spec.input_size])
        return _targets(self.coder.encode_corners(corners, self.spec.input_size), [0, 0], [1, 1])

    def mix_targets(self, own: Targets, other: Targets, share: float) -> Targets:
        """The boxes of both pictures, each weighted by its picture's share."""
        own = own | {"scores": own["scores"] * share}
        other = other | {"scores": other["scores"] * (1 - share)}
        return {name: np.concatenate([own[name], other[name]]) for name in own}

    def check_settings(self, settings: DetectionSettings) -> None:
        usual = asdict(DetectionSettings())
        for key, value in asdict(settings).items():
            if value != usual[key] and key not in self.coder.SETTINGS:
                raise ZooError(f"the loss of {self.spec.name} has no {key}. Leave it out.")

    def fit_settings(self, settings: DetectionSettings, train: Dataset) -> DetectionSettings:
        self.check_settings(settings)
        most_true = max(map(len, train.targets()))
        if most_true > self.coder.num_candidates:
            log.warning(
                "a picture of %s has %d boxes, and %s can find at most %d.",
                train.origin,
                most_true,
                self.spec.name,
                self.coder.num_candidates,
            )
        return settings

    def loss(self, settings: DetectionSettings, data_format: DataFormat) -> Loss:
        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return self.coder.loss_terms(xp, outputs, targets, settings, data_format)

        return Loss(terms, {"boxes": (None, 4), "labels": (None,), "scores": (None,)})

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        most = keep.top_k or _MOST_BOXES
        rows = self.detect(outputs, frame, evolve(keep, top_k=most + 1), self.usual_score)  # one more, to notice a cut
        if len(rows) > most and keep.top_k is None and not self._said_that_it_cut:
            self._said_that_it_cut = True
            log.warning(
                "at least one picture has more than %d boxes, and the rest were cut. To keep them, raise --top-k "
                "(in Python, top_k).",
                most,
            )
        rows = rows[:most]
        rows[:, :4] *= (*frame.picture_size, *frame.picture_size)
        predictions = tuple(
            Prediction(int(index), self.spec.label(int(index)), score, tuple(round(side, 2) for side in corners))
            for *corners, index, score in rows.tolist()
        )
        return Answer(predictions)

    def detect(self, outputs: list[Array], frame: Frame, keep: Selection, usual_score: float) -> Array:
        """(boxes, 6) for one picture, best first: corners as fractions of the picture, the class and the score."""
        rule = self._rule_for(keep, usual_score)
        (corners,), (scores,) = self.coder.decode(NUMPY, [output[None].astype(np.float32) for output in outputs])
        pixel = np.divide((frame.width, frame.height), frame.picture_size)  # of the picture, in those of the input
        if rule.stops_at_last_pixel:
            was_clipped = corners[:, 2:] >= np.subtract(self.spec.input_size[::-1], 1 + _CLIP_ROUNDING)
            last_pixel = np.add((frame.left, frame.top), (frame.width, frame.height)) - pixel
            corners[:, 2:] = np.where(was_clipped, last_pixel, corners[:, 2:])
        fractions = frame.recover(corners)
        in_margin = (fractions[:, 2:] <= fractions[:, :2]).any(1)  # of a letterbox
        scores[in_margin] = -1
        if rule.best_class_only:
            scores = np.where(np.arange(scores.shape[1]) == scores.argmax(1)[:, None], scores, -1)
        if rule.counts_end_pixel:
            corners[:, 2:] += pixel
        most = keep.top_k or _MOST_BOXES
        kept, labels = nms.suppress(corners, scores, rule.least_score, rule.most_iou, most, rule.across_classes)
        return np.column_stack([fractions[kept], labels, scores[kept, labels]])

    def _rule_for(self, keep: Selection, usual_score: float) -> Suppression:
        """The detector's own, with the thresholds that apply."""
        rule = self.coder.suppression
        least_score = usual_score if keep.score_threshold is None else keep.score_threshold
        most_iou = rule.most_iou if keep.nms_threshold is None else keep.nms_threshold
        return evolve(rule, least_score=least_score, most_iou=most_iou)

    def agree(self, first: Answer, second: Answer) -> bool:
        """Whether the best boxes have one class and overlap by half, or neither has a box."""
        if not (first.predictions and second.predictions):
            return first.predictions == second.predictions
        best, other = first.predictions[0], second.predictions[0]
        a, b = np.array(best.box), np.array(other.box)
        return best.index == other.index and bool(iou(NUMPY, extents(a[:2], a[2:]), extents(b[:2], b[2:])) > 0.5)

    def check_scorable(self, dataset: Dataset) -> None:
        if not any((rows[:, boxes.KIND] == boxes.PLAIN).any() for rows in dataset.targets()):
            raise ZooError(f"the images to score in {dataset.origin} have no boxes. Give a split that has some.")

    def score_names(self) -> tuple[str, ...]:
        return ("map", "map50")

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        return _MeanAveragePrecision(self, dataset.classes, for_scoring(keep, dataset))

    def draw(self, image: Image.Image, answer: Answer) -> Image.Image:
        return drawing.draw_detections(image, answer.predictions)

    def postprocess(self) -> Postprocess:
        count = self.coder.num_candidates
        shapes: dict[str, tuple[int, ...]] = {"boxes": (count, 4), "scores": (count, self.spec.num_classes)}
        return Postprocess(shapes, lambda xp, outputs: list(self.coder.decode(xp, outputs)))

    def box_choice(self, keep: Selection) -> BoxChoice:
        rule = self._rule_for(keep, self.usual_score)
        most = keep.top_k or _MOST_BOXES
        return BoxChoice(rule, most, self.coder.num_candidates, self.spec.num_classes, self.spec.input_size)


def for_scoring(keep: Selection, dataset: Dataset) -> Selection:
    """With room for the boxes of the data's most crowded picture, unless it has a limit already."""
    return evolve(keep, top_k=keep.top_k or _pick_most_boxes(dataset))


def _pick_most_boxes(dataset: Dataset) -> int:
    most_true = max(map(len, dataset.targets()))
    if most_true <= _MOST_BOXES:
        return _MOST_BOXES
    most = _KEPT_A_TRUE_BOX * most_true
    if dataset not in _said_to_be_crowded:
        _said_to_be_crowded.add(dataset)
        log.warning(
            "a picture of %s has %d boxes, so up to %d a picture are scored, in place of COCO's %d.",
            dataset.origin,
            most_true,
            most,
            _MOST_BOXES,
        )
    return most


def _areas(corners: Array) -> Array:
    return np.asarray(np.prod(corners[:, 2:] - corners[:, :2], 1))


def _targets(corners: object, labels: object, scores: object) -> Targets:
    """A box with a score of 0 is neither an object nor background."""
    named = {"boxes": corners, "labels": labels, "scores": scores}
    return {name: np.asarray(values, np.float32) for name, values in named.items()}


class _MeanAveragePrecision:
    def __init__(self, task: DetectionTask, names: tuple[str, ...], keep: Selection) -> None:
        self._task = task
        self._names = names
        self._keep = keep
        self._true: list[Array] = []
        self._predicted: list[Array] = []

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        self._true.extend(targets)
        for frame, *own_outputs in zip(frames, *outputs, strict=True):
            self._predicted.append(self._task.detect(own_outputs, frame, self._keep, SCORE_TO_RANK))

    def result(self) -> Scores:
        curves = precision_curves(self._true, self._predicted)
        names = [self._names[index] for index in curves]  # two classes may have the same
        precisions = np.array(list(curves.values()))  # (classes, overlaps, recalls), from an overlap of 0.5 up
        averages = precisions.mean(2)
        overall = {"map": float(averages.mean()), "map50": float(averages[:, 0].mean())}
        itemized = {
            "per_class": dict(zip(names, averages.mean(1).tolist(), strict=True)),
            "per_class_50": dict(zip(names, averages[:, 0].tolist(), strict=True)),
        }
        at_half = dict(zip(names, map(tuple, precisions[:, 0].tolist()), strict=True))
        return Scores(overall, itemized, curves=at_half)
