"""Time `import zoo`, and Predictor.run on ResNet-50 beside each framework's own best path.

Each contender lives in a process of its own, with the same environment. They take turns, so that a machine that slows
down slows them all.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import zoo
from zoo.process import cpu_count

Run = Callable[[Any], Any]


def ours(backend: str) -> Run:
    return zoo.Predictor("resnet50", backend=backend).run


def keras_applications(_: str) -> Run:
    import keras
    import tensorflow as tf

    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    forward = tf.function(lambda x: model(x, training=False))
    return lambda batch: forward(batch).numpy()


def paddle_inference(_: str) -> Run:
    import paddle

    model = paddle.vision.models.resnet50()
    model.eval()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(model, f"{folder}/m", [paddle.static.InputSpec([None, 3, 224, 224])])
        config = paddle.inference.Config(f"{folder}/m.json", f"{folder}/m.pdiparams")
        config.enable_onednn()
        config.set_cpu_math_library_num_threads(cpu_count())
        config.disable_glog_info()
        predictor = paddle.inference.create_predictor(config)

    def run(batch: Any) -> Any:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(batch)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def contender(make: Callable[[str], Run], backend: str, pipe: Connection) -> None:
    run = make(backend)
    pipe.send("ready")
    while size := pipe.recv():
        shape = (size, 224, 224, 3) if backend == "tf" else (size, 3, 224, 224)
        batch = np.random.default_rng(0).standard_normal(shape, np.float32)
        run(batch)
        start = time.perf_counter()
        for _ in range(repeats := max(1, 8 // size)):
            run(batch)
        pipe.send((time.perf_counter() - start) / (size * repeats) * 1000)


def race(backend: str, peer: Callable[[str], Run], sizes: list[int], rounds: int) -> None:
    context, pipes = multiprocessing.get_context("spawn"), []
    for make in (ours, peer):
        near, far = context.Pipe()
        context.Process(target=contender, args=(make, backend, far), daemon=True).start()
        far.close()
        near.recv()
        pipes.append(near)
    for size in sizes:
        times: list[list[float]] = [[], []]
        for _ in range(rounds):
            for pipe, samples in zip(pipes, times, strict=True):
                pipe.send(size)
                samples.append(pipe.recv())
                time.sleep(0.25)  # idle OpenMP threads spin for a while
        mine, theirs = map(statistics.median, times)
        print(f"{backend}, batch {size}: {mine:.1f} ms an image, {peer.__name__} {theirs:.1f}, {theirs / mine:.2f}x")
    for pipe in pipes:
        pipe.send(0)
    for process in context.active_children():
        process.join()


def start_up() -> float:
    code = "import time; t = time.perf_counter(); import zoo; zoo.list_models(); print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:  # as installed, with its bytecode compiled
        env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        command = [sys.executable, "-X", f"pycache_prefix={cache}", "-c", code]
        return statistics.median(float(subprocess.check_output(command, env=env)) for _ in range(9))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--onednn", action="store_true", help="only TensorFlow at batch 8, with oneDNN switched on")
    arguments = parser.parse_args()
    zoo.tune_cpu(onednn=arguments.onednn)
    print(f"import zoo and list_models(): {start_up():.3f} s")
    race("tf", keras_applications, [8] if arguments.onednn else [1, 8], arguments.rounds)
    if not arguments.onednn:
        race("paddle", paddle_inference, [1, 8], arguments.rounds)
