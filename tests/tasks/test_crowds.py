"""Pictures with more boxes than COCO's 100."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import zoo
from zoo.data import boxes
from zoo.tasks.detection.average_precision import precision_curves
from zoo.tasks.detection.nms import suppress


def as_coco(pictures, describe):
    rows = [(image, *row) for image, picture in enumerate(pictures) for row in picture.tolist()]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": label} for label in range(4)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            | describe(last)
            for number, (image, x1, y1, x2, y2, label, last) in enumerate(rows, 1)
        ],
    }
    coco.createIndex()
    return coco


def cocos_precision(true, predicted):
    """COCOeval ignores a box whose area is out of range, and what matches it: VOC's rule for `difficult`."""
    truth = as_coco(true, lambda kind: {"iscrowd": kind == boxes.CROWD, "area": 1e20 if kind == boxes.DIFFICULT else 1})
    evaluation = COCOeval(truth, as_coco(predicted, lambda score: {"score": score, "area": 1}), "bbox")
    evaluation.params.areaRng = evaluation.params.areaRng[:1]
    evaluation.params.maxDets = [10_000]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]
    return {label: precision[..., label] for label in range(4) if precision[0, 0, label] >= 0}


def scene(rng, num_true, num_predicted, side):
    """On whole pixels and with rounded scores, so that overlaps and scores tie. No true box has the class 3."""
    low = rng.integers(0, side, (num_true + 1, 2))
    corners = np.column_stack([low, low + rng.integers(6, 12, low.shape)])
    labels = rng.integers(0, 3, len(low))
    kinds = rng.choice([boxes.PLAIN, boxes.DIFFICULT, boxes.CROWD], len(low), p=[0.85, 0.1, 0.05])
    aims = rng.integers(0, len(low), num_predicted)
    guessed_corners = corners[aims] + rng.choice([-1, 0, 0, 0, 1], (num_predicted, 4))
    guessed_labels = np.where(rng.random(num_predicted) < 0.8, labels[aims], rng.integers(0, 4, num_predicted))
    predicted = np.column_stack([guessed_corners, guessed_labels, rng.random(num_predicted).round(2)])
    return np.column_stack([corners, labels, kinds])[:num_true].astype(float), predicted


@pytest.mark.parametrize("seed", range(4))
def test_the_precision_curves_equal_pycocotools_with_its_limit_raised(seed):
    rng = np.random.default_rng(seed)
    counts = [(450, 700, 90), (0, 5, 20), (6, 0, 20), (30, 60, 6), (1, 3, 20)]
    true, predicted = zip(*(scene(rng, *each) for each in counts), strict=True)
    actual, expected = precision_curves(true, predicted), cocos_precision(true, predicted)
    assert list(actual) == list(expected) == [0, 1, 2]
    np.testing.assert_allclose(list(actual.values()), list(expected.values()), atol=1e-12)


def test_no_predictions_score_nothing():
    true, predicted = scene(np.random.default_rng(0), 20, 0, 50)
    assert not np.any(list(precision_curves([true], [predicted]).values()))


def test_thousands_of_boxes_are_suppressed_and_scored_without_a_table_of_all_pairs():
    """The best box has 40,000 copies, which must not crowd out the others."""
    low = np.indices((50, 50)).reshape(2, -1).T * 10.0
    true = np.column_stack([low, low + 8, np.zeros((2500, 2))])
    corners = np.concatenate([np.tile(true[0, :4], (40_000, 1)), true[:, :4]])
    scores = np.linspace(1, 0.5, len(corners))[:, None]
    tracemalloc.start()
    try:
        kept, labels = suppress(corners, scores, 0.1, 0.45, 5000)
        by_class = precision_curves([true], [np.column_stack([corners[kept], labels, scores[kept]])])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert by_class[0].tolist() == [[1] * 101] * 10
    assert peak < 2500 * 2500 * 8 / 3


@pytest.fixture(scope="module")
def shelves(tmp_path_factory):
    """Pictures with a box in each of 12 x 12 cells, and a detector that always answers just those."""
    folder = tmp_path_factory.mktemp("shelves")
    lines = [f"0 {(x + 0.5) / 12} {(y + 0.5) / 12} {10 / 192} {10 / 192}" for x, y in np.ndindex(12, 12)]
    for split in ("train", "val"):
        (folder / "data" / split).mkdir(parents=True)
        for index in range(2):
            Image.new("RGB", (192, 192), (index, len(split), 0)).save(folder / f"data/{split}/{index}.png")
            (folder / f"data/{split}/{index}.txt").write_text("\n".join(lines))
    (folder / "data/classes.txt").write_text("0\n")
    anchors = [[[90, 90]], [[10, 10]]]
    model = zoo.build("yolov3_tiny", "paddle", width=1, input_size=192, anchors=anchors, num_classes=1)
    weights = {name: np.zeros_like(value) for name, value in zoo.get_weights(model).items()}
    weights["levels.0.head.bias"][4:] = -20
    weights["levels.1.head.bias"][4:] = 5
    zoo.load_weights(model, weights)
    zoo.save(model, folder / "m.safetensors")
    return folder / "m.safetensors", folder / "data"


def test_eval_raises_the_cap_and_says_so(shelves, caplog):
    assert zoo.evaluate(*shelves, backend="paddle").map == 1
    assert "has 144 boxes, so up to 288 a picture are scored" in caplog.text


def test_validation_raises_the_cap_and_says_so_once(shelves, caplog, tmp_path):
    model, data = shelves
    fields = {"epochs": 2, "validate_every": 1, "batch_size": 2, "learning_rate": 1e-9, "scales": [], "mode": "eager"}
    run = zoo.train(model, data=data, out=tmp_path, backend="paddle", **fields)
    assert [row["map50"] for row in run.history] == [1, 1]
    assert caplog.text.count("up to 288 a picture") == 1


def test_predict_says_when_it_cut_boxes_unasked(shelves, caplog):
    model, data = shelves
    predictor = zoo.Predictor(model, backend="paddle")
    for top_k, count in [(200, 144), (3, 3)]:
        assert len(predictor.predict(data / "val/0.png", top_k=top_k)[0].predictions) == count
    assert not predictor.predict(data / "val/0.png", score_threshold=1)[0].predictions
    assert "were cut" not in caplog.text
    assert [len(result.predictions) for result in predictor.predict(data / "val")] == [100, 100]
    assert caplog.text.count("more than 100 boxes, and the rest were cut. To keep them, raise --top-k") == 1
