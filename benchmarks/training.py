"""Time training beside torch and a plain timm loop. Each part gives a Markdown table.

steps        a ResNet-18 step at 224 and batch 16, with AdamW
fine_tuning  `zoo train --pretrained` of resnet18 and dinov2_small on FLOWERS, a folder with train/ and val/
photos       an epoch on 12-megapixel photos, beside one on small copies
loader       the batches alone, on more and more cores
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from trainees import BATCH, MODEL
from turns import print_table, take_turns

from zoo.base.process import cpu_count, cpu_has_bfloat16

TRAINEES = str(Path(__file__).with_name("trainees.py"))
TORCH_LAYOUTS = ("contiguous_format", "channels_last")
PROBED_MODEL = "dinov2_small"
OUR_TARGET, PEER_TARGET, PROBE_TARGET = 90.0, 88.5, 95.0
LARGE, SMALL = (4000, 3000), (500, 375)
PHOTOS_A_CLASS = {"train": 24, "val": 8}


def steps(timm_python: str, rounds: int) -> None:
    """In images a second, as medians of rounds in which the contenders take turns."""
    precisions = ["float32", "bfloat16"] if cpu_has_bfloat16() else ["float32"]
    ours = {f"TensorFlow, {precision}": ("tf", precision) for precision in precisions}
    ours["Paddle, float32"] = ("paddle", "float32")
    peers = {
        f"torch, {precision}, {layout}": [TRAINEES, "torch_step", precision, layout]
        for precision in precisions
        for layout in TORCH_LAYOUTS
    }
    commands = {title: [TRAINEES, "our_step", *how] for title, how in ours.items()} | peers
    times = take_turns(commands, 1, rounds, dict.fromkeys(peers, timm_python))
    speeds = {title: 1000 * BATCH / ms for title, (ms,) in times.items()}
    rows = []
    for title, (_, precision) in ours.items():
        speed = speeds[title]
        plain, last = (speeds[f"torch, {precision}, {layout}"] for layout in TORCH_LAYOUTS)
        rows.append((title, f"{speed:.1f}", f"{plain:.1f} / {last:.1f}", f"{speed / plain:.2f} / {speed / last:.2f}"))
    print_table(("Step", "Images a second", "torch, as installed / channels last", "Our speed"), rows)


def fine_tuning(flowers: Path, timm_python: str, seeds: Sequence[int]) -> None:
    """Seconds count from the start of each process."""

    def train(model: str, seed: int, target: float) -> tuple[str, ...]:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "zoo", "train", model, "--pretrained", f"--data={flowers}", f"--out={out}"]
            return f"`{model}`, seed {seed}", *follow_run([*command, "--backend=tf", f"--set=seed={seed}"], target)

    timm_loop = [timm_python, TRAINEES, "timm_loop", str(flowers)]
    rows = [
        train(PROBED_MODEL, seeds[0], PROBE_TARGET),
        *(train(MODEL, seed, OUR_TARGET) for seed in seeds),
        (f"`{MODEL}` in a plain timm loop", *follow_run(timm_loop, PEER_TARGET)),
    ]
    print_table(("Run", "Reaches", "After", "Top-1 at the last epoch", "Whole run"), rows)


def follow_run(command: list[str], target: float) -> tuple[str, ...]:
    start = time.perf_counter()
    scores, lines = [], []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            lines.append(line)
            if match := re.match(r"epoch .*top1 ([\d.]+)%", line):
                scores.append((float(match[1]), time.perf_counter() - start))
                print(f"{scores[-1][1]:.0f} s: {line}", end="", file=sys.stderr, flush=True)
    if process.returncode or not scores:
        sys.exit(f"{' '.join(command)} failed:\n{''.join(lines[-20:])}")
    reached = next((f"{seconds:.0f} s" for score, seconds in scores if score >= target), "never")
    return f"{target}%", reached, f"{scores[-1][0]}%", f"{time.perf_counter() - start:.0f} s"


def photos(flowers: Path) -> None:
    """In seconds on TensorFlow, and over those of the small copies. Each epoch includes its validation."""
    with tempfile.TemporaryDirectory() as folder:
        large, small = write_photos(flowers, Path(folder))
        megabytes = statistics.mean(file.stat().st_size for file in large.rglob("*.jpg")) / 1e6
        runs = {
            "Copies of 500x375": (small, ""),
            f"12 megapixels, {megabytes:.1f} MB a file": (large, ""),
            "The same again, with no room to keep any": (large, "0"),
        }
        seconds = {title: run_trainee("our_epochs", *arguments) for title, arguments in runs.items()}
    usual, *_ = seconds.values()
    rows = [
        (title, *(f"{own:.1f} ({own / other:.2f})" for own, other in zip(times, usual, strict=True)))
        for title, times in seconds.items()
    ]
    print_table(("Photos", "Before the first step", "First epoch", "Second epoch"), rows)


def write_photos(flowers: Path, folder: Path) -> tuple[Path, Path]:
    """Enlarged flowers, with a sensor's noise to give them a real photo's weight. A class has copies of one."""
    noise = np.random.default_rng(0).integers(-9, 10, (*LARGE[::-1], 1), np.int16)
    for split, count in PHOTOS_A_CLASS.items():
        for source in sorted((flowers / split).iterdir()):
            with Image.open(min(source.iterdir())) as flower:
                enlarged = np.asarray(flower.convert("RGB").resize(LARGE, Image.Resampling.BICUBIC))
            photo = Image.fromarray((enlarged + noise).clip(0, 255).astype(np.uint8))
            for name, picture in (("large", photo), ("small", photo.resize(SMALL, reducing_gap=2))):
                place = folder / name / split / source.name
                place.mkdir(parents=True)
                picture.save(place / "0.jpg", quality=92)
                for number in range(1, count):
                    shutil.copy(place / "0.jpg", place / f"{number}.jpg")
    return folder / "large", folder / "small"


def loader(flowers: Path) -> None:
    """It needs Linux, to keep a process to some cores."""
    counts = sorted({cpu_count(), *(2**power for power in range(cpu_count().bit_length()))})
    speeds = {cores: run_trainee("our_loader", flowers, cores)[0] for cores in counts}
    rows = [(cores, f"{speed:.0f}", f"{speed / speeds[1]:.2f}") for cores, speed in speeds.items()]
    print_table(("Cores", "Images a second", "Over one core"), rows)


def run_trainee(*arguments: object) -> list[float]:
    command = [sys.executable, TRAINEES, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"})
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return list(map(float, done.stdout.split()))


def main() -> None:
    parts = {
        "steps": lambda: steps(arguments.timm_python, arguments.rounds),
        "fine_tuning": lambda: fine_tuning(arguments.flowers, arguments.timm_python, arguments.seeds),
        "photos": lambda: photos(arguments.flowers),
        "loader": lambda: loader(arguments.flowers),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", choices=parts, action="append", help="run only this one; may be repeated")
    parser.add_argument("--flowers", type=Path, help="every part but steps needs it")
    parser.add_argument("--timm-python", default=sys.executable, help="an interpreter that has timm, if not this one")
    parser.add_argument("--rounds", type=int, default=9, help="of steps")
    parser.add_argument("--seeds", type=int, nargs="+", default=(0, 1, 2), help="of fine_tuning")
    arguments = parser.parse_args()
    chosen = arguments.part or list(parts)
    if arguments.flowers is None and chosen != ["steps"]:
        parser.error("give --flowers, or --part steps")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
