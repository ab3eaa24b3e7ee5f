import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT
from tests.training.batching import A, batches_of, classifier, detector, noisy_pictures, only_batch
from zoo import ZooError, train
from zoo.data.augmentation import rand_augment, warps
from zoo.data.augmentation.mixing import CutMix
from zoo.data.augmentation.rand_augment import draw_ops, list_ops
from zoo.data.augmentation.targets import BoxGeometry
from zoo.data.boxes import CROWD, DIFFICULT, PLAIN
from zoo.data.preprocessing import Frame
from zoo.training.defaults import complete_recipe
from zoo.training.recipe import from_flat
from zoo.training.user_objects import UserObjects

ORACLE = np.load(ROOT / "tests/oracle/augmentation.npz")  # see make_augmentation.py
OPS = [name.removeprefix("op.") for name in ORACLE if name.startswith("op.")]
NEW_FIELDS = {"cutmix": 1.0, "rand_augment": 3, "rand_augment_magnitude": 15, "rotation": 40.0, "vertical_flip": True}
UNMOVED = {"crop": "none", "flip": False}
SQUARE = Frame((100, 100), 0, 0, 100, 100)


@pytest.mark.parametrize("name", OPS)
def test_each_op_of_rand_augment_equals_torchvisions(name):
    picture = Image.fromarray(ORACLE["picture"])
    ops = [list_ops(level, sign, picture.size)[name] for level in ORACLE["magnitudes"] for sign in ORACLE["signs"]]
    # torchvision's factors are float32, which can tip a pixel's rounding.
    np.testing.assert_allclose(np.float32([op(picture) for op in ops]), ORACLE[f"op.{name}"], atol=1, rtol=0)


def test_rand_augment_draws_every_op_either_way():
    picture = Image.fromarray(ORACLE["picture"])
    draws = np.array([((index + 0.5) / 14, sign_draw) for index in range(14) for sign_draw in (0.2, 0.7)])
    drawn = np.float32([op(picture) for op in draw_ops(draws.ravel(), 9, picture.size)])
    np.testing.assert_allclose(drawn, np.concatenate([ORACLE[f"op.{name}"][:2] for name in OPS]), atol=1, rtol=0)


def test_cutmix_cuts_timms_box_and_corrects_the_share():
    own, other = np.zeros((22, 30, 1)), np.ones((22, 30, 1))
    for share, x, y, *box, corrected in ORACLE["cutmix"]:
        top, bottom, left, right = map(int, box)
        expected = own.copy()
        expected[top:bottom, left:right] = 1
        mixed, own_share = CutMix(share, (x + 0.5) / 30, (y + 0.5) / 22).mix(own, other)
        np.testing.assert_array_equal(mixed, expected)
        assert own_share == pytest.approx(corrected)


@pytest.mark.parametrize(("fields", "ways"), [({}, {"cut"}), ({"mixup": 1}, {"cut", "blended"})])
def test_a_step_mixes_in_one_way_and_labels_have_the_pixels_shares(fields, ways):
    levels = np.uint8([0, 60, 120, 240])
    pictures = np.broadcast_to(levels[:, None, None, None], (4, 32, 32, 3))
    batches = batches_of(classifier(), pictures, cutmix=1, epochs=16, mixup_off_steps=2, **fields)
    seen = []
    for step in range(16):
        batch = only_batch(batches, step)
        np.testing.assert_allclose(batch.images.mean((1, 2, 3)), batch.targets["probabilities"] @ levels, atol=1e-3)
        is_blended, is_cut = not np.isin(batch.images, levels).all(), np.ptp(batch.images, (1, 2, 3)).any()
        seen.append({(True, False): "blended", (False, True): "cut", (False, False): "plain"}[is_blended, is_cut])
    assert (set(seen[:14]), seen[14:]) == (ways, ["plain", "plain"])


def test_half_of_the_pictures_are_flipped_vertically_apart_from_the_mirror():
    picture = noisy_pictures(1, (32, 32, 3))
    batches = batches_of(classifier(resize="stretch"), picture.repeat(200, 0), crop="none", vertical_flip=True)
    images = only_batch(batches).images
    counts = [(images == picture[:, ::y, ::x]).all((1, 2, 3)).sum() for y in (1, -1) for x in (1, -1)]
    assert sum(counts) == 200
    assert min(counts) > 35


def test_rotation_reaches_its_degrees_either_way():
    picture = np.zeros((1, 64, 64, 3), np.uint8)
    picture[:, 30:34, 52:56] = 255
    batches = batches_of(classifier(size=64, resize="stretch"), picture.repeat(100, 0), rotation=25, **UNMOVED)
    y, x = np.transpose([np.argwhere(image[..., 0] > 140).mean(0) - 31.5 for image in only_batch(batches).images])
    degrees = np.degrees(np.arctan2(y, x))
    np.testing.assert_allclose([degrees.min(), degrees.max()], [-25, 25], atol=2)


@pytest.mark.parametrize("degrees", [-170, -31, 8, 90])
def test_rotated_boxes_equal_those_of_albumentations(degrees):
    target = np.float32([[0.3, 0.3, 0.6, 0.7, 2, PLAIN], [0.45, 0.2, 0.7, 0.4, 1, DIFFICULT]])
    scale = (120, 100, 120, 100)
    theirs = A.Compose([A.Rotate((degrees, degrees), p=1)], A.BboxParams("pascal_voc"))
    expected = theirs(image=np.zeros((100, 120, 3), np.uint8), bboxes=target[:, :4] * scale)["bboxes"]
    whole = Frame((120, 100), 0, 0, 120, 100)
    rows = BoxGeometry(4).warp(target, whole, [warps.rotate(degrees, (120, 100))], (120, 100))
    np.testing.assert_allclose(rows[:, :4] * scale, expected, atol=1e-3)
    np.testing.assert_array_equal(rows[:, 4:], target[:, 4:])


