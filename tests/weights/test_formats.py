"""Each format against files that others wrote, and against damage."""

import gzip
import io
import os
import pickle
import shutil
import struct
import tarfile
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.oracle import noise
from tests.support import ROOT, TINY, assert_same_weights, open_file, python, tiny
from zoo.graph.adapt import feature_maps
from zoo.graph.initializers import lively_weights
from zoo.loading.sources import averaged

WRITABLE = [".safetensors", ".keras", ".pdparams", ".tar", ".tar.gz", ".weights", ".npz"]
MODELS = {
    "resnet_cifar20": TINY,
    "resnet50": {"stages": [2, 2], "width": 4, "stride_on": "3x3"},
    "alexnet": {"widths": [4, 5, 6, 6, 6], "hidden": 8, "input_size": 99, "num_classes": 8},
    "yolov3_tiny": {"width": 2, "num_classes": 2},
}


@pytest.mark.parametrize("extension", WRITABLE)
@pytest.mark.parametrize("name", MODELS)
def test_each_format_round_trips_bit_for_bit(name, extension, tmp_path):
    weights = lively_weights(zoo.describe(name, **MODELS[name]).graph)
    zoo.convert(weights, tmp_path / f"a{extension}", name, **MODELS[name])
    disguised = (tmp_path / f"a{extension}").rename(tmp_path / "told by content.bin")
    zoo.convert(disguised, tmp_path / "b.safetensors", name, **MODELS[name])
    assert_same_weights(open_file(tmp_path / "b.safetensors").tensors, weights)


@pytest.mark.parametrize("name", ["sample_zip.pth", "sample_legacy.pth"])
def test_files_of_torch_save(name):
    checkpoint, base = open_file(ROOT / "tests/oracle" / name), noise.uniform("sample", (4, 6), -1, 1)
    expected = {"plain": base, "turned": base.T, "part": base[1:3, ::2], "half": base.astype(np.float16)}
    expected |= {"brain": base.astype(ml_dtypes.bfloat16), "parameter": base + 1, "count": np.int64(7)}
    assert_same_weights(checkpoint.tensors, expected)
    assert set(checkpoint.left_out) == {"epoch", "args", "best", "scheduler", "optimizer", "state_dict_ema"}
    np.testing.assert_array_equal(averaged(checkpoint).tensors["plain"], base * 2)


@pytest.mark.parametrize("name", ["a.safetensors", "a.weights.h5", "a.pth"])
def test_bfloat16_opens_where_nothing_has_taught_it_to_numpy(name, tmp_path):
    if name == "a.safetensors":
        zoo.save(tiny("paddle"), tmp_path / name, dtype="bfloat16")
    elif name == "a.pth":
        shutil.copy(ROOT / "tests/oracle/sample_zip.pth", tmp_path / name)
    else:
        import keras

        keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, dtype="bfloat16")]).save_weights(tmp_path / name)
    code = """import sys, zoo.cli.main, zoo.loading.formats, pathlib
assert "ml_dtypes" not in sys.modules  # which would cost every command a second
print(*(array.dtype for array in zoo.loading.formats.read_file(pathlib.Path(sys.argv[1])).tensors.values()))"""
    assert "bfloat16" in python("-c", code, tmp_path / name).stdout


@pytest.mark.parametrize("protocol", [2, 4])
def test_paddle_reads_ours_and_we_read_paddles(protocol, tmp_path):
    import paddle

    model, fresh = tiny("paddle"), zoo.build("resnet_cifar20", "paddle", **TINY)
    zoo.convert(model, tmp_path / "ours.pdparams")
    assert fresh.set_state_dict(paddle.load(str(tmp_path / "ours.pdparams"))) == ([], [])
    assert_same_weights(zoo.get_weights(fresh), zoo.get_weights(model))
    for content in (model.state_dict(), {"model": model.state_dict(), "epoch": 1}):
        paddle.save(content, str(tmp_path / "theirs.pdparams"), protocol)
        loaded = zoo.build("resnet_cifar20", "paddle", weights=tmp_path / "theirs.pdparams", **TINY)
        assert_same_weights(zoo.get_weights(loaded), zoo.get_weights(model))


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickled_list_in_keras_order(protocol, tmp_path):
    model = tiny("tf")
    (tmp_path / "list.pkl").write_bytes(pickle.dumps(model.get_weights(), protocol))
    loaded = zoo.build("resnet_cifar20", "paddle", weights=tmp_path / "list.pkl", **TINY)
    assert_same_weights(zoo.get_weights(loaded), zoo.get_weights(model))


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_a_real_v2_tar_is_rewritten_with_the_same_tensors(data, tmp_path):
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    proto = descriptor_pb2.FileDescriptorProto(name="parameter.proto")
    fields = proto.message_type.add(name="ParameterConfig").field
    for name, number, kind, label in [("name", 1, 9, 2), ("size", 2, 4, 2), ("dims", 9, 4, 3)]:
        fields.add(name=name, number=number, type=kind, label=label)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(proto)
    config = message_factory.GetMessageClass(pool.FindMessageTypeByName("ParameterConfig"))

    def essence(name, content):
        parsed = config.FromString(content) if name.endswith(".protobuf") else None
        return content if parsed is None else (parsed.name, parsed.size, list(parsed.dims))

    zoo.convert(data / "checkpoints/params_pass_0.tar", tmp_path / "again.tar")
    theirs, ours = members(data / "checkpoints/params_pass_0.tar"), members(tmp_path / "again.tar")
    assert len(theirs) == 12
    assert {name: essence(name, ours[name]) for name in ours} == {name: essence(name, theirs[name]) for name in theirs}


