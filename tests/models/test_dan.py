"""DAN and its files, against NumPy in TensorFlow's conventions."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.io import savemat

import zoo
from tests.support import assert_parity, outputs

NAMES = [f"conv{stage}_{n}" for stage, depth in enumerate([2, 2, 3, 3, 3], 1) for n in range(1, depth + 1)]


def arrays(width, features):
    rng = np.random.default_rng(0)
    tensors = []
    inputs = 3
    for name in NAMES:
        filters = width * min(2 ** (int(name[4]) - 1), 8)
        tensors += [rng.normal(0, (2 / 9 / inputs) ** 0.5, (3, 3, inputs, filters)), rng.normal(0, 0.1, filters)]
        inputs = filters
    tensors += [rng.normal(0, 1, (features, 5)), rng.normal(0, 0.1, 5)]
    return [np.float32(tensor) for tensor in tensors]


def windows(x, size, stride, padding=0, fill=np.nan):
    padded = np.pad(x, [(padding, padding)] * 2 + [(0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]


def reference(x, weights, head):
    for name, kernel, bias in zip(NAMES, weights[::2], weights[1::2], strict=False):
        x = windows(x, 2, 2).max((3, 4)) if name.endswith("_1") and name != "conv1_1" else x
        x = np.maximum(np.einsum("hwcij,ijco->hwo", windows(x, 3, 1, 1, 0), kernel, optimize=True) + bias, 0)
    pool5 = windows(x, 2, 2).max((3, 4))
    seen = {"global": windows(pool5, 7, 7), "pool5": windows(pool5, 7, 1, 3), "relu5_3": windows(x, 2, 2)}[head]
    parts = [pool(seen, (3, 4)).ravel() for pool in (np.nanmax, np.nanmean)]
    descriptor = np.concatenate([part / np.linalg.norm(part) for part in parts])
    *_, kernel, bias = weights
    return 1 / (1 + np.exp(-descriptor @ kernel - bias))


@pytest.mark.parametrize("head", ["global", "pool5", "relu5_3"])
def test_each_head_equals_numpy(backend, head, tmp_path):
    weights = arrays(2, 32 if head == "global" else 32 * 49)
    (tmp_path / "param25.pkl").write_bytes(pickle.dumps(weights, 2))
    image = (
        np.random.default_rng(1).standard_normal((224, 224, 3), np.float32) * np.linspace(0, 9, 224, dtype="f")[:, None]
    )
    model = zoo.build("dan", backend, weights=tmp_path / "param25.pkl", width=2, head=head)
    assert_parity(outputs(model, image.transpose(2, 0, 1)[None])[0][0], reference(image, weights, head))


def test_the_head_of_a_full_size_file_must_be_named(cli, tmp_path):
    (tmp_path / "param25.pkl").write_bytes(pickle.dumps(arrays(64, 50176), 2))
    command = "convert", tmp_path / "param25.pkl", tmp_path / "dan.safetensors", "--model", "dan"
    code, _, err = cli(*command)
    assert (code, "head either pool5 or relu5_3" in err) == (2, True)
    assert cli(*command, "--set", "head=relu5_3")[0] == 0
    assert zoo.describe(tmp_path / "dan.safetensors").labels[:2] == ("extraversion", "neuroticism")
    with pytest.raises(zoo.ZooError, match="Pass head=relu5_3"):
        zoo.build("dan", "paddle", weights=tmp_path / "dan.safetensors")


@pytest.mark.parametrize("nested", [False, True])
def test_the_trunk_of_a_matconvnet_file(nested, tmp_path, caplog):
    weights = arrays(2, 1)
    layers = []
    weights[-2] = np.ones((7, 7, 16, 5), np.float32)
    for name, kernel, bias in zip([*NAMES, "fc6"], weights[::2], weights[1::2], strict=True):
        pair = np.empty(2, object)
        pair[:] = kernel, bias[:, None]
        layers += [{"name": name, "type": "conv", "weights": pair}, {"name": "relu", "type": "relu"}]
    net = {
        "layers": np.array(layers, object),
        "meta": {"normalization": {"averageImage": np.array([[[129.0, 104, 93]]])}},
    }
    savemat(tmp_path / "vgg-face.mat", {"net": net} if nested else net, do_compression=nested)
    model = zoo.build("dan", "paddle", weights=tmp_path / "vgg-face.mat", width=2)
    for loaded, stored in zip(list(zoo.get_weights(model).values())[:26], weights, strict=False):
        assert np.array_equal(loaded, stored.transpose(3, 2, 0, 1) if stored.ndim == 4 else stored)
    assert zoo.describe(model).preprocessing.mean == (129, 104, 93)
    assert "from fc on, need training" in caplog.text


def test_a_file_that_crashes_scipy_is_only_damaged(tmp_path):
    savemat(file := tmp_path / "m.mat", {"layers": np.zeros(3)})
    data = bytearray(file.read_bytes())
    data[-32] = 200  # the type of its numbers, which SciPy looks up unchecked
    file.write_bytes(data)
    with pytest.raises(zoo.ZooError, match=r"m\.mat is damaged"):
        zoo.convert(file, tmp_path / "m.safetensors", "dan")
