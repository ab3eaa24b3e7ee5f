"""What the numbers of a box refer to: pixels or fractions, of the upright picture or of the one that is stored.

One tool wrote a split, so each question is decided for all its pictures together.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from zoo.base.arrays import Array
from zoo.base.notes import note
from zoo.data.annotations import LARGEST_FRACTION, Annotation, Size
from zoo.data.findings import read_stored_sizes
from zoo.data.images import UPRIGHT, Header
from zoo.data.options import ReadOptions
from zoo.data.prefetch import spread

SLACK = 0.005  # an overhang below this share of the picture is rounding, and not worth a note
_SAMPLED_PICTURES = 100
# For each EXIF orientation: whether x and y swap, and whether each is then mirrored.
_TURNS = {
    1: (False, False, False), 2: (False, True, False), 3: (False, True, True), 4: (False, False, True),
    5: (True, False, False), 6: (True, True, False), 7: (True, True, True), 8: (True, False, True),
}  # fmt: skip
_OTHER_FRAME = {"upright": "stored", "stored": "upright"}
_FRAME_WORDS = {"upright": "the upright picture", "stored": "the picture as it is stored, before the turn"}


class BoxFrame(NamedTuple):
    """What the numbers of one picture's boxes refer to, in their file."""

    size: Size | None  # as stated; (1, 1) for fractions
    orientation: int  # the turn from there to the upright picture

    def from_fractions(self, corners: Array, upright_size: Size) -> Array:
        """Corners [boxes, 4] as fractions of the upright picture, to the file's numbers."""
        swaps, mirrors_x, mirrors_y = _TURNS[self.orientation]
        size = upright_size[::-1] if swaps else upright_size
        if self.size and self.size not in (size, size[::-1]):
            size = self.size
        x1, y1, x2, y2 = corners.T
        if mirrors_x:
            x1, x2 = 1 - x2, 1 - x1
        if mirrors_y:
            y1, y2 = 1 - y2, 1 - y1
        unturned = np.column_stack([y1, x1, y2, x2] if swaps else [x1, y1, x2, y2])
        return np.asarray(unturned * np.tile(size, 2))


UPRIGHT_PIXELS = BoxFrame(None, UPRIGHT)


class Placed(NamedTuple):
    corners: Array  # [boxes, 4], as fractions of the upright picture
    faults: list[str]
    frame: BoxFrame


def place_boxes(origin: str, annotations: list[Annotation], options: ReadOptions) -> list[Placed]:
    corners = [np.array([box.corners for box in picture.boxes]).reshape(-1, 4) for picture in annotations]  # [boxes, 4]
    labelled = [index for index, annotation in enumerate(annotations) if annotation.boxes]
    if not labelled:
        return [Placed(picture_corners, [], UPRIGHT_PIXELS) for picture_corners in corners]
    with np.errstate(all="ignore"):
        unit = options.box_answer("unit") or _decide_unit(origin, annotations[labelled[0]], np.concatenate(corners))
        in_fractions = unit == "fractions"
        chosen_frame = options.box_answer("frame")
        states_sizes = any(annotation.size for annotation in annotations)
        if in_fractions and not states_sizes and chosen_frame != "stored":
            labelled = spread(labelled, _SAMPLED_PICTURES)  # no header changes a box, and a sample does for the notes
        headers = _read_headers(annotations, labelled)
        if chosen_frame:
            frames = dict.fromkeys(headers, chosen_frame)
        else:
            frames = _decide_frames(origin, annotations, [] if in_fractions else corners, headers)

        placed = []
        for index, annotation in enumerate(annotations):
            frame = frames.get(index, "upright")
            fractions, faults = corners[index], list[str]()
            if not in_fractions:
                fractions, faults = _divide(corners[index], annotation, headers.get(index), frame)
            orientation = UPRIGHT
            if frame == "stored":
                orientation = headers[index].orientation
                fractions = _turn_upright(fractions, orientation)
            placed.append(Placed(fractions, faults, BoxFrame((1, 1) if in_fractions else annotation.size, orientation)))
        _note_tiny_boxes(origin, placed, headers)
    return placed


