"""What a pass over a data set's files found, kept in the cache so that only new and changed files are read again."""

import gzip
import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import PIL

from zoo.base.errors import ZooError
from zoo.base.progress import progress
from zoo.data.images import Header, UnreadableImage, stored_size
from zoo.data.prefetch import count_threads, prefetched
from zoo.files.cache import cache_folder
from zoo.files.paths import atomic

_VERSION = 1  # raise it when a pass comes to find something else in the same file
_MOST_RECORDS = 256
_SECOND = 10**9
# A second change within one tick of a file system's clock leaves the file's times as they are.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND

Finding = list[Any]  # of what JSON holds


def read_changed(
    title: str, paths: Sequence[str | None], read: Callable[[int], Finding]
) -> list[Finding | UnreadableImage]:
    """For the number of each path, what `read` gives or raises; or what it gave for that file in an earlier pass.

    `title` names the pass. A finding must follow from the file alone. Faults are not kept, nor what has no path.
    """
    stamps = [_stamp(path) if path else None for path in paths]
    record = _find_record(title, paths)
    known = _load(record) if record else {}

    def attempt(number: int) -> Finding | UnreadableImage:
        try:
            return read(number)
        except UnreadableImage as error:
            return UnreadableImage(str(error))  # without the frames, which hold the picture

    unknown = [number for number, stamp in enumerate(stamps) if stamp not in known]
    attempts = progress(prefetched(attempt, unknown, 2 * count_threads()), title, len(unknown))
    fresh = {number: result for result, number in zip(attempts, unknown, strict=True)}
    results = [known[stamp] if stamp in known else fresh[number] for number, stamp in enumerate(stamps)]
    pairs = zip(stamps, results, strict=True)
    kept = {stamp: result for stamp, result in pairs if stamp and not isinstance(result, UnreadableImage)}
    if record and not kept.keys() <= known.keys():
        _save(record, kept)
    return results


def read_stored_sizes(paths: Sequence[str]) -> list[Header | None]:
    """The `stored_size` of each picture. One that cannot be read has None, and is named when the images are read."""
    found = read_changed("reading sizes", paths, lambda number: list(stored_size(paths[number])))
    return [None if isinstance(size, UnreadableImage) else Header(*size) for size in found]


def _stamp(path: str) -> str | None:
    """It changes with the file, even if the time of modification is put back. None where that is not sure."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    times = status.st_mtime_ns, status.st_ctime_ns
    tick = _FINE_TICK if status.st_mtime_ns % _SECOND or status.st_ctime_ns % _SECOND else _COARSE_TICK
    if any(abs(time.time_ns() - changed) < tick for changed in times):
        return None
    return _digest(os.path.abspath(path), status.st_size, status.st_ino, *times)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


def _find_record(title: str, paths: Sequence[str | None]) -> Path | None:
    """One for each pass over each data set, which is known by the folder of its first file."""
    first = next(filter(None, paths), None)
    if first is None:
        return None
    name = _digest(title, os.path.dirname(os.path.abspath(first)), _VERSION, PIL.__version__)
    try:
        return cache_folder() / "findings" / f"{name}.json.gz"
    except ZooError:
        return None


def _load(record: Path) -> dict[str | None, Finding]:
    """A record that is missing or damaged only costs time."""
    try:
        known = json.loads(gzip.decompress(record.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return {}
    return known if isinstance(known, dict) else {}


def _save(record: Path, findings: dict[str, Finding]) -> None:
    """So does a cache that cannot be written. The oldest records go, since their data may be long gone."""
    with suppress(ZooError, OSError):
        with atomic(record) as partial:
            partial.write_bytes(gzip.compress(json.dumps(findings).encode(), compresslevel=1))
        for old in sorted(record.parent.glob("*.json.gz"), key=os.path.getmtime)[:-_MOST_RECORDS]:
            old.unlink()
