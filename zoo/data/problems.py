"""What ruins a result although each file is sound: pictures in two splits, and classes without examples."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations

from zoo.base.errors import abridge
from zoo.data.split_names import WHOLE

_TRAINING = ("train", WHOLE)
_PROBE_BYTES = 4096

Files = Mapping[str, Sequence[str]]  # the pictures of each split
Key = tuple[int, object]  # what is known of a file: its size, and a hash of as much as was read
Keys = dict[str, list[tuple[str, Key]]]  # for each split, its pictures with their keys


def find_file_problems(files: Files) -> list[str]:
    """Pictures that are missing or empty, and those that two splits share, as one file or as copies byte for byte."""
    sizes: Keys = {split: [(path, (_size(path), None)) for path in paths] for split, paths in files.items()}
    problems = []
    for split, pictures in sizes.items():
        if absent := [path for path, (size, _) in pictures if not size]:
            problems.append(f"{len(absent)} images of {split} are missing or empty: {abridge(absent, 3)}.")
            sizes[split] = [(path, (size, None)) for path, (size, _) in pictures if size]
    contents = _refine(_refine(sizes, _probe), _digest)
    for first, second in combinations(sorted(files, key=("train", WHOLE, "val", "test").index), 2):
        originals = {key: path for path, key in contents[first]}
        if copies := [(path, originals[key]) for path, key in contents[second] if key in originals]:
            problems.append(_describe_copies(files, first, second, copies))
    return problems


def _refine(keys: Keys, read: Callable[[str, Key], Key]) -> Keys:
    """The pictures whose key is in another split too, each with a finer key. Only those are read."""
    splits_with = Counter(key for pictures in keys.values() for key in {key for _, key in pictures})
    return {
        split: [(path, read(path, key)) for path, key in pictures if splits_with[key] > 1]
        for split, pictures in keys.items()
    }


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return 0


def _probe(path: str, key: Key) -> Key:
    """A short file whole; of a long one, a piece from its middle, since headers and borders are often alike."""
    size, _ = key
    try:
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    except OSError:
        return size, path
    try:
        if size > _PROBE_BYTES:
            os.lseek(file, (size - _PROBE_BYTES) // 2, os.SEEK_SET)
        return size, hash(os.read(file, _PROBE_BYTES))
    except OSError:
        return size, path
    finally:
        os.close(file)


def _digest(path: str, key: Key) -> Key:
    size, _ = key
    if size <= _PROBE_BYTES:
        return key
    try:
        with open(path, "rb") as file:
            return size, hashlib.sha256(file.read()).digest()
    except OSError:
        return size, path


def _describe_copies(files: Files, first: str, second: str, copies: list[tuple[str, str]]) -> str:
    copy, original = copies[0]
    effect = f"Scores on {second} flatter the model" if first in _TRAINING else f"{second} is no independent check"
    if len(copies) == len(files[second]) and all(os.path.samefile(*pair) for pair in copies[:10]):
        whose = "the training data" if first in _TRAINING else f"the {first} split"
        return f"{second} is {whose}: all its {len(copies)} images are in {first}. {effect}. Give it its own images."
    return (
        f"{len(copies)} of {len(files[second])} {second} images are also in {first}, such as {copy}, which is the same "
        f"as {original}. {effect}. Remove them from one split."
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
