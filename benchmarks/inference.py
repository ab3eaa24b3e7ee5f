"""Time the Predictor beside its peers, and write the table and chart of docs/performance.md.

Each contender is a fresh process with no settings but its own. They take turns, so that a machine that slows down
slows them all.
"""

import argparse
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from attrs import field, frozen
from matplotlib.figure import Figure

from zoo.base.process import cpu_count, cpu_has_bfloat16

DOCS = Path(__file__).parents[1] / "docs"
SIZES = (1, 8)
FAMILIES = ("mobilenet_v2", "efficientnet_b0", "convnext_tiny", "vit_base_patch16_224")
_QUIET = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
_PREPARE = """
import sys, zoo
from zoo.graph.initializers import lively_weights
model, file = sys.argv[1], f"{sys.argv[2]}/model.safetensors"
zoo.convert(lively_weights(zoo.describe(model).graph), file, model)
if sys.argv[3:]:
    zoo.export(file, f"{sys.argv[2]}/model.onnx")
"""


@frozen
class Contender:
    title: str
    kind: str
    variant: str
    peers: tuple[str, ...] = ()  # the titles that one of ours is compared with
    times: dict[int, list[float]] = field(factory=dict)

    def ms(self, size: int) -> float:
        return statistics.median(self.times[size])


def contenders(with_timm: bool) -> list[Contender]:
    keras, mixed = "keras.applications, `tf.function`", "keras.applications, mixed_bfloat16"
    tuned, eager, vino = "paddle.vision, `paddle.inference`", "paddle.vision, eager", "OpenVINO, float32"
    every = [
        Contender("**TensorFlow, float32**", "twinzoo", "tf float32", (keras,)),
        Contender("**Paddle, float32**", "twinzoo", "paddle float32", (tuned, eager)),
        Contender("**openvino, float32**", "twinzoo", "openvino float32", (vino, "ONNX Runtime")),
        Contender("**TensorFlow, bfloat16**", "twinzoo", "tf bfloat16", (keras, mixed)),
        Contender("**Paddle, bfloat16**", "twinzoo", "paddle bfloat16", (keras, mixed, f"{tuned}, bfloat16")),
        Contender("**openvino, bfloat16**", "twinzoo", "openvino bfloat16", ("OpenVINO, bfloat16",)),
        Contender("**openvino, int8**", "twinzoo", "openvino int8", (vino, "timm, eager")),
        Contender(keras, "keras_applications", "float32"),
        Contender(mixed, "keras_applications", "mixed_bfloat16"),
        Contender(tuned, "paddle_vision", "float32"),
        Contender(f"{tuned}, bfloat16", "paddle_vision", "bfloat16"),
        Contender(eager, "paddle_vision", "eager"),
        Contender("ONNX Runtime", "onnx_runtime", ""),
        Contender(vino, "openvino", "f32"),
        Contender("OpenVINO, bfloat16", "openvino", "bf16"),
        Contender("timm, eager", "timm", ""),
    ]
    return [
        each
        for each in every
        if (with_timm or each.kind != "timm") and (cpu_has_bfloat16() or "bfloat16" not in each.title)
    ]


