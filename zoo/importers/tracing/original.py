"""A traced source in its own runtime, as a `zoo.weights.foreign.Original`."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.errors import CheckFailed
from zoo.importers.tracing import views
from zoo.importers.tracing.picture import Picture
from zoo.importers.tracing.tensor import Tensor
from zoo.weights.foreign import CannotRun

# From a batch as the source takes it, and the names of tensors, to those tensors. Raises CannotRun.
RunSource = Callable[[Array, Sequence[str]], list[Array]]


@frozen(eq=False)
class TracedOriginal:
    picture: Picture
    sources: dict[str, tuple[str, Tensor]]  # as `Traced` has them
    run_source: RunSource
    tolerance: float

    @property
    def layers(self) -> Collection[str]:
        return self.sources.keys()

    def run(self, batch: Array, layers: Sequence[str]) -> list[Array]:
        names, tensors = zip(*(self.sources[layer] for layer in layers), strict=True)
        by_example = self._run_whole(batch, names, tensors) or self._run_in_parts(batch, names, tensors)
        return [
            np.stack([views.undo(x.view, example).reshape(x.value.shape) for example in examples]).astype(np.float32)
            for x, examples in zip(tensors, by_example, strict=True)
        ]

    def _run(self, batch: Array, names: Sequence[str]) -> list[Array]:
        arranged = self.picture.arrange(batch)
        assert not isinstance(arranged, Tensor)
        return self.run_source(np.ascontiguousarray(arranged), names)

    def _run_whole(self, batch: Array, names: Sequence[str], tensors: Sequence[Tensor]) -> list[list[Array]] | None:
        """Many sources declare a free batch, and then fail or lose its axis. Those get one example at a time."""
        if self.picture.batch is not None or len(batch) == 1 or any(x.shape[:1] != (1,) for x in tensors):
            return None
        with suppress(CannotRun):
            arrays = self._run(batch, names)
            if all(array.shape == (len(batch), *x.shape[1:]) for array, x in zip(arrays, tensors, strict=True)):
                return [list(array) for array in arrays]
        return None

    def _run_in_parts(self, batch: Array, names: Sequence[str], tensors: Sequence[Tensor]) -> list[list[Array]]:
        count = self.picture.batch or 1
        by_example: list[list[Array]] = [[] for _ in names]
        for start in range(0, len(batch), count):
            part = batch[np.arange(start, start + count) % len(batch)]  # filled up with its first examples
            for name, x, array, examples in zip(names, tensors, self._run(part, names), by_example, strict=True):
                # Old runtimes give a single number one axis, and new ones none.
                if array.shape != x.shape and not array.size == x.size == 1:
                    raise CheckFailed(f"the original's {name} has shape {array.shape}, and we took it for {x.shape}.")
                examples += [array] * count if x.batch_axis is None else np.split(array, count, x.batch_axis)
        return [examples[: len(batch)] for examples in by_example]
