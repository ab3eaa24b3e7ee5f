"""Time `Predictor.run` beside its peers, and print a Markdown table.

resnet50  on each engine, in float32 and bfloat16
families  other kinds of model, in float32
winograd  the models of wide 3x3 convs, with Winograd on and off
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from turns import print_table, take_turns

import zoo
from zoo.base.process import cpu_has_bfloat16

HERE = Path(__file__).parent
SIZES = (1, 8)
FAMILIES = ("mobilenet_v2", "efficientnet_b0", "resnext50_32x4d", "convnext_tiny", "vit_base_patch16_224")
WIDE_MODELS = ("vgg16_bn", "dan", "yolov3", "resnet18", "resnet50")

KERAS, MIXED = "keras.applications, `tf.function`", "keras.applications, mixed_bfloat16"
TUNED, EAGER = "paddle.vision, `paddle.inference`", "paddle.vision, eager"
VINO, ORT, PADDLE, TIMM = "OpenVINO", "ONNX Runtime", "`paddle.inference`", "timm, eager"
# Each contender's kind and variant in contenders.py. Ours are bold.
CONTENDERS = {
    "**TensorFlow**": ("twinzoo", "tf float32"),
    "**Paddle**": ("twinzoo", "paddle float32"),
    "**openvino**": ("twinzoo", "openvino float32"),
    "**TensorFlow, plain**": ("twinzoo", "tf float32 plain"),
    "**Paddle, plain**": ("twinzoo", "paddle float32 plain"),
    "**openvino, plain**": ("twinzoo", "openvino float32 plain"),
    "**TensorFlow, bfloat16**": ("twinzoo", "tf bfloat16"),
    "**Paddle, bfloat16**": ("twinzoo", "paddle bfloat16"),
    "**openvino, bfloat16**": ("twinzoo", "openvino bfloat16"),
    KERAS: ("keras_applications", "float32"),
    MIXED: ("keras_applications", "mixed_bfloat16"),
    TUNED: ("paddle_vision", "float32"),
    f"{TUNED}, bfloat16": ("paddle_vision", "bfloat16"),
    EAGER: ("paddle_vision", "eager"),
    PADDLE: ("paddle_inference", "float32"),
    ORT: ("onnx_runtime", ""),
    VINO: ("openvino", "f32"),
    f"{VINO}, bfloat16": ("openvino", "bf16"),
    TIMM: ("timm", ""),
}
PEERS = {
    "**TensorFlow**": (KERAS,),
    "**Paddle**": (TUNED, EAGER),
    "**openvino**": (VINO, ORT, TIMM),
    "**TensorFlow, bfloat16**": (MIXED,),
    "**Paddle, bfloat16**": (f"{TUNED}, bfloat16",),
    "**openvino, bfloat16**": (f"{VINO}, bfloat16",),
}
FORMATS = {"onnx_runtime": "onnx", "openvino": "onnx", "paddle_inference": "paddle"}  # that these kinds read

Times = dict[str, np.ndarray]  # by contender, the ms an image at each of SIZES


def race(titles: Iterable[str], model: str, settings: argparse.Namespace) -> Times:
    """A zoo that lacks the model gets no times."""
    entrants = {
        title: CONTENDERS[title]
        for title in titles
        if (settings.timm_python or title != TIMM) and (cpu_has_bfloat16() or "bfloat16" not in title)
    }
    formats = {FORMATS[kind] for kind, _ in entrants.values() if kind in FORMATS}
    numbers = [str(number) for number in (zoo.describe(model).input_size[0], *SIZES)]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, HERE / "plain_files.py", model, scratch, *formats], check=True, stdout=2)
        commands = {
            title: [str(HERE / "contenders.py"), kind, model, variant, scratch, *numbers]
            for title, (kind, variant) in entrants.items()
        }
        times = take_turns(commands, len(SIZES), settings.rounds, {TIMM: settings.timm_python})
    return {title: ms / SIZES for title, ms in times.items()}


def by_size(numbers: np.ndarray, digits: int = 1) -> str:
    return " / ".join(f"{number:.{digits}f}" for number in numbers)


def resnet50(settings: argparse.Namespace) -> None:
    times = race([*PEERS, *(peer for peers in PEERS.values() for peer in peers)], "resnet50", settings)
    rows = []
    for title, ms in times.items():
        peers = [peer for peer in PEERS.get(title, ()) if peer in times]
        rows.append((title, by_size(ms), "; ".join(f"{by_size(times[peer] / ms, 2)} of {peer}" for peer in peers)))
    print_table(("Contender", "ms", "Our speed"), rows)
    if settings.chart:
        draw_chart(times, settings.chart)


def draw_chart(times: Times, path: Path) -> None:
    figure = Figure((9, 4.5), dpi=80, layout="constrained")
    order = sorted(times, key=lambda title: -times[title][-1])
    labels = [("twinzoo: " if title in PEERS else "") + re.sub("[*`]", "", title) for title in order]
    colours = ["tab:blue" if title in PEERS else "darkgrey" for title in order]
    for index, axes in enumerate(figure.subplots(1, len(SIZES), sharex=True, sharey=True)):
        bars = axes.barh(labels, [1000 / times[title][index] for title in order], color=colours)
        axes.bar_label(bars, fmt="%.0f", padding=2)
        axes.set(title=f"ResNet-50, batch {SIZES[index]}", xlabel="images a second")
        axes.margins(x=0.12)
    figure.savefig(path)


def families(settings: argparse.Namespace) -> None:
    titles = ("**TensorFlow**", "**Paddle**", "**openvino**", KERAS, TUNED, ORT)
    rows = []
    for model in settings.models or FAMILIES:
        times = race(titles, model, settings)
        rows.append((f"`{model}`", *(by_size(times[title]) if title in times else "" for title in titles)))
    print_table(("Model", *titles), rows)


def winograd(settings: argparse.Namespace) -> None:
    engines, peers = ("openvino", "TensorFlow", "Paddle"), (VINO, ORT, PADDLE)
    pairs = {engine: [f"**{engine}**", f"**{engine}, plain**"] for engine in engines}
    rows = []
    for model in settings.models or WIDE_MODELS:
        # All at once would not fit in 24 GB. OpenVINO runs in both races, and so gives them one scale.
        first = race([*pairs["openvino"], *pairs["TensorFlow"], VINO, ORT], model, settings)
        second = race([*pairs["Paddle"], VINO, PADDLE], model, settings)
        times = {title: ms * first[VINO] / second[VINO] for title, ms in second.items()} | first
        print(model, {title: by_size(ms) for title, ms in times.items()}, file=sys.stderr)
        fastest = np.min([times[peer] for peer in peers], 0)
        best = np.min([times[f"**{engine}**"] for engine in engines], 0)
        gains = [by_size(times[f"**{engine}, plain**"] / times[f"**{engine}**"], 2) for engine in engines]
        rows.append((f"`{model}`", by_size(fastest), by_size(best), by_size(fastest / best, 2), *gains))
    gain_titles = [f"Gain on {engine}" for engine in engines]
    print_table(("Model", "Fastest peer, ms", "Our best engine, ms", "Our speed", *gain_titles), rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (resnet50, families, winograd)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--models", nargs="+", help="in place of the table's own")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--timm-python", help="an interpreter that has timm")
    parser.add_argument("--chart", type=Path, help="for resnet50, a PNG file to write")
    arguments = parser.parse_args()
    tables[arguments.table](arguments)