def race(entrants: list[Contender], model: str, rounds: int, timm_python: str | None) -> None:
    """A zoo that lacks the model gets no times."""
    with ExitStack() as stack:
        scratch, running = stack.enter_context(tempfile.TemporaryDirectory()), []
        with_onnx = ["onnx"] * any(each.kind in ("openvino", "onnx_runtime") for each in entrants)
        subprocess.run([sys.executable, "-c", _PREPARE, model, scratch, *with_onnx], check=True, capture_output=True)
        for each in entrants:
            python = timm_python if each.kind == "timm" and timm_python else sys.executable
            command = [python, str(Path(__file__).with_name("contenders.py")), each.kind, model, each.variant, scratch]
            environment = os.environ | _QUIET | {"BENCHMARK_CORES": str(cpu_count())}
            pipes = subprocess.PIPE
            running.append(
                stack.enter_context(subprocess.Popen(command, 1, stdin=pipes, stdout=pipes, text=True, env=environment))
            )
        ready = []
        for each, process in zip(entrants, running, strict=True):
            if (answer := process.stdout.readline()) == "ready\n":
                ready.append((each, process))
            elif answer != "lacks\n":
                sys.exit(f"{each.title} did not start.")
        for size in SIZES:
            for turn in range(rounds):
                for each, process in ready:
                    if turn < 3 or min(each.times[size]) < 200:  # the slowest need no fine figure
                        print(size, file=process.stdin)
                        each.times.setdefault(size, []).append(float(process.stdout.readline()))
                        time.sleep(0.2)  # idle OpenMP threads spin for a while


def table(entrants: list[Contender]) -> str:
    by_title = {each.title: each for each in entrants}
    lines = ["| Contender | Batch 1 | Batch 8 | Our speed, at batch 1 / 8 |", "|---|---|---|---|"]
    for each in entrants:
        ratios = [
            " / ".join(f"{by_title[peer].ms(size) / each.ms(size):.2f}" for size in SIZES) + f" of {peer}"
            for peer in each.peers
            if peer in by_title
        ]
        lines.append(f"| {each.title} | {each.ms(1):.1f} | {each.ms(8):.1f} | {'; '.join(ratios)} |")
    return "\n".join(lines)


def chart(entrants: list[Contender], model: str, path: Path) -> None:
    figure = Figure((9, 4.5), dpi=80, layout="constrained")
    order = sorted(entrants, key=lambda each: -each.ms(SIZES[-1]))
    titles = [("twinzoo: " if each.peers else "") + re.sub("[*`]", "", each.title) for each in order]
    for size, axes in zip(SIZES, figure.subplots(1, len(SIZES), sharex=True, sharey=True), strict=True):
        colours = ["tab:blue" if each.peers else "darkgrey" for each in order]
        axes.bar_label(
            axes.barh(titles, [1000 / each.ms(size) for each in order], color=colours), fmt="%.0f", padding=2
        )
        axes.set(title=f"{model}, batch {size}", xlabel="images a second")
        axes.margins(x=0.12)
    figure.savefig(path)


def families(rounds: int, timm_python: str | None, with_timm: bool) -> str:
    lines = []
    for model in FAMILIES:
        entrants = [
            each
            for each in contenders(with_timm)
            if each.kind in ("keras_applications", "paddle_vision", "timm", "twinzoo")
            and not re.search("bfloat16|openvino", each.title)
        ]
        race(entrants, model, rounds, timm_python)
        cells = [" / ".join(f"{each.ms(size):.1f}" for size in SIZES) if each.times else "" for each in entrants]
        lines.append(f"| `{model}` | {' | '.join(cells)} |")
    return "\n".join(
        [f"| Model | {' | '.join(each.title for each in entrants)} |", "|---" * (len(cells) + 1) + "|", *lines]
    )


def replace_table(text: str) -> None:
    """The one with the same first title."""
    page, start = DOCS / "performance.md", re.escape(text[: text.index("|", 1) + 1])
    page.write_text(re.sub(rf"{start}.*?\n\n", lambda _: text + "\n\n", page.read_text(), count=1, flags=re.S))
    print(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", action="store_true", help=f"time {', '.join(FAMILIES)}, and not resnet50")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--timm-python", help="an interpreter that has timm, if this one has not")
    arguments = parser.parse_args()
    has_timm = bool(arguments.timm_python or importlib.util.find_spec("timm"))
    if arguments.families:
        replace_table(families(arguments.rounds, arguments.timm_python, has_timm))
    else:
        race(field_of := contenders(has_timm), "resnet50", arguments.rounds, arguments.timm_python)
        replace_table(table(field_of))
        chart(field_of, "resnet50", DOCS / "performance.png")
