"""The families with layer norm, tokens or bare tensors work with all that the others do."""

import numpy as np
import pytest

import zoo
from tests import support
from tests.models.test_registry_wide import SMALL
from tests.oracle import noise
from tests.support import assert_parity, assert_same_weights, lively, outputs
from zoo.graph import ops
from zoo.graph.initializers import lively_weights
from zoo.training import state as states
from zoo.training.trained_tensors import select_tensors
from zoo.weights.fitting import adapt_positions

VIT, CONVNEXT, HGNET = "vit_tiny_patch16_224", "convnext_tiny", "hgnetv2_b0"
GOOGLE = "vit_base_patch16_224.google_in21k_ft_in1k"


def test_googles_vit_gives_transformers_logits(backend, data):
    predictor = zoo.Predictor(GOOGLE, backend=backend)
    assert_parity(predictor.run(predictor.preprocess(data / "photos")), support.oracle()["google vit"])


@pytest.mark.parametrize("grid", [(3, 7), (9, 9)])
def test_positions_are_resampled_as_in_timm(grid):
    resampled = adapt_positions(noise.uniform("positions", (1, 26, 4), -1, 1), (5, 5), grid)
    assert_parity(resampled, support.oracle()[f"positions {grid[0]} {grid[1]}"])


def test_a_saved_vit_opens_at_another_size_from_its_own_grid(tmp_path, caplog):
    model = lively(VIT, "paddle", **SMALL[VIT] | {"input_size": (32, 128)})
    zoo.save(model, tmp_path / "m.safetensors")
    turned = zoo.load(tmp_path / "m.safetensors", "paddle", input_size=(128, 32), in_channels=1, num_classes=3)
    expected = adapt_positions(zoo.get_weights(model)["pos_embed"], (2, 8), (8, 2))
    assert np.array_equal(zoo.get_weights(turned)["pos_embed"], expected)
    assert "pos_embed is resampled from 2x8 to 8x2" in caplog.text


@pytest.mark.parametrize("name", [VIT, CONVNEXT, HGNET])
def test_every_format_keeps_the_weights_or_refuses(name, tmp_path):
    import keras
    import paddle

    model = lively(name, "tf", **SMALL[name])
    weights, batch = zoo.get_weights(model), support.noise(zoo.describe(model))
    for target in ("m.npz", "m.pdparams", "m.keras"):
        zoo.convert(model, tmp_path / target)
    model.save_weights(tmp_path / "m.weights.h5")
    layer = zoo.build(name, "paddle", **SMALL[name])
    assert layer.set_state_dict(paddle.load(str(tmp_path / "m.pdparams"))) == ([], [])
    assert_parity(outputs(layer, batch), outputs(model, batch))
    assert_parity(outputs(keras.models.load_model(tmp_path / "m.keras"), batch), outputs(model, batch))
    assert b"twinzoo>" not in (tmp_path / "m.keras").read_bytes()  # so it opens without us
    assert set(np.load(tmp_path / "m.npz")) == set(weights)
    for source in ("m.npz", "m.pdparams", "m.keras", "m.weights.h5"):
        assert_same_weights(
            zoo.get_weights(zoo.build(name, "paddle", weights=tmp_path / source, **SMALL[name])), weights
        )
    for target in ("m.tar", "m.weights"):
        with pytest.raises(zoo.ZooError, match="cannot hold"):
            zoo.convert(model, tmp_path / target)


@pytest.mark.parametrize("name", [VIT, CONVNEXT, HGNET, "mobilenet_v3_small"])
def test_both_backends_take_the_same_steps(name, colours, tmp_path):
    options = {key: value for key, value in SMALL[name].items() if key != "drop_path"} | {"input_size": 48}
    zoo.save(lively(name, "paddle", **options), tmp_path / "m.safetensors")
    how = {
        "data": colours,
        "max_steps": 4,
        "batch_size": 8,
        "val_fraction": 0,
        "optimizer": "sgd",
        "learning_rate": 1e-3,
    }
    runs = [zoo.train(tmp_path / "m.safetensors", out=tmp_path / b, backend=b, **how) for b in ("tf", "paddle")]
    assert runs[0].losses == pytest.approx(runs[1].losses, rel=1e-3)
    start, first, second = (
        zoo.get_weights(zoo.load(path, "paddle")) for path in (tmp_path / "m.safetensors", runs[0].last, runs[1].last)
    )
    for key in [key for key in start if key.endswith(("cls_token", "pos_embed", "gamma", "last_conv.2.scale"))]:
        step = first[key] - start[key]
        assert np.abs(second[key] - first[key]).max() < 0.02 * np.abs(step).max(), key
    assert ("fine_tune_gently" in (tmp_path / "tf/recipe.yaml").read_text()) == (name in (VIT, CONVNEXT))


@pytest.mark.parametrize("name", [VIT, CONVNEXT, HGNET])
def test_weight_decay_takes_only_kernels(name, backend):
    model = lively(name, backend, **SMALL[name])
    kernels = [array for array in zoo.get_weights(model).values() if array.ndim in (2, 4)]
    total = getattr(zoo, backend).LossCollection(model, 2.0).total()
    assert float(total) == pytest.approx(sum((array**2).sum() for array in kernels), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "count", "first", "last"),
    [
        ("resnet18", 7, 1 / 7, 1),
        ("efficientnet_b0", 9, 2 / 16, 14 / 16),
        (CONVNEXT, 17, 1 / 17, 1),
        (VIT, 22, 1 / 11, 1),
    ],
)
def test_stochastic_depth_rises_as_in_timm(name, count, first, last):
    nodes = zoo.describe(name, drop_path=0.5).graph.nodes
    rates = [2 * node.op.rate for node in nodes if isinstance(node.op, ops.Dropout) and node.op.whole]
    assert (len(rates), rates[0], rates[-1]) == pytest.approx((count, first, last))


