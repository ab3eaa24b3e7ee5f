"""Each option of each Keras layer against Keras, many at a time as the outputs of one model."""

import functools
import json
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers, ops
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

import zoo
from tests.importers.test_keras import enliven
from tests.old_packages import load_in_keras
from tests.support import assert_parity, open_file, outputs
from zoo.base.versions import lowest_version
from zoo.weights.foreign import Lifting

CASES = Path(__file__).parents[1] / "cases"


def pictures(shape):
    return np.random.default_rng(0).random((3, *shape), np.float32)


def converted_outputs(source, batch, backend="paddle"):
    """From and to Keras's layout."""
    maps = batch.transpose(0, 3, 1, 2) if batch.ndim == 4 else batch[:, None]
    model = zoo.load(source, backend)
    kinds = [value.kind for value in zoo.describe(model).graph.output_types]
    results = outputs(model, maps)
    return [y.transpose(0, 2, 3, 1) if kind == "map" else y for y, kind in zip(results, kinds, strict=True)]


def tokens(x):
    return layers.Reshape((-1, x.shape[-1]))(x)


def convolutions(x):
    for padding in ("same", "valid"):
        for size, stride in [(3, 2), (2, 2), (4, 2), (1, 2), (3, 1), ((2, 3), (3, 2))]:
            yield layers.Conv2DTranspose(2, size, stride, padding, activation="relu")(x)
        yield layers.Conv2DTranspose(2, 3, 2, padding, output_padding=1, use_bias=False)(x)
        if IsMklEnabled():  # without oneDNN, Keras itself cannot run it
            yield layers.Conv2DTranspose(2, 3, 1, padding, dilation_rate=2)(x)
        yield layers.Conv1D(4, 3, 2, padding, groups=2)(tokens(x))
        yield layers.Conv1DTranspose(2, 3, 2, padding)(tokens(x))
        yield layers.SeparableConv1D(2, 3, 1, padding, depth_multiplier=2)(tokens(x))
        yield layers.DepthwiseConv1D(2, 1, padding)(tokens(x))
        yield layers.MaxPooling1D(3, 2, padding)(tokens(x))
        yield layers.AveragePooling1D(3, 2, padding)(tokens(x))
    yield layers.Conv1D(2, 3, padding="causal", dilation_rate=2)(tokens(x))
    yield layers.GlobalAveragePooling1D()(tokens(x))
    yield layers.GlobalMaxPooling1D(keepdims=True)(tokens(x))
    yield layers.Dense(3)(tokens(x))


def activations(x):
    for maximum, slope, threshold in [(0.5, 0, 0), (6, 0.1, 0), (None, 0.2, 0.3), (0.7, 0, 0.2), (0.7, 0.3, 0.2)]:
        yield layers.ReLU(maximum, slope, threshold)(x)
    for shared in ([1, 2], [1, 2, 3], [1], None):
        yield layers.PReLU(shared_axes=shared)(x)
    for name in ("exponential", "log_softmax", "hard_tanh", "hard_silu", "leaky_relu"):
        yield layers.Activation(name)(x)
    yield layers.PReLU()(layers.Flatten()(x))
    yield layers.ELU(0.4)(x)
    yield layers.Softmax(1)(x)
    yield layers.Softmax((1, 2))(x)


def norms(x):
    for options in [{}, {"axis": (1, 2, 3)}, {"axis": 2, "center": False}, {"epsilon": 0.1, "scale": False}]:
        yield layers.LayerNormalization(**options)(x)
    for options in [{"groups": 2}, {"groups": -1, "center": False}, {"groups": 3, "axis": 1, "scale": False}]:
        yield layers.GroupNormalization(**options)(x)
    yield layers.LayerNormalization()(layers.Flatten()(x))
    yield layers.LayerNormalization(rms_scaling=True)(x)
    yield layers.RMSNormalization()(x)
    yield layers.BatchNormalization(axis=2)(x)
    yield layers.BatchNormalization()(tokens(x))
    yield layers.UnitNormalization((1, 2))(x)
    yield layers.Normalization(axis=None, mean=0.3, variance=2.0, invert=True)(x)


def resizings(x):
    for method in ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5"):
        for antialias in (False, True):
            yield layers.Resizing(4, 13, method, antialias=antialias)(x)
    yield layers.UpSampling2D((2, 3), interpolation="bicubic")(x)
    yield layers.UpSampling1D(2)(tokens(x))
    for size in [(3, 7), (9, 5)]:
        yield layers.Resizing(*size, crop_to_aspect_ratio=True)(x)
        yield layers.Resizing(*size, pad_to_aspect_ratio=True, fill_value=0.5)(x)
        yield layers.CenterCrop(*size)(x)


