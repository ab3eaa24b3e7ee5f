"""The lines of YOLO's label files. After the class come a box, a polygon, or a box and more columns."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data.annotations import LEAST_POLYGON_VALUES, Corners, around_centre, around_points
from zoo.data.prefetch import spread
from zoo.files.text import read_text

_BOX_VALUES = 4
_SAMPLED_LINES = 200
_MOST_LANDMARKS = 140  # a whole body has 133
_NEARLY_ALL = 0.9
_OVERHANG = 0.05
_WORDS = {"box": "a box and other columns", "polygon": "polygons"}

Point = tuple[float, float]


class Line(NamedTuple):
    where: str  # for messages
    class_number: float
    values: list[float]
    ends_in_integer: bool  # as written, without a decimal point


def read_lines(file: str) -> list[Line]:
    lines = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        content, _, _ = line.partition("#")
        if cells := content.split():
            where = f"{file}, line {number}"
            try:
                class_number, *values = (float(cell.replace(",", ".")) for cell in cells)
            except ValueError:
                values = []
            if len(values) < _BOX_VALUES:
                raise ZooError(f"{where} is not `class x y width height`. Correct or remove it.")
            lines.append(Line(where, class_number, values, cells[-1].lstrip("-").isdecimal()))
    return lines


def to_corners(line: Line, long_lines: str, in_pixels: bool) -> Corners:
    """`long_lines` says how a line with more than a box is read."""
    is_polygon = long_lines == "polygon" and len(line.values) >= LEAST_POLYGON_VALUES
    used = [value for point in _points(line.values) for value in point] if is_polygon else line.values[:_BOX_VALUES]
    too_large_for_fractions = [value for value in used if value > 2]
    if len(too_large_for_fractions) > 1 and not in_pixels:
        raise ZooError(
            f"{line.where} is in pixels. If its numbers are a centre and a size, give --boxes pixels. Or else write "
            "those, as fractions of the picture's width and height."
        )
    return around_points(_points(used)) if is_polygon else around_centre(*used)


def decide_long_lines(origin: object, lines: list[Line]) -> str:
    """Whether they are polygons, or boxes with a confidence, a track's id or landmarks after them."""
    long_lines = [line for line in lines if len(line.values) >= LEAST_POLYGON_VALUES]
    if not long_lines:
        if any(len(line.values) > _BOX_VALUES for line in lines):
            note(f"{origin}: the sixth column of the label files, such as a confidence, is left out.")
        return "box"
    sample = spread(long_lines, _SAMPLED_LINES)
    lengths = {len(line.values) for line in long_lines}
    fits_box = len(lengths) == 1 and _holds_for_most(map(_starts_with_a_box, sample))
    fits_polygon = _holds_for_most(all(map(_is_inside, line.values)) for line in sample)
    has_a_score = any(length % 2 for length in lengths)
    if fits_polygon and not fits_box and not has_a_score:
        return "polygon"
    is_box = (fits_box and _has_columns_of_a_box(sample)) if fits_polygon else len(lengths) == 1
    answer, other = ("box", "polygon") if is_box else ("polygon", "box")
    note(
        f"{origin}: lines such as {sample[0].where} have more than a box, and are read as {_WORDS[answer]}. If they "
        f"are {_WORDS[other]}, give --boxes {other}."
    )
    return answer


def _has_columns_of_a_box(lines: list[Line]) -> bool:
    """For lines of one length that fit both ways."""
    length = len(lines[0].values)
    has_track_ids = length == LEAST_POLYGON_VALUES and all(line.ends_in_integer for line in lines)
    if has_track_ids or length % 2:
        return True
    # A polygon's outline does not cross itself. One through a box's numbers and its landmarks mostly does.
    return length <= 2 * _MOST_LANDMARKS and _holds_for_most(map(_has_landmarks, lines[:20]), share=0.5)


def _holds_for_most(verdicts: Iterable[bool], share: float = _NEARLY_ALL) -> bool:
    results = list(verdicts)
    return results.count(True) >= share * len(results)


def _is_inside(value: float) -> bool:
    return -_OVERHANG <= value <= 1 + _OVERHANG


def _points(values: list[float]) -> list[Point]:
    """A last, odd value is a confidence."""
    return list(zip(values[::2], values[1::2], strict=False))


def _starts_with_a_box(line: Line) -> bool:
    _, _, width, height = line.values[:_BOX_VALUES]
    return width > 0 and height > 0 and all(map(_is_inside, around_centre(*line.values[:_BOX_VALUES])))


def _has_landmarks(line: Line) -> bool:
    x1, y1, x2, y2 = around_centre(*line.values[:_BOX_VALUES])
    landmarks = [point for point in _points(line.values[_BOX_VALUES:]) if point != (0, 0)]  # which marks a hidden one
    lie_in_box = all(
        x1 - _OVERHANG <= x <= x2 + _OVERHANG and y1 - _OVERHANG <= y <= y2 + _OVERHANG for x, y in landmarks
    )
    return lie_in_box and _crosses_itself(_points(line.values))


def _crosses_itself(points: list[Point]) -> bool:
    def side(start: Point, end: Point, point: Point) -> float:
        (x1, y1), (x2, y2), (x, y) = start, end, point
        return (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)

    edges = zip(points, [*points[1:], points[0]], strict=True)
    return any(
        side(a, b, c) * side(a, b, d) < 0 and side(c, d, a) * side(c, d, b) < 0
        for (a, b), (c, d) in combinations(edges, 2)
    )
