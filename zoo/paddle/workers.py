"""Data-parallel workers on Paddle, as a `zoo.backends.protocol.WorkerGroup`."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import paddle
from paddle import Tensor
from paddle.base import core

from zoo.backends.protocol import WorkerLost
from zoo.base.errors import ZooError, reason
from zoo.paddle.cards import count_cards

_SECONDS_OF_SILENCE = 5.0  # after which a busy worker says so


class WorkerGroup:
    """The workers that `paddle.distributed.launch` describes in the environment."""

    def __init__(self) -> None:
        self.size = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
        self.rank = int(os.environ.get("PADDLE_TRAINER_ID", 0))
        self._keep_alive: _KeepAlive | None = None

    @staticmethod
    def environment(rank: int, ports: list[int]) -> dict[str, str]:
        master, *endpoints = (f"127.0.0.1:{port}" for port in ports)
        variables = {
            "PADDLE_MASTER": master,
            "PADDLE_TRAINER_ID": str(rank),
            "PADDLE_TRAINERS_NUM": str(len(endpoints)),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        }
        if count_cards():
            return variables | {"FLAGS_selected_gpus": str(rank)}
        return variables | {"PADDLE_DISTRI_BACKEND": "gloo"}

    def check_available(self) -> None:
        if not paddle.distributed.is_available():
            raise ZooError("this build of Paddle cannot train with several workers. Use one, or Paddle for Linux.")

    def join(self) -> None:
        if not count_cards():  # the launcher takes an empty CUDA_VISIBLE_DEVICES for a card
            os.environ.setdefault("PADDLE_DISTRI_BACKEND", "gloo")
        try:
            group = paddle.distributed.init_parallel_env()
        except (OSError, RuntimeError, ValueError) as error:
            raise ZooError(
                f"the workers cannot meet: {reason(error)}. Start each with `python -m paddle.distributed.launch`, "
                "and check the address of its --master."
            ) from None
        if os.environ.get("PADDLE_DISTRI_BACKEND") == "gloo":
            self._keep_alive = _KeepAlive(group.process_group)

    def mean(self, flat: Tensor) -> Tensor:
        try:
            with self._keep_alive.all_ready() if self._keep_alive else nullcontext():
                paddle.distributed.all_reduce(flat)
        except (OSError, RuntimeError) as error:
            raise WorkerLost from error
        return flat / self.size

    def leave(self) -> None:
        if self._keep_alive:
            self._keep_alive.stop()


class _KeepAlive:
    """Gloo waits 30 seconds for a worker, which is less than a validation takes, and Paddle has no setting for it.

    So workers exchange a flag until none is busy, and only then their tensors. A thread speaks for a busy worker.
    """

    def __init__(self, process_group: Any) -> None:
        self._process_group = process_group
        self._busy = paddle.ones([1], "int32")  # made here, since the main thread may later be in static mode
        self._turn = threading.Lock()
        self._last_exchange = time.monotonic()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._say_busy, name="zoo-keep-alive", daemon=True)
        self._thread.start()

    @contextmanager
    def all_ready(self) -> Iterator[None]:
        """Waits until every worker is in this block."""
        with self._turn:
            while self._exchange(paddle.zeros([1], "int32")).item():
                pass
            yield
            self._last_exchange = time.monotonic()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _say_busy(self) -> None:
        with suppress(RuntimeError):  # the main thread meets the same fault at its next exchange
            while not self._stopped.wait(_SECONDS_OF_SILENCE / 5):
                with self._turn:
                    if time.monotonic() - self._last_exchange > _SECONDS_OF_SILENCE:
                        self._exchange(self._busy)

    def _exchange(self, flag: Tensor) -> Tensor:
        """The flag becomes the largest of all the workers'."""
        self._process_group.all_reduce(flag, core.ReduceOp.MAX, sync_op=True)
        self._last_exchange = time.monotonic()
        return flag
