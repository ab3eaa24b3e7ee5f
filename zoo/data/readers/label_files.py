"""Pairing each image with a label file of the same name, for the formats that have one a picture."""

import re
from collections.abc import Iterable, Sequence

from attrs import frozen

from zoo.base.errors import abridge
from zoo.base.notes import note
from zoo.data import derived
from zoo.data.image_names import stem_of
from zoo.data.listing import Folder

_CONTAINERS = re.compile(r"annotations?|ann|annots|labels?|xmls?|jsons?|jpegimages|images?|imgs?", re.I)
_MASKS = re.compile("segmentation|mask|trimap", re.I)

# What an image and its label file have in common: their folders, less the _CONTAINERS, and their stem.
Key = tuple[str, ...]


@frozen
class LabelledImage:
    folder: Folder
    name: str
    label_file: str | None

    @property
    def path(self) -> str:
        return self.folder.join(self.name)

    @property
    def key(self) -> Key:
        return *_telling_folders(self.folder), stem_of(self.name)


def _telling_folders(folder: Folder) -> Key:
    return tuple(part for part in folder.parts if not _CONTAINERS.fullmatch(part))


def pair_by_name(top: Folder, extension: str) -> tuple[list[LabelledImage], list[str]]:
    """The images under a folder with their label files, and the label files without an image."""
    folders = list(top.walk())
    files = {
        folder: {stem_of(name): folder.join(name) for name in folder.files_ending(extension)} for folder in folders
    }
    by_place: dict[Key, dict[str, str]] = {}
    for folder, by_stem in files.items():
        by_place.setdefault(_telling_folders(folder), {}).update(by_stem)
    anywhere = {stem: file for by_stem in files.values() for stem, file in by_stem.items()}
    namesakes = (
        [stem for folder in folders for stem in map(stem_of, folder.images) if stem in anywhere] if anywhere else []
    )
    if not namesakes:
        return [], [file for by_stem in files.values() for file in by_stem.values()]
    if not any(by_place[_telling_folders(folder)].keys() & map(stem_of, folder.images) for folder in folders):
        # The folders have names that we do not know. The files' own names will do, if each is there once.
        is_unique = len(set(namesakes)) == len(namesakes) and len(anywhere) == sum(map(len, files.values()))
        by_place = dict.fromkeys(by_place, anywhere if is_unique else {})
    images = []
    for folder in folders:
        elsewhere = by_place[_telling_folders(folder)]
        for name in folder.images:
            stem = stem_of(name)
            images.append(LabelledImage(folder, name, files[folder].get(stem) or elsewhere.get(stem)))
    paired = {image.label_file for image in images}
    return images, [file for by_stem in files.values() for file in by_stem.values() if file not in paired]


def drop_derived(origin: object, images: list[LabelledImage]) -> list[LabelledImage]:
    """Without the masks and previews, which would otherwise be trained on as background."""
    labelled = [image for image in images if image.label_file]
    labelled_folders = {image.folder for image in labelled}
    above_labelled = {above for folder in labelled_folders for above in folder.lineage()}
    originals = {stem_of(image.name) for image in labelled}

    def is_derived(image: LabelledImage) -> bool:
        if image.label_file:
            return False
        if image.folder in labelled_folders:
            return derived.is_derived((image.folder, image.name), len(image.folder.parts), originals)
        # A data set of face masks may have the word in a folder above all its images.
        own_folders = [folder for folder in image.folder.lineage() if folder not in above_labelled]
        is_in_masks = any(_MASKS.search(folder.name) for folder in own_folders)
        return is_in_masks or derived.is_derived((image.folder, image.name), 0, originals)

    verdicts = list(map(is_derived, images))
    derived.note_derived(origin, [image.path for image, verdict in zip(images, verdicts, strict=True) if verdict])
    return [image for image, verdict in zip(images, verdicts, strict=True) if not verdict]


def note_orphans(origin: object, file_names: Iterable[str]) -> None:
    """Name the label files that have no image, if there are any."""
    if names := sorted(file_names):
        note(f"{origin}: no image has the name of {abridge(names, 3)}, so they are left out.")


def note_background(origin: object, image_names: Sequence[str], lacking: str) -> None:
    """Name the images that have no label file, if there are any. `lacking` is the format's word for one."""
    if image_names:
        note(f"{origin}: {len(image_names)} images without {lacking} count as background: {abridge(image_names, 3)}.")
