"""A CPU has no TF32, so these tests watch the frameworks' switches for it."""

import keras
import paddle
import pytest
import tensorflow as tf

import zoo
from tests import support
from zoo.backends import lookup as backends
from zoo.backends.eager import without_tf32


def tf32_switches(backend):
    if backend == "tf":
        return {tf.config.experimental.tensor_float_32_execution_enabled()}
    return {paddle.base.core.get_cudnn_switch(), paddle.base.core.get_cublas_switch()}


@pytest.fixture(autouse=True)
def _cublas_with_tf32():
    """Of the switches, only this one is off by default."""
    before = paddle.base.core.get_cublas_switch()
    paddle.base.core.set_cublas_switch(True)
    yield
    paddle.base.core.set_cublas_switch(before)


@pytest.fixture
def switches_at_each_run(backend, monkeypatch):
    adapter = backends.load(backend)
    seen, run = [], adapter.run

    def watched_run(model, batch):
        seen.extend(tf32_switches(backend))
        return run(model, batch)

    monkeypatch.setattr(adapter, "run", watched_run)
    monkeypatch.setattr(backends, "installed", lambda: [backend])
    return seen


def test_verify_runs_without_tf32(backend, switches_at_each_run):
    assert zoo.verify("resnet_cifar20", **support.TINY).ok
    assert switches_at_each_run == [False, False]
    assert tf32_switches(backend) == {True}


def test_an_export_is_compared_with_a_model_without_tf32(backend, switches_at_each_run, tmp_path):
    zoo.export(support.tiny(backend), tmp_path / "m.onnx")
    assert set(switches_at_each_run) == {False}
    assert tf32_switches(backend) == {True}


@pytest.mark.parametrize("job", ["convert", "export"])
def test_an_original_and_a_reloaded_export_run_without_tf32(job, monkeypatch, tmp_path):
    original = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 8), keras.layers.Flatten()])
    seen, convolve = [], keras.layers.Conv2D.call

    def watched_convolve(layer, inputs):
        if tf.executing_eagerly():
            seen.extend(tf32_switches("tf"))
        return convolve(layer, inputs)

    monkeypatch.setattr(keras.layers.Conv2D, "call", watched_convolve)
    if job == "convert":
        zoo.convert(original, tmp_path / "m.safetensors")
    else:
        zoo.export(support.tiny("tf"), tmp_path / "m.keras")
    assert set(seen) == {False}
    assert tf32_switches("tf") == {True}


def test_the_users_setting_comes_back_after_an_error_and_after_nesting(backend):
    with pytest.raises(KeyError), without_tf32([backend, "onnx"]):
        with without_tf32([backend]):
            pass
        assert tf32_switches(backend) == {False}
        raise KeyError
    assert tf32_switches(backend) == {True}


def test_the_flags_of_paddles_cuda_build_are_cleared_and_restored(monkeypatch):
    flags = {"FLAGS_cudnn_allow_tf32": True, "FLAGS_cublas_allow_tf32": False}
    monkeypatch.setattr(paddle, "get_flags", lambda names: {name: flags[name] for name in names})
    monkeypatch.setattr(paddle, "set_flags", flags.update)
    with without_tf32(["paddle"]):
        assert not any(flags.values())
    assert list(flags.values()) == [True, False]
