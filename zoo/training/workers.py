"""Running a run in several processes: starting them on this machine, or joining those that the user started."""

import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from zoo.backends.protocol import Backend, WorkerGroup, WorkerLost
from zoo.base.errors import CheckFailed, ZooError
from zoo.base.interpreter import zoo_command
from zoo.base.process import cpu_count
from zoo.base.tensor_ops import Tensor, TensorOps
from zoo.training.stopping import INTERRUPTED, TERMINATED, deferred_signals

PARENT = "ZOO_PARENT"  # tells a worker which process started it, and holds the folder's lock
_SECONDS_TO_SAVE = 10


def is_orphaned() -> bool:
    """Whether this is a worker, and the process that started it is gone."""
    return PARENT in os.environ and os.environ[PARENT] != str(os.getppid())


def check_can_launch(backend: Backend, group: WorkerGroup, count: int) -> None:
    if group.size > 1:
        raise ZooError("the environment describes a cluster already. Leave out workers.")
    if sys.platform == "win32":  # where no signal asks a process to save and stop
        raise ZooError("several workers cannot start on Windows. Leave out workers, or train inside WSL2.")
    group.check_available()
    cards = backend.count_cards()
    if 0 < cards < count:
        raise ZooError(
            f"each of {count} workers needs a card of its own, and {backend.TITLE} sees {cards}. Give fewer workers; "
            "for larger steps, set accumulate. CUDA_VISIBLE_DEVICES=-1 trains on the CPU."
        )


@contextmanager
def joined(group: WorkerGroup) -> Iterator[None]:
    group.check_available()
    group.join()
    try:
        yield
    except WorkerLost as error:
        raise CheckFailed(
            "another worker has stopped, or cannot be reached. See its messages. "
            "Then start all again with --resume, to go on from the last checkpoint."
        ) from error
    finally:
        group.leave()


def average_tensors(xp: TensorOps, group: WorkerGroup, tensors: list[Tensor]) -> list[Tensor]:
    """The mean of each over the workers, in one exchange. Every worker must ask."""
    flat = xp.concat([xp.reshape(tensor, [-1]) for tensor in tensors], 0)
    means = group.mean(xp.stop_gradient(flat))
    parts = xp.split(means, [math.prod(tensor.shape) for tensor in tensors])
    return [xp.reshape(part, tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def launch(group: WorkerGroup, count: int, folder: Path, backend: str) -> None:
    """Each worker resumes from the folder's checkpoint, which holds the model and the recipe."""
    ports = _find_free_ports(count + 1)
    threads = str(max(1, cpu_count() // count))
    shared = os.environ | {PARENT: str(os.getpid()), "OMP_NUM_THREADS": threads, "TF_NUM_INTRAOP_THREADS": threads}
    command = zoo_command("train", "--resume", f"--out={folder}", f"--backend={backend}")
    workers: list[subprocess.Popen[bytes]] = []

    def ask_to_stop() -> None:
        for worker in workers:
            worker.terminate()

    with deferred_signals(ask_to_stop) as signals:
        try:
            for rank in range(count):
                environment = shared | group.environment(rank, ports)
                workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL))
            _wait_for_chief(workers)
            exit_codes = [worker.poll() for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        if signals:
            return  # leaving the block acts on them
        exit_code = workers[0].returncode
        if exit_code in (INTERRUPTED, TERMINATED):
            raise SystemExit(TERMINATED)
        if exit_code:
            raise CheckFailed(f"{_explain_failure(exit_codes)}. {folder} holds the last good checkpoint.")


def _explain_failure(exit_codes: list[int | None]) -> str:
    for rank, code in enumerate(exit_codes):
        if code is not None and code < 0:
            return f"worker {rank} was ended by signal {-code}. If memory ran out, take fewer workers"
    return "a worker failed; its message is above"


def _wait_for_chief(workers: list[subprocess.Popen[bytes]]) -> None:
    """Until the first worker ends or any fails, since the others would wait for a failed one for ever."""
    chief = workers[0]
    while chief.poll() is None and not any(map(_has_failed, workers)):
        time.sleep(0.1)
    with suppress(subprocess.TimeoutExpired):
        chief.wait(_SECONDS_TO_SAVE)


def _has_failed(worker: subprocess.Popen[bytes]) -> bool:
    return worker.poll() not in (None, 0, INTERRUPTED, TERMINATED)


def _find_free_ports(count: int) -> list[int]:
    """Each stays open until all are chosen, so that no two are the same."""
    ports = []
    with ExitStack() as stack:
        for _ in range(count):
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            _host, port = server.getsockname()
            ports.append(port)
    return ports
