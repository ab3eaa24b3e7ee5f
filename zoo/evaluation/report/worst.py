"""Keeping the worst few of a stream of examples."""

import heapq
from typing import Generic, TypeVar

T = TypeVar("T")


class Worst(Generic[T]):
    """Of equally bad items, the earlier ones stay."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._heap: list[tuple[float, int, T]] = []  # the least bad comes first
        self.count = 0  # of all that were added

    def add(self, badness: float, item: T) -> None:
        self.count += 1
        heapq.heappush(self._heap, (badness, -self.count, item))
        if len(self._heap) > self._most:
            heapq.heappop(self._heap)

    def items(self) -> list[T]:
        """The worst first."""
        return [item for _, _, item in sorted(self._heap, reverse=True)]
