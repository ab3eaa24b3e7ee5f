"""The task of a model without a head. Another task adopts it for training, and `neighbours` scores it."""

import logging

import numpy as np

from zoo.base.arrays import Array, DataFormat, Weights
from zoo.base.errors import NoLoss
from zoo.base.tensor_ops import Loss
from zoo.data import kinds
from zoo.data.dataset import Dataset
from zoo.data.preprocessing import Frame
from zoo.graph.adapt import with_classes, with_record, without_last_reshape
from zoo.graph.agreement import stepped_layers
from zoo.graph.spec import ModelSpec
from zoo.graph.task_records import Embedding, PictureScores
from zoo.tasks.results import Answer, Selection
from zoo.tasks.task import NoSettings, Scorer, Targets, Task, check_one_place

log = logging.getLogger(__name__)

_SAME_COSINE = 0.99


class EmbeddingTask(Task):
    NAME = "embedding"
    RECORDS = (Embedding,)
    DATA = kinds.CLASSES
    METRIC = "top1"

    @classmethod
    def serves(cls, spec: ModelSpec) -> bool:
        """The record also stands for an output that is a map, tokens, or a choice such as an argmax."""
        return super().serves(spec) and _ends_in_vector(spec)

    def check_model(self) -> None:
        check_one_place(self.spec, self.NAME)

    @classmethod
    def claim_outputs(cls, spec: ModelSpec, weights: Weights) -> ModelSpec | None:
        spec = without_last_reshape(spec)
        if not _ends_in_vector(spec):
            return None
        if not isinstance(spec.task, PictureScores):
            return with_record(spec, Embedding())
        if _may_end_in_embedding(spec):
            _note_kept_layer(spec)
            return with_record(spec, Embedding())
        trunk = with_classes(spec, 0)
        log.info(
            "the embedding of %s is the %d numbers before its head.", spec.name, trunk.graph.output_types[0].channels
        )
        return trunk

    def answer(self, outputs: list[Array], frame: Frame, keep: Selection) -> Answer:
        return Answer(embedding=np.array(outputs[0], np.float32).ravel())  # a copy, which holds on to no batch

    def agree(self, first: Answer, second: Answer) -> bool:
        """Whether the two point the same way."""
        a, b = first.embedding, second.embedding
        assert a is not None and b is not None
        return bool(a @ b >= _SAME_COSINE * np.linalg.norm(a) * np.linalg.norm(b))

    def align(self, dataset: Dataset) -> Dataset:
        return dataset

    # Without a head, there is nothing to train. `VoteTask` has the scorer.

    def check_trainable(self) -> None:
        raise _no_head(self.spec)

    @classmethod
    def prepare_model(cls, spec: ModelSpec, weights: Weights, train: Dataset, seed: int) -> tuple[ModelSpec, Weights]:
        raise _no_head(spec)

    def encode_target(self, target: Array, frame: Frame, size: tuple[int, int]) -> Targets:
        raise _no_head(self.spec)

    def sample_targets(self) -> Targets:
        raise _no_head(self.spec)

    def loss(self, settings: NoSettings, data_format: DataFormat) -> Loss:
        raise _no_head(self.spec)

    def scorer(self, dataset: Dataset, keep: Selection) -> Scorer:
        raise _no_head(self.spec)


def _no_head(spec: ModelSpec) -> NoLoss:
    return NoLoss(f"{spec.name} gives embeddings and has no head, so we have no loss for it. Give it num_classes.")


def _ends_in_vector(spec: ModelSpec) -> bool:
    graph = spec.graph
    return (
        not spec.returns_list and graph.output_types[0].is_one_place and graph.outputs[0] not in stepped_layers(graph)
    )


def _may_end_in_embedding(spec: ModelSpec) -> bool:
    """An imported model without labels or probabilities may end in a projection, which looks like a head."""
    return "labels" in spec.defaults and not spec.graph.link_function()


def _note_kept_layer(spec: ModelSpec) -> None:
    graph = spec.graph
    if graph.heads:
        log.info(
            "the %d outputs of %s are taken as its embedding. If they are class scores, take what its head reads, with "
            "--outputs %s.",
            graph.output_types[0].channels,
            spec.name,
            graph[graph.heads[0]].inputs[0],
        )
