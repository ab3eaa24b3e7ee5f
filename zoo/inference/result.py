"""What a Predictor gives for a picture, or for a clip."""

from collections.abc import Iterable

import numpy as np
from attrs import cmp_using, evolve, field, frozen

from zoo.base.arrays import Array
from zoo.tasks.results import Prediction

_SAME_NUMBERS = cmp_using(eq=np.array_equal)


@frozen
class Result:
    """The answer for one picture.

    Attributes:
        image: The picture's path, if it was given by one.
        predictions: Each has an `index`, a `label`, a `score`, and for a detector a `box`. A segmenter's are the
            classes in its mask, each with its share of the pixels as its score.
        error: Why the picture could not be read, where unreadable ones are skipped.
        size: The (width, height) of the upright picture, in pixels. None for an unreadable one, and for a clip whose
            frames differ in size.
        mask: A segmenter's class for each pixel of the upright picture, as uint8 (height, width).
        embedding: The float32 vector of a model without a head.
    """

    image: str | None
    predictions: tuple[Prediction, ...]
    error: str | None = None
    size: tuple[int, int] | None = None
    mask: Array | None = field(default=None, eq=_SAME_NUMBERS, hash=False, repr=False)
    embedding: Array | None = field(default=None, eq=_SAME_NUMBERS, hash=False, repr=False)


def mean_of(frames: Iterable[Result], name: str | None) -> Result:
    """The mean of a clip's results. Unreadable frames are left out."""
    means: tuple[Prediction, ...] = ()
    sizes = set()
    for number, frame in enumerate((frame for frame in frames if not frame.error), 1):
        pairs = zip(means or frame.predictions, frame.predictions, strict=True)
        means = tuple(evolve(mean, score=mean.score + (new.score - mean.score) / number) for mean, new in pairs)
        sizes.add(frame.size)
    if not means:
        return Result(name, (), f"{name or 'the clip'} has no readable frame. Give some.")
    return Result(name, means, size=sizes.pop() if len(sizes) == 1 else None)
