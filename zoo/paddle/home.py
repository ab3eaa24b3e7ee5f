"""Paddle makes folders in the user's home when it is imported and when it traces, and fails where it cannot.

No setting moves them, so a temporary folder then stands in for the home, for that moment only.
Importing this module imports Paddle in that way.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from zoo.files.paths import scratch

_HOME = "USERPROFILE" if os.name == "nt" else "HOME"


def home_for_tracing() -> AbstractContextManager[None]:
    folder = os.path.expanduser("~/.cache/paddle/to_static_tmp")
    return nullcontext() if _make_folder(folder) and os.access(folder, os.W_OK) else _temporary_home()


def _home_for_import() -> AbstractContextManager[None]:
    return nullcontext() if _make_folder(os.path.expanduser("~/.cache/paddle/dataset")) else _temporary_home()


def _make_folder(folder: str) -> bool:
    """Whether it is there afterwards."""
    if not os.path.isabs(folder):  # the user has no home
        return False
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError:
        return False
    return True


@contextmanager
def _temporary_home() -> Iterator[None]:
    usual = os.environ.get(_HOME)
    with scratch() as folder:
        os.environ[_HOME] = str(folder)
        try:
            yield
        finally:
            if usual is None:
                del os.environ[_HOME]
            else:
                os.environ[_HOME] = usual


with _home_for_import():
    import paddle  # noqa: F401
