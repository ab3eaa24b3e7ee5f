"""Timing contenders in turns, so that a machine that slows down slows them all.

Each is a fresh process that has all the models ready.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import numpy as np

SECONDS_A_TURN = 0.15
PAUSE = 0.35  # before a turn: the threads of the last contender spin for about 0.2 s after its work


def serve(steps: list[Callable[[], object]]) -> None:
    """In a contender: answers the number of a step with its median time in ms."""
    for step in steps * 3:
        step()
    print("ready", flush=True)
    for line in sys.stdin:
        times = []
        while sum(times) < SECONDS_A_TURN or len(times) < 3:
            start = time.perf_counter()
            steps[int(line)]()
            times.append(time.perf_counter() - start)
        print(1000 * statistics.median(times), flush=True)


def take_turns(commands: Mapping[str, list[str]], num_steps: int, rounds: int) -> dict[str, np.ndarray]:
    """For each contender, the median ms of each step. A command is Python's arguments, and ends in `serve`."""
    times = {contender: [[] for _ in range(num_steps)] for contender in commands}
    with ExitStack() as stack:
        workers = {}
        for contender, command in commands.items():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            worker = subprocess.Popen([sys.executable, *command], text=True, bufsize=1, **pipes)
            workers[contender] = stack.enter_context(worker)
            if "ready\n" not in worker.stdout:
                sys.exit(f"{contender} did not start.")
        for _ in range(rounds):
            for index in range(num_steps):
                for contender, worker in workers.items():
                    time.sleep(PAUSE)
                    print(index, file=worker.stdin)
                    times[contender][index].append(float(worker.stdout.readline()))
    return {contender: np.median(by_step, axis=1) for contender, by_step in times.items()}
