"""A detector whose own layers decode its boxes."""

import numpy as np
import pytest
from attrs import evolve

import zoo
from zoo.base.versions import lowest_version
from zoo.data.boxes import PLAIN
from zoo.data.dataset import Dataset, ListedExamples
from zoo.data.preprocessing import Frame
from zoo.graph import ops
from zoo.graph.spec import UNSCALED
from zoo.graph.task_records import DecodedDetection, Suppression
from zoo.graph.values import ZEROS
from zoo.tasks import lookup
from zoo.tasks.results import Selection

# The first two overlap by 60/140, or with the end pixel by 77/165.
BOXES = np.array([[0, 0, 10, 10], [4, 0, 14, 10], [20, 20, 40, 30]], np.float32)
SCORES = np.array([[0.9, 0.5], [0.8, 0.0], [0.0, 0.3]], np.float32)


def fixed_spec(**fields):
    g = zoo.Builder(32)
    boxes = g.apply(ops.Table(ZEROS, BOXES.shape), g.input, name="boxes")
    scores = g.apply(ops.Table(ZEROS, SCORES.shape), g.input, name="scores")
    return zoo.ModelSpec(g.finish(boxes, scores), DecodedDetection(2, **fields), UNSCALED)


def answers(spec, picture_size=(32, 32)):
    return lookup.of(spec).answer([BOXES, SCORES], Frame(picture_size, 0, 0, 32, 32), Selection()).predictions


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [0.9, 0.8, 0.5, 0.3]),
        ({"most_iou": 0.4}, [0.9, 0.5, 0.3]),
        ({"counts_end_pixel": True}, [0.9, 0.5, 0.3]),
        ({"least_score": 0.4}, [0.9, 0.8, 0.5]),
        ({"best_class_only": True}, [0.9, 0.8, 0.3]),
        ({"across_classes": True}, [0.9, 0.8, 0.3]),
    ],
)
def test_boxes_are_chosen_as_the_original_chooses_them(rule, expected):
    found = answers(fixed_spec(suppression=Suppression(**rule)))
    assert [answer.score for answer in found] == pytest.approx(expected)


def test_the_end_pixel_is_one_of_the_picture_and_boxes_are_clipped_to_it():
    found = answers(fixed_spec(suppression=Suppression(counts_end_pixel=True)), (320, 320))
    assert [answer.score for answer in found] == pytest.approx([0.9, 0.8, 0.5, 0.3])
    assert found[-1].box == (200, 200, 320, 300)


def test_the_background_keeps_its_index_and_is_no_answer():
    spec = evolve(fixed_spec(background=0), labels=("background", "cat"))
    assert [(answer.index, answer.label) for answer in answers(spec)] == [(1, "cat"), (1, "cat")]


def test_the_record_must_fit_the_outputs():
    assert lowest_version(DecodedDetection(2)) == 2
    with pytest.raises(zoo.ZooError, match=r"scores of \(candidates, 3\)"):
        evolve(fixed_spec(), task=DecodedDetection(3))
    with pytest.raises(zoo.ZooError, match="one of its 2 classes"):
        fixed_spec(background=2)


def test_training_is_refused_before_the_data_is_read(tmp_path):
    zoo.register("fixed", fixed_spec)
    with pytest.raises(zoo.ZooError, match="we have no loss"):
        zoo.train("fixed", data=tmp_path / "missing", out=tmp_path / "run", backend="paddle")
    assert not (tmp_path / "run").exists()


def test_two_classes_of_one_name_both_count_in_the_mean():
    found, missed = [*BOXES[0] / 32, 0, PLAIN], [0, 0.8, 0.2, 1, 1, PLAIN]
    truth = np.array([found, missed])
    scorer = lookup.of(fixed_spec()).scorer(Dataset("data", ListedExamples([""], [truth]), ("bat", "bat")), Selection())
    scorer.add([BOXES[None], SCORES[None]], [Frame((32, 32), 0, 0, 32, 32)], [truth])
    assert scorer.result().overall == {"map": 0.5, "map50": 0.5}
