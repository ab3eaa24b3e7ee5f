"""Paddle's detectors, against Paddle's own ops."""

import numpy as np
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import ops
from PIL import Image

import zoo
from tests.importers.boxes import assert_same_boxes
from tests.support import assert_parity

HEIGHT, WIDTH, STRIDE, CLASSES = 48, 64, 8, 3
PICTURE = np.random.default_rng(1).integers(0, 256, (3 * HEIGHT, 3 * WIDTH, 3), np.uint8)


class Detector(paddle.nn.Layer):
    """One conv, and then `decode(head, image, im_size)`."""

    def __init__(self, channels, decode):
        super().__init__()
        self.decode = decode
        self.conv = paddle.nn.Conv2D(3, channels, STRIDE, STRIDE)
        kernel = np.random.default_rng(0).normal(0, 1e-3, self.conv.weight.shape)
        self.conv.weight.set_value((kernel - kernel.mean((1, 2, 3), keepdims=True)).astype(np.float32))

    def forward(self, image, im_size):
        return self.decode(self.conv(image), image, im_size)

    def save(self, folder):
        inputs = [InputSpec([1, 3, HEIGHT, WIDTH], name="image"), InputSpec([1, 2], "int32", "im_size")]
        paddle.jit.save(self, str(folder / "model"), inputs, skip_prune_program=True)
        return folder

    def run(self, batch, size=(HEIGHT, WIDTH)):
        return [x.numpy() for x in self(paddle.to_tensor(batch), paddle.to_tensor([size], "int32"))]


def yolo(**options):
    options = {"conf_thresh": 0.3} | options
    channels = 2 * (5 + CLASSES + options.get("iou_aware", 0))

    def decode(head, image, im_size):
        return ops.yolo_box(head, im_size, [10, 14, 23, 17], CLASSES, downsample_ratio=STRIDE, **options)

    return channels, decode


def ssd(priors, listed_variance=False, normalized=True, **options):
    def decode(head, image, im_size):
        corners, variances = ops.prior_box(head, image, **options)
        rows = head.transpose([0, 2, 3, 1]).reshape([1, -1, 4 + CLASSES])
        variances = [0.2, 0.1, 0.3, 0.4] if listed_variance else variances.reshape([-1, 4])
        boxes = ops.box_coder(corners.reshape([-1, 4]), variances, rows[:, :, :4], "decode_center_size", normalized)
        return boxes, paddle.nn.functional.softmax(rows[:, :, 4:])

    return priors * (4 + CLASSES), decode


def with_nms(head, suppress):
    channels, decode = head

    def decode_and_suppress(*inputs):
        boxes, scores = decode(*inputs)
        return suppress(boxes, scores.transpose([0, 2, 1]))

    return Detector(channels, decode_and_suppress)


def multiclass_nms(normalized, background):
    return lambda boxes, scores: paddle._C_ops.multiclass_nms3(
        boxes, scores, None, 0.4, 1000, 1000, 0.2, normalized, 1.0, background
    )


@pytest.mark.parametrize(
    "head",
    [
        yolo(),
        yolo(clip_bbox=False, scale_x_y=1.2, iou_aware=True, iou_aware_factor=0.3),
        ssd(4, min_sizes=[12.0], max_sizes=[30.0], aspect_ratios=[1.0, 2.0], flip=True, clip=True),
        ssd(
            6,
            listed_variance=True,
            normalized=False,
            min_sizes=[12.0, 20.0],
            max_sizes=[30.0, 40.0],
            aspect_ratios=[3.0],
            steps=[7.0, 9.0],
            offset=0.25,
            min_max_aspect_ratios_order=True,
        ),
    ],
)
def test_boxes_are_decoded_as_by_paddle(head, backend, tmp_path):
    model = Detector(*head)
    predictor = zoo.Predictor(model.save(tmp_path), backend=backend, data_format="NCHW", precision="float32")
    batch = predictor.preprocess(PICTURE)
    assert_parity(predictor.run(batch), model.run(batch))


