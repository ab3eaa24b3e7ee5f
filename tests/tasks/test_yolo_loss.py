import itertools

import numpy as np
import pytest

import zoo
from zoo.tasks.detection import anchor_loss

ANCHORS = [[[40, 30], [60, 70]], [[8, 10], [20, 14], [16, 28]]]
CLASSES = 4


def case(size, count, mixup, seed=0):
    """Maps in NCHW, with some predictions near a box; and boxes, of which two share a slot and one is padding."""
    rng = np.random.default_rng(seed)
    maps = [
        rng.normal(0, 0.7, (2, len(a) * 9, size[0] // s, size[1] // s)) for a, s in zip(ANCHORS, (32, 16), strict=True)
    ]
    sides = rng.uniform(6, 60, (2, count, 2))
    corner = rng.random((2, count, 2)) * (np.array(size[::-1]) - sides - 1)
    boxes = np.concatenate([corner, corner + sides], -1)
    if count > 2:
        boxes[0, 1], boxes[1, 2] = boxes[0, 0] + 0.01, 0
    scores = rng.uniform(0.1, 1, (2, count)) if mixup else np.ones((2, count))
    return maps, boxes, rng.integers(0, CLASSES, (2, count)), scores


def ours(backend, layout, maps, *targets, **options):
    model = zoo.build("yolov3_tiny", backend, width=1, anchors=ANCHORS, num_classes=CLASSES, data_format=layout)
    loss, turn = getattr(zoo, backend).YoloLoss(model, **options), (0, 1, 2, 3) if layout == "NCHW" else (0, 2, 3, 1)
    if backend == "tf":
        import tensorflow as tf

        inputs = [tf.Variable(each) for each in maps]
        with tf.GradientTape() as tape:
            value = tf.function(loss, autograph=False)(
                [tf.transpose(each, turn) for each in inputs], *map(tf.constant, targets)
            )
        return value.numpy(), [each.numpy() for each in tape.gradient(value, inputs)]
    import paddle

    inputs = [paddle.to_tensor(each, stop_gradient=False) for each in maps]
    value = loss([each.transpose(turn) for each in inputs], *targets)
    return value.item(), [each.numpy() for each in paddle.grad(value, inputs)]


@pytest.mark.parametrize(("count", "mixup", "smooth"), [(9, False, False), (9, True, True), (0, False, False)])
def test_equals_paddles_op(backend, layout, count, mixup, smooth):
    import paddle

    maps, boxes, labels, scores = case((96, 96), count, mixup)
    boxes[0, 1:2] = 0  # where boxes share a slot, the op's gradient is the last one's alone, and not that of its loss
    targets = (boxes, labels, scores) if mixup else (boxes, labels)
    value, gradients = ours(backend, layout, maps, *targets, ignore_threshold=0.3, smoothing=smooth / 40)
    if not count:  # the op needs a row
        boxes, labels, scores = np.zeros((2, 1, 4)), np.zeros((2, 1)), np.ones((2, 1))
    centred = np.concatenate([boxes[..., :2] + boxes[..., 2:], 2 * (boxes[..., 2:] - boxes[..., :2])], -1) / 2 / 96
    inputs, flat = (
        [paddle.to_tensor(each, stop_gradient=False) for each in maps],
        np.concatenate(ANCHORS).ravel().tolist(),
    )
    truth, scores = (paddle.to_tensor(centred), paddle.to_tensor(labels, "int32")), paddle.to_tensor(scores)
    expected = sum(
        paddle.vision.ops.yolo_loss(x, *truth, flat, mask, CLASSES, 0.3, stride, scores, smooth).mean()
        for x, mask, stride in zip(inputs, ([0, 1], [2, 3, 4]), (32, 16), strict=True)
    )
    assert value == pytest.approx(expected.item(), 1e-9)
    for actual, wanted in zip(gradients, paddle.grad(expected, inputs), strict=True):
        np.testing.assert_allclose(actual, wanted.numpy(), atol=1e-9)


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def reference(maps, boxes, labels, scores, size, threshold):
    """The paper's loss and its gradient, one prediction at a time."""
    total, gradients = 0, [np.zeros_like(each) for each in maps]
    anchors = [
        (level, index, np.array(each)) for level, group in enumerate(ANCHORS) for index, each in enumerate(group)
    ]

    def term(level, place, target, weight, absolute=False):
        nonlocal total
        x = maps[level][place]
        chance = 1 / (1 + np.exp(-x))
        total += weight * (
            abs(x - target) if absolute else -target * np.log(chance) - (1 - target) * np.log(1 - chance)
        )
        gradients[level][place] += weight * (np.sign(x - target) if absolute else chance - target)

    for n in range(2):
        real, objects = [each for each in zip(boxes[n], labels[n], scores[n], strict=True) if each[0].any()], {}
        for box, label, score in real:
            sides = box[2:] - box[:2]
            level, a, anchor = max(anchors, key=lambda each: overlap(np.r_[0, 0, each[2]], np.r_[0, 0, sides]))
            (x, y), offset = np.divmod((box[:2] + box[2:]) / 2 / (32 >> level), 1)
            x, y, weight = int(x), int(y), score * (2 - sides.prod() / np.prod(size))
            for axis in range(2):
                term(level, (n, 9 * a + axis, y, x), offset[axis], weight)
                term(level, (n, 9 * a + 2 + axis, y, x), np.log(sides / anchor)[axis], weight, absolute=True)
            for each in range(CLASSES):
                term(level, (n, 9 * a + 5 + each, y, x), float(each == label), score)
            objects[level, a, y, x] = score
        for level, a, anchor in anchors:
            for y, x in itertools.product(*map(range, maps[level].shape[2:])):
                raw = maps[level][n, 9 * a : 9 * a + 4, y, x]
                centre, half = ((x, y) + 1 / (1 + np.exp(-raw[:2]))) * (32 >> level), anchor * np.exp(raw[2:]) / 2
                if (level, a, y, x) in objects:
                    term(level, (n, 9 * a + 4, y, x), 1, objects[level, a, y, x])
                elif all(overlap(np.r_[centre - half, centre + half], box) <= threshold for box, _, _ in real):
                    term(level, (n, 9 * a + 4, y, x), 0, 1)
    return total / 2, [each / 2 for each in gradients]


@pytest.mark.parametrize("size", [(64, 160), (128, 96)])
def test_equals_a_plain_reference_on_oblong_maps(backend, size):
    arguments = case(size, 7, True)
    value, gradients = ours(backend, "NHWC", *arguments, ignore_threshold=0.3)
    expected, wanted = reference(*arguments, size, 0.3)
    assert expected < reference(*arguments, size, 1)[0]  # so some predictions are ignored
    assert value == pytest.approx(expected, 1e-9)
    for pair in zip(gradients, wanted, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-9)


def test_unsound_boxes_and_wild_outputs_stay_finite(backend):
    maps = [np.float32(each * 200) for each in case((64, 64), 0, False)[0]]
    boxes = np.float32([[[5, 5, 5, 9], [30, 30, 10, 10], [-50, -50, -10, -10], [40, 40, 500, 64]]] * 2)
    value, gradients = ours(backend, "NCHW", maps, boxes, np.zeros((2, 4), int))
    assert all(np.isfinite(each).all() for each in gradients)
    assert value == pytest.approx(
        ours(backend, "NCHW", maps, np.float32([[[40, 40, 64, 64]]] * 2), np.zeros((2, 1), int))[0]
    )


def test_a_crowd_is_compared_a_block_of_slots_at_a_time(backend, monkeypatch):
    """Of 500 boxes in 336 slots, many share one."""
    pairs, iou = [], anchor_loss.iou

    def counted_iou(*arguments):
        overlaps = iou(*arguments)
        pairs.append(overlaps.shape[1] * overlaps.shape[2])
        return overlaps

    monkeypatch.setattr(anchor_loss, "iou", counted_iou)
    monkeypatch.setattr(anchor_loss, "_PAIRS_A_BLOCK", 500 * 50)
    arguments = case((128, 192), 500, True)
    value, gradients = ours(backend, "NHWC", *arguments, ignore_threshold=0.3)
    assert max(pairs) == 500 * 50
    expected, wanted = reference(*arguments, (128, 192), 0.3)
    assert value == pytest.approx(expected, 1e-9)
    for pair in zip(gradients, wanted, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-9)
