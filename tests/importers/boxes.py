"""Comparing our answers with those of a detector's own NMS."""

import numpy as np


def assert_same_boxes(predictions, rows, picture_size, within=0.1):
    """`rows` are x1, y1, x2, y2, class and score, in any order. Our boxes are clipped to the picture."""
    ours = np.array([(*hit.box, hit.index, hit.score) for hit in predictions]).reshape(-1, 6)
    theirs = rows[np.argsort(-rows[:, 5], kind="stable")]
    assert ours[:, 4].tolist() == theirs[:, 4].tolist()
    np.testing.assert_allclose(ours[:, 5], theirs[:, 5], atol=1e-4)
    np.testing.assert_allclose(ours[:, :4], np.clip(theirs[:, :4], 0, picture_size * 2), atol=within)
