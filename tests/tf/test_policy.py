"""`dtype="policy"`: a Keras model that follows the global policy."""

import runpy
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from attrs import evolve

import zoo
from tests import support
from tests.graph import imported_ops, reference
from tests.graph.test_imported_ops import jumps
from tests.graph.test_ops import batch_of, every_op
from tests.support import ROOT, assert_parity, assert_same_weights, noise, outputs, tiny, with_exhaustive
from zoo.base.arrays import difference, relayout
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import UNSCALED, BuiltSpec
from zoo.graph.task_records import FeatureMaps
from zoo.tf.model import build

MIXED = ["mixed_bfloat16", "mixed_float16"]
ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-24, "float64": 2.0**-24}
set_policy = keras.config.set_dtype_policy


@pytest.fixture(autouse=True)
def _usual_policy():
    yield
    set_policy("float32")


def call(model, batch):
    return tf.nest.flatten(model(relayout(batch, "NCHW", "NHWC")))


@pytest.mark.parametrize("name", with_exhaustive([*MIXED, "bfloat16", "float32", "float16", "float64"], MIXED))
def test_the_trunk_follows_the_policy_and_the_head_is_float32(name):
    exact = tiny("tf")
    batch = noise(zoo.describe(exact))
    set_policy(name)
    policy = keras.config.dtype_policy()
    model = zoo.load(exact, "tf", dtype="policy")
    assert keras.config.dtype_policy() is policy
    assert model.get_layer("conv1").dtype_policy.name == name
    assert model.get_layer("conv1").kernel.dtype == policy.variable_dtype
    (logits,) = call(model, batch)
    assert logits.dtype == model.output.dtype == ("float64" if name == "float64" else "float32")
    assert difference(logits.numpy(), outputs(exact, batch)[0]) < 16 * ROUNDING[policy.compute_dtype]
    assert difference(zoo.Predictor(model, data_format="NCHW").run(batch), logits.numpy()) < 16 * ROUNDING["bfloat16"]


