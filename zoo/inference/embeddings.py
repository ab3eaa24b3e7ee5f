"""The embeddings of a data set's pictures, kept so that each is computed once."""

from collections.abc import Iterable, Iterator

import numpy as np

from zoo.data.dataset import Dataset
from zoo.data.prefetch import batched
from zoo.data.preprocessing import Frame, place_picture
from zoo.files.large_arrays import large_zeros
from zoo.graph.spec import ModelSpec
from zoo.inference.scoring import Outputs


class Embeddings:
    """`spec` is a model that ends in one place. `vectors` has a row for each example, which counts if it `is_known`."""

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        self._spec = spec
        self._dataset = dataset
        self._picture_sizes = np.zeros((len(dataset), 2), np.int32)
        self.vectors = large_zeros((len(dataset), spec.graph.output_types[0].channels))
        self.is_known = np.zeros(len(dataset), bool)

    def add(self, batches: Iterable[Outputs]) -> None:
        for batch in batches:
            self.vectors[batch.numbers] = batch.outputs[0].reshape(len(batch.numbers), -1)
            self._picture_sizes[batch.numbers] = [frame.picture_size for frame in batch.frames]
            self.is_known[batch.numbers] = True  # last, since other threads look at it

    def recall(self, numbers: list[int]) -> Outputs:
        """Known examples, as they were added. No picture is read."""
        targets = list(self._dataset.subset(np.array(numbers)).targets())
        return Outputs(numbers, [np.asarray(self.vectors[numbers])], list(map(self._frame, numbers)), targets)

    def batches(self, size: int) -> Iterator[Outputs]:
        """All that are known."""
        return map(self.recall, batched(np.flatnonzero(self.is_known).tolist(), size))

    def _frame(self, number: int) -> Frame:
        width, height = self._picture_sizes[number].tolist()
        return place_picture((width, height), self._spec.input_size, self._spec.preprocessing)
