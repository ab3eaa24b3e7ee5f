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
from zoo.base.progress import progress
from zoo.data.dataset import Dataset, Example
from zoo.data.images import ON_ITS_SIDE, UPRIGHT, UnreadableImage, stored_size
from zoo.data.options import ReadOptions
from zoo.data.prefetch import prefetched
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

    @classmethod
    def of_files(cls, picture: str, mask: str) -> "Pair":
        return cls(picture, mask, partial(read_mask, mask))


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
    checks = {
        split: list(progress(prefetched(_check, split_pairs, 16), "checking masks", len(split_pairs)))
        for split, split_pairs in pairs.items()
        if split_pairs
    }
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


def _check(pair: Pair) -> _Checked | str:
    """Or else what is wrong with the mask."""
    try:
        mask = pair.read()
    except UnreadableImage as error:
        return str(error)
    checked = _Checked(pair, mask.survey(pair.mask))
    if len(checked.survey.values) > _MOST_VALUES:
        if mask.is_lossy:
            return describe_lossy(pair.mask)
        return f"{pair.mask} has {len(checked.survey.values)} values, as a photo has. Give it one for each class."
    try:
        width, height, orientation = stored_size(pair.picture)
    except UnreadableImage:  # it is named when the images are read
        return checked
    sizes = {"upright": (height, width) if orientation in ON_ITS_SIDE else (width, height)}
    if orientation != UPRIGHT and not mask.is_upright:
        sizes["stored"] = (width, height)
        checked = evolve(checked, orientation=orientation)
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
