import functools
import random
import time
import traceback

import numpy as np
import pytest
from PIL import Image

from tests.training.batching import A, batches_of, classifier, detector, noisy_pictures, only_batch
from zoo import ZooError
from zoo.data.augmentation.targets import BoxGeometry
from zoo.data.boxes import CROWD, DIFFICULT, PLAIN
from zoo.data.prefetch import prefetched
from zoo.data.preprocessing import preprocess

BOX_PARAMS = A.BboxParams("pascal_voc", label_fields=["labels"])
BOXES = np.float32([[0, 0, 0.25, 0.5, 3, PLAIN], [0.5, 0.5, 1, 1, 1, CROWD], [0.5, 0, 0.75, 0.25, 1, DIFFICULT]])


def unchanged(**example):
    return example


def boxes_after(transform, target=BOXES, resize="stretch"):
    return only_batch(batches_of(detector(resize), noisy_pictures(1, (96, 128, 3)), [target], transform)).targets


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("resize", ["crop", "stretch", "letterbox"])
def test_the_models_preprocessing_follows_the_transform(channels, resize):
    spec = classifier(channels, resize=resize, mean=[9], std=[2], channel_order="bgr" if channels == 3 else "rgb")
    pictures = noisy_pictures(1, (40, 48, channels))
    batch = only_batch(batches_of(spec, pictures, transform=A.Compose([A.VerticalFlip(p=1)], strict=True)))
    np.testing.assert_array_equal(batch.images[0], preprocess(pictures[0, ::-1], spec))


@pytest.mark.parametrize("how", [{}, {"antialias": False, "interpolation": "bicubic"}, {"resize": "letterbox"}])
def test_a_picture_of_the_inputs_size_is_taken_as_it_is(how):
    pictures = noisy_pictures(1)
    batch = only_batch(batches_of(classifier(size=(24, 32), **how), pictures, transform=A.Crop(3, 5, 35, 29)))
    np.testing.assert_array_equal(batch.images[0], pictures[0, 5:29, 3:35])


def test_scales_and_mixup_apply_after_the_transform():
    pictures = noisy_pictures(2)
    batch = only_batch(batches_of(classifier(), pictures, transform=A.Crop(0, 0, 32, 32), scales=[2], mixup=1))
    doubled = np.float32([Image.fromarray(each[:32, :32]).resize((64, 64), Image.BILINEAR) for each in pictures])
    expected = np.tensordot(batch.targets["probabilities"][:, :2], doubled, 1)
    np.testing.assert_allclose(batch.images, expected, atol=1e-3)


def test_a_file_comes_upright_and_a_pillow_image_may_come_back(tmp_path):
    pixels, exif = noisy_pictures(1, (32, 32, 3))[0], Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    batches = batches_of(classifier(), [str(tmp_path / "a.png")], None, lambda image: {"image": Image.fromarray(image)})
    np.testing.assert_array_equal(only_batch(batches).images[0], pixels[::-1, ::-1])


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
def test_boxes_follow_the_pixels_through_albumentations(resize):
    picture = np.zeros((1, 100, 200, 3), np.uint8)
    picture[:, 30:70, 60:120] = 255
    steps = [A.RandomCrop(80, 150), A.HorizontalFlip(), A.RandomRotate90(), A.Affine(scale=(0.7, 1), rotate=(-20, 20))]
    target = np.float32([[0.3, 0.3, 0.6, 0.7, 2, PLAIN]])
    batches = batches_of(detector(resize), picture, [target], A.Compose(steps, BOX_PARAMS))
    for step in range(12):
        batch = only_batch(batches, step)
        shown = Image.fromarray(batch.images[0, ..., 0] > 160).getbbox()
        np.testing.assert_allclose(batch.targets["boxes"][0, 0], shown, atol=2.5)
        assert batch.targets["labels"].tolist() == [[2]]


def test_boxes_keep_their_class_and_kind_when_others_are_dropped():
    right_half = A.Compose([A.Crop(64, 0, 128, 96)], BOX_PARAMS)
    targets = boxes_after(right_half)
    np.testing.assert_allclose(targets["boxes"][0], [[0, 48, 128, 96], [0, 0, 64, 24]], atol=1e-3)
    assert (targets["labels"].tolist(), targets["scores"].tolist()) == ([[1, 1]], [[0, 1]])
    geometry = BoxGeometry(4)
    result = right_half(image=np.zeros((96, 128, 3), np.uint8), **geometry.to_keys(BOXES, (128, 96)))
    assert geometry.from_keys(result, BOXES, (64, 96))[:, 4:].tolist() == [[1, CROWD], [1, DIFFICULT]]


