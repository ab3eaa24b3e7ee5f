import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support


@pytest.fixture(scope="session")
def recipe(colours, tmp_path_factory):
    """Ten steps that use every part of the schedule, from weights under which every layer matters."""
    start = tmp_path_factory.mktemp("start") / "start.safetensors"
    zoo.save(support.tiny("paddle", input_size=8, num_classes=3), start)
    return {
        "model": str(start), "data": str(colours), "val_fraction": 0, "batch_size": 8, "epochs": 2, "max_steps": 10,
        "optimizer": "sgd", "learning_rate": 0.01, "head_rate": 2, "warmup_steps": 3, "boundaries": [7],
        "weight_decay": 0.05, "average": 0.9, "mixup": 0.5, "mixup_off_steps": 4, "mode": "eager",
    }  # fmt: skip


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    """Ten pictures with a red and a green square, and two of background."""
    folder, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    (folder / "classes.txt").write_text("red\ngreen\n")
    for index in range(12):
        pixels, lines = rng.integers(0, 60, (80, 100, 3), np.uint8), []
        for label in range(2 * (index < 10)):
            side = rng.integers(20, 40)
            x, y = 50 * ((label + index) % 2) + rng.integers(50 - side), rng.integers(80 - side)
            pixels[y : y + side, x : x + side, label] = 255
            lines.append(f"{label} {(x + side / 2) / 100} {(y + side / 2) / 80} {side / 100} {side / 80}")
        Image.fromarray(pixels).save(folder / f"{index}.png")
        (folder / f"{index}.txt").write_text("\n".join(lines))
    return folder
