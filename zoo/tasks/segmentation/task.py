"""Semantic segmentation. An example's target is a mask, as `zoo.data.masks` lays it out."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve
from PIL import Image

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data import kinds, labels
from zoo.data.augmentation.mask_geometry import place_mask
from zoo.data.dataset import Dataset
from zoo.data.masks import IGNORED, count_pixels
from zoo.data.options import ReadOptions
from zoo.data.preprocessing import Frame
from zoo.files.text import read_packaged_yaml
from zoo.graph.adapt import as_segmenter, with_size
from zoo.graph.mask_ending import find_mask_ending
from zoo.graph.normalizing import has_layer_norm
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Classification, Embedding, Segmentation
from zoo.tasks import classes
from zoo.tasks.class_weights import balance, weigh_classes
from zoo.tasks.results import Answer, Prediction, Scores, Selection
from zoo.tasks.segmentation import matching
from zoo.tasks.segmentation.decoding import as_map, decode_mask
from zoo.tasks.segmentation.loss import SegmentationSettings, loss_terms
from zoo.tasks.segmentation.overlay import draw_mask
from zoo.tasks.segmentation.scores import count_confusion, score_pixels
from zoo.tasks.task import Scorer, Start, Targets, Task

_SAME_PIXELS = 0.99  # of two masks that are the same to a user
_SUMMARY_SIDE = 64


class SegmentationTask(Task):
    NAME = "segmentation"
    RECORDS = (Segmentation,)
    ADOPTS_IF_NAMED = (Embedding, Classification)
    DATA = kinds.MASKS
    METRIC = "miou"
    OPTIONS = ("draw", "confusion", "tile")
    SETTINGS = SegmentationSettings
    SIZE_FOLLOWS_DATA = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        ending = find_mask_ending(spec.graph)
        assert ending is not None
        self._ending = ending
        self._logits_size = lru_cache(self._find_logits_size)

    def check_model(self) -> None:
        """Its record has checked the graph already."""

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        return as_segmenter(spec)

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        return dict(read_packaged_yaml(Path(__file__).with_name("presets.yaml")))

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        if start == "from_scratch":
            return "segmentation_from_scratch"
        if not any(name.startswith("backbone.") for name in spec.graph.features):
            return "segmentation_imported"
        return "segmentation_gently" if has_layer_norm(spec.graph) else "segmentation"

    def read_options(self, options: ReadOptions) -> ReadOptions:
        assert isinstance(self.spec.task, Segmentation)
        return evolve(options, ignore=self.spec.task.ignore) if options.ignore is None else options

    def align(self, dataset: Dataset) -> Dataset:
        dataset = matching.choose_matching(dataset, self.spec)
        used = np.arange(len(dataset.classes))
        if dataset.is_by_index:
            matching.check_indices(dataset, self.spec)
        elif self.spec.labels and None in labels.find_indices(dataset.classes, self.spec):
            used = np.flatnonzero(dataset.count_areas())  # a table may list classes that neither has
        model_index, names = classes.renumber(dataset, self.spec, used)
        table = np.full(IGNORED + 1, IGNORED, np.uint8)
        table[: len(model_index)] = model_index
        return evolve(dataset.with_targets(table.take, names), ignore=self._renumber_ignored(dataset))

    def _renumber_ignored(self, dataset: Dataset) -> int | None:
        """The model's class for the value to ignore, which follows its name where classes go by their names."""
        ignored = dataset.find_ignored_class()
        if dataset.is_by_index or not self.spec.labels or ignored is None or ignored >= len(dataset.classes):
            return ignored
        return labels.find_indices(dataset.classes, self.spec)[ignored]

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        if len(train.classes) < 2:
            raise ZooError(
                f"the masks of {train.origin} have only the class {train.classes[0]!r}. A segmenter needs two or more."
            )
        spec = as_segmenter(spec)
        ending = cls(spec)._ending
        has_other_link = ending.gives == "levels" or (ending.are_apart and ending.shape[0] > 1)
        if has_other_link:  # it would not give the probabilities that the loss trains
            spec = evolve(spec, graph=spec.graph.ending_at([ending.logits]))
        spec = evolve(spec, task=Segmentation(ignore=train.ignore))
        return classes.with_data_classes(spec, weights, matching.choose_matching(train, spec), seed)

    def training_spec(self) -> ModelSpec:
        return evolve(self.spec, graph=self.spec.graph.ending_at([self._ending.logits]))

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        return {"mask": place_mask(target, frame, size, self._logits_size(size))}

    def _find_logits_size(self, size: tuple[int, int]) -> tuple[int, int]:
        _, height, width = with_size(self.spec, size).graph.shapes[self._ending.logits]
        return height, width

    def sample_targets(self) -> Targets:
        return {"mask": np.zeros(self._logits_size(self.spec.input_size), np.uint8)}

    def fit_settings(self, settings: SegmentationSettings, train: Dataset) -> SegmentationSettings:
        if settings.class_weights is None:
            return settings
        balanced = balance(train.count_areas())
        return evolve(settings, class_weights=weigh_classes(settings.class_weights, train.classes, balanced))

    def loss(self, settings: SegmentationSettings, data_format: DataFormat) -> Loss:
        channels = self.spec.graph.types[self._ending.logits].channels

        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            logits = xp.transpose(outputs[0], [0, 2, 3, 1]) if data_format == "NCHW" else outputs[0]
            return loss_terms(xp, xp.reshape(logits, [-1, channels]), xp.reshape(targets["mask"], [-1]), settings)

        return Loss(terms, {"mask": (None, None)})

    def loss_arguments(self, xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> tuple[Any, Any]:
        return outputs[0], xp.as_indices(targets["mask"])

    def find_mask(self, outputs: list[Array], frame: Frame) -> Array:
        """At the picture's own size."""
        is_map = self.spec.graph.output_types[0].kind == "map"
        scores = outputs[0] if is_map else as_map(outputs[0], self._ending)
        return decode_mask(scores, self._ending, frame, self.spec.input_size)

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        return self.describe_mask(self.find_mask(outputs, frame))

    def describe_mask(self, mask: Array) -> Answer:
        """The mask with its classes, the largest first."""
        shares = count_pixels(mask) / mask.size
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
        return Answer(tuple(Prediction(index, self.spec.label(index), float(shares[index])) for index in present), mask)

    def summarize_answer(self, answer: Answer) -> Answer:
        assert answer.mask is not None
        step = max(1, max(answer.mask.shape) // _SUMMARY_SIDE)
        return Answer(answer.predictions, answer.mask[::step, ::step].copy())

    def agree(self, first: Answer, second: Answer) -> bool:
        return bool(np.mean(first.mask == second.mask) >= _SAME_PIXELS)

    def check_scorable(self, dataset: Dataset) -> None:
        if not dataset.count_areas().any():
            raise ZooError(f"every pixel of the masks to score in {dataset.origin} is ignored. Check --ignore.")

    def score_names(self) -> tuple[str, ...]:
        return ("miou", "pixel_accuracy")

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        return _PixelScorer(self, dataset.classes, dataset.ignore)

    def draw(self, image: Image.Image, answer: Answer) -> Image.Image:
        assert answer.mask is not None
        return draw_mask(image, answer.mask, answer.predictions)


class _PixelScorer:
    def __init__(self, task: SegmentationTask, names: tuple[str, ...], ignore: int | None) -> None:
        self._ignore = ignore
        self._task = task
        self._names = names
        self._confusion = np.zeros((len(names), len(names)), np.int64)

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        for frame, truth, *own_outputs in zip(frames, targets, *outputs, strict=True):
            self._confusion += count_confusion(truth, self._task.find_mask(own_outputs, frame), len(self._names))

    def result(self) -> Scores:
        return score_pixels(self._confusion, self._names, self._ignore)
