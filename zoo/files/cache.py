"""Where downloaded weights and unpacked data sets are kept."""

import os
from pathlib import Path

from zoo.base.errors import ZooError


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    try:
        return Path(os.environ.get("ZOO_CACHE") or f"{home}/twinzoo").expanduser()
    except RuntimeError:
        raise ZooError("there is no home folder to keep a cache in. Set ZOO_CACHE to a writable folder.") from None
