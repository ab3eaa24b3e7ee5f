"""Working ahead of a consumer in threads, in bounded memory."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from zoo.base.process import cpu_count

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8


def make_pool(name: str) -> ThreadPoolExecutor:
    """Threads for reading pictures: one for each core, up to a limit."""
    return ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS), name)


def prefetched(work: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """`map(work, items)`, with up to `ahead` results under way beyond the one in use."""
    pool = make_pool("zoo-prefetch")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items, at even steps."""
    number = min(most, len(items))
    return [items[index * len(items) // number] for index in range(number)]
