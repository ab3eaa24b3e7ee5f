"""Input sizes that follow the training data. A model keeps the one that it is trained at."""

import logging
import math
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
_SIZE_STEP = 32  # the coarsest stride of most backbones
_SMALLEST_SIDE = 64


def with_pictures_shape(spec: ModelSpec, train: Dataset) -> ModelSpec:
    """The model at the size of a typical picture of the data. One with more pixels than its input is scaled down."""
    if spec.graph.fixed_size:
        return spec
    width, height = _typical_size(train, spec.in_channels)
    scale = min(1, math.sqrt(math.prod(spec.input_size) / (width * height)))
    rows, columns = (max(_SMALLEST_SIDE, round(side * scale / _SIZE_STEP) * _SIZE_STEP) for side in (height, width))
    log.info(
        "a typical picture is %dx%d, so %s takes inputs of %dx%d. For another size, give --input-size.",
        height,
        width,
        spec.name,
        rows,
        columns,
    )
    return with_size(at_one_size(spec), (rows, columns))


def with_one_size(spec: ModelSpec, train: Dataset, is_size_given: bool) -> ModelSpec:
    """A batch needs one size. So a model that keeps the aspect stretches to the input that a typical picture gets."""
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
    if not sizes:
        return 1, 1
    widths, heights = zip(*sizes, strict=True)
    return round(geometric_mean(widths)), round(geometric_mean(heights))
