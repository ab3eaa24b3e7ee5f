"""Weights under other people's names."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.oracle import noise
from tests.support import TINY, assert_parity, assert_same_weights, open_file, outputs
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.graph.spec import UNSCALED

RESNET = {"stages": [2, 11], "width": 4, "stride_on": "3x3"}
LEAVES = {"weight": "gamma", "bias": "beta", "running_mean": "moving_mean", "running_var": "moving_variance"}


def as_tensorflow(weights, rename):
    """Canonical weights with TensorFlow's layouts and leaf names, sorted as a checkpoint lists them."""
    tensors = {}
    for name, array in weights.items():
        layer, _, role = name.rpartition(".")
        leaf = LEAVES[role] if f"{layer}.running_var" in weights else role.replace("weight", "kernel")
        tensors[f"{rename(layer)}/{leaf}"] = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
    return dict(sorted(tensors.items()))


def converted(source, tmp_path, model, **options):
    zoo.convert(source, tmp_path / "out.npz", model, **options)
    return dict(np.load(tmp_path / "out.npz"))


@pytest.fixture(scope="module")
def resnet():
    graph = zoo.describe("resnet50", **RESNET).graph
    return graph, lively_weights(graph)


def counters(graph, shortcut_first):
    """Names as `tf.layers` gives them: conv2d, conv2d_1, ..."""
    order = list(graph.layers)
    if shortcut_first:
        blocks = list(dict.fromkeys(".".join(name.split(".")[:2]) for name in order))
        order.sort(key=lambda name: (blocks.index(".".join(name.split(".")[:2])), "downsample" not in name))
    names, seen = {}, []
    for name in order:
        kind = type(graph[name].op).__name__.lower()
        names[name] = f"{kind}_{seen.count(kind)}".removesuffix("_0")
        seen.append(kind)
    return names.get


@pytest.mark.parametrize("shortcut_first", [False, True])
def test_counters_give_the_order_wherever_the_shortcut_stands(resnet, shortcut_first, tmp_path):
    graph, weights = resnet
    source = as_tensorflow(weights, counters(graph, shortcut_first))
    assert_same_weights(converted(source, tmp_path, "resnet50", **RESNET), weights)


def test_a_shortcut_that_could_be_the_last_conv_is_not_guessed(tmp_path):
    options = {"stages": [2], "width": 4}
    graph = zoo.describe("resnet50", **options).graph
    with pytest.raises(zoo.ZooError, match="nothing says which is which"):
        converted(as_tensorflow(lively_weights(graph), counters(graph, False)), tmp_path, "resnet50", **options)


def test_stride_placement_is_asked_for(resnet, tmp_path):
    graph, weights = resnet
    with pytest.raises(zoo.ZooError, match="stride_on either 3x3 or 1x1"):
        converted(as_tensorflow(weights, counters(graph, False)), tmp_path, "resnet50", stages=[2, 11], width=4)


