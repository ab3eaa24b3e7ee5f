"""Checkpoints with Python objects in them; see tests/oracle/make_pickled_objects.py."""

import os
import pickle
from argparse import Namespace
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from tests.support import ROOT, assert_same_weights, open_file

OBJECTS = ROOT / "tests/oracle/objects"
WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)


def expected_weights():
    return dict(np.load(OBJECTS / "expected.npz"))


def pickled(content, folder, protocol=4):
    (folder / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    return folder / "a.pkl"


def module(parameters=(), children=()):
    """It pickles as a torch.nn.Module does."""
    return SimpleNamespace(_parameters=OrderedDict(parameters), _buffers={}, _modules=dict(children))


def test_a_lightning_checkpoint_lists_its_tensors_and_loads(cli):
    path = ROOT / "tests/cases/lightning_hparams/model.ckpt"
    code, out, _ = cli("show", path)
    assert (code, "62 tensors, and 1 other" in out, "parsing.AttributeDict" in out) == (0, True, True)
    model = zoo.build("resnet18", "paddle", weights=path, width=2, stages=[1, 1, 1, 1], num_classes=5)
    np.testing.assert_array_equal(zoo.get_weights(model)["fc.weight"], open_file(path).tensors["model.fc.weight"])


def test_lightnings_own_file_gives_its_state_dict_and_says_what_is_left_out(caplog):
    checkpoint = open_file(OBJECTS / "lightning.ckpt")
    assert_same_weights(checkpoint.tensors, expected_weights())
    assert {"callbacks", "optimizer_states", "lr_schedulers", "hyper_parameters"} < set(checkpoint.left_out)
    assert "argparse.Namespace, omegaconf.dictconfig.DictConfig" in checkpoint.left_out["hyper_parameters"]
    assert "hyper_parameters (argparse.Namespace" in caplog.text


@pytest.mark.parametrize("name", ["module.pt", "module_in_dict.pt"])
def test_a_whole_module_gives_its_state_dict(name):
    tensors = open_file(OBJECTS / name).tensors
    assert_same_weights(tensors, expected_weights())
    assert list(tensors) == list(expected_weights())


def test_a_whole_module_in_the_legacy_format():
    expected = {role: expected_weights()[f"head.{role}"] for role in ("weight", "bias")}
    assert_same_weights(open_file(OBJECTS / "legacy_module.pt").tensors, expected)


@pytest.mark.parametrize("name", ["sparse.pt", "quantized.pt"])
def test_a_weight_that_cannot_be_read_is_never_left_out(name):
    with pytest.raises(zoo.ZooError, match="keeps weights in a form that we do not read, 'torch"):
        open_file(OBJECTS / name)


@pytest.mark.parametrize("protocol", range(6))
def test_a_call_beside_the_weights_is_named_and_not_run(protocol, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = {"state_dict": {"w": WEIGHT}, "hook": [Call()], "classes": np.array(["cat"]), "name": np.str_("a")}
    checkpoint = open_file(pickled(content, tmp_path, protocol))
    assert_same_weights(checkpoint.tensors, {"w": WEIGHT})
    assert (set(checkpoint.left_out), "mkdir" in checkpoint.left_out["hook"]) == ({"hook", "classes", "name"}, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        {"state_dict": {"w": WEIGHT}, "model": module({"w": WEIGHT + 1})},
        {"generator": {"w": WEIGHT}, "criterion": module({"w": WEIGHT + 1})},
        {"model": module({"w": WEIGHT}), "scores": {"top1": WEIGHT + 1}},
        {"w": WEIGHT, "args": Namespace(mean=WEIGHT + 1)},
    ],
)
def test_the_weights_are_told_from_other_holders_of_arrays(content, tmp_path):
    assert_same_weights(open_file(pickled(content, tmp_path)).tensors, {"w": WEIGHT})


def test_a_module_that_never_ends_is_refused(tmp_path):
    loop = module({"w": WEIGHT})
    loop._modules["again"] = loop
    tree = module()
    for _ in range(40):
        tree = module(children={"a": tree, "b": tree})
    for content in (loop, tree):
        with pytest.raises(zoo.ZooError, match="too many parts, or holds itself"):
            open_file(pickled(content, tmp_path))
