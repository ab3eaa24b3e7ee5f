"""Reading a run's steps ahead: on threads, and in processes once the training has to wait for those.

Decoding and resizing leave the interpreter's lock free. The rest of a small picture's work does not, so threads use
only a few cores. A step is the same wherever it is read, so a process that fails costs nothing but time.
"""

import logging
import math
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from typing import IO, Any

from zoo.base.interpreter import python_command
from zoo.base.process import cpu_count
from zoo.base.progress import Timer
from zoo.data.prefetch import count_threads, prefetched
from zoo.training.batches import Batches, Step, StepReader
from zoo.training.preparation import Plan, reopen_datasets

log = logging.getLogger(__name__)

_START = f"from {__name__} import _serve; _serve()"
_STEPS_AHEAD = 2  # on threads
_FEWEST_PROCESSES = 3  # or threads do as well
_MOST_BYTES_AHEAD = 2**30
_LONGEST_WAIT = 3.0  # in seconds, over all steps
_LARGEST_WAITING_SHARE = 0.2

Skipped = Callable[[], frozenset[int]]  # the examples that are known by now to be unreadable


def read_ahead(reader: StepReader[Any], plan: Plan, steps: range, skipped: Skipped) -> Generator[Step[Any], None, None]:
    """Each of the steps in turn. Closing it ends the processes."""
    processes = _count_processes(reader, plan)
    since_start, waited = Timer(), 0.0
    with closing(prefetched(lambda step: reader.of_step(step, skipped()), steps, _STEPS_AHEAD)) as reads:
        while steps:
            if processes and waited > max(_LONGEST_WAIT, _LARGEST_WAITING_SHARE * since_start.seconds):
                break
            waiting = Timer()
            read = next(reads)
            waited += waiting.seconds
            yield read
            steps = steps[1:]
    if steps:
        log.info("the steps wait for their pictures, so %d processes read them from now on.", processes)
        yield from _read_in_processes(reader, plan, steps, skipped, processes)


def _count_processes(reader: StepReader[Any], plan: Plan) -> int:
    """A process cannot be handed the user's objects, nor the pictures and embeddings that this one keeps."""
    objects = plan.objects
    if not isinstance(reader, Batches) or plan.train.reducer or objects.data or objects.transform is not None:
        return 0
    numbers = plan.task.spec.in_channels * max(map(math.prod, plan.sizes))
    step_bytes = 4 * numbers * reader.recipe.examples_a_step(1)
    count = min(count_threads(), cpu_count() // reader.workers - 1, _MOST_BYTES_AHEAD // step_bytes)
    return count if count >= _FEWEST_PROCESSES else 0


def _read_in_processes(
    reader: StepReader[Any], plan: Plan, steps: range, skipped: Skipped, count: int
) -> Generator[Step[Any], None, None]:
    threads = max(1, min(count_threads(), cpu_count() // reader.workers) // count)
    layout = reader.sizes, reader.data_format, reader.workers, reader.rank
    job = pickle.dumps((plan.state.progress, plan.state.spec, layout, threads))
    idle: SimpleQueue[_Process] = SimpleQueue()

    def read(step: int) -> Step[Any]:
        process, known = idle.get(), skipped()
        try:
            return process.read(step, known) or reader.of_step(step, known)
        finally:
            idle.put(process)

    with ExitStack() as stack:
        for _ in range(count):
            idle.put(stack.enter_context(closing(_Process(job))))
        yield from prefetched(read, steps, count)


class _Process:
    """It opens the data as a resumed run does, and ends when its pipes do."""

    def __init__(self, job: bytes) -> None:
        self._unsent = job
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):  # in a session of its own, so that Ctrl-C leaves it to us to end it
            self._process = subprocess.Popen(
                python_command(_START),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                start_new_session=True,
            )

    def read(self, step: int, skipped: frozenset[int]) -> Step[Any] | None:
        """None once it has failed. Whoever then reads the step meets the same error, if the fault was in the data."""
        process = self._process
        if process is None:
            return None
        assert process.stdin and process.stdout
        try:
            process.stdin.write(self._unsent)
            self._unsent = b""
            _send((step, skipped), process.stdin)
            read: Step[Any] = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            if self._process:
                log.warning("a process that read pictures has stopped, so threads do its share.")
                self.close()
            return None
        return read

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # which closes the pipes, and waits
                process.kill()


def _serve() -> None:
    """The other end of a `_Process`."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing else may write to the pipe
    progress, spec, layout, threads = pickle.load(requests)
    recipe = progress.recipe
    task = recipe.task_class(spec)
    train, _ = reopen_datasets(recipe, recipe.data.data, task, progress)
    reader = Batches(train, task, recipe, *layout, threads=threads)
    with suppress(EOFError):
        while True:
            _send(reader.of_step(*pickle.load(requests)), answers)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)  # which copies no array
    pipe.flush()