class TestWords:
    """VGG's last two convs have one shape, and their names here sort the wrong way round."""

    OPTIONS = {"stages": [3], "width": 4, "hidden": 6, "input_size": 4, "num_classes": 2}  # noqa: RUF012
    NAMES = {"features.0": "first", "features.2": "second", "features.4": "last"}  # noqa: RUF012

    @pytest.fixture
    def case(self):
        weights = lively_weights(zoo.describe("vgg11", **self.OPTIONS).graph)
        source = as_tensorflow(weights, lambda layer: self.NAMES.get(layer, layer.replace("classifier.", "fc")))
        source["fc0/kernel"] = weights["classifier.0.weight"].reshape(6, 4, 2, 2).transpose(2, 3, 1, 0).reshape(16, 6)
        return source, weights

    def test_are_never_guessed_from(self, case, tmp_path):
        with pytest.raises(zoo.ZooError, match=r"last, second have one shape.*layer_name_map"):
            converted(case[0], tmp_path, "vgg11", **self.OPTIONS)

    @pytest.mark.parametrize(
        "overrides",
        [
            {"layer_name_map": {"second": "features.2"}},
            {"order": ["first", "second", "last", "fc0", "fc3", "fc6"]},
            {"param_name_map": {"last/kernel": "features.4.weight", "last/bias": "features.4.bias"}},
        ],
    )
    def test_a_map_settles_them(self, case, overrides, tmp_path):
        assert_same_weights(converted(case[0], tmp_path, "vgg11", **self.OPTIONS, **overrides), case[1])

    def test_roles_types_and_omissions(self, case, tmp_path):
        source = {name.replace("/bias", "/shift"): array for name, array in case[0].items()}
        source |= {"aux/kernel": np.ones((3, 3)), "fc3/kernel": source["fc3/kernel"][None, None]}
        overrides = {
            "param_name_map": {"shift": "bias"},
            "layer_name_map": {"second": "features.2", "aux": None},
            "layer_type_map": {"fc3": "fc"},
        }
        assert_same_weights(converted(source, tmp_path, "vgg11", **self.OPTIONS, **overrides), case[1])

    @pytest.mark.parametrize(
        ("overrides", "message"),
        [
            ({"layer_name_map": {"secnod": "features.2"}}, "Did you mean 'second'"),
            ({"layer_name_map": {"second": "feature.2"}}, "Did you mean 'features.2'"),
            ({"layer_name_map": {"second": "features.2", "last": "features.2"}}, "two layers have one target"),
            ({"layer_type_map": {"second": "pool"}}, "'pool' is not allowed"),
            ({"order": ["first"]}, "order lacks"),
        ],
    )
    def test_a_wrong_map_is_named(self, case, overrides, message, tmp_path):
        with pytest.raises(zoo.ZooError, match=message):
            converted(case[0], tmp_path, "vgg11", **self.OPTIONS, **overrides)

    def test_a_tar_needs_no_model_and_keeps_the_scope_names(self, case, tmp_path):
        with pytest.raises(zoo.ZooError, match="may read a flattened map"):
            zoo.convert(case[0], tmp_path / "a.tar")
        zoo.convert(case[0], tmp_path / "a.tar", layout={"flatten": "CHW"})
        assert "second.wbias" in open_file(tmp_path / "a.tar").tensors
        zoo.convert(case[0], tmp_path / "a.tar", order=["first", "second", "last", "fc0", "fc3", "fc6"])
        assert "___conv_2__.wbias" in open_file(tmp_path / "a.tar").tensors
        assert_same_weights(converted(tmp_path / "a.tar", tmp_path, "vgg11", **self.OPTIONS), case[1])


def test_foreign_weights_take_a_new_head_and_stem(tmp_path):
    graph = zoo.describe("resnet_cifar20", **TINY).graph
    source = as_tensorflow(weights := lively_weights(graph), counters(graph, True))
    with pytest.raises(zoo.ZooError, match="Pass num_classes=10"):
        zoo.load_weights(zoo.build("resnet_cifar20", "paddle", num_classes=3, **TINY), source)
    result = converted(source, tmp_path, "resnet_cifar20", num_classes=3, in_channels=1, **TINY)
    assert (result["fc.weight"].shape, result["conv1.weight"].shape) == ((3, 16), (4, 1, 3, 3))
    np.testing.assert_array_equal(result["layer3.0.conv2.weight"], weights["layer3.0.conv2.weight"])


def test_transformers_resnet_gives_timms_logits(data):
    expected = np.load(data / "timm_logits/resnet50.a1_in1k.npz")
    batch = zoo.Predictor("resnet18", backend="paddle").preprocess([data / "photos" / name for name in expected.files])
    (logits,) = outputs(zoo.build("resnet50", "paddle", weights="hf:microsoft/resnet-50"), batch)
    assert_parity(list(logits), [expected[name].ravel() for name in expected.files])


def test_timms_vgg_head_becomes_dense_layers():
    shapes = {name: param.shape for name, param in zoo.describe("vgg11").graph.params.items() if "features" in name}
    for name, shape in {
        "pre_logits.fc1": (4096, 512, 7, 7),
        "pre_logits.fc2": (4096, 4096, 1, 1),
        "head.fc": (1000, 4096),
    }.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    model = zoo.build("vgg11", "paddle", weights=noise.weights(shapes))
    assert_parity(outputs(model, noise.images(224))[0][:, :200], support.oracle()["timm vgg11"])


def as_paddle(weights, rename):
    leaves = {"running_mean": "_mean", "running_var": "_variance"}
    return {
        f"{rename(name.rpartition('.')[0])}.{leaves.get(role := name.rpartition('.')[2], role)}": array.T
        if array.ndim == 2
        else array
        for name, array in weights.items()
    }