def _decide_unit(origin: str, first: Annotation, corners: Array) -> str:
    if first.in_fractions:
        return "fractions"
    finite = corners[np.isfinite(corners)]
    if finite.max(initial=0) > LARGEST_FRACTION or not (finite % 1).any():
        return "pixels"
    note(f"{origin}: all boxes are under a pixel, so they are read as fractions. If not, give --boxes pixels.")
    return "fractions"


def _read_headers(annotations: list[Annotation], indices: list[int]) -> dict[int, Header]:
    headers = read_stored_sizes([annotations[index].image for index in indices])
    return {index: header for index, header in zip(indices, headers, strict=True) if header}


def _decide_frames(
    origin: str, annotations: list[Annotation], pixel_corners: list[Array], headers: dict[int, Header]
) -> dict[int, str]:
    """For the pictures that EXIF turns. The stated size suggests a frame, but boxes that do not fit it overrule."""
    groups = defaultdict(list)  # by the frame whose size is stated
    for index, header in headers.items():
        if header.orientation != UPRIGHT:
            groups[_frame_of_size(annotations[index].size, header)].append(index)

    frames: dict[int, str] = {}
    for stated, indices in groups.items():
        suggested = stated or "upright"
        misfits = dict.fromkeys(_OTHER_FRAME, 0)
        for index in indices if pixel_corners else ():
            if annotations[index].size in (None, *map(headers[index].size, misfits)):
                for frame in misfits:
                    misfits[frame] += int(_overhangs(pixel_corners[index], headers[index].size(frame)))
        other = _OTHER_FRAME[suggested]
        frame = other if misfits[other] < misfits[suggested] else suggested
        frames |= dict.fromkeys(indices, frame)
        # Converters often copy the stored size beside upright boxes, so only the upright size settles the matter.
        both_fit = misfits[other] == misfits[suggested] and stated != "upright"
        if both_fit or frame != suggested:
            cause = "fit both ways" if both_fit else "fit only one way"
            note(
                f"{origin}: EXIF turns images such as {annotations[indices[0]].image}, and their boxes {cause}. They "
                f"are read as drawn on {_FRAME_WORDS[frame]}. Check with `zoo data --draw`; if that is wrong, give "
                f"--boxes {_OTHER_FRAME[frame]}."
            )
    return frames


def _frame_of_size(size: Size | None, header: Header) -> str | None:
    frames = [frame for frame in _OTHER_FRAME if header.size(frame) == size]
    return frames[0] if len(frames) == 1 else None


def _overhangs(corners: Array, size: Size) -> bool:
    return bool((corners[:, 2:] > np.multiply(size, 1 + SLACK) + 1).any())


def _divide(corners: Array, annotation: Annotation, header: Header | None, frame: str) -> tuple[Array, list[str]]:
    """From pixels to fractions of the picture in this frame."""
    if not annotation.boxes:
        return corners, []
    if header is None:
        _, _, right, bottom = corners.max(axis=0)
        return corners / np.tile(annotation.size or np.maximum([right, bottom], 1), 2), []
    if annotation.size is None or annotation.size in (header.size("upright"), header.size("stored")):
        return corners / np.tile(header.size(frame), 2), []
    width, height = header.size(frame)
    fault = f"it is for a picture of another size than {width}x{height}, so its boxes are scaled"
    return corners / np.tile(annotation.size, 2), [fault]


def _turn_upright(corners: Array, orientation: int) -> Array:
    swaps, mirrors_x, mirrors_y = _TURNS[orientation]
    x1, y1, x2, y2 = corners[:, [1, 0, 3, 2]].T if swaps else corners.T
    if mirrors_x:
        x1, x2 = 1 - x2, 1 - x1
    if mirrors_y:
        y1, y2 = 1 - y2, 1 - y1
    return np.column_stack([x1, y1, x2, y2])


def _note_tiny_boxes(origin: str, placed: list[Placed], headers: dict[int, Header]) -> None:
    def is_under_a_pixel(index: int) -> bool:
        corners = placed[index].corners
        sides = corners[:, 2:] - corners[:, :2]  # [boxes, 2]
        return bool((sides * headers[index].size("upright") <= 1).all())

    if headers and all(map(is_under_a_pixel, headers)):
        note(f"{origin}: the boxes are all under a pixel, so nothing can be learnt or scored. Check their units.")
