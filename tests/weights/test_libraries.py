"""Weights under the names of torchvision and paddle.vision, and timm's variants, against those libraries' outputs."""

import re

import numpy as np
import pytest

import zoo
from tests.oracle import dinov2, libraries, noise, segmentation
from tests.support import assert_parity, assert_same_weights, outputs, with_exhaustive
from zoo import registry
from zoo.graph import ops
from zoo.loading.reference import parse_model
from zoo.loading.request import starting_request
from zoo.loading.resolve import resolve

TORCHVISION = libraries.records("torchvision")
TIMM = libraries.records("timm")
RUN_BY_TIMM = [name for name in TIMM if f"timm {name}" in libraries.outputs()]


def fitted(name, weights):
    return resolve(starting_request(parse_model(name), weights, False, {"num_classes": 10}, 0))


def assert_gives(name, weights, size, expected, caplog):
    """With no warning, so every layer was found by its name."""
    model = zoo.build(name, "paddle", weights=weights, num_classes=10)
    assert_parity(outputs(model, noise.images(size))[0], expected)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("name", with_exhaustive(TORCHVISION, ["mobilenet_v2", "mobilenet_v3_small", "convnext_tiny"]))
def test_torchvisions_weights_give_its_logits(name, caplog):
    weights = noise.steady_weights(TORCHVISION[name]["shapes"], TORCHVISION[name]["gain"])
    ours = {"efficientnet_v2_s": "tf_efficientnetv2_s"}.get(name, name)
    assert_gives(ours, weights, 64, libraries.outputs()[f"torchvision {name}"], caplog)


def test_torchvisions_published_densenet_has_older_names():
    weights = noise.steady_weights(TORCHVISION["densenet121"]["shapes"])
    published = {re.sub(r"(denselayer\d+\.[a-z]+)(\d)", r"\1.\2", name): array for name, array in weights.items()}
    assert "features.denseblock1.denselayer1.norm.1.weight" in published
    assert_same_weights(fitted("densenet121", dict(sorted(published.items()))).weights, weights)


def test_the_original_convnext_has_names_of_its_own():
    """timm's filter for those checkpoints, the other way round."""
    fields = {"stages": [2, 2], "width": 4}
    shapes = {name: param.shape for name, param in zoo.describe("convnext_tiny", **fields).graph.params.items()}
    weights, original = noise.weights(shapes), {}
    renames = {"stem": "downsample_layers.0", "stages.1.downsample": "downsample_layers.1", "blocks.": ""}
    renames |= {"conv_dw": "dwconv", "mlp.fc": "pwconv", "head.norm": "norm", "head.fc": "head"}
    for name, array in weights.items():
        original[re.sub("|".join(renames), lambda match: renames[match[0]], name)] = array
    assert_same_weights(zoo.get_weights(zoo.build("convnext_tiny", "paddle", weights=original, **fields)), weights)


@pytest.mark.parametrize("outer", ["model.", "net.module.backbone."])
def test_a_naming_is_known_inside_other_modules(outer):
    weights = noise.steady_weights(TORCHVISION["mobilenet_v3_small"]["shapes"])
    inside = fitted("mobilenet_v3_small", {outer + name: array for name, array in weights.items()})
    assert inside.spec.graph["bn1"].op.epsilon == 1e-3
    assert_same_weights(inside.weights, fitted("mobilenet_v3_small", weights).weights)


def test_a_built_model_with_another_epsilon_refuses_them():
    weights = noise.steady_weights(TORCHVISION["mobilenet_v3_small"]["shapes"])
    with pytest.raises(zoo.ZooError, match=r"torchvision's MobileNetV3, which needs epsilon=0\.001"):
        zoo.load_weights(zoo.build("mobilenet_v3_small", "paddle", num_classes=10), weights)


@pytest.mark.parametrize(
    "name",
    with_exhaustive(
        ["mobilenet_v2", "mobilenet_v3_small", "mobilenet_v3_large", "densenet121"],
        ["mobilenet_v3_small", "densenet121"],
    ),
)
def test_paddle_visions_weights_give_its_logits(name, tmp_path, caplog):
    import paddle

    original = getattr(paddle.vision.models, name)(num_classes=10)
    state = original.state_dict()
    as_torch = {key.replace("._mean", ".running_mean").replace("._variance", ".running_var"): key for key in state}
    shapes = {key: state[own].shape[:: -1 if state[own].ndim == 2 else 1] for key, own in as_torch.items()}

    def run(gain):
        for key, array in noise.steady_weights(shapes, gain).items():
            state[as_torch[key]].set_value(np.ascontiguousarray(array.T if array.ndim == 2 else array))
        return original(paddle.to_tensor(noise.images(64))).numpy()

    original.eval()
    _, expected = noise.find_gain(run)
    original.train()
    paddle.save(state, str(tmp_path / "a.pdparams"))
    assert_gives(name, tmp_path / "a.pdparams", 64, expected, caplog)


def test_every_variant_is_in_the_oracle():
    others = ["detr_resnet101", *segmentation.MODELS[2:]]  # timm has DETR's backbone, and torchvision the others
    assert sorted(registry.variants()) == sorted([*TIMM, *dinov2.recorded()["outlines"], *others])


@pytest.mark.parametrize("name", TIMM)
def test_a_variant_has_timms_outline(name):
    spec = zoo.describe(name, num_classes=10)
    layers = [node.op for node in spec.graph.nodes]
    assert TIMM[name]["outline"] == {
        "checksum": noise.checksum({key: param.shape for key, param in spec.graph.params.items()}),
        "parameters": spec.num_params,
        "input_size": spec.input_size[0],
        "epsilons": sorted({op.epsilon for op in layers if isinstance(op, ops.BatchNorm | ops.LayerNorm)}),
        "heads": sorted({op.heads for op in layers if isinstance(op, ops.Attention)}),
        "same_padding": any(isinstance(op, ops.Conv) and op.padding == "same" for op in layers),
    }


@pytest.mark.parametrize(
    "name", with_exhaustive(RUN_BY_TIMM, ["tf_efficientnet_b0", "tf_efficientnetv2_b0", "tf_mobilenetv3_small_075"])
)
def test_a_variant_gives_timms_logits(name, caplog):
    params = zoo.describe(name, num_classes=10).graph.params
    weights = noise.steady_weights({key: param.shape for key, param in params.items()}, TIMM[name]["gain"])
    assert_gives(name, weights, 70, libraries.outputs()[f"timm {name}"], caplog)
