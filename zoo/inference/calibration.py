"""The typical inputs from which int8 takes its ranges."""

import logging
from collections.abc import Collection, Iterable

from zoo.backends.precision import CALIBRATED
from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.images import Picture, UnreadableImage, iterate_pictures
from zoo.data.prefetch import prefetched, spread
from zoo.data.preprocessing import preprocess
from zoo.graph.spec import ModelSpec

log = logging.getLogger(__name__)

MOST_PICTURES = 128


def check_calibration_is_used(pictures: object, precisions: Collection[str]) -> None:
    if pictures is not None and CALIBRATED not in precisions:
        raise ZooError(f"only {CALIBRATED} is calibrated. Ask for that precision, or leave out calibrate.")


def calibration_inputs(spec: ModelSpec, precision: str, pictures: Picture | Iterable[Picture] | None) -> list[Array]:
    """Inputs (height, width, channels), spread evenly over the pictures, which a folder has sorted by class."""
    check_calibration_is_used(pictures, [precision])
    if precision != CALIBRATED:
        return []
    if pictures is None:
        raise ZooError(f"{CALIBRATED} must be calibrated. Give --calibrate a folder of typical images.")
    sample = spread(list(iterate_pictures(pictures)), MOST_PICTURES)
    if not sample:
        raise ZooError("there are no images to calibrate on. Give some.")

    def read(picture: Picture) -> Array | UnreadableImage:
        try:
            return preprocess(picture, spec)
        except UnreadableImage as error:
            return error

    results = list(prefetched(read, sample, 8))
    errors = [result for result in results if isinstance(result, UnreadableImage)]
    inputs = [result for result in results if not isinstance(result, UnreadableImage)]
    if not inputs:
        raise errors[0]
    for error in errors:
        log.warning("left out of the calibration: %s", error)
    log.info("quantizing on %d images. A large model takes minutes.", len(inputs))
    return inputs
