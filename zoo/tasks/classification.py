"""Classification. An example's target is the index of its class."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import ZooError
from zoo.base.schema import within
from zoo.base.tensor_ops import Loss, Tensor, TensorOps
from zoo.data import kinds
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.files.text import read_yaml
from zoo.graph import ops
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Classification, Embedding
from zoo.tasks import classes
from zoo.tasks.losses import cross_entropy
from zoo.tasks.results import Prediction, Scores, Selection
from zoo.tasks.task import Scorer, Start, Targets, Task, check_one_place

_TOP_K = 5


@frozen
class ClassificationSettings:
    label_smoothing: float = field(default=0.1, validator=within(0, 1))


class ClassificationTask(Task):
    NAME = "classification"
    RECORDS = (Classification,)
    ADOPTS = (Embedding,)
    DATA = kinds.CLASSES
    METRIC = "top1"
    OPTIONS = ("top_k", "confusion")
    SETTINGS = ClassificationSettings

    def check_model(self) -> None:
        check_one_place(self.spec, self.NAME)

    @classmethod
    def presets(cls) -> dict[str, dict[str, Any]]:
        return dict(read_yaml(Path(__file__).with_suffix(".yaml")))

    @classmethod
    def usual_preset(cls, spec: ModelSpec, start: Start) -> str:
        """Models with layer norm lose what they know at the usual rate, and train badly under SGD."""
        has_layer_norm = any(isinstance(node.op, ops.LayerNorm) for node in spec.graph.nodes)
        if start == "from_weights":
            return "fine_tune_gently" if has_layer_norm else "fine_tune"
        return "from_scratch_adamw" if has_layer_norm else "from_scratch"

    def align(self, dataset: Dataset) -> Dataset:
        if self.spec.num_classes < 2:
            raise ZooError(f"{self.spec.name} has one output. Only a classifier of two or more classes can be scored.")
        model_index, names = classes.renumber(dataset, self.spec, np.arange(len(dataset.classes)))
        return dataset.with_targets(lambda target: model_index[target], names)

    def strata(self, dataset: Dataset) -> Array:
        return np.array(list(dataset.targets()))

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        if len(train.classes) < 2:
            raise ZooError(f"{train.origin} has only the class {train.classes[0]!r}. A classifier needs two or more.")
        if spec.graph.link_function() == "sigmoid":
            raise ZooError(f"{spec.name} ends in a sigmoid, and training needs logits or a softmax.")
        return classes.with_data_classes(spec, weights, train, seed)

    def training_spec(self) -> ModelSpec:
        """An imported model may end in a softmax, which the loss applies itself."""
        graph = self.spec.graph
        if graph.link_function() != "softmax":
            return self.spec
        return evolve(self.spec, graph=graph.ending_at([graph.logits()]))

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        return self._one_hot(int(target))

    def sample_targets(self) -> Targets:
        return self._one_hot(0)

    def _one_hot(self, index: int) -> Targets:
        probabilities = np.zeros(self.spec.num_classes, np.float32)
        probabilities[index] = 1
        return {"probabilities": probabilities}

    def loss(self, settings: ClassificationSettings, data_format: DataFormat) -> Loss:
        num_classes = self.spec.num_classes

        def terms(xp: TensorOps, outputs: list[Tensor], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
            logits = xp.reshape(outputs[0], [-1, num_classes])  # the head may give a 1x1 map
            return {"cross_entropy": cross_entropy(xp, logits, targets["probabilities"], settings.label_smoothing)}

        return Loss(terms, {"probabilities": (num_classes,)})

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> tuple[Prediction, ...]:
        probabilities = self._probabilities(outputs[0].ravel().astype(np.float64))
        best = np.argsort(-probabilities, kind="stable")[: keep.top_k or _TOP_K].tolist()
        return tuple(Prediction(index, self.spec.label(index), float(probabilities[index])) for index in best)

    def _probabilities(self, scores: Array) -> Array:
        """An imported model may end in its own softmax or sigmoid, and one logit means a sigmoid."""
        if self.spec.graph.link_function():
            return scores
        if len(scores) == 1:
            return np.asarray(np.exp(-np.logaddexp(0, -scores)))
        odds = np.exp(scores - scores.max())
        return np.asarray(odds / odds.sum())

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        return _Accuracy(dataset.classes)


class _Accuracy:
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._pairs: Counter[tuple[int, int]] = Counter()  # by (true, predicted)
        self._in_top5 = 0

    def add(self, outputs: list[Array], frames: list[Frame], targets: list[Array]) -> None:
        true = np.array(targets)  # (batch,)
        top5 = np.argsort(-outputs[0].reshape(len(true), -1), 1, kind="stable")[:, :5]  # (batch, 5)
        self._pairs.update(zip(true.tolist(), top5[:, 0].tolist(), strict=True))
        self._in_top5 += int(np.count_nonzero(top5 == true[:, None]))

    def result(self) -> Scores:
        names, pairs = self._names, self._pairs
        examples: Counter[int] = Counter()
        confusion: Counter[tuple[str, str]] = Counter()
        for (true, predicted), count in sorted(pairs.items()):
            examples[true] += count
            confusion[names[true], names[predicted]] += count
        overall = {"top1": sum(pairs[index, index] for index in examples) / pairs.total()}
        if len(names) > 5:
            overall["top5"] = self._in_top5 / pairs.total()
        per_class = {names[index]: pairs[index, index] / count for index, count in examples.items()}
        return Scores(overall, {"per_class": per_class}, confusion)
