"""What every registered model must do."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.oracle import noise
from tests.support import assert_parity, assert_same_weights, outputs, with_exhaustive
from zoo import registry
from zoo.graph.initializers import lively_weights

# As published by torchvision, or counted from the papers' tables and the official Darknet cfg files. timm's are in the
# oracle.
# yolov3_resnet18 and unet_resnet18 are ours, and pinned.
PARAMETERS = {
    "alexnet": 62_378_344, "alexnet_owt": 61_100_840, "dan": 14_719_813, "dan_plus": 14_724_933,
    "resnet_cifar20": 272_474, "resnet_cifar32": 466_906,
    "resnet_cifar44": 661_338, "resnet_cifar56": 855_770, "resnet_cifar110": 1_730_714, "vgg11": 132_863_336,
    "vgg11_bn": 132_868_840, "vgg13": 133_047_848, "vgg13_bn": 133_053_736, "vgg16": 138_357_544,
    "vgg16_bn": 138_365_992, "vgg16_bn_cifar": 33_654_858, "vgg19": 143_667_240, "vgg19_bn": 143_678_248,
    "yolov3": 61_949_149, "yolov3_spp": 62_998_749, "yolov3_tiny": 8_852_366, "yolov3_resnet18": 12_644_349,
    "yolox_nano": 912_159, "yolox_tiny": 5_055_855, "yolox_s": 8_968_255, "yolox_m": 25_326_495,
    "yolox_l": 54_208_895, "yolox_x": 99_071_455,
    "deeplabv3_resnet50": 39_638_869, "lraspp_mobilenet_v3_large": 3_221_538, "unet_resnet18": 12_348_981,
    "dinov2_small": 22_056_192, "dinov2_base": 86_579_712, "dinov2_large": 304_367_616,  # timm's
    "detr_resnet50": 41_524_768 + 53_120,  # transformers', and the scales and biases of its frozen batch norms
}  # fmt: skip
# The smallest of each family, cut down so that every commit can afford it. The exhaustive run takes all as they are.
_TINY_TRUNK = {"name": "resnet18", "stages": [1, 1, 1], "width": 4}
SMALL = {
    "alexnet": {"hidden": 64, "input_size": 99},
    "convnext_tiny": {"stages": [1, 2, 1], "width": 8, "input_size": (48, 67), "drop_path": 0.1},
    "deeplabv3_resnet50": {
        "backbone": _TINY_TRUNK,
        "width": 8,
        "rates": [2],
        "input_size": (27, 37),
    },
    "densenet121": {"stages": [2, 2], "growth": 4, "input_size": 40},
    "detr_resnet50": support.TINY_DETR | {"input_size": (48, 67), "dropout": 0.1},
    "dinov2_small": {"depth": 2, "width": 24, "grid": 5, "input_size": (48, 90), "pool": "token_and_mean"},
    "hgnetv2_b0": {
        "stages": [{"width": 16, "inner_width": 4}, {"width": 24, "inner_width": 8, "blocks": 2, "light": True}],
        "layers": 2,
        "head_width": 32,
        "input_size": (48, 67),
    },
    "lraspp_mobilenet_v3_large": {"backbone": _TINY_TRUNK, "width": 8, "input_size": (27, 37)},
    "unet_resnet18": {"backbone": _TINY_TRUNK, "widths": [8, 8], "input_size": (27, 37)},
    "mobilenet_v3_small": {"width_scale": 0.5, "depth_scale": 0.1, "input_size": 64},
    "vit_tiny_patch16_224": {"depth": 2, "width": 24, "input_size": (48, 80), "drop_path": 0.1},
    "dan_plus": {"width": 8, "input_size": 64},
    "darknet53": {"stages": [1, 1, 2, 1, 1], "width": 8, "input_size": 64},
    "resnet18": {"input_size": (64, 97)},
    "resnet_cifar20": {"shortcut": "pad", "depth": 8},
    "vgg16_bn_cifar": {"width": 8, "hidden": 64, "input_size": 64},
    "yolov3_spp": {"backbone": "resnet18", "width": 32, "input_size": (96, 160)},
    "yolov3_tiny": {"width": 4, "input_size": 96},
    "yolox_nano": {"width": 1 / 16, "num_classes": 3, "input_size": (64, 96)},
}
CASES = [pytest.param(name, options, id=f"{name}-small") for name, options in SMALL.items()]
CASES += [pytest.param(name, {}, id=name, marks=pytest.mark.exhaustive) for name in zoo.list_models()]
WITH_ORACLE = [name for name in registry.spellings() if name in support.oracle()]
IN_TIMM = [name for name in WITH_ORACLE if f"{name} outline" in support.oracle()]
QUICK = """
    alexnet_owt vgg11_bn resnet18 darknet53 resnet18d seresnext50_32x4d mobilenetv2_100 mobilenetv3_small_100
    efficientnet_b0 densenet121 convnext_tiny vit_tiny_patch16_224 lcnet_035 hgnetv2_b0
