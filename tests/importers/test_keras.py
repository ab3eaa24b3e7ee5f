"""Whole Keras models, against Keras itself."""

import json
import zipfile

import keras
import numpy as np
import pytest
from keras import layers

import zoo
from tests import support
from tests.oracle import noise
from tests.support import assert_parity, outputs
from zoo.backends import lookup as backends
from zoo.importers.keras import layers as keras_layers
from zoo.importers.tracing.arithmetic import activate
from zoo.tf.model import runs_channels_first


def enliven(model):
    rng = np.random.default_rng(0)
    for variable in model.weights:
        shape = variable.shape
        if len(shape) > 1:
            fan_in = np.prod(shape[:2] if len(shape) == 4 and shape[3] == 1 else shape[:-1])
            variable.assign(rng.standard_normal(shape, np.float32) * np.float32(1.5 / fan_in) ** 0.5)
        elif shape:
            variable.assign(
                rng.uniform(*(0.5, 1.5) if variable.name.endswith(("gamma", "variance")) else (-0.2, 0.2), shape)
            )
    for layer in model.layers:
        if isinstance(layer, layers.Normalization) and layer.weights:
            layer.finalize_state()  # it computes with copies of its variables
    return model


def check(original, converted, size, first=False, gain=1):
    batch = noise.images(max(size))[:, :, : size[0], : size[1]] * gain
    keras_batch = batch if first else batch.transpose(0, 2, 3, 1)
    expected = [output.numpy() for output in keras.tree.flatten(original(keras_batch, training=False))]
    assert all(np.abs(output[0] - output[1]).max() > 1e-3 * np.abs(output).max() for output in expected)
    if not first:
        expected = [output.transpose(0, 3, 1, 2) if output.ndim == 4 else output for output in expected]
    assert_parity(outputs(converted, batch), expected)


def everything():
    inner_input = keras.Input((None, None, 8))
    inner = keras.Model(inner_input, layers.BatchNormalization(scale=False)(layers.Conv2D(8, 1, groups=2)(inner_input)))
    shared = layers.ReLU(6.0)
    image = keras.Input((13, 16, 3))
    x = layers.Rescaling([0.5, 1.0, 2.0], 0.1)(layers.RandomFlip()(image))
    x = layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[1.0, 2.0, 3.0])(x)
    x = layers.Conv2D(4, 3, 2, "same", activation="swish", name="a name with spaces, é")(x)
    x = shared(layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2)(x))
    x = layers.Add()([x, shared(inner(x))])
    x = keras.Sequential([layers.SeparableConv2D(6, 3, padding="same", dilation_rate=2), layers.LeakyReLU(0.3)])(x)
    gate = layers.Dense(6, activation="hard_sigmoid")(layers.GlobalAveragePooling2D()(x))
    x = layers.Multiply()([x, layers.Reshape((1, 1, 6))(gate)]) * 0.5 + x
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(((0, 1), (2, 1)))(x))
    x = layers.Concatenate()([layers.UpSampling2D(interpolation=method)(x) for method in ("nearest", "bilinear")])
    x = layers.Dense(5, activation="gelu")(layers.AveragePooling2D(3, 2, "same")(x))
    flat = layers.BatchNormalization(center=False)(layers.Dropout(0.3)(layers.Flatten()(x)))
    pooled = layers.Flatten()(layers.GlobalMaxPooling2D(keepdims=True)(x))
    return enliven(keras.Model(image, layers.Dense(4, activation="softmax")(layers.Concatenate()([pooled, flat]))))


def small(*middle, **options):
    stack = [layers.Conv2D(4, 3, **options), *middle, layers.Flatten(**options), layers.Dense(3)]
    return enliven(keras.Sequential([keras.Input((3, 6, 7) if options else (6, 7, 3)), *stack]))


@pytest.mark.parametrize("extension", [".keras", ".h5", None])
def test_every_supported_layer(extension, tmp_path):
    original = source = everything()
    if extension:
        original.save(source := tmp_path / f"m{extension}")
    done = zoo.convert(source, tmp_path / "m.safetensors")
    assert done.difference is not None or extension == ".h5"  # Keras cannot load `x * 0.5` from its own .h5
    check(original, zoo.load(tmp_path / "m.safetensors", "paddle"), (13, 16))


@pytest.mark.parametrize("extension", [".keras", ".h5"])
@pytest.mark.parametrize("first", [False, True])
def test_a_sequential_model_in_either_layout(first, extension, tmp_path):
    if first and not runs_channels_first():
        pytest.skip("this Keras cannot run the original on this CPU")
    original = small(data_format="channels_first") if first else small(keras.Sequential([layers.Conv2D(2, 1)]))
    original.save(tmp_path / f"m{extension}")
    assert zoo.convert(tmp_path / f"m{extension}", tmp_path / "m.safetensors").difference < 1e-5
    check(original, zoo.load(tmp_path / "m.safetensors", "paddle"), (6, 7), first)


