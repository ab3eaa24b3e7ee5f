"""The one thread on which `paddle.inference` is called.

Paddle keeps a reordered copy of the weights for each thread that calls it. And each call ends by setting OpenMP to one
thread, for its caller, and MKL, for the process. So callers hand their work to this thread, which sets MKL back.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import paddle

T = TypeVar("T")
_Job = tuple[Callable[[], Any], int, Future[Any]]  # the work, the math library's threads to restore, and the outcome

_turn = threading.Lock()


def call(work: Callable[[], T]) -> T:
    """Do the work on the engine's thread, and wait for it."""
    outcome: Future[T] = Future()
    with _turn:  # so that MKL's threads are not counted during another's call
        _start_thread().put((work, _count_math_threads(), outcome))
        try:
            return outcome.result()
        finally:
            wait([outcome])  # after Ctrl-C too: the process must not exit while Paddle computes


def has_started() -> bool:
    return _start_thread.cache_info().currsize > 0


@cache
def _start_thread() -> SimpleQueue[_Job]:
    """Not an executor, which refuses work once the main thread has returned, as a server's may."""
    jobs: SimpleQueue[_Job] = SimpleQueue()

    def serve() -> None:
        while True:
            _do_job(*jobs.get())

    threading.Thread(target=serve, name="zoo-paddle-engine", daemon=True).start()
    return jobs


def _do_job(work: Callable[[], T], math_threads: int, outcome: Future[T]) -> None:
    try:
        try:
            result = work()
        finally:
            paddle.base.core.set_num_threads(math_threads)
    except Exception as error:  # raised again in the caller
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


def _count_math_threads() -> int:
    """Paddle has no getter. A build without MKL is taken to have kept the number that it was imported with."""
    mkl = _load_mkl()
    return int(mkl.MKL_Get_Max_Threads() if mkl else os.environ.get("OMP_NUM_THREADS", "1"))


@cache
def _load_mkl() -> ctypes.CDLL | None:
    path = next(Path(paddle.__file__).with_name("libs").glob("*mklml*"), None)
    return ctypes.CDLL(str(path)) if path else None
