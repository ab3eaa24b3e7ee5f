"""The loss, the geometry of masks in a batch, and runs."""

import albumentations as A
import numpy as np
import paddle
import pytest

import zoo
from tests.oracle import segmentation
from tests.support import ROOT
from tests.tasks.segmentation.scenes import COLOURS, TINY, UNLABELLED, colour_reader, draw_mask
from zoo.backends import lookup as backends
from zoo.data.masks import IGNORED
from zoo.data.options import ReadOptions
from zoo.tasks import lookup as tasks
from zoo.tasks.segmentation.loss import SegmentationSettings
from zoo.training.batches import Batches
from zoo.training.defaults import complete_recipe
from zoo.training.user_objects import UserObjects

SETTINGS = {
    "plain": SegmentationSettings(),
    "weighted": SegmentationSettings(label_smoothing=0.1, class_weights=segmentation.CLASS_WEIGHTS),
}


def loss_and_gradient(backend, settings, logits, masks):
    loss = tasks.of(zoo.describe("unet_resnet18", num_classes=logits.shape[1], **TINY)).loss(settings, "NCHW")
    xp = backends.load(backend).tensor_ops
    x, targets = xp.tensor(logits), {"mask": xp.tensor(masks)}
    if backend == "paddle":
        x.stop_gradient = False
        terms = loss.terms(xp, [x], targets)
        (gradient,) = paddle.grad(sum(terms.values()), [x])
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            terms = loss.terms(xp, [x], targets)
            total = sum(terms.values())
        gradient = tape.gradient(total, x)
    return [float(xp.numpy(term)) for term in terms.values()], xp.numpy(gradient)


@pytest.mark.parametrize("case", SETTINGS)
def test_the_loss_is_pytorchs_cross_entropy_and_the_usual_dice(case, backend):
    terms, gradient = loss_and_gradient(backend, SETTINGS[case], *segmentation.logits_and_masks())
    with np.load(ROOT / "tests/oracle/segmentation.npz") as oracle:
        np.testing.assert_allclose(terms, oracle[f"{case} terms"], rtol=1e-5)
        np.testing.assert_allclose(gradient, oracle[f"{case} gradient"], atol=1e-7)


def test_a_batch_of_ignored_pixels_teaches_nothing(backend):
    logits, masks = segmentation.logits_and_masks()
    terms, gradient = loss_and_gradient(backend, SETTINGS["weighted"], logits, np.full_like(masks, IGNORED))
    assert terms == [0, 0]
    assert not gradient.any()


def make_batches(painted, transform=None, resize="stretch", **fields):
    task = tasks.of(colour_reader((96, 128), labels=(), resize=resize).spec)
    recipe = complete_recipe({"model": "unet_resnet18", "data": str(painted), "color_jitter": 0} | fields)
    dataset = task.open_splits(painted, ReadOptions(ignore=UNLABELLED))["train"]
    sizes = recipe.augmentation.input_sizes(task.spec)
    return Batches(task.align(dataset), task, recipe, sizes, "NHWC", transform=transform)


@pytest.mark.parametrize(
    "fields",
    [
        {"vertical_flip": True, "scales": [0.8, 1.2]},
        {"window": 64},
        {"resize": "letterbox"},
        {"crop": "shift", "max_shift": 20},
        {"rotation": 90},
        {"mosaic": 1},
        {"transform": A.Compose([A.RandomCrop(32, 32), A.Rotate(p=1, fill_mask=IGNORED), A.HorizontalFlip()])},
    ],
)
def test_a_mask_follows_its_picture(painted, fields):
    batches = make_batches(painted, **fields)
    for step in range(2):
        (batch,) = batches.of_step(step).batches
        masks = batch.targets["mask"].astype(int)
        assert set(np.unique(masks)) == {0, 1, 2, IGNORED}
        distances = np.abs(batch.images[..., None, :] - COLOURS).sum(-1)  # (batch, height, width, colours)
        is_pure = distances.min(-1) < 10
        assert is_pure.mean() > 0.2
        assert np.mean(distances.argmin(-1)[is_pure] == np.minimum(masks, UNLABELLED)[is_pure]) > 0.999
        assert (masks[batch.images.sum(-1) == 0] == IGNORED).all()  # a margin


def test_a_window_shows_things_about_as_large_as_inference_does(painted):
    batches = make_batches(painted, window=64)
    spec, (size,) = batches.task.spec, batches.sizes
    example = batches.dataset[1]
    draws = np.random.default_rng(0).random((200, 11))
    frames = [batches.recipe.augmentation.apply(example, batches._geometry, spec, size, row).frame for row in draws]
    assert size == (55, 74)
    assert np.median([frame.height for frame in frames]) == pytest.approx(96, rel=0.05)


