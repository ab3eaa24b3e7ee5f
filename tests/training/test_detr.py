"""Training DETR."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import zoo
from tests.support import TINY_DETR
from zoo.graph.initializers import lively_weights
from zoo.loading.reference import Loaded
from zoo.training import preparation
from zoo.training.defaults import complete_recipe


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    spec = zoo.describe("detr_resnet50", **TINY_DETR)
    path = tmp_path_factory.mktemp("detr") / "start.safetensors"
    zoo.save(Loaded(spec, lively_weights(spec.graph)), path)
    return path


@pytest.fixture(scope="module")
def fields(squares):
    return {"data": str(squares), "epochs": 1, "warmup_steps": 0, "mixup": 1.0, "learning_rate": 1e-3}


@pytest.fixture(scope="module")
def run(start, fields, tmp_path_factory):
    return zoo.train(start, out=tmp_path_factory.mktemp("run"), backend="paddle", mode="eager", **fields)


def test_the_backends_take_the_same_steps_and_resume_each_other(run, start, fields, tmp_path):
    first = zoo.train(start, out=tmp_path, backend="tf", max_steps=5, **fields)
    rest = zoo.train(out=tmp_path, resume=True, backend="paddle", max_steps=6)
    assert len(run.losses) == 6
    assert first.losses + rest.losses == pytest.approx(run.losses, rel=1e-4)


def test_the_trained_model_has_no_auxiliary_layer_and_the_size_that_it_trained_at(run):
    spec = zoo.describe(run.last)
    assert (spec.labels, spec.preprocessing.resize) == (("red", "green"), "stretch")
    assert spec.graph == zoo.describe("detr_resnet50", **TINY_DETR | {"num_classes": 2, "input_size": (48, 60)}).graph
    assert zoo.describe(run.last.with_name("checkpoint.safetensors")) == spec


def test_fine_tuning_holds_the_norms_and_moves_the_backbone_less(run, start):
    before, after = load_file(start), load_file(run.last)
    moved = {name: np.abs(after[name] - before[name]).max() for name in before if not name.startswith("class_")}
    assert not any(gap for name, gap in moved.items() if ".bn" in name)
    assert moved["backbone.layer2.0.conv1.weight"] / moved["input_projection.weight"] == pytest.approx(0.1, rel=0.5)


@pytest.mark.parametrize(("given", "size"), [({}, (480, 600)), ({"input_size": 800}, (800, 1000))])
def test_it_trains_at_a_smaller_size_unless_one_is_given(given, size, squares, caplog):
    cfg = {key: value for key, value in TINY_DETR.items() if key != "input_size"} | given | {"queries": 1}
    plan = preparation.start(complete_recipe({"model": "detr_resnet50", "data": str(squares), "cfg": cfg}), 1)
    assert plan.sizes == [plan.state.spec.input_size] == [size]
    assert "has 2 boxes, and detr_resnet50 can find at most 1" in caplog.text
