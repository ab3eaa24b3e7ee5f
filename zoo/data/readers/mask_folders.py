"""Masks in folders of their own or beside their pictures, as Pascal VOC, Cityscapes and Roboflow have them too.

The splits are in lists of names, such as those of ImageSets/Segmentation, or else in the names of the folders.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import cast

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import is_image_name, stem_of
from zoo.data.listing import Folder
from zoo.data.prefetch import spread
from zoo.data.readers import class_tables, mask_lists, mask_names
from zoo.data.readers.image_lists import find_lists, peek_lines, read_lines
from zoo.data.readers.image_paths import base_name
from zoo.data.readers.mask_pairs import File, Pairing, pair_masks
from zoo.data.segmentation.examples import Pair, read_splits
from zoo.data.segmentation.values import is_photo
from zoo.data.split_names import WHOLE, split_named

_SAMPLED_MASKS = 3
_LEAST_CLASS_SHARE = 0.25  # of the pictures with masks; fewer beside them are figures or samples

Lists = dict[Folder, dict[str, Path]]  # for the folder that they are about, the file of each split


def find(source: Source) -> Evidence | None:
    return _find(source, wants_voc=False)


def find_voc(source: Source) -> Evidence | None:
    return _find(source, wants_voc=True)


def _find(source: Source, wants_voc: bool) -> Evidence | None:
    is_forced = source.options.reader is not None
    if source.is_file or (not is_forced and mask_lists.find_files(source)):
        return None
    if source.path not in source.parsed:
        source.parsed[source.path] = _find_pairing(source.folder)
    pairing = cast(Pairing | None, source.parsed[source.path])
    if pairing is None:
        return None
    mask_folders = dict.fromkeys(mask.folder for masks in pairing.masks.values() for mask in masks)
    is_voc = any(part.lower().startswith("segmentationclass") for folder in mask_folders for part in folder.parts)
    if is_voc != wants_voc and (wants_voc or not is_forced):
        return None
    lists = _find_name_lists(source.folder, pairing)
    tables = class_tables.find_around(source.folder, mask_folders)
    image_sets = [folder for folder in source.folder.walk() if "imagesets" in map(str.lower, folder.parts)]
    explained = [folder.join(name) for folder in image_sets for name in folder.files]
    explained += [str(file) for files in lists.values() for file in files.values()]
    strength = Strength.WEAK if _lie_in_class_folders(pairing) else Strength.LIKELY
    return Evidence(strength, partial(_read_splits, source, pairing, lists, tables), explained)


def _find_pairing(top: Folder) -> Pairing | None:
    """A class of photos may be called mask too."""
    pairing = pair_masks(top)
    if pairing is None:
        return None
    sample = spread([masks[0].path for masks in pairing.masks.values()], _SAMPLED_MASKS)
    return None if all(map(is_photo, sample)) else pairing


def _lie_in_class_folders(pairing: Pairing) -> bool:
    """Whether several folders each hold pictures with their masks. Those of a series, such as tile1, are no classes."""
    folders = {(picture.folder, masks[0].folder) for picture, masks in pairing.masks.items()}
    shared = {
        next(above for above in masks.lineage() if above in pictures.lineage()).parts for pictures, masks in folders
    }
    groups = {tuple(part for part in parts if not split_named(part)) for parts in shared}
    series = {re.sub(r"(?<=\D)\d+", "", "/".join(group)) for group in groups}
    unpaired = Counter(file.folder for file in pairing.unpaired)
    elsewhere = sum(count for folder, count in unpaired.items() if not _is_near(folder, shared))
    has_other_classes = elsewhere >= _LEAST_CLASS_SHARE * len(pairing.masks)
    return len(series) > 1 or (series != {""} and has_other_classes)


def _is_near(folder: Folder, places: set[tuple[str, ...]]) -> bool:
    """Whether it lies in one of the places, above one, or in a split beside them."""
    parts = folder.parts
    is_related = any(parts[: len(place)] == place[: len(parts)] for place in places)
    return is_related or mask_names.split_of(folder) != WHOLE


def _find_name_lists(top: Folder, pairing: Pairing) -> Lists:
    folders = list(top.walk())
    lists: Lists = {}
    for folder in folders:
        if folder.name.lower() == "imagesets" and folder.parent:
            places = filter(None, [folder.child("Segmentation"), folder, folder.child("Main")])
            if files := next(filter(None, map(_find_image_sets, places)), None):
                lists[folder.parent] = files
    if lists or len({mask_names.split_of(folder) for folder in {picture.folder for picture in pairing.masks}}) > 1:
        return lists
    stems = {stem_of(picture.name) for picture in pairing.masks}
    for folder in folders:
        files = find_lists(folder) if len(folder.parts) <= 2 else {}
        if any(_listed_stem(line, stems) in stems for file in files.values() for line in peek_lines(file)):
            return {top: files}
    return {}


def _find_image_sets(folder: Folder) -> dict[str, Path]:
    files = find_lists(folder)
    if files and "default.txt" in folder.files:  # CVAT's name, which yields to a train.txt
        return {"train": Path(folder.join("default.txt"))} | files
    return files


def _listed_stem(line: str, stems: Container[str]) -> str:
    """A line has a name or a path, and perhaps more columns."""
    names = [base_name(text) for text in (line, line.split()[0])]
    spellings = [stem_of(name) if is_image_name(name) else name for name in names]
    return next((stem for stem in spellings if stem in stems), spellings[0])


def _read_splits(source: Source, pairing: Pairing, lists: Lists, tables: list[Path]) -> dict[str, Dataset]:
    _note_unpaired(source, pairing)
    masks = _keep_single_masks(source, pairing)
    by_split = _split_by_lists(source, list(masks), lists) if lists else _split_by_folders(masks)
    pairs = {
        split: [Pair.of_files(picture.path, masks[picture].path) for picture in pictures]
        for split, pictures in by_split.items()
    }
    return read_splits(str(source.path), pairs, class_tables.read_tables(tables), source.options)


def _note_unpaired(source: Source, pairing: Pairing) -> None:
    """Previews and masks of single objects are no loss."""
    picture_folders = {picture.folder for picture in pairing.masks}
    mask_folders = {mask.folder for masks in pairing.masks.values() for mask in masks}
    picture_parts = {part for folder in picture_folders for part in folder.parts}
    bases = {mask.base for masks in pairing.masks.values() for mask in masks}
    pictures, orphans, spare = [], [], [mask.path for mask in pairing.spare_masks]
    for file in pairing.unpaired:
        own_parts = set(file.folder.parts) - picture_parts
        if file.base in bases and any(map(mask_names.names_no_classes, (*own_parts, file.affix))):
            continue
        if not any(map(mask_names.names_masks, own_parts)) and not (file.affix and file.folder in mask_folders):
            pictures.append(file.path)
        elif file.base in bases and file.folder not in mask_folders:
            spare.append(file.path)
        else:
            orphans.append(file.path)
    if pictures:
        note(f"{source.path}: left out {len(pictures)} images that have no mask: {abridge(pictures, 3)}.")
    if orphans:
        note(f"{source.path}: left out {len(orphans)} masks that have no image: {abridge(orphans, 3)}.")
    if spare:
        read = next(iter(pairing.masks.values()))[0].path
        note(f"{source.path}: masks such as {read} are read, and not {len(spare)} others, such as {spare[0]}.")


def _keep_single_masks(source: Source, pairing: Pairing) -> dict[File, File]:
    single = {picture: masks[0] for picture, masks in pairing.masks.items() if len(masks) == 1}
    if several := [picture for picture in pairing.masks if picture not in single]:
        paths = abridge((mask.path for mask in pairing.masks[several[0]]), 3)
        fault = f"{several[0].path} has several masks: {paths}. Keep one for each image, with all its classes."
        if len(several) > len(single):
            raise ZooError(fault)
        note(f"{source.path}: left out {len(several)} images. {fault}")
    return single


def _split_by_folders(masks: dict[File, File]) -> dict[str, list[File]]:
    splits = defaultdict(list)
    for picture, mask in masks.items():
        split = mask_names.split_of(picture.folder)
        splits[mask_names.split_of(mask.folder) if split == WHOLE else split].append(picture)
    return splits


def _split_by_lists(source: Source, pictures: list[File], lists: Lists) -> dict[str, list[File]]:
    splits: dict[str, list[File]] = defaultdict(list)
    for root, files in lists.items():
        by_stem = defaultdict(list)
        for picture in pictures:
            if root in picture.folder.lineage():
                by_stem[stem_of(picture.name)].append(picture)
        for split, file in files.items():
            lines = {line: _listed_stem(line, by_stem) for line in read_lines(file) if not line.startswith("#")}
            if absent := [line for line, stem in lines.items() if stem not in by_stem]:
                note(f"{file}: left out {len(absent)} lines without an image and its mask: {abridge(absent, 3)}.")
            found = (_pick_listed(line, by_stem.get(stem, [])) for line, stem in lines.items())
            splits[split] += dict.fromkeys(picture for each in found for picture in each)
    listed = {picture for each in splits.values() for picture in each}
    if unlisted := [picture.path for picture in pictures if picture not in listed]:
        note(f"{source.path}: left out {len(unlisted)} images that no split lists: {abridge(unlisted, 3)}.")
    return splits


def _pick_listed(line: str, namesakes: list[File]) -> list[File]:
    """A line such as `city/001` tells them apart."""
    typed_folders = re.split(r"[/\\]", line)[-2:-1]
    return [picture for picture in namesakes if [picture.folder.name] == typed_folders] or namesakes
