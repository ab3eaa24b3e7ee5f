"""Finding the images that tables, lists and annotation files name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.derived import is_derived_folder
from zoo.data.evidence import Source
from zoo.data.image_names import is_image_name, stem_of
from zoo.data.listing import Folder
from zoo.data.prefetch import spread
from zoo.data.split_names import WHOLE, split_in

_SAMPLED_IMAGES = 20  # so many are looked for in a folder, to tell whether it is theirs


def base_name(text: str) -> str:
    return re.split(r"[/\\]", text)[-1]


def is_image_path(text: str) -> bool:
    return is_image_name(base_name(text))


def locate(folder: Path | str, text: str) -> str:
    """A path that starts at `folder`, and may have been typed on Windows or a Mac. As typed, if no spelling exists."""
    spellings = [text, text.replace("\\", "/"), unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    paths = [os.path.join(folder, spelling) for spelling in dict.fromkeys(spellings)]
    if len(paths) == 1:  # the usual case, which need not ask the disk
        return paths[0]
    return next(filter(os.path.exists, paths), paths[0])


def locate_tail(folder: Path | str, text: str) -> str:
    """Lists often start at the folder that a tool ran in, so leading folders are dropped until the file is found."""
    parts = text.replace("\\", "/").split("/")
    places = (locate(folder, "/".join(parts[start:])) for start in range(len(parts)))
    return next(filter(os.path.isfile, places), None) or locate(folder, "/".join(parts))


class ImageIndex:
    """The images under a folder, by their names with and without the extension, in any letter case."""

    def __init__(self, top: Folder) -> None:
        self._top = top

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[Folder, str]]]:
        by_name = defaultdict(list)
        for folder in self._top.walk():
            for name in folder.images:
                by_name[_fold(name)].append((folder, name))
                by_name[_fold(stem_of(name))].append((folder, name))
        return dict(by_name)

    def has(self, text: str) -> bool:
        return _fold(base_name(text)) in self._by_name

    def resolve(self, file: Path, texts: Sequence[str], splits: Sequence[str]) -> list[str]:
        """The paths that a table or list means. They start at its folder, or else the images are found by name.

        `splits` has each one's split, which decides among namesakes.
        """
        as_typed = [locate(file.parent, text) for text in texts]
        if any(map(os.path.isfile, spread(as_typed, _SAMPLED_IMAGES))):
            return as_typed
        by_name = [self._find(file, text, split) for text, split in zip(texts, splits, strict=True)]
        return [path or typed for path, typed in zip(by_name, as_typed, strict=True)]

    def _find(self, file: Path, text: str, split: str) -> str | None:
        *typed_folders, typed_name = re.split(r"[/\\]", text)
        wanted_split = "train" if split == WHOLE else split

        def likeness(image: tuple[Folder, str]) -> tuple[int, bool, bool, bool, bool]:
            folder, name = image
            pairs = zip(reversed(folder.parts), reversed(typed_folders), strict=False)
            common_tail = list(takewhile(lambda pair: pair[0] == pair[1], pairs))
            is_original = not any(map(is_derived_folder, folder.parts))
            is_near = Path(folder.path).is_relative_to(file.parent)
            is_of_split = split_in(folder.parts) == wanted_split
            return len(common_tail), is_original, is_near, is_of_split, typed_name in (name, stem_of(name))

        images = self._by_name.get(_fold(typed_name), [])
        if len(images) > 1:
            best = max(map(likeness, images))
            images = [image for image in images if likeness(image) == best]
        paths = [folder.join(name) for folder, name in images]
        if len(paths) > 1:
            raise ZooError(f"{file}: {text!r:.80} could be {abridge(paths, 3)}. Write the whole path, or keep one.")
        return paths[0] if paths else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def note_unlisted(source: Source, listed: Iterable[str | None]) -> None:
    """Count the images of a folder that its tables or lists do not name."""
    if source.is_file:
        return
    known = {os.path.normpath(path) for path in listed if path}
    unlisted = [path for path in source.folder.image_paths() if path not in known]
    if unlisted:  # some may be listed under another spelling of the folder
        known = set(map(os.path.abspath, known))
        unlisted = [path for path in unlisted if os.path.abspath(path) not in known]
    if unlisted:
        note(f"{source.path}: left out {len(unlisted)} images that have no label: {abridge(unlisted, 3)}.")


def find_near(file: Path, names: list[str], split: str) -> list[str]:
    """For a file that does not say where its images are. The usual places are tried, those of the split first."""
    nearby = _nearby_folders(file, split)
    of_split = [folder for folder in nearby if _names_split([folder.name, folder.parent.name], split)]
    for folders in (of_split, nearby):
        for spellings in (names, list(map(base_name, names))):
            if folder := _likeliest_folder(folders, spellings):
                return [str(Path(locate(folder, name))) for name in spellings]
    raise ZooError(f"cannot find the images of {file}, such as {names[0]!r:.80}. Put them beside it, or in images/.")


def _nearby_folders(file: Path, split: str) -> list[Path]:
    """The file's folder, the one above, and those in them; then those inside an images/ or a folder of this split."""
    home = file.absolute().parent
    folders = [home, *_subfolders(home), home.parent, *_subfolders(home.parent)]
    deeper = []
    for folder in folders:
        if folder.name.lower() == "images" or _names_split([folder.name], split):
            deeper += _subfolders(folder)
    return folders + deeper


def _subfolders(path: Path) -> list[Path]:
    return [Path(folder.path) for folder in Folder(path).subfolders]


def _names_split(names: list[str], split: str) -> bool:
    return split != WHOLE and split_in(names) == split


def _likeliest_folder(folders: list[Path], names: list[str]) -> Path | None:
    """The first that holds the most of a sample of these images. None if none holds any."""
    sample = names[:: max(1, len(names) // _SAMPLED_IMAGES)]
    hits = [sum(os.path.isfile(locate(folder, name)) for name in sample) for folder in folders]
    return folders[hits.index(max(hits))] if any(hits) else None
