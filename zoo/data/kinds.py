"""The kinds of target that data sets hold, each with its readers. A task names the kind that it takes."""

from collections.abc import Callable

from attrs import evolve

from zoo.base.arrays import Array
from zoo.data import boxes, masks
from zoo.data.dataset import Dataset
from zoo.data.evidence import DataKind, Deferred, Evidence, Label, Reader, Source, Strength
from zoo.data.labels import as_label_sets
from zoo.data.options import BY_EVIDENCE
from zoo.data.readers import (
    cifar,
    class_lists,
    coco,
    coco_masks,
    createml,
    csv_boxes,
    csv_label_sets,
    csv_labels,
    csv_targets,
    cvat,
    flowers102,
    folders,
    labelme,
    labelme_masks,
    mask_folders,
    mask_lists,
    tfrecord,
    voc,
    yolo_masks,
    yolo_txt,
)
from zoo.data.sequences import targets


def _class_labels(target: Array, classes: tuple[str, ...]) -> list[Label]:
    index = int(target)
    return [Label(classes[index], index)]


def _set_labels(target: Array, classes: tuple[str, ...]) -> list[Label]:
    return [Label(classes[index], index) for index in target.nonzero()[0].tolist()]


def _number_labels(target: Array, columns: tuple[str, ...]) -> list[Label]:
    return [Label(f"{column} {value:g}") for column, value in zip(columns, target.tolist(), strict=True)]


def _box_labels(target: Array, classes: tuple[str, ...]) -> list[Label]:
    return [
        Label(classes[int(index)], int(index), tuple(corners), is_optional=kind != boxes.PLAIN)
        for *corners, index, kind in target.tolist()
    ]


def _mask_labels(target: Array, classes: tuple[str, ...]) -> list[Label]:
    return _set_labels(masks.count_pixels(target)[: len(classes)], classes)


def _one_label_each(find_classes: Callable[[Source], Evidence | None]) -> Callable[[Source], Evidence | None]:
    """A reader of classes, as one of label sets."""

    def convert(split: Dataset | Deferred) -> Dataset | Deferred:
        if isinstance(split, Deferred):
            return evolve(split, read=lambda: as_label_sets(split.read()))
        return as_label_sets(split)

    def find(source: Source) -> Evidence | None:
        found = find_classes(source)
        if found is None:
            return None
        return evolve(found, read=lambda: {name: convert(split) for name, split in found.read().items()})

    return find


def _find_folders_alone(source: Source) -> Evidence | None:
    """A folder gives a picture one label, so it is no rival to a file that gives it several."""
    has_rival = csv_label_sets.strength_of_several(source) or class_lists.has_several_labels(source)
    return None if has_rival and source.options.reader is None else folders.find(source)


# Stored runs pin the order of the examples, so a new reader goes after those that could give the same ones.
CLASSES = DataKind(
    readers=(
        Reader("cifar", cifar.find),
        Reader("flowers102", flowers102.find),
        Reader("csv", csv_labels.find_named),
        Reader("folders", folders.find),
        Reader("csv", csv_labels.find_others),
        Reader("lists", class_lists.find),
        Reader("lists", class_lists.find_unlabelled),
    ),
    wanted="labelled images. Give a folder with a folder for each class, a CSV or lists of paths and labels, CIFAR, or "
    "Oxford Flowers-102",
    labels=_class_labels,
    encode=targets.encode_classes,
)
# A target is a float32 vector over the classes: 1 for each that the picture has, and 0 for the others.
LABEL_SETS = DataKind(
    readers=(
        Reader("cifar", _one_label_each(cifar.find)),
        Reader("flowers102", _one_label_each(flowers102.find)),
        Reader("csv", csv_label_sets.find),
        Reader("folders", _one_label_each(_find_folders_alone)),
        Reader("lists", class_lists.find_label_sets),
        Reader("lists", _one_label_each(class_lists.find_unlabelled)),
    ),
    wanted="images with labels. Give a CSV of images and their labels, or a folder with a folder for each class",
    labels=_set_labels,
    encode=targets.encode_label_sets,
    is_meant_by=targets.Targets.are_only_label_sets,
)
NUMBERS = DataKind(
    readers=(Reader("tfrecord", tfrecord.find), Reader("csv", csv_targets.find)),
    wanted="images with numbers. Give a CSV of paths and targets, TFRecord files, or a folder with either",
    labels=_number_labels,
    encode=targets.encode_numbers,
    is_meant_by=targets.Targets.are_only_numbers,
)
BOXES = DataKind(
    readers=(
        Reader("voc", voc.find),
        Reader("coco", coco.find),
        Reader("yolo", yolo_txt.find),
        Reader("labelme", labelme.find),
        Reader("cvat", cvat.find),
        Reader("createml", createml.find),
        Reader("csv", csv_boxes.find),
    ),
    wanted="images with boxes. Give a folder with the images and their Pascal VOC, COCO, YOLO, LabelMe, CVAT, CreateML "
    "or CSV files",
    labels=_box_labels,
    encode=targets.encode_boxes,
    has_boxes=True,
)
# A target is a mask, as `masks.py` describes it.
MASKS = DataKind(
    readers=(
        Reader("lists", mask_lists.find),
        Reader("voc", mask_folders.find_voc),
        Reader("folders", mask_folders.find),
        Reader("coco", coco_masks.find),
        Reader("labelme", labelme_masks.find),
        Reader("yolo", yolo_masks.find),
    ),
    wanted="images with masks. Give a folder with images/ and masks/ whose files have the same names, PaddleSeg's "
    "lists, or the images with their COCO, LabelMe or YOLO polygons",
    labels=_mask_labels,
    encode=targets.encode_masks,
    is_meant_by=targets.Targets.are_masks,
    has_masks=True,
)


def holds_only_numbers(source: Source) -> bool:
    """Whether the data has numbers that cannot be classes, and no class folders that are at least as likely."""
    source = evolve(source, options=BY_EVIDENCE)
    if tfrecord.find_files(source.path):
        return True
    return _outweighs_folders(source, csv_targets.strength_of_fractions(source))


def holds_label_sets(source: Source) -> bool:
    """Whether the data gives a picture several labels, and has no class folders that are at least as likely."""
    reader = (source.options.reader or "").lower()
    if reader in ("", "lists") and class_lists.has_several_labels(source):
        return True
    strength = csv_label_sets.strength_of_several(source) if reader in ("", "csv") else None
    return strength is not None if reader else _outweighs_folders(source, strength)


def _outweighs_folders(source: Source, strength: Strength | None) -> bool:
    if strength is None or strength == Strength.STATED:
        return strength is not None
    class_folders = folders.find(source)
    return class_folders is None or class_folders.strength == Strength.WEAK
