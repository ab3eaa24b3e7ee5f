import keras
import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.oracle import noise
from tests.support import TINY, assert_parity, assert_same_weights, open_file, outputs, tiny
from zoo.loading.sources import averaged

v1 = tf.compat.v1


def tf1_resnet50(images, width):
    """The paper's ResNet-50 as TF1 code wrote it: scopes block0 to block15, SAME padding, biases before batch norm."""

    def variable(name, shape, low, high, trainable=True):
        value = noise.uniform(f"{v1.get_variable_scope().name}/{name}", shape, low, high)
        return v1.get_variable(name, initializer=value, trainable=trainable)

    def unit(x, suffix, filters, size, stride=1, gamma=1.0):
        with v1.variable_scope(f"conv{suffix}"):
            bound = (6 / (size * size * x.shape[-1])) ** 0.5
            x = tf.nn.conv2d(x, variable("weights", (size, size, x.shape[-1], filters), -bound, bound), stride, "SAME")
            x += variable("biases", (filters,), -0.5, 0.5)
        with v1.variable_scope(f"bn{suffix}"):
            beta, scale = variable("beta", (filters,), -0.2, 0.2), variable("gamma", (filters,), gamma / 2, gamma)
            mean, variance = (
                variable("moving_mean", (filters,), -0.5, 0.5, False),
                variable("moving_variance", (filters,), 0.5, 1.5, False),
            )
            return tf.nn.batch_normalization(x, mean, variance, beta, scale, 1e-5)

    x, count = tf.nn.max_pool2d(tf.nn.relu(unit(images, "1", width, 7, 2)), 3, 2, "SAME"), 0
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            filters, stride = width * 2**stage, 2 if stage and not block else 1
            with v1.variable_scope(f"block{count}"):
                y = tf.nn.relu(unit(tf.nn.relu(unit(x, "1", filters, 1, stride)), "2", filters, 3))
                y = unit(y, "3", 4 * filters, 1, gamma=0.4)
                x = tf.nn.relu(y + (x if block else unit(x, "_shortcut", 4 * filters, 1, stride)))
            count += 1
    with v1.variable_scope("logits"):
        return tf.reduce_mean(x, [1, 2]) @ variable("weights", (32 * width, 1000), -0.1, 0.1) + variable(
            "biases", (1000,), -0.1, 0.1
        )


@pytest.fixture(scope="module", params=[4, pytest.param(64, marks=pytest.mark.exhaustive)])
def tf1(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("tf1") / "model.ckpt-7"
    with tf.Graph().as_default(), v1.Session() as session:
        logits = tf1_resnet50(tf.constant(noise.images(64).transpose(0, 2, 3, 1)), request.param)
        head = v1.trainable_variables("logits")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(logits), v1.train.create_global_step(), head)
        average = v1.train.ExponentialMovingAverage(0.5)
        average.apply(head)
        session.run(v1.global_variables_initializer())
        session.run(average.average(head[1]).assign(tf.fill([1000], 3.0)))
        v1.train.Saver().save(session, str(prefix))
        return prefix, request.param, session.run(logits)


@pytest.mark.parametrize("meta", [True, False])
def test_a_tf1_resnet50_goes_through_a_v2_tar_to_paddle(tf1, meta, tmp_path):
    prefix, width, expected = tf1
    for file in prefix.parent.iterdir():
        if meta or file.suffix != ".meta":
            (tmp_path / file.name).symlink_to(file)
    zoo.convert(tmp_path, tmp_path / "a.tar")
    names = open_file(tmp_path / "a.tar").tensors
    assert ("___conv_52__.w0" if meta else "block10/conv_shortcut.w0".replace("10", "13")) in names
    options = {"width": width, "stride_on": "1x1", "same_padding": True}
    for source in (tmp_path / "a.tar", tmp_path / prefix.name):
        assert_parity(
            outputs(zoo.build("resnet50", "paddle", weights=source, **options), noise.images(64))[0], expected
        )


def test_slots_are_left_out_and_shadows_come_on_request(tf1):
    checkpoint = open_file(f"{tf1[0]}.index")
    assert checkpoint.left_out["logits/weights/Adam_1"] == "optimizer state"
    assert checkpoint.left_out["logits/biases/ExponentialMovingAverage"] == "a moving average"
    assert len(checkpoint.tensors) == 53 * 6 + 2
    assert np.abs(checkpoint.tensors["logits/biases"]).max() < 1
    assert (averaged(checkpoint).tensors["logits/biases"] == 3).all()


@pytest.mark.parametrize("kind", ["checkpoint", "saved_model"])
def test_tf2_files_of_a_keras_model_in_training(kind, tmp_path):
    model = tiny("tf")
    model.compile(keras.optimizers.Adam(), "mse")
    model.optimizer.build(model.trainable_variables)
    if kind == "checkpoint":
        tf.train.Checkpoint(model=model, optimizer=model.optimizer).save(str(tmp_path / "ckpt"))
    else:
        model.export(str(tmp_path), verbose=False)
    assert_same_weights(
        zoo.get_weights(zoo.build("resnet_cifar20", "paddle", weights=tmp_path, **TINY)), zoo.get_weights(model)
    )


def test_a_tf_module_is_named_by_its_attributes(tmp_path):
    module = tf.Module()
    module.stem = tf.Module()
    module.stem.w, module.stem.b = tf.Variable(tf.ones((3, 3, 3, 2))), tf.Variable(tf.ones(2))
    tf.saved_model.save(module, str(tmp_path))
    assert sorted(open_file(tmp_path / "saved_model.pb").tensors) == ["stem/b", "stem/w"]
