"""An image processor's preprocessor_config.json, as an input size and a Preprocessing.

transformers' processors that run on Pillow are the ones that we equal.
"""

import logging
import re
from typing import Any

import numpy as np
from attrs import field, fields_dict, frozen

from zoo.base.schema import structure, within
from zoo.graph.builder import pair
from zoo.graph.ops import Pair
from zoo.graph.spec import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, crop_fraction_for
from zoo.importers.transformers.architectures import Inexact

log = logging.getLogger(__name__)

NAME = "preprocessor_config.json"

Size = int | tuple[int, int] | dict[str, int | None]
Steps = dict[str, Any]  # fields of a Preprocessing

_STRETCH: Steps = {"resize": "stretch", "crop_fraction": 1.0}
_INTERPOLATIONS = {0: "nearest", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_CLASS_SUFFIX = re.compile(r"(ImageProcessor(Fast|Pil)?|FeatureExtractor)$")
_CONVNEXT_STRETCHES_FROM = 384
# Where each processor's defaults are not those of `Processor`.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ViT": {},
    "DeiT": {"size": 256, "resample": 3, "do_center_crop": True},
    "ConvNext": {"size": 384, "resample": 3, "crop_size": None},
    "MobileNetV2": {"size": 256, "do_center_crop": True},
    "EfficientNet": {"size": 346, "resample": 3, "crop_size": 289, "include_top": True},
    "Bit": {
        "resample": 3,
        "do_center_crop": True,
        "image_mean": (0.48145466, 0.4578275, 0.40821073),
        "image_std": (0.26862954, 0.26130258, 0.27577711),
    },
}
_DETR = "Detr"  # which serves no other model
_DETR_DEFAULTS = {"size": 800, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_SIZED_BY_SHORTEST_EDGE = ("ConvNext", "MobileNetV2", "Bit")  # where `size` is one number
_ONLY_FOR_EFFICIENTNET = ("include_top", "rescale_offset")


@frozen
class Processor:
    kind: str
    do_resize: bool = True
    size: Size = 224
    resample: int = 2
    crop_pct: float = field(default=0.875, validator=within(0.1))  # ConvNext's alone
    do_center_crop: bool = False
    crop_size: Size | None = 224
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    rescale_offset: bool = False  # whether 1 is taken off after the rescaling
    do_normalize: bool = True
    image_mean: float | tuple[float, ...] = 0.5
    image_std: float | tuple[float, ...] = 0.5
    include_top: bool = False  # whether the pixels are divided by image_std once more
    do_pad: bool = False

    def translate(self) -> tuple[Pair, Steps]:
        """The input's size, and how a picture gets there. Raises Inexact."""
        if self.resample not in _INTERPOLATIONS:
            raise Inexact(f"its processor's resample is {self.resample}, and we have {_INTERPOLATIONS}.")
        size, geometry = self._geometry()
        mean, std = self._normalization()
        scale = self.rescale_factor if self.do_rescale else 1.0
        return size, geometry | {
            "interpolation": _INTERPOLATIONS[self.resample],
            "scale": scale,
            "mean": mean,
            "std": std,
        }

    def _geometry(self) -> tuple[Pair, Steps]:
        if self.do_pad or not self.do_resize:
            raise Inexact("its processor pads pictures or does not resize them, and ours resizes all to one size.")
        resized = _read_size(self.size, self.kind in _SIZED_BY_SHORTEST_EDGE)
        crop = pair(_read_size(self.crop_size)) if self.do_center_crop and self.crop_size else None
        if self.kind == "ConvNext" and isinstance(resized, int) and crop in (None, pair(resized)):
            if resized >= _CONVNEXT_STRETCHES_FROM:
                return pair(resized), _STRETCH
            resized, crop = int(resized / self.crop_pct), pair(resized)
        elif self.kind == "ConvNext":
            raise Inexact("its ConvNext processor has no shortest_edge, or a second crop, which ours has not.")
        if isinstance(resized, tuple):
            if crop not in (None, resized):
                raise Inexact(f"its processor stretches to {resized} and then crops to {crop}. Ours does only one.")
            return resized, _STRETCH
        if crop is None or crop[0] != crop[1] or crop[0] > resized:
            raise Inexact(f"its processor resizes the shorter side to {resized}, and crops no square within that.")
        return crop, {"resize": "crop", "crop_fraction": crop_fraction_for(crop[0], resized), "crop_rounding": "down"}

    def _normalization(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        mean = np.atleast_1d(self.image_mean if self.do_normalize else 0.0)
        std = np.atleast_1d(self.image_std if self.do_normalize else 1.0)
        if self.do_rescale and self.rescale_offset:
            mean = mean + 1
        if self.include_top:
            std = std * self.image_std
        return tuple(mean.tolist()), tuple(std.tolist())


@frozen
class DetrProcessor(Processor):
    """It pads a batch, and the model masks that out. We run each picture at its own size, as a batch of one would."""

    max_size: int = 1333  # where `size` is one number
    pad_size: dict[str, int | None] | None = None

    def _geometry(self) -> tuple[Pair, Steps]:
        if not self.do_resize:
            raise Inexact("its processor does not resize pictures, and ours does.")
        if self.pad_size:
            log.warning("its processor pads each picture to a pad_size, and we do not. So the boxes differ a little.")
        match self.size:
            case int(shorter):
                longer = self.max_size
            case {"shortest_edge": int(shorter), "longest_edge": int(longer)}:
                pass
            case {"max_height": int(shorter), "max_width": int(longer)} if shorter == longer:
                pass
            case {"height": int(), "width": int()}:
                return pair(_read_size(self.size)), _STRETCH
            case _:
                raise Inexact(
                    f"its processor has the size {self.size!r:.100}. We take a shortest_edge with a longest_edge, a "
                    "height and width, or a max_height that equals its max_width."
                )
        size = pair(_read_size(min(shorter, longer)))
        return size, {"resize": "keep_aspect", "crop_fraction": 1.0, "longest_side": longer / size[0]}


def _read_size(size: Size, number_is_shortest_edge: bool = False) -> int | Pair:
    """A shortest edge, or a height and a width."""
    if isinstance(size, dict):
        given = {key: value for key, value in size.items() if value is not None}
        if given.keys() == {"shortest_edge"}:
            size, number_is_shortest_edge = given["shortest_edge"], True
        elif given.keys() == {"height", "width"}:
            size = given["height"], given["width"]
        else:
            raise Inexact(f"its processor has the size {given!r:.100}. We take a shortest_edge, or a height and width.")
    if min(pair(size)) < 1:
        raise Inexact(f"its processor has the size {size}, which holds no pixel.")
    return size if number_is_shortest_edge else pair(size)


def read(data: object, usual_kind: str, where: str) -> tuple[Pair, Preprocessing]:
    """The input's size and its preprocessing, from the file's JSON. Raises Inexact for steps that we lack."""
    given = {key: value for key, value in structure(data, dict[str, Any], where).items() if value is not None}
    name = str(given.get("image_processor_type") or given.get("feature_extractor_type") or usual_kind)
    kind = _CLASS_SUFFIX.sub("", name)
    cls, defaults = (DetrProcessor, {_DETR: _DETR_DEFAULTS}) if usual_kind == _DETR else (Processor, _DEFAULTS)
    if kind not in defaults:
        raise Inexact(f"its processor is {name!r:.80}, and for this model we know those of {', '.join(defaults)}.")
    keys = [key for key in fields_dict(cls) if kind == "EfficientNet" or key not in _ONLY_FOR_EFFICIENTNET]
    known = {key: given[key] for key in keys if key in given}
    processor = structure(defaults[kind] | known | {"kind": kind}, cls, where)
    size, steps = processor.translate()
    return size, structure(steps, Preprocessing, where)
