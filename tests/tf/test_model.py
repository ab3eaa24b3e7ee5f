import keras
import numpy as np
import pytest

import zoo
from tests import support
from tests.support import assert_parity, tiny
from zoo.base.arrays import relayout


def test_fit_lowers_the_loss(layout):
    model = zoo.build("resnet_cifar20", "tf", data_format=layout, input_size=8, **support.TINY)
    x = relayout(support.noise(zoo.describe(model), 8), "NCHW", layout)
    model.compile(keras.optimizers.Adam(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = model.fit(x, np.arange(8), epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_a_saved_model_opens_in_a_fresh_process(tmp_path):
    """Without twinzoo at first; then the model with LRN, which needs `import zoo.tf`; then their specs."""
    models = {
        "resnet": support.lively("resnet18", "tf", stages=[1, 1], width=4, input_size=32, data_format="NCHW"),
        "padded": tiny("tf", shortcut="pad"),
        "yolo": support.lively("yolov3_tiny", "tf", width=1, input_size=64),
        "alexnet": support.lively("alexnet", "tf", widths=[4] * 5, hidden=8, input_size=67),
    }
    for name, model in models.items():
        model.save(tmp_path / f"{name}.keras")
        layout = "NCHW" if name == "resnet" else "NHWC"
        np.save(tmp_path / f"{name}.npy", relayout(support.noise(zoo.describe(model)), "NCHW", layout))
    code = """
import os, sys, keras, numpy as np
os.chdir(sys.argv[1])
models = {name: keras.models.load_model(f"{name}.keras") for name in ("resnet", "padded", "yolo")}
assert "zoo" not in sys.modules
import zoo.tf
models["alexnet"] = keras.models.load_model("alexnet.keras")
for name, model in models.items():
    np.save(f"{name}-out.npy", keras.tree.flatten(model(np.load(f"{name}.npy")))[0])
    zoo.save(model, f"{name}.safetensors")
"""
    support.python("-c", code, tmp_path)
    for name, model in models.items():
        expected = keras.tree.flatten(model(np.load(tmp_path / f"{name}.npy")))[0].numpy()
        assert_parity(np.load(tmp_path / f"{name}-out.npy"), expected)
        assert zoo.describe(tmp_path / f"{name}.safetensors") == zoo.describe(model)


def test_it_is_functional_with_stock_layers_and_a_readable_summary():
    model, lines = tiny("tf"), []
    model.summary(print_fn=lines.append)
    assert type(model).__name__ == "Functional"
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    assert model.input_shape == (None, None, None, 3)
    assert model.layers[-1].name == "fc"
    assert len("".join(lines).splitlines()) < 5 * len(model.layers)


def test_a_model_that_the_user_changed_has_no_spec():
    model = tiny("tf")
    for changed in (
        keras.Model(model.input, model.layers[-2].output),
        keras.Model(model.input, keras.layers.Softmax()(model.output)),
        keras.Model(model.input, model.output * 2),
        keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]),
    ):
        with pytest.raises(zoo.ZooError, match="carries no ModelSpec"):
            zoo.get_weights(changed)


@pytest.mark.parametrize("training", [None, False, True])
def test_only_a_call_that_asks_for_it_is_in_training_mode(training, tmp_path):
    built = support.tiny("tf")
    built.save(tmp_path / "m.keras")
    batch = support.noise(zoo.describe(built)).transpose(0, 2, 3, 1)
    reloaded = keras.models.load_model(tmp_path / "m.keras")
    options = {} if training is None else {"training": training}
    for model in (built, reloaded, keras.Sequential([keras.Input(batch.shape[1:]), built])):
        before = [weight.numpy() for weight in model.non_trainable_weights]
        model(batch, **options)
        same = all(map(np.array_equal, before, (weight.numpy() for weight in model.non_trainable_weights)))
        assert same != bool(training)
