"""The paths of images as people write them into tables, lists and annotation files."""

import os
import re
import unicodedata
from pathlib import Path

from zoo.data.images import is_image_name


def is_image_path(text: str) -> bool:
    file_name = re.split(r"[/\\]", text)[-1]
    return is_image_name(file_name)


def locate(folder: Path, text: str) -> str:
    """A path that starts at `folder`, and may have been typed on Windows or a Mac. As typed, if no spelling exists."""
    spellings = [text, text.replace("\\", "/"), unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    paths = [os.path.join(folder, spelling) for spelling in dict.fromkeys(spellings)]
    if len(paths) == 1:  # the usual case, which need not ask the disk
        return paths[0]
    return next(filter(os.path.exists, paths), paths[0])
