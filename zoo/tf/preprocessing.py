"""A model's preprocessing as a step of `tf.data`."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.images import Picture
from zoo.inference.preprocessor import Preprocessor, make_preprocessor
from zoo.tf.runtime import DATA_FORMAT

_PICTURE_KEY = "image"  # as in TensorFlow Datasets
_LONGEST_PATH = 4096


def preprocess(model: Any) -> Callable[..., Any]:
    """Make the function from a picture to a model's input, for `tf.data`. It equals `Predictor.preprocess`.

    The function takes pixels from 0 to 255, uint8 or float, as (height, width, channels) or (height, width); or a
    string with a path or a file's bytes; or a batch of either. It gives float32, of a static shape unless the model
    keeps the aspect. Further arguments, such as a label, come back unchanged beside the input, and of a dict only
    "image" is replaced.

    Args:
        model: A built model, a Predictor, a ModelSpec, or anything that `describe` takes. The first two decide the
            layout, which otherwise is NHWC. A plain name stands for its default weights, if it has any.

    Returns:
        The function. It calls Pillow, so it belongs in an input pipeline and not in a model.

    Raises:
        ZooError: If `model` is no model. The function refuses floats that look scaled or normalised already.

    Example:
        >>> import tensorflow as tf
        >>> pairs = tf.data.Dataset.from_tensor_slices((np.zeros((4, 48, 64, 3), np.uint8), [0, 1, 2, 3]))
        >>> pairs.map(zoo.tf.preprocess("resnet_cifar32")).batch(2).element_spec[0].shape
        TensorShape([None, 32, 32, 3])
    """
    preprocessor = make_preprocessor(model, DATA_FORMAT)

    @tf.autograph.experimental.do_not_convert
    def preprocess_example(picture: Any, *targets: Any) -> Any:
        is_record = isinstance(picture, Mapping)
        if targets or (is_record and len(picture) > 1):
            preprocessor.note_unmoved_targets()
        inputs = _replace_picture(preprocessor, picture) if is_record else _to_inputs(preprocessor, picture)
        return (inputs, *targets) if targets else inputs

    return preprocess_example


def _replace_picture(preprocessor: Preprocessor, record: Mapping[str, Any]) -> dict[str, Any]:
    if _PICTURE_KEY not in record:
        raise ZooError(f"this example has the keys {list(record)}, and no {_PICTURE_KEY!r}. Give the picture itself.")
    return {**record, _PICTURE_KEY: _to_inputs(preprocessor, record[_PICTURE_KEY])}


def _to_inputs(preprocessor: Preprocessor, pictures: Any) -> tf.Tensor:
    if isinstance(pictures, keras.KerasTensor):
        raise ZooError("preprocess calls Pillow, so it cannot be a layer of a model. Map a tf.data.Dataset with it.")
    if isinstance(pictures, tf.RaggedTensor):
        raise ZooError("the pictures of a batch must have one size. Map preprocess before batching them.")
    if not tf.is_tensor(pictures):
        return tf.constant(preprocessor(pictures))
    pictures = tf.convert_to_tensor(pictures)
    if pictures.dtype.is_floating:  # Keras's augmentation layers give 16 bits under a mixed policy
        pictures = tf.cast(pictures, tf.float32)
    batch_rank = 1 if pictures.dtype == tf.string else 4
    batch_shape = pictures.shape[:1] if pictures.shape.rank == batch_rank else ()
    shape = (*batch_shape, *preprocessor.input_shape)
    compute = partial(_compute, preprocessor, len(shape))
    if tf.executing_eagerly():  # so that a ZooError stays one
        return tf.constant(compute(pictures.numpy()))
    return tf.ensure_shape(tf.numpy_function(compute, [pictures], tf.float32, stateful=False), shape)


def _compute(preprocessor: Preprocessor, rank: int, values: Array | bytes) -> Array:
    """The inputs for a tensor's values. The graph has been told that they have `rank` axes."""
    inputs = preprocessor(_to_pictures(values))
    if inputs.ndim != rank:
        raise ZooError(
            "a tensor of unknown rank is taken for one picture, but this one holds several. "
            "Give tf.io.decode_image expand_animations=False, or state the rank with tf.ensure_shape."
        )
    return inputs


def _to_pictures(values: Array | bytes) -> Picture | list[Picture]:
    if isinstance(values, bytes):
        return _path_or_content(values)
    if values.dtype != object:
        return np.asarray(values)
    if values.ndim > 1:
        raise ZooError(f"a string tensor of shape {values.shape} is no batch. Give one path, or a vector of paths.")
    return [_path_or_content(text) for text in values] if values.ndim else _path_or_content(values.item())


def _path_or_content(text: bytes) -> str | bytes:
    """The header of every picture format has a zero byte or a line break."""
    is_path = 0 < len(text) <= _LONGEST_PATH and b"\0" not in text and b"\n" not in text
    if not is_path:
        return text
    path = os.fsdecode(text)
    if "://" in path:
        raise ZooError(f"{path} is not a local path. Map tf.io.read_file first, and preprocess its bytes.")
    return path
