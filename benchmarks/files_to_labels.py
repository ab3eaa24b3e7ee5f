"""From JPEG files to labels with ResNet-50: the throughput, beside that of `Predictor.run` on a batch in memory."""

import argparse
import itertools
import statistics
import time
from collections import deque
from collections.abc import Iterable
from functools import partial

from turns import print_table

import zoo
from zoo.base import process
from zoo.data.images import expand_folders

BATCH, TURNS = 8, 5


def time_all(results: Iterable[object]) -> float:
    start = time.perf_counter()
    deque(results, 0)
    return time.perf_counter() - start


def measure_speed(predictor: zoo.Predictor, photos: list[str], count: int) -> tuple[str, str]:
    files, batch = itertools.cycle(photos), predictor.preprocess(photos[:BATCH]).copy()
    predictor.run(batch)
    batches = count // (TURNS * BATCH)
    from_memory, from_files = [], []
    for _ in range(TURNS):
        from_memory.append(time_all(map(predictor.run, [batch] * batches)))
        from_files.append(time_all(predictor.stream(itertools.islice(files, batches * BATCH))))
    seconds = statistics.median(from_files)
    return f"{batches * BATCH / seconds:.1f}", f"{statistics.median(from_memory) / seconds:.0%}"


def measure_memory(predictor: zoo.Predictor, photos: list[str], count: int) -> str:
    process.reset_peak_memory()
    time_all(predictor.stream(itertools.islice(itertools.cycle(photos), count)))
    return f"{process.peak_memory_mb():.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of JPEG files, which are used again if they are too few")
    parser.add_argument("--backends", nargs="+", default=("tf", "paddle"))
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--memory", action="store_true", help="measure memory, also at ten times the files")
    arguments = parser.parse_args()
    zoo.tune_cpu(onednn=True)
    photos, count = list(expand_folders([arguments.photos])), arguments.files
    rows = []
    for backend in arguments.backends:
        predictor = zoo.Predictor("resnet50", backend=backend)
        if arguments.memory:
            rows.append((backend, *map(partial(measure_memory, predictor, photos), (count, 10 * count))))
        else:
            rows.append((backend, *measure_speed(predictor, photos, count)))
    titles = ("Peak MB", "At ten times the files") if arguments.memory else ("Files a second", "Share of `run`'s speed")
    print_table(("Backend", *titles), rows)


if __name__ == "__main__":
    main()
