"""Working ahead of a consumer in threads, in bounded memory."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from zoo.base.process import cpu_count

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 16


def count_threads() -> int:
    """For reading pictures: one for each core, up to a limit."""
    return min(cpu_count(), _MOST_THREADS)


def make_pool(name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count_threads(), name)


def share_out(work: Callable[[range], list[R]], numbers: range, threads: int, grain: int) -> list[R]:
    """`work(numbers)`, joined from a part for each thread. The parts are cut at multiples of `grain`.

    All parts have ended when it returns or raises.
    """
    length = grain * math.ceil(len(numbers) / (grain * threads))
    parts = [numbers[start : start + length] for start in range(0, len(numbers), length)]
    if len(parts) == 1:
        return work(numbers)
    with ThreadPoolExecutor(threads, "zoo-part") as pool:
        return list(itertools.chain.from_iterable(pool.map(work, parts)))


def prefetched(work: Callable[[T], R], items: Iterable[T], ahead: int) -> Generator[R, None, None]:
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
