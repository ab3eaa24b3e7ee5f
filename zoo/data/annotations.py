"""One picture's boxes, as its annotation file gives them."""

from collections.abc import Iterable, Sequence

from attrs import field, frozen

from zoo.base.errors import ZooError

PLAIN, DIFFICULT, CROWD = 0, 1, 2  # the kinds of box
LARGEST_FRACTION = 1.5  # of the picture, for a shape that overhangs it
LEAST_POLYGON_VALUES = 6  # x and y of three points

Corners = tuple[float, float, float, float]  # x1, y1, x2, y2
Size = tuple[float, float]  # width, height


@frozen
class Box:
    corners: Corners
    label: str
    kind: int = PLAIN


@frozen
class Annotation:
    """`size` is that of the picture as the file states it. `in_fractions` is the unit that the format prescribes."""

    source: str  # for messages
    image: str
    boxes: list[Box] = field(factory=list)
    size: Size | None = None
    in_fractions: bool = False


def read_label(value: object, where: str) -> str:
    label = "" if value is None else str(value).strip()
    if not label:
        raise ZooError(f"{where} has a shape without a label. Give it one, or remove it.")
    return label


def stated_size(width: float | str | None, height: float | str | None) -> Size | None:
    """Tools that do not know the size write nothing, 0 or 1."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 1 else None


def around_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_points(points: Iterable[Sequence[float]]) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