@pytest.mark.parametrize("target", [BOXES[:0], BOXES[:1]])
def test_a_picture_may_have_no_boxes_before_or_after(target):
    assert not boxes_after(A.Compose([A.Crop(64, 0, 128, 96)], BOX_PARAMS), target)["scores"].any()


def test_lists_float_labels_and_overhanging_corners_may_come_back():
    def transform(image, bboxes, labels):
        return {"image": image, "bboxes": [(-1e-4, 2, 128.001, 9), (-90, 0, 10, 9)], "labels": [3.0, 2.0]}

    targets = boxes_after(transform)
    np.testing.assert_allclose(targets["boxes"][0], [[0, 2, 128, 9], [0, 0, 10, 9]], atol=1e-4)
    assert (targets["labels"].tolist(), targets["scores"].tolist()) == ([[3, 2]], [[1, 0]])  # too little of one shows


def test_the_data_sets_arrays_cannot_be_altered():
    def overwrite(image, bboxes, labels):
        image[:], bboxes[:], labels[:] = 0, (2, 2, 5, 5), 0
        return {"image": image, "bboxes": bboxes, "labels": labels}

    pictures, target = noisy_pictures(1), BOXES.copy()
    assert not only_batch(batches_of(detector(), pictures, [target], overwrite)).images.any()
    np.testing.assert_array_equal(pictures, noisy_pictures(1))
    np.testing.assert_array_equal(target, BOXES)


def pipeline():
    return A.Compose([A.RandomCrop(32, 32), A.OneOf([A.GaussNoise(), A.RandomBrightnessContrast()], p=1)])


def around_a_pipeline():
    inner = pipeline()
    return lambda image: inner(image=image)


class HoldsAPipeline:
    def __init__(self):
        self.inner = pipeline()

    def __call__(self, image):
        return self.inner(image=image)


def with_global_generators_and_one_buffer():
    buffer = np.zeros((32, 32, 3), np.uint8)

    def transform(image):
        buffer[:] = image[:32, :32] + np.random.randint(256, size=3, dtype=np.uint8)
        time.sleep(0.001)  # another thread would run now
        buffer[:] = np.roll(buffer, random.randrange(32), 0)
        return {"image": buffer}

    return transform


@pytest.mark.parametrize(
    "make",
    [
        pipeline,
        around_a_pipeline,
        HoldsAPipeline,
        lambda: functools.partial(pipeline(), force_apply=True),
        with_global_generators_and_one_buffer,
    ],
)
def test_a_batch_depends_on_the_seed_and_step_alone_and_global_state_is_kept(make):
    pictures = noisy_pictures(1).repeat(4, 0)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    batches = batches_of(classifier(), pictures, transform=make())
    on_threads = np.stack([batch.images for batch in prefetched(functools.partial(only_batch, batches), range(4), 3)])
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert len(np.unique(on_threads.reshape(16, -1), axis=0)) == 16

    second_worker = batches_of(classifier(), pictures, transform=make(), workers=2, rank=1, batch_size=2)
    np.testing.assert_array_equal(only_batch(second_worker, 3).images, on_threads[3, 2:])
    other_seed = batches_of(classifier(), pictures, transform=make(), seed=1)
    assert not np.array_equal(only_batch(other_seed).images, on_threads[0])


def test_the_steps_of_a_pipeline_draw_apart():
    pictures = noisy_pictures(1, (32, 32, 3)).repeat(40, 0)
    batch = only_batch(batches_of(classifier(), pictures, transform=A.Compose([A.HorizontalFlip(), A.VerticalFlip()])))
    assert len(np.unique(batch.images, axis=0)) == 4


