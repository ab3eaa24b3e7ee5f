"""DINOv2 against transformers and timm. tests/oracle/make_dinov2.py recorded their outputs."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import zoo
from tests.oracle import dinov2, noise, torch_save
from tests.support import assert_parity, outputs
from zoo.graph import ops
from zoo.graph.task_records import Classification, Embedding
from zoo.loading.reference import parse_model
from zoo.loading.request import starting_request
from zoo.loading.resolve import resolve

TINY = {"width": 24, "depth": 2, "heads": 3}
BARE, CLASSIFIER = "Dinov2Model", "Dinov2ForImageClassification"
OBLONG = (42, 112)


def weights_of(case, key="shapes"):
    return dinov2.weights(dinov2.recorded()[case][key])


def saved(folder, case, **config):
    record = dinov2.recorded()[case]
    save_file(weights_of(case), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(record["config.json"] | config))
    if processor := record.get("preprocessor_config.json"):
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def assert_gives(model, size, key):
    assert_parity(outputs(model, dinov2.images(size))[0], dinov2.outputs()[key])


def test_the_published_model_gives_transformers_embeddings_from_the_files_on(backend, data):
    expected = np.load(data / "transformers_outputs/dinov2-small.npz")
    results = zoo.Predictor("dinov2_small", backend=backend).predict([data / "photos" / name for name in expected])
    assert_parity([result.embedding for result in results], [embedding.ravel() for embedding in expected.values()])


def test_it_is_an_embedding_model_unless_it_is_given_classes():
    assert zoo.describe("dinov2_small").task == zoo.describe("dinov2_large.lvd142m").task == Embedding()
    assert zoo.describe("dinov2_small", num_classes=5).task == Classification()


@pytest.mark.parametrize("case", [BARE, CLASSIFIER])
def test_a_folder_of_transformers_gives_its_outputs_from_the_pictures_on(case, tmp_path):
    predictor = zoo.Predictor(saved(tmp_path, case), backend="paddle")
    assert_parity(predictor.run(predictor.preprocess(noise.pictures())), dinov2.outputs()[f"{case} pictures"])


@pytest.mark.parametrize("case", [BARE, CLASSIFIER])
def test_a_model_file_resamples_the_learnt_positions_for_any_size_as_transformers_does(case, tmp_path):
    zoo.convert(saved(tmp_path, case), file := tmp_path / "ours.safetensors")
    for size in dinov2.SIZES:
        assert_gives(zoo.load(file, "paddle", input_size=size), size, f"{case} {size}")


def test_a_named_model_takes_the_grid_and_the_pool_of_a_folder(tmp_path, backend):
    options = TINY | {"hidden": 48, "input_size": OBLONG, "num_classes": 5}
    model = zoo.build("dinov2_small", backend, weights=saved(tmp_path, CLASSIFIER), **options)
    assert_gives(model, OBLONG, f"{CLASSIFIER} {OBLONG}")


def test_a_state_dict_of_transformers_loads():
    options = TINY | {"hidden": 48, "input_size": OBLONG}
    bare, classifier = weights_of(BARE, "live shapes"), weights_of(CLASSIFIER, "live shapes")
    assert_gives(zoo.build("dinov2_small", "paddle", weights=bare, **options), OBLONG, f"{BARE} live")
    with pytest.raises(zoo.ZooError, match="Pass pool=token_and_mean"):
        zoo.build("dinov2_small", "paddle", weights=classifier, num_classes=5, **options)
    model = zoo.build("dinov2_small", "paddle", weights=classifier, num_classes=5, pool="token_and_mean", **options)
    assert_gives(model, OBLONG, f"{CLASSIFIER} live")


def test_the_feature_map_is_the_last_blocks_tokens(tmp_path):
    model = zoo.load(saved(tmp_path, BARE), "paddle", features_only=True, input_size=OBLONG)
    expected = dinov2.outputs()["last block"][:, 1:].swapaxes(1, 2).reshape(2, 24, 3, 8)
    assert_parity(outputs(model, dinov2.images(OBLONG))[0], expected)


def test_as_a_backbone_it_keeps_the_learnt_positions(tmp_path):
    options = {"backbone": saved(tmp_path, BARE), "anchors": [[[20, 20]]], "width": 8, "input_size": OBLONG}
    detector = resolve(starting_request(parse_model("yolov3"), None, False, options, 0))
    assert np.array_equal(detector.weights["backbone.pos_embed"], weights_of(BARE)["embeddings.position_embeddings"])


@pytest.mark.parametrize("size", dinov2.SIZES[:4])
def test_timms_name_resamples_as_timm_does(size):
    model = zoo.build("vit_small_patch14_dinov2", "paddle", weights=weights_of("timm"), input_size=size, **TINY)
    assert_gives(model, size, f"timm (70, 70) {size}")


def test_positions_that_were_learnt_on_an_oblong_grid_load_at_that_size():
    model = zoo.build("dinov2_small", "paddle", weights=weights_of("timm oblong"), input_size=OBLONG, **TINY)
    assert_gives(model, OBLONG, f"timm {OBLONG} {OBLONG}")


def test_a_folder_of_timm_opens(tmp_path):
    spec = zoo.describe(saved(tmp_path, "timm whole"))
    assert (spec.task, spec.input_size, spec.preprocessing.crop_fraction) == (Embedding(), (518, 518), 1.0)
    assert_gives(zoo.load(tmp_path, "paddle", input_size=56), (56, 56), "timm (518, 518) (56, 56)")


def test_the_original_file_has_timms_names_and_a_mask_token(tmp_path):
    torch_save.save(weights_of("timm") | {"mask_token": np.ones((1, 24), np.float32)}, tmp_path / "meta.pth")
    model = zoo.build("dinov2_small", "paddle", weights=tmp_path / "meta.pth", input_size=70, **TINY)
    assert_gives(model, (70, 70), "timm (70, 70) (70, 70)")


@pytest.mark.parametrize(("name", "outline"), dinov2.recorded()["outlines"].items())
def test_each_size_has_timms_tensors(name, outline):
    for spec in (zoo.describe(name, num_classes=10), zoo.describe(f"dinov2_{name.split('_')[1]}", num_classes=10)):
        assert noise.checksum({key: param.shape for key, param in spec.graph.params.items()}) == outline["checksum"]
        assert {node.op.heads for node in spec.graph.nodes if isinstance(node.op, ops.Attention)} == {*outline["heads"]}


def test_registers_and_swiglu_are_refused_with_their_cause(tmp_path):
    with pytest.raises(zoo.ZooError, match="use_swiglu_ffn is True"):
        zoo.load(saved(tmp_path, BARE, use_swiglu_ffn=True), "paddle")
    with pytest.raises(zoo.ZooError, match="model_type is 'dinov2_with_registers'"):
        zoo.load(saved(tmp_path, "Dinov2WithRegistersModel"), "paddle")
    for weights in (tmp_path, weights_of("timm") | {"reg_token": np.ones((1, 4, 24), np.float32)}):
        with pytest.raises(zoo.ZooError, match="a ViT with registers"):
            zoo.build("dinov2_small", "paddle", weights=weights, **TINY)
