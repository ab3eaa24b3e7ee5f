"""Classifying an embedding by the vote of its nearest neighbours, as DINOv2's own evaluation does.

Nearness is the cosine. Each of the nearest votes for its class with the weight exp(cosine / TEMPERATURE).
"""

import numpy as np
from attrs import evolve, frozen

from zoo.base.arrays import Array
from zoo.graph.adapt import with_classes
from zoo.graph.spec import ModelSpec
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.embedding.task import EmbeddingTask

NEIGHBOURS = 20
TEMPERATURE = 0.07
NOT_AMONG_THEM = -1

_VOTERS_AT_ONCE = 2**13


class VoteTask(ClassificationTask):
    """Classification whose logits are those of `Voters.vote`."""

    NAME = EmbeddingTask.NAME

    @classmethod
    def among(cls, embedder: ModelSpec, classes: tuple[str, ...]) -> "VoteTask":
        return cls(evolve(with_classes(embedder, len(classes)), labels=classes))


@frozen(eq=False)
class Voters:
    """Labelled embeddings. They are read a block at a time, so they may lie in a file."""

    embeddings: Array  # (voters, width)
    classes: Array  # (voters,)
    is_present: Array  # (voters,): false for a picture that could not be read
    num_classes: int

    def vote(self, embeddings: Array, own_numbers: Array) -> Array:
        """(batch, classes): the logarithm of each class's votes. A voter does not vote on itself.

        `own_numbers` has each embedding's number among the voters, or NOT_AMONG_THEM.
        """
        cosines, voters = self._find_nearest(_unit(embeddings), own_numbers)
        votes = np.zeros((len(embeddings), self.num_classes))
        rows = np.arange(len(embeddings))[:, None]
        np.add.at(votes, (rows, self.classes[voters]), np.exp(cosines.astype(np.float64) / TEMPERATURE))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(votes))

    def _find_nearest(self, queries: Array, own_numbers: Array) -> tuple[Array, Array]:
        """Their cosines and their numbers, each (batch, neighbours). One that may not vote has minus infinity."""
        best_cosines: Array = np.empty((len(queries), 0), np.float32)
        best_numbers: Array = np.empty((len(queries), 0), np.int64)
        for start in range(0, len(self.classes), _VOTERS_AT_ONCE):
            block = slice(start, start + _VOTERS_AT_ONCE)
            cosines = queries @ _unit(self.embeddings[block]).T  # (batch, block)
            numbers = np.broadcast_to(start + np.arange(cosines.shape[1]), cosines.shape)
            cosines[(numbers == own_numbers[:, None]) | ~self.is_present[block]] = -np.inf
            cosines, numbers = np.hstack([best_cosines, cosines]), np.hstack([best_numbers, numbers])
            count = min(NEIGHBOURS, cosines.shape[1])
            nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
            best_cosines, best_numbers = (np.take_along_axis(each, nearest, 1) for each in (cosines, numbers))
        return best_cosines, best_numbers


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))
