"""A Keras model's task, from its last activation, its width and its stored loss. Keras gives the expected values."""

import json
import shutil
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers, losses
from PIL import Image

import zoo
from tests.importers.test_keras import enliven
from tests.support import assert_parity

CASES = Path(__file__).parents[1] / "cases"
DOUBT = "--task regression"
PICTURES = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 3), np.uint8)


def tiny(width, activation=None, loss=None, *after):
    stack = [layers.Rescaling(1 / 127.5, -1), layers.Flatten(), layers.Dense(width, activation, name="outputs"), *after]
    model = enliven(keras.Sequential([keras.Input((4, 4, 3)), *stack]))
    if loss is not None:
        model.compile(loss=loss)
    return model


def keras_outputs(model):
    return model(PICTURES.astype("float32")).numpy()


def scores(model, backend="tf", **keep):
    """(pictures, classes), in the order of the classes."""
    results = zoo.Predictor(model, backend=backend).predict(list(PICTURES), **keep)
    return np.array([[p.score for p in sorted(result.predictions, key=lambda p: p.index)] for result in results])


def write_table(folder, **columns):
    rows = ["image," + ",".join(columns)]
    for index, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(folder / f"{index}.png")
        rows.append(",".join([f"{index}.png", *(str(column[index]) for column in columns.values())]))
    (folder / "table.csv").write_text("\n".join(rows))
    return folder / "table.csv"


