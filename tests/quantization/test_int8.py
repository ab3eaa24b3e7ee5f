"""int8 as a user meets it: calibrated, stored, opened again and exported."""

import json
import logging

import numpy as np
import onnx
import onnxruntime
import pytest
from attrs import evolve
from PIL import Image
from safetensors.numpy import load_file

import zoo
from tests import support
from tests.exporting.test_round_trip import lively
from tests.models.test_registry_wide import SMALL
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import UNSCALED
from zoo.loading.reference import Loaded
from zoo.quantization import sensitivity

STORED = support.ROOT / "tests/stored/2/int8"


def draw(count, seed=0, size=(40, 40)):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 5, 5, 3), np.uint8)
    return [np.array(Image.fromarray(each).resize(size, Image.Resampling.BICUBIC)) for each in coarse]


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def run(model, pictures, **options):
    predictor = zoo.Predictor(model, data_format="NHWC", **options)
    return predictor.run(predictor.preprocess(pictures))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("float") / "m.safetensors"
    zoo.save(lively("resnet_cifar20", num_classes=3, depth=8, width=16, input_size=16), path)
    return path


@pytest.fixture(scope="module")
def stored(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "m.safetensors"
    zoo.convert(model, path, dtype="int8", calibrate=draw(20))
    return path


def test_a_file_is_calibrated_once_and_gives_what_calibrating_gives(model, stored):
    pictures = draw(8, seed=1)
    assert zoo.Predictor(stored).precision == "int8"
    actual = run(stored, pictures)
    assert np.array_equal(actual, run(model, pictures, precision="int8", calibrate=draw(20)))
    assert 1e-4 < error(actual, run(model, pictures, engine="openvino")) < 0.03
    codes = sum(array.size for array in load_file(stored).values() if array.dtype == np.int8)
    assert codes > 0.9 * zoo.describe(model).num_params
    assert stored.stat().st_size < 0.4 * model.stat().st_size


def test_it_opens_as_the_same_layers_in_float32_with_a_note(model, stored, colours, tmp_path, caplog):
    opened = zoo.load(stored, "paddle")
    assert "holds int8. Here it opens as float32 weights" in caplog.text
    assert zoo.describe(opened) == zoo.describe(model)
    expected = load_file(model)
    for name, array in zoo.get_weights(opened).items():
        assert error(array, expected[name]) <= (0.03 if array.ndim > 1 else 0), name
    caplog.clear()
    zoo.train(stored, data=colours, out=tmp_path, backend="paddle", max_steps=1, mode="eager", batch_size=4)
    assert caplog.text.count("holds int8") == 1


def test_the_commands_print_the_agreement_and_take_the_files_precision(model, colours, cli, tmp_path):
    target = tmp_path / "m.safetensors"
    code, out, err = cli("convert", model, target, "--dtype", "int8", "--calibrate", colours, "--json")
    assert (code, json.loads(out)["agreement"], "100.0% of 10 held-out images" in err) == (0, 1, True), err
    assert json.loads(cli("show", target, "--json")[1])["int8"]["float_layers"] == json.loads(out)["float_layers"]
    zoo.convert(target, target, labels=["blue", "green", "red"])
    (row,) = json.loads(cli("eval", target, "--data", colours, "--json")[1])
    assert (row["precision"], row["engine"], row["agreement"]) == ("int8", "openvino", 1)
    (row,) = json.loads(cli("bench", target, "--num-batches", 1, "--json")[1])
    assert (row["precision"], row["backend"]) == ("int8", "openvino")
    code, _, err = cli("predict", target, colours / "red/0.png", "--precision", "float32", "--engine", "openvino")
    assert (code, "opens as float32" in err) == (0, True)


def test_int8_serves_another_size_but_not_another_scaling(stored, caplog):
    assert zoo.Predictor(stored, input_size=24).precision == "int8"
    with pytest.raises(zoo.ZooError, match="must be calibrated"):
        zoo.Predictor(stored, precision="int8", preprocessing={"std": [0.1]})
    assert "another scaling" in caplog.text


def with_hidden_detail():
    """What `fragile` gives is a large offset plus the signal, which `reader` takes away again."""
    g = zoo.Builder(8)
    x = g.conv("reader", g.conv("fragile", g.relu(g.conv("first", g.input, 8, 3)), 8, 1, bias=True), 8, 1, bias=True)
    for name in ("sturdy", "sturdier"):
        x = g.relu(g.conv(name, g.apply(zoo.graph.ops.Activation("tanh"), x), 8, 3))
    graph = g.finish(g.dense("fc", g.flatten(x), 4))
    weights = lively_weights(graph)
    weights["fragile.bias"] = np.full(8, 5000, np.float32)
    weights["reader.bias"] = -5000 * weights["reader.weight"].sum((1, 2, 3))
    return Loaded(zoo.ModelSpec(graph, preprocessing=evolve(UNSCALED, scale=1 / 255)), weights)


def test_sensitive_layers_stay_in_float32_and_a_low_agreement_is_a_warning(tmp_path, caplog, monkeypatch):
    zoo.save(with_hidden_detail(), tmp_path / "a.safetensors")

    def convert():
        caplog.clear()
        done = zoo.convert(tmp_path / "a.safetensors", tmp_path / "b.safetensors", dtype="int8", calibrate=draw(20))
        return set(done.float_layers), [each for each in caplog.records if each.levelno >= logging.WARNING]

    floats, warnings = convert()
    assert ("reader" in floats, "sturdier" in floats, warnings) == (True, False, [])
    monkeypatch.setattr(sensitivity, "PRICE", 1e6)
    floats, (warning,) = convert()
    assert (floats, "That is low" in warning.getMessage()) == ({"fc"}, True)


def test_one_picture_leaves_the_agreement_unknown(model, tmp_path, caplog):
    assert zoo.convert(model, tmp_path / "m.safetensors", dtype="int8", calibrate=draw(1)).agreement is None
    assert "agreement of int8 with float32 is unknown" in caplog.text


def test_the_onnx_file_computes_in_int8_and_is_not_imported(model, stored, tmp_path):
    pictures = draw(8, seed=1)
    done = zoo.export(stored, tmp_path / "m.onnx", precision="int8", data_format="NHWC")
    assert (done.precision, done.agreement) == ("int8", 1)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    batch = zoo.Predictor(stored).preprocess(pictures)
    (actual,) = onnxruntime.InferenceSession(done.target, options).run(None, {"input": batch})
    assert 1e-4 < error(actual, run(model, pictures, engine="openvino")) < 0.03
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node].count("QLinearConv") >= 7
    with pytest.raises(zoo.ZooError, match=r"exported in int8.*--engine exported"):
        zoo.load(done.target, "paddle")


