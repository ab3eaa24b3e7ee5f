"""`class_weights`, and the note of an imbalance."""

import logging

import numpy as np
import pytest
import yaml
from sklearn.utils.class_weight import compute_class_weight

import zoo
from tests import support
from zoo.backends import lookup as backends
from zoo.tasks.class_weights import weigh_classes
from zoo.tasks.losses import weighted_cross_entropy

CLASSES = ["common"] * 20 + ["medium"] * 8 + ["rare"] * 4


@pytest.fixture(scope="module")
def fields():
    rng = np.random.default_rng(0)
    data = [(rng.integers(0, 256, (8, 8, 3), np.uint8), name) for name in CLASSES]
    model = support.tiny("paddle", input_size=8, num_classes=3)
    return {"model": model, "data": data, "val_fraction": 0, "batch_size": 8, "max_steps": 3, "mode": "eager"}


def test_the_loss_is_that_of_keras_with_a_weight_for_each_example(backend):
    import keras

    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6, 3)).astype(np.float32)
    true = np.array([0, 1, 2, 2, 1, 0])
    one_hot = np.eye(3, dtype=np.float32)[true]
    weights = (0.5, 2.0, 7.0)
    of_keras = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    expected = of_keras(one_hot, logits, sample_weight=np.take(weights, true))
    xp = backends.load(backend).tensor_ops
    assert float(weighted_cross_entropy(xp, xp.tensor(logits), one_hot, 0.1, weights)) == pytest.approx(expected)


def test_balanced_is_scikit_learns_in_every_spelling(fields, tmp_path):
    names = np.unique(CLASSES)
    weights = compute_class_weight("balanced", classes=names, y=CLASSES)
    spellings = [
        None,
        "balanced",
        weights,
        dict(enumerate(weights)),
        dict(zip(names[::-1], weights[::-1], strict=True)),
    ]
    plain, balanced, *others = (
        zoo.train(fields, out=tmp_path, overwrite=True, backend="paddle", class_weights=spelling).losses
        for spelling in spellings
    )
    assert not np.allclose(plain, balanced, rtol=0.01)
    for losses in others:
        np.testing.assert_allclose(losses, balanced, rtol=1e-6)


def test_tempered_weights_are_the_square_roots_up_to_a_limit():
    assert weigh_classes("tempered", ("a", "b", "c"), np.array([0.25, 4, 1e4])) == (0.5, 2, 10)


def test_weights_are_stored_and_resume_on_the_other_backend(fields, tmp_path):
    fields = fields | {"class_weights": {2: 5}, "optimizer": "sgd"}
    whole = zoo.train(fields, out=tmp_path / "whole", backend="paddle")
    zoo.train(fields, out=tmp_path / "parts", backend="paddle", max_steps=1)
    rest = zoo.train(fields, out=tmp_path / "parts", backend="tf", resume=True, mode="graph")
    np.testing.assert_allclose(rest.losses, whole.losses[1:], rtol=1e-4)
    stored = yaml.safe_load((tmp_path / "whole" / "recipe.yaml").read_text())
    assert (stored["version"], stored["class_weights"]) == (2, {"2": 5})


@pytest.mark.parametrize(("class_weights", "is_noted"), [(None, True), ("balanced", False)])
def test_a_strong_imbalance_is_noted_unless_it_is_weighted(fields, class_weights, is_noted, tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        zoo.train(fields, out=tmp_path, class_weights=class_weights)
    assert ("'common' has 20 training images and 'rare' has 4" in caplog.text) == is_noted


@pytest.mark.parametrize(
    ("class_weights", "message"),
    [
        ("1,5", r"Give balanced, tempered, a list such as \[1, 5\]"),
        ([1, 2], "has 2 numbers, and there are 3 classes: common, medium, rare"),
        ([1, -2, 1], "at least 0"),
        ([1, float("nan"), 1], "finite"),
        ([0, 0, 0], "all 0"),
        ({"rar": 2}, "no class of the data.*rare"),
        ({3: 2}, "no class of the data"),
        ({"rare": 2, 2: 3}, "twice"),
    ],
)
def test_weights_that_do_not_fit_are_refused(fields, class_weights, message, tmp_path):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(fields, out=tmp_path, backend="paddle", class_weights=class_weights)
