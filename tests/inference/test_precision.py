import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import zoo
from tests import support
from zoo.base.arrays import difference


def test_a_float16_file_is_half_the_size_and_runs(backend, cli, tmp_path, caplog):
    model = support.tiny(backend, width=32)
    full, half = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    zoo.save(model, full)
    assert cli("convert", full, half, "--dtype", "float16")[0] == 0
    assert 0.5 < half.stat().st_size / full.stat().st_size < 0.51
    batch = support.noise(zoo.describe(model))
    again = zoo.load(half, backend, dtype="float16", data_format="NHWC")
    (expected,), (actual,) = support.outputs(model, batch), support.outputs(again, batch)
    assert 1e-5 < difference(actual, expected) < 1e-2
    assert actual.dtype == {"tf": np.float16, "paddle": np.float32}[backend]
    assert ("the arithmetic is float32" in caplog.text) == (backend == "paddle")
    zoo.save(again, tmp_path / "c.safetensors", dtype="float16")
    assert (tmp_path / "c.safetensors").read_bytes() == half.read_bytes()


def test_a_tensor_that_would_overflow_stays_float32(tmp_path, caplog):
    model = support.tiny("paddle")
    zoo.load_weights(model, zoo.get_weights(model) | {"bn1.running_var": np.full(4, 1e6, np.float32)})
    zoo.save(model, tmp_path / "m.safetensors", dtype="float16")
    assert "stay float32, since they would overflow float16: bn1.running_var" in caplog.text
    assert zoo.get_weights(zoo.load(tmp_path / "m.safetensors", "tf"))["bn1.running_var"][0] == 1e6
    with pytest.raises(zoo.ZooError, match="too large for float16"):
        zoo.load(tmp_path / "m.safetensors", "tf", dtype="float16")


def test_what_cannot_be_computed_is_refused_with_the_alternatives(backend, monkeypatch):
    model = support.tiny(backend)
    monkeypatch.setattr("zoo.base.process.cpu_traits", set)
    assert zoo.Predictor(model, precision="auto").precision == "float32"
    for options, message in [
        ({"precision": "bfloat16"}, "cannot compute in bfloat16. Choose float32 or float16"),
        ({"precision": "int8", "engine": "native"}, "give --engine openvino"),
        ({"precision": "int8", "engine": "openvino"}, "Give --calibrate"),
        ({"precision": "bf16"}, "unknown precision"),
        ({"engine": "openvno"}, "Did you mean 'openvino'"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            zoo.Predictor(model, **options)
    with pytest.raises(zoo.ZooError, match="cannot build a model in bfloat16"):
        zoo.build("resnet18", backend, dtype="bfloat16")


def test_openvino_gives_timms_logits_to_threads_without_a_framework(data):
    expected = np.load(data / "timm_logits/resnet18.a1_in1k.npz")
    predictor = zoo.Predictor("resnet18", engine="openvino")
    with ThreadPoolExecutor(3) as pool:
        logits = list(
            pool.map(lambda name: predictor.run(predictor.preprocess(data / "photos" / name))[0], expected.files)
        )
    support.assert_parity(logits, [expected[name].ravel() for name in expected.files])
    code = "import sys; sys.modules.update(tensorflow=None, paddle=None); from zoo.cli.main import main; main()"
    done = support.python(
        "-c", code, "predict", "resnet18", data / "photos/eagle.jpg", "--engine", "openvino", "--json"
    )
    assert json.loads(done.stdout)[0]["predictions"][0]["label"] == "kite"


def test_int8_keeps_a_trained_models_answers_on_photos_that_it_was_not_calibrated_on(data):
    calibration = sorted(data.glob("flowers/train/*/*"))[::20]
    photos = sorted(data.glob("flowers/val/*/*"))[::4] + sorted(data.glob("coco/val2017/*"))
    exact = zoo.Predictor("resnet_cifar32", engine="openvino")
    batch = exact.preprocess(photos)
    expected = exact.run(batch)  # (100, 10)
    actual = zoo.Predictor("resnet_cifar32", precision="int8", calibrate=calibration).run(batch)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    agreement = np.mean(actual.argmax(1) == expected.argmax(1))
    # These are about 0.07 and 0.93. Calibrating on flat colours gives 0.24 and 0.76, and not quantizing gives no error.
    assert 0.01 < error < 0.13
    assert agreement > 0.85


def test_eval_lists_precisions_side_by_side(colours, cli, tmp_path):
    fields = support.TINY | {"input_size": 8, "mode": "eager", "batch_size": 8, "epochs": 8, "validate_every": 8}
    run = zoo.train("resnet_cifar20", data=colours, out=tmp_path, backend="paddle", **fields)
    command = "eval", run.last, "--data", colours, "--backend", "paddle", "--precision", "float32,float16,int8"
    rows = json.loads(cli(*command, "--calibrate", colours, "--json")[1])
    assert [(row["precision"], row["engine"]) for row in rows] == [
        ("float32", "native"),
        ("float16", "native"),
        ("int8", "openvino"),
    ]
    assert all(row["agreement"] > 0.9 and row["images_per_second"] > 0 for row in rows)
    assert rows[0]["size_mb"] == 2 * rows[1]["size_mb"] > 2 * rows[2]["size_mb"]
    assert "Give --calibrate" in cli(*command)[2]


def test_the_float16_example(colours, tmp_path):
    for split in ("train", "val"):
        (tmp_path / split).symlink_to(colours)
    (tmp_path / "r.yaml").write_text(
        "{model: resnet_cifar20, depth: 8, width: 4, input_size: 8, batch_size: 8, mode: eager, warmup_steps: 0}"
    )
    done = support.python(
        "examples/float16.py", tmp_path, "--backend", "paddle", "--model", tmp_path / "r.yaml", "--repeats", 2
    )
    assert done.stdout.count("float16") == 3
    assert "float16 loses 0.00 points" in done.stdout


def test_int8_takes_its_engine_and_calibrates_past_an_unreadable_picture(colours, tmp_path, caplog):
    (tmp_path / "bad.jpg").write_text("not a picture")
    predictor = zoo.Predictor(support.tiny("paddle"), precision="int8", calibrate=[tmp_path, colours / "red/0.png"])
    assert predictor.precision == "int8"
    assert "left out of the calibration" in caplog.text
