"""A user's own Paddle layer as a model. The layer itself, run eagerly, gives every expected value."""

import runpy
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.nn import functional
from paddle.vision import models

import zoo
from zoo.base.errors import CheckFailed
from zoo.graph import ops
from zoo.paddle import foreign
from zoo.paddle.model import inference_mode


def enliven(layer, shape):
    """Random weights, with the batch-norm statistics of a random batch, so that every layer is alive."""
    rng = np.random.default_rng(0)
    for name, tensor in layer.state_dict().items():
        if tensor.ndim > 1:
            fan_in = tensor.shape[0] if tensor.ndim == 2 else np.prod(tensor.shape[1:])
            numbers = rng.normal(0, (2 / fan_in) ** 0.5, tensor.shape)
        else:
            numbers = (
                rng.uniform(0.5, 1.5, tensor.shape) if name.endswith("weight") else rng.normal(0, 0.2, tensor.shape)
            )
        tensor.set_value(numbers.astype(np.float32))

    def measure(norm, inputs):
        axes = (0, 1, 2) if getattr(norm, "_data_format", "") == "NHWC" else (0, 2, 3)
        norm._mean.set_value(inputs[0].numpy().mean(axes))
        norm._variance.set_value(inputs[0].numpy().var(axes) + np.float32(0.1))

    hooks = [each.register_forward_pre_hook(measure) for each in layer.sublayers() if hasattr(each, "_variance")]
    run(layer, rng.normal(size=shape).astype(np.float32))
    for hook in hooks:
        hook.remove()
    return layer


def as_list(outputs):
    if isinstance(outputs, dict):
        return list(outputs.values())
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def run(layer, batch):
    with inference_mode(layer), paddle.no_grad():
        return [output.numpy() for output in as_list(layer(paddle.to_tensor(batch)))]


def assert_converts(layer, shape, backend="paddle", layout="NCHW", **options):
    """Gives the model's spec."""
    size = shape[2:] if layout == "NCHW" else shape[1:3]
    model = zoo.load(layer, backend=backend, data_format=layout, input_size=size, **options)
    batch = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    actual = run(model, batch) if backend == "paddle" else as_list(model(batch, training=False))
    for ours, theirs in zip(actual, run(layer, batch), strict=True):
        assert np.abs(theirs[0] - theirs[1]).max() > 1e-3 * np.abs(theirs).max()  # it is alive
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())
    return zoo.describe(model)


class DropPath(nn.Layer):
    def __init__(self, drop_prob):
        super().__init__()
        self.drop_prob = drop_prob

    def forward(self, x):
        if not self.training:
            return x
        return x * paddle.floor(paddle.rand([x.shape[0], 1, 1, 1]) + 1 - self.drop_prob) / (1 - self.drop_prob)


class Own(nn.Layer):
    def __init__(self, channels=3):
        super().__init__()
        self.register_buffer("centre", paddle.rand([1, channels, 1, 1]))
        self.register_buffer("calls", paddle.zeros([1]), persistable=False)
        self.stem = nn.Sequential(nn.Conv2D(channels, 4, 3), nn.BatchNorm2D(4, momentum=0.75), nn.Dropout2D(0.25))
        self.twice = nn.Conv2D(4, 4, 1)
        self.path = DropPath(0.125)
        self.gamma = self.create_parameter([1, 4, 1, 1])
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 3))
        self.shapes = []

    def forward(self, x):
        self.calls.add_(paddle.ones([1]))
        self.shapes.append(x.shape)
        self.last = x = self.stem(x - self.centre)
        x = x + self.path(self.gamma * self.twice(functional.relu(self.twice(x))))
        batch, channels, height, width = x.shape
        pooled = x.reshape([batch, channels, height * width]).sum(2) / (height * width)
        return {"scores": self.head(pooled), "map": x}


class Calling(nn.Layer):
    """A conv, and then any function of the layer and its map."""

    def __init__(self, function):
        super().__init__()
        self.conv = nn.Conv2D(3, 4, 1)
        self.offset = paddle.rand([4, 1, 1])
        self.function = function

    def forward(self, x):
        return self.function(self, self.conv(x))


