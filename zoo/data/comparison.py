"""Whether two readings of one folder give the same examples."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from attrs import frozen

from zoo.base.arrays import Array
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Label
from zoo.data.images import UnreadableImage, stored_size
from zoo.data.labels import simplify_name
from zoo.data.split_names import WHOLE

# Formats round a box, and count its pixels from 0 or from 1.
_SLACK_SHARE = 0.01
_SLACK_PIXELS = 1.5

NamePairs = list[tuple[str, str]]


class Labelled(NamedTuple):
    splits: frozenset[str]
    labels: list[Label]


Pictures = dict[str, Labelled]  # by absolute path


@frozen
class Difference:
    """`contradicts` is False where the two only sort the same pictures in other ways, under other names."""

    text: str
    contradicts: bool


def labelled_pictures(splits: Mapping[str, Dataset], kind: DataKind) -> Pictures:
    """Those that are files and have a label. A picture without one may be background, or only unknown to the format."""
    pictures: Pictures = {}
    for split, dataset in splits.items():
        for path, target in zip(dataset.paths(), dataset.brief_targets(), strict=True):
            if path and (labels := kind.labels(target, dataset.classes)):
                path = os.path.abspath(path)
                earlier_splits = pictures[path].splits if path in pictures else frozenset()
                pictures[path] = Labelled(earlier_splits | {split}, labels)
    return pictures


def find_difference(first: Pictures, second: Pictures) -> Difference | None:
    """The first that shows among the pictures which both have."""
    shared = [path for path in first if path in second]
    witnesses: dict[tuple[str, str], str] = {}  # a picture for each pair of names that the two give to one thing
    for path in shared:
        pairs = _pair_labels(first[path].labels, second[path].labels, path)
        if pairs is None:
            return Difference(f"{path} has other boxes in each", contradicts=True)
        for pair in pairs:
            witnesses.setdefault(pair, path)
    if difference := _compare_names(witnesses):
        return difference
    for path in shared:
        splits, other_splits = first[path].splits, second[path].splits
        if not splits & other_splits and WHOLE not in splits | other_splits:
            return Difference(f"{path} is in {min(splits)} in one, and in {min(other_splits)} in the other", False)
    return None


def _compare_names(witnesses: dict[tuple[str, str], str]) -> Difference | None:
    """Classes that one side only numbers agree with any names, if each number stands for one name."""
    unequal = [pair for pair in witnesses if simplify_name(pair[0]) != simplify_name(pair[1])]
    if not unequal:
        return None
    names = {simplify_name(name) for name, _ in witnesses}
    other_names = {simplify_name(name) for _, name in witnesses}
    is_one_to_one = len(names) == len(other_names) == len(witnesses)
    is_numbered = all(map(str.isdecimal, names)) or all(map(str.isdecimal, other_names))
    if is_one_to_one and is_numbered and names != other_names:
        return None
    name, other_name = unequal[0]
    text = f"{witnesses[name, other_name]} is {name!r:.40} in one, and {other_name!r:.40} in the other"
    return Difference(text, contradicts=bool(names & other_names))


def _pair_labels(first: list[Label], second: list[Label], path: str) -> NamePairs | None:
    """The two names of each thing in a picture. None if the things are not the same."""
    if first[0].box is None:
        if {label.text for label in first} == {label.text for label in second}:  # perhaps in another order
            return [(label.text, label.text) for label in first]
        return [(one.text, other.text) for one, other in zip(first, second, strict=False)]
    pairs = _pair_boxes(first, second, np.full(4, _SLACK_SHARE))
    if pairs is not None:
        return pairs
    try:
        width, height, _ = stored_size(path)
    except UnreadableImage:
        return None
    return _pair_boxes(first, second, np.full(4, _SLACK_SHARE + _SLACK_PIXELS / min(width, height)))


def _pair_boxes(first: list[Label], second: list[Label], slack: Array) -> NamePairs | None:
    corners = np.array([label.box for label in second])  # [boxes, 4]
    is_free = np.ones(len(second), bool)
    pairs = []
    for label in first:
        near = np.flatnonzero(is_free & (np.abs(corners - np.array(label.box)) <= slack).all(axis=1)).tolist()
        if near:
            namesakes = [index for index in near if second[index].text == label.text]
            twin = (namesakes or near)[0]
            is_free[twin] = False
            pairs.append((label.text, second[twin].text))
        elif not label.is_optional:
            return None
    return pairs if all(second[index].is_optional for index in np.flatnonzero(is_free)) else None
