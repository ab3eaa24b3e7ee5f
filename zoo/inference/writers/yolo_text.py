"""Predictions as a YOLO data set: a copy of each picture, with its text file beside it."""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from zoo.data.image_names import is_image_name
from zoo.data.images import UPRIGHT, read_image, stored_size
from zoo.data.split_names import WHOLE, split_in
from zoo.files.new_files import new_folder
from zoo.inference.predictor import Result
from zoo.inference.writers.job import Add, Job

_NAMES = "classes.txt"  # labelImg looks for it in each folder


@contextmanager
def of_predictions(job: Job) -> Iterator[Add]:
    """The pictures keep their folders, from the innermost that holds them all."""
    top = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in job.originals])
    names = [" ".join(label.split()) for label in job.labels]  # each on one line
    folders: set[Path] = set()

    def add(image: str, result: Result) -> None:
        parts = Path(os.path.abspath(image)).parent.relative_to(top).parts
        folder = Path(*map(_unhide, parts))
        if folder not in folders:
            folders.add(folder)
            (root / folder).mkdir(parents=True, exist_ok=True)
            _write_lines(root / folder / _NAMES, names)
        label_file = _name_label_file(root / folder, _unhide(Path(image).stem))
        _write_lines(label_file, _format_boxes(result))
        _copy_upright(Path(image), label_file)

    with new_folder(job.path) as root:
        yield add
        _write_lines(root / _NAMES, names)
        settings = _find_splits(folders) | {"nc": len(names), "names": names}
        (root / "data.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False), "utf-8")


def _unhide(name: str) -> str:
    """Readers pass hidden files and folders by."""
    return f"_{name}" if name.startswith(".") else name


def _name_label_file(folder: Path, stem: str) -> Path:
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(file for each in stems if not (file := folder / f"{each}.txt").exists())


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def _format_boxes(result: Result) -> Iterator[str]:
    """Without the score, since labelling tools take five columns."""
    width, height = result.size or (1, 1)
    for prediction in result.predictions:
        x1, y1, x2, y2 = prediction.box or ()
        fractions = ((x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height)
        yield " ".join([str(prediction.index), *(f"{fraction:.6f}" for fraction in fractions)])


def _copy_upright(image: Path, label_file: Path) -> None:
    """Tools differ in whether they heed EXIF, so a picture that it turns is saved turned."""
    _, _, orientation = stored_size(image)
    if orientation == UPRIGHT and is_image_name(image.name):
        shutil.copyfile(image.expanduser(), label_file.with_suffix(image.suffix))
    elif image.suffix.lower() in (".jpg", ".jpeg"):
        read_image(image).save(label_file.with_suffix(image.suffix), quality=95, subsampling=0)
    else:
        read_image(image).save(label_file.with_suffix(".png"))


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
