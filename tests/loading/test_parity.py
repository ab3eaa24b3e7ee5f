"""The check of an imported model against its original."""

import json
import os

import numpy as np
import pytest

import zoo
from tests.loading.toy import WEIGHTS
from zoo.backends import lookup as backends
from zoo.base.errors import CheckFailed
from zoo.data.synthetic import photo_like
from zoo.graph.agreement import layer_difference
from zoo.loading import parity

TARGET = "m.safetensors"


@pytest.fixture(autouse=True)
def _no_framework(monkeypatch):
    """Our side then runs in ONNX Runtime, which is quick."""
    monkeypatch.setattr(backends, "installed", list)


def at(layer, change):
    return lambda name, value: change(value) if name == layer else value


def test_the_original_sees_two_batch_sizes_and_two_scales(toy):
    assert zoo.convert("m.toy", TARGET).difference < 1e-5
    assert [len(batch) for batch in toy.batches] == [1, 3]
    largest = np.abs(np.concatenate(toy.batches)).max((1, 2, 3))
    assert (largest[:2] > 100).all()
    assert (largest[2:] <= 1).all()


@pytest.mark.parametrize("backend", ["tf", "paddle"])
def test_each_installed_backend_is_checked(toy, monkeypatch, backend):
    monkeypatch.setattr(backends, "installed", lambda: [backend])
    toy.change = at("pool", lambda value: value * 1.01)
    with pytest.raises(CheckFailed, match=f"on {backend}, the result differs"):
        zoo.convert("m.toy", TARGET)


@pytest.mark.parametrize("most_values", [10**6, 1])
@pytest.mark.parametrize("layer", ["conv", "pool", "softmax"])
def test_a_difference_names_its_first_layer_and_writes_nothing(toy, monkeypatch, layer, most_values):
    monkeypatch.setattr(parity, "_MOST_VALUES", most_values)
    toy.change = at(layer, lambda value: value * 1.01)
    with pytest.raises(CheckFailed, match=f"first layer that differs is {layer} "):
        zoo.convert("m.toy", TARGET)
    assert os.listdir() == ["m.toy"]


@pytest.mark.parametrize(
    "job",
    [
        lambda: zoo.convert("m.toy", TARGET, num_classes=7),
        lambda: zoo.convert("m.toy", TARGET, input_size=16, outputs="pool"),
        lambda: zoo.save("m.toy", TARGET),
        lambda: zoo.export("m.toy", "m.onnx"),
    ],
)
def test_whatever_is_written_is_checked_first(toy, job):
    toy.change = at("relu", np.sqrt)
    with pytest.raises(CheckFailed, match="first layer that differs is relu"):
        job()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(at("pool", lambda value: np.broadcast_to(value[:1], value.shape)), id="in a batch"),
        pytest.param(at("conv", lambda value: np.where(np.abs(value) < 1e-2, 0, value)), id="at the second scale"),
        pytest.param(at("fc", lambda value: value + 1), id="behind the softmax"),
    ],
)
def test_a_fault_that_hides_is_found(toy, change):
    toy.change = change
    with pytest.raises(CheckFailed):
        zoo.convert("m.toy", TARGET)


def test_the_tolerance_is_the_originals(toy):
    toy.change, toy.tolerance = at("conv", lambda value: value * 1.002), 0.02
    assert 1e-3 < zoo.convert("m.toy", TARGET).difference < 0.02


def test_probabilities_may_differ_by_what_their_logits_do(toy):
    """Logits near 1,000 that agree within 2e-5 leave probabilities that differ by a hundredth."""
    toy.weights = WEIGHTS | {"fc.weight": 1000 + WEIGHTS["fc.weight"] / 10}
    toy.change = at("fc", lambda value: value * np.array([1, 1 + 2e-5, 1], np.float32))
    assert zoo.convert("m.toy", TARGET).difference < 1e-4


def test_an_output_that_cancels_to_nearly_zero_is_no_alarm(toy, monkeypatch):
    kernel = np.abs(WEIGHTS["conv.weight"][:1]) * np.array([1, 3, 5, 7], np.float32)[:, None, None, None]
    toy.outputs = ("fc",)
    toy.weights = {"conv.weight": kernel, "fc.weight": np.array([[1, 2, 0, -1], [3, -1, 0, 0], [5, 0, -1, 0]], "f4")}
    assert zoo.convert("m.toy", TARGET).difference > 1e-2
    monkeypatch.setattr(backends, "installed", lambda: ["tf", "paddle"])
    assert zoo.verify(TARGET).ok
    assert zoo.export(TARGET, "m.onnx", backend="tf").difference > 1e-2


def test_an_argmax_may_flip_rarely_but_not_always(toy):
    toy.outputs = ("best",)
    toy.change = at("best", lambda value: (value + 1) % 3 if len(value) == 1 else value)
    assert zoo.convert("m.toy", TARGET).difference < 1e-5
    toy.change = at("best", lambda value: (value + 1) % 3)
    with pytest.raises(CheckFailed, match="first layer that differs is best"):
        zoo.convert("m.toy", TARGET)
    toy.change = at("fc", lambda value: value * 1.01)  # which leaves the argmax as it is
    with pytest.raises(CheckFailed, match="first layer that differs is fc"):
        zoo.convert("m.toy", TARGET)


def test_a_mask_may_flip_in_a_thousandth_of_its_pixels():
    mask = np.ones((100, 100), np.float32)
    flipped = mask.copy()
    flipped[0, :10] = 0
    assert (layer_difference(flipped, mask, True), layer_difference(flipped, mask, False)) == (0, 1)
    flipped[1, :2] = 0
    assert layer_difference(flipped, mask, True) == 1


def test_outputs_that_are_not_finite_are_named(toy, caplog):
    toy.change = at("fc", lambda value: value * np.nan)
    with pytest.raises(CheckFailed, match=r"m\.toy itself gives NaN in softmax"):
        zoo.convert("m.toy", TARGET)
    toy.outputs = ("fc",)
    toy.change = at("conv", lambda value: np.where(value > 1, np.inf, value))  # as float16 may, on raw pixels
    assert zoo.convert("m.toy", TARGET).difference < 1e-5
    assert "checked at another scale" in caplog.text
    with pytest.raises(CheckFailed, match="itself gives"):
        zoo.convert("m.toy", TARGET, preprocessing={"scale": 1})


def test_without_its_runtime_the_result_is_unchecked(toy, cli):
    assert json.loads(cli("convert", "m.toy", TARGET, "--json")[1])["unchecked"] is None
    toy.runs = False
    code, out, err = cli("convert", "m.toy", TARGET, "--json")
    report = json.loads(out)
    assert (code, report["difference"], report["unchecked"]) == (0, None, "its runtime is not installed")
    assert "the result is unchecked" in err


def test_the_test_picture_is_smooth_with_edges():
    steps = np.abs(np.diff(photo_like(2, (224, 224), 3), axis=2))
    assert np.median(steps) < 10  # 75 for uniform noise
    assert 0.002 < (steps > 40).mean() < 0.1
