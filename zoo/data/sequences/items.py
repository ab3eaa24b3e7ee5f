"""One item of a user's sequence, as a picture and a target in plain arrays."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge
from zoo.data.annotations import CROWD, DIFFICULT, PLAIN
from zoo.data.encoded import Encoded, is_encoded, take_bytes
from zoo.data.image_names import is_image_name
from zoo.data.images import read_image, upright_size
from zoo.data.segmentation.values import StoredMask, Survey, read_mask, to_values

_PICTURE_KEYS = ("image", "img", "picture", "jpg", "png", "path", "image_path", "file", "file_name", "pixel_values")
_TARGET_KEYS = ("label", "labels", "target", "targets", "class", "cls", "category", "objects", "annotations")
_CORNER_KEYS = ("boxes", "bboxes")
_COCO_KEY = "bbox"  # x, y, width and height
BOX_LABEL_KEYS = ("labels", "label", "category", "categories", "category_id", "classes", "class")
_MASK_KEYS = ("mask", "masks", "annotation", "segmentation", "segmentation_mask", "seg")
_WIDEST_BOX_ROW = 6  # a narrower array that is not of its picture's size is no mask
_KIND_KEYS = {"difficult": DIFFICULT, "iscrowd": CROWD}


_Picture = str | Image.Image | Array


class Boxes(NamedTuple):
    corners: Array  # (boxes, 4), in the user's units
    labels: Array  # (boxes,), numbers or names
    kinds: Array
    picture_size: tuple[int, int]
    form: str  # how the four numbers were read, for messages


# An array has one axis, and holds numbers or names. Of a mask, only the survey is kept.
Target = Array | Boxes | StoredMask | Survey


class Item(NamedTuple):
    picture: _Picture
    target: Target


def read_item(item: object) -> Item:
    """Raises ZooError for what is no example."""
    if isinstance(item, Mapping):
        picture_key = _pick_key(item, _PICTURE_KEYS, "picture")
        picture = item[picture_key]
        target = item if has_boxes(item) else item[find_target_key(item)]
    elif isinstance(item, tuple | list) and len(item) == 2:
        picture, target = item
    else:
        length = f" of {len(item)}" if isinstance(item, tuple | list | np.ndarray) else ""
        raise ZooError(
            f"it is a {type(item).__name__}{length}, and not a pair (picture, target). Pair them, as in "
            "list(zip(pictures, targets))."
        )
    picture = _read_picture(picture)
    if mask := _read_mask(target, picture):
        return Item(picture, mask)
    if isinstance(target, list | tuple) and target and all(isinstance(box, Mapping) for box in target):
        target = {key: [box.get(key, 0) for box in target] for key in target[0]}  # from a mapping for each box
    return Item(picture, _read_boxes(target, picture) if isinstance(target, Mapping) else _read_values(target))


def find_target_key(row: Mapping[str, Any]) -> str:
    others = [key for key in row if str(key).lower() not in _PICTURE_KEYS]
    if not any(str(key).lower() in _TARGET_KEYS for key in others):
        others = [key for key in others if str(key).lower() in _MASK_KEYS] or others
    return others[0] if len(others) == 1 else _pick_key(row, _TARGET_KEYS, "target")


def _pick_key(row: Mapping[str, Any], usual: Sequence[str], role: str) -> str:
    keys = [key for key in row if str(key).lower() in usual]
    if role == "picture":
        keys.sort(key=lambda key: usual.index(key.lower()))
        del keys[1:]  # a row often has its picture's path too
    if len(keys) != 1:
        raise ZooError(
            f"of its keys {abridge(row, 10)}, we cannot tell which is the {role}. Name that one {usual[0]!r}, and "
            "leave out any like it. A Hugging Face data set has rename_column and select_columns."
        )
    return keys[0]


def _read_picture(picture: Any) -> _Picture:
    if isinstance(picture, Mapping) and picture.keys() == {"bytes", "path"}:  # Hugging Face's, not decoded
        picture = picture["bytes"] or picture["path"]
    if isinstance(picture, str | os.PathLike):
        return os.fspath(picture)
    if isinstance(picture, Image.Image) or not hasattr(picture, "__array__"):
        return read_image(picture)
    pixels = np.asarray(picture)
    is_channels_first = pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[2]
    if pixels.ndim in (2, 3) and pixels.size and not is_channels_first and _holds_bytes(pixels):
        return pixels.astype(np.uint8, copy=False)
    raise ZooError(
        f"its picture is {pixels.dtype} {pixels.shape}, and we need (height, width, channels) of whole numbers from 0 "
        "to 255. Give it unbatched and without ToTensor or Normalize, since the model's preprocessing is applied."
    )


def _holds_bytes(pixels: Array) -> bool:
    """paddle.vision's data sets give their bytes as floats."""
    if pixels.dtype == np.uint8:
        return True
    if pixels.dtype.kind not in "iuf" or not 0 <= pixels.min() <= pixels.max() <= 255:
        return False
    return pixels.max() != 1 and not (pixels % 1).any()  # a picture of 0 and 1 alone is most likely scaled


