from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.support import assert_parity, tiny
from zoo.base.arrays import relayout


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_logits_equal_timms_from_the_image_file_on(name, backend, layout, data):
    expected = np.load(data / f"timm_logits/{name}.npz")
    assert len(expected.files) == 7
    model = zoo.build(name.partition(".")[0], backend, pretrained=True, data_format=layout)
    predictor = zoo.Predictor(model)
    batch = predictor.preprocess([data / "photos" / file for file in expected.files])
    for logits in (predictor.run(batch), support.outputs(model, relayout(batch, layout, "NCHW"))[0]):
        assert_parity(list(logits), [expected[file].ravel() for file in expected.files])


def test_a_batch_of_large_maps_keeps_its_order_in_every_output():
    """Paddle runs it in pieces."""
    model = tiny("paddle", features_only=True, input_size=1024)
    batch = support.noise(zoo.describe(model), 5)
    assert_parity(zoo.Predictor(model).run(batch), support.outputs(model, batch))


def test_paths_pillow_images_and_arrays_get_the_same_answer(data):
    path = data / "photos/eagle.jpg"
    with Image.open(path) as image:
        results = zoo.Predictor("resnet18", backend="paddle").predict([path, image, np.asarray(image)], top_k=2)
    logits = np.load(data / "timm_logits/resnet18.a1_in1k.npz")["eagle.jpg"].ravel()
    assert [result.image for result in results] == [str(path), None, None]
    for result in results:
        assert [each.index for each in result.predictions] == np.argsort(-logits)[:2].tolist()
        assert result.predictions[0].score == pytest.approx(np.exp(logits).max() / np.exp(logits).sum(), rel=1e-3)
        assert result.predictions[0].label == "kite"  # the bird


@pytest.fixture(scope="module")
def predictor():
    return zoo.Predictor(tiny("paddle"), batch_size=2)


def test_it_keeps_a_snapshot_and_serves_threads(backend):
    model = tiny(backend, data_format="NCHW")
    predictor, batch = zoo.Predictor(model), support.noise(zoo.describe(model), 16)
    (expected,) = support.outputs(model, batch)
    zoo.load_weights(model, {name: np.ones_like(value) for name, value in zoo.get_weights(model).items()})
    with ThreadPoolExecutor(4) as pool:
        assert_parity(np.concatenate(list(pool.map(predictor.run, np.split(batch, 8)))), expected)


def test_a_stream_reads_only_a_little_ahead(predictor):
    taken = []
    pictures = (taken.append(index) or np.zeros((8, 8, 3), np.uint8) for index in range(10**9))
    assert len(next(predictor.stream(pictures)).predictions) == 5
    assert len(taken) <= 8


def test_an_unreadable_image_raises_or_is_reported(predictor, tmp_path):
    pictures = [tmp_path / "none.png", np.zeros((8, 8), np.float32), np.zeros((8, 8), np.uint8)]
    with pytest.raises(zoo.ZooError, match=r"cannot read .*none\.png: No such file"):
        predictor.predict(pictures)
    results = predictor.predict(pictures, skip_unreadable=True)
    assert [(bool(each.error), len(each.predictions)) for each in results] == [(True, 0), (True, 0), (False, 5)]


@pytest.mark.parametrize("batch", [np.ones((1, 32, 32, 3)), np.ones((3, 32, 32)), np.ones((1, 3, 32, 32), np.uint8)])
def test_run_names_the_batch_that_it_wants(predictor, batch):
    with pytest.raises(zoo.ZooError, match=r"NCHW, such as \(N, 3, 32, 32\)"):
        predictor.run(batch)


def test_a_name_without_weights_never_predicts():
    with pytest.raises(zoo.ZooError, match="no pretrained weights"):
        zoo.Predictor("alexnet", backend="paddle")
