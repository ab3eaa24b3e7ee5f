"""What serving costs: a Predictor's peak memory under threads and mixed batch sizes, and training's speed after one.

    python -m benchmarks.serving [--model resnet18] [--backend tf] [--backend paddle]

Each load runs in a fresh process, and each figure is a ratio to a baseline of the same run. It needs Linux.
"""

import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import click
from PIL import Image

import zoo
from zoo.base.process import peak_memory_mb

THREADS = 8
PHOTO_SIZE = (4000, 3000)
ONE_SIZE = [8] * 16
MIXED_SIZES = list(range(1, 21))


def serve(model: str, backend: str, threads: int, batch_sizes: Sequence[int], method: str) -> float | None:
    """The peak memory of a process whose threads share these batches between them."""
    zoo.tune_cpu(onednn=True)
    predictor = zoo.Predictor(zoo.build(model, backend))
    with tempfile.NamedTemporaryFile(suffix=".jpg") as photo:
        Image.new("RGB", PHOTO_SIZE, "teal").save(photo.name)
        if method == "run":
            inputs = predictor.preprocess(photo.name).repeat(max(batch_sizes), 0)
        else:
            inputs = [photo.name] * max(batch_sizes)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(getattr(predictor, method), [inputs[:size] for size in batch_sizes]))
    return peak_memory_mb()


def time_training_around_predictor(model: str) -> list[float]:
    """The seconds of a Paddle step, before a Predictor is made and run, and after."""
    zoo.tune_cpu()
    import paddle

    layer = zoo.build(model, "paddle")
    images = paddle.randn([8, 3, 96, 96])

    def time_step() -> float:
        times = [time.perf_counter()]
        for _ in range(8):
            layer(images).sum().backward()
            times.append(time.perf_counter())
        return statistics.median(end - start for start, end in itertools.pairwise(times))

    # A first Predictor warms the allocator, which speeds up the steps by itself and would hide a lost thread.
    zoo.Predictor(layer).run(images.numpy())
    paddle.base.core.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    before = time_step()
    zoo.Predictor(layer).run(images.numpy())
    return [before, time_step()]


def run_apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


@click.command(help=__doc__)
@click.option("--model", default="resnet18")
@click.option("--backend", "backends", multiple=True, default=["tf", "paddle"])
def main(model: str, backends: Sequence[str]) -> None:
    loads = [
        ("run, batches of 8", ONE_SIZE, "run"),
        ("run, batches of 1 to 20", MIXED_SIZES, "run"),
        ("predict, 4 photos of 12 megapixels", [4] * THREADS, "predict"),
    ]
    for backend in backends:
        for title, sizes, method in loads:
            one, many = (run_apart(serve, model, backend, threads, sizes, method) for threads in (1, THREADS))
            click.echo(f"{backend}, {title}: {one:.0f} MB on one thread, {many:.0f} on {THREADS}: {many / one:.2f}x")
    if "paddle" in backends:
        before, after = run_apart(time_training_around_predictor, model)
        click.echo(f"paddle, training: {before:.3f} s a step before a Predictor, and {after / before:.2f}x that after")


if __name__ == "__main__":
    main()
