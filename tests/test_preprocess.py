"""`zoo.tf.preprocess` and `zoo.paddle.preprocess`, inside each framework's own input pipeline."""

import io
import pickle

import keras
import numpy as np
import paddle
import pytest
import tensorflow as tf
from attrs import evolve
from paddle.vision import transforms
from paddle.vision.datasets import DatasetFolder, ImageFolder
from PIL import Image

import zoo
from tests.support import tiny
from zoo.graph.initializers import initial_weights
from zoo.graph.spec import UNSCALED
from zoo.loading.reference import Loaded

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 21, 30, 5), np.uint8)
RGB = PIXELS[..., :3]
KINDS = {
    "crop": (3, zoo.Preprocessing(interpolation="bicubic")),
    "stretch": (3, zoo.Preprocessing("stretch", interpolation="nearest")),
    "letterbox": (3, zoo.Preprocessing("letterbox")),
    "bgr": (3, zoo.Preprocessing(channel_order="bgr", scale=1.0, antialias=False, crop_rounding="paddle")),
    "grey": (1, zoo.Preprocessing(mean=(0.5,), std=(0.25,))),
    "five channels": (5, zoo.Preprocessing(mean=(0.1, 0.2, 0.3, 0.4, 0.5), std=(0.25,))),
}


def spec_of(kind="crop"):
    channels, preprocessing = KINDS[kind]
    g = zoo.Builder((12, 16), channels)
    return zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(g.input), 2)), preprocessing=preprocessing)


def predictor_of(kind="crop", layout="NHWC"):
    spec = spec_of(kind)
    return zoo.Predictor(Loaded(spec, initial_weights(spec.graph, 0)), backend="tf", data_format=layout)


def of_any_size(pictures):
    signature = tf.TensorSpec([None] * pictures[0].ndim, pictures[0].dtype)
    return tf.data.Dataset.from_generator(lambda: iter(pictures), output_signature=signature)


def stacked(dataset):
    return np.stack(list(dataset))


def same(actual, expected):
    return np.asarray(actual).dtype == np.float32 and np.array_equal(actual, expected)


def two_workers(dataset, batch_size):
    return paddle.io.DataLoader(dataset, batch_size=batch_size, num_workers=2, use_shared_memory=False, timeout=120)


@pytest.mark.parametrize("kind", KINDS)
def test_each_preprocessing_equals_the_predictors(kind, layout):
    predictor = predictor_of(kind, layout)
    pictures = PIXELS if kind == "five channels" else RGB
    expected = predictor.preprocess(pictures)
    preprocess = zoo.tf.preprocess(predictor)
    before = of_any_size(pictures).map(preprocess, tf.data.AUTOTUNE).batch(3)
    after = of_any_size(pictures).batch(3).map(preprocess, tf.data.AUTOTUNE)
    for dataset in (before, after):
        assert dataset.element_spec.shape.as_list() == [None, *expected.shape[1:]]
        assert same(next(iter(dataset)), expected)
    transform = pickle.loads(pickle.dumps(zoo.paddle.preprocess(predictor)))
    assert same(transform(pictures), expected)
    assert same(transform(pictures[1]), expected[1])
    assert same(transform(paddle.to_tensor(pictures.transpose(0, 3, 1, 2))).numpy(), expected)