@pytest.mark.parametrize("channels", [1, 5])
def test_a_layer_keeps_its_names_dropout_norms_and_sharing(channels, caplog):
    layer = enliven(Own(channels), (2, channels, 8, 10))
    spec = assert_converts(layer, (3, channels, 8, 10))
    graph = spec.graph
    assert spec.output_names == ("scores", "map")
    trained = {name for name, param in graph.params.items() if param.trainable}
    assert trained == {name for name, tensor in layer.named_parameters() if not tensor.stop_gradient}
    assert graph["stem.1"].op.momentum == 0.75
    assert {node.name: node.op for node in graph.nodes if isinstance(node.op, ops.Dropout)} == {
        "stem.2": ops.Dropout(0.25, by_channel=True),
        "path": ops.Dropout(0.125, whole=True),
        "head.0": ops.Dropout(0.5),
    }
    assert "random numbers" not in caplog.text


def test_dropout_by_channel_drops_whole_channels(backend, layout):
    layer = nn.Sequential(nn.Conv2D(3, 32, 1), nn.Dropout2D(0.5))
    model = zoo.load(layer, backend=backend, data_format=layout, input_size=4)
    batch = np.ones((2, 3, 4, 4) if layout == "NCHW" else (2, 4, 4, 3), np.float32)
    if backend == "paddle":
        model.train()
    output = np.asarray(model(paddle.to_tensor(batch)) if backend == "paddle" else model(batch, training=True))
    dropped = (output == 0).mean((2, 3) if layout == "NCHW" else (1, 2))
    assert set(dropped.flat) == {0, 1}


def test_the_layer_and_the_process_stay_as_they_were():
    layer = Own()
    layer.train()
    layer.stem[1].training = False
    layer.twice.weight.stop_gradient = True
    layer.head.register_forward_post_hook(lambda _layer, _inputs, output: output * 2)
    paddle.jit.to_static(layer.stem)

    def state():
        tensors = (*layer.named_parameters(), *layer.named_buffers())
        return (
            [(each.training, {key: id(value) for key, value in vars(each).items()}) for each in layer.sublayers(True)],
            [list(each._forward_post_hooks) for each in layer.sublayers(True)],
            [(name, id(x), x.name, x.stop_gradient, x.numpy().tolist()) for name, x in tensors],
            list(layer.shapes),
            paddle.base.framework._dygraph_tracer()._train_mode,
            paddle.in_dynamic_mode(),
            paddle.jit.dy2static.program_translator.ProgramTranslator().enable_to_static,
        )

    paddle.seed(3)
    draws = paddle.rand([3]).numpy()
    before = state()
    paddle.seed(3)
    lifted = foreign.read_live(layer).foreign.lift(foreign.Lifting((8, 8)))
    lifted.original.run(np.ones((2, 3, 8, 8), np.float32), lifted.spec.graph.outputs)
    assert state() == before
    np.testing.assert_array_equal(paddle.rand([3]).numpy(), draws)


def test_a_zoo_trunk_inside_a_layer(layout):
    trunk = zoo.build("resnet_cifar20", backend="paddle", data_format=layout, num_classes=0)
    layer = nn.Sequential(("trunk", trunk), ("fc", nn.Linear(64, 2)))
    spec = assert_converts(layer, (2, 3, 16, 16) if layout == "NCHW" else (2, 16, 16, 3), layout=layout)
    assert set(spec.graph.params) == {"fc.weight", "fc.bias", *(f"trunk.{name}" for name in zoo.get_weights(trunk))}
    assert spec.graph.heads == ("fc",)


@pytest.mark.parametrize(
    "function",
    [
        lambda layer, x: (x, [x.mean((2, 3))]),
        lambda layer, x: layer.offset * x,
        lambda layer, x: functional.interpolate(functional.max_pool2d(x, 2), paddle.shape(x)[2:], mode="bilinear"),
    ],
)
def test_nested_outputs_plain_tensors_and_shapes(function):
    layer = Calling(function)
    batch = np.random.default_rng(0).normal(size=(3, 3, 8, 8)).astype(np.float32)
    expected = paddle.utils.flatten(layer(paddle.to_tensor(batch)))
    for ours, theirs in zip(run(zoo.load(layer, backend="paddle", input_size=8), batch), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-5)


def test_a_number_taken_from_the_shape_ties_the_model_to_its_size():
    spec = zoo.describe(Calling(lambda layer, x: x / x.shape[2]), input_size=8)
    assert any(node.sized for node in spec.graph.nodes)
    assert not any(node.sized for node in zoo.describe(Calling(lambda layer, x: x / 8), input_size=8).graph.nodes)