@pytest.mark.parametrize("name", with_exhaustive(MIXED, ["mixed_bfloat16"]))
def test_a_fitted_model_is_saved_and_served_in_float32(name, tmp_path, caplog):
    set_policy(name)
    model = zoo.build("resnet_cifar20", "tf", input_size=8, dtype="policy", **support.TINY)
    batch = noise(zoo.describe(model), 8)
    model.compile(keras.optimizers.Adam(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (name == "mixed_float16")
    losses = model.fit(relayout(batch, "NCHW", "NHWC"), np.arange(8), epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2

    caplog.clear()
    weights = zoo.get_weights(model)
    assert {array.dtype.name for array in weights.values()} == {"float32"}
    zoo.save(model, tmp_path / "m.safetensors")
    model.save(tmp_path / "m.keras")
    expected = reference.run(zoo.describe(model).graph, weights, batch)[0]
    assert_parity(zoo.Predictor(model, data_format="NCHW").run(batch), expected)
    assert zoo.export(model, tmp_path / "m.onnx").difference < 1e-4
    assert "policy" not in caplog.text

    set_policy("float32")
    reloaded = keras.models.load_model(tmp_path / "m.keras")
    assert reloaded.get_layer("conv1").dtype_policy.name == name
    assert np.array_equal(call(reloaded, batch)[0], call(model, batch)[0])
    for source in (reloaded, tmp_path / "m.keras", tmp_path / "m.safetensors"):
        assert_same_weights(zoo.get_weights(zoo.load(source, "tf")), weights)


def test_only_feature_maps_come_out_in_16_bits():
    set_policy("mixed_bfloat16")
    for dtype, name, options in [
        ("float32", "yolov3_tiny", {"width": 1, "input_size": 32}),
        ("float32", "resnet_cifar20", {"num_classes": 0, **support.TINY}),
        ("bfloat16", "resnet_cifar20", {"features_only": True, **support.TINY}),
    ]:
        model = zoo.build(name, "tf", dtype="policy", **options)
        assert {output.dtype.name for output in call(model, noise(zoo.describe(model)))} == {dtype}


def test_a_closing_softmax_is_float32_where_no_head_is_marked():
    g = zoo.Builder(4)
    pooled = g.global_pool(g.conv("conv", g.input, 300, 1))
    scores = g.activation(g.dense("scores", pooled, 300), "softmax")
    graph = g.finish(g.dropout(scores, 0.1), g.apply(ops.Softmax(0, log=True), pooled))
    spec = zoo.ModelSpec(evolve(graph, heads=()), FeatureMaps())
    set_policy("mixed_bfloat16")
    shares, log_shares = call(build(BuiltSpec(spec, "NHWC"), lively_weights(spec.graph), dtype="policy"), noise(spec))
    assert np.sum(shares, 1) == pytest.approx(1, abs=1e-5)
    assert np.exp(log_shares).sum(1) == pytest.approx(1, abs=1e-5)


def test_a_detectors_maps_stay_float32_through_the_transposes_of_older_keras(monkeypatch):
    monkeypatch.setattr("zoo.tf.model.runs_channels_first", lambda: False)
    set_policy("mixed_bfloat16")
    model = zoo.build("yolov3_tiny", "tf", width=1, input_size=32, data_format="NCHW", dtype="policy")
    assert {output.dtype.name for output in outputs(model, noise(zoo.describe(model)))} == {"float32"}


def test_an_embeddings_length_does_not_overflow_in_mixed_float16():
    g = zoo.Builder(1, 4)
    unit = g.apply(ops.L2Normalize(), g.global_pool(g.input))
    spec = zoo.ModelSpec(g.finish(g.dense("fc", unit, 4, bias=False)), preprocessing=UNSCALED)
    set_policy("mixed_float16")
    model = build(BuiltSpec(spec, "NHWC"), {"fc.weight": np.eye(4, dtype=np.float32)}, dtype="policy")
    assert model(np.full((1, 1, 1, 4), 1000, np.float32)).numpy() == pytest.approx(0.5)


def our_ops():
    return every_op((8, 11), flatten=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "layout", "with_head"),
    [("mixed_bfloat16", "NHWC", False), ("mixed_float16", "NHWC", False), ("mixed_bfloat16", "NCHW", True)],
)
@pytest.mark.parametrize("make", [our_ops, *imported_ops.MODELS], ids=lambda make: make.__name__)
def test_each_op_is_near_numpy_and_has_gradients(make, with_head, name, layout):
    """Also without the float32 head, into which many of these ops fall."""
    spec, weights = make()
    graph = spec.graph
    set_policy(name)
    model = build(BuiltSpec(spec, layout), weights, dtype="policy" if with_head else name)
    batch = batch_of(spec.input_size) / 2  # so that its exponential fits float16
    compute_dtype = keras.config.dtype_policy().compute_dtype
    batch = np.float32(tf.cast(batch, compute_dtype))  # so that an op which jumps sees the same numbers
    results = zip(graph.outputs, outputs(model, batch), reference.run(graph, weights, batch), strict=True)
    for output, actual, expected in results:
        if not any(jumps(graph[node].op) for node in graph.ancestors([output]) - {"input"}):
            scale = max(np.abs(expected).max(), np.abs(batch).max())
            assert np.abs(np.float32(actual) - expected).max() < 8 * ROUNDING[compute_dtype] * scale, output
    with tf.GradientTape() as tape:
        results = tf.nest.flatten(model(relayout(batch, "NCHW", layout), training=True))
        loss = sum(tf.reduce_mean(tf.cast(result, tf.float32)) for result in results)
    gradients = tape.gradient(loss, model.trainable_variables, unconnected_gradients="zero")
    assert all(gradient.dtype == "float32" and np.isfinite(gradient).all() for gradient in gradients)


def test_the_default_stays_float32_with_a_note_for_those_who_did_not_choose_it(caplog):
    model = tiny("tf")
    assert not caplog.records
    set_policy("mixed_float16")
    tiny("tf", dtype="float32")
    tiny("paddle")
    assert not caplog.records
    for make in (lambda: tiny("tf"), lambda: zoo.load(model, "tf")):
        caplog.clear()
        assert {layer.dtype_policy.name for layer in make().layers[1:]} == {"float32"}
        (note,) = caplog.messages
        assert "mixed_float16" in note and 'dtype="policy"' in note


def test_emulated_bfloat16_is_followed_with_a_note(monkeypatch, caplog):
    monkeypatch.setattr("zoo.tf.runtime.has_bfloat16", lambda: False)
    set_policy("mixed_bfloat16")
    assert tiny("tf", dtype="policy").get_layer("conv1").compute_dtype == "bfloat16"
    assert "slower than float32" in caplog.text


def test_an_emulated_policy_gets_a_plain_note(monkeypatch, caplog):
    monkeypatch.setattr("zoo.tf.runtime.has_bfloat16", lambda: False)
    set_policy("mixed_bfloat16")
    tiny("tf", dtype="policy")
    assert "this device only emulates bfloat16, so mixed_bfloat16 is slower than float32." in caplog.messages


def test_paddle_has_no_policy_to_follow():
    with pytest.raises(zoo.ZooError, match="no global policy"):
        tiny("paddle", dtype="policy")


def test_the_example_learns_under_mixed_bfloat16(colours, tmp_path, monkeypatch):
    (tmp_path / "small.yaml").write_text("family: resnet_cifar\ndepth: 8\nwidth: 4\ninput_size: 8\n")
    options = ["--model", tmp_path / "small.yaml", "--epochs", 8, "--batch-size", 4, "--rate", 0.01]
    monkeypatch.setattr(sys, "argv", list(map(str, ["keras_fit.py", colours, tmp_path / "m.safetensors", *options])))
    names = runpy.run_path(str(ROOT / "examples/keras_fit.py"))
    assert names["model"].get_layer("conv1").compute_dtype == "bfloat16"
    assert names["history"]["val_accuracy"][-1] == 1
    predictor = zoo.Predictor(tmp_path / "m.safetensors", backend="tf")
    for colour in ("blue", "green", "red"):
        assert {result.predictions[0].label for result in predictor.predict(colours / colour)} == {colour}
