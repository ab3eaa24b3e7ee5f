"""The notes of the readers that pair each image with a label file of the same name."""

import logging

from zoo.base.errors import abridge

log = logging.getLogger(__name__)


def warn_of_orphans(origin: str, file_names: list[str]) -> None:
    """Name the label files that have no image, if there are any."""
    if file_names:
        log.warning("%s: no image has the name of %s, so they are left out.", origin, abridge(sorted(file_names), 3))


def warn_of_background(origin: str, image_names: list[str], lacking: str) -> None:
    """Name the images that have no label file, if there are any. `lacking` is the format's word for one."""
    if image_names:
        log.warning("%s: images without %s count as background: %s.", origin, lacking, abridge(image_names, 3))
