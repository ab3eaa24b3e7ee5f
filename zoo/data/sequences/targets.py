"""From the targets of a user's sequence to those of each kind of data."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from zoo.base import limits
from zoo.base.arrays import Array
from zoo.base.errors import ZooError, abridge, suggest
from zoo.base.notes import note
from zoo.data import boxes, labels
from zoo.data.masks import PixelCounts
from zoo.data.options import ReadOptions
from zoo.data.segmentation.class_table import ClassTable
from zoo.data.segmentation.coding import decide_coding
from zoo.data.segmentation.values import StoredMask, Survey
from zoo.data.sequences.items import Boxes, Target

_MOST_UNSOUND = 0.1  # a larger share of empty or overhanging boxes shows that their numbers mean something else
_OVERHANG = 0.05  # of the picture


@frozen(eq=False)
class Encoding:
    classes: tuple[str, ...]
    encode: Callable[[Target], Array]  # raises ZooError for a target that does not fit
    pixels: PixelCounts | None = None  # of masks
    ignore: int | None = None


@frozen(eq=False, slots=False)
class Targets:
    """Those of one split. `names` are the classes or columns, where the sequence or the user states them."""

    origin: str
    all: Sequence[Target]
    names: tuple[str, ...] | None
    of_every_split: Callable[[], Sequence[Target]] = tuple

    @cached_property
    def rows(self) -> list[Array]:
        """Those that are no boxes or masks."""
        return [target for target in self.all if isinstance(target, np.ndarray)]

    @cached_property
    def table(self) -> Array | None:
        """(examples, columns), if all are as many numbers."""
        rows = self.rows
        if len(rows) < len(self.all) or len({len(row) for row in rows}) != 1 or any(map(_is_text, rows)):
            return None
        return np.stack(rows) if len(rows[0]) else None

    @property
    def have_names(self) -> bool:
        classes = [*self.rows, *(target.labels for target in self.all if isinstance(target, Boxes))]
        return bool(self.names) or any(map(_is_text, classes))

    @property
    def are_flags(self) -> bool:
        """Whether each has a 0 or a 1 for every class."""
        table = self.table
        if table is None or table.shape[1] < 2 or (self.names and len(self.names) != table.shape[1]):
            return False
        return bool(np.isin(table, (0, 1)).all())

    @property
    def are_one_hot(self) -> bool:
        return self.are_flags and all(row.sum() == 1 for row in self.rows)

    def are_masks(self) -> bool:
        return all(isinstance(target, Survey) for target in self.all)

    def are_only_numbers(self) -> bool:
        """Whether they can be no classes. Rows that sum to 1 may be soft labels."""
        table = self.table
        if table is None or not (table % 1).any():
            return False
        return table.shape[1] == 1 or not np.allclose(table.sum(1), 1, atol=1e-3)

    def are_only_label_sets(self) -> bool:
        if self.are_flags:
            return not self.are_one_hot
        if self.table is not None and not self.names:
            return False  # as many indices each, or a regressor's whole numbers
        return any(len(row) != 1 for row in self.rows) and not self.are_only_numbers()


def encode_classes(targets: Targets, options: ReadOptions) -> Encoding:
    if targets.are_one_hot:
        return Encoding(_name_columns(targets), lambda target: np.asarray(_as_row(target).argmax(), np.int64))
    classes, find_indices = _number_classes(targets.origin, targets.rows, targets.names)

    def encode(target: Target) -> Array:
        row = _as_row(target)
        if len(row) != 1:
            raise ZooError(
                f"its target has {len(row)} values, and a classifier takes one class. "
                "Give task='multi_label' or task='regression'."
            )
        return np.asarray(find_indices(row)[0])

    return Encoding(classes, encode)


def encode_label_sets(targets: Targets, options: ReadOptions) -> Encoding:
    if targets.are_flags:
        return Encoding(_name_columns(targets), lambda target: _as_row(target).astype(np.float32))
    classes, find_indices = _number_classes(targets.origin, targets.rows, targets.names)

    def encode(target: Target) -> Array:
        return np.isin(np.arange(len(classes)), find_indices(_as_row(target))).astype(np.float32)

    return Encoding(classes, encode)


def encode_numbers(targets: Targets, options: ReadOptions) -> Encoding:
    columns = _name_columns(targets)

    def encode(target: Target) -> Array:
        row = _as_row(target)
        if _is_text(row) or len(row) != len(columns) or not len(row):
            raise ZooError(
                f"its target is {row.tolist()!r:.60}, and regression needs a number for each of the columns "
                f"{abridge(columns)}. Correct it."
            )
        return row.astype(np.float32)

    return Encoding(columns, encode)


def encode_boxes(targets: Targets, options: ReadOptions) -> Encoding:
    listed = [target for target in targets.all if isinstance(target, Boxes)]
    classes, find_indices = _number_classes(targets.origin, [target.labels for target in listed], targets.names)
    unit = options.box_answer("unit")

    def in_fractions(target: Boxes) -> Array:
        return target.corners if unit == "fractions" else target.corners / np.tile(target.picture_size, 2)

    if with_boxes := [target for target in listed if len(target.labels)]:
        if unit is None and max(target.corners.max() for target in with_boxes) <= 1 + _OVERHANG:
            raise ZooError(
                f"all boxes of {targets.origin} are under a pixel. "
                "If they are fractions of the picture, give boxes='fractions'."
            )
        _check_boxes(targets.origin, np.concatenate(list(map(in_fractions, with_boxes))), with_boxes[0].form)

    def encode(target: Target) -> Array:
        if not isinstance(target, Boxes):
            if len(_as_row(target)):
                raise ZooError("its target has no boxes. Give a mapping with `boxes`, as pixel corners, and `labels`.")
            return np.zeros((0, boxes.KIND + 1), np.float32)
        corners, is_sound, _ = boxes.mend(in_fractions(target))
        return np.column_stack([corners, find_indices(target.labels), target.kinds])[is_sound].astype(np.float32)

    return Encoding(classes, encode)


def encode_masks(targets: Targets, options: ReadOptions) -> Encoding:
    no_mask = "its target is no mask. Give an array of (height, width) class ids, a Pillow image, or a mask's file."
    surveys = []
    for index, target in enumerate(targets.all):
        if not isinstance(target, Survey):
            raise ZooError(f"example {index} of {targets.origin}: {no_mask}")
        surveys.append(target)
    every_survey = [target for target in targets.of_every_split() if isinstance(target, Survey)] or surveys
    table = ClassTable("the labels", dict(enumerate(map(labels.tidy_name, targets.names)))) if targets.names else None
    coding = decide_coding("data", every_survey, table, options.ignore)
    for fault in filter(None, map(coding.find_fault, surveys)):
        raise ZooError(fault)

    def encode(target: Target) -> Array:
        if not isinstance(target, StoredMask):
            raise ZooError(no_mask)
        return coding.apply(target)

    return Encoding(coding.classes, encode, coding.count(surveys), options.ignore)


def _check_boxes(origin: str, corners: Array, form: str) -> None:
    is_inverted = (corners[:, 2:] < corners[:, :2]).any(1)
    is_outside = ((corners < -_OVERHANG) | (corners > 1 + _OVERHANG)).any(1)
    unsound = np.count_nonzero(is_inverted | is_outside)
    if unsound > _MOST_UNSOUND * len(corners):
        raise ZooError(
            f"{unsound} of the {len(corners)} boxes of {origin} are inverted, or leave their picture. {form}."
        )
    for fault in boxes.mend(corners)[2]:
        note(f"{origin}: {fault}.")


def _as_row(target: Target) -> Array:
    if isinstance(target, Boxes):
        raise ZooError("its target has boxes, and the model is no detector. Take one, such as yolov3_resnet18.")
    if not isinstance(target, np.ndarray):
        raise ZooError("its target is a mask, and the model is no segmenter. Take one, such as unet_resnet18.")
    return target


def _is_text(row: Array) -> bool:
    return row.dtype.kind == "U"


def _name_columns(targets: Targets) -> tuple[str, ...]:
    usual_width = max(Counter(map(len, targets.rows)).items(), key=lambda pair: pair[1], default=(0, 0))[0]
    return targets.names or labels.numbered(usual_width)


def _number_classes(
    origin: str, rows: Sequence[Array], names: tuple[str, ...] | None
) -> tuple[tuple[str, ...], Callable[[Array], Array]]:
    """The classes, and a function from a row of their names or indices to their indices."""
    texts = {text for row in rows if _is_text(row) for text in row.tolist()}
    numbers = [row for row in rows if len(row) and not _is_text(row)]
    if texts and numbers:
        raise ZooError(f"some targets of {origin} are names, and some are numbers. Give all in one way.")
    if names:
        classes = tuple(map(labels.tidy_name, names))
    elif numbers:
        classes = labels.numbered(min(int(max(row.max() for row in numbers)) + 1, limits.NUMBERED_CLASSES))
    else:
        classes = labels.sorted_classes(origin, map(labels.tidy_name, texts))
    class_index = {name: index for index, name in enumerate(classes)}

    def find_index(value: str | float) -> int:
        if isinstance(value, str):
            if labels.tidy_name(value) not in class_index:
                raise ZooError(f"its class {value!r:.60} is not among the labels. {suggest(value, classes)}")
            return class_index[labels.tidy_name(value)]
        if value < 0:
            raise ZooError(f"its class is {value}, which stands for no label. Leave out such examples.")
        if value % 1 or (not names and value >= len(classes)):
            raise ZooError(f"its target {value} is no index of a class. For numbers, give task='regression'.")
        if value >= len(classes):
            raise ZooError(
                f"its class is {value}, and the {len(classes)} labels count from 0. Correct one or the other."
            )
        return int(value)

    return classes, lambda row: np.array(list(map(find_index, row.tolist())), np.int64)
