"""The threads on which all Predictors of a process decode their pictures.

The allocator keeps, for each thread, what its largest photo took. So memory would grow with the callers, if each
decoded for itself.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from zoo.data.prefetch import make_pool

T = TypeVar("T")


def call(decode: Callable[[], T]) -> T:
    """Do the work on one of those threads, and wait for it."""
    return _pool(os.getpid()).submit(decode).result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork does not copy its threads."""
    return make_pool("zoo-decode")
