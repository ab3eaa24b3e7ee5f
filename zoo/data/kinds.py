"""The kinds of target that data sets hold, each with its readers. A task names the kind that it takes."""

from zoo.base.arrays import Array
from zoo.base.notes import Notes
from zoo.data import boxes
from zoo.data.evidence import DataKind, Label, Reader, Strength, open_source, reading
from zoo.data.options import BY_EVIDENCE
from zoo.data.readers import (
    cifar,
    class_lists,
    coco,
    createml,
    csv_boxes,
    csv_labels,
    csv_targets,
    cvat,
    flowers102,
    folders,
    labelme,
    tfrecord,
    voc,
    yolo_txt,
)
from zoo.data.sequences import targets
from zoo.files.paths import PathLike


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
    readers=(),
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


def holds_only_numbers(data: PathLike) -> bool:
    """Whether the data has numbers that cannot be classes, and no class folders that are at least as likely."""
    with Notes().collecting():  # they are given when the data is read
        source = open_source(data, BY_EVIDENCE)
        with reading(source.path):
            if tfrecord.find_files(source.path):
                return True
            strength = csv_targets.strength_of_fractions(source)
            if strength is None or strength == Strength.STATED:
                return strength is not None
            class_folders = folders.find(source)
            return class_folders is None or class_folders.strength == Strength.WEAK
