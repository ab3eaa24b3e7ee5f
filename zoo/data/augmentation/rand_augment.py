"""RandAugment (Cubuk et al., 2019, https://arxiv.org/abs/1909.13719): the paper's 14 ops, in torchvision's ranges."""

import math
from collections.abc import Callable
from functools import partial

from PIL import Image, ImageOps
from PIL.ImageEnhance import Brightness, Color, Contrast, Sharpness

from zoo.base.arrays import Array
from zoo.data.augmentation import warps

MOST_MAGNITUDE = 30
DRAWS_AN_OP = 2  # which op, and which way

Op = Callable[[Image.Image], Image.Image]  # one that moves pixels is a Warp


def draw_ops(draws: Array, magnitude: int, picture_size: tuple[int, int]) -> list[Op]:
    chosen = []
    for op_draw, sign_draw in draws.reshape(-1, DRAWS_AN_OP).tolist():
        ops = list(list_ops(magnitude, 1 if sign_draw < 0.5 else -1, picture_size).values())
        chosen.append(ops[int(op_draw * len(ops))])
    return chosen


def list_ops(magnitude: int, sign: int, picture_size: tuple[int, int]) -> dict[str, Op]:
    """Stored runs pin their order."""
    width, height = picture_size
    strength = magnitude / MOST_MAGNITUDE
    signed = sign * strength
    offset = 150 / 331 * signed  # as a share of the side
    factor = 1 + 0.9 * signed
    return {
        "Identity": lambda image: image,
        "ShearX": warps.shear(x=0.3 * signed),
        "ShearY": warps.shear(y=0.3 * signed),
        "TranslateX": warps.translate(x=int(offset * width)),
        "TranslateY": warps.translate(y=int(offset * height)),
        "Rotate": warps.rotate(30 * signed, picture_size),
        "Brightness": lambda image: Brightness(image).enhance(factor),
        "Color": lambda image: Color(image).enhance(factor),
        "Contrast": lambda image: Contrast(image).enhance(factor),
        "Sharpness": lambda image: Sharpness(image).enhance(factor),
        "Posterize": partial(ImageOps.posterize, bits=8 - round(4 * strength)),
        "Solarize": partial(ImageOps.solarize, threshold=math.ceil(255 - 255 * magnitude / MOST_MAGNITUDE)),
        "AutoContrast": ImageOps.autocontrast,
        "Equalize": ImageOps.equalize,
    }