@pytest.mark.parametrize("model", ["resnet18", "resnet50"])
def test_paddleclas_resnet(model, tmp_path):
    """The names of its legendary_models/resnet.py. Even its ResNet-18 projects in the first block."""
    options = {"stages": [2, 2], "width": 4}

    def rename(layer):
        if "." not in layer:
            return {"conv1": "stem.0.conv", "bn1": "stem.0.bn", "fc": "fc"}[layer]
        stage, block, part = layer.removeprefix("layer").split(".", 2)
        inner = {"downsample.0": "short.conv", "downsample.1": "short.bn"}.get(
            part
        ) or f"conv{int(part[-1]) - 1}.{part[:-1]}"
        return f"blocks.{2 * (int(stage) - 1) + int(block)}.{inner}"

    weights = lively_weights(zoo.describe(model, project_first=True, **options).graph)
    assert_same_weights(converted(as_paddle(weights, rename), tmp_path, model, **options), weights)


def test_paddleclas_vgg_has_no_conv_bias_and_scales_in_inference(tmp_path):
    options = {"stages": [1, 2], "width": 4, "hidden": 6, "input_size": 8}
    weights = lively_weights(zoo.describe("vgg11", **options).graph)
    names = ["conv_block_1.conv1", "conv_block_2.conv1", "conv_block_2.conv2", "fc1", "fc2", "fc3"]
    rename = dict(zip(zoo.describe("vgg11", **options).graph.layers, names, strict=True))
    source = as_paddle(
        {key: value for key, value in weights.items() if value.ndim > 1 or "classifier" in key}, rename.get
    )
    result = converted(source, tmp_path, "vgg11", **options)
    assert not result["features.3.bias"].any()
    for name, gain in [("classifier.0.weight", 1), ("classifier.3.weight", 0.5), ("classifier.6.weight", 0.5)]:
        np.testing.assert_array_equal(result[name], weights[name] * gain)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("resnet50", "resnet50"),
        ("alexnet", "alexnet_owt"),
        pytest.param("vgg16", "vgg16", marks=pytest.mark.exhaustive),
    ],
)
def test_paddle_vision_reaches_parity_in_tensorflow(theirs, ours, tmp_path):
    import paddle

    original = getattr(paddle.vision.models, theirs)()
    state = original.state_dict()
    canonical = {name.replace("._mean", ".running_mean").replace("._variance", ".running_var"): name for name in state}
    shapes = {
        key: state[name].shape[::-1] if state[name].ndim == 2 else state[name].shape for key, name in canonical.items()
    }
    for key, array in noise.weights(shapes).items():
        state[canonical[key]].set_value(np.ascontiguousarray(array.T if array.ndim == 2 else array))
    original.eval()
    expected = original(paddle.to_tensor(noise.images(224))).numpy()
    original.train()
    paddle.save(state, str(tmp_path / "a.pdparams"))
    model = zoo.build(ours, "tf", weights=tmp_path / "a.pdparams")
    assert_parity(outputs(model, noise.images(224))[0], expected)
    assert_same_weights(zoo.get_weights(zoo.build(ours, "paddle", weights=original)), zoo.get_weights(model))


