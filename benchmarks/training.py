"""Images a second of `zoo train`, data loading included, beside each framework's stock loop; and its peak memory.

The work is ResNet-18 with momentum, on 96x96 images at batch 32. Each contender runs in a fresh process. The peers get
arrays that are in memory already; `keras.Model.fit` gets the same oneDNN setting as we do, and Paddle its defaults.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

STEPS, BATCH, SIDE = 6, 32, 96
DATA = f"""
import time, numpy as np
x = np.random.rand({STEPS * BATCH}, {SIDE}, {SIDE}, 3).astype("float32")
y = np.arange({STEPS * BATCH}) % 2
"""
KERAS = f"""
import zoo
zoo.tune_cpu(onednn=True)
import keras
model = zoo.build("resnet18", "tf", num_classes=2)
model.compile(keras.optimizers.SGD(0.01, 0.9), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(x, y, {BATCH}, verbose=0)
start = time.perf_counter()
model.fit(x, y, {BATCH}, epochs=2, verbose=0)
print(2 * len(x) / (time.perf_counter() - start))
"""
PADDLE = f"""
import paddle
model = paddle.vision.models.resnet18(num_classes=2)
optimizer = paddle.optimizer.Momentum(0.01, 0.9, model.parameters())
for step, (images, labels) in enumerate(zip(np.split(x, {STEPS}), np.split(y, {STEPS}))):
    if step == 1:
        start = time.perf_counter()
    logits = model(paddle.to_tensor(images.transpose(0, 3, 1, 2).copy()))
    paddle.nn.functional.cross_entropy(logits, paddle.to_tensor(labels)).backward()
    optimizer.step()
    optimizer.clear_grad()
print((len(x) - {BATCH}) / (time.perf_counter() - start))
"""


def pictures(folder: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    for index in range(count):
        (folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (96, 128, 3), np.uint8)).save(folder / f"{index % 2}/{index}.jpg")
    return folder


def train(data: Path, backend: str, *fields: str) -> tuple[list[dict[str, float]], float]:
    """The history, and the peak memory in MB."""
    command = [sys.executable, "-m", "zoo", "train", "resnet18", f"--data={data}", f"--out={data}-run", "--overwrite"]
    fields = (f"batch_size={BATCH}", f"input_size={SIDE}", "val_fraction=0", "learning_rate=0.01", *fields)
    command += [f"--backend={backend}", "--json", *(f"--set={field}" for field in fields)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    history = json.load(process.stdout)["history"]
    return history, os.wait4(process.pid, 0)[2].ru_maxrss / 1024


with tempfile.TemporaryDirectory() as folder:
    few, many = (pictures(Path(folder, str(count)), count) for count in (2 * STEPS * BATCH, 20 * STEPS * BATCH))
    for backend, peer in (("tf", KERAS), ("paddle", PADDLE)):
        (first, last), _ = train(few, backend, "epochs=2")  # the second epoch, with the first one's checkpoint
        ours = (last["step"] - first["step"]) * BATCH / (last["seconds"] - first["seconds"])
        theirs = float(subprocess.check_output([sys.executable, "-c", DATA + peer], stderr=subprocess.DEVNULL))
        print(f"{backend}: {ours:.1f} images a second, stock {theirs:.1f}, {ours / theirs:.2f}x", flush=True)
    peaks = [train(data, "tf", "epochs=1", "width=8")[1] for data in (few, many)]
    print(f"peak memory of a narrow model: {peaks[0]:.0f} MB, and {peaks[1]:.0f} MB with ten times the images")
