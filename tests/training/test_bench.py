"""What the benchmark does, and not how fast."""

import json

import pytest

import zoo
from tests.support import TINY

SMALL = ["resnet_cifar20", "--set", "depth=8", "--set", "width=4", "--num-batches", "2", "--batch-size", "3"]


@pytest.mark.parametrize("mode", ["forward", "forward-backward", "train", "predict"])
def test_every_mode(backend, mode):
    other = {"tf": "NCHW", "paddle": "NHWC"}[backend]
    timing = zoo.bench("resnet_cifar20", backend, mode=mode, batch_size=3, num_batches=2, data_format=other, **TINY)
    assert (timing.mode, timing.data_format, timing.num_batches) == (mode, other, 2)
    assert timing.images_per_second == pytest.approx(3000 / timing.mean_ms)


def test_ten_steps_burn_in_and_train_is_the_whole_step(monkeypatch):
    from zoo.training.learner import Learner

    calls, step = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, *arguments: calls.append(self) or step(self, *arguments))
    zoo.bench("yolov3_tiny", "paddle", mode="train", batch_size=2, num_batches=3, width=1, input_size=32)
    assert len(calls) == 13
    assert all(each.numpy().any() for each in calls[0]._slots["velocity"].values() if each.ndim == 4)
    assert "average" in calls[0]._slots


def test_the_flags(cli):
    def modes(*flags):
        return [row["mode"] for row in json.loads(cli("bench", *SMALL, "--json", *flags)[1])]

    assert modes("--backend", "paddle") == ["forward", "train"]
    assert modes("--backend", "paddle", "--forward-backward-only") == ["train"]
    assert modes("--engine", "openvino", "--precision", "int8") == ["forward"]
    assert cli("bench", *SMALL, "--forward-only", "--forward-backward-only")[0] == 2
    code, out, err = cli("bench", *SMALL, "--backend", "tf,paddle", "--forward-only", "--log-device-placement")
    assert (code, [line.split()[2] for line in out.splitlines()[1:]], "±" in out) == (0, ["tf", "paddle"], True)
    assert err.count("layer1.0.conv1: ") == 2
