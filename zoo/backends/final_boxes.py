"""How an export chooses its final boxes among a detector's candidates. Each format supplies the ops, NMS among them."""

from typing import Protocol

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.base.tensor_ops import Extrema, Tensor
from zoo.graph.task_records import Suppression

NO_SCORE = -1.0  # of a candidate that is out, and of an empty place
LEAST_FOR_OP = NO_SCORE / 2  # the threshold for a runtime's op. Ours is applied before, as those drop an equal score
NO_CLASS = -1
WHOLE_OUTPUTS = ("classes", "count")  # these are int32


@frozen
class BoxChoice:
    """The `rule` has the thresholds that apply, and `size` is the input's height and width."""

    rule: Suppression
    top_k: int
    candidates: int
    classes: int
    size: tuple[int, int]

    @property
    def suppresses(self) -> bool:
        return self.rule.most_iou < 1

    @property
    def has_one_class_a_box(self) -> bool:
        """Across classes, a box's best class suppresses its others."""
        return self.rule.best_class_only or (self.rule.across_classes and self.suppresses)

    @property
    def end_pixel(self) -> Array:
        """What is added to corners for their overlap. A file does not know the picture, so the pixel is the input's."""
        return np.array([0, 0, 1, 1] if self.rule.counts_end_pixel else [0, 0, 0, 0], np.float32)

    @property
    def most(self) -> int:
        """The rows of each output."""
        return min(self.top_k, self.candidates * (1 if self.has_one_class_a_box else self.classes))

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        return {"boxes": (self.most, 4), "scores": (self.most,), "classes": (self.most,), "count": ()}


class BoxOps(Extrema, Protocol):
    """Its tensors also have slices and the operators +, -, //, %, < and >=."""

    def tensor(self, value: object, like: Tensor | None = None) -> Tensor: ...

    def reshape(self, x: Tensor, shape: list[int]) -> Tensor: ...

    def transpose(self, x: Tensor, axes: list[int]) -> Tensor: ...

    def max(self, x: Tensor, axis: int) -> Tensor: ...

    def argmax(self, x: Tensor, axis: int) -> Tensor: ...

    def sum(self, x: Tensor, axis: int) -> Tensor: ...

    def equal(self, x: Tensor, other: Tensor) -> Tensor: ...

    def as_int32(self, x: Tensor) -> Tensor: ...

    def mask(self, x: Tensor, condition: Tensor, fill: float) -> Tensor:
        """`x` where the condition holds, and `fill` elsewhere. The two are broadcast."""

    def pick(self, rows: Tensor, indices: Tensor) -> Tensor:
        """From (batch, rows, ...), the rows that (batch, count) whole numbers name."""

    def top_k(self, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The largest of (batch, numbers), best first, and their places."""

    def suppress(self, corners: Tensor, scores: Tensor, most_iou: float, count: int) -> tuple[Tensor, Tensor]:
        """NMS within each group of (batch, groups, candidates) scores, and then `top_k` over all groups.

        A place is group * candidates + candidate. Where too few are left, the score is NO_SCORE, at any valid place.
        """


def choose_boxes(xp: BoxOps, corners: Tensor, scores: Tensor, choice: BoxChoice) -> list[Tensor]:
    """The choice's outputs, from corners (batch, candidates, 4) and scores (batch, candidates, classes)."""
    rule = choice.rule
    as_one_group = [-1, 1, choice.candidates]
    if choice.has_one_class_a_box:
        groups = 1
        labels = xp.argmax(scores, 2)
        scores = xp.reshape(xp.max(scores, 2), as_one_group)
    else:
        groups = choice.classes
        scores = xp.transpose(scores, [0, 2, 1])
    scores = xp.mask(scores, scores >= rule.least_score, NO_SCORE)  # (batch, groups, candidates)
    scores = xp.mask(scores, xp.reshape(_are_visible(xp, corners, choice.size), as_one_group), NO_SCORE)

    if choice.suppresses:
        if choice.has_one_class_a_box and not rule.across_classes:
            every_class = xp.tensor(np.arange(choice.classes).reshape(1, -1, 1), labels)
            scores = xp.mask(scores, xp.equal(xp.reshape(labels, as_one_group), every_class), NO_SCORE)
        outlines = corners + xp.tensor(choice.end_pixel, corners) if rule.counts_end_pixel else corners
        best, places = xp.suppress(outlines, scores, rule.most_iou, choice.most)
    else:
        best, places = xp.top_k(xp.reshape(scores, [-1, groups * choice.candidates]), choice.most)

    rows = places % choice.candidates
    classes = xp.pick(labels, rows) if choice.has_one_class_a_box else places // choice.candidates
    is_found = best >= 0.0
    return [
        xp.mask(xp.pick(corners, rows), xp.reshape(is_found, [-1, choice.most, 1]), 0.0),
        xp.mask(best, is_found, 0.0),
        xp.as_int32(xp.mask(classes, is_found, NO_CLASS)),
        xp.as_int32(xp.sum(xp.as_int32(is_found), 1)),
    ]


def _are_visible(xp: BoxOps, corners: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, candidates): whether a box has any area inside the input."""
    low = xp.maximum(corners[:, :, :2], np.zeros(2, np.float32))
    high = xp.minimum(corners[:, :, 2:], np.array(size[::-1], np.float32))
    return xp.max(low - high, 2) < 0.0