def _read_mask(target: Any, picture: _Picture) -> StoredMask | None:
    """None for a target of another kind."""
    if isinstance(target, Mapping) and target.keys() == {"bytes", "path"}:
        target = take_bytes(target["bytes"]) if is_encoded(target["bytes"]) else target["path"]
    is_file = isinstance(target, str | os.PathLike) and is_image_name(os.path.basename(target))
    if is_file or isinstance(target, Image.Image | Encoded):
        mask = read_mask(os.fspath(target) if is_file else target)
    elif len(getattr(target, "shape", ())) in (2, 3):
        pixels = np.asarray(target)
        is_small = min(sorted(pixels.shape)[-2:]) <= _WIDEST_BOX_ROW
        if pixels.dtype.kind not in "biuf" or (is_small and not _has_size(pixels, picture)):
            return None
        mask = StoredMask(to_values(_drop_channels(pixels), "its mask"))
    else:
        return None
    if mask.size != (size := _upright_size(picture)):
        raise ZooError(
            f"its mask is {mask.size[0]}x{mask.size[1]}, and its picture {size[0]}x{size[1]}. Give both one size; "
            "resize a mask only by nearest neighbour."
        )
    return mask


def _has_size(pixels: Array, picture: _Picture) -> bool:
    """A row or a column of numbers is no mask."""
    return np.squeeze(pixels).ndim > 1 and _upright_size(picture)[::-1] in (pixels.shape[:2], pixels.shape[-2:])


def _drop_channels(pixels: Array) -> Array:
    """Those of a colour stay. A channel for each class becomes the class's index."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[0] < min(pixels.shape[1:]):
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    if pixels.max() == 1 and ((pixels == 1).sum(axis=2) == 1).all():
        return np.asarray(pixels.argmax(axis=2))
    if pixels.shape[2] not in (3, 4) or not 0 <= pixels.min() <= pixels.max() <= 255:
        raise ZooError(f"its mask has {pixels.shape[2]} channels. Give (height, width), with each pixel's class id.")
    return pixels


def _read_values(target: object) -> Array:
    values = _to_array(sorted(target) if isinstance(target, set | frozenset) else target)
    if values is None or np.squeeze(values).ndim > 1:
        raise ZooError(
            f"its target is {target!r:.60}. Give a class's name or index, a list of those, numbers, a mask of the "
            "picture's size, or a mapping with `boxes` and `labels`."
        )
    return values.reshape(-1)


def _to_array(value: object) -> Array | None:
    """A copy, of finite numbers or of text."""
    try:
        array = np.asarray(value).copy()
    except ValueError:  # rows of several lengths
        return None
    if array.dtype.kind == "O" and all(isinstance(each, str) for each in array.flat):  # as from pandas
        return array.astype(str)
    if array.dtype.kind == "b":
        return array.astype(np.int64)
    is_sound = array.dtype.kind == "U" or (array.dtype.kind in "iuf" and np.isfinite(array).all())
    return array if is_sound else None


def has_boxes(target: Mapping[str, Any]) -> bool:
    return any(key in target for key in (*_CORNER_KEYS, _COCO_KEY))


def _read_boxes(target: Mapping[str, Any], picture: _Picture) -> Boxes:
    box_key = next((key for key in (*_CORNER_KEYS, _COCO_KEY) if key in target), None)
    label_key = next((key for key in BOX_LABEL_KEYS if key in target), None)
    if box_key is None or label_key is None:
        raise ZooError(f"its target has the keys {abridge(target)}. For boxes, give `boxes` and `labels`.")
    labels = _read_values(target[label_key])
    numbers = _to_array(target[box_key])
    if (
        numbers is None
        or numbers.dtype.kind == "U"
        or numbers.size != 4 * len(labels)
        or (numbers.size and numbers.shape[-1] != 4)
    ):
        raise ZooError(
            f"its `{box_key}` are not four numbers for each of its {len(labels)} `{label_key}`. Correct them."
        )
    corners = numbers.reshape(-1, 4).astype(np.float64)
    form = f"`{box_key}` are read as corners (x1, y1, x2, y2). For (x, y, width, height), name them `{_COCO_KEY}`"
    if box_key == _COCO_KEY:
        corners[:, 2:] += corners[:, :2]
        form = f"`{box_key}` is read as (x, y, width, height). For corners, name it `boxes`"
    kinds = np.full(len(labels), PLAIN)
    for key, kind in _KIND_KEYS.items():
        flags = _read_values(target.get(key, np.zeros(len(labels))))
        if len(flags) != len(labels):
            raise ZooError(f"its `{key}` has {len(flags)} values for {len(labels)} boxes. Give one for each.")
        kinds[flags != 0] = kind
    return Boxes(corners, labels, kinds, _upright_size(picture), form)


def _upright_size(picture: _Picture) -> tuple[int, int]:
    if isinstance(picture, np.ndarray):
        return picture.shape[1], picture.shape[0]
    if isinstance(picture, Image.Image):
        return picture.size
    return upright_size(picture)