def test_the_litert_file_holds_our_codes(model, stored, tmp_path):
    import tensorflow as tf

    pictures = draw(8, seed=1)
    done = zoo.export(stored, tmp_path / "m.tflite", precision="int8", raw_pixels=True)
    actual = run(done.target, pictures, engine="exported")
    assert 1e-4 < error(actual, run(model, pictures, engine="openvino")) < 0.03
    interpreter = tf.lite.Interpreter(done.target)
    details = [each for each in interpreter.get_tensor_details() if each["dtype"] == np.int8]
    held = [
        interpreter.get_tensor(each["index"]) for each in details if len(each["quantization_parameters"]["scales"]) > 1
    ]
    kernels = [array.transpose(0, 2, 3, 1) for array in load_file(stored).values() if array.dtype == np.int8]
    assert len(kernels) == len(held) >= 8
    assert all(any(np.array_equal(ours, theirs) for theirs in held) for ours in kernels)


def test_a_wrong_int8_export_is_not_written(stored, tmp_path, monkeypatch):
    from zoo.onnx import model as lowering

    right = lowering.lower_int8
    monkeypatch.setattr(lowering, "lower_int8", lambda *given: right(*given[:-1], given[-1] * 1.1))
    with pytest.raises(zoo.ZooError, match="differs from the model"):
        zoo.export(stored, tmp_path / "m.onnx", precision="int8")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", support.with_exhaustive(SMALL, ["densenet121"]))
def test_every_family_in_each_runtime(name, tmp_path):
    model, path = lively(name, **SMALL[name]), tmp_path / "m.safetensors"
    zoo.save(evolve(model, spec=evolve(model.spec, preprocessing=zoo.Preprocessing("stretch"))), path)
    pictures = draw(2, seed=1)
    expected = run(path, pictures, engine="openvino")
    zoo.convert(path, path, dtype="int8", calibrate=draw(12))
    results = [run(path, pictures), run(path, pictures, engine="openvino", precision="float32")]
    for target in ("m.onnx", "m.tflite"):
        zoo.export(path, tmp_path / target, precision="int8")
        results.append(run(tmp_path / target, pictures, engine="exported"))
    for actual in results:
        for pair in zip(actual, expected, strict=True):
            assert error(*pair) < 0.1


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda model, folder: zoo.convert(model, folder / "m.safetensors", dtype="int8"), "Give --calibrate"),
        (lambda model, folder: zoo.convert(model, folder / "m.safetensors", calibrate=draw(1)), "only int8 is"),
        (lambda model, folder: zoo.convert(model, folder / "m.npz", dtype="int8"), "only a .safetensors"),
        (lambda model, folder: zoo.save(model, folder / "m.safetensors", dtype="int8"), "Use zoo.convert"),
        (lambda model, folder: zoo.export(model, folder / "m.onnx", precision="int8"), "Give --calibrate"),
        (lambda model, folder: zoo.export(model, folder / "m.onnx", calibrate=draw(1)), "only int8 is"),
        (lambda model, folder: zoo.export(model, folder / "m", "paddle", precision="int8"), "onnx or litert"),
    ],
)
def test_a_mistake_is_named(model, job, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        job(model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_stored_file_computes_what_it_did():
    arrays = np.load(STORED / "expected.npz")
    assert error(zoo.Predictor(STORED / "model.safetensors").run(arrays["batch"]), arrays["int8"]) < 2e-3
    as_floats = zoo.Predictor(STORED / "model.safetensors", engine="openvino", precision="float32")
    support.assert_parity(as_floats.run(arrays["batch"]), arrays["float32"])
