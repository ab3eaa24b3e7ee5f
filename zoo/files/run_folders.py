"""The mark of a training run's folder. Training writes it, and the readers of data pass such folders by."""

import os
from pathlib import Path

RUN_CHECKPOINT = "checkpoint.safetensors"


def is_run_folder(folder: Path) -> bool:
    return os.path.exists(folder / RUN_CHECKPOINT)
