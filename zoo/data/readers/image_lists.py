"""Text files that list a split's images, one a line."""

import re
from collections.abc import Callable
from pathlib import Path

from zoo.base import limits
from zoo.base.notes import note
from zoo.data.image_names import stem_of
from zoo.data.listing import Folder
from zoo.data.split_names import pick_splits
from zoo.files.text import peek, read_text

_COMMENT = re.compile(r"#+(\s|$)")  # a picture's name may start with # too
_SAMPLED_LINES = 20


def find_lists(folder: Folder) -> dict[str, Path]:
    """For each split, the text file that is named after it, such as train.txt or val_list.txt."""
    text_files = folder.files_ending(".txt")
    if not text_files:
        return {}
    image_stems = set(map(stem_of, folder.images))
    files = {stem_of(name): name for name in text_files if stem_of(name) not in image_stems}
    return {split: Path(folder.join(files[stem])) for split, stem in pick_splits(files, folder.path).items()}


def find_lists_near(top: Folder, is_own: Callable[[Path], bool]) -> tuple[Folder, dict[str, Path]]:
    """The first of the folder and its subfolders with such a list, and all its lists."""
    for folder in (top, *top.subfolders):
        files = find_lists(folder)
        if any(map(is_own, files.values())):
            return folder, files
    return top, {}


def peek_line(file: Path) -> str:
    return next(iter(peek_lines(file)), "")


def peek_lines(file: Path) -> list[str]:
    """The first few that are surely no comments. They tell a list's form, and whose images it names."""
    return [line for line in _split_lines(peek(file)) if not line.startswith("#")][:_SAMPLED_LINES]


def read_lines(file: Path) -> list[str]:
    lines = _split_lines(read_text(file, limits.IMAGE_LIST_BYTES))
    if not lines:
        note(f"{file} is empty, so it gives no split.")
    return lines


def _split_lines(text: str) -> list[str]:
    lines = filter(None, map(str.strip, text.splitlines()))
    return [line for line in lines if not _COMMENT.match(line)]
