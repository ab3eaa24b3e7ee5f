"""What we decide about cards and workers. The cards are mocks, so nothing here shows that a GPU computes rightly."""

import importlib
import json
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import zoo
from tests import support
from zoo.backends import cards, extras
from zoo.backends import lookup as backends
from zoo.base.errors import CheckFailed
from zoo.inference import engines
from zoo.training import workers


@pytest.fixture(autouse=True)
def _warn_afresh(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    backends._warn_of_conflict.cache_clear()
    backends._warn_of_unused_card.cache_clear()


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts a shell script in the place of NVIDIA's tool."""

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return install


def give_cards(monkeypatch, backend, count):
    monkeypatch.setattr(importlib.import_module(f"zoo.{backend}.adapter"), "count_cards", lambda: count)


def test_a_card_that_the_build_cannot_use_gets_the_install_line_once(backend, driver, monkeypatch, caplog):
    driver("echo Tesla T4")
    give_cards(monkeypatch, backend, 0)
    backends.load(backend)
    backends.load(backend)
    assert caplog.text.count("cannot use the Tesla T4") == 1
    assert {"tf": 'pip install "twinzoo[tf-gpu]"', "paddle": 'pip install "paddlepaddle-gpu'}[backend] in caplog.text


@pytest.mark.parametrize(
    ("script", "usable", "visible"),
    [("echo Tesla T4", 1, "0"), ("echo Tesla T4", 0, ""), ("echo Tesla T4", 0, "-1"), ("echo failed; exit 9", 0, "0")],
)
def test_a_card_that_is_used_hidden_or_absent_gets_no_warning(script, usable, visible, driver, monkeypatch, caplog):
    driver(script)
    give_cards(monkeypatch, "paddle", usable)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    backends.load("paddle")
    assert "cannot use" not in caplog.text


def test_on_windows_no_command_would_fetch_twinzoo_into_wsl(monkeypatch):
    monkeypatch.setattr(cards, "sys", SimpleNamespace(platform="win32"))
    assert "pip" not in cards.tensorflow_for_gpu()


@pytest.mark.parametrize(
    ("missing", "extra", "use"),
    [
        ("onnxruntime", "export", lambda: backends.export_format("onnx")),
        ("openvino", "openvino", lambda: engines.load_runtime("openvino", None)),
    ],
)
def test_a_missing_package_gets_one_line_with_a_command_for_this_python(missing, extra, use, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    for ours in ("zoo.onnx.export", "zoo.onnx.runtime"):
        monkeypatch.delitem(sys.modules, ours, raising=False)
    monkeypatch.setattr(sys, "executable", "/my env/python")
    with pytest.raises(zoo.ZooError, match=f"needs {missing}") as caught:
        use()
    (line,) = str(caught.value).splitlines()
    assert line.endswith(f'"/my env/python" -m pip install "twinzoo[{extra}]"')


@pytest.mark.parametrize("fault", [ImportError, AttributeError])
def test_a_framework_that_does_not_fit_its_packages_gets_one_line(fault, monkeypatch):
    monkeypatch.setattr(backends, "while_importing", Mock(side_effect=fault("no issubdtype")))
    with pytest.raises(zoo.ZooError, match=r"the tf backend does not import: no issubdtype.*twinzoo\[tf\]"):
        backends.load("tf")


def test_a_checkout_that_is_not_installed_is_named_by_its_path(monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda distribution: False)
    assert extras.install_command("tf").endswith(f'pip install "{support.ROOT.resolve()}[tf]"')


def test_two_builds_of_paddle_are_warned_of(tmp_path, monkeypatch, caplog):
    backends.load("paddle")
    assert "both installed" not in caplog.text
    backends._warn_of_conflict.cache_clear()
    (tmp_path / "paddlepaddle_gpu-3.3.1.dist-info").mkdir()
    (tmp_path / "paddlepaddle_gpu-3.3.1.dist-info/METADATA").write_text("Name: paddlepaddle-gpu\nVersion: 3.3.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    backends.load("paddle")
    assert "both installed" in caplog.text
    assert "pip uninstall -y paddlepaddle paddlepaddle-gpu" in caplog.text


def test_the_commands_name_the_device(cli, colours, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.paddle.adapter.name_device", lambda: "GPU 1, Tesla T4")
    give_cards(monkeypatch, "paddle", 2)
    small = "resnet_cifar20", "--backend=paddle", "--set=depth=8", "--set=width=4", "--set=input_size=8"
    commands = [
        ("train", *small, "--data", colours, "--out", tmp_path, "--set=max_steps=1", "--set=mode=eager"),
        ("eval", tmp_path / "last.safetensors", "--data", colours, "--backend=paddle"),
        ("predict", tmp_path / "last.safetensors", colours / "red/0.png", "--backend=paddle"),
        ("bench", *small, "--mode=forward", "--num-batches=1"),
    ]
    for command in commands:
        assert "Paddle computes on the GPU 1, Tesla T4." in cli(*command)[2]


def test_paddle_names_its_card(monkeypatch):
    backend = backends.load("paddle")
    monkeypatch.setattr("paddle.device.get_device", lambda: "cpu")
    assert backend.name_device() == "CPU"
    monkeypatch.setattr("paddle.device.get_device", lambda: "gpu:1")
    monkeypatch.setattr("paddle.device.cuda.get_device_name", ["Tesla T4", "NVIDIA L4"].__getitem__)
    assert backend.name_device() == "GPU 1, NVIDIA L4"


@pytest.fixture
def tensorflow_worker(monkeypatch):
    """Joins a cluster on a machine with mock cards, and returns the device that the worker would compute on."""
    import tensorflow as tf

    def join(addresses, index, count):
        visible = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(count)]

        def show_only(card, kind):
            visible[:] = [card]

        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: list(visible))
        monkeypatch.setattr(tf.config, "set_visible_devices", show_only)
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda card: {"device_name": "Tesla T4"})
        monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda: None)
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        backends.load("tf").WorkerGroup().join()
        assert len(visible) <= 1
        return backends.load("tf").name_device()

    return join


