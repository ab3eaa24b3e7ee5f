"""ONNX detectors that end in NMS, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import zoo
from tests.importers.boxes import assert_same_boxes
from zoo.graph.task_records import DecodedDetection, FeatureMaps, Suppression

HEIGHT, WIDTH, STRIDE, CLASSES = 48, 64, 8, 3
COUNT = HEIGHT * WIDTH // STRIDE**2
PICTURE = np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
IOU, LEAST = 0.3, 0.4
ANY_COUNT = np.array([1000])


class Net:
    """A tiny detector. `centres` and `sizes` are (1, count, 2) in pixels, and `logits` (1, count, classes)."""

    def __init__(self):
        self.nodes, self.constants, self.numbers = [], [], itertools.count()
        kernel = np.random.default_rng(0).normal(0, 1e-3, (4 + CLASSES, 3, STRIDE, STRIDE))
        head = self.Conv("image", kernel - kernel.mean((1, 2, 3), keepdims=True), strides=[STRIDE, STRIDE])
        rows = self.Transpose(self.Reshape(head, np.array([1, -1, COUNT])), perm=[0, 2, 1])
        self.offsets, self.logits = self.columns(rows, 0, 4), self.columns(rows, 4, None)
        grid = np.indices((HEIGHT // STRIDE, WIDTH // STRIDE)).reshape(2, -1).T[:, ::-1]
        self.centres = self.Mul(self.Add(self.Sigmoid(self.columns(rows, 0, 2)), grid * 1.0), float(STRIDE))
        self.sizes = self.Mul(self.Sigmoid(self.columns(rows, 2, 4)), 50.0)
        half = self.Mul(self.sizes, 0.5)
        self.corners = self.Concat(self.Sub(self.centres, half), self.Add(self.centres, half), axis=2)
        self.scores = self.Sigmoid(self.logits)

    def __getattr__(self, op_type):
        def add(*inputs, count=1, **attributes):
            outputs = [f"{op_type}_{next(self.numbers)}" for _ in range(count)]
            self.nodes.append(helper.make_node(op_type, list(map(self.name, inputs)), outputs, **attributes))
            return outputs if count > 1 else outputs[0]

        return add

    def name(self, x):
        if isinstance(x, str):
            return x
        array = np.asarray(x)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant_{next(self.numbers)}"))
        return self.constants[-1].name

    def columns(self, x, start, stop):
        return self.Slice(x, np.array([start]), np.array([stop or 1000]), np.array([2]))

    def by_class(self, scores):
        return self.Transpose(scores, perm=[0, 2, 1])

    def nms(self, boxes, scores, **attributes):
        """Rows of (picture, class, box)."""
        return self.NonMaxSuppression(boxes, scores, ANY_COUNT, [IOU], [LEAST], **attributes)

    def nms_of_rows(self, boxes, scores):
        """The kept places among (count, 4) and (count,), as torchvision and TensorFlow export it."""
        zero = np.array([0])
        kept = self.nms(self.Unsqueeze(boxes, zero), self.Unsqueeze(self.Unsqueeze(scores, zero), zero))
        return self.Gather(kept, 2, axis=1)

    def pick(self, kept):
        """The true corners, classes and scores of an NMS's rows."""
        classes, places = (self.Gather(kept, column, axis=1) for column in (1, 2))
        return self.Gather(self.first(self.corners), places), classes, self.GatherND(self.by_class(self.scores), kept)

    def first(self, x):
        return self.Gather(x, 0, axis=0)

    def save(self, path, *outputs):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, (1, 3, HEIGHT, WIDTH))
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", [image], ends, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
        return path


def plain(net):
    return net.pick(net.nms(net.corners, net.by_class(net.scores)))


def y_first_in_fractions(net):
    boxes = net.Div(net.Gather(net.corners, np.array([1, 0, 3, 2]), axis=2), np.array([HEIGHT, WIDTH] * 2, float))
    return net.pick(net.nms(boxes, net.by_class(net.scores)))


def centres_and_sizes(net):
    boxes = net.Concat(net.centres, net.sizes, axis=2)
    return net.pick(net.nms(boxes, net.by_class(net.scores), center_point_box=1))


def paddle2onnx_with_background_and_end_pixel(net):
    left, top, right, bottom = net.Split(net.corners, count=4, axis=2)
    kept = net.nms(
        net.Concat(left, top, net.Add(right, [1.0]), net.Add(bottom, [1.0]), axis=2), net.by_class(net.scores)
    )
    classes = net.Squeeze(net.Gather(kept, np.array([1]), axis=1), np.array([1]))
    return net.pick(net.Gather(kept, net.first(net.NonZero(net.Sub(classes, np.array([1]))))))