def test_what_left_the_input_does_not_come_back_and_a_sliver_is_ignored():
    target = np.float32([[0.6, 0, 0.9, 1, 0, PLAIN], [0.45, 0, 0.95, 1, 1, PLAIN], [0.2, 0, 0.6, 1, 2, PLAIN]])
    rows = BoxGeometry(4).warp(target, SQUARE, [warps.translate(x=50), warps.translate(x=-50)], (100, 100))
    np.testing.assert_allclose(rows, [[0.45, 0, 0.5, 1, 1, CROWD], [0.2, 0, 0.5, 1, 2, PLAIN]], atol=1e-6)
    assert BoxGeometry(4).warp(target[:0], SQUARE, [warps.shear(x=0.1)], (100, 100)).shape == (0, 6)


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("crop", ["resized", "shift", "none"])
def test_boxes_follow_the_pixels_through_every_warp(resize, crop, monkeypatch):
    def list_warps(*arguments):  # the others would change the colour by which the object is found
        return {name: op for name, op in list_ops(*arguments).items() if isinstance(op, warps.Warp)}

    monkeypatch.setattr(rand_augment, "list_ops", list_warps)
    picture = np.zeros((1, 100, 200, 3), np.uint8)
    picture[:, 30:80, 20:110, 0] = 255
    target = np.float32([[0.1, 0.3, 0.55, 0.8, 2, PLAIN]])
    fields = NEW_FIELDS | {"cutmix": 0, "rand_augment_magnitude": 9, "crop": crop, "min_area": 0.6}
    batch = only_batch(batches_of(detector(resize), picture.repeat(40, 0), [target] * 40, **fields))
    shown = [Image.fromarray(image[..., 0] - image[..., 1] > 100).getbbox() for image in batch.images]
    np.testing.assert_allclose(batch.targets["boxes"][:, 0], shown, atol=2.5)


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize("crop", ["resized", "shift", "none"])
def test_every_channel_is_augmented_as_one_of_a_grey_rgb_picture(channels, crop):
    grey = noisy_pictures(16, (40, 48, 1))
    rgb, other = (
        only_batch(batches_of(classifier(count), grey.repeat(count, 3), crop=crop, **NEW_FIELDS)).images
        for count in (3, channels)
    )
    np.testing.assert_array_equal(other, rgb[..., :1].repeat(channels, 3))


def test_workers_share_the_batch_of_one():
    pictures, fields = noisy_pictures(6), NEW_FIELDS | {"mixup": 1}
    for step in range(4):
        whole = only_batch(batches_of(classifier(), pictures, **fields), step)
        workers = [batches_of(classifier(), pictures, workers=2, rank=rank, batch_size=3, **fields) for rank in (0, 1)]
        np.testing.assert_array_equal(np.concatenate([only_batch(each, step).images for each in workers]), whole.images)


def test_only_a_recipe_with_a_new_field_needs_the_new_version():
    base = {"model": "resnet18", "data": "flowers"}
    plain, full = from_flat(base).flat(), from_flat(base | NEW_FIELDS).flat()
    assert (plain["version"], plain.keys() & NEW_FIELDS.keys()) == (1, set())
    assert full == plain | NEW_FIELDS | {"version": 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cutmix": 1}, "cutmix .* use mixup"),
        ({"cutmix": -1}, "cutmix must be at least 0"),
        ({"rotation": 360}, "rotation must be between 0 and 180"),
        ({"rand_augment": True}, "rand_augment"),
        ({"rand_augment": 2, "rand_augment_magnitude": 31}, "between 0 and 30"),
        ({"rand_augment_magnitude": 5}, "Set rand_augment"),
    ],
)
def test_a_field_that_cannot_apply_is_refused(fields, message):
    with pytest.raises(ZooError, match=message):
        complete_recipe({"model": "yolov3_tiny", "data": "cells"} | fields)


@pytest.mark.parametrize("key", ["rand_augment", "rotation", "vertical_flip"])
def test_a_field_that_a_transform_replaces_is_refused(key, colours, tmp_path):
    with pytest.raises(ZooError, match=f"{key} would do nothing"):
        train(
            "resnet_cifar20", data=colours, out=tmp_path, backend="paddle", transform=A.NoOp(), **{key: NEW_FIELDS[key]}
        )


def test_cutmix_applies_after_a_transform(colours):
    transform = A.InvertImg(p=1)
    fields = {"model": "resnet_cifar20", "data": str(colours), "cutmix": 1}
    assert complete_recipe(fields, objects=UserObjects(transform=transform)).augmentation.cutmix == 1
    pictures = np.broadcast_to(np.uint8([255, 155])[:, None, None, None], (2, 32, 32, 3))
    batch = only_batch(batches_of(classifier(), pictures, transform=transform, cutmix=1))
    assert [np.unique(image).tolist() for image in batch.images] == [[0, 100], [0, 100]]
    np.testing.assert_allclose(batch.images.mean((1, 2, 3)), 100 * batch.targets["probabilities"][:, 1], atol=1e-3)
