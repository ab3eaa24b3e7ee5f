"""`zoo.train` with a user's loss and callbacks, its own goal, rates by pattern, and TensorBoard."""

import logging
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import zoo
from tests import support
from zoo.backends import lookup as backends
from zoo.training.goal import Goal


def weights_of(run):
    return load_file(run.last)


def plain_loss(backend):
    return lambda outputs, targets: getattr(zoo, backend).cross_entropy(outputs, targets)


def framework_loss(backend):
    """The framework's own cross-entropy."""
    if backend == "paddle":
        import paddle

        return lambda outputs, targets: paddle.nn.functional.cross_entropy(outputs, targets, soft_label=True)
    import keras

    return lambda outputs, targets: keras.losses.CategoricalCrossentropy(from_logits=True)(targets, outputs)


@pytest.mark.parametrize(("backend", "mode"), [("tf", "graph"), ("paddle", "eager")])
def test_the_frameworks_cross_entropy_takes_our_steps(recipe, backend, mode, tmp_path):
    fields = recipe | {"mode": mode, "label_smoothing": 0, "max_steps": 4}
    ours = zoo.train(fields, out=tmp_path / "ours", backend="paddle", mode="eager")
    theirs = zoo.train(fields, out=tmp_path / "theirs", backend=backend, loss=framework_loss(backend))
    np.testing.assert_allclose(theirs.losses, ours.losses, rtol=1e-4)
    support.assert_parity(weights_of(theirs)["conv1.weight"], weights_of(ours)["conv1.weight"])


def test_a_loss_runs_as_python_at_every_step_in_graph_mode(recipe, tmp_path):
    import tensorflow as tf

    factors = iter([1.0, 2.0, 3.0])

    def loss(outputs, targets):
        assert outputs.numpy().shape == targets.numpy().shape == (8, 3)
        return tf.reduce_mean(outputs) * 0 + next(factors)

    run = zoo.train(recipe, out=tmp_path, backend="tf", mode="graph", max_steps=3, loss=loss)
    assert run.losses == (1, 2, 3)