def test_there_is_no_window_under_a_transform_or_an_atrous_conv_wider_than_it(painted):
    fields = {"model": "deeplabv3_resnet50", "data": str(painted), "window": 256}
    assert complete_recipe(fields).augmentation.input_sizes(zoo.describe("deeplabv3_resnet50")) == [(520, 520)]
    assert complete_recipe(fields, objects=UserObjects(transform=A.NoOp())).augmentation.window is None


def test_one_logit_trains_on_two_classes_and_a_lone_norm_is_warned_of(tmp_path, caplog):
    data = [(COLOURS[mask], np.uint8(mask == 1)) for mask in map(draw_mask, range(2))]
    fields = {"backbone": TINY["backbone"], "width": 4, "num_classes": 1, "batch_size": 1, "max_steps": 1}
    run = zoo.train("deeplabv3_resnet50", data=data, out=tmp_path, backend="paddle", mode="eager", **fields)
    assert zoo.describe(run.last).graph.output_types[0].channels == 1
    assert "sees one number for each channel" in caplog.text


def test_a_transform_that_blends_classes_is_refused(painted):
    def blur(image, mask):
        return {"image": image, "mask": mask // 2 + np.roll(mask, 1, 0) // 2}

    with pytest.raises(zoo.ZooError, match="by the nearest pixel"):
        make_batches(painted, blur).of_step(0)
    with pytest.raises(zoo.ZooError, match="mask of shape"):
        make_batches(painted, lambda image, mask: {"image": image[1:], "mask": mask}).of_step(0)
    with pytest.raises(zoo.ZooError, match="a pixel has one class"):
        make_batches(painted, mixup=1)


def test_five_steps_are_the_same_on_both_backends_and_across_a_resume(painted, tmp_path):
    fields = {"data": painted, "ignore": UNLABELLED, "batch_size": 4, "epochs": 3, "max_steps": 5, "warmup_steps": 1}
    fields |= TINY | {"class_weights": "balanced", "input_size": (37, 50), "mode": "eager"}
    on_paddle = zoo.train("unet_resnet18", out=tmp_path / "paddle", backend="paddle", **fields)
    start = zoo.train("unet_resnet18", out=tmp_path / "both", backend="tf", **fields | {"max_steps": 3})
    rest = zoo.train(out=tmp_path / "both", backend="paddle", resume=True, max_steps=5, mode="graph")
    assert len(set(on_paddle.losses)) == 5
    np.testing.assert_allclose(start.losses + rest.losses, on_paddle.losses, rtol=1e-4)


def test_a_run_learns_at_the_datas_size_and_remembers_what_it_ignored(painted, tmp_path):
    fields = TINY | {"epochs": 30, "validate_every": 30, "batch_size": 4, "learning_rate": 0.02, "mode": "eager"}
    run = zoo.train("unet_resnet18", data=painted, ignore=UNLABELLED, out=tmp_path, backend="paddle", **fields)
    spec = zoo.describe(run.best)
    assert (run.metric, spec.num_classes, spec.input_size) == ("miou", 3, (64, 64))
    assert run.best_score > 0.8
    assert zoo.evaluate(run.best, painted, backend="paddle").miou == pytest.approx(run.best_score, abs=1e-3)
    assert complete_recipe({"model": str(run.best), "data": str(painted)}).data.ignore == UNLABELLED


def test_a_users_loss_gets_logits_and_class_ids(painted, tmp_path):
    def cross_entropy(logits, masks):
        return paddle.nn.functional.cross_entropy(logits.transpose([0, 2, 3, 1]), masks, ignore_index=IGNORED)

    fields = TINY | {"data": painted, "ignore": UNLABELLED, "max_steps": 2, "backend": "paddle", "mode": "eager"}
    ours = zoo.train("unet_resnet18", out=tmp_path / "ours", dice=0, class_weights=None, **fields)
    theirs = zoo.train("unet_resnet18", out=tmp_path / "theirs", loss=cross_entropy, **fields)
    np.testing.assert_allclose(theirs.losses, ours.losses, rtol=1e-4)


def test_a_classifier_is_told_to_be_a_backbone(painted, tmp_path):
    with pytest.raises(zoo.ZooError, match="as its backbone"):
        zoo.train("resnet_cifar20", data=painted, task="segmentation", out=tmp_path, backend="paddle")
