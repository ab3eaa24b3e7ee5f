"""The kinds of target that data sets hold, each with its readers. A task names the kind that it takes."""

from functools import partial

from zoo.data.readers import cifar, coco, csv_labels, csv_targets, flowers102, folders, tfrecord, voc, yolo_txt
from zoo.data.splits import DataKind, reading
from zoo.files.paths import PathLike, as_path

CLASSES = DataKind(
    lambda options: (cifar.read, flowers102.read, csv_labels.read, folders.read),
    "labelled images. Give a folder with a folder for each class, a CSV of paths and labels, CIFAR, or Oxford "
    "Flowers-102",
)
NUMBERS = DataKind(
    lambda options: (partial(tfrecord.read, max_bad_records=options.max_bad_records), csv_targets.read),
    "images with numbers. Give a CSV of paths and targets, TFRecord files, or a folder with either",
)
BOXES = DataKind(
    lambda options: (voc.read, coco.read, yolo_txt.read),
    "images with boxes. Give a folder with Pascal VOC XML, COCO JSON or YOLO text files beside its images",
)


def holds_only_numbers(data: PathLike) -> bool:
    path = as_path(data, "data")
    with reading(path):
        return bool(tfrecord.find_files(path)) or csv_targets.holds_fractions(path)