def shapes(x):
    yield layers.Cropping2D(((1, 0), (2, 1)))(x)
    yield layers.Cropping1D((1, 2))(layers.ZeroPadding1D((3, 1))(tokens(x)))
    yield layers.Conv2D(2, 1)(layers.Permute((3, 1, 2))(x))
    yield layers.Conv2D(2, 2)(layers.Reshape((3, 2, -1))(layers.Dense(24)(layers.Flatten()(x))))
    yield layers.Reshape((4, 8, 6))(x)
    yield layers.Flatten()(x)


def merges(x):
    y = layers.Conv2D(4, 1)(x)
    pooled = layers.GlobalMaxPooling2D()(y)
    for merge in (layers.Average, layers.Maximum, layers.Minimum, layers.Multiply):
        yield merge()([x, y, pooled])
    yield layers.Subtract()([x, pooled])
    yield layers.Concatenate(1)([x, y])
    yield layers.Add()([layers.Flatten()(x), layers.Dense(192)(pooled)])
    yield layers.Dot(1, normalize=True)([pooled, layers.GlobalAveragePooling2D()(x)])
    yield layers.Dot((2, 1))([tokens(x), pooled])
    yield layers.Dot(1)([tokens(x), tokens(y)])
    yield layers.Dot(-1)([x, tokens(y)])


def attentions(x):
    query, value = tokens(x), tokens(layers.Conv2D(4, 3, 2)(x))
    yield layers.MultiHeadAttention(2, 3)(x, x)
    yield layers.MultiHeadAttention(2, 3, 5, 0.1, use_bias=False, output_shape=(2, 3))(query, value=value, key=-value)
    yield from layers.MultiHeadAttention(1, 2)(query, query, use_causal_mask=True, return_attention_scores=True)
    yield layers.Attention(use_scale=True)([query, value, value * 2])
    yield from layers.Attention()([query, query], use_causal_mask=True, return_attention_scores=True)
    yield layers.EinsumDense("abc,cde->abde", (None, 2, 3), "relu", bias_axes="d")(query)
    yield layers.EinsumDense("...x,xy->...y", 3, bias_axes="y")(x)


def operations(x):
    for family in (keras.applications.resnet50, keras.applications.densenet, keras.applications.mobilenet_v2):
        yield family.preprocess_input(x[..., :3] * 255)
    positive = ops.abs(x) + 1
    yield from (x[:, 1, None, ::-2], x**2, 2 / positive, x / positive, x + pictures((6, 8, 4))[0], ops.square(x))
    yield from (function(positive) for function in (ops.exp, ops.log, ops.sqrt))
    yield from (function(x) for function in (ops.gelu, ops.leaky_relu, ops.softmax, ops.hard_swish, ops.hard_sigmoid))
    yield from (function(x, (1, 3)) for function in (ops.mean, ops.sum, ops.max, ops.min, ops.var))
    yield from (ops.maximum(x, 0.1), ops.minimum(x, -x), ops.clip(x, 0, 0.5), ops.cast(x * 3, "float32"))
    yield from (ops.transpose(x, (0, 2, 1, 3)), ops.reshape(x, (-1, 24, 8)), ops.squeeze(ops.expand_dims(x, 2), 2))
    yield from (ops.concatenate([x, positive], 2), ops.split(x, 2, -1)[1], ops.split(x, [1, 4], 2)[1])
    yield from (ops.pad(x, [(0, 0), (1, 2), (2, 0), (0, 0)], mode) for mode in ("constant", "reflect", "symmetric"))
    yield from (ops.image.resize(x, (5, 5)), ops.matmul(x, pictures((2,))[:, :2].repeat([2, 1, 1], 0)))
    yield from (ops.rsqrt(positive), ops.erf(x), ops.std(x, (1, 2)), ops.cast(ops.argmax(x, -1), "float32"))


def sharing(x):
    conv, norm = layers.Conv2D(4, 1), layers.BatchNormalization(scale=False)
    inner_input = keras.Input((6, 8, 4))
    inner = keras.Model(inner_input, layers.Conv2D(4, 1, activation="tanh")(inner_input))
    yield norm(conv(norm(conv(x))))
    yield inner(inner(x))