@pytest.mark.parametrize(
    "name", ["resnet50d", "mobilenetv3_small_100", "efficientnet_b0", "densenet121", "lcnet_100", CONVNEXT, HGNET]
)
def test_each_is_a_yolo_backbone(name):
    graph = zoo.describe("yolov3", backbone=name, input_size=96).graph
    assert [graph.shapes[output] for output in graph.outputs] == [(255, side, side) for side in (3, 6, 12)]


def test_a_trained_vit_is_the_backbone_of_one_level(tmp_path):
    with pytest.raises(zoo.ZooError, match="too few"):
        zoo.describe("yolov3", backbone=VIT)
    zoo.save(model := lively(VIT, "paddle", **SMALL[VIT]), tmp_path / "m.safetensors")
    options = {"anchors": [[[9, 9]]], "width": 8, "input_size": 64}
    detector = zoo.build("yolov3", "paddle", backbone=tmp_path / "m.safetensors", **options)
    expected = adapt_positions(zoo.get_weights(model)["pos_embed"], (3, 5), (4, 4))
    assert np.array_equal(zoo.get_weights(detector)["backbone.pos_embed"], expected)
    assert outputs(detector, support.noise(zoo.describe(detector)))[0].shape == (2, 85, 4, 4)


def test_paddleclas_vd_names_fit_resnet_d():
    graph, state = zoo.describe("resnet18_vd", project_first=True).graph, {}
    weights = lively_weights(graph)
    units = {"stem.0": ("conv1.0", "conv1.1"), "stem.1": ("conv1.3", "conv1.4"), "stem.2": ("conv1.6", "bn1")}
    for index in range(8):
        block = f"layer{index // 2 + 1}.{index % 2}"
        units |= {f"blocks.{index}.conv{k}": (f"{block}.conv{k + 1}", f"{block}.bn{k + 1}") for k in range(2)}
        units |= {} if index % 2 else {f"blocks.{index}.short": (f"{block}.downsample.1", f"{block}.downsample.2")}
    for unit, (conv, norm) in units.items():
        state[f"{unit}.conv.weight"] = weights[f"{conv}.weight"]
        for theirs, ours in zip(("weight", "bias", "_mean", "_variance"), graph.tensors(norm).values(), strict=True):
            state[f"{unit}.bn.{theirs}"] = weights[ours]
    state |= {"fc.weight": weights["fc.weight"].T, "fc.bias": weights["fc.bias"]}
    assert_same_weights(zoo.get_weights(zoo.build("resnet18_vd", "paddle", weights=state)), weights)


def test_position_embeddings_keep_their_grid(tmp_path):
    wide, square = (SMALL[VIT] | {"input_size": size} for size in ((32, 128), 64))
    model = lively(VIT, "paddle", **wide)
    weights = zoo.get_weights(model)
    assert_same_weights(zoo.get_weights(zoo.build(VIT, "paddle", weights=weights, **wide)), weights)
    with pytest.raises(zoo.ZooError, match="is for 2x8 patches, and the model has 4x4"):
        zoo.load_weights(zoo.build(VIT, "paddle", **square), model)
    with pytest.raises(zoo.ZooError, match=r"takes \(2, 8\) patches"):
        outputs(model, np.zeros((1, 3, 128, 32), np.float32))
    pooled = {name.replace("norm.", "fc_norm.") if name[0] == "n" else name: array for name, array in weights.items()}
    with pytest.raises(zoo.ZooError, match="average pooling"):
        zoo.load_weights(model, pooled)


def test_a_tensorflow_checkpoint_of_depthwise_convs_reads_back(tmp_path):
    import tensorflow as tf

    model = lively(CONVNEXT, "tf", **SMALL[CONVNEXT])
    prefix = tf.train.Checkpoint(model=model).write(str(tmp_path / "ckpt"))
    again = zoo.build(CONVNEXT, "paddle", weights=prefix, **SMALL[CONVNEXT])
    assert_same_weights(zoo.get_weights(again), zoo.get_weights(model))


def test_a_headless_vit_is_fine_tuned_gently_with_any_optimizer(colours, tmp_path):
    zoo.save(lively(VIT, "paddle", **SMALL[VIT], num_classes=0), tmp_path / "m.safetensors")
    how = {"data": colours, "max_steps": 1, "optimizer": "adam", "weight_decay": {"pos_embed": 0.1}}
    run = zoo.train(tmp_path / "m.safetensors", out=tmp_path / "run", backend="paddle", **how)
    spec, recipe = zoo.describe(run.last), states.load(tmp_path / "run/checkpoint.safetensors").progress.recipe
    assert (spec.labels, recipe.schedule.learning_rate) == (("blue", "green", "red"), pytest.approx(1e-4))
    assert {name: rate for name, rate in select_tensors(recipe, spec.graph).decay.items() if rate} == {"pos_embed": 0.1}
