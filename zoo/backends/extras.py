"""Which distributions are installed, and the command that adds one of twinzoo's extras."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path


def is_installed(distribution: str) -> bool:
    try:
        importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return False
    return True


def install_command(extra: str) -> str:
    """It never makes pip fetch a twinzoo, since a stranger could own that name on PyPI.

    So it names this very Python, where `pip` may be another's, and the checkout if we run from one without installing.
    """
    python = subprocess.list2cmdline([sys.executable])  # in quotes if it has a space
    project = "twinzoo" if is_installed("twinzoo") else Path(__file__).resolve().parents[2]
    return f'{python} -m pip install "{project}[{extra}]"'
