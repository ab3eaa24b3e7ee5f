"""Fine-tuning models that others trained: folded, with a ReLU after the head, from pixels of 0 to 255, or live."""

import logging

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests import support
from zoo.graph import normalizing, ops
from zoo.graph.graph import Graph, Node
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import UNSCALED
from zoo.loading import formats
from zoo.training import state as states
from zoo.training.defaults import complete_recipe
from zoo.weights.formats import safetensors

CONV = ops.Conv(filters=32, kernel=(3, 3), padding="same", bias=True)
RELU = ops.Activation("relu")
CONVS = [f"conv{index}" for index in range(6)]
QUICK = {"batch_size": 8, "val_fraction": 0, "mode": "eager"}


def write_folded(path, classes):
    """Like SqueezeNet, on a 6x10 input. One filter is pruned, and one never fires."""
    g = zoo.Builder(input_size=(6, 10))
    x = g.input
    for name in CONVS:
        x = g.apply(RELU, g.apply(CONV, x, name=name))
    x = g.apply(RELU, g.apply(ops.Conv(filters=classes, kernel=(1, 1), bias=True), x, name="head"))
    graph = g.finish(g.apply(ops.Expand(), g.apply(ops.Activation("softmax"), g.global_pool(x))))
    weights = lively_weights(graph)
    weights["conv1.weight"][0] = 0
    weights["conv2.bias"][0] = -1e4
    weights["head.weight"] /= 100  # or the softmax would hide any difference
    safetensors.write(path, zoo.ModelSpec(graph, preprocessing=UNSCALED, defaults=("preprocessing",)), weights)
    return path


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    return write_folded(tmp_path_factory.mktemp("folded") / "folded.safetensors", classes=10)


def test_restored_norms_leave_the_function_as_it_was(colours, tmp_path, monkeypatch):
    source = write_folded(tmp_path / "source.safetensors", classes=3)
    monkeypatch.setattr("zoo.training.run._run_here", lambda loop: [])
    zoo.train(source, data=colours, out=tmp_path / "run", backend="paddle", **QUICK)
    state = states.load(tmp_path / "run/checkpoint.safetensors")
    assert state.progress.added_layers == tuple(f"{name}_bn" for name in CONVS)

    pixels = np.random.default_rng(0).uniform(0, 255, (4, 3, 6, 10)).astype(np.float32)
    before = support.outputs(zoo.load(source, "paddle"), pixels)
    after = support.outputs(zoo.load(tmp_path / "run/checkpoint.safetensors", "paddle"), pixels)
    support.assert_parity(after, before)
    original, folded_again = formats.read_file(source), state.final_model()
    assert folded_again.spec.graph == original.spec.graph
    for name, array in original.tensors.items():
        np.testing.assert_allclose(folded_again.weights[name], array, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("backend", support.with_exhaustive(["paddle", "tf"], ["paddle"]))
def test_a_folded_model_learns_and_keeps_its_layers(folded, colours, backend, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "zoo"):
        run = zoo.train(folded, data=colours, out=tmp_path, backend=backend, batch_size=8, epochs=4, validate_every=4)
    assert "only a default" in caplog.text and "restore_norms=false" in caplog.text
    assert run.losses[0] < 2 * np.log(3)
    assert run.best_score == 1
    assert list(zoo.describe(run.best).graph.layers) == [*CONVS, "head"]


def test_a_conv_head_for_as_many_other_classes_starts_near_chance(colours, tmp_path):
    source = formats.read_file(write_folded(tmp_path / "source.safetensors", classes=3))
    safetensors.write(tmp_path / "named.safetensors", evolve(source.spec, labels=("x", "y", "z")), source.tensors)
    run = zoo.train(tmp_path / "named.safetensors", data=colours, out=tmp_path, backend="paddle", max_steps=1, **QUICK)
    assert run.losses[0] == pytest.approx(np.log(3), abs=0.2)


def test_a_run_with_restored_norms_resumes_exactly_and_reads_its_source_once(folded, colours, tmp_path, monkeypatch):
    fields = QUICK | {"data": colours, "backend": "paddle", "freeze": ["conv0"], "average": 0.9}
    whole = zoo.train(folded, out=tmp_path / "whole", max_steps=4, **fields)
    reads = []
    read_file = formats.read_file
    monkeypatch.setattr(formats, "read_file", lambda path, *rest: reads.append(path) or read_file(path, *rest))
    zoo.train(folded, out=tmp_path / "parts", max_steps=2, **fields)
    assert reads == [folded]
    with pytest.raises(zoo.ZooError, match="has restore_norms True"):
        zoo.train(out=tmp_path / "parts", backend="paddle", resume=True, restore_norms=False)
    parts = zoo.train(out=tmp_path / "parts", backend="paddle", resume=True, max_steps=4)
    support.assert_same_weights(read_file(parts.last).tensors, read_file(whole.last).tensors)
    assert "conv0_bn" not in states.load(tmp_path / "parts/checkpoint.safetensors").progress.added_layers


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (True, 1e-3, 10)),
        ({"restore_norms": False}, (False, 1e-4, 100)),
        ({"batch_size": 4}, (False, 1e-4, 100)),
        ({"restore_norms": False, "learning_rate": 0.5}, (False, 0.5, 10)),
    ],
)
def test_without_its_norms_a_folded_model_gets_a_lower_rate(folded, colours, fields, expected):
    recipe = complete_recipe({"model": str(folded), "data": str(colours), **fields})
    assert (recipe.restore_norms, recipe.schedule.learning_rate, recipe.optimizer.head_rate) == expected
    assert complete_recipe(recipe.flat()) == evolve(recipe, version=2)


