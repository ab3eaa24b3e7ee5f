"""The conv of our own training loop, against Paddle's."""

import numpy as np
import paddle
import pytest

import zoo
from tests import support
from zoo.base.arrays import difference
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import BuiltSpec
from zoo.paddle import model, training_conv
from zoo.paddle.trainer import Trainer
from zoo.tasks import lookup as tasks


def outputs_and_gradients(layer_class, shape, filters, sides, dtype):
    rng = np.random.default_rng(0)
    layer = layer_class(shape[1], filters, (3, 3), padding=list(sides))
    layer.to(dtype=dtype)
    for parameter in layer.parameters():
        parameter.set_value(rng.standard_normal(parameter.shape).astype(dtype))
    x = paddle.to_tensor(rng.standard_normal(shape), dtype, stop_gradient=False)
    y = layer(x)
    gradients = paddle.grad(y, [x, *layer.parameters()], paddle.to_tensor(rng.standard_normal(y.shape), dtype))
    return [tensor.numpy() for tensor in (y, *gradients)]


@pytest.mark.parametrize("size", [(1, 1), (3, 4), (7, 7), (8, 13)])
@pytest.mark.parametrize("sides", [(1, 1, 1, 1), (0, 2, 3, 0), (2, 2, 5, 4)])
def test_it_equals_the_stock_conv_for_any_size_and_padding(size, sides, monkeypatch):
    monkeypatch.setattr(training_conv, "_pays", lambda *_: True)
    ours, stock = (
        outputs_and_gradients(layer_class, (2, 3, *size), 5, sides, "float64")
        for layer_class in (training_conv.WinogradConv, paddle.nn.Conv2D)
    )
    assert max(map(difference, ours, stock)) < 1e-12


def test_a_wide_layer_takes_it_and_rounds_little():
    ours, stock = (
        outputs_and_gradients(layer_class, (4, 128, 14, 14), 96, (1, 1, 1, 1), "float32")
        for layer_class in (training_conv.WinogradConv, paddle.nn.Conv2D)
    )
    assert 0 < difference(ours[0], stock[0]) < 2e-5
    assert max(map(difference, ours, stock)) < 2e-5


@pytest.mark.parametrize("frozen", [(), ("conv1", "bn1", "layer2.0.conv2")])
def test_a_traced_model_has_the_stock_gradients_and_leaves_the_flags(frozen, monkeypatch):
    spec = zoo.describe("resnet_cifar20", depth=8, width=4, input_size=10)
    task, weights = tasks.of(spec), lively_weights(spec.graph)
    images = support.noise(spec)
    targets = {"probabilities": np.eye(10)[: len(images)]}
    flags = paddle.get_flags(["FLAGS_enable_pir_in_executor_trace_run"])

    def gradients(pays, graph_mode):
        monkeypatch.setattr(training_conv, "_pays", lambda *_: pays)
        loss = task.loss(task.SETTINGS(), "NCHW")
        trainer = Trainer(BuiltSpec(spec, "NCHW"), weights, loss, frozen, "float64", graph_mode)
        _, by_name = trainer.gradients(images, targets, 1)
        trainer.close()
        return [gradient.numpy() for gradient in by_name.values()]

    stock = gradients(False, False)
    for graph_mode in (True, False):
        assert 0 < max(map(difference, gradients(True, graph_mode), stock)) < 1e-9
    assert paddle.get_flags(list(flags)) == flags


def test_only_our_own_loop_has_it_and_it_can_be_switched_off(monkeypatch):
    spec = zoo.describe("resnet_cifar20", depth=8, width=4)

    def first_conv(**options):
        return type(model.Network(BuiltSpec(spec, "NCHW"), **options).conv1)

    assert (first_conv(), first_conv(for_cpu_training=True)) == (paddle.nn.Conv2D, training_conv.WinogradConv)
    monkeypatch.setenv("ZOO_WINOGRAD", "0")
    assert first_conv(for_cpu_training=True) is paddle.nn.Conv2D
