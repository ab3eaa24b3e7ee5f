"""A batch needs inputs of one size, so a model that gives each picture its own gets one for good when it is trained."""

import logging
from contextlib import suppress
from statistics import geometric_mean

from zoo.data.dataset import Dataset
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import spread
from zoo.data.preprocessing import input_size_for, load
from zoo.graph.adapt import with_size
from zoo.graph.spec import ModelSpec, at_one_size, keeps_aspect

log = logging.getLogger(__name__)

_PICTURES = 32  # to take the usual shape from
_USUAL_SIDE = 480  # the least shorter side that DETR was trained at, and a third of the work of its 800


def with_one_size(spec: ModelSpec, train: Dataset, is_size_given: bool) -> ModelSpec:
    """The model that stretches every picture to the input that a typical one of the data would get."""
    if not keeps_aspect(spec):
        return spec
    if not is_size_given and spec.input_size[0] > _USUAL_SIDE:
        spec = with_size(spec, (_USUAL_SIDE, _USUAL_SIDE))
    height, width = input_size_for(_typical_size(train, spec.in_channels), spec)
    log.info(
        "a batch needs one size, so %s trains at %dx%d, and the trained model stretches pictures to that. For another "
        "shorter side, give --input-size.",
        spec.name,
        height,
        width,
    )
    return with_size(at_one_size(spec), (height, width))


def _typical_size(train: Dataset, channels: int) -> tuple[int, int]:
    """The geometric means of the widths and the heights, which distort upright and lying pictures alike."""
    sizes = []
    for number in spread(range(len(train)), _PICTURES):
        with suppress(UnreadableImage):  # it is named when all are checked
            sizes.append(load(train[number].picture, channels)[0].size)
    width, height = (round(geometric_mean(sides)) for sides in zip(*sizes or [(1, 1)], strict=True))
    return width, height
