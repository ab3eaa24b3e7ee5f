"""Time imported ONNX models in float32 on each engine, beside ONNX Runtime on the original file.

python benchmarks/imported.py FOLDER
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from turns import serve, take_turns

import zoo
from zoo.base.process import cpu_count

PEER = "ONNX Runtime"
OURS = {"OpenVINO": {"engine": "openvino"}, "TensorFlow": {"backend": "tf"}, "Paddle": {"backend": "paddle"}}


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
    return run_one(zoo.Predictor(path, precision="float32", **how))


def run_one(predictor: zoo.Predictor) -> Callable[[], object]:
    channels, height, width = predictor.spec.graph.input_shape
    shape = (1, height, width, channels) if predictor.data_format == "NHWC" else (1, channels, height, width)
    batch = np.random.default_rng(0).random(shape, np.float32)
    return lambda: predictor.run(batch)


def compare(folder: Path, paths: list[Path]) -> None:
    commands = {contender: [__file__, str(folder), "--serve", contender] for contender in (PEER, *OURS)}
    medians = take_turns(commands, len(paths), rounds=15)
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
        zoo.tune_cpu(onednn=True)
        serve([original(path) if arguments.serve == PEER else imported(path, OURS[arguments.serve]) for path in paths])
    else:
        compare(arguments.folder, paths)


if __name__ == "__main__":
    main()
