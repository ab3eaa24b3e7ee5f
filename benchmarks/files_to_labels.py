"""From JPEG files to labels: the throughput beside that of Predictor.run, and the memory at ten times the files."""

import argparse
import itertools
import statistics
import time
from collections import deque

import zoo
from zoo.base import process
from zoo.data.images import expand_folders

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of JPEG files, which are used again if they are too few")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--backend", default="tf")
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--memory", action="store_true", help="measure memory, and not speed")
    arguments = parser.parse_args()
    zoo.tune_cpu(onednn=True)
    predictor, photos = (
        zoo.Predictor(arguments.model, backend=arguments.backend),
        list(expand_folders([arguments.photos])),
    )
    files, batch = itertools.cycle(photos), predictor.preprocess(photos[:8]).copy()
    predictor.run(batch)

    def seconds(count: int, from_files: bool) -> float:
        start = time.perf_counter()
        deque(
            predictor.stream(itertools.islice(files, count))
            if from_files
            else map(predictor.run, [batch] * (count // 8)),
            0,
        )
        return time.perf_counter() - start

    if arguments.memory:
        for count in (arguments.files, 10 * arguments.files):
            process.reset_peak_memory()
            seconds(count, True)
            print(f"{count} files: {process.peak_memory_mb():.0f} MB")
    else:
        part = arguments.files // 40 * 8  # five turns each
        ratios = [seconds(part, False) / seconds(part, True) for _ in range(5)]
        print(
            f"{statistics.median(ratios):.0%} of the throughput of run; by turn:", *(f"{each:.0%}" for each in ratios)
        )
