"""Training YOLOX: its steps on both backends, mosaic, and the norms of a folded export."""

import numpy as np
import pytest
from attrs import evolve

import zoo
from tests import support
from zoo.data.options import BY_EVIDENCE
from zoo.graph import normalizing
from zoo.tasks import lookup as tasks
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe

SMALL = {"width": 1 / 16, "depthwise": False, "input_size": 96}


@pytest.mark.parametrize("preset", ["yolox_fine_tune", pytest.param("yolox", marks=pytest.mark.exhaustive)])
def test_five_steps_are_the_same_on_both_backends_and_across_a_resume(squares, preset, tmp_path):
    fields = {"data": squares, "preset": preset, "batch_size": 4, "epochs": 2, "max_steps": 5, "warmup_steps": 1}
    fields |= SMALL | {"scales": [], "mixup": 8, "precision": "float64", "mode": "eager"}
    on_paddle = zoo.train("yolox_nano", out=tmp_path / "paddle", backend="paddle", **fields)
    start = zoo.train("yolox_nano", out=tmp_path / "both", backend="tf", **fields | {"max_steps": 3})
    rest = zoo.train(out=tmp_path / "both", backend="paddle", resume=True, max_steps=5)
    assert len(set(on_paddle.losses)) == 5
    np.testing.assert_allclose(start.losses + rest.losses, on_paddle.losses, rtol=1e-4)


def test_a_folded_export_trains_from_what_it_computed(colours, tmp_path):
    original = support.tiny("paddle", num_classes=3)
    zoo.export(original, tmp_path / "m.onnx")
    folded, fields = tmp_path / "m.safetensors", support.TINY | {"num_classes": 3}
    zoo.convert(tmp_path / "m.onnx", folded, "resnet_cifar20", labels=["blue", "green", "red"], **fields)
    batch = zoo.Predictor(original).preprocess(colours)
    (expected,) = support.outputs(original, batch)
    support.assert_parity(support.outputs(zoo.load(folded, "paddle"), batch), [expected])

    fields = {"learning_rate": 0, "crop": "none", "flip": False, "val_fraction": 0, "batch_size": 48, "epochs": 9}
    run = zoo.train(folded, data=colours, out=tmp_path / "run", backend="paddle", mode="eager", **fields)
    (actual,) = support.outputs(zoo.load(run.last, "paddle"), batch)  # with the statistics of nine steps
    assert np.abs(actual - expected).max() < 0.02 * np.abs(expected).max()


def norms_of(model):
    return normalizing.norms_of_convs(zoo.describe(model).graph)


@pytest.mark.parametrize(("name", "fields"), [("yolox_nano", SMALL), ("vgg16_bn_cifar", {"width": 4, "hidden": 8})])
def test_renewed_norms_compute_the_same_whatever_was_measured(name, fields):
    model = support.lively(name, "paddle", **fields)
    spec, rng = zoo.describe(model), np.random.default_rng(0)
    widths = {norm.name: spec.graph.types[norm.name].channels for norm in norms_of(model)}
    moments = {name: normalizing.Moments(rng.normal(size=width), rng.random(width)) for name, width in widths.items()}
    expected = support.outputs(model, support.noise(spec))
    zoo.load_weights(model, normalizing.renew_norms(spec.graph, zoo.get_weights(model), moments))
    support.assert_parity(support.outputs(model, support.noise(spec)), expected)
    assert all(np.allclose(zoo.get_weights(model)[f"{name}.bias"], moments[name].mean) for name in list(moments)[:2])


def make_batches(squares, resize="letterbox", **fields):
    spec = zoo.describe("yolox_nano", num_classes=2, resize=resize, **SMALL | {"input_size": (96, 128)})
    task = tasks.of(evolve(spec, labels=("red", "green")))
    plain = {"color_jitter": 0, "mixup": 0, "mosaic": 1, "epochs": 2, "batch_size": 4, "mixup_off_steps": 0.5}
    recipe = complete_recipe({"model": "yolox_nano", "data": str(squares)} | plain | fields)
    (dataset,) = task.open_splits(squares, BY_EVIDENCE).values()
    return Batches(task.align(dataset), task, recipe, [spec.input_size], "NHWC")


@pytest.mark.parametrize("resize", ["letterbox", "stretch"])
def test_the_boxes_of_a_mosaic_cover_their_squares_and_nothing_else(squares, resize):
    batches = make_batches(squares, resize)
    counts = []
    for step in range(3):
        (batch,) = batches.of_step(step).batches
        for image, boxes, labels in zip(batch.images, batch.targets["boxes"], batch.targets["labels"], strict=True):
            is_bright = image[..., :0:-1] > 200  # red and green, of BGR
            is_covered = np.zeros_like(is_bright)
            for (x1, y1, x2, y2), label in zip(np.round(boxes).astype(int), labels.astype(int), strict=True):
                assert is_bright[y1 + 2 : max(y2 - 2, 0), x1 + 2 : max(x2 - 2, 0), label].all()
                is_covered[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1, label] = True
            assert not (is_bright & ~is_covered).any()
            counts.append(np.count_nonzero(boxes[:, 2]))
    assert max(counts) > 4  # a picture has two


def test_mosaic_stops_for_the_last_steps_and_is_the_same_on_any_workers(squares):
    with_mosaic, without = make_batches(squares), make_batches(squares, mosaic=0)
    is_same = [
        np.array_equal(with_mosaic.of_step(step).batches[0].images, without.of_step(step).batches[0].images)
        for step in range(6)
    ]
    assert is_same == [False] * 3 + [True] * 3
    halves = [evolve(make_batches(squares, batch_size=2), workers=2, rank=rank) for rank in (0, 1)]
    images = np.concatenate([half.of_step(0).batches[0].images for half in halves])
    assert np.array_equal(images, with_mosaic.of_step(0).batches[0].images)


def test_a_field_that_does_nothing_is_refused(squares, colours, tmp_path):
    with pytest.raises(zoo.ZooError, match="mosaic puts four pictures"):
        zoo.train("resnet_cifar20", data=colours, mosaic=1, out=tmp_path, backend="paddle")
    with pytest.raises(zoo.ZooError, match="has no ignore_threshold"):
        zoo.train("yolox_nano", data=squares, ignore_threshold=0.5, out=tmp_path, backend="paddle", **SMALL)