@pytest.mark.filterwarnings("ignore:.*rms_scaling")
@pytest.mark.parametrize(
    "branches", [convolutions, activations, norms, resizings, shapes, merges, attentions, operations, sharing]
)
def test_layers_equal_keras(branches, tmp_path):
    image = keras.Input((6, 8, 3))
    ends = list(branches(layers.Conv2D(4, 1)(image)))
    original = enliven(keras.Model(image, [layers.Flatten()(end) for end in ends]))
    original.save(tmp_path / "m.keras")
    batch = pictures((6, 8, 3)) * 2 - 1
    expected = [y.numpy() for y in original(batch)]
    for index, (ours, theirs) in enumerate(zip(converted_outputs(tmp_path / "m.keras", batch), expected, strict=True)):
        assert np.abs(ours - theirs).max() <= 1e-4 * np.abs(theirs).max(), f"{index}: {ends[index]._keras_history}"
    lifted = open_file(tmp_path / "m.keras").foreign.lift()
    assert_parity(lifted.original.run(batch.transpose(0, 3, 1, 2), lifted.spec.graph.outputs), expected)


def rewrite_config(source, target, edit):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        config = json.loads(old.read("config.json"))
        edit(config["config"]["layers"])
        new.writestr("config.json", json.dumps(config))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))


@pytest.mark.parametrize("is_sequential", [True, False])
def test_an_output_padding_that_keras_did_not_save_follows_from_the_next_layer(is_sequential, tmp_path):
    def forget(described):
        for layer in described:
            layer["config"].pop("output_padding", None)

    stack = [
        layers.Conv2DTranspose(2, 3, 2, "valid", output_padding=(1, 0)),
        layers.ReLU(),
        layers.Conv2DTranspose(2, 3, 2, "same", output_padding=0),
        layers.Conv2DTranspose(2, 4, 2, "same"),
        layers.Conv2D(2, 1),
    ]
    image = keras.Input((3, 4, 3))
    if is_sequential:
        original = keras.Sequential([image, *stack])
    else:
        original = keras.Model(image, functools.reduce(lambda x, layer: layer(x), stack, image))
    enliven(original).save(tmp_path / "m.keras")
    rewrite_config(tmp_path / "m.keras", tmp_path / "old.keras", forget)
    batch = pictures((3, 4, 3))
    assert zoo.convert(tmp_path / "old.keras", tmp_path / "m.safetensors").difference < 1e-5
    assert_parity(converted_outputs(tmp_path / "m.safetensors", batch), [original(batch).numpy()])


def test_a_live_model_gives_the_output_padding_of_its_last_layer():
    inner = keras.Sequential([layers.Conv2DTranspose(2, 3, 2, output_padding=1)])
    original = enliven(keras.Sequential([keras.Input((3, 4, 3)), inner]))
    batch = pictures((3, 4, 3))
    assert_parity(converted_outputs(original, batch), [original(batch).numpy()])


def test_a_users_class_called_model_still_gives_its_weights():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.up = layers.Conv2DTranspose(2, 3, name="up")

        def call(self, x):
            return self.up(x)

    (model := Model())(pictures((3, 4, 3)))
    assert [array.shape for array in open_file(model).tensors.values()] == [(3, 3, 2, 3), (2,)]


def test_a_shared_layer_has_its_weights_once():
    image = keras.Input((6, 8, 4))
    original = keras.Model(image, list(sharing(image)))
    neutral_scale = 4
    params = open_file(original).foreign.lift().spec.graph.params
    assert sum(param.size for param in params.values()) == original.count_params() + neutral_scale


@pytest.mark.parametrize(
    "file", ["keras_resizing/model.keras", "keras_grey_2d_input/flatten.keras", "keras_grey_2d_input/reshape.keras"]
)
def test_the_models_of_tutorials_equal_keras(file, tmp_path):
    original = load_in_keras(CASES / file)
    batch = pictures(original.input_shape[1:]) * 255
    assert zoo.convert(CASES / file, tmp_path / "m.safetensors").difference < 1e-5
    assert_parity(converted_outputs(tmp_path / "m.safetensors", batch), [original(batch).numpy()])


def test_preprocess_input_of_keras_2_equals_the_same_layers_in_keras_3():
    file = CASES / "keras2_tfoplambda/model.h5"
    stack = [layers.Rescaling(1 / 127.5, -1), layers.Conv2D(2, 3), layers.GlobalAveragePooling2D(), layers.Dense(2)]
    rebuilt = keras.Sequential([keras.Input((8, 8, 3)), *stack])
    rebuilt.set_weights(list(open_file(file).tensors.values()))
    batch = pictures((8, 8, 3)) * 255
    assert_parity(converted_outputs(file, batch), [rebuilt(batch).numpy()])