def test_a_transform_that_is_no_function_is_refused_before_the_run_begins(recipe, tmp_path):
    with pytest.raises(zoo.ZooError, match="transform must be a function"):
        zoo.train(recipe, out=tmp_path, backend="paddle", transform="flip")
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda outputs, targets: outputs * targets, r"the shape \(8, 3\)"),
        (lambda outputs, targets: outputs.numpy().mean(), "returned float32, which has no gradient"),
        (lambda outputs, targets: targets[0, 0] * 2, "no gradient for any layer"),
        (lambda y_true, y_pred: 0, "takes y_true first"),
        ("focal", "takes a Python function"),
    ],
)
def test_a_loss_that_cannot_teach_is_refused(recipe, backend, loss, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(recipe, out=tmp_path, backend=backend, loss=loss)


def test_a_keras_loss_is_not_called_the_wrong_way_round(recipe, tmp_path):
    import keras

    for loss in (keras.losses.CategoricalFocalCrossentropy(), keras.losses.categorical_crossentropy):
        with pytest.raises(zoo.ZooError, match="Swap them"):
            zoo.train(recipe, out=tmp_path, backend="tf", loss=loss)


def test_a_loss_that_wants_indices_is_told_what_it_got(recipe, tmp_path, caplog):
    import paddle

    with pytest.raises(ValueError, match="soft_label"):
        zoo.train(recipe, out=tmp_path, backend="paddle", loss=paddle.nn.CrossEntropyLoss())
    assert "targets (8, 3). The targets are floats" in caplog.text


def test_paddle_trains_without_its_idle_warnings(recipe, tmp_path):
    import paddle

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        zoo.train(recipe, out=tmp_path, backend="paddle", mode="graph", max_steps=1)
        assert [str(each.message) for each in caught if each.category is UserWarning] == []
        paddle.nn.BatchNorm1D(2)(paddle.ones([2, 2]))
        assert "global mean" in str(caught[-1].message)


def test_a_field_that_an_object_replaces_is_refused(recipe, tmp_path):
    with pytest.raises(zoo.ZooError, match="label_smoothing would do nothing"):
        zoo.train(recipe, out=tmp_path, backend="paddle", loss=plain_loss("paddle"), label_smoothing=0.2)
    with pytest.raises(zoo.ZooError, match="color_jitter would do nothing"):
        zoo.train(recipe, out=tmp_path, backend="paddle", transform=lambda **keys: keys, color_jitter=0.2)
    with pytest.raises(zoo.ZooError, match="cannot be handed your callbacks"):
        zoo.train(recipe, out=tmp_path, backend="paddle", callbacks=[print], workers=2)


def test_a_run_needs_its_objects_again(recipe, cli, tmp_path, caplog):
    import albumentations as A

    def objects():
        return {"loss": plain_loss("paddle"), "transform": A.Compose([A.RandomCrop(8, 8), A.HorizontalFlip()])}

    whole = zoo.train(recipe, out=tmp_path / "whole", backend="paddle", **objects())
    out = tmp_path / "broken"
    with caplog.at_level(logging.INFO, "zoo"):
        zoo.train(recipe, out=out, backend="paddle", max_steps=4, callbacks=[print], **objects())
    assert "your own transform and loss. To resume it" in caplog.text
    assert yaml.safe_load((out / "recipe.yaml").read_text())["version"] == 2
    with pytest.raises(zoo.ZooError, match=r"your own transform \(Compose\), which no file holds"):
        zoo.train(out=out, backend="paddle", resume=True, loss=plain_loss("paddle"))
    resumed = zoo.train(out=out, backend="paddle", resume=True, max_steps=10, **objects())
    assert "goes on without them" in caplog.text
    support.assert_same_weights(weights_of(resumed), weights_of(whole))
    for arguments in (["--resume", "--out", out], [out / "recipe.yaml", "--out", tmp_path / "again"]):
        code, _, message = cli("train", *arguments, "--backend", "paddle")
        assert (code, "transform=..., loss=..." in message) == (2, True)
    repeated = zoo.train(out / "recipe.yaml", out=tmp_path / "again", backend="paddle", **objects())
    assert repeated.losses == whole.losses


def test_a_plain_run_cannot_go_on_with_another_loss_or_metric(recipe, tmp_path):
    zoo.train(recipe, out=tmp_path, backend="paddle", max_steps=1, val_fraction=0.25, metric="macro_f1")
    with pytest.raises(zoo.ZooError, match="began without a loss of your own"):
        zoo.train(out=tmp_path, backend="paddle", resume=True, loss=plain_loss("paddle"))
    with pytest.raises(zoo.ZooError, match="has metric 'macro_f1', and cannot go on with None"):
        zoo.train(out=tmp_path, backend="paddle", resume=True, metric=None)


def test_callbacks_see_each_validation_and_can_stop(recipe, colours, backend, tmp_path):
    fields = recipe | {"data": {"train": colours, "val": colours}, "epochs": 3, "max_steps": None, "batch_size": 24}
    events = []

    def look(event):
        events.append(event)
        support.assert_same_weights(zoo.get_weights(event.model), load_file(tmp_path / "a/last.safetensors"))
        if event.epoch == 2:
            event.stop()

    stopped = zoo.train(fields, out=tmp_path / "a", backend=backend, callbacks=[look])
    assert [(event.step, event.epoch) for event in events] == [(2, 1), (4, 2)]
    assert [(event.loss, event.scores["top1"]) for event in events] == [
        (row["loss"], row["top1"]) for row in stopped.history
    ]
    assert (stopped.steps, (tmp_path / "a/history.png").exists()) == (4, True)
    model, batch = events[0].model, np.ones((2, 8, 8, 3) if backend == "tf" else (2, 3, 8, 8), np.float32)
    called = model(backends.load(backend).tensor_ops.tensor(batch))
    support.assert_parity(called.numpy(), zoo.Predictor(model).run(batch))
    resumed = zoo.train(fields, out=tmp_path / "a", backend=backend, resume=True)
    whole = zoo.train(fields, out=tmp_path / "b", backend=backend)
    support.assert_same_weights(weights_of(resumed), weights_of(whole))


def test_a_callback_that_raises_costs_no_training(recipe, tmp_path):
    with pytest.raises(ZeroDivisionError):
        zoo.train(recipe, out=tmp_path, backend="paddle", callbacks=lambda event: 1 / 0)
    assert len(zoo.train(out=tmp_path, backend="paddle", resume=True).losses) == 4


@pytest.mark.parametrize("metric", ["top1", "mae"])
def test_patience_stops_where_keras_does(metric):
    import keras

    rng = np.random.default_rng(0)
    for patience in (1, 2, 3) * 10:
        scores = (rng.integers(0, 6, 20) / 6).tolist()
        stopper = keras.callbacks.EarlyStopping(metric, patience=patience, mode="min" if metric == "mae" else "max")
        stopper.set_model(keras.Sequential())
        stopper.model.stop_training = False
        stopper.on_train_begin()
        for epoch, score in enumerate(scores):
            stopper.on_epoch_end(epoch, {metric: score})
            history = [{metric: each} for each in scores[: epoch + 1]]
            assert bool(Goal(metric, None, patience).reason_to_stop(history)) == stopper.model.stop_training
            if stopper.model.stop_training:
                break


def test_patience_ends_a_run_until_it_is_raised(recipe, tmp_path):
    fields = recipe | {"learning_rate": 0, "freeze": ["*bn*", "*downsample*"], "val_fraction": 0.25, "batch_size": 36}
    fields |= {"epochs": 10, "patience": 2}
    assert len(zoo.train(fields, out=tmp_path, backend="paddle").history) == 3
    assert zoo.train(out=tmp_path, backend="paddle", resume=True).losses == ()
    assert len(zoo.train(out=tmp_path, backend="paddle", resume=True, patience=3).history) == 4


def test_the_metric_picks_the_best_model(recipe, tmp_path):
    rng = np.random.default_rng(0)
    examples = [(np.full((8, 8, 3), grey, np.uint8), grey / 7) for grey in rng.integers(0, 256, 16)]
    fields = recipe | {"data": {"train": examples, "val": examples}, "epochs": 5, "learning_rate": 1e-4}
    run = zoo.train(fields, out=tmp_path, backend="paddle", metric="mae")
    errors = [row["mae"] for row in run.history]
    assert (run.metric, run.best_score, len(set(errors))) == ("mae", min(errors), 5)
    assert zoo.evaluate(run.best, examples, backend="paddle").mae == pytest.approx(min(errors), rel=1e-5)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"metric": "val_loss"}, "unknown score of classification 'val_loss'. Choose from top1, macro"),
        ({"patience": 2}, "patience needs validation data"),
        ({"patience": 0}, "patience must be at least 1"),
        ({"learning_rate": {"fc": 0.1}}, "no pattern for conv1.weight"),
        ({"learning_rate": {"fc": 0.1, "*": 0.01}}, "'fc' sets no rate"),
        ({"learning_rate": {"*": 0.1, "layer9": 0.01}}, "'layer9' matches nothing"),
        ({"learning_rate": {"*": -1}}, "at least 0"),
        ({"learning_rate": {"*": 0.1}, "values": [1, 2]}, "give gamma"),
        ({"lr": 0.1}, "Here it is called learning_rate"),
    ],
)
def test_a_goal_or_rate_that_cannot_be_had_is_refused(recipe, fields, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(recipe | fields, out=tmp_path, backend="paddle")


def test_each_layer_takes_the_rate_of_its_last_pattern(recipe, backend, tmp_path):
    """One step of plain SGD moves a tensor by its rate times its gradient."""
    fields = {key: recipe[key] for key in ("model", "data", "val_fraction", "optimizer", "mode")}
    fields |= {
        "max_steps": 1,
        "schedule": "constant",
        "warmup_steps": 0,
        "weight_decay": 0,
        "labels": ["blue", "green", "red"],
    }
    start = load_file(recipe["model"])
    even = weights_of(zoo.train(fields, out=tmp_path / "even", backend=backend, learning_rate=1, head_rate=1))
    rates = {"*": 0.25, "layer*": 0.5, "layer1": 0, "fc": 2}
    uneven = weights_of(zoo.train(fields, out=tmp_path / "uneven", backend=backend, learning_rate=rates))
    for name, rate in {"conv1.weight": 0.25, "layer2.0.bn1.bias": 0.5, "fc.weight": 2}.items():
        support.assert_parity(uneven[name] - start[name], rate * (even[name] - start[name]))
    assert np.array_equal(uneven["layer1.0.conv1.weight"], start["layer1.0.conv1.weight"])
    stored = yaml.safe_load((tmp_path / "uneven/recipe.yaml").read_text())
    assert (stored["version"], list(stored["learning_rate"])) == (2, list(rates))
    assert zoo.train(out=tmp_path / "uneven", backend=backend, resume=True, max_steps=2).steps == 2


def test_tensorboard_reads_the_curves_of_a_resumed_run(recipe, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def read(tag):
        return {
            event.step: event.value for event in EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars(tag)
        }

    fields = recipe | {"tensorboard": True, "val_fraction": 0.25}
    first = zoo.train(fields, out=tmp_path, backend="paddle", max_steps=4)
    second = zoo.train(out=tmp_path, backend="paddle", resume=True, max_steps=8)
    assert read("train/loss") == pytest.approx(dict(enumerate(first.losses + second.losses, 1)))
    assert read("val/top1") == pytest.approx({row["step"]: row["top1"] for row in second.history})
    zoo.train(fields, out=tmp_path, backend="paddle", max_steps=2, overwrite=True)
    assert list(read("train/learning_rate")) == [1, 2]


@pytest.mark.exhaustive
def test_the_example_stops_early_with_a_model_that_has_learnt(colours, tmp_path):
    example = Path(__file__).parents[2] / "examples/own_training.py"
    done = support.python(example, colours, tmp_path, "resnet_cifar32")
    assert "macro_f1 has not bettered" in done.stderr
    assert zoo.evaluate(tmp_path / "best.safetensors", colours, backend="paddle").top1 > 0.9
