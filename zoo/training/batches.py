"""The batches of a step. They depend only on the seed and the step, so a run resumes or splits exactly."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array, DataFormat, relayout
from zoo.base.errors import ZooError
from zoo.data.augmentation import COLOUR_DRAWS, DRAWS
from zoo.data.dataset import Dataset
from zoo.graph.adapt import with_size
from zoo.graph.spec import ModelSpec
from zoo.training.recipe import Recipe


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Array:
    # NumPy's legacy generator, because its stream is the same in every version.
    return np.random.RandomState([seed, epoch, 0]).permutation(count)


def input_sizes(recipe: Recipe, spec: ModelSpec) -> list[tuple[int, int]]:
    """The sizes among which each step draws: the model's own times each scale, in whole cells of its coarsest map."""
    if not recipe.scales:
        return [spec.input_size]
    if spec.graph.fixed_size:
        raise ZooError(f"the weights of {spec.name} fix its input size. Leave out scales.")
    cell = max(1, round(max(spec.graph.strides.values())))
    sizes = [[max(1, round(side * scale / cell)) * cell for side in spec.input_size] for scale in recipe.scales]
    return [with_size(spec, (height, width)).input_size for height, width in sizes]


def _padded(targets: Sequence[Array]) -> Array:
    batch = np.zeros((len(targets), max(map(len, targets)), *targets[0].shape[1:]), np.float32)
    for row, target in zip(batch, targets, strict=True):
        row[: len(target)] = target
    return batch


@frozen(eq=False)
class Batches:
    """A step takes `accumulate` batches on each worker. Examples that do not fill an epoch's last step sit it out."""

    dataset: Dataset
    spec: ModelSpec
    recipe: Recipe
    data_format: DataFormat
    workers: int = 1
    rank: int = 0

    @property
    def examples_a_step(self) -> int:
        return self.recipe.batch_size * self.recipe.accumulate * self.workers

    @property
    def steps_an_epoch(self) -> int:
        return len(self.dataset) // self.examples_a_step

    @property
    def steps(self) -> int:
        return self.steps_an_epoch * self.recipe.epochs

    @cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        return input_sizes(self.recipe, self.spec)

    def of_step(self, step: int) -> list[tuple[Array, Array, int]]:
        """This worker's batches: the images, the targets, and a seed for dropout."""
        recipe, total, augmentation = self.recipe, self.examples_a_step, self.recipe.augmentation()
        epoch, place = divmod(step, self.steps_an_epoch)
        chosen = _order(recipe.seed, epoch, len(self.dataset))[place * total : (place + 1) * total]
        rng = np.random.RandomState([recipe.seed, step, 1])
        draws, seeds = rng.random_sample((total, DRAWS)), rng.randint(1, 2**31 - 1, total)
        shares = (
            rng.beta(recipe.mixup, recipe.mixup, total).astype(np.float32) if recipe.mixes(step, self.steps) else None
        )
        draws = np.hstack([draws, rng.random_sample((total, COLOUR_DRAWS))])
        size, task = self._sizes[rng.randint(len(self._sizes))], recipe.task_module

        @lru_cache(maxsize=2)
        def example(index: int) -> tuple[Array, Array]:
            image, frame = augmentation.apply(self.dataset[chosen[index]].picture, self.spec, size, draws[index])
            return image, task.target(self.dataset[chosen[index]].target, self.spec, frame, size)

        def mixed(index: int) -> tuple[Array, Array]:
            if shares is None:
                return example(index)
            share, own, other = shares[index], example(index), example(min(index ^ 1, total - 1))
            return own[0] * share + other[0] * (1 - share), task.mixed(own[1], other[1], share)

        batches = []
        for part in range(recipe.accumulate):
            start = (self.rank * recipe.accumulate + part) * recipe.batch_size
            images, targets = zip(*map(mixed, range(start, start + recipe.batch_size)), strict=True)
            inputs = np.ascontiguousarray(relayout(np.stack(images), "NHWC", self.data_format))
            batches.append((inputs, _padded(targets), int(seeds[start])))
        return batches
