"""Time the detectors in float32 at batch 1, and yolox_nano beside ONNX Runtime on its official export.

    python benchmarks/detectors.py yolox_nano.onnx

The others have random weights, which take the same time. Decoding and NMS are not timed.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from imported import OURS, PEER, original, run_one
from turns import print_table, serve, take_turns

import zoo
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run

OTHERS = ("yolox_tiny", "yolox_s", "yolov3_tiny", "yolov3_resnet18", "yolov3", "detr_resnet50")


def make_step(contender: str, model: str) -> Callable[[], object]:
    if contender == PEER:
        return original(Path(model))
    return run_one(zoo.Predictor(load_to_run(parse_model(model), "random"), **OURS[contender]))


def time_nano(official: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        converted = zoo.convert(official, Path(folder, "nano.safetensors"), "yolox_nano").target
        models = {PEER: official} | dict.fromkeys(OURS, converted)
        commands = {contender: [__file__, model, "--serve", contender] for contender, model in models.items()}
        times = take_turns(commands, 1, rounds=15)
    rows = [(contender, f"{ms:.1f}", f"{ms / times[PEER][0]:.2f}") for contender, (ms,) in times.items()]
    print_table(("`yolox_nano`", "ms", f"Time, over {PEER}'s"), rows)


def time_others() -> None:
    times = take_turns({each: [__file__, *OTHERS, "--serve", each] for each in OURS}, len(OTHERS), rounds=15)
    rows = []
    for index, name in enumerate(OTHERS):
        height, width = zoo.describe(name).input_size
        rows.append((f"`{name}`", f"{height}x{width}", *(f"{times[each][index]:.0f}" for each in OURS)))
    print_table(("Model", "Input", *(f"{each}, ms" for each in OURS)), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="ONNX", help="the official export of YOLOX-Nano")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    zoo.tune_cpu(onednn=True)
    if arguments.serve:
        serve([make_step(arguments.serve, model) for model in arguments.models])
    else:
        time_nano(arguments.models[0])
        time_others()


if __name__ == "__main__":
    main()