def test_v2_names_and_layouts(tmp_path):
    weights = zoo.get_weights(model := tiny("paddle"))
    zoo.convert(model, tmp_path / "a.tar")
    written = members(tmp_path / "a.tar")
    for name, array in {
        "___conv_0__.w0": weights["conv1.weight"],
        "___batch_norm_0__.w0": weights["bn1.weight"],
        "___batch_norm_0__.w1": weights["bn1.running_mean"],
        "___batch_norm_0__.w2": weights["bn1.running_var"],
        "___batch_norm_0__.wbias": weights["bn1.bias"],
        "___fc_layer_0__.w0": weights["fc.weight"].T,
    }.items():
        assert written[name] == struct.pack("<IIQ", 0, 4, array.size) + array.tobytes()


class TestDarknet:
    @pytest.fixture
    def weights(self):
        return lively_weights(zoo.describe("yolov3_tiny", width=2).graph)

    def test_the_short_header(self, weights, tmp_path):
        zoo.convert(weights, tmp_path / "a.weights", "yolov3_tiny", width=2)
        (tmp_path / "b.weights").write_bytes(
            struct.pack("<4i", 0, 1, 0, 5) + (tmp_path / "a.weights").read_bytes()[20:]
        )
        model = zoo.build("yolov3_tiny", "paddle", weights=tmp_path / "b.weights", width=2)
        assert_same_weights(zoo.get_weights(model), weights)

    def test_a_backbone_alone_is_reported(self, weights, tmp_path, caplog):
        trunk = {name: weights[name] for name in feature_maps(zoo.describe("yolov3_tiny", width=2)).graph.params}
        zoo.convert(trunk, tmp_path / "a.weights", "yolov3_tiny", width=2, features_only=True)
        model = zoo.build("yolov3_tiny", "paddle", weights=tmp_path / "a.weights", width=2)
        assert_same_weights({name: zoo.get_weights(model)[name] for name in trunk}, trunk)
        assert "only the backbone" in caplog.text
        with pytest.raises(zoo.ZooError, match="missing: levels"):
            zoo.load_weights(model, tmp_path / "a.weights")

    def test_the_class_count_is_told_from_the_size(self, weights, tmp_path):
        zoo.convert(weights, tmp_path / "a.weights", "yolov3_tiny", width=2, num_classes=20)
        with pytest.raises(zoo.ZooError, match="Pass num_classes=20"):
            zoo.build("yolov3_tiny", "paddle", weights=tmp_path / "a.weights", width=2)
        zoo.convert(tmp_path / "a.weights", tmp_path / "b.npz", "yolov3_tiny", width=2, num_classes=3)
        last = "levels.1.tip.conv.weight"
        np.testing.assert_array_equal(np.load(tmp_path / "b.npz")[last], weights[last])

    def test_a_file_that_is_too_long_for_a_model_of_one_score_is_refused(self, weights, tmp_path):
        g = zoo.Builder(8)
        spec = zoo.ModelSpec(g.finish(g.activation(g.dense("fc", g.global_pool(g.input), 1), "sigmoid")))
        zoo.register("one_score", lambda: spec)
        zoo.convert(weights, tmp_path / "a.weights", "yolov3_tiny", width=2)
        with pytest.raises(zoo.ZooError, match=r"numbers, not 4\. It is too long"):
            zoo.convert(tmp_path / "a.weights", tmp_path / "b.npz", "one_score")


