"""The parts for a user's own loop, against values worked out by hand."""

import inspect
import math

import keras
import numpy as np
import paddle
import pytest
import tensorflow as tf

import zoo
from tests import support
from tests.support import tiny


@pytest.fixture
def parts(backend):
    return getattr(zoo, backend)


def run_steps(backend, name, rate, start, gradients, **options):
    """One weight after these gradients."""
    if backend == "tf":
        weight = keras.Variable([start])
        optimizer = getattr(zoo.tf, name)(rate, parameters=[weight], **options)
        apply = tf.function(lambda gradient: optimizer.apply([gradient], [weight]))
        for gradient in gradients:
            apply(tf.constant([gradient]))
        return weight.numpy().item()
    weight = paddle.create_parameter([1], "float32", default_initializer=paddle.nn.initializer.Constant(start))
    optimizer = getattr(zoo.paddle, name)(rate, parameters=[weight], **options)
    for gradient in gradients:
        (weight * gradient).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        if not isinstance(rate, float):
            rate.step()
    return weight.item()


def test_the_rate_stays_outside_the_velocity(backend, parts):
    rate = parts.Schedule.piecewise([1], [1, 0.1])
    assert run_steps(backend, "SGD", rate, 0.0, [1.0, 1.0], momentum=0.9) == pytest.approx(-1.19, abs=2e-7)


@pytest.mark.parametrize(
    ("name", "rate", "start", "gradients", "options", "expected"),
    [
        ("SGD", 0.1, 1.0, [0.0, 0.0], {"momentum": 0.9, "weight_decay": 0.01}, 0.997101),
        ("SGD", 0.1, 1.0, [0.0, 0.0], {"momentum": 0.9, "weight_decay": 0.01, "decoupled": True}, 0.998001),
        ("SGD", 0.1, 0.0, [1.0, 1.0], {"momentum": 0.9, "nesterov": True}, -0.19 - 0.271),
        ("SGD", 1.0, 0.0, [5.0, 0.25], {"clip_norm": 0.5}, -0.75),
        ("Adam", 1.0, 0.0, [1e-6], {}, -1 / 1.01),
        ("Adam", 0.1, 0.0, [1.0, 3.0], {}, -0.1 - 0.1 * (0.39 / 0.19) / math.sqrt(0.009999 / 0.001999)),
        ("Adam", 0.1, 1.0, [0.0], {"weight_decay": 0.5}, 0.9),
        ("AdamW", 0.1, 1.0, [0.0], {"weight_decay": 0.5}, 0.95),
    ],
)
def test_update_rules(backend, name, rate, start, gradients, options, expected):
    assert run_steps(backend, name, rate, start, gradients, **options) == pytest.approx(expected, abs=3e-7)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda schedule: schedule.constant(2), [2, 2]),
        (lambda schedule: schedule.piecewise([1, 3], rate=1, gamma=0.5), [1, 0.5, 0.5, 0.25, 0.25]),
        (lambda schedule: schedule.piecewise([3], [1, 0.1]).with_warmup(2), [0, 0.5, 1, 0.1]),
        (lambda schedule: schedule.cosine(1, 3), [1, 0.75, 0.25, 0, 0, 0]),
        (lambda schedule: schedule.cosine(1, 4).with_warmup(2, 0.1), [0.1, 0.3, 0.5, 0.1464466, 0]),
    ],
)
def test_schedules(make, expected):
    on_tf, on_paddle = tf.function(make(zoo.tf.Schedule).__call__), make(zoo.paddle.Schedule)
    for step, rate in enumerate(expected):
        assert (float(on_tf(tf.constant(step))), on_paddle()) == pytest.approx((rate, rate), abs=1e-7)
        on_paddle.step()


def test_losses_equal_keras(parts):
    rng = np.random.default_rng(0)
    logits, classes = rng.standard_normal((4, 3), np.float32), np.array([0, 2, 1, 2])
    soft = rng.dirichlet([1, 1, 1], 4).astype(np.float32)
    reference = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    for targets, dense in ((classes, np.eye(3)[classes]), (classes[:, None], np.eye(3)[classes]), (soft, soft)):
        assert float(parts.cross_entropy(logits, targets, 0.2)) == pytest.approx(float(reference(dense, logits)), 1e-6)
    outputs, targets = np.float32([[1], [4]]), np.float32([2, 1])
    assert float(parts.mean_squared_error(outputs, targets)) == 5
    assert float(parts.mean_absolute_error(outputs, targets)) == 2
    with pytest.raises(zoo.ZooError, match="and then targets"):
        parts.cross_entropy(classes, logits)


