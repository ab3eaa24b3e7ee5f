import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support

COLOURS = {"blue": (60, 60, 200), "green": (60, 200, 60), "red": (200, 60, 60)}


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders of 16 noisy pictures each."""
    folder, rng = tmp_path_factory.mktemp("cölours"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(16):
            Image.fromarray(np.uint8(rng.integers(-50, 50, (12, 14, 3)) + colour)).save(folder / name / f"{index}.png")
    return folder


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
