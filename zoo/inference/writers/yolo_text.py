"""Predictions as a YOLO data set: a copy of each picture, with its text file beside it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from zoo.data.split_names import WHOLE, split_in
from zoo.files.new_files import new_folder
from zoo.inference.result import Result
from zoo.inference.writers import pictures
from zoo.inference.writers.job import Add, Job


@contextmanager
def of_predictions(job: Job) -> Iterator[Add]:
    places = pictures.Places(job)
    names = pictures.class_names(job)
    folders: set[Path] = set()

    def add(image: str, result: Result) -> None:
        folder = places.folder_of(image)
        if folder not in folders:
            folders.add(folder)
            (root / folder).mkdir(parents=True, exist_ok=True)
            pictures.write_lines(root / folder / pictures.NAMES, names)  # labelImg looks for it in each folder
        label_file = pictures.name_label_file(root / folder, image, ".txt")
        pictures.write_lines(label_file, _format_boxes(result))
        pictures.copy_upright(Path(image), label_file)

    with new_folder(job.path) as root:
        yield add
        pictures.write_lines(root / pictures.NAMES, names)
        settings = _find_splits(folders) | {"nc": len(names), "names": names}
        (root / "data.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), "utf-8")


def _format_boxes(result: Result) -> Iterator[str]:
    """Without the score, since labelling tools take five columns."""
    width, height = result.size or (1, 1)
    for prediction in result.predictions:
        x1, y1, x2, y2 = prediction.box or ()
        fractions = ((x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height)
        yield " ".join([str(prediction.index), *(f"{fraction:.6f}" for fraction in fractions)])


def _find_splits(folders: Iterable[Path]) -> dict[str, object]:
    """Those that the folders' names give, if each picture is in one and some are for training. Else all train."""
    tops = sorted({_split_folder(folder.parts) for folder in folders})
    by_split: dict[str, list[str]] = {}
    for parts in tops:
        by_split.setdefault(split_in(parts), []).append("/".join(parts))
    if WHOLE in by_split or "train" not in by_split:
        return {"train": "."}
    return dict(by_split)


def _split_folder(parts: Sequence[str]) -> tuple[str, ...]:
    """The path up to the first folder that names a split. Empty if none does."""
    return next((tuple(parts[:end]) for end in range(1, len(parts) + 1) if split_in(parts[:end]) != WHOLE), ())
