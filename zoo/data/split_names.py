"""The names that people give to splits."""

import re
from collections import defaultdict
from collections.abc import Iterable

from zoo.base.errors import ZooError, abridge

WHOLE = "all"  # the one split of a data set that has no others
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
# Each of these stands for its split only where no usual name does.
_RARE_SPLITS = {"trainval": "train", "dev": "val", "eval": "val", "evaluation": "val", "validate": "val"}
_ANY_SPLITS = SPLITS | _RARE_SPLITS
_FILLERS = ("set", "data", "dataset", "split", "list", "images", "imgs", "img", "label", "labels", "annotations")
_FILLER = "|".join(_FILLERS)
_SPLIT_NAME = re.compile(rf"(?:(?:{_FILLER})[\W_]*)?({'|'.join(_ANY_SPLITS)})(?:[\W_]*(?:{_FILLER})){{0,3}}[\W_]*\d*")


def split_in(names: Iterable[str]) -> str:
    """The split that the first telling word of these names stands for, as in `val2017` or `instances_train`."""
    names = list(names)
    for name in names:
        for word in re.findall("[a-z]+", name.lower()):
            if word == "trainval":
                return "train"
            if word in SPLITS:
                return SPLITS[word]
    return next(filter(None, (split_named(name.partition(".")[0]) for name in names)), WHOLE)


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: `Valid`, `train_list` and `test2017` do, and `test_tube` does not."""
    match = _SPLIT_NAME.fullmatch(name.lower())
    return _ANY_SPLITS[match[1]] if match else None


def pick_splits(names: Iterable[str], where: object) -> dict[str, str]:
    """For each split, the one of these folders' or files' names that stands for it. The plainest name counts."""
    names = list(names)
    candidates = defaultdict(list)
    for name in names:
        if split := split_named(name):
            candidates[split].append(name)
    picked = {}
    for split, split_names in (candidates or _splits_of_one_series(names)).items():
        plainest = min(map(_unusualness, split_names))
        best = [name for name in split_names if _unusualness(name) == plainest]
        if len(best) > 1:
            raise ZooError(f"{where} has two names for the {split} split: {abridge(best)}. Keep one.")
        picked[split] = best[0]
    if "train" in picked and "trainval" in picked["train"].lower():
        picked.pop("val", None)  # its images are among those trained on
    return picked


def is_rare_name(name: str) -> bool:
    """Whether it stands for a split only where no usual name does."""
    match = _SPLIT_NAME.fullmatch(name.lower())
    return match is not None and match[1] in _RARE_SPLITS


def _unusualness(name: str) -> tuple[bool, bool]:
    return is_rare_name(name), name.lower() not in SPLITS


def _splits_of_one_series(names: list[str]) -> dict[str, list[str]]:
    """Names such as `pets_train` and `petsTest`, which differ only in a split's word."""
    series: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)]
        if split_words := [word for word in words if word in SPLITS]:
            other_words = tuple(word for word in words if word != split_words[0])
            series[other_words].setdefault(SPLITS[split_words[0]], []).append(name)
    with_several = [splits for splits in series.values() if len(splits) > 1]
    return with_several[0] if len(with_several) == 1 else {}
