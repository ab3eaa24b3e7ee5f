"""One picture's true boxes, for the losses that match them with predictions on the host."""

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.errors import ZooError


@frozen(eq=False)
class TrueBoxes:
    """The objects' corners (objects, 4), classes and weights."""

    corners: Array
    labels: Array
    scores: Array
    ignored: Array  # the corners of the boxes with a score of 0, which are neither objects nor background


def has_area(corners: Array) -> Array:
    """The other rows are padding."""
    return np.asarray((corners[..., 2:] > corners[..., :2]).all(-1))


def find_objects(corners: Array, labels: Array, scores: Array, num_classes: int, loss: str) -> TrueBoxes:
    """Raises ZooError, in the name of this loss, for a label that the model lacks."""
    is_box = has_area(corners)
    is_object = is_box & (scores > 0)
    labels = labels[is_object].astype(np.int64)
    if ((labels < 0) | (labels >= num_classes)).any():
        raise ZooError(f"the {loss} loss takes labels from 0 to {num_classes - 1}, the model's classes. Correct them.")
    return TrueBoxes(corners[is_object], labels, scores[is_object], ignored=corners[is_box & ~is_object])
