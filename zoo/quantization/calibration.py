"""Reading the typical pictures on which int8 is calibrated."""

import logging
from collections.abc import Collection, Iterable

import numpy as np
from attrs import evolve, frozen

from zoo.backends.precision import CALIBRATED
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.images import Picture, UnreadableImage, iterate_pictures
from zoo.data.prefetch import prefetched, spread
from zoo.data.preprocessing import Frame, preprocess_with_frame
from zoo.graph.spec import ModelSpec, without_scaling

log = logging.getLogger(__name__)

MOST_PICTURES = 128

Pictures = Picture | Iterable[Picture]


@frozen(eq=False)
class Sample:
    """One picture at the input's size."""

    pixels: Array  # uint8 RGB (height, width, channels), not yet scaled
    frame: Frame


def check_calibration_is_used(pictures: object, precisions: Collection[str | None]) -> None:
    if pictures is not None and CALIBRATED not in precisions:
        raise ZooError(f"only {CALIBRATED} is calibrated. Ask for that precision, or leave out calibrate.")


def read_samples(spec: ModelSpec, pictures: Pictures | None) -> list[Sample]:
    """They are spread evenly over the pictures, which a folder has sorted by class."""
    if pictures is None:
        raise ZooError(f"{CALIBRATED} must be calibrated. Give --calibrate a folder of typical images.")
    chosen = spread(list(iterate_pictures(pictures)), MOST_PICTURES)
    if not chosen:
        raise ZooError("there are no images to calibrate on. Give some.")
    unscaled = evolve(spec, preprocessing=without_scaling(spec.preprocessing))

    def read(picture: Picture) -> Sample | UnreadableImage:
        try:
            pixels, frame = preprocess_with_frame(picture, unscaled)
        except UnreadableImage as error:
            return error
        return Sample(pixels.astype(np.uint8), frame)

    results = list(prefetched(read, chosen, 8))
    errors = [result for result in results if isinstance(result, UnreadableImage)]
    samples = [result for result in results if isinstance(result, Sample)]
    if not samples:
        raise errors[0]
    for error in errors:
        log.warning("left out of the calibration: %s", error)
    return samples
