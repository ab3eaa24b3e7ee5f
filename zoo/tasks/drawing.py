"""Pictures with their boxes or labels drawn."""

import colorsys
from collections.abc import Sequence

from attrs import frozen
from PIL import Image, ImageDraw, ImageFont

from zoo.data.images import Picture
from zoo.data.preprocessing import load
from zoo.tasks.results import Prediction

Corners = tuple[float, ...]  # x1, y1, x2, y2

_GOLDEN = 0.618034  # steps of this keep any few hues far apart
_PIXELS_A_LINE_WIDTH = 400
_MOST_LETTERS = 40
_LINES_A_SIDE = 30


@frozen
class Caption:
    box: Corners
    class_index: int
    text: str


@frozen
class _Mark:
    box: Corners
    colour: tuple[int, ...]
    caption: str
    caption_box: Corners


def draw_detections(picture: Picture, predictions: Sequence[Prediction]) -> Image.Image:
    """A copy of the picture, with each box's label and score. The best lie on top."""
    image = load(picture, 3)[0].copy()
    captions = [
        Caption(prediction.box, prediction.index, f"{printable_label(prediction.label)} {prediction.score:.2f}")
        for prediction in predictions
        if prediction.box is not None
    ]
    draw_boxes(image, captions)
    return image


def draw_labels(picture: Picture, predictions: Sequence[Prediction]) -> Image.Image:
    """A copy of the picture, with answers for the whole of it listed down from its top left corner."""
    image = load(picture, 3)[0].copy()
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(max(10, max(image.size) // _LINES_A_SIDE))
    top = 0.0
    for prediction in predictions:
        text = f" {printable_label(prediction.label)} {prediction.score:.2f} "
        _, _, width, height = pen.textbbox((0, 0), text, font)
        bottom = top + max(height, pen.textbbox((0, 0), "g", font)[3]) + 2
        pen.rectangle((0, top, width, bottom), colour_of(prediction.index))
        pen.text((0, top), text, "black", font)
        top = bottom
    return image


def printable_label(label: str) -> str:
    return "".join(filter(str.isprintable, label))[:_MOST_LETTERS]


def draw_boxes(image: Image.Image, captions: Sequence[Caption]) -> None:
    """Onto the image itself. The first lie on top."""
    pen = ImageDraw.Draw(image)
    line_width = max(1, round(max(image.size) / _PIXELS_A_LINE_WIDTH))
    font = ImageFont.load_default(6 + 4 * line_width)
    marks: list[_Mark] = []
    for caption in captions:
        text = f" {caption.text} "
        _, _, width, height = pen.textbbox((0, 0), text, font)
        taken = [mark.caption_box for mark in marks]
        caption_box = place_caption(caption.box, width, height + line_width, image.size, taken)
        marks.append(_Mark(caption.box, colour_of(caption.class_index), text, caption_box))
    for mark in reversed(marks):
        pen.rectangle(mark.box, outline=mark.colour, width=line_width)
    for mark in reversed(marks):
        pen.rectangle(mark.caption_box, mark.colour)
        pen.text((mark.caption_box[0], mark.caption_box[1]), mark.caption, "black", font)


def colour_of(index: int, saturation: float = 0.7, brightness: float = 1.0) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(index * _GOLDEN % 1, saturation, brightness))


def place_caption(
    box: Corners, width: float, height: float, room: tuple[int, int], taken: Sequence[Corners]
) -> Corners:
    """Along the box's top or bottom, inside the picture, where it meets the fewest other captions."""
    box_left, box_top, _, box_bottom = box
    left = max(0, min(box_left, room[0] - width))
    tops = [max(0, min(top, room[1] - height)) for top in (box_top - height, box_top, box_bottom, box_bottom - height)]
    places = [(left, top, left + width, top + height) for top in tops]
    return min(places, key=lambda place: len([other for other in taken if meet(place, other)]))


def meet(a: Corners, b: Corners) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
