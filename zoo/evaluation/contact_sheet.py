"""A sheet of a data set's pictures, with their labels as we read them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, zip_longest

from PIL import Image, ImageDraw, ImageFont, ImageOps

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Label
from zoo.data.images import UnreadableImage
from zoo.data.prefetch import spread
from zoo.data.preprocessing import load
from zoo.files.paths import PathLike, as_path, atomic
from zoo.tasks.drawing import Caption, draw_boxes, printable_label
from zoo.tasks.segmentation.overlay import draw_legend, overlay_mask

_EXTENSIONS = (".png", ".jpg", ".jpeg", ".webp")
_COLUMNS = 6
_ROWS = 6  # of all the splits together
_SIDE = 256  # of a tile, in pixels
_GAP = 6
_LINE = 20  # the height of a line of text
_TEXT_SIZE = 14


def check_name(path: PathLike) -> None:
    if as_path(path, "draw").suffix.lower() not in _EXTENSIONS:
        raise ZooError(f"the contact sheet {path} must be a picture file. End its name in .png or .jpg.")


def write(path: PathLike, splits: Mapping[str, Dataset], kind: DataKind) -> None:
    """Each split gets a heading and some rows, in which its classes take turns."""
    picks = {name: _pick(dataset, kind, _ROWS // len(splits) * _COLUMNS) for name, dataset in splits.items()}
    row_height = _SIDE + _LINE + _GAP
    heights = {name: _LINE + _GAP + math.ceil(len(each) / _COLUMNS) * row_height for name, each in picks.items()}
    sheet = Image.new("RGB", (_GAP + _COLUMNS * (_SIDE + _GAP), _GAP + sum(heights.values())), "white")
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_TEXT_SIZE)
    top = _GAP
    for name, dataset in splits.items():
        pen.text((_GAP, top), f"{name}: {len(picks[name])} of {len(dataset)} images", "black", font)
        for number, index in enumerate(picks[name]):
            row, column = divmod(number, _COLUMNS)
            corner = _GAP + column * (_SIDE + _GAP), top + _LINE + row * row_height
            sheet.paste(_draw_tile(dataset, index, kind), corner)
        top += heights[name]
    with atomic(path) as partial:
        sheet.save(partial)


def _pick(dataset: Dataset, kind: DataKind, most: int) -> list[int]:
    by_class = defaultdict(list)
    for index, target in enumerate(dataset.brief_targets()):
        for class_index in {label.class_index for label in kind.labels(target, dataset.classes)} or {None}:
            by_class[class_index].append(index)
    turns = chain.from_iterable(zip_longest(*(spread(indices, most) for indices in by_class.values())))
    return [index for index in dict.fromkeys(turns) if index is not None][:most]


def _draw_tile(dataset: Dataset, index: int, kind: DataKind) -> Image.Image:
    tile = Image.new("RGB", (_SIDE, _SIDE + _LINE), "whitesmoke")
    try:
        example = dataset[index]
        picture = load(example.picture, 3)[0]
    except UnreadableImage:
        text = "cannot be read"
    else:
        labels = kind.labels(example.target, dataset.classes)
        picture = ImageOps.contain(picture, (_SIDE, _SIDE))
        if kind.has_masks:
            names = {label.class_index or 0: label.text for label in labels}
            picture = overlay_mask(picture, example.target, names)
            draw_legend(picture, names)
        draw_boxes(picture, [_caption(label, picture) for label in labels if label.box])
        tile.paste(picture, ((_SIDE - picture.width) // 2, (_SIDE - picture.height) // 2))
        text = f"{len(labels)} boxes" if kind.has_boxes else ", ".join(label.text for label in labels)
    ImageDraw.Draw(tile).text((2, _SIDE), printable_label(text), "black", ImageFont.load_default(_TEXT_SIZE))
    return tile


def _caption(label: Label, picture: Image.Image) -> Caption:
    corners = [share * side for share, side in zip(label.box or (), (*picture.size, *picture.size), strict=True)]
    return Caption(tuple(corners), label.class_index or 0, printable_label(label.text))