def test_the_check_knows_the_hard_sigmoid_of_keras_2(tmp_path):
    with h5py.File(shutil.copyfile(CASES / "scale_fraction/model.h5", tmp_path / "m.h5"), "r+") as h5:
        h5.attrs["model_config"] = h5.attrs["model_config"].replace('"linear"', '"hard_sigmoid"')
    assert zoo.convert(tmp_path / "m.h5", tmp_path / "m.safetensors").difference < 1e-5


def test_operations_of_keras_2_equal_tf_keras():
    """See tests/oracle/make_keras2.py."""
    ours = converted_outputs(CASES / "keras2_operations/model.h5", pictures((6, 8, 3)) * 255)
    ends = np.cumsum([y.shape[1] for y in ours])
    assert_parity(ours, np.split(np.load(CASES / "keras2_operations/expected.npy"), ends[:-1], axis=1))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "file", ["unet_keras3/unet_model.keras", "lane_fcn/full_CNN_model.h5", "fast_srgan/generator.h5"]
)
def test_real_models_equal_keras_and_train(file, data, backend):
    path = data / "models/keras" / file
    spec = zoo.describe(path)
    batch = pictures((*spec.input_size, 3))
    if path.suffix == ".keras":
        expected = keras.saving.load_model(path, compile=False)(batch).numpy()[:, ::13, ::13]
    else:
        expected = np.load(Path(__file__).parents[1] / "oracle/keras2_models.npz")[path.parent.name]
    for data_format in ("NCHW", "NHWC"):
        model = zoo.load(path, backend, data_format=data_format)
        for count in (1, 3):
            [maps] = outputs(model, batch[:count].transpose(0, 3, 1, 2))
            assert_parity(maps.transpose(0, 2, 3, 1)[:, ::13, ::13], expected[:count])
    assert np.abs(first_gradient(model, backend, batch[:1])).max() > 0


def first_gradient(model, backend, batch):
    if backend == "paddle":
        import paddle

        model(paddle.to_tensor(batch)).sum().backward()
        return model.parameters()[0].grad.numpy()
    import tensorflow as tf

    with tf.GradientTape() as tape:
        total = tf.reduce_sum(model(batch))
    return tape.gradient(total, model.trainable_weights[0]).numpy()


def test_an_unknown_option_is_refused(tmp_path):
    keras.Sequential([keras.Input((4, 4, 3)), layers.Conv2D(2, 1, name="conv")]).save(tmp_path / "m.keras")
    rewrite_config(
        tmp_path / "m.keras", tmp_path / "odd.keras", lambda stack: stack[1]["config"].update(wraps_around=True)
    )
    with pytest.raises(zoo.ZooError, match=r"conv \(Conv2D\) has options that we do not understand: wraps_around"):
        zoo.describe(tmp_path / "odd.keras")


def test_a_model_is_cut_and_sized_as_asked():
    stack = [layers.Conv2D(2, 3, name="conv"), layers.Resizing(20, 24, name="resize"), layers.AutoContrast()]
    original = enliven(keras.Sequential([keras.Input((None, None, 3)), *stack]))
    foreign = open_file(original).foreign
    assert (foreign.has_value("conv"), foreign.has_value("absent")) == (True, False)
    free = foreign.lift(Lifting(outputs=("conv",)))
    assert (free.defaults, free.spec.graph.fixed_size) == (("input_size", "preprocessing"), False)
    sized = foreign.lift(Lifting((12, 14), ("conv", "resize")))
    assert [value.shape for value in sized.spec.graph.output_types] == [(2, 10, 12), (2, 20, 24)]
    assert (sized.defaults, sized.spec.graph.fixed_size) == (("preprocessing",), True)


def test_the_original_shows_inner_layers_and_logits():
    stack = [layers.Conv2D(2, 3, name="conv"), layers.Flatten(), layers.Dense(2, "softmax", name="fc")]
    lifted = open_file(keras.Sequential([keras.Input((4, 4, 3)), *stack])).foreign.lift()
    assert set(lifted.original.layers) == {"conv", "fc", "fc_softmax"}
    assert lowest_version(lifted.spec.graph) == 1


@pytest.mark.parametrize("names", [("multi_head_attention_1", "multi_head_attention"), ("first", "second")])
def test_attention_layers_keep_their_own_weights_whatever_their_names(names, tmp_path):
    image = x = keras.Input((4, 4, 3))
    for name in names:
        x = layers.MultiHeadAttention(2, 3, name=name)(x, x)
    model = keras.Model(image, layers.Flatten()(x))
    model.save(tmp_path / "m.keras")
    batch = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float32)
    imported = zoo.load(tmp_path / "m.keras", backend="tf")
    assert_parity(imported(batch).numpy(), model(batch).numpy())