def test_a_conv_that_is_normalized_shared_or_at_one_place_gets_no_norm():
    steps = {
        "folded": CONV, "early": CONV, "relu": RELU, "norm": ops.BatchNorm(), "owner": CONV, "twin": CONV,
        "pool": ops.GlobalPool(), "place": ops.Expand(), "squeeze": CONV, "head": CONV,
    }  # fmt: skip
    sources = ["input", *steps]
    nodes = [Node(name, op, (source,)) for (name, op), source in zip(steps.items(), sources, strict=False)]
    nodes = [evolve(node, shares="owner") if node.name == "twin" else node for node in nodes]
    graph = Graph((3, 4, 4), tuple(nodes), ("head",))
    assert normalizing.folded_convs(graph) == ["folded"]
    assert not normalizing.needs_norms(graph)


def test_a_live_model_trains_resumes_and_stays_as_it_was(colours, tmp_path):
    model = support.tiny("paddle", input_size=8, num_classes=5)
    before = zoo.get_weights(model)
    fields = QUICK | {"data": colours, "out": tmp_path, "backend": "paddle"}
    zoo.train(model, max_steps=1, **fields)
    run = zoo.train(model, max_steps=2, resume=True, **fields)
    assert (run.steps, zoo.describe(run.last).num_classes) == (2, 3)
    support.assert_same_weights(zoo.get_weights(model), before)


def test_a_cut_model_gets_a_head_and_keeps_the_stated_preprocessing(colours, tmp_path):
    preprocessing = zoo.Preprocessing(channel_order="bgr", scale=1, mean=(104, 117, 123), std=(1,))
    model = support.tiny("paddle", input_size=8, num_classes=5)
    graph = zoo.describe(model).graph
    fields = QUICK | {"outputs": graph[graph.heads[0]].inputs, "preprocessing": preprocessing, "max_steps": 1}
    spec = zoo.describe(zoo.train(model, data=colours, out=tmp_path, backend="paddle", **fields).last)
    assert spec.preprocessing == preprocessing
    assert (spec.graph.heads, spec.num_classes) == (("head",), 3)


def test_a_model_without_a_loss_is_refused_before_any_work(folded, tmp_path):
    with pytest.raises(zoo.ZooError, match="no loss"):
        zoo.train(folded, outputs=["conv3"], data=tmp_path / "absent", out=tmp_path / "run", backend="paddle")
    assert not (tmp_path / "run").exists()


def test_a_file_of_our_own_model_without_norms_trains_as_its_name_does(colours, tmp_path):
    spec = zoo.describe("vgg11", input_size=32, features_only=True)
    g = zoo.Builder(32)
    graph = g.finish(g.dense("fc", g.global_pool(g.include(spec.graph, g.input)[-1]), 3))
    for name, restores in (("vgg11", None), ("theirs", True)):
        safetensors.write(tmp_path / "m.safetensors", zoo.ModelSpec(graph, name=name), lively_weights(graph))
        recipe = complete_recipe({"model": str(tmp_path / "m.safetensors"), "data": str(colours)})
        assert recipe.restore_norms is restores
