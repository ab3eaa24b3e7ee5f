"""A folder for each class, perhaps inside train, val and test folders, or around them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NoReturn

from zoo.base.errors import ZooError, abridge
from zoo.base.notes import note
from zoo.data import derived
from zoo.data.dataset import Dataset
from zoo.data.evidence import Evidence, Source, Strength
from zoo.data.image_names import stem_of
from zoo.data.labels import of_names
from zoo.data.listing import Folder
from zoo.data.split_names import WHOLE, pick_splits, split_named

# Folders that hold a data set's images, whatever their class.
_ALL_IMAGES = ("images", "image", "imgs", "img", "jpg", "jpegimages")
_WRAPPERS = ("data", "dataset", "images")
_A_SHARE_OF_THEM = re.compile(r"images?|imgs?|jpe?g|png|batch|part|shard|chunk|fold|data")

Layout = dict[str, list[tuple[str, Folder]]]  # for each split, the name and the folder of each class


def find(source: Source) -> Evidence | None:
    if source.is_file:
        return None
    layout = _find_layout(_pass_wrappers(source.folder), is_forced=source.options.reader is not None)
    names = {name for classes in layout.values() for name, _ in classes}
    if not names or all(name.lower() in _ALL_IMAGES for name in names):
        return None
    are_shares = all(any(map(_A_SHARE_OF_THEM.fullmatch, re.findall("[a-z]+", name.lower()))) for name in names)
    several_splits = len(_splits_among(names)) > 1
    if several_splits and source.options.reader is None:
        return Evidence(Strength.WEAK, partial(_refuse_splits_as_classes, source, names))
    if len(names) == 1:
        note(
            f"{source.path} has only the class {min(names)!r}. For more, give the folder that holds the class folders."
        )
    is_doubtful = len(names) == 1 or are_shares
    return Evidence(Strength.WEAK if is_doubtful else Strength.LIKELY, partial(_read_splits, source, layout))


def _refuse_splits_as_classes(source: Source, names: set[str]) -> NoReturn:
    raise ZooError(
        f"{source.path} has the folders {abridge(sorted(names))}, which look like splits but hold no class folders. "
        "Sort their images into a folder for each class, or add a table of labels. If they are the classes, give "
        "--reader folders."
    )


def _splits_among(names: Iterable[str]) -> set[str]:
    return set(filter(None, map(split_named, names)))


def _with_images(folder: Folder) -> list[Folder]:
    return [child for child in folder.subfolders if child.has_images()]


def _pass_wrappers(folder: Folder) -> Folder:
    """Unpacking an archive often leaves a lone folder around the splits or the classes."""
    children = _with_images(folder)
    if len(children) != 1 or folder.images or children[0].images:
        return folder
    (child,) = children
    inner = _with_images(child)
    wraps_splits = all(split_named(folder.name) for folder in inner) and any(map(_with_images, inner))
    is_wrapper = wraps_splits or child.name.lower() in (folder.name.lower(), *_WRAPPERS)
    return _pass_wrappers(child) if is_wrapper else folder


def _find_layout(top: Folder, is_forced: bool) -> Layout:
    """A user who names the reader has said that there are class folders."""
    folders = {folder.name: folder for folder in _with_images(top)}
    is_flat = len(folders) > 1 and not any(map(_with_images, folders.values()))
    if is_flat and (is_forced or len(_splits_among(folders)) == 1):  # as for the classes dev1 and dev2
        return {WHOLE: _find_classes(top)}
    splits = {split: folders[name] for split, name in pick_splits(folders, top.path).items()}
    others = [folder for folder in folders.values() if folder not in splits.values()]
    if _are_splits(list(splits.values()), others):
        if others:
            note(f"{top.path}: only the folders of splits are read, and not {abridge(f.name for f in others)}.")
        return {split: _find_classes(_pass_wrappers(folder)) for split, folder in splits.items()}
    classes = _find_classes(top)
    if layout := _find_splits_inside(classes):
        return layout
    _note_nesting(top, classes)
    return {WHOLE: classes}


def _are_splits(named_so: list[Folder], others: list[Folder]) -> bool:
    """A class may be called train too. Then it has neighbours with other names, and looks like them."""
    if not others or all(split_named(folder.name) for folder in others):
        return bool(named_so)
    if len(named_so) != 1:
        return any(map(_with_images, named_so))
    (folder,) = named_so
    inner_names = {child.name for child in _with_images(folder)}
    if not inner_names or (folder.images and all(other.images for other in others)):
        return False
    if all(map(split_named, inner_names)) and inner_names != {folder.name}:
        return False
    inside_others = [{child.name for child in _with_images(other)} for other in others]
    return len(others) < 2 or not all(names and not names & inner_names for names in inside_others)


def _find_classes(top: Folder) -> list[tuple[str, Folder]]:
    folders = _with_images(top)
    for folder in top.subfolders:
        if folder not in folders:
            note(f"{folder.path} is empty of images, so it is not a class.", "folders are empty")
    if top.images:
        note(f"{top.path}: left out {len(top.images)} images outside the class folders: {abridge(top.images, 3)}.")
    if any(folder.name.lower() in _ALL_IMAGES for folder in folders):
        masks = _find_mask_folders(folders)
        derived.note_derived(top.path, [path for folder in masks for path in folder.image_paths()])
        folders = [folder for folder in folders if folder not in masks]
    return [(folder.name, folder) for folder in folders]


def _find_mask_folders(folders: list[Folder]) -> list[Folder]:
    """Those that are named so, and whose pictures are named after others."""
    named_so = [folder for folder in folders if derived.is_derived_folder(folder.name)]
    originals = {
        stem_of(name) for top in folders if top not in named_so for inner in top.walk() for name in inner.images
    }

    def holds_masks(top: Folder) -> bool:
        images = ((inner, name) for inner in top.walk() for name in inner.images)
        return any(derived.is_derived(image, len(top.parts) - 1, originals) for image in images)

    return list(filter(holds_masks, named_so))


def _note_nesting(top: Folder, classes: list[tuple[str, Folder]]) -> None:
    """Signs that the true classes lie deeper."""
    inside = {name: {child.name for child in _with_images(folder)} for name, folder in classes}
    if holders := [name for name, names in inside.items() if len(_splits_among(names)) > 1]:
        note(
            f"{top.path}: {abridge(holders)} is read as one class, but holds splits. If that is wrong, give it as data."
        )
    elif len(classes) > 1 and len(shared := set.intersection(*inside.values())) > 1:
        note(f"{top.path}: the classes are {abridge(inside)}, and not the folders in each: {abridge(sorted(shared))}.")


def _find_splits_inside(classes: list[tuple[str, Folder]]) -> Layout:
    """As in cats/train and cats/test. Empty unless all the images lie so."""
    layout = defaultdict(list)
    for name, folder in classes:
        children = {child.name: child for child in _with_images(folder)}
        if folder.images or not all(map(split_named, children)):
            return {}
        picked = pick_splits(children, folder.path)
        if len(picked) < len(children):
            return {}
        for split, child_name in picked.items():
            layout[split].append((name, children[child_name]))
    return dict(layout)


def _read_splits(source: Source, layout: Layout) -> dict[str, Dataset]:
    splits = {}
    left_out: list[str] = []
    for split, classes in layout.items():
        paths: list[str] = []
        names: list[str] = []
        for name, folder in classes:
            examples, masks = _list_images(folder)
            paths += examples
            names += [name] * len(examples)
            left_out += masks
        if paths:
            parents = {folder.parent.path for _, folder in classes if folder.parent}
            splits[split] = of_names(parents.pop() if len(parents) == 1 else str(source.path), paths, names)
    derived.note_derived(source.path, left_out)
    return splits


def _list_images(top: Folder) -> tuple[list[str], list[str]]:
    """The examples of one class, and the masks or previews of them."""
    folders = list(top.walk())
    depth = len(top.parts)
    if not derived.may_hold_derived(folders, depth):
        return list(top.image_paths()), []
    plain_folders = [folder for folder in folders if not any(map(derived.is_derived_folder, folder.parts[depth:]))]
    originals = {stem_of(name) for folder in plain_folders for name in folder.images}
    examples: list[str] = []
    masks: list[str] = []
    for folder in folders:
        for name in folder.images:
            (masks if derived.is_derived((folder, name), depth, originals) else examples).append(folder.join(name))
    return examples, masks