class TestEvidence:
    """Three convs of one shape."""

    OPTIONS = {"stages": [4], "width": 4, "hidden": 16, "input_size": 4, "num_classes": 2}  # noqa: RUF012

    @pytest.fixture
    def case(self):
        graph = zoo.describe("vgg11", **self.OPTIONS).graph
        names = dict(zip(graph.layers, ["stem", "conv1", "conv2", "conv10", "fc1", "fc2", "fc3"], strict=True))
        source = as_tensorflow(weights := lively_weights(graph), names.get)
        source["fc1/kernel"] = weights["classifier.0.weight"].reshape(16, 4, 2, 2).transpose(2, 3, 1, 0).reshape(16, 16)
        return source, weights

    @staticmethod
    def listed(source, scopes):
        return {f"{scope}/{leaf}": source[f"{scope}/{leaf}"] for scope in scopes.split() for leaf in ("kernel", "bias")}

    def test_an_order_that_was_sorted_or_hashed_counts_for_nothing(self, case, tmp_path):
        by_scope = self.listed(case[0], "conv1 conv10 conv2 fc1 fc2 fc3 stem")
        hashed = dict(sorted(case[0].items(), key=lambda item: item[0][::-1]))
        for source in (by_scope, hashed):
            assert_same_weights(converted(source, tmp_path, "vgg11", **self.OPTIONS), case[1])

    def test_an_order_against_the_counters_is_refused(self, case, tmp_path):
        with pytest.raises(zoo.ZooError, match="nothing says which is which"):
            converted(self.listed(case[0], "stem conv10 conv2 conv1 fc1 fc2 fc3"), tmp_path, "vgg11", **self.OPTIONS)

    def test_a_flatten_as_wide_as_the_hidden_layers_is_still_found(self, case, tmp_path):
        done = zoo.convert(self.listed(case[0], "stem conv1 conv2 conv10 fc1 fc2 fc3"), tmp_path / "a.tar")
        assert_same_weights(converted(tmp_path / "a.tar", tmp_path, "vgg11", **self.OPTIONS), case[1])
        assert {row.target for row in done.mapping} == set(open_file(tmp_path / "a.tar").tensors)


def test_timms_darknet_brings_its_slope_and_normalization():
    weights = noise.weights({name: param.shape for name, param in zoo.describe("darknet53").graph.params.items()})
    model = zoo.build("darknet53", "paddle", weights=weights | {"stages.0.conv_down.bn.num_batches_tracked": 1})
    assert_parity(outputs(model, noise.images(224))[0][:, :200], support.oracle()["darknet53"])
    assert zoo.describe(model).preprocessing.mean == (0.485, 0.456, 0.406)


def test_a_paddle_state_dict_with_a_square_head():
    first, second = (
        support.tiny("paddle", num_classes=16),
        zoo.build("resnet_cifar20", "paddle", num_classes=16, **TINY),
    )
    zoo.load_weights(second, first.state_dict())
    assert_same_weights(zoo.get_weights(second), zoo.get_weights(first))


def test_fields_that_a_target_loses_are_reported(tmp_path, caplog):
    zoo.convert(zoo.build("resnet50", "paddle", stages=[1, 1], width=4, stride_on="1x1"), tmp_path / "a.pdparams")
    assert "not for the usual resnet50 (layer layer2.0.conv1 has stride (2, 2)" in caplog.text


def test_a_field_under_which_the_weights_would_fit_is_named(data):
    with pytest.raises(zoo.ZooError, match="Pass shortcut=pad"):
        zoo.build("resnet_cifar20", "paddle", weights=data / "checkpoints/resnet20-12fca82f.th")


def test_the_address_of_a_release_is_that_release():
    assert zoo.describe("hf:timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf") == zoo.describe(
        "resnet18.a1_in1k"
    )


def test_a_number_before_a_list_of_vectors_is_an_ordinary_misfit(tmp_path):
    np.savez(tmp_path / "list.npz", np.float32(3), np.ones(4, np.float32))
    with pytest.raises(zoo.ZooError, match="does not fit"):
        converted(tmp_path / "list.npz", tmp_path, "resnet_cifar20", **TINY)


def test_a_flatten_is_reordered_through_any_op_that_keeps_the_order(tmp_path):
    import keras

    def family():
        g = zoo.Builder(4, in_channels=2)
        x = g.apply(ops.Rescale((2.0,)), g.flatten(g.conv("conv", g.input, 3, 1, bias=True)))
        return zoo.ModelSpec(g.finish(g.dense("fc", g.add(x, g.relu(x)), 2)), preprocessing=UNSCALED)

    image = keras.Input((4, 4, 2))
    x = keras.layers.Rescaling(2.0)(keras.layers.Flatten()(keras.layers.Conv2D(3, 1)(image)))
    original = keras.Model(image, keras.layers.Dense(2)(keras.layers.Add()([x, keras.layers.ReLU()(x)])))
    original.save_weights(tmp_path / "m.weights.h5")
    zoo.register("mine", family)
    batch = np.random.default_rng(0).standard_normal((2, 4, 4, 2), np.float32)
    assert_parity(zoo.build("mine", "tf", weights=tmp_path / "m.weights.h5")(batch).numpy(), original(batch).numpy())