def test_each_tensorflow_worker_takes_a_card_of_its_own(tensorflow_worker):
    addresses = ["a:1", "b:1", "a:2", "b:2", "b:3"]
    taken = [tensorflow_worker(addresses, index, 4) for index in range(5)]
    assert taken == [f"GPU {number}, Tesla T4" for number in (0, 0, 1, 1, 2)]
    assert tensorflow_worker(addresses, 4, 1) == "GPU 0, Tesla T4"
    assert tensorflow_worker(addresses, 4, 0) == "CPU"
    with pytest.raises(zoo.ZooError, match="3 workers on b, which has 2 cards"):
        tensorflow_worker(addresses, 1, 2)


def test_each_paddle_worker_is_given_a_card_of_its_own(monkeypatch):
    group = backends.load("paddle").WorkerGroup()
    monkeypatch.setattr("paddle.device.cuda.device_count", lambda: 2)
    environments = [group.environment(rank, [1, 2, 3]) for rank in range(2)]
    assert [each["FLAGS_selected_gpus"] for each in environments] == ["0", "1"]
    assert "PADDLE_DISTRI_BACKEND" not in environments[0]


@pytest.fixture
def refusal(colours, tmp_path):
    """What `train` says before it has touched the run's folder."""

    def train(backend, workers=2):
        with pytest.raises(zoo.ZooError) as error:
            zoo.train("resnet_cifar20", data=colours, out=tmp_path / "run", backend=backend, workers=workers)
        assert not (tmp_path / "run").exists()
        return str(error.value)

    return train


def test_more_workers_than_cards_are_refused(backend, refusal, monkeypatch):
    give_cards(monkeypatch, backend, 1)
    assert "each of 2 workers needs a card of its own" in refusal(backend)


def test_workers_are_refused_on_windows(backend, refusal, monkeypatch):
    backends.load(backend)
    monkeypatch.setattr(sys, "platform", "win32")
    assert "cannot start on Windows" in refusal(backend)


def test_workers_are_refused_by_a_paddle_without_them(refusal, monkeypatch):
    backends.load("paddle")
    monkeypatch.setattr("paddle.distributed.is_available", lambda: False)
    assert "this build of Paddle cannot" in refusal("paddle")


@pytest.mark.parametrize(
    "config",
    [
        "{'cluster': {}}",
        "[]",
        '{"cluster": {"worker": ["a:1", "b:1"]}}',
        '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": ["a:1", "b:1"], "ps": ["c:1"]}, "task": {"type": "ps", "index": 0}}',
    ],
)
def test_a_tf_config_that_names_no_worker_is_refused(config, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(zoo.ZooError, match="TF_CONFIG does not name this process"):
        backends.load("tf").WorkerGroup()


def test_the_chief_comes_before_the_workers(monkeypatch):
    cluster = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    ranks = []
    for job, index in (("chief", 0), ("worker", 0), ("worker", 1)):
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": job, "index": index}}))
        group = backends.load("tf").WorkerGroup()
        ranks.append((group.rank, group.size))
    assert ranks == [(0, 3), (1, 3), (2, 3)]


def test_a_local_worker_that_is_killed_is_named(tmp_path, monkeypatch):
    (tmp_path / "python").write_text('#!/bin/sh\n[ "$PADDLE_TRAINER_ID" = 1 ] && kill -9 $$\nsleep 0.3\nexit 1\n')
    (tmp_path / "python").chmod(0o755)
    group = backends.load("paddle").WorkerGroup()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(CheckFailed, match="worker 1 was ended by signal 9"):
        workers.launch(group, 2, tmp_path, "paddle")
