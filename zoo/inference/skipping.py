"""Going on without the pictures of a split that turn out to be unreadable."""

import logging
from collections.abc import Iterable, Mapping

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset

log = logging.getLogger(__name__)

Faults = Mapping[int, str]  # by the example's number, the message that names its picture


class TooManyUnreadable(ZooError):
    """More pictures cannot be read than may be skipped."""


def name_example(dataset: Dataset, number: int) -> str:
    return dataset.path(number) or f"example {number} of {dataset.origin}"


def name_examples(dataset: Dataset, numbers: Iterable[int]) -> tuple[str, ...]:
    return tuple(name_example(dataset, number) for number in sorted(numbers))


class SkippedPictures:
    """The examples of a data set that are not read again, of which there may be `most`."""

    def __init__(self, dataset: Dataset, most: int, numbers: Iterable[int] = ()) -> None:
        self._dataset = dataset
        self._most = most
        self.numbers = frozenset(numbers)

    def others(self) -> list[int]:
        """The numbers of the examples that are not skipped."""
        return [number for number in range(len(self._dataset)) if number not in self.numbers]

    def add(self, faults: Faults) -> None:
        """Skip these too. If they are too many, none is added: a disk that is gone may come back."""
        if not faults:
            return
        numbers = self.numbers.union(faults)
        origin, latest = self._dataset.origin, faults[max(faults)]
        if len(numbers) == len(self._dataset):
            raise TooManyUnreadable(f"no image of this split of {origin} can be read, the latest being: {latest}")
        if len(numbers) > self._most:
            raise TooManyUnreadable(
                f"more than {self._most} images in a split of {origin} cannot be read, the latest being: {latest} "
                "To go on without them, raise --max-bad-records."
            )
        for message in faults.values():
            log.warning("skipped: %s", message)
        self.numbers = numbers
