"""The batches of a step. They depend only on the seed and the step, so a run resumes or splits exactly."""

from functools import lru_cache

import numpy as np
from attrs import frozen

from zoo.data.augmentation import DRAWS
from zoo.data.dataset import Dataset
from zoo.graph.arrays import Array, DataFormat, relayout
from zoo.spec import ModelSpec
from zoo.training.recipe import Recipe


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Array:
    # NumPy's legacy generator, because its stream is the same in every version.
    return np.random.RandomState([seed, epoch, 0]).permutation(count)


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

    def of_step(self, step: int) -> list[tuple[Array, Array, int]]:
        """This worker's batches: the images, the targets as probabilities, and a seed for dropout."""
        recipe, total, augmentation = self.recipe, self.examples_a_step, self.recipe.augmentation()
        epoch, place = divmod(step, self.steps_an_epoch)
        chosen = _order(recipe.seed, epoch, len(self.dataset))[place * total : (place + 1) * total]
        rng = np.random.RandomState([recipe.seed, step, 1])
        draws, seeds = rng.random_sample((total, DRAWS)), rng.randint(1, 2**31 - 1, total)
        mixing = recipe.mixup and step < self.steps - recipe.mixup_off_steps
        shares = rng.beta(recipe.mixup, recipe.mixup, total).astype(np.float32) if mixing else None

        @lru_cache(maxsize=2)
        def example(index: int) -> tuple[Array, Array]:
            target = np.zeros(self.spec.num_classes, np.float32)
            target[self.dataset.targets[chosen[index]]] = 1
            return augmentation.apply(self.dataset.picture(chosen[index]), self.spec, draws[index]), target

        def mixed(index: int) -> tuple[Array, ...]:
            if shares is None:
                return example(index)
            share, pairs = shares[index], zip(example(index), example(min(index ^ 1, total - 1)), strict=True)
            return tuple(own * share + other * (1 - share) for own, other in pairs)

        batches = []
        for part in range(recipe.accumulate):
            start = (self.rank * recipe.accumulate + part) * recipe.batch_size
            images, targets = map(np.stack, zip(*map(mixed, range(start, start + recipe.batch_size)), strict=True))
            batches.append(
                (np.ascontiguousarray(relayout(images, "NHWC", self.data_format)), targets, int(seeds[start]))
            )
        return batches
