"""A model's preprocessing as a transform of `paddle.vision`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from attrs import frozen

from zoo.base.arrays import Array
from zoo.inference.preprocessor import Preprocessor, make_preprocessor
from zoo.paddle.runtime import DATA_FORMAT

_PICTURE_CHANNELS = (1, 3, 4)


def preprocess(model: Any) -> Callable[[Any], Any]:
    """Make the transform from a picture to a model's input, for a `DataLoader`. It equals `Predictor.preprocess`.

    The transform takes a Pillow image, a path, a file's bytes, or RGB pixels from 0 to 255 in an array of (height,
    width, channels) or (height, width); or a batch, as a list or an array. It gives a float32 array. A tensor may have
    its channels first, and gives a tensor. Of a tuple, such as (picture, label), only the first item is replaced.

    Args:
        model: A built model, a Predictor, a ModelSpec, or anything that `describe` takes. The first two decide the
            layout, which otherwise is NCHW. A plain name stands for its default weights, if it has any.

    Returns:
        The transform. It can be pickled, and used in worker processes.

    Raises:
        ZooError: If `model` is no model. The transform refuses floats that look scaled or normalised already.

    Example:
        >>> from paddle.vision.datasets import DatasetFolder
        >>> inputs, label = DatasetFolder("photos", transform=zoo.paddle.preprocess("resnet_cifar32"))[0]
        >>> inputs.shape
        (3, 32, 32)
    """
    return Transform(make_preprocessor(model, DATA_FORMAT))


@frozen
class Transform:
    """A class and not a closure, so that it can be pickled."""

    _preprocessor: Preprocessor

    def __call__(self, picture: Any) -> Any:
        if isinstance(picture, tuple) and len(picture) > 1:
            self._preprocessor.note_unmoved_targets()
            return self(picture[0]), *picture[1:]
        if isinstance(picture, paddle.Tensor):
            return paddle.to_tensor(self._preprocessor(self._to_pixels(picture)), place=picture.place)
        return self._preprocessor(picture)

    def _to_pixels(self, tensor: paddle.Tensor) -> Array:
        """With the channels last. Paddle's decoder puts them first, and a DataLoader's batch of arrays last."""
        pixels = tensor.numpy()
        channels = (*_PICTURE_CHANNELS, self._preprocessor.built.spec.in_channels)
        channels_first = pixels.ndim > 2 and pixels.shape[-3] in channels and pixels.shape[-1] not in channels
        return np.moveaxis(pixels, -3, -1) if channels_first else pixels
