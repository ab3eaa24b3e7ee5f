"""Timing contenders in turns, so that a machine that slows down slows them all.

Each is a fresh process that has all its models ready.
"""

import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np

SECONDS_A_TURN = 0.12
_QUIET = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}


def serve(steps: Sequence[Callable[[], object]]) -> None:
    """In a contender: answers the number of a step with its median time in ms. With no steps, it withdraws."""
    for step in steps:
        step()
        step()
    print("\nready" if steps else "\nwithdrawn", flush=True)
    for line in sys.stdin:
        times: list[float] = []
        while sum(times) < SECONDS_A_TURN:
            start = time.perf_counter()
            steps[int(line)]()
            times.append(time.perf_counter() - start)
        print(1000 * statistics.median(times[1:] or times), flush=True)  # the others have used the caches


def take_turns(
    commands: Mapping[str, Sequence[str]], num_steps: int, rounds: int, pythons: Mapping[str, str] | None = None
) -> dict[str, np.ndarray]:
    """For each contender that stays, the median ms of each step.

    A command is Python's arguments, and ends in `serve`. `pythons` has the interpreters that differ from this one.
    """
    with ExitStack() as stack:
        workers = {}
        for contender, command in commands.items():
            python = (pythons or {}).get(contender, sys.executable)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            worker = subprocess.Popen([python, *command], text=True, bufsize=1, env=_QUIET | os.environ, **pipes)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            answer = next((line for line in worker.stdout if line in ("ready\n", "withdrawn\n")), None)
            if answer is None:
                sys.exit(f"{contender} did not start.")
            if answer == "ready\n":
                worker.send_signal(signal.SIGSTOP)  # or its idle threads would spin during the others' turns
                workers[contender] = worker
        times = np.empty((rounds, num_steps, len(workers)))
        for turn, step in np.ndindex(rounds, num_steps):
            times[turn, step] = [_time_step(worker, step) for worker in workers.values()]
    return dict(zip(workers, np.median(times, 0).T, strict=True))


def _time_step(worker: subprocess.Popen, step: int) -> float:
    worker.send_signal(signal.SIGCONT)
    print(step, file=worker.stdin)
    ms = float(worker.stdout.readline())
    worker.send_signal(signal.SIGSTOP)
    return ms


def print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown."""
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
