"""Refusing to use an engine in a forked process, where it would wait for ever for threads that a fork does not copy."""

import ctypes
import os
from collections.abc import Callable
from weakref import WeakSet

from zoo.backends.protocol import Runner
from zoo.base.arrays import Array
from zoo.base.errors import ZooError


class ForkGuard:
    """`has_started` tells whether the engine has made its threads. A fork before that does no harm."""

    def __init__(self, title: str, has_started: Callable[[], bool]) -> None:
        self._title = title
        self._has_started = has_started
        self._lost_threads = False
        self._runners: WeakSet[Runner] = WeakSet()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._note_fork)

    def _note_fork(self) -> None:
        self._lost_threads = self._has_started()
        for runner in self._runners:  # the child must never free one, not even at exit: that joins the lost threads
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(runner))

    def protect(self, runner: Runner) -> Runner:
        """The same runner, which checks before each call."""
        self._runners.add(runner)

        def checked(batch: Array) -> list[Array]:
            self.check()
            return runner(batch)

        return checked

    def check(self) -> None:
        if self._lost_threads:
            raise ZooError(
                f"this process was forked after {self._title} had started, and {self._title} can hang there. Make "
                "each Predictor in its worker, and none before the fork (in gunicorn, leave out --preload). Or start "
                'the workers with multiprocessing\'s "spawn" method.'
            )