"""


def test_parameter_counts():
    timms = {registry.own_name(name): support.oracle()[f"{name} outline"][0] for name in IN_TIMM}
    assert {name: zoo.describe(name).num_params for name in zoo.list_models()} == PARAMETERS | timms
    assert zoo.describe("resnet_cifar32", shortcut="pad").num_params == 464_154
    assert sum(param.size for param in zoo.describe("yolov3").graph.params.values()) == 62_001_757


def test_tensors_have_timms_names_and_shapes():
    for name in IN_TIMM:
        shapes = {key: param.shape for key, param in zoo.describe(name).graph.params.items()}
        assert noise.checksum(shapes) == support.oracle()[f"{name} outline"][1], name


def test_resnet50_cost():
    assert round(zoo.describe("resnet50").macs / 1e9, 3) == 4.089


@pytest.mark.parametrize(("name", "options"), CASES)
def test_every_layer_agrees_across_backends_and_layouts(name, options):
    report = zoo.verify(name, **options)
    assert len(report.comparisons) == 3
    assert report.ok, report


@pytest.mark.parametrize(("name", "options"), CASES)
def test_a_file_from_one_backend_opens_on_the_other(name, options, tmp_path):
    spec = zoo.describe(name, **options)
    weights, batch = lively_weights(spec.graph), support.noise(spec)
    batch[1] *= 3
    first = zoo.build(name, "tf", weights=weights, **options)
    zoo.save(first, tmp_path / "tf.safetensors")
    second = zoo.load(tmp_path / "tf.safetensors", "paddle")
    zoo.save(second, tmp_path / "paddle.safetensors")
    assert (tmp_path / "tf.safetensors").read_bytes() == (tmp_path / "paddle.safetensors").read_bytes()
    assert zoo.describe(second) == spec
    assert_same_weights(zoo.get_weights(second), weights)
    expected = outputs(first, batch)
    assert_parity(outputs(second, batch), expected)
    assert all(np.abs(output[0] - output[1]).max() > 1e-3 * np.abs(output).max() for output in expected)
    assert sum(int(np.prod(variable.shape)) for variable in first.trainable_variables) == spec.num_params
    assert sum(int(tensor.size) for tensor in second.parameters() if not tensor.stop_gradient) == spec.num_params


@pytest.mark.parametrize("name", with_exhaustive(WITH_ORACLE, QUICK.split()))
def test_equals_torchvision_or_timm(name, backend):
    shapes = {key: param.shape for key, param in zoo.describe(name).graph.params.items()}
    options = {"slope": 0.01} if name == "darknet53" else {}
    model = zoo.build(name, backend, weights=noise.weights(shapes), **options)
    expected = support.oracle()[name]
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * np.abs(expected).max()
    assert_parity(outputs(model, noise.images(224))[0][:, :200], expected)


@pytest.mark.parametrize("name", [name for name in IN_TIMM if f"{name} map 0" in support.oracle()])
def test_feature_maps_are_timms(name):
    weights = noise.weights({key: param.shape for key, param in zoo.describe(name).graph.params.items()})
    maps = outputs(zoo.build(name, "paddle", weights=weights, features_only=True), noise.images(224)[:1])
    expected = [value for key, value in support.oracle().items() if key.startswith(f"{name} map")]
    assert_parity([feature_map[:, :2, :7, :7] for feature_map in maps], expected)


def test_tensorflow_agrees_with_onednn_the_other_way():
    """Its raw NCHW kernels exist only with oneDNN, which a Mac lacks; and only oneDNN fuses layers wrongly."""
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    tests = "tests/models/test_registry_wide.py::test_every_layer_agrees_across_backends_and_layouts"
    chosen = "not paddle and not exports and (test_ops or darknet53 or mobilenet)"  # `make test-all` has the others
    env = {"TF_ENABLE_ONEDNN_OPTS": "0" if IsMklEnabled() else "1"}
    support.python("-m", "pytest", "-q", tests, "tests/graph/test_ops.py", "-k", chosen, env=env)