@pytest.mark.parametrize("name", ["resnet18", pytest.param("yolov3_tiny", marks=pytest.mark.exhaustive)])
def test_real_photos_equal_the_predictors_in_tf_data_and_in_two_workers(name, data):
    model = name if name == "resnet18" else zoo.build(name, "tf", width=1)
    predictor = zoo.Predictor(model, backend="tf")
    files = sorted(map(str, (data / "photos").iterdir()))
    expected = predictor.preprocess(files)
    paths = tf.data.Dataset.from_tensor_slices(files)
    contents = paths.map(tf.io.read_file)
    decoded = contents.map(lambda content: tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE"))
    for dataset in (paths, contents, decoded):
        assert same(stacked(dataset.map(zoo.tf.preprocess(model), tf.data.AUTOTUNE)), expected)
    loader = two_workers(ImageFolder(str(data / "photos"), transform=zoo.paddle.preprocess(predictor.spec)), 2)
    assert same(np.concatenate([batch.numpy() for (batch,) in loader]), expected.transpose(0, 3, 1, 2))


def test_a_model_may_be_named_in_any_way(backend, tmp_path):
    preprocess, habit = {"tf": (zoo.tf.preprocess, "NHWC"), "paddle": (zoo.paddle.preprocess, "NCHW")}[backend]
    model = tiny(backend, data_format="NCHW" if habit == "NHWC" else "NHWC")
    assert same(preprocess(model)(RGB), zoo.Predictor(model).preprocess(RGB))
    zoo.save(model, tmp_path / "m.safetensors")
    expected = zoo.Predictor(model, data_format=habit).preprocess(RGB)
    for argument in (zoo.describe(model), tmp_path / "m.safetensors"):
        assert same(preprocess(argument)(RGB), expected)
    with pytest.raises(zoo.ZooError, match="a model must be a name"):
        preprocess(RGB)


def test_a_plain_name_has_the_preprocessing_of_its_default_weights():
    tagged = zoo.describe("resnet50.a1_in1k")
    assert tagged.preprocessing != zoo.describe("resnet50").preprocessing
    assert same(zoo.paddle.preprocess("resnet50")(RGB), zoo.paddle.preprocess(tagged)(RGB))


def test_a_preprocessing_that_nobody_stated_gets_a_note(caplog):
    zoo.tf.preprocess(evolve(spec_of(), preprocessing=UNSCALED, defaults=("preprocessing",)))
    assert "does not say how its input is prepared" in caplog.text


def test_tf_data_takes_grey_and_transparent_pictures():
    predictor = predictor_of()
    for pictures in (PIXELS[..., 0], PIXELS[..., :1], PIXELS[..., :4]):
        expected = predictor.preprocess([Image.fromarray(np.squeeze(picture)) for picture in pictures])
        assert same(stacked(of_any_size(pictures).map(zoo.tf.preprocess(predictor))), expected)


def test_strings_are_read_as_the_predictor_reads_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn
    files = [tmp_path / name for name in ("türned.jpg", "ends in zeros.bmp", "no zeros.ppm")]
    Image.fromarray(RGB[0]).save(files[0], exif=exif)
    Image.fromarray(RGB[1]).save(files[1])
    Image.fromarray(RGB[2] | 1).save(files[2])
    predictor = predictor_of()
    expected, preprocess = predictor.preprocess(files), zoo.tf.preprocess(predictor)
    for strings in (list(map(str, files)), [file.read_bytes() for file in files]):
        dataset = tf.data.Dataset.from_tensor_slices(strings)
        assert same(stacked(dataset.map(preprocess)), expected)
        assert same(next(iter(dataset.batch(3).map(preprocess))), expected)
        assert same(preprocess(tf.constant(strings[1])), expected[1])
        assert same(preprocess(strings), expected)


def test_the_floats_and_labels_of_keras_loader_pass(colours):
    predictor = predictor_of()
    pairs = keras.utils.image_dataset_from_directory(colours, image_size=(12, 14), batch_size=48, shuffle=False)
    inputs, labels = next(iter(pairs.map(zoo.tf.preprocess(predictor))))
    assert same(inputs, predictor.preprocess(pairs.file_paths))
    assert labels.numpy().tolist() == [0] * 16 + [1] * 16 + [2] * 16


def test_other_numbers_from_0_to_255_are_rounded_to_pixels():
    predictor = predictor_of()
    preprocess = zoo.tf.preprocess(predictor)
    ringing = tf.image.resize(255 * (RGB[0] // 128), (50, 70), "bicubic")
    assert ringing.numpy().min() < -20
    assert same(preprocess(ringing), predictor.preprocess(tf.saturate_cast(tf.round(ringing), tf.uint8).numpy())[0])
    for dtype in (tf.bfloat16, tf.float64, tf.int32):
        assert same(preprocess(tf.cast(RGB, dtype)), predictor.preprocess(RGB))
    assert same(preprocess(tf.zeros((4, 4, 3))), predictor.preprocess(np.zeros((4, 4, 3), np.uint8))[0])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (RGB[0] / 255, "looks scaled already"),
        (RGB[0] / 127.5 - 1, "from -1 to 1. Give pixels from 0 to 255"),
        ((RGB[0] / 510 + 0.5 - 0.45) / 0.225, "looks scaled already"),  # a bright picture, normalised
        (RGB[0] - 115.0, "from -115 to 140"),
        (RGB[0] * 257.0, "Give pixels from 0 to 255"),
        (np.where(RGB[0] == 7, np.nan, RGB[0]), "from nan to nan"),
        (np.uint16(RGB[0]), "cannot be uint16"),
        (RGB[0, 0, 0], r"not \(3,\)"),
        (RGB[..., 0], "must have its 3 channels last"),
    ],
)
def test_what_is_no_picture_from_0_to_255_is_refused(picture, message):
    preprocess = zoo.tf.preprocess(spec_of())
    with pytest.raises(zoo.ZooError, match=message):
        preprocess(tf.constant(picture))
    with pytest.raises(tf.errors.OpError, match=message):
        list(tf.data.Dataset.from_tensors(picture).map(preprocess))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.paddle.preprocess(spec_of())(picture)


def test_floats_of_only_0_and_1_get_one_note(caplog):
    zoo.paddle.preprocess(spec_of())(np.float32(RGB // 128))
    (note,) = caplog.messages
    assert "taken as nearly black" in note


def test_a_tensor_of_unknown_rank_is_one_picture():
    predictor = predictor_of()
    preprocess = zoo.tf.preprocess(predictor)
    decoded = tf.data.Dataset.from_tensors(tf.io.encode_png(RGB[0])).map(tf.io.decode_image)
    assert decoded.element_spec.shape.rank is None
    assert decoded.map(preprocess).element_spec.shape == (12, 16, 3)
    assert same(stacked(decoded.map(preprocess)), predictor.preprocess(RGB[0]))
    with pytest.raises(tf.errors.OpError, match="state the rank"):
        list(decoded.batch(1).map(preprocess))


def test_what_tf_data_cannot_preprocess_is_explained():
    preprocess = zoo.tf.preprocess(spec_of())
    for argument, message in [
        (keras.Input((None, None, 3)), "cannot be a layer"),
        (tf.ragged.stack([RGB[0], RGB[1, :5]]), "before batching"),
        ({"picture": RGB[0]}, "no 'image'"),
        (tf.constant("ram://dog.jpg"), "tf.io.read_file"),
        (tf.constant([["dog.jpg"]]), "vector of paths"),
        (tf.constant("missing.jpg"), "cannot read missing.jpg"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            preprocess(argument)


def test_targets_pass_unchanged_and_a_detectors_get_a_note(caplog):
    predictor = predictor_of()
    expected = predictor.preprocess(RGB[0])[0]
    (record,) = tf.data.Dataset.from_tensors({"image": RGB[0], "label": 7}).map(zoo.tf.preprocess(predictor))
    assert same(record["image"], expected) and record["label"] == 7
    inputs, label = zoo.paddle.preprocess(predictor)((RGB[0], 7))
    assert same(inputs, expected) and label == 7
    assert not caplog.records
    detector, boxes = zoo.describe("yolov3_tiny", input_size=32), np.float32([[1, 2, 3, 4]])
    tf.data.Dataset.from_tensors((RGB[0], boxes)).map(zoo.tf.preprocess(detector))
    zoo.paddle.preprocess(detector)((RGB[0], boxes))
    assert caplog.text.count("Move boxes and masks to match") == 2


@pytest.mark.parametrize("image_backend", ["pil", "cv2"])
def test_it_ends_a_compose_in_a_loader_with_two_workers(image_backend, colours, monkeypatch):
    monkeypatch.setattr("paddle.vision.image._image_backend", image_backend)
    predictor = predictor_of(layout="NCHW")
    transform = transforms.Compose([transforms.RandomHorizontalFlip(1.0), zoo.paddle.preprocess(predictor)])
    dataset = DatasetFolder(str(colours), transform=transform)
    mirrored = [np.asarray(Image.open(path))[:, ::-1] for path, _ in dataset.samples]
    inputs, labels = map(paddle.concat, zip(*two_workers(dataset, 8), strict=True))
    assert same(inputs.numpy(), predictor.preprocess(mirrored))
    assert labels.tolist() == dataset.targets


def test_the_paddle_transform_takes_every_kind_of_picture(tmp_path):
    predictor = predictor_of(layout="NCHW")
    expected, transform = predictor.preprocess(RGB[0])[0], zoo.paddle.preprocess(predictor)
    image = Image.fromarray(RGB[0])
    image.save(path := tmp_path / "p.png")
    for picture in (image, path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), np.float32(RGB[0])):
        assert same(transform(picture), expected)
    for pixels in (RGB[0], RGB[0].transpose(2, 0, 1)):
        assert same(transform(paddle.to_tensor(pixels)).numpy(), expected)
    with pytest.raises(zoo.ZooError, match="looks scaled already"):
        transform(transforms.ToTensor()(image))