def test_a_loss_collection_decays_its_own_models_kernels(backend, parts):
    model = tiny(backend)
    halves = {name: (array.astype(float) ** 2).sum() / 2 for name, array in zoo.get_weights(model).items()}
    convs = sum(halves[name] for name, array in zoo.get_weights(model).items() if array.ndim == 4)
    plain = parts.LossCollection(model, 0.1)
    chosen = parts.LossCollection(model, {"*": 0.1, "fc": 0, "fc.bias": 2})
    plain.add("task", 5.0)
    plain.add("task", 3.0)
    assert float(plain.total()) == pytest.approx(3 + 0.1 * (convs + halves["fc.weight"]), 1e-5)
    assert float(chosen.total()) == pytest.approx(0.1 * convs + 2 * halves["fc.bias"], 1e-5)
    assert list(chosen.terms()) == ["weight_decay"]
    with pytest.raises(zoo.ZooError, match="Did you mean 'layer1'"):
        parts.LossCollection(model, {"layr1": 0.1})


def test_the_moving_average_warms_up(backend, parts):
    model = tiny(backend)
    zeros = {name: array * 0 for name, array in zoo.get_weights(model).items()}
    zoo.load_weights(model, zeros)
    average = parts.MovingAverage(model, 0.2)
    zoo.load_weights(model, {name: array + 1 for name, array in zeros.items()})
    for _ in range(3):
        average.update()
    with average.applied():
        np.testing.assert_allclose(zoo.get_weights(model)["bn1.running_var"], 1 - 0.1 * (2 / 11) * 0.2, 1e-6)
    assert (zoo.get_weights(model)["fc.weight"] == 1).all()


def test_meters(parts):
    running, smoothed = parts.RunningMean(), parts.SmoothedMean(2)
    for value, weight in ((1, 3), (5, 1), (parts.mean_absolute_error(np.float32([7]), np.float32([0])), 0)):
        running.update(value, weight)
        smoothed.update(value)
    assert (running.value, smoothed.value) == (2, 6)


def test_fit_takes_the_same_steps_on_both(tmp_path):
    def optimizer(parts, **options):
        rate = parts.Schedule.piecewise([2], [0.01, 0.002]).with_warmup(1, 0.001)
        return parts.SGD(rate, momentum=0.9, weight_decay={"*": 0.1, "fc": 0}, clip_norm=1, **options)

    on_tf = tiny("tf", input_size=8, data_format="NCHW")
    on_paddle = tiny("paddle", input_size=8)
    before = zoo.get_weights(on_tf)
    x = support.noise(zoo.describe(on_tf), 8)
    y = np.arange(8)[:, None]
    on_tf.compile(optimizer(zoo.tf), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    on_tf.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    on_tf.save(tmp_path / "m.keras")
    on_tf = keras.models.load_model(tmp_path / "m.keras")
    on_tf.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    model = paddle.Model(on_paddle)
    model.prepare(optimizer(zoo.paddle, parameters=on_paddle), zoo.paddle.cross_entropy)
    dataset = paddle.io.TensorDataset([paddle.to_tensor(x), paddle.to_tensor(y)])
    model.fit(dataset, batch_size=4, epochs=2, shuffle=False, verbose=0)
    for name, array in zoo.get_weights(on_tf).items():
        np.testing.assert_allclose(zoo.get_weights(on_paddle)[name], array, 1e-4, 2e-6, err_msg=name)
    assert np.abs(zoo.get_weights(on_tf)["conv1.weight"] - before["conv1.weight"]).max() > 1e-3


@pytest.mark.parametrize("name", sorted({*zoo.tf.__all__} - {"preprocess"}))  # which takes each framework's own input
def test_both_backends_show_the_same_help(name):
    text = inspect.getdoc(getattr(zoo.tf, name))
    assert "Example:" in text
    assert inspect.getdoc(getattr(zoo.paddle, name)) == text
