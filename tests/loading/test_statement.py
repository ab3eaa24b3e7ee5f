"""`input_size`, `task`, `outputs`, `preprocessing` and `labels`, wherever a model stands."""

import json

import numpy as np
import pytest
from PIL import Image

import zoo
from tests import support
from tests.loading.toy import compute
from zoo.graph.task_records import Classification, Embedding, FeatureMaps, Regression
from zoo.weights.foreign import Lifting

BATCH = np.random.default_rng(0).uniform(0, 255, (2, 3, 8, 8)).astype(np.float32)
PICTURE = np.full((8, 8, 3), 99, np.uint8)
HALVED = zoo.Preprocessing("stretch", scale=0.5, mean=(0.0,), std=(1.0,))
STATED = {"input_size": 12, "task": "regression", "outputs": ["src/fc"], "preprocessing": HALVED, "labels": list("abc")}


def saved(job, path):
    job("m.toy", path, **STATED)
    return zoo.describe(path)


@pytest.mark.parametrize(
    "spec_from",
    [
        lambda: zoo.describe("m.toy", **STATED),
        lambda: zoo.describe(zoo.load("m.toy", "paddle", **STATED)),
        lambda: zoo.Predictor("m.toy", backend="paddle", **STATED).spec,
        lambda: saved(zoo.save, "m.safetensors"),
        lambda: saved(zoo.convert, "m.safetensors"),
    ],
)
def test_a_job_takes_all_that_is_stated_and_lifts_once(toy, caplog, spec_from):
    toy.needs_size = True
    spec = spec_from()
    assert toy.liftings == [Lifting((12, 12), ("src/fc",))]
    assert (spec.input_size, spec.task, spec.graph.outputs) == ((12, 12), Regression(), ("fc",))
    assert (spec.preprocessing, spec.labels, spec.defaults) == (HALVED, ("a", "b", "c"), ())
    assert caplog.text.count("lost its tail") <= 1
    assert "default" not in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "show m.toy",
        "convert m.toy m.safetensors",
        "export m.toy m.onnx",
        "verify m.toy",
        "bench m.toy --backend paddle --num-batches 1 --batch-size 1",
        "predict m.toy p.png --backend paddle",
        "eval m.toy --backend paddle --data DATA",
    ],
)
def test_a_command_takes_the_flags_and_gives_the_importers_notes_once(toy, cli, tmp_path, colours, command):
    toy.needs_size = True
    Image.fromarray(PICTURE).save("p.png")
    (tmp_path / "names.txt").write_text("red\ngreen\nblue\n")
    flags = "--input-size 12 --outputs src/fc --task classification --labels names.txt --scale 1/2"
    code, _, err = cli(*f"{command} {flags}".replace("DATA", str(colours)).split())
    assert (code, set(toy.liftings)) == (0, {Lifting((12, 12), ("src/fc",))}), err
    assert err.count("lost its tail") == 1
    assert "default" not in err


@pytest.mark.parametrize("names", [["src/relu", "src/pool"], ["relu", "pool"]], ids=["the source's", "ours"])
def test_outputs_cut_at_the_sources_names_or_ours(toy, names, backend):
    predictor = zoo.Predictor("m.toy", backend=backend, data_format="NCHW", outputs=names)
    support.assert_parity(predictor.run(BATCH), [compute(BATCH)["relu"], compute(BATCH)["pool"]])
    model = zoo.load("m.toy", backend, outputs=names)
    support.assert_parity(support.outputs(model, BATCH), [compute(BATCH)["relu"], compute(BATCH)["pool"]])


def test_a_cut_keeps_what_meaning_it_can(toy):
    zoo.convert("m.toy", "m.safetensors", labels=list("abc"))
    logits = zoo.describe("m.safetensors", outputs="fc")
    assert (logits.task, logits.labels) == (Classification(), ("a", "b", "c"))
    assert zoo.describe("m.safetensors", outputs="pool").task == Embedding()
    assert zoo.describe("m.safetensors", outputs="pool", num_classes=5).graph.heads == ("head",)
    toy.outputs = ("relu", "softmax")
    assert zoo.describe("m.toy").task == FeatureMaps()
    assert zoo.describe("m.toy", outputs="output_1", num_classes=5).graph.heads == ("fc",)