class TestSafety:
    @pytest.mark.parametrize("call", [print, os.system, eval, np.load, np.fromfile])
    @pytest.mark.parametrize("wrapper", ["plain", "torch"])
    def test_a_pickle_that_names_a_function_is_refused_unrun(self, call, wrapper, tmp_path, capfd):
        class Payload:
            def __reduce__(self):
                return call, ("echo was run",)

        content, path = pickle.dumps({"w": Payload()}), tmp_path / "a.pdparams"
        path.write_bytes(content)
        if wrapper == "torch":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a/data.pkl", content)
        with pytest.raises(zoo.ZooError, match=f"names '.*{call.__name__}'.*Nothing was run"):
            open_file(path)
        assert capfd.readouterr().out == ""

    @pytest.mark.parametrize(
        "content",
        [
            b"\x80\x04\x8e" + struct.pack("<Q", 2**40),
            b"\x80\x05\x96" + struct.pack("<Q", 2**40),
            b"\x80\x04Nr\xff\xff\xff\x7f",
            b"\x80\x04})" + b"\x85" * 200_000 + b"Ns.",
            b"\x80\x04cnumpy\ndtype\n}b.",
            pickle.dumps([np.array([{}], object)]),
        ],
        ids=["bytes", "bytearray", "memo", "deep key", "state of a class", "objects"],
    )
    def test_hostile_pickles(self, content, tmp_path):
        (tmp_path / "a.pkl").write_bytes(content)
        with pytest.raises(zoo.ZooError, match="is damaged"):
            open_file(tmp_path / "a.pkl")

    def test_declared_sizes_are_checked_first(self, tmp_path):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)})
        with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
            archive.writestr("a.npy", header.getvalue())
        with h5py.File(tmp_path / "a.h5", "w") as h5:
            h5.create_dataset("layers/dense/vars/0", (2**20, 2**20), "f4", chunks=True, compression="gzip")
        member = tarfile.TarInfo("a.w0")
        member.size = 2**32
        (tmp_path / "a.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(10240)))
        for name, words in {"a.npz": "is damaged", "a.h5": "is damaged", "a.tar.gz": "limit of 256 MB"}.items():
            with pytest.raises(zoo.ZooError, match=words):
                open_file(tmp_path / name)

    def test_hdf5_may_not_reach_into_other_files(self, tmp_path):
        (tmp_path / "private").write_bytes(bytes(16))
        with h5py.File(tmp_path / "a.h5", "w") as h5:
            h5.create_dataset("layers/dense/vars/0", (2, 2), "f4", external=[(str(tmp_path / "private"), 0, 16)])
        with h5py.File(tmp_path / "b.h5", "w") as h5:
            h5["layers"] = h5py.ExternalLink(str(tmp_path / "a.h5"), "layers")
        for name in ("a.h5", "b.h5"):
            with pytest.raises(zoo.ZooError, match=r"does not hold|is a link"):
                open_file(tmp_path / name)


SAMPLES = [*(f"m{extension}" for extension in WRITABLE), "m.h5", "m.weights.h5", "m.pkl", "zip.pth", "legacy.pth"]
SAMPLES += ["tf.index", "tf.data-00000-of-00001"]
CHECKSUMMED = ["m.safetensors", "m.keras", "m.npz", "m.tar.gz", "tf.data-00000-of-00001"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    import tensorflow as tf

    folder, model = tmp_path_factory.mktemp("samples"), tiny("tf")
    for extension in WRITABLE:
        zoo.convert(model, folder / f"m{extension}")
    model.save(folder / "m.h5")
    model.save_weights(folder / "m.weights.h5")
    tf.train.Checkpoint(model=model).write(str(folder / "tf"))
    (folder / "m.pkl").write_bytes(pickle.dumps(model.get_weights(), 2))
    for kind in ("zip", "legacy"):
        shutil.copy(ROOT / f"tests/oracle/sample_{kind}.pth", folder / f"{kind}.pth")
    return folder, zoo.get_weights(model)


def read_as(path, content):
    """The weights that come of the file with this content."""
    original = path.read_bytes()
    path.write_bytes(content)
    try:
        if path.suffix == ".pth":
            return open_file(path).tensors
        zoo.convert(path, path.with_name("out.npz"), "resnet_cifar20", **TINY)
        return dict(np.load(path.with_name("out.npz")))
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize("name", SAMPLES)
class TestDamage:
    def test_the_whole_file_is_read(self, samples, name):
        path = samples[0] / name
        if path.suffix != ".pth":
            assert_same_weights(read_as(path, path.read_bytes()), samples[1])
        for extra in (b"\x01", bytes(4), b"left over" * 100):
            if not (name.endswith(".gz") and not any(extra)):  # gzip allows padding with zeros
                with pytest.raises(zoo.ZooError):
                    read_as(path, path.read_bytes() + extra)

    @settings(max_examples=25)
    @given(data=st.data())
    def test_a_cut_file_is_an_error(self, samples, name, data):
        content = (samples[0] / name).read_bytes()
        with pytest.raises(zoo.ZooError):
            read_as(samples[0] / name, content[: data.draw(st.integers(0, len(content) - 1))])

    @settings(max_examples=int(os.environ.get("ZOO_FUZZ_EXAMPLES", 40)))
    @given(seed=st.integers(0, 2**32))
    def test_a_corrupt_file_raises_nothing_but_zoo_error(self, samples, name, seed):
        rng, content = np.random.default_rng(seed), bytearray((samples[0] / name).read_bytes())
        reach = min(len(content), rng.choice([64, 2048, len(content)]))
        for place in rng.integers(0, reach, rng.integers(1, 6)) * rng.choice([1, 1, -1]):
            content[place] = rng.choice([0, 255, rng.integers(256)])
        try:
            weights = read_as(samples[0] / name, content)
        except zoo.ZooError:
            return
        if name in CHECKSUMMED:
            assert_same_weights(weights, samples[1])