class Layer:
    def __call__(self, *args, **kwargs):
        return self.forward(*args, **kwargs)

    def forward(self, img):
        return img


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ([A.HorizontalFlip()], "such as A.Compose.*not list"),
        (lambda img: img, r"called as transform\(image=...\), and takes \(img\).*torchvision"),
        (Layer(), r"takes \(img\)"),
        (lambda image: image, "returned ndarray, not a mapping"),
        (lambda image: {"img": image}, "returned no image"),
        (lambda image: {"image": "a.png"}, "returned str as its image"),
        (A.Compose([A.Normalize()]), "float32 image.*leave out Normalize"),
        (lambda image: {"image": image.transpose(2, 0, 1)}, r"shape \(3, 40, 48\).*ToTensorV2"),
        (lambda image: {"image": image[..., 0]}, r"shape \(40, 48\), not \(height, width, 3\)"),
        (lambda image: {"image": image[:0]}, r"shape \(0, 48, 3\)"),
        (A.Compose([A.HorizontalFlip()], BOX_PARAMS), "this task has no boxes"),
    ],
)
def test_a_mistake_with_the_picture_is_named(transform, message):
    with pytest.raises(ZooError, match=message):
        only_batch(batches_of(classifier(), noisy_pictures(), transform=transform))


def test_paddles_transforms_are_refused_with_a_wrapper_that_works():
    from paddle.vision import transforms

    flip, pictures = transforms.RandomVerticalFlip(1), noisy_pictures(1, (32, 32, 3))
    for transform in (flip, transforms.Compose([flip])):
        with pytest.raises(ZooError, match="lambda image"):
            batches_of(classifier(), pictures, transform=transform)
    batches = batches_of(classifier(), pictures, transform=lambda image: {"image": flip(Image.fromarray(image))})
    np.testing.assert_array_equal(only_batch(batches).images, pictures[:, ::-1])


def flip_with(bbox_params):
    return A.Compose([A.HorizontalFlip()], bbox_params)


def returning(**changes):
    return lambda **example: example | {key: change(example[key]) for key, change in changes.items()}


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (flip_with(None), "has no bbox_params"),
        (A.HorizontalFlip(), r"has no bbox_params.*A.Compose"),
        (lambda inner=flip_with(None), **example: inner(**example), "moves pixels and has no bbox_params"),  # noqa: B008
        (flip_with(A.BboxParams("pascal_voc")), "label_fields=None"),
        (flip_with(A.BboxParams("pascal_voc", ["class_labels"])), r"label_fields=\['class_labels'\]"),
        (flip_with(A.BboxParams("coco", ["labels"])), "format 'coco'"),
        (flip_with({"format": "yolo", "label_fields": ["labels"]}), "format 'yolo'"),
        (lambda image: {"image": image}, r"called as transform\(image=..., bboxes=..., labels=...\)"),
        (lambda image, **rest: {"image": image}, "no bboxes and no labels"),
        (returning(bboxes=lambda boxes: boxes[1:]), "2 bboxes and 3 labels"),
        (returning(bboxes=lambda boxes: boxes.T), r"bboxes of shape \(4, 3\)"),
        (returning(bboxes=lambda boxes: 128 - boxes), "out of order"),
        (returning(bboxes=lambda boxes: boxes * np.nan), "not finite"),
        (returning(bboxes=lambda boxes: boxes / 128), "as fractions"),
        (returning(labels=lambda labels: ["cat"] * 3), "list of numbers"),
        (returning(labels=lambda labels: labels + 0.5), "the labels 3.5"),
        (returning(labels=lambda labels: -labels), "the labels -3"),
    ],
)
def test_a_mistake_with_the_boxes_is_named(transform, message):
    with pytest.raises(ZooError, match=message):
        boxes_after(transform)


def test_a_function_may_keep_the_boxes_from_a_pipeline_of_colours():
    colours = A.Compose([A.InvertImg(p=1)])
    targets = boxes_after(lambda image, **rest: colours(image=image) | rest)
    np.testing.assert_equal(targets, boxes_after(unchanged))


def test_the_users_exception_keeps_its_traceback_and_the_global_state():
    def broken(image):
        raise TypeError("mine")

    state = random.getstate()
    with pytest.raises(TypeError, match="mine") as caught:
        only_batch(batches_of(classifier(), noisy_pictures(), transform=broken))
    assert traceback.extract_tb(caught.tb)[-1].name == "broken"
    assert random.getstate() == state
