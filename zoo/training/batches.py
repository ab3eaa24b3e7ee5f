"""The batches of a step. They depend only on the seed and the step, so a run resumes or splits exactly.

Stored runs pin the order of the random draws. A new draw goes after all the others.
An example that cannot be read gives its place to a stand-in, so that every other example keeps its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

import numpy as np
from attrs import evolve, field, frozen

from zoo.base.arrays import Array, DataFormat, in_layout, relayout
from zoo.data.augmentation import mosaic
from zoo.data.augmentation.builtin import COLOUR_DRAWS, DRAWS, Augmentation, Augmented
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.mixing import CutMix, Mixup
from zoo.data.augmentation.targets import geometry_of
from zoo.data.augmentation.transform import UserTransform
from zoo.data.dataset import Dataset, Example
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import count_threads, share_out
from zoo.data.preprocessing import load, stack_planes
from zoo.inference.skipping import Faults
from zoo.tasks.task import Targets, Task
from zoo.training.recipe import Recipe

T = TypeVar("T")
B = TypeVar("B")  # a batch, as far as it is made when it is read


@frozen(eq=False)
class Batch:
    images: Array
    targets: Targets  # each with the batch as its first axis
    dropout_seed: int


@frozen(eq=False)
class Step(Generic[B]):
    """One worker's part of a step."""

    batches: list[B]  # none, where too few pictures could be read
    skipped: frozenset[int]  # the examples that were not tried
    faults: Faults  # those that were, and failed


class _TooManyFaults(Exception):
    pass


@frozen(eq=False)
class Draws:
    """All that chance decides in one step, with a row for each of its examples on any worker."""

    examples: Array  # their numbers in the data set
    augmentation: Array  # (examples, draws), uniform from 0 to 1
    dropout_seeds: Array
    mixes: Sequence[Mixup | CutMix]  # none, in a step that does not mix
    size: tuple[int, int]
    seeds: Array  # for the user's transform
    mosaics: dict[int, mosaic.Mosaic]  # by their place in the step

    @property
    def neighbours(self) -> int:
        """How many places in a row use the same pictures."""
        if self.mosaics:
            return mosaic.PICTURES
        return 2 if self.mixes else 1


@frozen(eq=False)
class StepReader(ABC, Generic[B]):
    """A step takes `accumulate` batches on each worker. Examples that do not fill an epoch's last step sit it out."""

    dataset: Dataset
    task: Task
    recipe: Recipe
    sizes: list[tuple[int, int]]  # of the input, among which each step draws
    data_format: DataFormat
    workers: int = 1
    rank: int = 0
    transform: Callable[..., Any] | None = None  # the user's, in place of all our augmentation but mixing and scales

    @property
    def examples_a_step(self) -> int:
        return self.recipe.examples_a_step(self.workers)

    @property
    def steps_an_epoch(self) -> int:
        return len(self.dataset) // self.examples_a_step

    @property
    def steps(self) -> int:
        return self.steps_an_epoch * self.recipe.epochs

    def of_step(self, step: int, skipped: frozenset[int] = frozenset()) -> Step[B]:
        """The batches are the same whether an unreadable example is in `skipped` already, or fails now."""
        faults: dict[int, str] = {}
        try:
            batches = self.read_batches(step, skipped, faults)
        except _TooManyFaults:
            batches = []
        return Step(batches, skipped, dict(sorted(faults.items())))  # threads met them in any order

    @abstractmethod
    def read_batches(self, step: int, skipped: frozenset[int], faults: dict[int, str]) -> list[B]:
        """It runs ahead of the training, on another thread."""

    @abstractmethod
    def complete(self, read: B) -> Batch:
        """What is left to do on the thread that trains."""

    def own_places(self) -> list[range]:
        """For each of this worker's batches, the places of its examples in the step."""
        accumulate, size = self.recipe.accumulate, self.recipe.batch_size
        starts = ((self.rank * accumulate + part) * size for part in range(accumulate))
        return [range(start, start + size) for start in starts]

    def first_readable(
        self,
        draws: Draws,
        step: int,
        index: int,
        skipped: frozenset[int],
        faults: dict[int, str],
        read: Callable[[int], T],
    ) -> T:
        """What `read` makes of the number of this place's example, or of its first stand-in that can be read."""
        for number in self._candidates(draws, step, index):
            if number in skipped or number in faults:
                continue
            try:
                return read(number)
            except UnreadableImage as error:
                faults[number] = str(error)
            if len(faults) > self.recipe.data.max_bad_records:
                break
        raise _TooManyFaults

    def _candidates(self, draws: Draws, step: int, index: int) -> Iterator[int]:
        """The example for this place in the step, and then its stand-ins: all examples, from a random one on."""
        yield int(draws.examples[index])
        count = len(self.dataset)
        first = np.random.RandomState([self.recipe.seed, step, 2, index]).randint(count)
        yield from range(first, count)
        yield from range(first)

    def draw(self, step: int) -> Draws:
        augmentation, count = self.recipe.augmentation, self.examples_a_step
        epoch, step_in_epoch = divmod(step, self.steps_an_epoch)
        order = _epoch_order(self.recipe.seed, epoch, len(self.dataset))
        rng = np.random.RandomState([self.recipe.seed, step, 1])
        geometry = rng.random_sample((count, DRAWS))
        dropout_seeds = rng.randint(1, 2**31 - 1, count)
        is_mixed = augmentation.mixes(step, self.steps)
        mixes: Sequence[Mixup | CutMix] = ()
        if is_mixed and augmentation.mixup:
            mixes = list(map(Mixup, rng.beta(augmentation.mixup, augmentation.mixup, count).astype(np.float32)))
        colour = rng.random_sample((count, COLOUR_DRAWS))
        size = self.sizes[rng.randint(len(self.sizes))]
        seeds = rng.randint(0, 2**31 - 1, count)
        later = rng.random_sample((count, augmentation.later_draws))
        if is_mixed and augmentation.cutmix and (not augmentation.mixup or rng.random_sample() < 0.5):
            shares = rng.beta(augmentation.cutmix, augmentation.cutmix, count)
            mixes = list(map(CutMix, shares, *rng.random_sample((2, count))))
        mosaics = {}
        if is_mixed and augmentation.mosaic and self.transform is None:
            rows = enumerate(rng.random_sample((count, 4)))
            mosaics = {index: mosaic.Mosaic(*draws) for index, (chance, *draws) in rows if chance < augmentation.mosaic}
        examples = order[step_in_epoch * count : (step_in_epoch + 1) * count]
        return Draws(examples, np.hstack([geometry, colour, later]), dropout_seeds, mixes, size, seeds, mosaics)


