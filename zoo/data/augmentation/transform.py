"""The user's own transform, which takes the place of our augmentation."""

import inspect
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from attrs import evolve
from PIL import Image

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.augmentation.builtin import Augmented
from zoo.data.augmentation.geometry import Geometry
from zoo.data.augmentation.pipelines import check_pipelines, find_pipelines, seed_pipelines
from zoo.data.dataset import Example
from zoo.data.preprocessing import load, normalize, place_picture, resize, stack_planes
from zoo.graph.ops import Pair
from zoo.graph.spec import ModelSpec

# A transform has the process's generators to itself while it runs, and need not be safe for threads.
_one_transform = threading.RLock()


class UserTransform:
    """`transform(image=..., **the target's keys)` gives a mapping of the same. What it raises passes through."""

    def __init__(self, transform: Callable[..., Any], geometry: Geometry) -> None:
        self._keys = ("image", *geometry.KEYS)
        _check_signature(transform, self._keys)
        check_pipelines(transform, has_boxes="bboxes" in self._keys)
        self._transform = transform
        self._geometry = geometry

    def apply(self, example: Example, spec: ModelSpec, size: Pair, seed: int) -> Augmented:
        planes = load(example.picture, spec.in_channels)
        pixels = stack_planes(planes)  # a copy, so the transform may write to it
        arguments = self._geometry.to_keys(example.target, planes[0].size)
        with _global_generators_seeded(seed):
            seed_pipelines(find_pipelines(self._transform), seed + 1)
            result = self._transform(image=pixels, **arguments)
            # It may return arrays that its next call fills again, so they are read before another thread's turn.
            self._check_keys(result)
            planes = load(_read_picture(result["image"], spec.in_channels), spec.in_channels)
            target = self._geometry.from_keys(result, example.target, planes[0].size)

        preprocessing = spec.preprocessing
        width, height = planes[0].size
        if (height, width) == spec.input_size:  # the transform has chosen the crop
            preprocessing = evolve(preprocessing, crop_fraction=1.0)
        resized = [resize(plane, size, preprocessing) for plane in planes]
        frame = place_picture((width, height), size, preprocessing)
        return Augmented(normalize(stack_planes(resized), preprocessing), target, frame)

    def _check_keys(self, result: object) -> None:
        wanted = "{" + ", ".join(f'"{key}": ...' for key in self._keys) + "}"
        if not isinstance(result, Mapping):
            raise ZooError(f"transform returned {type(result).__name__}, not a mapping. Return {wanted}.")
        if missing := [key for key in self._keys if result.get(key) is None]:
            raise ZooError(f"transform returned no {' and no '.join(missing)}. Return {wanted}.")


def _check_signature(transform: object, keys: tuple[str, ...]) -> None:
    if not callable(transform):
        raise ZooError(
            f"transform must be a function or a pipeline such as A.Compose([...]), not {type(transform).__name__}."
        )
    try:
        signature = inspect.signature(getattr(transform, "forward", transform))  # a layer's __call__ takes anything
    except (TypeError, ValueError):  # compiled code need not state one
        return
    try:
        signature.bind(**dict.fromkeys(keys))
    except TypeError:
        call = ", ".join(f"{key}=..." for key in keys)
        remedy = "Take those keywords, and return a mapping of them."
        if keys == ("image",):
            remedy += (
                " Wrap a torchvision or paddle.vision transform t as "
                '`lambda image: {"image": t(PIL.Image.fromarray(image))}`.'
            )
        raise ZooError(
            f"transform is called as transform({call}), and takes ({', '.join(signature.parameters)}). {remedy}"
        ) from None


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    with _one_transform:
        python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _read_picture(given: object, channels: int) -> Array:
    """uint8 [height, width, channels], in memory of its own."""
    if not isinstance(given, Image.Image) and not hasattr(given, "shape"):
        raise ZooError(f"transform returned {type(given).__name__} as its image. Return a uint8 array.")
    pixels = np.asarray(given).copy()
    if pixels.dtype != np.uint8:
        raise ZooError(
            f"transform returned a {pixels.dtype} image, and the model's own preprocessing follows it. Return uint8 "
            "pixels from 0 to 255: leave out Normalize, ToFloat and ToTensor."
        )
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim == 3 and pixels.shape[2] == channels and pixels.size:
        return pixels
    has_channels_first = len(shape) == 3 and shape[0] == channels
    remedy = "Leave out ToTensorV2 or the transpose." if has_channels_first else "Return a picture of that shape."
    raise ZooError(f"transform returned an image of shape {shape}, not (height, width, {channels}). {remedy}")
