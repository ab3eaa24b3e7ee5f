"""Pairing the pictures under a folder with their masks, by the names of both and of their folders."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache

from attrs import frozen

from zoo.data.image_names import stem_of
from zoo.data.listing import Folder
from zoo.data.readers import mask_names


@frozen(eq=False)
class File:
    """`stem` is in small letters. `base` is the stem without the `affix`, which marks it as a mask's."""

    folder: Folder
    name: str
    stem: str
    base: str
    affix: str

    @classmethod
    def of(cls, folder: Folder, name: str) -> "File":
        stem = unicodedata.normalize("NFC", stem_of(name)).lower()
        return cls(folder, name, stem, *mask_names.split_affix(stem, name.lower().endswith(mask_names.LOSSY)))

    @property
    def path(self) -> str:
        return self.folder.join(self.name)


@frozen(eq=False)
class Pairing:
    masks: dict[File, list[File]]  # by picture; several where nothing says which one counts
    spare_masks: list[File]  # of pictures that have a better one
    unpaired: list[File]


Masks = dict[File, list[File]]
# A picture's key, and the keys that its mask may have. The closest likeness comes first.
_NAMINGS: tuple[tuple[Callable[[File], str], Callable[[File], Iterator[str]]], ...] = (
    (lambda picture: picture.stem, lambda mask: iter([mask.stem, mask.base])),
    (lambda picture: mask_names.strip_picture_affix(picture.stem), lambda mask: iter([mask.base])),
    (lambda picture: picture.stem, lambda mask: _drop_suffixes(mask.stem)),
)
_PLACINGS: tuple[Callable[[Folder], Hashable], ...] = (mask_names.place_of, mask_names.split_of, lambda folder: None)


def pair_masks(top: Folder) -> Pairing | None:
    folders = [folder for folder in top.walk() if folder.images]
    if not any(map(_may_hold_masks, folders)):
        return None
    files = [File.of(folder, name) for folder in folders for name in folder.images]
    masks: Masks = {}
    for placing in _PLACINGS:
        done = {file.folder for picture, own in masks.items() for file in (picture, *own)}
        masks |= _match([file for file in files if file.folder not in done], cache(placing))
    masks = masks or _match_by_format(files)
    if not masks:
        return None
    paired = {file for picture, own in masks.items() for file in (picture, *own)}
    best = {picture: _pick_best(masks[picture]) for picture in files if picture in masks}
    spare = [mask for picture, own in masks.items() for mask in own if mask not in best[picture]]
    return Pairing(best, spare, [file for file in files if file not in paired])


def _may_hold_masks(folder: Folder) -> bool:
    """A quick look, for the usual case that has none."""
    text = "\n".join(folder.images).lower()
    if any(map(mask_names.names_masks, folder.parts)) or mask_names.may_have_affix(text):
        return True
    return ".png" in text and ".jp" in text and len(set(map(stem_of, folder.images))) < len(folder.images)


def _match(files: list[File], placing: Callable[[Folder], Hashable]) -> Masks:
    masks: Masks = defaultdict(list)
    relate = cache(_relate)
    waiting = [file for file in files if file.affix or any(map(mask_names.names_masks, file.folder.parts))]
    for picture_key, mask_keys in _NAMINGS:
        taken = {file for picture, own in masks.items() for file in (picture, *own)}
        waiting = [file for file in waiting if file not in taken]
        pictures = defaultdict(list)
        for file in files if waiting else ():
            if file not in taken:
                pictures[placing(file.folder), picture_key(file)].append(file)
        for mask in waiting:
            for key in mask_keys(mask):
                namesakes = pictures.get((placing(mask.folder), key), [])
                if found := _pick_pictures([each for each in namesakes if _can_pair(each, mask, relate)]):
                    for picture in found:
                        masks[picture].append(mask)
                    break
    return dict(masks)


def _drop_suffixes(stem: str) -> Iterator[str]:
    """A suffix that we do not know is a word. After a number, the stem would be another picture's."""
    return (stem[: match.start()] for match in reversed(list(re.finditer(r"[ _.-]+(?=\d*[a-z])", stem))))


def _relate(pictures: Folder, masks: Folder) -> bool | None:
    """Whether the folders' names mark the second as that of the first's masks. None if they rule that out."""
    own_parts = set(pictures.parts) - set(masks.parts)
    mask_parts = set(masks.parts) - set(pictures.parts)
    if any(map(mask_names.names_masks, own_parts)) or any(map(mask_names.names_no_classes, own_parts | mask_parts)):
        return None
    return any(map(mask_names.names_masks, mask_parts)) if mask_names.are_of_one_split(pictures, masks) else None


def _can_pair(picture: File, mask: File, relate: Callable[[Folder, Folder], bool | None]) -> bool:
    is_in_masks = relate(picture.folder, mask.folder)
    if is_in_masks is None or (mask.stem != picture.stem and mask_names.names_no_classes(mask.affix)):
        return False
    is_named_after = mask.base in (picture.stem, mask_names.strip_picture_affix(picture.stem))
    return is_in_masks or (bool(mask.affix) and is_named_after and not picture.affix)


def _pick_pictures(namesakes: list[File]) -> list[File]:
    """They must lie in one folder, as a.jpg and a.png may."""
    likeliest = [file for file in namesakes if any(map(mask_names.names_pictures, file.folder.parts))] or namesakes
    return likeliest if len({(file.folder, file.stem) for file in likeliest}) == 1 else []


def _match_by_format(files: list[File]) -> Masks:
    """x.png beside x.jpg, where most files lie so."""
    photos = {(file.folder, file.stem): file for file in files if file.name.lower().endswith(mask_names.LOSSY)}
    lossless = [file for file in files if file.name.lower().endswith(".png") and (file.folder, file.stem) in photos]
    return {photos[file.folder, file.stem]: [file] for file in lossless} if 4 * len(lossless) > len(files) else {}


def _pick_best(masks: list[File]) -> list[File]:
    ranks = [mask_names.rank_masks((*mask.folder.parts, mask.affix)) for mask in masks]
    return [mask for mask, rank in zip(masks, ranks, strict=True) if rank == min(ranks)]
