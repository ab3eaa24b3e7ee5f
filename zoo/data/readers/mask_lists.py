"""Lists as PaddleSeg takes them: a line for each image, with its path and that of its mask. Or a table of the two."""

import os
import re
from functools import partial
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import extension_pattern, stem_of
from zoo.data.listing import Folder
from zoo.data.prefetch import spread
from zoo.data.readers import class_tables, mask_names
from zoo.data.readers.image_lists import find_lists, peek_lines, read_lines
from zoo.data.readers.image_paths import is_image_path, locate_tail
from zoo.data.segmentation.examples import Pair, read_splits
from zoo.data.segmentation.values import is_photo
from zoo.data.split_names import WHOLE, pick_splits

_TABLES = (".csv", ".tsv")
_SAMPLED_LINES = 5


def find(source: Source) -> Evidence | None:
    files = find_files(source)
    if not files:
        return None
    return Evidence(Strength.STATED, partial(_read_splits, source, files), list(map(str, files.values())))


def find_files(source: Source) -> dict[str, Path]:
    """By split."""
    if source.is_file:
        is_list = source.path.suffix.lower() in (".txt", ".lst", *_TABLES) and _lists_masks(source.path)
        return {WHOLE: source.path} if is_list else {}
    for folder in (source.folder, *source.folder.subfolders):
        for find_in in (find_lists, _find_tables):
            try:
                files = find_in(folder)
            except ZooError:  # two files have one split's name
                if any(_lists_masks(Path(folder.join(name))) for name in folder.files_ending(".txt", *_TABLES)):
                    raise
                continue
            if any(map(_lists_masks, files.values())):
                return files
    return {}


def _find_tables(folder: Folder) -> dict[str, Path]:
    names = {stem_of(name): name for name in folder.files_ending(*_TABLES)}
    return {split: Path(folder.join(names[stem])) for split, stem in pick_splits(names, folder.path).items()}


def _lists_masks(file: Path) -> bool:
    """A table of classes may have two columns of pictures too, such as a name and an address."""
    pair = next(filter(None, map(_split_line, peek_lines(file)[:_SAMPLED_LINES])), None)
    if pair is None or pair[0] == pair[1]:
        return False
    if _names_mask(pair[0]) != _names_mask(pair[1]):
        return True
    if any(one.endswith(f"/{other}") for one, other in (pair, pair[::-1])):
        return False
    lossless = [text for text in pair if not text.lower().endswith(mask_names.LOSSY)]
    paths = [_locate(home, text) for home in _homes(file) for text in lossless]
    return any(os.path.isfile(path) and not is_photo(path) for path in paths)


def _split_line(line: str) -> tuple[str, str] | None:
    """Both paths may hold spaces."""
    path = rf"[\"']?([^,;|\t\"]+?{extension_pattern()})[\"']?"
    match = re.fullmatch(rf"(?:\d*[,;|\t])?{path}[\s,;|]+{path}(?:[,;|\t].*)?", line.strip(), re.I)
    return (match[1], match[2]) if match else None


def _read_splits(source: Source, files: dict[str, Path]) -> dict[str, Dataset]:
    pairs = {}
    for split, file in files.items():
        if split == "test" and peek_lines(file) and not _lists_masks(file):
            note(f"{file} has no masks, so it gives no split.")
        else:
            pairs[split] = _read_pairs(file)
    every_pair = [pair for each in pairs.values() for pair in each]
    near = []
    if not source.is_file:
        _note_unlisted(source, every_pair)
        files_near = [*files.values(), *(pair.mask for pair in spread(every_pair, _SAMPLED_LINES))]
        places = {os.path.dirname(os.path.abspath(file)) for file in map(str, files_near)}
        near = [folder for folder in source.folder.walk() if os.path.abspath(folder.path) in places]
    table = class_tables.read_tables(class_tables.find_around(source.folder, near))
    return read_splits(str(source.path), pairs, table, source.options)


def _note_unlisted(source: Source, pairs: list[Pair]) -> None:
    listed = {os.path.abspath(path) for pair in pairs for path in (pair.picture, pair.mask)}
    if rest := [path for path in source.folder.image_paths() if os.path.abspath(path) not in listed]:
        note(f"{source.path}: left out {len(rest)} images and masks that no list pairs: {abridge(rest, 3)}.")


def _read_pairs(file: Path) -> list[Pair]:
    texts: list[tuple[str, str]] = []
    titles: list[str] = []
    for line in read_lines(file):
        cells = re.findall(r"[^\s,;|\"']+", line)
        if pair := _split_line(line):
            texts.append(pair)
        elif not texts and not any(map(is_image_path, cells)):
            titles = cells
        elif cells and not line.startswith("#"):
            raise ZooError(f"{file}: {line!r:.80} is not an image and its mask. Correct or remove the line.")
    if texts and _is_mask_first(titles, texts[0]):
        texts = [(picture, mask) for mask, picture in texts]
    home = _find_home(file, [picture for picture, _ in spread(texts, _SAMPLED_LINES)])
    return [Pair.of_files(_locate(home, picture), _locate(home, mask)) for picture, mask in dict.fromkeys(texts)]


def _is_mask_first(titles: list[str], paths: tuple[str, str]) -> bool:
    telling = [title for title in titles if _names_mask(title) or mask_names.names_pictures(title)]
    first, second = map(_names_mask, telling if len(telling) == 2 else paths)
    return first and not second


def _names_mask(text: str) -> bool:
    return any(map(mask_names.names_masks, re.split(r"[/\\]", text)[-2:]))


def _homes(file: Path) -> tuple[Path, Path]:
    """The paths start at the list's folder, or at the one above."""
    return file.parent, Path(os.path.normpath(file.parent / os.pardir))


def _find_home(file: Path, pictures: list[str]) -> Path:
    for home in _homes(file):
        if not pictures or any(os.path.isfile(_locate(home, text)) for text in pictures):
            return home
    raise ZooError(
        f"cannot find the images of {file}, such as {pictures[0]!r:.80}. Start its paths at its folder. To pair the "
        "files by their names instead, give --reader folders."
    )


def _locate(home: Path, text: str) -> str:
    """A whole path may be that of another machine."""
    if os.path.isabs(text) and os.path.isfile(text):
        return text
    return os.path.normpath(locate_tail(home, text.lstrip("/")))
