"""Pictures with a mask laid over them."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo.base.arrays import Array
from zoo.data.labels import simplify_name
from zoo.data.masks import IGNORED
from zoo.tasks.drawing import colour_of, printable_label
from zoo.tasks.results import Prediction

_OPACITY = 140  # of 255
_SHADES = ((0.5, 1.0), (1.0, 1.0), (1.0, 0.65))  # saturation and brightness
_BACKGROUNDS = ("background", "bg", "0")
_LINES_A_SIDE = 40
_SMALLEST_TEXT = 10


@cache
def class_colours() -> Array:
    """uint8 (256, 3). Classes whose hues are near get unlike shades."""
    return np.array([colour_of(index, *_SHADES[index % len(_SHADES)]) for index in range(IGNORED + 1)], np.uint8)


def draw_mask(image: Image.Image, mask: Array, predictions: Sequence[Prediction]) -> Image.Image:
    """A copy of an RGB picture, with a segmenter's answer and its legend."""
    names = {prediction.index: prediction.label for prediction in predictions}
    drawing = overlay_mask(image, mask, names)
    draw_legend(drawing, names)
    return drawing


def overlay_mask(image: Image.Image, mask: Array, names: Mapping[int, str]) -> Image.Image:
    """A copy of an RGB picture, tinted by class. A mask of another size is stretched over it.

    `names` are by class. Those classes are tinted, all but a background.
    """
    opacities = np.zeros(IGNORED + 1, np.uint8)
    opacities[[index for index, name in names.items() if not is_background(name)]] = _OPACITY
    ids = Image.fromarray(mask).resize(image.size, Image.Resampling.NEAREST)
    opacity = ids.point(opacities.tolist())
    ids.putpalette(class_colours().tobytes())
    return Image.composite(ids.convert("RGB"), image, opacity)


def is_background(name: str) -> bool:
    return simplify_name(name) in _BACKGROUNDS


def draw_legend(image: Image.Image, names: Mapping[int, str]) -> None:
    """Onto the picture itself, in lines along its bottom edge. What would cover more than half of it is left out."""
    pen = ImageDraw.Draw(image)
    text_size = max(_SMALLEST_TEXT, max(image.size) // _LINES_A_SIDE)
    font = ImageFont.load_default(text_size)
    line_height = round(1.4 * text_size)
    left, top = 0.0, image.height - line_height
    for index, name in names.items():
        text = f" {printable_label(name)}  "
        width = line_height + pen.textlength(text, font)
        if left and left + width > image.width:
            left, top = 0, top - line_height
        if top < image.height / 2:
            return
        colour = None if is_background(name) else tuple(class_colours()[index].tolist())
        pen.rectangle((left, top, left + width, top + line_height), "white")
        pen.rectangle((left + 2, top + 2, left + line_height - 2, top + line_height - 3), colour, "black")
        pen.text((left + line_height, top + line_height / 2), text, "black", font, anchor="lm")
        left += width
