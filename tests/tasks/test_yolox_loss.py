"""SimOTA and YOLOX's loss against the official code; see tests/oracle/make_yolox.py."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.oracle import yolox as inputs
from zoo.backends import lookup as backends
from zoo.base.arrays import relayout
from zoo.base.tensor_ops import NUMPY
from zoo.graph.spec import BuiltSpec
from zoo.tasks import lookup as tasks
from zoo.tasks.detection import maps, simota
from zoo.tasks.detection.box_coder import DetectionSettings
from zoo.tasks.detection.cells import cells_of
from zoo.tasks.detection.yolo_loss import YoloLoss

OFFICIAL = dict(np.load(support.ROOT / "tests/oracle/yolox.npz"))
SPEC = zoo.describe("yolox_nano", width=1 / 16, num_classes=inputs.CLASSES, input_size=inputs.SIZE)


def loss_and_gradients(backend, raw, *targets, layout="NCHW", is_traced=False):
    """Of maps in NCHW, and so are the gradients."""
    loss = YoloLoss(backends.load(backend).tensor_ops, BuiltSpec(SPEC, layout), 0.7, 0.0)
    raw = [np.ascontiguousarray(relayout(each, "NCHW", layout), np.float32) for each in raw]
    if backend == "paddle":
        import paddle

        tensors = [paddle.to_tensor(each, stop_gradient=False) for each in raw]
        value = loss(tensors, *targets)
        gradients = paddle.grad(value, tensors)
    else:
        import tensorflow as tf

        tensors = list(map(tf.Variable, raw))
        with tf.GradientTape() as tape:
            value = (tf.function(loss.__call__, autograph=False) if is_traced else loss)(tensors, *targets)
        gradients = tape.gradient(value, tensors)
    return float(value), [relayout(each.numpy(), layout, "NCHW") for each in gradients]


def test_simota_gives_each_box_the_official_cells():
    outputs = [relayout(each, "NCHW", "NHWC") for each in inputs.maps()]
    sizes = maps.sizes_of(SPEC.graph)
    raw = maps.join_maps(NUMPY, SPEC, outputs, sizes)
    predicted, _ = tasks.of(SPEC).coder.decode(NUMPY, outputs)
    boxes, labels = inputs.truth()
    for picture, count in enumerate((4, 0, 60)):
        truth = boxes[picture, :count], labels[picture, :count].astype(int)
        taken = simota.assign(raw[picture], predicted[picture], *truth, cells_of(SPEC.graph, sizes))
        owners = np.full(len(raw[picture]), -1)
        owners[taken.cells] = taken.boxes
        assert np.array_equal(owners, OFFICIAL["owners"][picture])
        assert len(taken.cells) >= count


def test_each_term_is_the_official_one(backend):
    xp = backends.load(backend).tensor_ops
    boxes, labels = inputs.truth()
    targets = {"boxes": xp.tensor(boxes), "labels": xp.tensor(labels), "scores": xp.tensor(np.ones_like(labels))}
    terms = tasks.of(SPEC).loss(DetectionSettings(), "NCHW").terms(xp, list(map(xp.tensor, inputs.maps())), targets)
    assert list(terms) == ["iou", "objectness", "class", "l1"]
    np.testing.assert_allclose(list(map(float, terms.values())), OFFICIAL["terms"], rtol=1e-5)


@pytest.mark.parametrize(("backend", "is_traced"), [("tf", False), ("tf", True), ("paddle", False)])
def test_the_gradients_are_the_official_ones(backend, is_traced, layout):
    value, gradients = loss_and_gradients(backend, inputs.maps(), *inputs.truth(), layout=layout, is_traced=is_traced)
    assert value == pytest.approx(OFFICIAL["terms"].sum(), rel=1e-5)
    support.assert_parity(gradients, [OFFICIAL[f"gradient {level}"] for level in range(3)])


def test_a_batch_without_boxes_is_all_background(backend):
    raw = inputs.maps()
    value, _ = loss_and_gradients(backend, raw, np.zeros((3, 0, 4)), np.zeros((3, 0)))
    assert value == pytest.approx(sum(np.logaddexp(0, each[:, 4]).sum() for each in raw), rel=1e-5)


def test_the_cells_inside_a_box_with_score_0_learn_nothing():
    boxes = np.float32([[[0, 0, 64, 96]]] * 3)
    _, gradients = loss_and_gradients("paddle", inputs.maps(), boxes, np.zeros((3, 1)), np.zeros((3, 1)))
    for gradient in gradients:
        left, right = np.split(gradient, 2, axis=3)
        assert not left.any()
        assert right[:, 4].all()


def test_huge_sizes_keep_the_gradient_finite(backend):
    raw = inputs.maps()
    raw[0][:, 2:4] = 200
    value, gradients = loss_and_gradients(backend, raw, *inputs.truth())
    assert np.isfinite(value) and all(np.isfinite(each).all() for each in gradients)


def test_what_the_loss_cannot_use_is_refused(backend):
    boxes, labels = inputs.truth()
    with pytest.raises(zoo.ZooError, match="labels from 0 to 2"):
        loss_and_gradients(backend, inputs.maps(), boxes, labels + 1)
    with pytest.raises(zoo.ZooError, match="has no label_smoothing"):
        YoloLoss(backends.load(backend).tensor_ops, BuiltSpec(SPEC, "NCHW"), 0.7, 0.1)
