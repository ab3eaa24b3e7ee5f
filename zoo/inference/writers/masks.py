"""A segmenter's answers as a data set: a copy of each picture in `images`, and its palette PNG in `masks`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from zoo.data.masks import palette
from zoo.files.new_files import new_folder
from zoo.inference.result import Result
from zoo.inference.writers import pictures
from zoo.inference.writers.job import Add, Job


@contextmanager
def of_predictions(job: Job) -> Iterator[Add]:
    places = pictures.Places(job)

    def add(image: str, result: Result) -> None:
        assert result.mask is not None
        images, masks = (root / part / places.folder_of(image) for part in ("images", "masks"))
        for folder in (images, masks):
            folder.mkdir(parents=True, exist_ok=True)
        mask_file = pictures.name_label_file(masks, image, ".png")
        mask = Image.fromarray(result.mask)
        mask.putpalette(palette().tobytes())
        mask.save(mask_file)
        pictures.copy_upright(Path(image), images / mask_file.name)

    with new_folder(job.path) as root:
        yield add
        pictures.write_lines(root / pictures.NAMES, pictures.class_names(job))
