import numpy as np

import zoo
from zoo.tasks.results import Prediction


def test_a_label_moves_out_of_a_better_ones_way():
    white = np.full((100, 200, 3), 255, np.uint8)
    boxes = [Prediction(0, "cat", 0.9, (20, 40, 120, 90)), Prediction(1, "cat", 0.9, (22, 40, 122, 90))]
    one, both = (np.sum(np.asarray(zoo.draw(white, each)).max(axis=2) < 128) for each in (boxes[:1], boxes))
    assert both == 2 * one > 0  # the black pixels of the text
