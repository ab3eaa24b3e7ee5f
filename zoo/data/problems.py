"""What ruins a result although each file is sound: missing pictures, shared ones, and classes without examples."""

from collections.abc import Iterable, Mapping, Sequence

from zoo.base.errors import abridge
from zoo.data.copies import Copies, File, find_copies, stat_files
from zoo.data.split_names import WHOLE

_TRAINING = ("train", WHOLE)


def find_file_problems(paths: Mapping[str, Sequence[str]]) -> list[str]:
    """`paths` has the pictures of each split, with the training ones first."""
    files: dict[str, list[File]] = {}
    problems = []
    for split, split_paths in paths.items():
        files[split], absent = stat_files(split_paths)
        if absent:
            problems.append(f"{len(absent)} images of {split} are missing or empty: {abridge(absent, 3)}.")
    copies, unread = find_copies(files)
    problems += [_describe(shared, len(paths[shared.split])) for shared in copies]
    if unread:
        problems.append(f"{unread} images were not searched for copies: too many have their size to read them all.")
    return problems


def _describe(copies: Copies, split_size: int) -> str:
    split, other, count = copies.split, copies.other_split, len(copies.pairs)
    effect = f"Scores on {split} flatter the model" if other in _TRAINING else f"{split} is no independent check"
    if count == split_size and copies.are_same_files:
        whose = "the training data" if other in _TRAINING else f"the {other} split"
        return f"{split} is {whose}: all its {count} images are in {other}. {effect}. Give it its own images."
    copy, original = copies.pairs[0]
    return (
        f"{count} of {split_size} {split} images are also in {other}, such as {copy}, which is the same as {original}. "
        f"{effect}. Remove them from one split."
    )


def find_class_problems(classes: Iterable[str], counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """`counts` has each split's examples of each class."""
    training = next((counts[split] for split in _TRAINING if split in counts), None)
    if training is None:
        return []
    problems = []
    for split, split_counts in counts.items():
        if unseen := [name for name, count in split_counts.items() if count and not training.get(name)]:
            problems.append(f"{split} has classes that training never sees: {abridge(unseen)}. Add images of them.")
    seen = {name for split_counts in counts.values() for name, count in split_counts.items() if count}
    if empty := [name for name in classes if name not in seen]:
        where = "" if WHOLE in counts else f" in {' or '.join(counts)}"
        problems.append(f"these classes are empty, with no example{where}: {abridge(empty)}.")
    return problems