@frozen(eq=False)
class Batches(StepReader[Batch]):
    """Of augmented pictures."""

    threads: int = field(factory=count_threads, kw_only=True)  # that share a batch
    _user_transform: UserTransform | None = field(init=False)

    @_user_transform.default
    def _check_transform(self) -> UserTransform | None:
        return None if self.transform is None else UserTransform(self.transform, self._geometry)

    @property
    def _geometry(self) -> Geometry:
        return geometry_of(self.task.DATA, self.task.spec.num_classes)

    def read_batches(self, step: int, skipped: frozenset[int], faults: dict[int, str]) -> list[Batch]:
        draws = self.draw(step)
        return [self._read_batch(draws, step, places, skipped, faults) for places in self.own_places()]

    def _read_batch(
        self, draws: Draws, step: int, places: range, skipped: frozenset[int], faults: dict[int, str]
    ) -> Batch:
        """The threads take a part of the places each."""
        shape = in_layout(self.data_format, self.task.spec.in_channels, *draws.size)
        inputs = np.empty((len(places), *shape), np.float32)

        def fill(part: range) -> list[Targets]:
            read = self._make_place_reader(draws, step, skipped, faults)
            targets = []
            for place in part:
                image, target = read(place)
                inputs[place - places.start] = relayout(image[None], "NHWC", self.data_format)[0]
                targets.append(target)
            return targets

        targets = share_out(fill, places, self.threads, draws.neighbours)
        return Batch(inputs, stack_targets(targets), int(draws.dropout_seeds[places.start]))

    def _make_place_reader(
        self, draws: Draws, step: int, skipped: frozenset[int], faults: dict[int, str]
    ) -> Callable[[int], tuple[Array, Targets]]:
        """From a place in the step to its input and its targets. It is quickest when asked for places in a row."""
        recipe, task, geometry = self.recipe, self.task, self._geometry

        def first_readable(index: int, use: Callable[[Example], T]) -> T:
            return self.first_readable(draws, step, index, skipped, faults, lambda number: use(self.dataset[number]))

        @lru_cache(maxsize=mosaic.PICTURES)  # the mosaics of four neighbours are made of those four
        def decoded(index: int) -> Example:
            return first_readable(index, lambda example: _decode(example, task.spec.in_channels))

        def augment(index: int, augmentation: Augmentation, example: Example) -> Augmented:
            if self._user_transform:
                return self._user_transform.apply(example, task.spec, draws.size, int(draws.seeds[index]))
            return augmentation.apply(example, geometry, task.spec, draws.size, draws.augmentation[index])

        @lru_cache(maxsize=2)  # mixing pairs neighbours, and each needs both
        def augmented(index: int) -> tuple[Array, Targets]:
            if tiling := draws.mosaics.get(index):
                neighbours = [decoded((index ^ place) % self.examples_a_step) for place in range(mosaic.PICTURES)]
                example = tiling.compose(neighbours, geometry, task.spec, draws.size)
                result = augment(index, evolve(recipe.augmentation, crop="none"), example)
            else:
                result = first_readable(index, partial(augment, index, recipe.augmentation))
            return result.image, task.encode_target(result.target, result.frame, draws.size)

        def mixed(index: int) -> tuple[Array, Targets]:
            image, targets = augmented(index)
            if not draws.mixes:
                return image, targets
            neighbour = index - 1 if index % 2 else min(index + 1, self.examples_a_step - 1)
            other_image, other_targets = augmented(neighbour)
            image, share = draws.mixes[index].mix(image, other_image)
            return image, task.mix_targets(targets, other_targets, share)

        return mixed

    def complete(self, read: Batch) -> Batch:
        return read


def _decode(example: Example, channels: int) -> Example:
    return Example(stack_planes(load(example.picture, channels)), example.target)


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> Array:
    # NumPy's legacy generator, because its stream is the same in every version.
    return np.random.RandomState([seed, epoch, 0]).permutation(count)


def stack_targets(examples: Sequence[Targets]) -> Targets:
    """A batch of each target, padded with zeros to the longest."""
    stacked = {}
    for name, first in examples[0].items():
        longest = max(len(targets[name]) for targets in examples)
        stacked[name] = np.zeros((len(examples), longest, *first.shape[1:]), np.float32)
        for row, targets in zip(stacked[name], examples, strict=True):
            row[: len(targets[name])] = targets[name]
    return stacked
