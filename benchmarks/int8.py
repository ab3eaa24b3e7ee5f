"""What int8 keeps and what it gains, as a model file on OpenVINO and as ONNX and LiteRT files in their own runtimes.

    python benchmarks/int8.py DATA [--only resnet50|speed|yolox] [--keep FOLDER]

DATA has coco/, flowers/ and models/onnx/yolox_nano/. Both models are calibrated on coco/. With
ONEDNN_MAX_CPU_ISA=AVX2, OpenVINO computes as on a CPU without VNNI.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from turns import print_table, serve, take_turns

import zoo
from zoo.base.process import cpu_count

RESNET = "resnet50.a1_in1k"
BATCH = 8
PEER = "float32, OpenVINO alone"
FILES = {
    "int8 model file, OpenVINO": ".safetensors",
    "int8 ONNX, ONNX Runtime": ".onnx",
    "int8 LiteRT": ".tflite",
}


def write_files(model: str, stem: Path, data: Path) -> dict[str, Path]:
    """Those of an earlier run in the same folder are used again."""
    files = {title: stem.with_suffix(suffix) for title, suffix in FILES.items()}
    stored, *exports = files.values()
    if not stored.exists():
        start = time.perf_counter()
        done = zoo.convert(model, stored, dtype="int8", calibrate=data / "coco")
        seconds = time.perf_counter() - start
        print(f"{stem.name} is quantized in {seconds:.0f} s, with {len(done.float_layers)} layers in float32.\n")
    for path in exports:
        if not path.exists():
            zoo.export(stored, path, precision="int8")
    return files


def engine_of(path: Path) -> str:
    return "openvino" if path.suffix == ".safetensors" else "exported"


def compare_resnet(data: Path, folder: Path) -> None:
    files = write_files(RESNET, folder / "resnet50", data)
    exact = zoo.Predictor(RESNET, engine="openvino")
    pictures = sorted(data.glob("flowers/*/*/*"))
    is_val = np.array([picture.parts[-3] == "val" for picture in pictures])
    batches = [exact.preprocess(pictures[start : start + BATCH]) for start in range(0, len(pictures), BATCH)]
    expected = np.concatenate([exact.run(batch).argmax(1) for batch in batches])
    rows = []
    for title, path in files.items():
        predictor = zoo.Predictor(path, engine=engine_of(path), data_format=exact.data_format)
        agree = np.concatenate([predictor.run(batch).argmax(1) for batch in batches]) == expected
        rows.append([title, f"{path.stat().st_size / 1e6:.1f}", f"{agree.mean():.1%}", f"{agree[is_val].mean():.1%}"])
    print_table(
        [f"`{RESNET}`", "MB", f"Keeps the top class: {len(pictures)} flowers", f"The {is_val.sum()} of val"], rows
    )


def make_step(path: Path) -> Callable[[], object]:
    if path.stem == "float32":
        import openvino

        network = openvino.Core().read_model(path)
        network.reshape([BATCH, 3, 224, 224])
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": cpu_count()}
        run, shape = openvino.compile_model(network, "CPU", settings), (BATCH, 3, 224, 224)
    else:
        predictor = zoo.Predictor(path, engine=engine_of(path))
        run, shape = predictor.run, predictor.preprocess([np.zeros((8, 8, 3), np.uint8)] * BATCH).shape
    batch = np.random.default_rng(0).standard_normal(shape, np.float32)
    return lambda: run(batch)


def time_resnet(data: Path, folder: Path) -> None:
    files = {PEER: folder / "float32.onnx"} | write_files(RESNET, folder / "resnet50", data)
    if not files[PEER].exists():
        zoo.export(RESNET, files[PEER])
    times = take_turns({title: [__file__, str(path), "--serve"] for title, path in files.items()}, 1, rounds=15)
    rows = [[title, f"{ms / BATCH:.1f}", f"{times[PEER][0] / ms:.2f}x"] for title, (ms,) in times.items()]
    print_table([f"`{RESNET}`, batch {BATCH}", "ms an image", "Speed"], rows)


def compare_yolox(data: Path, folder: Path) -> None:
    nano = folder / "nano_float32.safetensors"
    labels = zoo.inspect_data(data / "coco").classes
    zoo.convert(data / "models/onnx/yolox_nano/yolox_nano.onnx", nano, "yolox_nano", labels=labels)
    rows = []
    for title, path in ({"float32": nano} | write_files(str(nano), folder / "yolox_nano", data)).items():
        scores = zoo.evaluate(path, data / "coco", engine=engine_of(path), batch_size=BATCH)
        rows.append([title, f"{path.stat().st_size / 1e6:.1f}", f"{scores.map:.3f}", f"{scores.map50:.3f}"])
    print_table(["`yolox_nano`", "MB", "mAP on `coco/`", "mAP50"], rows)


def main() -> None:
    parts = {"resnet50": compare_resnet, "speed": time_resnet, "yolox": compare_yolox}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--keep", type=Path, help="a folder for the files, which a later run then uses again")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    zoo.tune_cpu()
    if arguments.serve:
        serve([make_step(arguments.data)])
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.data, folder)


if __name__ == "__main__":
    main()
