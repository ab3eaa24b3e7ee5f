"""A classifier's precision, recall and F1, against scikit-learn."""

import numpy as np
import pytest
from attrs import evolve
from sklearn.metrics import precision_recall_fscore_support

import zoo
from zoo.cli.score_tables import print_scores
from zoo.data.dataset import Dataset, ListedExamples
from zoo.evaluation.result import Evaluation
from zoo.tasks.classification import ClassificationTask
from zoo.tasks.results import Selection


def score(names, true, predicted):
    task = ClassificationTask(zoo.describe("resnet_cifar20", num_classes=len(names)))
    scorer = task.scorer(Dataset("data", ListedExamples([], []), tuple(names)), Selection())
    for part in np.array_split(np.arange(len(true)), 2):
        scorer.add([np.eye(len(names))[np.array(predicted)[part]]], [], list(np.array(true)[part]))
    scores = scorer.result()
    assert tuple(scores.overall) == task.score_names()
    return scores


@pytest.mark.parametrize(("classes", "with_pictures", "answered"), [(2, 2, 2), (7, 7, 4), (1000, 5, 40)])
def test_scores_equal_scikit_learns(classes, with_pictures, answered):
    random = np.random.default_rng(0)
    true = random.integers(with_pictures, size=60)
    predicted = np.where(random.random(60) < 0.6, true % answered, random.integers(answered, size=60))
    scores = score([f"c{index}" for index in range(classes)], true, predicted)
    macro = precision_recall_fscore_support(true, predicted, average="macro", zero_division=0)
    each = precision_recall_fscore_support(true, predicted, zero_division=0)
    seen = [f"c{index}" for index in np.union1d(true, predicted)]
    for place, name in enumerate(["precision", "recall", "f1"]):
        assert scores.overall[f"macro_{name}"] == pytest.approx(macro[place])
        assert scores.itemized[f"per_class_{name}"] == pytest.approx(dict(zip(seen, each[place], strict=True)))


def test_a_name_that_two_classes_have_goes_to_the_one_with_pictures():
    scores = score(["crane", "crane"], [0, 0], [0, 1])
    assert scores.itemized["per_class_recall"] == {"crane": 0.5}


def test_the_table_tells_of_classes_without_pictures(capsys):
    scores = score(["cat", "dog", "lynx"], [0, 0, 1, 1], [0, 2, 1, 1])
    facts = {
        "model": "m",
        "data": "d",
        "split": "val",
        "count": 4,
        "metric": "top1",
        "precision": "float32",
        "engine": "native",
    }
    result = Evaluation(**facts, overall=scores.overall, itemized=scores.itemized)
    print_scores([evolve(result, **scores.itemized)], several_datasets=False)
    lines = capsys.readouterr().out.splitlines()
    heading, cat = (line.split() for line in lines[3:5])
    assert heading[-3:] == ["recall", "precision", "f1"]  # its top1 is its recall
    assert cat == ["cat", "50.00%", "100.00%", "66.67%"]
    assert "1 of 3 classes" in lines[-1]
    assert "macro_f1 is 83.33%" in lines[-1]
