"""Text files that list a split's images, one a line."""

from pathlib import Path

from zoo.base import limits
from zoo.base.notes import note
from zoo.data.image_names import stem_of
from zoo.data.listing import Folder
from zoo.data.split_names import pick_splits
from zoo.files.text import read_text


def find_lists(folder: Folder) -> dict[str, Path]:
    """For each split, the text file that is named after it, such as train.txt or val_list.txt."""
    text_files = folder.files_ending(".txt")
    if not text_files:
        return {}
    image_stems = set(map(stem_of, folder.images))
    files = {stem_of(name): name for name in text_files if stem_of(name) not in image_stems}
    return {split: Path(folder.join(files[stem])) for split, stem in pick_splits(files, folder.path).items()}


def read_lines(file: Path) -> list[str]:
    text = read_text(file, limits.IMAGE_LIST_BYTES).rstrip("\x1a")  # DOS's end of file
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines:
        note(f"{file} is empty, so it gives no split.")
    return lines