def one_nms_a_class_but_the_first(net):
    found = []
    for index in range(1, CLASSES):
        scores = net.Gather(net.first(net.scores), index, axis=1)
        passing = net.first(net.NonZero(net.Greater(scores, 0.45)))
        boxes, scores = net.Gather(net.first(net.corners), passing), net.Gather(scores, passing)
        kept = net.nms_of_rows(boxes, scores)
        found.append((net.Gather(boxes, kept), net.Add(net.Mul(kept, 0), index), net.Gather(scores, kept)))
    return [net.Concat(*parts, axis=0) for parts in zip(*found, strict=True)]


def best_class(net, offset=640.0):
    best, classes = net.ReduceMax(net.scores, axes=[2]), net.ArgMax(net.scores, axis=2)
    moved = net.Add(net.corners, net.Mul(net.Cast(classes, to=TensorProto.FLOAT), offset))
    kept = net.Gather(net.nms(moved, net.by_class(best)), 2, axis=1)
    return [net.Gather(x, kept, axis=1) for x in (net.corners, classes, best)]


def best_class_across_classes(net):
    return best_class(net, offset=0.0)


def top_k_and_class_offsets(net):
    scores, places = net.TopK(net.Reshape(net.scores, np.array([-1])), np.array([COUNT * CLASSES - 1]), count=2)
    boxes, classes = net.Gather(net.first(net.corners), net.Div(places, CLASSES)), net.Mod(places, CLASSES)
    offsets = net.Mul(net.Cast(classes, to=TensorProto.FLOAT), net.Add(net.ReduceMax(boxes, keepdims=0), 100.0))
    kept = net.nms_of_rows(net.Add(boxes, net.Unsqueeze(offsets, np.array([1]))), scores)
    return [net.Gather(x, kept) for x in (boxes, classes, scores)]


