"""Behind a frozen trunk, each embedding is computed once. The same run through the whole model says what is right."""

import shutil

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.support import assert_parity
from zoo.backends import lookup as backends
from zoo.graph.split import find_fixed_embedding
from zoo.inference.compiled import CompiledModel
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run
from zoo.training import loop
from zoo.training.defaults import complete_recipe

TINY_DINOV2 = {"width": 24, "heads": 3, "depth": 2, "grid": 3, "input_size": 28}
PROBE = {"preset": "linear_probe", "epochs": 3, "batch_size": 8, "learning_rate": 0.01, "mode": "eager"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    path = tmp_path_factory.mktemp("start") / "m.safetensors"
    zoo.save(support.lively("dinov2_small", "paddle", dropout=0.3, **TINY_DINOV2), path)
    return path


@pytest.fixture
def pictures_seen(monkeypatch):
    """The size of each batch of pictures that a compiled model runs."""
    counts, run = [], CompiledModel.run

    def counting(self, batch, data_format):
        counts.extend([len(batch)] * (self.spec.in_channels == 3))
        return run(self, batch, data_format)

    monkeypatch.setattr(CompiledModel, "run", counting)
    return counts


def train_whole(model, monkeypatch, **fields):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "find_frozen_trunk", lambda *_: None)
        return zoo.train(model, **fields)


def assert_same_run(actual, expected):
    assert actual.losses == pytest.approx(expected.losses, rel=1e-4)
    for ours, theirs in zip(actual.history, expected.history, strict=True):
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-4)
    ours, theirs = (load_to_run(parse_model(run.last)) for run in (actual, expected))
    assert ours.spec == theirs.spec
    assert_parity(list(ours.weights.values()), list(theirs.weights.values()))


def test_each_embedding_is_computed_once_and_the_steps_are_the_same(
    start, backend, colours, tmp_path, monkeypatch, pictures_seen
):
    fields = PROBE | {"data": colours, "backend": backend, "average": 0.5, "accumulate": 2, "mode": "graph"}
    fields |= {"epochs": 2}  # each validation compiles a model
    run = zoo.train(start, out=tmp_path / "once", **fields)
    assert 44 <= sum(pictures_seen) <= 48  # an example may sit out every epoch
    assert_same_run(run, train_whole(start, monkeypatch, out=tmp_path / "whole", **fields))


@pytest.mark.parametrize("task", ["multi_label", "regression"])
@pytest.mark.exhaustive
def test_so_they_are_for_other_tasks_and_models(task, colours, tmp_path, monkeypatch, pictures_seen):
    paths = sorted(colours.glob("*/*.png"))
    targets = [[path.parent.name, "odd"][: 1 + int(path.stem) % 2] for path in paths]
    if task == "regression":
        targets = [np.asarray(Image.open(path)).mean((0, 1)) for path in paths]
    fields = PROBE | {"data": list(zip(paths, targets, strict=True)), "task": task}
    model = support.lively("mobilenet_v3_small", "paddle", width_scale=0.25, depth_scale=0.1, input_size=16)
    run = zoo.train(model, out=tmp_path / "once", **fields)
    assert sum(pictures_seen) <= 48
    assert_same_run(run, train_whole(model, monkeypatch, out=tmp_path / "whole", **fields))


def test_a_run_resumes_as_it_would_have_gone_on(start, colours, tmp_path):
    fields = PROBE | {"data": colours, "backend": "paddle", "average": 0.5, "val_fraction": 0}
    whole = zoo.train(start, out=tmp_path / "unbroken", **fields)
    zoo.train(start, out=tmp_path / "run", max_steps=7, **fields)
    rest = zoo.train(out=tmp_path / "run", resume=True, backend="paddle", max_steps=None)
    assert rest.losses == pytest.approx(whole.losses[7:], rel=1e-5)


