"""What the benchmark does, and not how fast."""

import json
import sys
from types import SimpleNamespace

import pytest

import zoo
from tests.support import TINY
from zoo.training import bench
from zoo.training.learner import Learner

SMALL = ["resnet_cifar20", "--set", "depth=8", "--set", "width=4", "--num-batches", "2", "--batch-size", "3"]


@pytest.mark.parametrize("mode", ["forward", "forward-backward", "train", "predict"])
def test_every_mode(backend, mode):
    other = {"tf": "NCHW", "paddle": "NHWC"}[backend]
    timing = zoo.bench("resnet_cifar20", backend, mode=mode, batch_size=3, num_batches=2, data_format=other, **TINY)
    assert (timing.mode, timing.data_format, timing.num_batches) == (mode, other, 2)


@pytest.mark.parametrize(("mode", "cls", "method"), [("forward", zoo.Predictor, "run"), ("train", Learner, "step")])
def test_the_times_are_those_of_the_steps_after_the_burn_in(mode, cls, method, monkeypatch):
    seconds = [5.0] * 10 + [0.010, 0.070, 0.010, 0.010]
    clock = SimpleNamespace(now=1000.0)

    def step(*_):
        clock.now += seconds.pop(0)

    monkeypatch.setattr(cls, method, step)
    monkeypatch.setattr(bench, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    timing = zoo.bench("resnet_cifar20", "paddle", mode=mode, batch_size=3, num_batches=4, **TINY)
    assert not seconds
    assert (timing.mean_ms, timing.median_ms, timing.std_ms) == pytest.approx((25, 10, 25.98), abs=0.01)
    assert timing.images_per_second == pytest.approx(120)  # 12 pictures in a tenth of a second


def test_train_is_the_whole_step(monkeypatch):
    learners = []
    real_step = Learner.step

    def step(learner, *arguments):
        learners.append(learner)
        return real_step(learner, *arguments)

    monkeypatch.setattr(Learner, "step", step)
    options = {"width": 1, "input_size": 32}
    zoo.bench("yolov3_tiny", "paddle", mode="train", batch_size=2, num_batches=3, **options)
    params = zoo.describe("yolov3_tiny", **options).graph.params
    kernels = [name for name, param in params.items() if param.kind == "conv"]
    slots = learners[0]._slots
    assert all(slots["velocity"][name].numpy().any() for name in kernels)
    assert "average" in slots


@pytest.mark.parametrize(
    ("flags", "modes"),
    [
        (["--backend", "paddle"], ["forward", "train"]),
        (["--backend", "paddle", "--forward-only"], ["forward"]),
        (["--backend", "paddle", "--forward-backward-only"], ["train"]),
        (["--engine", "openvino", "--precision", "int8"], ["forward"]),
    ],
)
def test_the_flags_choose_the_modes(flags, modes, cli, monkeypatch):
    def pretend(model, backend, *, mode, **_):
        return bench.Timing("m", mode, backend, "float32", "NCHW", 3, 2, 1, 0, 1, 3000, None)

    monkeypatch.setattr("zoo.cli.bench.bench", pretend)
    assert [row["mode"] for row in json.loads(cli("bench", *SMALL, "--json", *flags)[1])] == modes


def test_flags_for_two_modes_exclude_each_other(cli):
    assert cli("bench", *SMALL, "--forward-only", "--forward-backward-only")[0] == 2


def test_the_table_has_each_timing_after_the_placement(cli):
    code, out, err = cli("bench", *SMALL, "--backend", "paddle", "--forward-only", "--log-device-placement")
    assert (code, out.splitlines()[1].split()[1:3], "±" in out) == (0, ["forward", "paddle"], True)
    assert err.count("layer1.0.conv1: ") == 1


def test_int8_is_calibrated_on_noise(cli):
    _, out, err = cli("bench", *SMALL, "--json", "--engine", "openvino", "--precision", "int8")
    assert [(row["mode"], row["precision"]) for row in json.loads(out)] == [("forward", "int8")]
    assert "calibrated on noise" in err


@pytest.mark.exhaustive
def test_two_backends_give_one_table(cli):
    code, out, err = cli("bench", *SMALL, "--backend", "tf,paddle", "--forward-only", "--log-device-placement")
    assert (code, [line.split()[2] for line in out.splitlines()[1:]], "±" in out) == (0, ["tf", "paddle"], True)
    assert err.count("layer1.0.conv1: ") == 2


def test_a_backends_own_process_does_not_run_the_users_zoo_py(cli, tmp_path, monkeypatch):
    (tmp_path / "zoo.py").write_text("print('[]')")
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])  # as under the `zoo` command
    monkeypatch.chdir(tmp_path)
    code, _, error = cli("bench", "resnet_cifar20", "--backend=tf,paddle", "--forward-only", "--set=deepth=8")
    assert (code, "deepth" in error) == (2, True)
