"""Temporary folders that do not outlast a killed process for long: the next one made beside them removes them.

A workspace is locked while it is in use, and the operating system drops the lock with the process.
"""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".twinzoo-partial-"
_NAME = re.compile(rf"{re.escape(_PREFIX)}[0-9a-f]{{12}}")
_LOCK = "lock"
_IDLE_SECONDS = 24 * 60 * 60  # after which a workspace counts as abandoned where its lock cannot tell
_CROWD = 1000  # a folder with more entries is searched once a process, or filling it would take quadratic time

_crowded: set[Path] = set()


@contextmanager
def workspace(parent: Path) -> Iterator[Path]:
    """An empty folder under `parent`, which is removed after the block."""
    from filelock import FileLock

    root = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    lock = FileLock(root / _LOCK)
    root.mkdir(mode=0o700)
    try:
        with suppress(OSError, NotImplementedError):  # some network file systems have no locks
            lock.acquire(blocking=False)
        if _is_locked(root):  # and some grant every lock
            _machine_mark(root).touch()
        with suppress(OSError):  # a folder may be writable and yet not be listed
            _remove_abandoned(own=root)
        (root / "files").mkdir()
        yield root / "files"
    finally:
        shutil.rmtree(root / "files", ignore_errors=True)  # first, so that a kill meanwhile leaves the mark
        lock.release()
        shutil.rmtree(root, ignore_errors=True)


def _machine_mark(root: Path) -> Path:
    """This file says that the workspace was locked, with a lock that this machine sees."""
    return root / f"locked-on-{zlib.crc32(os.fsencode(platform.node())):08x}"


def _is_locked(root: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(root / _LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except (OSError, NotImplementedError):
        return False


def _remove_abandoned(own: Path) -> None:
    """Remove the workspaces beside `own` that the same user's dead processes left."""
    if own.parent in _crowded:
        return
    names = os.listdir(own.parent)
    if len(names) > _CROWD:
        _crowded.add(own.parent)
    for name in filter(_NAME.fullmatch, names):
        root = own.parent / name
        with suppress(OSError):  # its process may be removing it
            is_another_of_ours = root != own and not root.is_symlink() and root.stat().st_uid == own.stat().st_uid
            if is_another_of_ours and _is_abandoned(root):
                shutil.rmtree(root)


def _is_abandoned(root: Path) -> bool:
    return (_machine_mark(root).exists() or _is_idle(root)) and not _is_locked(root)


def _is_idle(root: Path) -> bool:
    last_change = max(path.lstat().st_mtime for path in (root, *root.rglob("*")))
    return time.time() - last_change > _IDLE_SECONDS
