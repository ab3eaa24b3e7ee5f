"""DETR's match and loss. The expected values are transformers', whose code for them is the paper's."""

import numpy as np
import pytest

import zoo
from tests.oracle import detr, noise
from tests.support import TINY_DETR, assert_parity, outputs
from zoo.backends import lookup as backends
from zoo.data.preprocessing import preprocess_with_frame
from zoo.graph.spec import BuiltSpec
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run
from zoo.tasks import lookup as tasks
from zoo.tasks.detection.box_coder import DetectionSettings
from zoo.tasks.detection.detr_loss import detr_terms, match
from zoo.training.batches import stack_targets


def differentiate(backend, logits, boxes, targets):
    """The terms, and their sum's gradients for the logits and the boxes."""
    xp = backends.load(backend).tensor_ops
    inputs = [xp.tensor(logits), xp.tensor(boxes)]

    def compute():
        by_layer = ([each[layer] for layer in range(len(logits))] for each in inputs)
        return detr_terms(xp, *by_layer, {name: xp.tensor(array) for name, array in targets.items()})

    if backend == "tf":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(inputs)
            total = sum((terms := compute()).values())
        gradients = tape.gradient(total, inputs)
    else:
        import paddle

        for each in inputs:
            each.stop_gradient = False
        gradients = paddle.grad(sum((terms := compute()).values()), inputs)
    return [float(term) for term in terms.values()], *map(xp.numpy, gradients)


@pytest.mark.parametrize("case", detr.BOX_COUNTS)
def test_the_match_is_transformers(case):
    logits, boxes, targets = detr.loss_inputs(case)
    for index, count in enumerate(detr.BOX_COUNTS[case]):
        low, high = np.split(targets["boxes"][index, :count], 2, 1)
        true, labels = np.hstack([(low + high) / 2, high - low]), targets["labels"][index, :count].astype(int)
        pairs = match(logits[-1, index], boxes[-1, index], true, labels)
        np.testing.assert_array_equal(pairs, detr.expected()[f"{case} match {index}"])


@pytest.mark.parametrize("case", detr.BOX_COUNTS)
def test_the_loss_and_its_gradients_are_transformers(case, backend):
    terms, *gradients = differentiate(backend, *detr.loss_inputs(case))
    assert terms == pytest.approx(detr.expected()[f"{case} terms"], rel=1e-5)
    assert sum(terms) == pytest.approx(detr.expected()[f"{case} loss"], rel=1e-5)
    for name, actual in zip(("logits", "boxes"), gradients, strict=True):
        expected = detr.expected()[f"{case} {name} gradient"]
        assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()


def test_the_loss_of_a_whole_model_has_transformers_auxiliary_terms(tmp_path, backend):
    detr.save_folder(tmp_path, detr.records()["auxiliary"])
    loaded = load_to_run(parse_model(tmp_path))
    task, xp = tasks.of(loaded.spec), backends.load(backend).tensor_ops
    image, frame = preprocess_with_frame(noise.pictures()[0], loaded.spec)
    targets = stack_targets([task.encode_target(np.array([[0.2, 0.2, 0.8, 0.6, 0, 0]]), frame, image.shape[:2])])
    model = backends.load(backend).build(BuiltSpec(task.training_spec(), "NHWC"), loaded.weights)
    results = list(map(xp.tensor, outputs(model, image.transpose(2, 0, 1)[None])))
    loss = task.loss(DetectionSettings(), "NHWC").total(xp, results, {k: xp.tensor(v) for k, v in targets.items()})
    assert float(loss) == pytest.approx(detr.expected()["auxiliary loss"], rel=1e-4)


def test_an_auxiliary_output_is_that_of_a_model_that_ends_at_its_layer():
    deep, shallow = (zoo.describe("detr_resnet50", **TINY_DETR | {"decoder_depth": depth}) for depth in (2, 1))
    weights = noise.weights({name: param.shape for name, param in deep.graph.params.items()})
    for_training = tasks.of(deep).training_spec()
    assert for_training.graph.params == deep.graph.params
    actual, expected = (
        outputs(backends.load("paddle").build(BuiltSpec(spec, "NCHW"), weights), noise.images(32))
        for spec in (for_training, shallow)
    )
    assert_parity(actual[2:], expected)


def one_picture(scores):
    """Three queries: on the first box, inside the second, and apart from both."""
    boxes = np.float32([[[[0.2, 0.2, 0.2, 0.3], [0.7, 0.7, 0.1, 0.1], [0.2, 0.8, 0.1, 0.1]]]])
    corners = np.float32([[[0.1, 0.1, 0.35, 0.3], [0.5, 0.5, 1, 1]]])
    targets = {"boxes": corners, "labels": np.float32([[1, 0]]), "scores": np.float32([scores])}
    return np.zeros((1, 1, 3, 3), np.float32), boxes, targets


def test_a_box_with_a_score_of_0_is_neither_an_object_nor_background():
    _, by_logits, by_boxes = differentiate("paddle", *one_picture([1, 0]))
    assert by_logits[0, 0].any(1).tolist() == [True, False, True]
    assert by_boxes[0, 0].any(1).tolist() == [True, False, False]


def test_a_box_of_a_mixup_counts_for_its_share():
    _, _, whole = differentiate("paddle", *one_picture([1, 1]))
    _, _, mixed = differentiate("paddle", *one_picture([0.75, 0.25]))
    np.testing.assert_allclose(mixed[0, 0], whole[0, 0] * [[1.5], [0.5], [0]], atol=1e-5)