def test_a_lost_picture_gets_the_same_stand_in_and_a_users_loss_and_callback_see_the_same(
    start, colours, tmp_path, monkeypatch
):
    folder = shutil.copytree(colours, tmp_path / "data")
    (folder / "red/3.png").write_text("no picture")
    monkeypatch.setattr("zoo.training.preparation.find_unreadable", lambda dataset: {})  # as if it went bad later
    sizes = []
    fields = PROBE | {"data": folder, "backend": "paddle", "val_fraction": 0}
    fields |= {"loss": lambda outputs, probabilities: ((outputs - probabilities) ** 2).mean()}
    fields |= {"callbacks": [lambda event: sizes.append(zoo.describe(event.model).input_size)]}
    run = zoo.train(start, out=tmp_path / "once", **fields)
    assert (run.skipped_images, sizes) == ((str(folder / "red/3.png"),), [(28, 28)] * 3)
    assert_same_run(run, train_whole(start, monkeypatch, out=tmp_path / "whole", **fields))


class Noisy:
    """A data set that augments by itself."""

    def __len__(self):
        return 16

    def __getitem__(self, index):
        return np.random.default_rng().integers(0, 256, (8, 8, 3), np.uint8), index % 2


@pytest.mark.parametrize(
    "change", [{"flip": True}, {"mixup": 0.2}, {"transform": lambda image: {"image": image}}, {"data": Noisy()}]
)
def test_augmented_pictures_go_through_the_trunk_in_every_step(change, start, colours, tmp_path, pictures_seen):
    fields = PROBE | {"data": colours, "backend": "paddle", "val_fraction": 0, "max_steps": 1}
    assert zoo.train(start, out=tmp_path, **fields | change).steps == 1
    assert not pictures_seen


def test_the_embedding_lies_before_all_that_learns_or_drops():
    def find(name, *trained, **options):
        graph = zoo.describe(name, num_classes=3, **options).graph
        return find_fixed_embedding(graph, graph.layers.keys() - {*graph.heads, *trained})

    assert find("dinov2_small", dropout=0.1) == "norm"
    assert find("dinov2_small", "norm") == "firsttoken"
    assert find("dinov2_small", drop_path=0.1) is None
    assert find("dinov2_small", "blocks.11.norm1") is None
    assert find("efficientnet_b0", "conv_head", drop_path=0) is None  # a squeeze is a vector, but is bypassed


def test_dinov2_gets_a_linear_probe_unless_the_user_says_what_is_frozen(colours, tmp_path):
    def recipe(**fields):
        return complete_recipe({"model": "dinov2_small", "pretrained": True, "data": str(colours)} | fields)

    for probe in (recipe(), recipe(task="regression"), recipe(task="multi_label")):
        assert (probe.freeze_trunk, probe.augmentation.is_idle) == (True, True)
    for unfrozen in (recipe(freeze_trunk=False), recipe(freeze=[]), recipe(freeze=["blocks.0"], task="regression")):
        assert (unfrozen.freeze_trunk, unfrozen.schedule.learning_rate) == (False, 1e-5)
    assert (recipe(flip=True).min_steps, recipe(pretrained=False).freeze_trunk) == (0, False)


def test_in_bfloat16_the_steps_are_near_those_in_float32(colours, tmp_path):
    """Without dropout, whose masks TensorFlow draws in the type of the arithmetic."""
    if "bfloat16" not in backends.load("tf").precisions("train"):
        pytest.skip("this CPU has no bfloat16")
    start = tmp_path / "start.safetensors"
    zoo.save(support.lively("dinov2_small", "paddle", **TINY_DINOV2), start)
    fields = PROBE | {"data": colours, "backend": "tf", "max_steps": 3}
    exact, rough = (zoo.train(start, out=tmp_path / name, precision=name, **fields) for name in ("float32", "bfloat16"))
    assert 1e-5 < np.abs(np.subtract(rough.losses, exact.losses)).max() < 0.05
