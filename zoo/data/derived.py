"""Pictures that were made from the examples, and are none themselves: masks, previews and thumbnails."""

import re
from collections.abc import Container, Sequence

from zoo.base.errors import abridge
from zoo.base.notes import note
from zoo.data.image_names import stem_of
from zoo.data.listing import Folder

_WORDS = (
    "masks?|segmentations?|seg|gt|ground[ _-]?truth|labels?|labelids|annotat(?:ions?|ed)|trimaps?|overlays?|previews?|"
    "visuali[sz](?:ations?|ed)|vis|viz|thumb(?:nail)?s?"
)
_AS_SUFFIX = re.compile(rf"(.+?)[ _.-]+(?:{_WORDS})(?:[ _-]?\d+)?", re.I)
_AS_PREFIX = re.compile(rf"(?:{_WORDS})[ _.-]+(.+)", re.I)
_HINT = re.compile("mask|seg|gt|truth|label|annotat|trimap|overlay|preview|vi[sz]|thumb")  # a part of each word
_IN_FOLDER_NAME = re.compile(rf"(?<![a-z])(?:{_WORDS})(?![a-z])|segmentation|visuali[sz]ation", re.I)

Image = tuple[Folder, str]  # its folder and its file's name


def may_hold_derived(folders: Sequence[Folder], depth: int) -> bool:
    """A quick look, for the usual case that has none."""
    names = (name for folder in folders for name in (*folder.parts[depth:], "\n".join(folder.images)))
    return any(_HINT.search(name.lower()) for name in names)


def is_derived_folder(name: str) -> bool:
    return bool(_IN_FOLDER_NAME.search(name))


def is_derived(image: Image, depth: int, originals: Container[str]) -> bool:
    """Whether its name, or that of a folder below `depth`, says so; and the stem of its original is known."""
    folder, name = image
    stem = stem_of(name)
    for pattern in (_AS_SUFFIX, _AS_PREFIX):
        if (match := pattern.fullmatch(stem)) and (match[1] in originals or stem_of(match[1]) in originals):
            return True
    return stem in originals and any(map(is_derived_folder, folder.parts[depth:]))


def note_derived(origin: object, paths: Sequence[str]) -> None:
    if paths:
        note(f"{origin}: left out {len(paths)} masks, previews or thumbnails of other images: {abridge(paths, 2)}.")
