import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import zoo
from tests import support
from tests.support import assert_parity

TARGETS = {"savedmodel": "m", "keras": "m.keras", "litert": "m.tflite", "paddle": "m", "onnx": "m.onnx"}
# Each runs the export at `path` on `x` with its framework's own calls.
USES = {
    "savedmodel": "import tensorflow as tf; m = tf.saved_model.load(path); y = m.serve(x)['output']",
    "keras": "import keras; y = keras.models.load_model(path)(x)",
    "litert": "import tensorflow as tf; y = tf.lite.Interpreter(path).get_signature_runner()(input=x)['output']",
    "paddle": "import paddle; y = paddle.jit.load(path + '/model')(paddle.to_tensor(x))",
    "onnx": "import onnxruntime; y = onnxruntime.InferenceSession(path).run(None, {'input': x})[0]",
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.safetensors"
    zoo.convert(support.tiny("paddle", num_classes=3), path, labels=["a", "b", "ç"])
    return path


def test_every_format_runs_without_zoo(saved, cli, tmp_path):
    batch, script = support.noise(zoo.describe(saved), 5), ["import sys, numpy as np; sys.modules['zoo'] = None"]
    for name, target in TARGETS.items():
        code, out, _ = cli("export", saved, tmp_path / name / target, "--format", name, "--json")
        with open(json.loads(out)["notes"]) as file:
            notes = json.load(file)
        assert (code, notes["labels"], notes["preprocessing"]["mean"][0]) == (0, ["a", "b", "ç"], 0.485)
        np.save(tmp_path / f"{name}.npy", batch if notes["data_format"] == "NCHW" else batch.transpose(0, 2, 3, 1))
        place = repr(str(tmp_path / f"{name}.npy"))
        script += [
            f"path, x = {str(tmp_path / name / target)!r}, np.load({place})",
            USES[name],
            f"np.save({place}, np.array(y))",
        ]
    support.python("-c", "\n".join(script))
    for name in TARGETS:
        assert_parity(np.load(tmp_path / f"{name}.npy"), support.outputs(zoo.load(saved, "paddle"), batch)[0])


@pytest.mark.parametrize("name", TARGETS)
def test_a_detector_can_decode(name, tmp_path):
    model = support.lively("yolov3_tiny", "paddle", width=2, num_classes=2, input_size=(64, 96))
    done = zoo.export(model, tmp_path / TARGETS[name], name, decode=True)
    with open(done.notes) as file:
        assert json.load(file)["outputs"] == {"boxes": [None, 90, 4], "scores": [None, 90, 2]}
    if name == "onnx":
        import onnxruntime

        batch = support.noise(zoo.describe(model), 1)
        expected = support.decode_boxes(zoo.describe(model), support.outputs(model, batch))
        assert_parity(
            [each[0] for each in onnxruntime.InferenceSession(done.target).run(None, {"input": batch})], list(expected)
        )


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("onnx", "float16"),
        ("onnx", "bfloat16"),
        ("litert", "float16"),
        ("keras", "float16"),
        ("savedmodel", "bfloat16"),
    ],
)
def test_16_bits(saved, name, precision, tmp_path):
    assert 1e-5 < zoo.export(saved, tmp_path / TARGETS[name], name, precision=precision).difference < 0.05


def test_a_wrong_export_leaves_the_target_alone(saved, cli, tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_text("older")
    monkeypatch.setitem(
        zoo.backends.lookup.import_optional("zoo.onnx.ops.elementwise", "", "")._ACTIVATIONS, "relu", "Elu"
    )
    code, _, err = cli("export", saved, tmp_path / "m.onnx")
    assert (code, "differs from the model" in err) == (1, True)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("m.onnx", "older")]


def test_a_folder_is_replaced_only_if_it_is_an_export(saved, tmp_path):
    for _ in range(2):
        zoo.export(saved, tmp_path / "m", "paddle")
    (tmp_path / "m/mine.txt").touch()
    with pytest.raises(zoo.ZooError, match="holds other files"):
        zoo.export(saved, tmp_path / "m", "paddle")
    assert [each.name for each in tmp_path.iterdir()] == ["m"]


def test_no_file_of_the_users_is_replaced(saved, tmp_path):
    zoo.convert(saved, tmp_path / "m.keras")
    (tmp_path / "m.onnx.json").write_text("{}")
    zoo.export(saved, tmp_path / "m", "savedmodel")
    (tmp_path / "m/variables/mine.txt").touch()
    for target, kind, message in (
        ("m.keras", None, "model itself"),
        ("m.onnx", None, "not from an export"),
        ("m", "savedmodel", "other files"),
    ):
        with pytest.raises(zoo.ZooError, match=message):
            zoo.export(tmp_path / "m.keras", tmp_path / target, kind)


def test_onnx_needs_no_framework(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.backends.lookup.installed", list)
    assert zoo.export(saved, tmp_path / "m.onnx").compared_with == "onnx"


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("m", {}, "Give --format"),
        ("m", {"format": "onxx"}, "Did you mean 'onnx'"),
        ("m.bin", {"format": "keras"}, r"ends in \.keras"),
        ("m.onnx", {"decode": True}, "decode does nothing"),
        ("m", {"format": "paddle", "precision": "float16"}, "cannot compute in float16"),
    ],
)
def test_a_mistake_is_named(saved, target, options, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.export(saved, tmp_path / target, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["paddle", "savedmodel"])
def test_a_full_disk_is_named_and_the_older_export_stays(kind, tmp_path):
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.call([*mount, 'mount -t tmpfs none "$0"', tmp_path]):
        pytest.skip("a small file system cannot be mounted here")
    script = """
import pathlib, sys, zoo
target = pathlib.Path(sys.argv[1], "out")
zoo.export(zoo.build("resnet_cifar20", "paddle", depth=8, width=1), target, sys.argv[2])
before = {file: file.read_bytes() for file in target.rglob("*") if file.is_file()}
try:
    zoo.export(zoo.build("resnet_cifar20", "paddle", depth=8, width=128), target, sys.argv[2])
except zoo.ZooError as error:
    print(error)
assert before == {file: file.read_bytes() for file in target.parent.rglob("*") if file.is_file()}
"""
    line = 'mount -t tmpfs -o size=1m none "$0" && "$1" -c "$2" "$0" "$3"'
    done = subprocess.run([*mount, line, tmp_path, sys.executable, script, kind], capture_output=True, text=True)
    assert (done.returncode, f"no space left in {tmp_path}" in done.stdout) == (0, True), done.stderr[-2000:]