def write_folders(folder, names):
    for index, (picture, name) in enumerate(zip(PICTURES, names, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name / f"{index}.png")
    return folder


def weighted_rmse(true, predicted):
    return keras.ops.sqrt(keras.ops.mean((true - predicted) ** 2))


def mystery(true, predicted):
    return true - predicted


EVIDENCE = [
    (1, None, "mse", "Regression", False),
    (1, "relu", losses.Huber(), "Regression", False),
    (4, None, losses.mean_absolute_error, "Regression", False),
    (4, None, ["MSLE"], "Regression", False),
    (2, "tanh", {"outputs": losses.LogCosh()}, "Regression", False),
    (2, None, weighted_rmse, "Regression", False),
    (4, "sigmoid", "mse", "Regression", True),
    (1, None, None, "Regression", True),
    (1, None, mystery, "Regression", True),
    (4, "tanh", None, "Regression", True),
    (1, "relu", "binary_crossentropy", "Regression", True),
    (1, "sigmoid", None, "BinaryClassification", False),
    (1, "sigmoid", "bce", "BinaryClassification", False),
    (1, None, losses.BinaryCrossentropy(from_logits=True), "BinaryClassification", False),
    (1, None, (losses.BinaryFocalCrossentropy(from_logits=True),), "BinaryClassification", False),
    (1, None, "binary_crossentropy", "BinaryClassification", True),
    (1, None, "hinge", "BinaryClassification", True),
    (3, "softmax", None, "Classification", False),
    (3, "softmax", "mse", "Classification", False),
    (2, "softmax", "binary_crossentropy", "Classification", False),
    (3, None, losses.SparseCategoricalCrossentropy(from_logits=True), "Classification", False),
    (3, None, None, "Classification", True),
    (3, "sigmoid", None, "Classification", True),
    (3, None, losses.BinaryCrossentropy(from_logits=True), "MultiLabel", False),
]


@pytest.mark.parametrize(("width", "activation", "loss", "task", "is_guess"), EVIDENCE)
def test_the_task_follows_the_evidence(width, activation, loss, task, is_guess, tmp_path, caplog):
    model = tiny(width, activation, loss)
    model.save(tmp_path / "m.keras")
    model.save(tmp_path / "m.h5")
    for source in (tmp_path / "m.keras", tmp_path / "m.h5"):
        assert type(zoo.describe(source).task).__name__ == task
    assert type(zoo.describe(zoo.load(model, "tf")).task).__name__ == task
    assert (DOUBT in caplog.text) == is_guess


def test_a_keras_2_file_tells_its_loss(tmp_path):
    with h5py.File(shutil.copyfile(CASES / "scale_fraction/model.h5", tmp_path / "m.h5"), "r+") as h5:
        h5.attrs["model_config"] = h5.attrs["model_config"].replace('"softmax"', '"linear"')
        h5.attrs["training_config"] = np.bytes_(json.dumps({"loss": "mean_squared_error", "metrics": None}))
    assert type(zoo.describe(tmp_path / "m.h5").task).__name__ == "Regression"


def test_a_guess_is_told_once_and_can_be_overruled(cli, tmp_path):
    model = tiny(1)
    model.save(tmp_path / "m.keras")
    Image.fromarray(PICTURES[0]).save(tmp_path / "p.png")
    code, out, err = cli("predict", tmp_path / "m.keras", tmp_path / "p.png", "--backend=tf")
    assert (code, err.count("taken as a regressor")) == (0, 1)
    assert f"{keras_outputs(model)[0, 0]:.3f}" in out
    code, _, err = cli("convert", tmp_path / "m.keras", tmp_path / "m.safetensors", "--task=classification")
    assert (code, DOUBT in err) == (0, False)
    assert_parity([scores(tmp_path / "m.safetensors")[:, 1:]], [keras.ops.sigmoid(keras_outputs(model)).numpy()])
    with pytest.raises(zoo.ZooError, match="cannot be read for detection"):
        zoo.load(model, "tf", task="detection")
    with pytest.raises(zoo.ZooError, match="cannot hold a task"):
        zoo.convert(model, tmp_path / "m.npz", task="regression")


def test_the_regressor_answers_in_its_units(cli):
    case = CASES / "keras_regressor"
    code, out, err = cli("predict", case / "age.keras", case / "p.png", "--backend=paddle")
    assert (code, out.split()[-2:], DOUBT in err) == (0, ["37.500", "0"], False)


def test_one_sigmoid_is_two_classes(cli, tmp_path):
    case = CASES / "keras_binary_sigmoid"
    zoo.convert(case / "model.keras", file := tmp_path / "m.safetensors", labels=case / "labels.txt")
    (result,) = zoo.Predictor(file, backend="paddle").predict(case / "data/green/1.png")
    assert [prediction.label for prediction in result.predictions] == ["green", "red"]
    for model in (file, case / "model.keras"):
        evaluation = zoo.evaluate(model, case / "data", backend="paddle")
        assert (evaluation.top1, evaluation.count) == (1, 4)


def test_a_regressor_gives_keras_scores_and_fine_tunes_from_its_own_head(backend, cli, tmp_path):
    model = tiny(2, loss="mse")
    model.save(tmp_path / "m.keras")
    targets = keras_outputs(model) + np.float32([3, -2])
    table = write_table(tmp_path, age=targets[:, 0], height=targets[:, 1])
    assert_parity([scores(tmp_path / "m.keras", backend)], [keras_outputs(model)])
    mae = float(losses.MeanAbsoluteError()(targets, keras_outputs(model)))
    _, out, err = cli("eval", tmp_path / "m.keras", "--data", table, "--backend", backend)
    assert out.splitlines()[1].split()[-2:] == [f"{1 - mae:.2%}", "2.5"]
    assert "taken to be age, height, in that order" in err

    run = zoo.train(str(tmp_path / "m.keras"), data=table, out=tmp_path / "run", backend=backend, epochs=3)
    first_loss = float(losses.MeanSquaredError()(targets, keras_outputs(model)))
    assert run.history[0]["loss"] == pytest.approx(first_loss, rel=1e-4)
    assert zoo.describe(tmp_path / "run/last.safetensors").labels == ("age", "height")
    assert zoo.evaluate(tmp_path / "run/last.safetensors", table, backend=backend).mae < mae


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_one_output_gives_keras_scores_and_fine_tunes_from_its_own_head(activation, backend, tmp_path):
    loss = losses.BinaryCrossentropy(from_logits=activation is None, label_smoothing=0.1)
    model = tiny(1, activation, loss)
    model.save(file := tmp_path / "m.keras")
    outputs = keras_outputs(model)
    probabilities = outputs if activation else keras.ops.sigmoid(outputs).numpy()
    targets = np.float32([0, 1, 1, 0, 1, 0, 0, 1])[:, None]
    data = write_folders(tmp_path / "data", ["dog" if target else "cat" for target in targets.ravel()])
    assert_parity([scores(file, backend)], [np.hstack([1 - probabilities, probabilities])])
    accuracy = float(keras.metrics.BinaryAccuracy()(targets, probabilities))
    assert zoo.evaluate(file, data, backend=backend).top1 == accuracy

    recipe = {"epochs": 3, "crop": "none", "flip": False, "label_smoothing": 0.1}
    run = zoo.train(str(file), data=data, out=tmp_path / "run", backend=backend, **recipe)
    assert run.history[0]["loss"] == pytest.approx(float(loss(targets, outputs)), rel=1e-4)
    assert run.history[-1]["loss"] < run.history[0]["loss"]
    trained = zoo.describe(tmp_path / "run/last.safetensors")
    assert (trained.labels, trained.graph.output_types[0].shape) == (("cat", "dog"), (1,))


@pytest.mark.parametrize(("activation", "loss"), [("sigmoid", "bce"), ("relu", "mse")])
def test_one_output_becomes_a_classifier_of_three(activation, loss, colours, tmp_path):
    tiny(1, activation, loss).save(file := tmp_path / "m.keras")
    zoo.train(str(file), data=colours, out=tmp_path / "run", backend="paddle", epochs=1, task="classification")
    spec = zoo.describe(tmp_path / "run/last.safetensors")
    assert (spec.labels, spec.graph.last_activation()) == (("blue", "green", "red"), None)


def test_classes_that_are_scored_apart_get_no_softmax(colours, tmp_path):
    model = tiny(3, loss=losses.BinaryCrossentropy(from_logits=True))
    model.save(tmp_path / "m.keras")
    expected = keras.ops.sigmoid(keras_outputs(model)).numpy()
    assert_parity([scores(tmp_path / "m.keras", score_threshold=0)], [expected])
    assert zoo.evaluate(tmp_path / "m.keras", colours, backend="tf").metric == "map"


def test_sigmoids_without_a_loss_are_one_class_until_the_task_is_named(colours, tmp_path, caplog):
    tiny(3, "sigmoid").save(tmp_path / "m.keras")
    assert zoo.evaluate(tmp_path / "m.keras", colours, backend="tf").metric == "top1"
    assert "give the task multi_label" in caplog.text
    assert zoo.evaluate(tmp_path / "m.keras", colours, backend="tf", task="multi_label").metric == "map"


def test_a_softmax_is_found_after_a_norm_and_before_a_reshape(tmp_path):
    model = tiny(3, None, None, layers.BatchNormalization(), layers.Softmax(), layers.Reshape((1, 1, 3)))
    assert zoo.convert(model, tmp_path / "m.safetensors").difference < 1e-5
    assert_parity([scores(tmp_path / "m.safetensors")], [keras_outputs(model)[:, 0, 0]])


def test_files_of_version_1_with_one_output(tmp_path, caplog):
    """twinzoo 0.1.0 converted both, and took both for classifiers of one class."""
    data = CASES / "keras_binary_sigmoid/data"
    assert zoo.evaluate(CASES / "keras_binary_sigmoid/converted.safetensors", data, backend="paddle").top1 == 1
    assert DOUBT not in caplog.text
    file, picture = CASES / "keras_regressor/converted.safetensors", CASES / "keras_regressor/p.png"
    zoo.Predictor(file, backend="paddle").predict(picture)
    assert DOUBT in caplog.text
    (result,) = zoo.Predictor(zoo.load(file, "paddle", task="regression")).predict(picture)
    assert result.predictions[0].score == pytest.approx(37.5)


def test_a_named_model_takes_the_task_with_the_weights(tmp_path):
    stack = [layers.Conv2D(4, 3, padding="same", activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    stack += [layers.Dense(6, "relu"), layers.Dense(6, "relu"), layers.Dense(2)]
    original = enliven(keras.Sequential([keras.Input((4, 4, 3)), *stack]))
    original.compile(loss="mse")
    options = {"stages": [1], "width": 4, "hidden": 6, "num_classes": 2, "input_size": 4}
    zoo.convert(original, tmp_path / "m.safetensors", "vgg11", **options)
    assert type(zoo.describe(tmp_path / "m.safetensors").task).__name__ == "Regression"


def test_one_label_names_the_second_class(tmp_path):
    zoo.convert(tiny(1, "sigmoid"), tmp_path / "m.safetensors", labels=["dog"])
    assert zoo.describe(tmp_path / "m.safetensors").labels == ("not dog", "dog")


@pytest.mark.parametrize("extension", [".keras", ".h5", None])
def test_named_outputs_keep_their_names_and_order(extension, tmp_path):
    image = keras.Input((4, 4, 3))
    x = layers.Flatten()(layers.Rescaling(1 / 255)(image))
    original = source = enliven(keras.Model(image, {"weight kg": layers.Dense(2)(x), "age": layers.Dense(2)(x)}))
    if extension:
        original.save(source := tmp_path / f"m{extension}")
    file = tmp_path / "m.safetensors"
    assert zoo.convert(source, file).difference < 1e-5
    predictor = zoo.Predictor(file, backend="tf")
    assert predictor.spec.output_names == ("weight_kg", "age")
    expected = original(batch := PICTURES.astype("float32"))
    assert_parity(predictor.run(batch), [expected["weight kg"].numpy(), expected["age"].numpy()])
    with pytest.raises(zoo.ZooError, match="has the outputs weight_kg, age"):
        predictor.predict(PICTURES[0])


def test_a_nested_model_takes_and_returns_dicts(tmp_path):
    z, a = keras.Input((2,), name="z"), keras.Input((2,), name="a")
    inner = keras.Model({"z": z, "a": a}, {"second": layers.Dense(2)(z), "first": layers.Dense(2)(a)})
    image = keras.Input((4, 4, 3))
    x = layers.Flatten()(layers.Rescaling(1 / 255)(image))
    parts = inner({"a": layers.Dense(2)(x), "z": layers.Dense(2)(x)})
    joined = layers.Concatenate()([parts["first"], parts["second"]])
    original = enliven(keras.Model(image, {"age": layers.Dense(1)(joined)}))
    original.compile(loss={"age": "mae"})
    original.save(tmp_path / "m.keras")
    assert zoo.convert(tmp_path / "m.keras", tmp_path / "m.safetensors").difference < 1e-5
    assert_parity([scores(tmp_path / "m.safetensors")], [original(PICTURES.astype("float32"))["age"].numpy()])


def test_flags_that_scale_a_second_time_are_warned_of(cli, tmp_path):
    def warns(source, *flags):
        code, _, err = cli("convert", source, tmp_path / "m.safetensors", *flags)
        assert code == 0
        return "scaled twice" in err

    assert warns(CASES / "keras_scaled_twice/model.keras", "--scale=1/255")
    assert warns(CASES / "keras_scaled_twice/model.keras", "--std=255")
    assert not warns(CASES / "keras_scaled_twice/model.keras", "--resize=crop")
    stack = [layers.Normalization(mean=0.45, variance=0.05), layers.Flatten(), layers.Dense(2, "softmax")]
    keras.Sequential([keras.Input((4, 4, 3)), *stack]).save(of_fractions := tmp_path / "m.keras")
    assert not warns(of_fractions, "--scale=1/255")
    assert warns(of_fractions, "--scale=1/255", "--mean=0.45")


def test_a_scale_may_be_a_fraction_of_decimals(cli, tmp_path):
    command = "convert", CASES / "scale_fraction/model.h5", tmp_path / "m.safetensors"
    assert cli(*command, "--scale", "1/127.5")[0] == 0
    assert zoo.describe(tmp_path / "m.safetensors").preprocessing.scale == pytest.approx(0.007843, abs=1e-6)
    assert [cli(*command, "--scale", text)[0] for text in ("1/0.0", "1/", "nan", "1/2/3")] == [2] * 4


def test_numbered_folders_may_be_in_keras_order(tmp_path, caplog):
    case = CASES / "keras_numbered_folders"
    zoo.evaluate(case / "model.keras", case / "data", backend="paddle")
    assert "as text: 0, 1, 10, 2" in caplog.text
    caplog.clear()
    (tmp_path / "labels.txt").write_text("\n".join(keras.utils.image_dataset_from_directory(case / "data").class_names))
    zoo.convert(case / "model.keras", tmp_path / "m.safetensors", labels=tmp_path / "labels.txt")
    assert zoo.evaluate(tmp_path / "m.safetensors", case / "data", backend="paddle").top1 == 1
    assert "as text" not in caplog.text


def test_a_model_from_teachable_machine(tmp_path):
    case = CASES / "teachable_labels"
    zoo.convert(case / "model.h5", file := tmp_path / "m.safetensors", labels=case / "labels.txt")
    evaluation = zoo.evaluate(file, case / "data", backend="paddle")
    assert (zoo.describe(file).labels, evaluation.count, evaluation.top1) == (("green", "red"), 4, 1)
