"""Time imported ONNX models in float32 on each engine, beside ONNX Runtime on the original file.

    python benchmarks/imported.py FOLDER

Each contender is a fresh process that has all the models ready. They take turns, so that a machine that slows down
slows them all.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import zoo
from zoo.base.process import cpu_count

PEER = "ONNX Runtime"
OURS = {"OpenVINO": {"engine": "openvino"}, "TensorFlow": {"backend": "tf"}, "Paddle": {"backend": "paddle"}}
ROUNDS = 5
SECONDS_A_TURN = 0.15
PAUSE = 0.35  # before a turn: the threads of the last contender spin for about 0.2 s after its work


def original(path: Path) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = cpu_count()
    session = onnxruntime.InferenceSession(str(path), options)
    image, *others = session.get_inputs()
    channels, height, width = zoo.describe(path).graph.input_shape
    shape = (1, height, width, channels) if image.shape[-1] == channels else (1, channels, height, width)
    dtype = np.float16 if "float16" in image.type else np.float32
    feeds = {image.name: np.random.default_rng(0).random(shape).astype(dtype)}
    feeds |= {other.name: np.ones((1, 2), np.float32) for other in others}  # a detector's scale_factor
    return lambda: session.run(None, feeds)


def imported(path: Path, how: dict[str, str]) -> Callable[[], object]:
    predictor = zoo.Predictor(path, precision="float32", **how)
    channels, height, width = predictor.spec.graph.input_shape
    shape = (1, height, width, channels) if predictor.data_format == "NHWC" else (1, channels, height, width)
    batch = np.random.default_rng(0).random(shape, np.float32)
    return lambda: predictor.run(batch)


def serve(contender: str, paths: list[Path]) -> None:
    """Answers the number of a model with its median time in ms."""
    zoo.tune_cpu(onednn=True)
    steps = [original(path) if contender == PEER else imported(path, OURS[contender]) for path in paths]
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


def compare(folder: Path, paths: list[Path]) -> None:
    times = {contender: [[] for _ in paths] for contender in (PEER, *OURS)}
    with ExitStack() as stack:
        workers = {}
        for contender in times:
            command = [sys.executable, __file__, str(folder), "--serve", contender]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers[contender] = stack.enter_context(subprocess.Popen(command, text=True, bufsize=1, **pipes))
            if "ready\n" not in workers[contender].stdout:
                sys.exit(f"{contender} did not start.")
        for _ in range(ROUNDS):
            for index in range(len(paths)):
                for contender, worker in workers.items():
                    time.sleep(PAUSE)
                    print(index, file=worker.stdin)
                    times[contender][index].append(float(worker.stdout.readline()))
    medians = {contender: np.median(by_model, axis=1) for contender, by_model in times.items()}
    ratios = np.stack([medians[contender] / medians[PEER] for contender in OURS], axis=1)
    print(f"| Model | {PEER}, ms | {' | '.join(OURS)} |\n|{'---|' * (2 + len(OURS))}")
    for path, peer_ms, row in zip(paths, medians[PEER], ratios, strict=True):
        print(f"| {path.parent.name} | {peer_ms:.2f} | {' | '.join(f'{ratio:.2f}' for ratio in row)} |")
    print(f"| **Median** | | {' | '.join(f'**{ratio:.2f}**' for ratio in np.median(ratios, axis=0))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each model, with its ONNX file")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*/*.onnx"))
    if arguments.serve:
        serve(arguments.serve, paths)
    else:
        compare(arguments.folder, paths)


if __name__ == "__main__":
    main()
