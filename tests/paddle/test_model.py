import copy

import numpy as np
import paddle
import pytest

import zoo
from tests import support
from tests.support import assert_parity, outputs, tiny
from zoo.base.arrays import relayout


def test_fit_lowers_the_loss(layout):
    network = zoo.build("resnet_cifar20", "paddle", data_format=layout, input_size=8, **support.TINY)
    x = np.ascontiguousarray(relayout(support.noise(zoo.describe(network), 8), "NCHW", layout))
    dataset = paddle.io.TensorDataset([paddle.to_tensor(x), paddle.arange(8).reshape([8, 1])])
    model = paddle.Model(network)
    model.prepare(paddle.optimizer.Adam(0.02, parameters=model.parameters()), paddle.nn.CrossEntropyLoss())
    before = model.evaluate(dataset, batch_size=8, verbose=0)["loss"][0]
    model.fit(dataset, batch_size=8, epochs=50, verbose=0)
    assert model.evaluate(dataset, batch_size=8, verbose=0)["loss"][0] < before / 2


def test_jit_save_keeps_batch_height_and_width_free(layout, tmp_path):
    model = support.lively("yolov3_tiny", "paddle", width=2, data_format=layout)
    model.eval()
    shape = [None, 3, None, None] if layout == "NCHW" else [None, None, None, 3]
    paddle.jit.save(model, str(tmp_path / "m"), [paddle.static.InputSpec(shape)])
    loaded = paddle.jit.load(str(tmp_path / "m"))
    for count, size in [(1, 32), (3, (64, 96))]:
        batch = relayout(support.noise(zoo.describe("yolov3_tiny", input_size=size), count), "NCHW", layout)
        x = paddle.to_tensor(np.ascontiguousarray(batch))
        assert_parity([output.numpy() for output in loaded(x)], [output.numpy() for output in model(x)])


def test_state_dict_names_are_stable_and_dotted():
    first, second = tiny("paddle"), zoo.build("resnet_cifar20", "paddle", **support.TINY)
    assert {"conv1.weight", "layer2.0.downsample.1._mean", "fc.bias"} <= set(first.state_dict())
    assert second.set_state_dict(first.state_dict()) == ([], [])
    support.assert_same_weights(zoo.get_weights(second), zoo.get_weights(first))
    support.assert_same_weights(zoo.get_weights(copy.deepcopy(first)), zoo.get_weights(first))


def test_a_replaced_layer_runs_but_ends_the_spec():
    model = tiny("paddle")
    batch = support.noise(zoo.describe(model))
    model.fc = paddle.nn.Linear(16, 3)
    assert list(model(paddle.to_tensor(batch)).shape) == [2, 3]
    with pytest.raises(zoo.ZooError, match="carries no ModelSpec"):
        outputs(model, batch)
