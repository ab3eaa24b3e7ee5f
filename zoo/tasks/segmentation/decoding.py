"""From a segmenter's output for one input to the mask of its picture."""

from functools import reduce

import numpy as np
from PIL import Image

from zoo.base.arrays import Array
from zoo.data.preprocessing import Frame, Region
from zoo.graph.mask_ending import MaskEnding


def as_map(output: Array, ending: MaskEnding) -> Array:
    """(height, width, channels), from a plain tensor."""
    lengths = dict(zip("CHW", ending.shape, strict=True))
    unpacked = output.reshape([lengths[letter] for letter in ending.order])
    return unpacked.transpose([ending.order.index(letter) for letter in "HWC"])


def decode_mask(scores: Array, ending: MaskEnding, frame: Frame, input_size: tuple[int, int]) -> Array:
    """Scores of (height, width, channels) are resized to the picture, and then each pixel takes its best class."""
    region = _find_picture(frame, input_size, scores.shape[:2])

    def resize(plane: Array, method: Image.Resampling = Image.Resampling.BILINEAR) -> Array:
        return np.asarray(Image.fromarray(np.ascontiguousarray(plane)).resize(frame.picture_size, method, region))

    if ending.gives == "classes":
        return resize(np.rint(scores[..., 0]).astype(np.uint8), Image.Resampling.NEAREST).copy()
    if scores.shape[2] == 1:
        threshold = 0 if ending.gives == "logits" else 0.5
        return (resize(scores[..., 0]) > threshold).astype(np.uint8)
    left, top, right, bottom = region
    shrinks = frame.picture_size[0] < right - left or frame.picture_size[1] < bottom - top
    first, *others = range(scores.shape[2]) if shrinks else _find_contenders(scores)  # each in turn, to spare memory
    best = resize(scores[..., first]).copy()
    mask = np.full(best.shape, first, np.uint8)
    for index in others:
        plane = resize(scores[..., index])
        np.putmask(mask, plane > best, index)
        np.maximum(best, plane, out=best)
    return mask


def _find_contenders(scores: Array) -> list[int]:
    """The classes that may be the best somewhere. An enlarged score lies between those of four neighbours."""
    for axis in (0, 1):
        if scores.shape[axis] == 1:
            scores = scores.repeat(2, axis)
    corners = scores[:-1, :-1], scores[:-1, 1:], scores[1:, :-1], scores[1:, 1:]
    surely_reached = reduce(np.minimum, corners).max(2, keepdims=True)
    contenders: list[int] = np.flatnonzero((reduce(np.maximum, corners) >= surely_reached).any((0, 1))).tolist()
    return contenders


def _find_picture(frame: Frame, input_size: tuple[int, int], map_size: tuple[int, ...]) -> Region:
    """The part of the map that shows the picture, and no bar of a letterbox."""
    corners = frame.place(np.array([0, 0, 1, 1]))[0]  # in the input's pixels
    shares = np.clip(corners / np.tile(input_size[::-1], 2), 0, 1)
    left, top, right, bottom = (shares * np.tile(map_size[::-1], 2)).tolist()
    return left, top, right, bottom