def test_a_name_or_a_built_model_can_be_cut():
    model = support.tiny("paddle")
    pool = zoo.describe(model).graph["fc"].inputs[0]
    batch = support.noise(zoo.describe(model))
    weights = zoo.get_weights(model)
    embeddings = zoo.Predictor(model, outputs=[pool]).run(batch)
    support.assert_parity([embeddings @ weights["fc.weight"].T + weights["fc.bias"]], support.outputs(model, batch))
    assert zoo.describe("resnet18", outputs=["conv1"]).num_params == 64 * 3 * 7 * 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["poll"]}, "unknown output 'poll'. Did you mean 'pool'"),
        ({"outputs": ["src/relu", "pool"]}, "Take them all from one of the two"),
        ({"outputs": []}, "at least one layer"),
        ({"outputs": [3]}, "expected text"),
        ({"task": "clasification"}, "Did you mean 'classification'"),
        ({"labels": ["a"]}, "3 classes but 1 labels"),
        ({"labels": ["a"], "outputs": "pool"}, "Name its task too"),
        ({"preprocessing": {"means": [1]}}, "Did you mean 'mean'"),
    ],
)
def test_a_wrong_statement_is_explained(toy, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.describe("m.toy", **options)


def test_a_users_function_keeps_a_parameter_of_such_a_name():
    def describe(outputs=2):
        g = zoo.Builder(input_size=8)
        return zoo.ModelSpec(g.finish(g.dense("fc", g.global_pool(g.input), outputs)))

    zoo.register("mine", describe)
    assert zoo.describe("mine", outputs=3, labels=list("abc")).labels == ("a", "b", "c")


def test_layers_that_hold_the_size_refuse_another_unless_they_are_cut_off(toy):
    toy.outputs = ("rows",)
    zoo.convert("m.toy", "m.safetensors")
    cause = "its layer plain holds numbers that were worked out for 8x8"
    with pytest.raises(zoo.ZooError, match=cause):
        zoo.describe("m.safetensors", input_size=(4, 16))
    with pytest.raises(zoo.ZooError, match=cause):
        zoo.Predictor("m.safetensors", backend="paddle").run(np.zeros((1, 3, 4, 16), np.float32))
    assert zoo.describe("m.safetensors", input_size=16, outputs="relu").input_size == (16, 16)


def test_predict_and_eval_warn_of_defaults_in_a_converted_file(toy, cli, colours, caplog):
    zoo.convert("m.toy", "m.safetensors")
    caplog.clear()
    predictor = zoo.Predictor("m.safetensors", backend="paddle")
    predictor.run(BATCH)
    assert caplog.text == ""
    predictor.predict(PICTURE)
    predictor.predict(PICTURE)
    assert (caplog.text.count("pixels will pass unscaled"), caplog.text.count("has no labels")) == (1, 1)
    assert "only a default" in cli("eval", "m.safetensors", "--data", colours, "--backend", "paddle")[2]
    shown = json.loads(cli("show", "m.safetensors", "--resize", "crop", "--json")[1])
    assert shown["defaults"] == ["input_size", "preprocessing", "labels"]


def test_training_warns_of_the_default_preprocessing_and_makes_it_a_fact(toy, colours, caplog):
    fields = {"data": colours, "backend": "paddle", "epochs": 1, "mode": "eager", "batch_size": 8}
    toy.needs_size = True
    run = zoo.train("m.toy", out="first", input_size=8, outputs=["src/pool"], **fields)
    assert (caplog.text.count("only a default"), caplog.text.count("lost its tail")) == (1, 1)
    assert zoo.describe(run.last).defaults == ()
    caplog.clear()
    run = zoo.train("m.toy", out="second", input_size=8, preprocessing=HALVED, **fields)
    assert ("only a default" in caplog.text, zoo.describe(run.last).preprocessing) == (False, HALVED)


def test_a_model_of_no_known_task_runs_and_says_what_else_to_do(toy, cli, colours):
    toy.outputs = ("rows",)
    predictor = zoo.Predictor("m.toy", backend="paddle")
    support.assert_parity([predictor.run(BATCH)], [compute(BATCH)["rows"]])
    with pytest.raises(zoo.ZooError, match=r"ends in 8x32 numbers.*Predictor\.run.*--task.*--outputs"):
        predictor.predict(PICTURE)
    code, _, err = cli("train", "m.toy", "--data", colours, "--out", "run", "--backend", "paddle")
    assert (code, "we have no loss for it" in err) == (2, True)
    code, out, err = cli("bench", "m.toy", "--backend", "paddle", "--num-batches", "1", "--json")
    assert (code, [timing["mode"] for timing in json.loads(out)], "only forward" in err) == (0, ["forward"], True)
    assert zoo.verify("m.toy").ok
    assert zoo.export("m.toy", "m.onnx").difference < 1e-5


def test_show_says_why_a_model_does_not_open(toy, cli):
    toy.needs_size = True
    code, out, _ = cli("show", "m.toy")
    assert (code, "conv.weight" in out, "no model: the toy needs an input_size" in out) == (0, True, True)


def test_a_changed_keras_model_of_ours_is_imported(tmp_path):
    import keras

    trunk = support.tiny("tf", num_classes=0)
    model = keras.Model(trunk.input, keras.layers.Dense(3, activation="softmax")(trunk.output))
    batch = np.random.default_rng(0).normal(size=(2, 16, 16, 3)).astype(np.float32)
    zoo.save(model, tmp_path / "m.safetensors", input_size=16, labels=list("abc"))
    for source in (model, tmp_path / "m.safetensors"):
        predictor = zoo.Predictor(source, backend="paddle", data_format="NHWC", input_size=16)
        support.assert_parity([predictor.run(batch)], [model(batch).numpy()])