def run_original(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def original_rows(path):
    boxes, classes, scores = run_original(path, {"image": PICTURE.transpose(2, 0, 1)[None].astype(np.float32)})
    return np.column_stack([boxes.reshape(-1, 4), classes.ravel(), scores.ravel()])


@pytest.mark.parametrize(
    "ending",
    [
        plain,
        y_first_in_fractions,
        centres_and_sizes,
        paddle2onnx_with_background_and_end_pixel,
        one_nms_a_class_but_the_first,
        best_class,
        best_class_across_classes,
        top_k_and_class_offsets,
    ],
)
def test_our_nms_gives_the_originals_boxes(ending, tmp_path, caplog):
    net = Net()
    path = net.save(tmp_path / "m.onnx", *ending(net))
    (result,) = zoo.Predictor(path, backend="paddle").predict(PICTURE, top_k=1000)
    assert "cut before its NMS" in caplog.text
    assert_same_boxes(result.predictions, original_rows(path), (WIDTH, HEIGHT))


@pytest.mark.parametrize(
    ("tensors", "doubt"),
    [
        (lambda net: (net.offsets, net.scores), "the order and the units"),
        (lambda net: (net.Mul(net.corners, 3.0), net.scores), "the order and the units"),
        (lambda net: (net.corners, net.logits), "not probabilities"),
    ],
)
def test_what_we_cannot_be_sure_of_stays_raw(tensors, doubt, tmp_path, caplog):
    net = Net()
    boxes, scores = tensors(net)
    predictor = zoo.Predictor(net.save(tmp_path / "m.onnx", net.nms(boxes, net.by_class(scores))), backend="paddle")
    assert isinstance(predictor.spec.task, FeatureMaps)
    assert doubt in caplog.text
    assert "outputs=" in caplog.text


def test_an_nms_in_the_branch_of_an_if_is_found(tmp_path):
    """As torchvision's batched_nms has it."""
    net = Net()
    passing = net.first(net.NonZero(net.Greater(net.first(net.ReduceMax(net.scores, axes=[2], keepdims=0)), LEAST)))
    boxes, scores = (net.Gather(x, passing, axis=1) for x in (net.corners, net.scores))
    has_boxes, outer = net.Greater(net.Size(passing), 0), len(net.nodes)
    kept = net.nms(boxes, net.by_class(scores))
    found = helper.make_graph(net.nodes[outer:], "found", [], [helper.make_empty_tensor_value_info(kept)])
    del net.nodes[outer:]
    nothing = net.Identity(np.zeros((0, 3), np.int64))
    empty = helper.make_graph([net.nodes.pop()], "empty", [], [helper.make_empty_tensor_value_info(nothing)])
    path = net.save(tmp_path / "m.onnx", net.If(has_boxes, then_branch=found, else_branch=empty))
    assert zoo.describe(path).task == DecodedDetection(CLASSES, Suppression(IOU, LEAST))


def test_a_second_stage_after_the_nms_is_refused(tmp_path):
    net = Net()
    boxes, _, _ = plain(net)
    with pytest.raises(zoo.ZooError, match="NonMaxSuppression"):
        zoo.describe(net.save(tmp_path / "m.onnx", net.Gemm(boxes, np.ones((4, 2)))))


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_it_is_saved_and_exported(name, tmp_path):
    net = Net()
    path = net.save(tmp_path / "theirs.onnx", *paddle2onnx_with_background_and_end_pixel(net))
    zoo.convert(path, saved := tmp_path / "m.safetensors")
    assert zoo.describe(saved).task == zoo.describe(path).task
    assert zoo.export(saved, tmp_path / name, decode=True).difference < 1e-4
    assert zoo.export(saved, tmp_path / name, nms=True).difference < 1e-4


def as_rows(net):
    return [net.Concat(net.centres, net.sizes, np.ones((1, COUNT, 1)), net.scores, axis=2)]


def as_columns(net):
    return [net.by_class(net.Concat(net.centres, net.sizes, net.scores, axis=2))]


@pytest.mark.parametrize(
    "outputs",
    [
        lambda net: (net.corners, net.scores),
        lambda net: (net.by_class(net.scores), net.Div(net.corners, np.array([WIDTH, HEIGHT] * 2, float))),
        as_rows,
        as_columns,
    ],
)
def test_the_user_can_name_the_task_of_decoded_outputs(outputs, tmp_path):
    net = Net()
    predictor = zoo.Predictor(net.save(tmp_path / "m.onnx", *outputs(net)), backend="paddle", task="detection")
    (result,) = predictor.predict(PICTURE, score_threshold=LEAST, nms_threshold=IOU, top_k=1000)
    assert_same_boxes(result.predictions, original_rows(net.save(tmp_path / "nms.onnx", *plain(net))), (WIDTH, HEIGHT))


def test_the_labels_in_the_metadata_wait_for_the_task(tmp_path):
    net = Net()
    model = onnx.load(path := net.save(tmp_path / "m.onnx", *as_columns(net)))
    helper.set_model_props(model, {"names": "{0: 'cat', 1: 'dog', 2: 'owl'}"})
    onnx.save(model, path)
    assert zoo.describe(zoo.load(path, "paddle", task="detection")).labels == ("cat", "dog", "owl")


def best_ten(net):
    """Boxes, classes and scores, as YOLOv10 picks them."""
    scores, places = net.TopK(net.Reshape(net.scores, np.array([-1])), np.array([10]), count=2)
    return net.Gather(net.first(net.corners), net.Div(places, CLASSES)), net.Mod(places, CLASSES), scores


def best_ten_of_one_class_each(net):
    table = net.first(net.scores)
    scores, places = net.TopK(net.ReduceMax(table, axes=[1], keepdims=0), np.array([10]), count=2)
    classes = net.ArgMax(table, axis=1, keepdims=0)
    return net.Gather(net.first(net.corners), places), net.Gather(classes, places), scores


@pytest.mark.parametrize("pick", [best_ten, best_ten_of_one_class_each])
def test_a_detector_that_only_picks_its_best_boxes_suppresses_none(pick, tmp_path):
    net = Net()
    path = net.save(tmp_path / "m.onnx", *pick(net))
    predictor = zoo.Predictor(path, backend="paddle")
    (result,) = predictor.predict(PICTURE, top_k=10)
    assert_same_boxes(result.predictions, original_rows(path), (WIDTH, HEIGHT))
    assert zoo.describe(path).task == DecodedDetection(CLASSES, Suppression(1.0, best_class_only=pick is not best_ten))


def test_a_pick_whose_scores_change_afterwards_is_refused(tmp_path):
    net = Net()
    boxes, classes, scores = best_ten(net)
    with pytest.raises(zoo.ZooError, match="cannot convert: TopK"):
        zoo.load(net.save(tmp_path / "m.onnx", boxes, classes, net.Sqrt(scores)), "paddle")


def test_a_softmax_has_a_background(tmp_path, caplog):
    net = Net()
    model = zoo.load(net.save(tmp_path / "m.onnx", net.Softmax(net.logits), net.corners), "paddle", task="detection")
    assert zoo.describe(model).task == DecodedDetection(CLASSES, background=0)
    assert "class 0 is taken as the background" in caplog.text


def test_offsets_are_never_taken_for_boxes(tmp_path):
    net = Net()
    with pytest.raises(zoo.ZooError, match="offsets from anchors"):
        zoo.load(net.save(tmp_path / "m.onnx", net.offsets, net.scores), "paddle", task="detection")


@pytest.mark.exhaustive
def test_picodet_gives_the_boxes_of_onnx_runtime(data, backend):
    (path,) = (data / "models/onnx/picodet_xs_320_nms").glob("*.onnx")
    predictor = zoo.Predictor(path, backend=backend, data_format="NCHW", preprocessing=zoo.Preprocessing("stretch"))
    for photo in sorted((data / "photos").glob("*.jpg")):
        (result,) = predictor.predict(photo, score_threshold=0.3)
        width, height = Image.open(photo).size
        scale = np.array([[320 / height, 320 / width]], np.float32)
        rows, _ = run_original(path, {"image": predictor.preprocess(photo), "scale_factor": scale})
        assert_same_boxes(result.predictions, rows[rows[:, 1] >= 0.3][:, [2, 3, 4, 5, 0, 1]], (width, height))
