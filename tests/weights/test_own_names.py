import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.graph.imported_ops import CHANNELS, Draft, pointwise
from tests.support import assert_same_weights
from zoo.backends import lookup as backends
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import BuiltSpec
from zoo.graph.values import ONES


def awkward(shared_only=False):
    """Its tensors are square, so a wrong layout has the right shape; and its layers are named like roles."""
    add = Draft()
    x = add(pointwise(), name="conv", hidden=True)
    x = add(pointwise(), x, name="again", shares="conv", hidden=True)
    if shared_only:
        add(ops.GlobalPool(), x)
        return add.finish()
    x = add(ops.Conv(filters=CHANNELS, kernel=(1, 1), stride=(1, 2), bias=True), x, shares="conv", hidden=True)
    x = add(ops.Conv(filters=CHANNELS, kernel=(3, 3), groups=CHANNELS), x, name="dw", hidden=True)
    x = add(ops.ConvTranspose(filters=CHANNELS, kernel=(2, 2), bias=True), x, name="up", hidden=True)
    for name, op in {"training": ops.BatchNorm(), "groups": ops.GroupNorm(2), "a.b": ops.Scale(ONES)}.items():
        x = add(op, x, name=name, hidden=True)
    x = add(ops.PReLU(), x, shares="cut", hidden=True)
    add(ops.Dense(CHANNELS), add(ops.GlobalPool(), x, hidden=True), name="fc")
    for index, shape in enumerate([(4,), (4, 4), (2, 2, 2), (2, 2, 2, 2)]):
        add(ops.Table(ONES, shape, learnt=index < 2), name=f"table{index}.bias")
    return add.finish()


def build(backend, spec, weights):
    return backends.load(backend).build(BuiltSpec(spec, "NHWC"), weights)


def loaded_from(source, spec):
    model = build("paddle", spec, lively_weights(spec.graph, seed=1))
    zoo.load_weights(model, source)
    return backends.load("paddle").get_weights(model, spec.graph)


@pytest.mark.parametrize("name", ["m.safetensors", "m.npz", "m.pdparams"])
def test_the_weights_of_an_imported_model_come_back_from_our_files(name, tmp_path):
    spec, weights = awkward()
    zoo.convert(build("paddle", spec, weights), tmp_path / name)
    assert_same_weights(loaded_from(tmp_path / name, spec), weights)


def test_they_come_back_from_the_files_of_each_framework(tmp_path):
    import paddle

    spec, weights = awkward()
    paddle.save(build("paddle", spec, weights).state_dict(), str(tmp_path / "m.pdparams"))
    model = build("tf", spec, weights)
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    for name in ("m.pdparams", "m.keras", "m.weights.h5"):
        assert_same_weights(loaded_from(tmp_path / name, spec), weights)
    assert zoo.describe(zoo.load(tmp_path / "m.keras", backend="paddle")) == spec


def test_copies_of_a_shared_kernel_must_agree():
    spec, weights = awkward(shared_only=True)
    with pytest.raises(zoo.ZooError, match=r"different numbers for the layers that share conv\.bias"):
        loaded_from(weights | {"again.bias": np.ones(CHANNELS, np.float32)}, spec)


def test_a_transposed_conv_of_unknown_layout_is_refused(tmp_path):
    add = Draft()
    add(ops.ConvTranspose(filters=CHANNELS, kernel=(2, 2)), name="up")
    spec, weights = add.finish()
    safetensors.numpy.save_file(weights, tmp_path / "torch.safetensors")
    with pytest.raises(zoo.ZooError, match="how it lays out up, a ConvTranspose"):
        loaded_from(tmp_path / "torch.safetensors", spec)


def test_a_darknet_file_refuses_shared_weights(tmp_path):
    with pytest.raises(zoo.ZooError, match="cannot hold again, which shares its weights"):
        zoo.convert(build("paddle", *awkward(shared_only=True)), tmp_path / "m.weights")
