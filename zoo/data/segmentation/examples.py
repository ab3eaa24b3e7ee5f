"""Data sets of pictures with masks. Each mask is checked once, and then decoded whenever it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen
from PIL import Image

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.base.notes import note
from zoo.data.dataset import Dataset, Example
from zoo.data.findings import Finding, read_changed, read_stored_sizes
from zoo.data.images import UPRIGHT, Header, Size, UnreadableImage
from zoo.data.options import ReadOptions
from zoo.data.segmentation.class_table import ClassTable
from zoo.data.segmentation.coding import Coding, decide_coding, describe_lossy
from zoo.data.segmentation.values import StoredMask, Survey, read_mask

_MOST_VALUES = 2**12  # in one mask, with the blends on its edges
_MOST_UNSOUND = 0.05  # of a split's masks
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180, 4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # fmt: skip


class Pair(NamedTuple):
    picture: str
    mask: str  # its file, or what else names it in messages
    read: Callable[[], StoredMask]  # raises UnreadableImage
    is_file: bool = False  # whether the mask follows from its file alone, and is not drawn from shapes

    @classmethod
    def of_files(cls, picture: str, mask: str) -> "Pair":
        return cls(picture, mask, partial(read_mask, mask), is_file=True)


class _Seen(NamedTuple):
    """All that the check needs of a mask."""

    survey: Survey
    size: Size
    is_upright: bool


@frozen(eq=False)
class _Checked:
    """`orientation` is the picture's, unless the mask has its own. `frames` are those of the picture that it fits."""

    pair: Pair
    survey: Survey
    orientation: int = UPRIGHT
    frames: tuple[str, ...] = ("upright",)


@frozen(eq=False)
class _MaskExamples:
    pairs: list[Pair]
    orientations: list[int]
    coding: Coding

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Example:
        return Example(self.pairs[index].picture, self.target(index))

    def target(self, index: int) -> Array:
        mask = self.coding.apply(self.pairs[index].read())
        turn = _TURNS.get(self.orientations[index])
        return mask if turn is None else np.array(Image.fromarray(mask).transpose(turn))

    def path(self, index: int) -> str:
        return self.pairs[index].picture


def read_splits(
    origin: str, pairs: Mapping[str, Sequence[Pair]], table: ClassTable | None, options: ReadOptions
) -> dict[str, Dataset]:
    """A few masks that cannot be used are named and left out. More are refused."""
    checks = {split: _check_split(split_pairs) for split, split_pairs in pairs.items() if split_pairs}
    if not checks:
        return {}
    readable = [check for split_checks in checks.values() for check in split_checks if isinstance(check, _Checked)]
    if not readable:
        raise _refusal(origin, [str(fault) for faults in checks.values() for fault in faults])
    coding = decide_coding(origin, [check.survey for check in readable], table, options.ignore)
    usual_frame = _decide_frame(origin, readable)

    def to_dataset(sound: list[_Checked]) -> Dataset:
        frames = [check.frames[0] if len(check.frames) == 1 else usual_frame for check in sound]
        turns = [
            check.orientation if frame == "stored" else UPRIGHT for check, frame in zip(sound, frames, strict=True)
        ]
        return Dataset(
            origin,
            _MaskExamples([check.pair for check in sound], turns, coding),
            coding.classes,
            is_by_index=coding.is_by_index,
            ignore=options.ignore,
            pixels=coding.count([check.survey for check in sound]),
        )

    return {split: to_dataset(_keep_sound(origin, checks[split], coding, options)) for split in checks}


def _check_split(pairs: Sequence[Pair]) -> list[_Checked | str]:
    """For each mask that cannot be used, what is wrong with it."""
    files = [pair.mask if pair.is_file else None for pair in pairs]
    findings = read_changed("checking masks", files, lambda number: _survey(pairs[number]))
    headers = read_stored_sizes([pair.picture for pair in pairs])
    return [
        str(finding) if isinstance(finding, UnreadableImage) else _check(pair, _recall(pair.mask, finding), header)
        for pair, finding, header in zip(pairs, findings, headers, strict=True)
    ]


def _survey(pair: Pair) -> Finding:
    mask = pair.read()
    survey = mask.survey(pair.mask)
    if len(survey.values) > _MOST_VALUES:
        if mask.is_lossy:
            raise UnreadableImage(describe_lossy(pair.mask))
        raise UnreadableImage(
            f"{pair.mask} has {len(survey.values)} values, as a photo has. Give it one for each class."
        )
    columns = [survey.values.tolist(), survey.counts.tolist(), survey.solid.tolist()]
    palette = None if survey.palette is None else survey.palette.tolist()
    return [columns, palette, survey.is_lossy, mask.size, mask.is_upright]


def _recall(name: str, finding: Finding) -> _Seen:
    (values, counts, solid), palette, is_lossy, (width, height), is_upright = finding
    columns = np.array(values, np.int64), np.array(counts, np.int32), np.array(solid, np.int32)
    survey = Survey(name, *columns, None if palette is None else np.array(palette, np.int32), is_lossy)
    return _Seen(survey, (width, height), is_upright)


def _check(pair: Pair, mask: _Seen, header: Header | None) -> _Checked | str:
    """`header` is the picture's, if it can be read."""
    checked = _Checked(pair, mask.survey)
    if header is None:
        return checked
    sizes = {"upright": header.size("upright")}
    if header.orientation != UPRIGHT and not mask.is_upright:
        sizes["stored"] = header.size("stored")
        checked = evolve(checked, orientation=header.orientation)
    if frames := tuple(frame for frame, size in sizes.items() if size == mask.size):
        return evolve(checked, frames=frames)
    mask_size, picture_size = ("x".join(map(str, size)) for size in (mask.size, sizes["upright"]))
    return (
        f"{pair.mask} is {mask_size}, and its picture {pair.picture} is {picture_size}. Give both one size; resize a "
        "mask only by nearest neighbour."
    )


def _decide_frame(origin: str, checks: list[_Checked]) -> str:
    """For the masks that fit their picture both before and after EXIF turns it. One tool made them and the others."""
    turned = [check for check in checks if check.orientation != UPRIGHT]
    stored = [check.pair.picture for check in turned if check.frames == ("stored",)]
    upright = [check.pair.picture for check in turned if check.frames == ("upright",)]
    either = [check.pair.picture for check in turned if len(check.frames) > 1]
    if stored:
        note(f"{origin}: EXIF turns images such as {stored[0]}. Their masks fit them as stored, and are turned too.")
    frame = "stored" if len(stored) > len(upright) else "upright"
    if either and bool(stored) == bool(upright):
        note(
            f"{origin}: EXIF turns images such as {either[0]}, and their masks fit both ways. They are read as drawn "
            f"on the {frame} picture. Check with `zoo data --draw`; if that is wrong, turn the masks."
        )
    return frame


def _keep_sound(origin: str, checks: list[_Checked | str], coding: Coding, options: ReadOptions) -> list[_Checked]:
    sound, faults = [], []
    for check in checks:
        if isinstance(check, str):
            faults.append(check)
        elif fault := coding.find_fault(check.survey):
            faults.append(fault)
        else:
            sound.append(check)
    if len(faults) > len(sound) or len(faults) > max(options.max_bad_records, _MOST_UNSOUND * len(checks)):
        raise _refusal(origin, faults)
    for fault in faults:
        note(f"left out an image: {fault}", "images are left out for their masks")
    return sound


def _refusal(origin: str, faults: list[str]) -> ZooError:
    others = f" Another {len(faults) - 1} masks of {origin} cannot be used either." if len(faults) > 1 else ""
    return ZooError(faults[0] + others)
