"""Opening any kind of data set, and choosing among its splits."""

from zoo.data.dataset import SPLITS, WHOLE, Dataset
from zoo.data.readers import cifar, flowers102, folders, table
from zoo.errors import ZooError, reason, unknown
from zoo.files import PathLike, as_path


def open_splits(data: PathLike) -> dict[str, Dataset]:
    path = as_path(data, "data")
    try:
        path.stat()
        for read in (cifar.read, flowers102.read, table.read, folders.read):
            if splits := read(path):
                return splits
    except OSError as error:
        raise ZooError(f"cannot read {error.filename or path}: {reason(error)}. Check the path.") from error
    raise ZooError(
        f"{path} holds no labelled images. Give a folder with a folder for each class, a CSV of paths and labels, "
        "CIFAR, or Oxford Flowers-102."
    )


def for_evaluation(data: PathLike, split: str | None) -> tuple[str, Dataset]:
    """The split asked for, or else the test split, or else the validation split, or else the only one."""
    splits = open_splits(data)
    name = (
        SPLITS.get(split.lower(), split)
        if split
        else next(each for each in ("test", "val", WHOLE, "train") if each in splits)
    )
    if name not in splits:
        raise ZooError(f"{data}: {unknown('split', split, splits)}")
    return name, splits[name]
