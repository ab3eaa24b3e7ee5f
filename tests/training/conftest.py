import pytest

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
