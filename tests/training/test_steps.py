"""One recipe takes the same steps everywhere, and nothing is lost on the way."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml

import zoo
from tests import support
from zoo.training import state as states
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe
from zoo.training.preparation import start


def tensors(folder):
    state = states.load(folder / "checkpoint.safetensors")
    return state.weights | {f"{slot}/{name}": each[name] for slot, each in state.slots.items() for name in each}


def gap(first, second):
    """The largest difference of any tensor of two runs, relative to that tensor."""
    first, second = tensors(first), tensors(second)
    assert first.keys() == second.keys()
    return max(np.abs(first[name] - second[name]).max() / max(np.abs(second[name]).max(), 1e-9) for name in first)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_losses_agree_across_backends_and_modes(recipe, optimizer, tmp_path):
    first, *others = (
        zoo.train(recipe, out=tmp_path / backend / mode, backend=backend, mode=mode, optimizer=optimizer).losses
        for backend in ("tf", "paddle")
        for mode in ("graph", "eager")
    )
    assert len(set(first)) == 10
    for losses in others:
        np.testing.assert_allclose(losses, first, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("fields", [{"nesterov": True, "decay": "loss", "clip_norm": 1}, {"optimizer": "adamw"}])
def test_all_state_agrees_in_float64_and_a_planted_error_shows(recipe, fields, tmp_path):
    def run(name, backend, **changes):
        zoo.train(recipe | fields | changes, out=tmp_path / name, backend=backend, precision="float64")
        return tmp_path / name

    reference = run("tf", "tf")
    assert {array.dtype.name for array in tensors(reference).values()} == {"float64"}
    assert gap(run("paddle", "paddle"), reference) < 1e-5
    assert gap(run("decay", "paddle", weight_decay=0.055), reference) > 1e-4
    assert gap(run("boundary", "paddle", boundaries=[8]), reference) > 1e-4


def test_the_loop_equals_paddles_own_optimizer(recipe, tmp_path):
    import paddle

    fields = recipe | {"head_rate": 1, "average": None, "label_smoothing": 0}
    losses = zoo.train(fields, out=tmp_path, backend="tf", mode="graph").losses
    plan = start(complete_recipe(fields), 1)
    batches, model = (
        Batches(plan.train, plan.task, plan.state.progress.recipe, plan.sizes, "NCHW"),
        zoo.load(recipe["model"], "paddle"),
    )
    groups = [
        {"params": [each for each in model.parameters() if (each.ndim > 1) == kernel], "weight_decay": 0.05 * kernel}
        for kernel in (True, False)
    ]
    optimizer = paddle.optimizer.Momentum(0.0, 0.9, groups)
    for step, rate in enumerate([0, 0.01 / 3, 0.02 / 3, *[0.01] * 4, *[0.001] * 3]):
        (batch,) = batches.of_step(step).batches
        images, targets = batch.images, batch.targets["probabilities"]
        loss = paddle.nn.functional.cross_entropy(
            model(paddle.to_tensor(images)), paddle.to_tensor(targets), soft_label=True
        )
        assert loss.item() == pytest.approx(losses[step], 1e-4)
        optimizer.set_lr(float(rate))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()


def test_frozen_layers_keep_weights_and_statistics_and_accumulation_adds_up(recipe, backend, tmp_path):
    fields = recipe | {"freeze": ["*bn*", "*downsample.1", "layer2"], "mode": "graph", "max_steps": 4}
    zoo.train(fields, out=tmp_path / "a", backend=backend, batch_size=4, accumulate=2)
    zoo.train(fields, out=tmp_path / "b", backend="paddle", mode="eager")
    assert gap(tmp_path / "a", tmp_path / "b") < 1e-4
    before, after = zoo.get_weights(zoo.load(recipe["model"], "paddle")), tensors(tmp_path / "a")
    assert {name for name in before if not np.array_equal(before[name], after[name])} == {
        "conv1.weight", "layer1.0.conv1.weight", "layer1.0.conv2.weight", "layer3.0.conv1.weight",
        "layer3.0.conv2.weight", "layer3.0.downsample.0.weight", "fc.weight", "fc.bias",
    }  # fmt: skip


def test_dropout_resumes_exactly(colours, backend, tmp_path):
    fields = {"data": colours, "backend": backend, "width": 2, "hidden": 4, "stages": [2], "stage_dropout": [0.3]}
    fields |= {"batch_size": 8, "epochs": 1, "val_fraction": 0, "input_size": 8}
    whole = zoo.train("vgg16_bn_cifar", out=tmp_path / "a", **fields).losses
    part = zoo.train("vgg16_bn_cifar", out=tmp_path / "b", max_steps=2, **fields).losses
    assert part + zoo.train(out=tmp_path / "b", backend=backend, resume=True, max_steps=None).losses == whole


def interrupt(recipe, folder, number):
    (folder / "recipe.yml").write_text(yaml.safe_dump(recipe))
    command = [
        sys.executable,
        "-m",
        "zoo",
        "train",
        folder / "recipe.yml",
        "--out",
        folder / "run",
        "--backend",
        "paddle",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=support.ROOT) as process:
        deadline = time.monotonic() + 120
        while not (folder / "run/history.csv").exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(number)
        return process.wait(60), process.stderr.read()


def test_a_killed_run_resumes_to_the_same_end_on_either_backend(recipe, tmp_path):
    fields = recipe | {"max_steps": None, "epochs": 4, "checkpoint_minutes": 0}
    whole = zoo.train(fields, out=tmp_path / "whole", backend="paddle")
    assert interrupt(fields, tmp_path, signal.SIGKILL)[0] == -signal.SIGKILL
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    same = zoo.train(out=tmp_path / "run", backend="paddle", resume=True)
    assert 0 < len(same.losses) < 24
    assert gap(tmp_path / "run", tmp_path / "whole") == 0
    assert [row["loss"] for row in same.history] == [row["loss"] for row in whole.history]
    other = zoo.train(fields, out=tmp_path / "copy", backend="tf", resume=True, mode="graph")
    np.testing.assert_allclose(other.losses, same.losses, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(recipe, number, tmp_path):
    code, err = interrupt(recipe | {"max_steps": None, "epochs": 10**5}, tmp_path, number)
    assert code == 128 + number
    assert f"saved at step {states.load(tmp_path / 'run/checkpoint.safetensors').progress.step}." in err


def test_a_loss_that_is_not_finite_keeps_the_last_good_state(recipe, tmp_path):
    with pytest.raises(zoo.ZooError, match=r"the loss is (nan|inf) at step 9"):
        zoo.train(recipe, out=tmp_path, backend="paddle", values=[0.01, 1e30], decay="loss")
    assert states.load(tmp_path / "checkpoint.safetensors").progress.step == 6
    assert all(np.isfinite(array).all() for array in tensors(tmp_path).values())


def test_bfloat16_is_refused_or_used(recipe, tmp_path, monkeypatch):
    with pytest.raises(zoo.ZooError, match="cannot train in bfloat16"):
        zoo.train(recipe, out=tmp_path / "no", backend="paddle", precision="bfloat16")
    monkeypatch.setattr("zoo.tf.runtime.has_bfloat16", lambda: True)  # without it, TensorFlow emulates
    exact = zoo.train(recipe, out=tmp_path / "a", backend="paddle", precision="auto", max_steps=3).losses
    rough = zoo.train(recipe, out=tmp_path / "b", backend="tf", precision="auto", max_steps=3).losses
    assert 1e-5 < np.abs(np.subtract(rough, exact)).max() < 0.05


# Both engines listen on every interface, so the workers get a network of their own, with only its loopback up.
ISOLATED = """
import sys
sys.path.remove("")  # as under the `zoo` command
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
import zoo.__main__
"""


def test_two_workers_equal_one_at_double_the_batch(colours, backend, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be made here")
    fields = {"model": "vgg11", "data": str(colours), "epochs": 2, "val_fraction": 0.125, "mixup": 0.5}
    fields |= {"average": 0.9, "cfg": {"stages": [1], "width": 4, "hidden": 8, "dropout": 0, "input_size": 8}}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(fields))
    (tmp_path / "zoo.py").write_text("raise SystemExit('the script of the user ran')")
    command = ["train", tmp_path / "recipe.yaml", "--out", tmp_path / "two", "--backend", backend, "--json"]
    command += ["--workers", "2", "--set", "batch_size=5"]
    done = subprocess.run(
        ["unshare", "-rn", sys.executable, "-c", ISOLATED, *command],
        capture_output=True,
        text=True,
        timeout=150,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(support.ROOT)},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    one = zoo.train(fields, out=tmp_path / "one", backend=backend, batch_size=10)
    assert json.loads(done.stdout)["steps"] == one.steps == 8
    assert json.loads(done.stdout)["best_score"] == one.best_score is not None
    assert gap(tmp_path / "two", tmp_path / "one") < 1e-4