FAMILIES = [
    "ConvNeXtTiny", "DenseNet121", "EfficientNetB0", "EfficientNetV2B0", "InceptionResNetV2", "InceptionV3",
    "MobileNet", "MobileNetV2", "MobileNetV3Small", "NASNetMobile", "ResNet50", "ResNet50V2", "VGG16", "Xception",
]  # fmt: skip


@pytest.mark.parametrize("name", support.with_exhaustive(FAMILIES, ["MobileNetV2"]))
def test_keras_applications_reach_parity_in_paddle(name, tmp_path):
    options = {"input_shape": (75, 75, 3), "classes": 10, "classifier_activation": None}
    original = enliven(getattr(keras.applications, name)(weights=None, **options))
    original.save(tmp_path / "m.keras")
    rescales = any(isinstance(layer, layers.Rescaling | keras.Sequential) for layer in original.layers)
    pixel_gain = 255 if name == "EfficientNetV2B0" else 5000  # at 5000, rounding alone moves its output by 1e-3
    check(original, zoo.load(tmp_path / "m.keras", "paddle"), (75, 75), gain=pixel_gain if rescales else 1)


def test_keras_resnet50_chooses_its_own_stride_placement(tmp_path):
    original = enliven(keras.applications.ResNet50(weights=None, classifier_activation=None))
    original.save_weights(tmp_path / "m.weights.h5")
    model = zoo.build("resnet50", "paddle", weights=tmp_path / "m.weights.h5")
    check(original, model, (224, 224))
    assert zoo.describe(model).preprocessing.channel_order == "bgr"
    with pytest.raises(zoo.ZooError, match="needs stride_on='1x1'"):
        zoo.load_weights(zoo.build("resnet50", "paddle"), original)


def test_weights_alone_have_their_flatten_reordered(tmp_path):
    stack = [layers.Conv2D(4, 3, padding="same", activation="relu") for _ in range(3)] + [
        layers.MaxPooling2D(),
        layers.Flatten(),
    ]
    stack += [layers.Dense(6, "relu"), layers.Dense(6, "relu"), layers.Dense(6)]
    original = enliven(keras.Sequential([keras.Input((6, 8, 3)), *stack]))
    original.save_weights(tmp_path / "m.weights.h5")
    for source in (tmp_path / "m.weights.h5", original):
        options = {"stages": [3], "width": 4, "hidden": 6, "num_classes": 6, "input_size": (6, 8)}
        check(original, zoo.build("vgg11", "paddle", weights=source, **options), (6, 8))


def test_a_real_keras_2_model_trains_in_paddle(data, tmp_path):
    import paddle

    assert zoo.convert(data / "checkpoints/mlperf_resnet8.h5", tmp_path / "m.safetensors").difference < 1e-5
    layer = zoo.load(tmp_path / "m.safetensors", "paddle")
    optimizer, losses = paddle.optimizer.SGD(0.01, layer.parameters()), []
    x = paddle.to_tensor(noise.uniform("pixels", (4, 3, 32, 32), 0, 255))
    for _ in range(2):
        loss = paddle.nn.functional.nll_loss(paddle.log(layer(x)), paddle.arange(4))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    assert losses[1] < losses[0]
    assert zoo.describe(tmp_path / "m.safetensors", num_classes=0).graph.outputs == ("flatten",)


def test_a_result_that_differs_fails_and_spares_the_target(cli, tmp_path, monkeypatch):
    small(layers.LeakyReLU(0.3)).save(tmp_path / "m.keras")
    (tmp_path / "out.safetensors").write_text("older")
    monkeypatch.setitem(
        keras_layers.LAYERS, "LeakyReLU", lambda call: call.ignore("negative_slope") or activate(call.operand(), "relu")
    )
    code, _, err = cli("convert", tmp_path / "m.keras", tmp_path / "out.safetensors")
    assert (code, (tmp_path / "out.safetensors").read_text()) == (1, "older")
    assert "differs from" in err


def test_a_lambda_is_named_and_never_run(tmp_path, capfd):
    odd = layers.Lambda(lambda x: print("was run") or x, name="mine"), layers.AutoContrast(name="other")
    small(*odd).save(tmp_path / "m.h5")
    capfd.readouterr()
    with pytest.raises(zoo.ZooError, match=r"mine \(Lambda\), other \(AutoContrast\).* write a stock layer"):
        zoo.convert(tmp_path / "m.h5", tmp_path / "out.safetensors")
    assert "was run" not in capfd.readouterr().out


