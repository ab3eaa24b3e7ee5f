"""Pictures with their boxes drawn."""

import colorsys
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from zoo.base.errors import ZooError
from zoo.data.images import Picture
from zoo.data.preprocessing import load
from zoo.files.paths import PathLike, as_path, atomic
from zoo.tasks.protocol import Prediction

Box = tuple[float, ...]

_GOLDEN = 0.618034  # steps of this keep any few hues far apart


def draw(picture: Picture, predictions: Sequence[Prediction]) -> Image.Image:
    """An upright RGB copy of the picture, with each box, its label and its score. The best lie on top."""
    image = load(picture, 3)[0].copy()
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 400))
    font, tags = ImageFont.load_default(6 + 4 * unit), list[tuple[Box, Box, str, tuple[int, ...]]]()
    for each in predictions:
        if each.box is not None:
            colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(each.index * _GOLDEN % 1, 0.7, 1))
            text = f" {''.join(filter(str.isprintable, each.label))[:40]} {each.score:.2f} "
            _, _, width, height = pen.textbbox((0, 0), text, font)
            place = _free_place(each.box, (width, height + unit), image.size, [tag[0] for tag in tags])
            tags.append((place, each.box, text, colour))
    for _, box, _, colour in reversed(tags):
        pen.rectangle(box, outline=colour, width=unit)
    for place, _, text, colour in reversed(tags):
        pen.rectangle(place, colour)
        pen.text((place[0], place[1]), text, "black", font)
    return image


def _free_place(box: Box, size: tuple[float, float], room: tuple[int, int], taken: list[Box]) -> Box:
    """For a label: along the box's top or bottom, where it meets the fewest others."""
    (width, height), places = size, []
    left = max(0, min(box[0], room[0] - width))
    for wanted in (box[1] - height, box[1], box[3], box[3] - height):
        top = max(0, min(wanted, room[1] - height))
        places.append((left, top, left + width, top + height))
    return min(places, key=lambda a: sum(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in taken))


class Album:
    """A folder of drawn pictures, named after their originals. It never replaces an original."""

    def __init__(self, folder: PathLike, originals: Iterable[PathLike]) -> None:
        self._folder, self._used = as_path(folder, "--draw"), set[str]()
        real = Path(os.path.realpath(self._folder))
        for original in originals:
            place = Path(os.path.realpath(as_path(original)))
            homes = [place] if place.is_dir() else [place.parent, Path(os.path.realpath(as_path(original).parent))]
            if real in homes or real.is_relative_to(place):
                raise ZooError(f"{folder} is among the pictures of {original}. Draw into a folder of its own.")

    def add(self, original: PathLike, predictions: Sequence[Prediction]) -> Path:
        path = Path(original)
        suffix = path.suffix if path.suffix.lower() in (".jpg", ".jpeg") else ".png"
        name, number = path.stem + suffix, 1
        while name.casefold() in self._used:
            name = f"{path.stem}-{(number := number + 1)}{suffix}"
        self._used.add(name.casefold())
        with atomic(self._folder / name) as partial:
            draw(original, predictions).save(partial, quality=92)
        return self._folder / name