def test_a_loaded_program_a_paddle_model_and_a_cut(tmp_path):
    layer = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    enliven(layer, (2, 3, 8, 8))
    with inference_mode(layer):
        paddle.jit.save(layer, str(tmp_path / "m"), [paddle.static.InputSpec([None, 3, 8, 8])])
    loaded = paddle.jit.load(str(tmp_path / "m"))
    assert assert_converts(loaded, (2, 3, 8, 8)).num_params == 112 + 8 + 290
    assert zoo.describe(loaded).input_size == (8, 8)
    assert zoo.describe(paddle.Model(layer), input_size=8).num_classes == 2
    assert zoo.describe(layer, input_size=8, outputs=["2"]).graph.output_types[0].shape == (4, 6, 6)


def test_a_later_change_is_seen_and_weights_alone_need_no_trace(monkeypatch):
    layer = Calling(lambda layer, x: x)
    assert_converts(layer, (2, 3, 4, 4))
    layer.function = lambda layer, x: functional.relu(x)
    layer.conv.bias.set_value(np.ones(4, np.float32))
    assert_converts(layer, (2, 3, 4, 4))
    monkeypatch.delattr(foreign, "record")
    donor = models.resnet18(num_classes=2)
    weights = zoo.get_weights(zoo.build("resnet18", backend="paddle", num_classes=2, weights=donor))
    np.testing.assert_array_equal(weights["conv1.weight"], donor.conv1.weight.numpy())


def branch(layer, x):
    if x.mean() > 0:
        return x
    return -x


@pytest.mark.parametrize(
    ("layer", "size", "words"),
    [
        (lambda: Calling(branch), None, "Give input_size"),
        (lambda: Calling(branch), 8, "branches or loops on the values"),
        (lambda: Calling(lambda layer, x: paddle.to_tensor(np.sort(x.numpy()))), 8, "cannot be traced"),
        (lambda: Calling(lambda layer, x: "cat"), 8, "returns a str"),
        (lambda: nn.Bilinear(2, 2, 2), 8, "needs x1, x2"),
        (
            lambda: nn.Sequential(nn.Conv2D(3, 2, 1), nn.Flatten(), nn.Linear(7, 2)),
            8,
            "input_size that it was made for",
        ),
    ],
)
def test_what_cannot_be_traced_is_refused_with_a_remedy(layer, size, words):
    with pytest.raises(zoo.ZooError, match=f"the Paddle layer .*{words}"):
        zoo.load(layer(), backend="paddle", input_size=size)
    assert paddle.in_dynamic_mode()


def test_randomness_that_is_not_kept_is_noted(caplog):
    layer = Calling(lambda layer, x: functional.dropout2d(x, training=layer.training))
    zoo.load(layer, backend="paddle", input_size=4)
    assert "random numbers in 1 places, and 0 of them are kept" in caplog.text


def clip_in_place(layer, x):
    x.clip_(0, 1)  # which static mode takes for `clip`, whose result is lost
    return x


@pytest.mark.filterwarnings("ignore:In static graph mode")
@pytest.mark.parametrize("function", [clip_in_place, lambda layer, x: x * x.shape[0]])
def test_a_trace_that_differs_from_the_eager_layer_is_refused(function):
    with pytest.raises(CheckFailed, match="its trace differs"):
        zoo.load(Calling(function), backend="paddle", input_size=4)


FAMILIES = {
    "alexnet": 224, "densenet121": 32, "googlenet": 224, "inception_v3": 75, "mobilenet_v1": 32, "mobilenet_v2": 32,
    "mobilenet_v3_small": 32, "resnet18": 32, "resnext50_32x4d": 32, "wide_resnet50_2": 32, "shufflenet_v2_x0_25": 32,
    "shufflenet_v2_swish": 32, "squeezenet1_0": 64, "vgg11": 32,
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("LeNet", (1, 28, 28)),
        ("squeezenet1_1", (3, 48, 48)),
        *(pytest.param(name, (3, size, size), marks=pytest.mark.exhaustive) for name, size in FAMILIES.items()),
    ],
)
def test_each_family_of_paddle_vision_becomes_a_keras_model(name, shape):
    layer = enliven(getattr(models, name)(num_classes=10), (4, *shape))
    assert_converts(layer, (2, *shape), backend="tf")


@pytest.mark.exhaustive
def test_the_example_gives_a_tflite_file_that_agrees(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/own_paddle_layer.py"))
    assert "kind (1, 5): off by" in capsys.readouterr().out
