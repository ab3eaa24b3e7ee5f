"""Paddle makes folders under ~/.cache when it is imported and when it traces, and fails where it cannot.

No setting moves them. Importing this module imports Paddle, with temporary folders in place of those that would fail.
"""

import atexit
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from zoo.files.paths import scratch

_HOME = "USERPROFILE" if os.name == "nt" else "HOME"


def _make_in_home(name: str) -> bool:
    """Whether the folder is there afterwards."""
    try:
        (Path.home() / name).mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the second, for a user without a home
        return False
    return True


@cache
def _temporary_home() -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch())


@contextmanager
def _home_for_import() -> Iterator[None]:
    if _make_in_home(".cache/paddle/dataset"):
        yield
        return
    usual = os.environ.get(_HOME)
    os.environ[_HOME] = str(_temporary_home())
    try:
        yield
    finally:
        if usual is None:
            del os.environ[_HOME]
        else:
            os.environ[_HOME] = usual


def _make_tracing_folder() -> str:
    """Where `to_static` writes the functions that it has rewritten."""
    name = f".cache/paddle/to_static_tmp/{os.getpid()}"
    folder = (Path.home() if _make_in_home(name) else _temporary_home()) / name
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


with _home_for_import():
    from paddle.jit.dy2static import utils as _tracing

_tracing.get_temp_dir = _make_tracing_folder