@pytest.mark.parametrize(("normalized", "background"), [(True, -1), (False, 1)])
def test_our_nms_gives_the_boxes_of_a_yolo_in_the_picture(normalized, background, tmp_path):
    model = with_nms(yolo(), multiclass_nms(normalized, background))
    predictor = zoo.Predictor(model.save(tmp_path), backend="paddle", data_format="NCHW")
    rows = model.run(predictor.preprocess(PICTURE), PICTURE.shape[:2])[0]
    (result,) = predictor.predict(PICTURE)
    assert len(rows) > 10
    assert_same_boxes(result.predictions, rows[:, [2, 3, 4, 5, 0, 1]], PICTURE.shape[1::-1], within=1)


def test_an_ssds_fractions_become_pixels(tmp_path):
    model = with_nms(ssd(2, min_sizes=[20.0], aspect_ratios=[2.0], clip=True), multiclass_nms(True, 0))
    predictor = zoo.Predictor(model.save(tmp_path), backend="paddle", data_format="NCHW")
    size = PICTURE.shape[1::-1]
    rows = model.run(predictor.preprocess(PICTURE))[0][:, [2, 3, 4, 5, 0, 1]] * (*size, *size, 1, 1)
    assert len(rows) > 10
    assert_same_boxes(predictor.predict(PICTURE)[0].predictions, rows, size)


def test_distances_that_a_conv_weighs_from_bins_are_known_for_boxes(tmp_path):
    """As in PP-YOLOE and YOLOv8."""
    bins, count = 4, HEIGHT * WIDTH // STRIDE**2
    cells = np.indices((HEIGHT // STRIDE, WIDTH // STRIDE), np.float32).reshape(2, -1).T[:, ::-1] + 0.5

    def decode(head, image, im_size):
        shares = paddle.nn.functional.softmax(head[:, CLASSES:].reshape([1, 4, bins, count]).transpose([0, 2, 3, 1]), 1)
        kernel = paddle.arange(bins, dtype="float32").reshape([1, bins, 1, 1])
        distances = (paddle.nn.functional.conv2d(shares, kernel) * STRIDE).squeeze(1)
        centres = paddle.to_tensor(cells * STRIDE)
        boxes = paddle.concat([centres - distances[:, :, :2], centres + distances[:, :, 2:]], 2)
        return boxes, head[:, :CLASSES].sigmoid().flatten(2).transpose([0, 2, 1])

    model = with_nms((CLASSES + 4 * bins, decode), multiclass_nms(True, -1))
    predictor = zoo.Predictor(model.save(tmp_path), backend="paddle", data_format="NCHW")
    rows = model.run(predictor.preprocess(PICTURE))[0][:, [2, 3, 4, 5, 0, 1]] * (3, 3, 3, 3, 1, 1)
    assert_same_boxes(predictor.predict(PICTURE)[0].predictions, rows, PICTURE.shape[1::-1])


def test_matrix_nms_is_replaced_with_a_note(tmp_path, caplog):
    model = with_nms(
        yolo(), lambda boxes, scores: ops.matrix_nms(boxes, scores, 0.1, 0.3, 100, 100, background_label=-1)[0]
    )
    spec = zoo.describe(zoo.load(model.save(tmp_path), "paddle"))
    assert (spec.num_classes, spec.task.suppression.least_score) == (CLASSES, 0.3)
    assert "Matrix NMS" in caplog.text


@pytest.mark.exhaustive
def test_ppyolo_gives_the_boxes_of_paddle_inference(data, backend):
    folder = data / "models/paddle/ppyolo_tiny_trash"
    config = paddle.inference.Config(str(folder / "model.pdmodel"), str(folder / "model.pdiparams"))
    config.switch_ir_optim(False)
    config.disable_onednn()
    original = paddle.inference.create_predictor(config)
    predictor = zoo.Predictor(folder, backend=backend, data_format="NCHW", precision="float32")
    for photo in sorted((data / "photos").glob("*.jpg")):
        width, height = Image.open(photo).size
        inputs = {"image": predictor.preprocess(photo), "im_shape": [[height, width]], "scale_factor": [[1, 1]]}
        for name, value in inputs.items():
            original.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(value, np.float32))
        original.run()
        rows = original.get_output_handle(original.get_output_names()[0]).copy_to_cpu().reshape(-1, 6)
        (result,) = predictor.predict(photo, score_threshold=0.01)
        assert_same_boxes(
            result.predictions, rows[rows[:, 1] >= 0.01][:, [2, 3, 4, 5, 0, 1]], (width, height), within=1
        )
