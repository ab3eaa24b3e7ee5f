"""Running a prepared run in several processes on this machine."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from zoo.backends.protocol import WorkerGroup
from zoo.base.errors import CheckFailed
from zoo.base.process import cpu_count
from zoo.training.stopping import INTERRUPTED, TERMINATED, deferred_signals

PARENT = "ZOO_PARENT"  # tells a worker which process started it, and holds the folder's lock


def is_orphaned() -> bool:
    return os.environ.get(PARENT, str(os.getppid())) != str(os.getppid())


def launch(group: WorkerGroup, count: int, folder: Path, backend: str) -> None:
    """Each worker resumes from the folder's checkpoint, which holds the model and the recipe."""
    ports, threads = _free_ports(count + 1), str(max(1, cpu_count() // count))
    shared = os.environ | {PARENT: str(os.getpid()), "OMP_NUM_THREADS": threads, "TF_NUM_INTRAOP_THREADS": threads}
    command = [sys.executable, "-m", "zoo", "train", "--resume", f"--out={folder}", f"--backend={backend}"]
    workers: list[subprocess.Popen[bytes]] = []

    def ask_to_stop() -> None:
        for worker in workers:
            worker.terminate()

    with deferred_signals(ask_to_stop) as signals:
        try:
            for rank in range(count):
                workers.append(
                    subprocess.Popen(command, env=shared | group.environment(rank, ports), stdout=subprocess.DEVNULL)
                )
            # The others would wait for ever for one that has failed, but the first may still be saving.
            while workers[0].poll() is None and not any(
                worker.poll() not in (None, 0, INTERRUPTED, TERMINATED) for worker in workers
            ):
                time.sleep(0.1)
            workers[0].wait(10)
        except subprocess.TimeoutExpired:
            pass
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        if workers[0].returncode in (INTERRUPTED, TERMINATED) and not signals:
            raise SystemExit(TERMINATED)
        if workers[0].returncode and not signals:
            raise CheckFailed(f"a worker failed; its message is above. {folder} holds the last good checkpoint.")


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