def test_objects_inside_a_config_never_reach_keras(tmp_path):
    small().save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as old, zipfile.ZipFile(tmp_path / "odd.keras", "w") as new:
        config = json.loads(old.read("config.json"))
        config["config"]["layers"][1]["config"]["kernel_initializer"] = {
            "module": "absent",
            "class_name": "X",
            "config": {},
        }
        new.writestr("config.json", json.dumps(config))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    assert zoo.convert(tmp_path / "odd.keras", tmp_path / "out.safetensors").difference < 1e-5


def test_preprocessing_and_labels_come_from_flags(cli, tmp_path, monkeypatch):
    small().save(tmp_path / "m.keras")
    command = "convert", tmp_path / "m.keras", tmp_path / "out.safetensors"
    code, out, err = cli(*command)
    assert (code, "largest difference" in out, "pixels will pass unscaled" in err) == (0, True, True)
    assert "Give --scale too" in cli(*command, "--mean", "0.5")[2]
    (tmp_path / "names.txt").write_bytes("\ufeffcat\r\ndög\r\n=bird\r\n\r\n".encode())
    monkeypatch.setattr(backends, "installed", lambda: ["paddle"])
    code, out, err = cli(*command, "--scale", "1/255", "--mean", "0.5", "--labels", tmp_path / "names.txt")
    spec = zoo.describe(tmp_path / "out.safetensors")
    assert (spec.labels, spec.preprocessing.scale, spec.preprocessing.mean) == (
        ("cat", "dög", "=bird"),
        1 / 255,
        (0.5,),
    )
    assert "unscaled" not in err
    assert "not compared" in err


def test_functions_layers_and_arithmetic_as_activations(tmp_path):
    import tensorflow as tf

    image = keras.Input((6, 6, 3))
    x = layers.Conv2D(4, 3, activation=tf.nn.relu)((image - np.float32([0.1, 0.2, 0.3])) / 2.0)
    y = layers.Conv2D(4, 1, activation=layers.LeakyReLU(0.1))(1.0 - x * np.float32([1, 2, 3, 4]))
    original = enliven(keras.Model(image, keras.ops.relu(layers.Subtract()([x, y]))))
    original.save(tmp_path / "m.keras")
    assert zoo.convert(tmp_path / "m.keras", tmp_path / "m.safetensors").difference < 1e-5
    check(original, zoo.load(tmp_path / "m.safetensors", "paddle"), (6, 6))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: layers.BatchNormalization()(x, training=True), "training=True"),
        (lambda x: layers.Softmax()(x, mask=keras.ops.ones((1, 4, 4, 2), "bool")), "do not understand: mask"),
        (lambda x: x - keras.ops.mean(x, 0), "across the examples"),
    ],
)
def test_an_argument_is_never_dropped(step, message):
    image = keras.Input((4, 4, 3))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(keras.Model(image, step(layers.Conv2D(2, 1)(image))), "paddle")


def test_our_own_model_survives_its_save_weights(tmp_path):
    model = zoo.load(original := small(), "tf")
    model.save_weights(tmp_path / "m.weights.h5")
    zoo.load_weights(model, tmp_path / "m.weights.h5")
    check(original, model, (6, 7))


def test_a_subclassed_model_has_no_order_in_its_files(tmp_path):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            for name in ("conv_in", "conv_mid", "conv_last"):
                setattr(self, name, layers.Conv2D(4, 3, padding="same", name=name))

        def call(self, x):
            return self.conv_last(self.conv_mid(self.conv_in(x)))

    net = Net()
    net(np.ones((2, 4, 4, 3), np.float32))
    net.save(tmp_path / "m.keras")
    with pytest.raises(zoo.ZooError, match="nothing says which is which"):
        zoo.build("vgg11", "paddle", weights=tmp_path / "m.keras", stages=[3], width=4, features_only=True)
    with pytest.raises(zoo.ZooError, match="subclassed"):
        zoo.load(tmp_path / "m.keras", "paddle")


def test_a_named_model_is_held_against_the_sources_config(tmp_path):
    def original(activation):
        stack = [layers.Conv2D(4, 3, padding="same"), layers.BatchNormalization(), layers.Activation(activation)]
        stack += [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(6, "relu"), layers.Dense(6, "relu")]
        return enliven(keras.Sequential([keras.Input((4, 4, 3)), *stack, layers.Dense(2, "softmax")]))

    def convert(model):
        options = {"stages": [1], "width": 4, "hidden": 6, "num_classes": 2, "input_size": 4}
        return zoo.convert(model, tmp_path / "m.npz", "vgg11_bn", **options)

    with pytest.raises(zoo.ZooError, match=r"has epsilon 0\.001 there"):
        convert(original("relu"))
    right, wrong = original("relu"), original("tanh")
    right.layers[1].epsilon = wrong.layers[1].epsilon = 1e-5
    assert convert(right).difference < 1e-5
    with pytest.raises(zoo.ZooError, match="differs from"):
        convert(wrong)
