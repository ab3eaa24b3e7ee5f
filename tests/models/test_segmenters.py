"""U-Net, LR-ASPP and DeepLabV3, the last two against torchvision."""

import json

import numpy as np
import pytest

import zoo
from tests.oracle import noise, segmentation
from tests.support import ROOT, assert_parity, outputs, with_exhaustive
from zoo.graph.task_records import Segmentation

FAMILIES = ("unet_resnet18", "lraspp_mobilenet_v3_large", "deeplabv3_resnet50")
BACKBONES = (
    "alexnet", "convnext_tiny", "darknet53", "densenet121", "efficientnet_b0", "hgnetv2_b0", "lcnet_100",
    "resnet_cifar20", "resnet50", "vgg11_bn", "vit_tiny_patch16_224",
)  # fmt: skip


def torchvisions(name):
    """Its weights under its own names, its logits for them, and its parameter count."""
    with np.load(ROOT / "tests/oracle/segmentation.npz") as oracle:
        outline = json.loads(oracle[f"{name} outline"].item())
        weights = noise.steady_weights(outline["shapes"], outline["gain"])
        return weights, oracle[f"{name} logits"], outline["parameters"]


@pytest.mark.parametrize("name", with_exhaustive(segmentation.MODELS, segmentation.MODELS[:2]))
def test_equals_torchvision(name, backend):
    weights, expected, parameters = torchvisions(name)
    model = zoo.build(name, backend, weights=weights)
    assert zoo.describe(model).num_params == parameters
    (logits,) = outputs(model, segmentation.images())
    assert logits.shape == (2, 21, *segmentation.images().shape[2:])
    assert_parity(segmentation.sample(logits), expected)


def test_new_classes_replace_only_the_heads_of_torchvisions_weights():
    weights, _, _ = torchvisions("lraspp_mobilenet_v3_large")
    ours = zoo.get_weights(zoo.build("lraspp_mobilenet_v3_large", "paddle", weights=weights, num_classes=3))
    assert [len(ours[f"classifier.{name}_classifier.weight"]) for name in ("low", "high")] == [3, 3]
    assert np.array_equal(ours["classifier.cbr.0.weight"], weights["classifier.cbr.0.weight"])


def test_torchvisions_weights_are_refused_by_a_backbone_that_would_compute_otherwise():
    weights, _, _ = torchvisions("deeplabv3_mobilenet_v3_large")
    with pytest.raises(zoo.ZooError, match="Build deeplabv3_mobilenet_v3_large"):
        zoo.build("deeplabv3_resnet50", "paddle", backbone="mobilenet_v3_large", weights=weights)


@pytest.mark.parametrize("name", FAMILIES)
def test_any_backbone_gives_logits_at_the_inputs_size(name):
    for backbone in BACKBONES:
        spec = zoo.describe(name, backbone=backbone, num_classes=5, input_size=(96, 131))
        assert (spec.task, spec.graph.output_types[0].shape) == (Segmentation(), (5, 96, 131)), backbone


def test_a_backbone_is_dilated_as_its_family_asks_unless_the_user_says_otherwise():
    def last_stride_and_first_rate(backbone):
        spec = zoo.describe("deeplabv3_resnet50", backbone=backbone)
        return spec.feature_info[-1].stride, spec.graph["classifier.0.convs.1.0"].op.dilation[0]

    assert last_stride_and_first_rate("resnet18") == (8, 12)
    assert last_stride_and_first_rate({"name": "resnet18", "output_stride": 16}) == (16, 6)  # as in the paper
    assert last_stride_and_first_rate("densenet121") == (32, 3)


def test_unet_enlarges_the_one_map_of_a_transformer():
    assert zoo.describe("unet_resnet18", backbone="vit_tiny_patch16_224").graph.strides["head"] == 2


def test_one_channel_is_the_second_of_two_classes():
    spec = zoo.describe("unet_resnet18", num_classes=1)
    assert (spec.graph.output_types[0].channels, spec.num_classes) == (1, 2)


def test_more_classes_than_a_mask_holds_are_refused():
    with pytest.raises(zoo.ZooError, match="at most 255"):
        zoo.describe("unet_resnet18", num_classes=256)
