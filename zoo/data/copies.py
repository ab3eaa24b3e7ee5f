"""Finding the pictures that two splits share, as one file or byte for byte, while reading few of them."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate, chain, combinations
from operator import itemgetter

from attrs import frozen

_PROBE_BYTES = 4096
# Reading a file costs several times what listing it does.
_ALWAYS_READ = 10_000
_ONE_READ_IN = 8

File = tuple[str, int, int]  # its path, size and inode; a plain tuple, since there may be millions
Files = Mapping[str, list[File]]  # by split


@frozen
class Copies:
    split: str
    other_split: str
    pairs: list[tuple[str, str]]  # a picture of the split, and the same in the other
    are_same_files: bool


def stat_files(paths: Sequence[str]) -> tuple[list[File], list[str]]:
    """The files that hold something, and the paths of the rest."""
    files = []
    absent = []
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            absent.append(path)
            continue
        if status.st_size:
            files.append((path, status.st_size, status.st_ino))
        else:
            absent.append(path)
    return files, absent


def find_copies(files: Files) -> tuple[list[Copies], int]:
    """Each split's copies of an earlier split's pictures; and the count of the pictures that could hide more."""
    most = max(_ALWAYS_READ, sum(map(len, files.values())) // _ONE_READ_IN)
    of_rare_sizes, of_common_sizes = _select_shared(files, itemgetter(1), most)
    namesakes, _ = _select_shared(of_common_sizes, _size_and_name, most // 2)
    suspects = {split: of_rare_sizes[split] + namesakes[split] for split in files}
    digests = _digest_equal_probes(suspects)

    copies = []
    unread = {path for path, _, _ in chain.from_iterable(of_common_sizes.values())}
    unread -= {path for path, _, _ in chain.from_iterable(namesakes.values())}
    for other_split, split in combinations(files, 2):
        same_files = _pair_same_files(files[split], files[other_split])
        originals = {digest: path for path, digest in digests[other_split].items()}
        equal = {path: originals[digest] for path, digest in digests[split].items() if digest in originals}
        unread -= {*same_files, *same_files.values()}
        if pairs := equal | same_files:
            copies.append(Copies(split, other_split, list(pairs.items()), len(same_files) == len(pairs)))
    return copies, len(unread)


def _size_and_name(file: File) -> Hashable:
    path, size, _ = file
    return size, path.rpartition(os.sep)[2]


def _select_shared(files: Files, key: Callable[[File], Hashable], most: int) -> tuple[Files, Files]:
    """Of the files whose key is in another split too: up to `most` with the rarest keys, and the others."""
    keys = {split: list(map(key, split_files)) for split, split_files in files.items()}
    splits_with = Counter(chain.from_iterable(map(set, keys.values())))
    counts = Counter(chain.from_iterable(keys.values()))
    shared = sorted((key for key in counts if splits_with[key] > 1), key=counts.__getitem__)
    totals = accumulate(map(counts.__getitem__, shared))
    rare = {key for key, total in zip(shared, totals, strict=True) if total <= most}

    def select(wanted: set[Hashable]) -> Files:
        return {
            split: [file for file, key in zip(files[split], keys[split], strict=True) if key in wanted]
            if wanted
            else []
            for split in files
        }

    return select(rare), select(set(shared) - rare)


def _pair_same_files(files: list[File], others: list[File]) -> dict[str, str]:
    """A file system without inodes gives 0, and two disks may give one number, so the sizes must agree too."""
    inodes = set(map(itemgetter(2), files)) - {0}
    originals = {(size, inode): path for path, size, inode in others if inode in inodes}
    return {path: originals[size, inode] for path, size, inode in files if (size, inode) in originals}


def _digest_equal_probes(files: Files) -> dict[str, dict[str, Hashable]]:
    """By split and path, a digest of each file whose probe is in another split too."""
    probes = {split: {file: _probe(file) for file in split_files} for split, split_files in files.items()}
    splits_with = Counter(chain.from_iterable(set(by_file.values()) for by_file in probes.values()))
    return {
        split: {file[0]: _digest(file, probe) for file, probe in by_file.items() if splits_with[probe] > 1}
        for split, by_file in probes.items()
    }


def _probe(file: File) -> Hashable:
    """A short file whole; of a long one, a piece from its middle, since headers and borders are often alike."""
    path, size, _ = file
    try:
        with open(path, "rb", buffering=0) as stream:
            stream.seek(max(0, size - _PROBE_BYTES) // 2)
            return size, hash(stream.read(_PROBE_BYTES))
    except OSError:  # it is named when the images are read
        return path


def _digest(file: File, probe: Hashable) -> Hashable:
    path, size, _ = file
    if size <= _PROBE_BYTES:
        return probe
    try:
        with open(path, "rb") as stream:
            return hashlib.sha256(stream.read()).digest()
    except OSError:
        return path
