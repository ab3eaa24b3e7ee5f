"""Folders and repositories as transformers saves them. The expected outputs are its own."""

import json

import pytest
from safetensors.numpy import save_file

import zoo
from tests.old_packages import COMPARABLE_PICTURES
from tests.oracle import libraries, noise
from tests.support import assert_parity, assert_same_weights
from zoo.graph.task_records import Embedding, MultiLabel, Regression
from zoo.loading.reference import parse_model
from zoo.loading.resolve import load_to_run
from zoo.weights import download

SAVED = libraries.records("transformers")
CONFIG, PROCESSOR, INDEX = "config.json", "preprocessor_config.json", "model.safetensors.index.json"


def saved(folder, case, config=None, processor=None):
    record = SAVED[case]
    save_file(weights := noise.steady_weights(record["shapes"], record["gain"]), folder / "model.safetensors")
    (folder / CONFIG).write_text(json.dumps(record[CONFIG] | (config or {})))
    (folder / PROCESSOR).write_text(json.dumps(record[PROCESSOR] | (processor or {})))
    return weights


def sharded(folder, case):
    weights = saved(folder, case)
    (folder / "model.safetensors").unlink()
    shard_of = {name: f"model-0000{index % 3 + 1}-of-00003.safetensors" for index, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        save_file({name: weights[name] for name in weights if shard_of[name] == shard}, folder / shard)
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": shard_of}))
    return shard_of


def assert_gives_transformers_outputs(model, case):
    predictor = zoo.Predictor(model, backend="paddle")
    actual = predictor.run(predictor.preprocess(noise.pictures()[COMPARABLE_PICTURES]))
    assert_parity(actual, libraries.outputs()[f"transformers {case}"][COMPARABLE_PICTURES])


def test_microsofts_resnet_gives_transformers_logits_from_the_files_on(backend, data):
    predictor = zoo.Predictor("hf:microsoft/resnet-50", backend=backend)
    logits = predictor.run(predictor.preprocess(data / "photos"))
    assert_parity(list(logits), list(libraries.outputs()["microsoft/resnet-50"]))
    spec = predictor.spec
    assert (spec.name, spec.label_ids[22]) == ("resnet50", "n01614925")
    assert spec.labels[22].startswith("bald eagle")


@pytest.mark.parametrize("case", SAVED)
def test_a_saved_folder_gives_transformers_outputs_from_the_pictures_on(case, tmp_path):
    saved(tmp_path, case)
    assert_gives_transformers_outputs(tmp_path, case)


def test_the_config_gives_the_labels_and_the_task(tmp_path):
    saved(tmp_path, "vit")
    assert zoo.describe(tmp_path).labels == tuple("abcdefghijkl")
    saved(tmp_path, "resnet regressor")
    assert zoo.describe(tmp_path).task == Regression()
    saved(tmp_path, "resnet", {"problem_type": "multi_label_classification"})
    assert zoo.describe(tmp_path).task == MultiLabel()
    saved(tmp_path, "vit bare")
    assert zoo.describe(tmp_path).task == Embedding()
    assert zoo.describe(zoo.load(tmp_path, "paddle", num_classes=3)).num_classes == 3


def test_a_named_model_takes_the_fields_that_no_shape_shows(tmp_path):
    saved(tmp_path, "resnet strided 1x1")
    model = zoo.build(
        "resnet50", "paddle", weights=tmp_path, stages=[1, 2, 1], width=8, widths=[4, 6, 10], num_classes=2
    )
    assert zoo.describe(model).graph["layer2.0.conv1"].op.stride == (2, 2)
    with pytest.raises(zoo.ZooError, match="does not fit resnet18"):
        zoo.build("resnet18", "paddle", weights=tmp_path)


def test_a_state_dict_of_version_5_has_other_names(tmp_path):
    stored, live = saved(tmp_path, "vit"), SAVED["vit"]["live shapes"]
    renames = {"layers.": "encoder.layer.", "o_proj": "output.dense", "mlp.fc1": "intermediate.dense"}
    renames |= {"mlp.fc2": "output.dense", "q_proj": "attention.query", "k_proj": "attention.key"}
    renames |= {"v_proj": "attention.value"}
    state = {}
    for name in live:
        old_name = name
        for new, old in renames.items():
            old_name = old_name.replace(new, old)
        state[name] = stored[old_name]
    assert state.keys() != stored.keys()
    fields = {"width": 24, "depth": 2, "hidden": 37, "patch": 8, "input_size": (32, 48), "num_classes": 12}
    model = zoo.build("vit_tiny_patch16_224", "paddle", weights=state, **fields)
    assert_same_weights(zoo.get_weights(model), load_to_run(parse_model(tmp_path)).weights)


@pytest.mark.parametrize(
    ("case", "config", "processor", "message"),
    [
        ("resnet", {"model_type": "convnextv2"}, {}, "model_type is 'convnextv2', and we have resnet"),
        ("resnet", {"hidden_act": "silu"}, {}, "hidden_act is 'silu'"),
        ("resnet", {"downsample_in_first_stage": True}, {}, "downsample_in_first_stage is True"),
        ("resnet", {"problem_type": "ranking"}, {}, "problem_type is 'ranking"),
        ("resnet", {"auto_map": {"AutoModel": "mine.Model"}}, {}, "auto_map"),
        ("resnet", {"depths": "deep"}, {}, "config.json.*depths: expected a list"),
        ("resnet", {"depths": [1, 2]}, {}, "config.json.*3 numbers for 2 stages"),
        ("resnet", {"id2label": {"1": "a"}}, {}, "config.json.*id2label lacks 0"),
        ("resnet", {}, {"resample": 1}, "resample is 1"),
        ("resnet", {}, {"image_std": [0, 0, 0]}, "preprocessor_config.json.*std must be at least"),
        ("resnet", {}, {"image_processor_type": "DetrImageProcessor"}, "processor is 'DetrImageProcessor'"),
        ("vit", {"hidden_act": "gelu_new"}, {}, "hidden_act is 'gelu_new'"),
        ("vit", {"architectures": ["ViTForMaskedImageModeling"]}, {}, "ViTForMaskedImageModeling"),
        ("vit", {}, {"size": 64}, r"pictures of \(64, 64\), but its image_size"),
        ("vit", {}, {"size": 64, "do_center_crop": True, "crop_size": [32, 48]}, "stretches to .* and then crops"),
        ("mobilenet_v2", {"output_stride": 16}, {}, "output_stride is 16"),
        ("mobilenet_v2", {}, {"do_center_crop": False}, "crops no square"),
        ("efficientnet", {"depthwise_padding": []}, {}, "depthwise_padding is not TensorFlow's SAME at blocks.2.0"),
        ("efficientnet", {"pooling_type": "max"}, {}, "pooling_type is 'max'"),
    ],
)
def test_what_we_cannot_compute_is_refused_with_its_cause(case, config, processor, message, tmp_path):
    saved(tmp_path, case, config, processor)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(tmp_path, "paddle")


def test_the_tensors_of_a_model_that_we_lack_are_still_listed(tmp_path, cli):
    saved(tmp_path, "vit", {"model_type": "swin"})
    code, out, _ = cli("show", tmp_path)
    assert code == 0
    assert "vit.embeddings.cls_token" in out
    assert "no model: its model_type is 'swin'" in out


def test_a_folder_without_a_processor_says_that_its_preprocessing_is_a_default(tmp_path, cli):
    saved(tmp_path, "resnet")
    assert json.loads(cli("show", tmp_path, "--json")[1])["defaults"] == []
    (tmp_path / PROCESSOR).unlink()
    _, out, err = cli("show", tmp_path)
    assert "has no preprocessor_config.json" in err
    assert "the input size is only a default" in out
    assert "the preprocessing is only a default" in out


@pytest.mark.parametrize("target", ["", INDEX])
def test_shards_are_joined(target, tmp_path):
    sharded(tmp_path, "vit")
    assert_gives_transformers_outputs(tmp_path / target, "vit")


@pytest.mark.parametrize(
    "address", ["hf:me/mine@v1", f"hf:me/mine/{INDEX}@v1", "hf-hub:me/mine@v1", "hf_hub:me/mine@v1"]
)
def test_shards_come_from_the_hub_at_one_revision(address, tmp_path, monkeypatch):
    def fetch(source, cached_only):
        path = tmp_path / source.removeprefix("hf:me/mine/").removesuffix("@v1")
        assert source.endswith("@v1")
        if not path.exists():
            raise download.Absent(source)
        return path

    sharded(tmp_path, "convnext")
    monkeypatch.setattr(download, "fetch", fetch)
    assert zoo.describe(address) == zoo.describe(tmp_path)


def test_shards_that_do_not_make_a_whole_are_named(tmp_path, caplog):
    shard_of = sharded(tmp_path, "resnet")
    first, second = (tmp_path / f"model-0000{index}-of-00003.safetensors" for index in (1, 2))
    with pytest.raises(zoo.ZooError):
        zoo.load(first, "paddle")
    assert f"one shard of a checkpoint. For all of it, give its {INDEX}" in caplog.text
    first.replace(second)
    with pytest.raises(zoo.ZooError, match=f"has no {first.name}"):
        zoo.load(tmp_path, "paddle")
    second.replace(first)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": dict.fromkeys(shard_of, first.name)}))
    with pytest.raises(zoo.ZooError, match=f"{first.name} and the {INDEX} .* disagree on"):
        zoo.load(tmp_path, "paddle")
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"a": f"../{first.name}"}}))
    with pytest.raises(zoo.ZooError, match="no file beside it"):
        zoo.load(tmp_path, "paddle")
