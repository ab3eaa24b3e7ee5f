"""COCO results: one JSON list, with an entry for each box."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from zoo.data.labels import simplify_name
from zoo.files.paths import atomic
from zoo.inference.result import Result
from zoo.inference.writers.job import Add, Job

# COCO's categories by id, from 1. A dash stands for an id that it does not use.
_CATEGORIES = """
    person bicycle car motorcycle airplane bus train truck boat traffic_light
    fire_hydrant - stop_sign parking_meter bench bird cat dog horse sheep
    cow elephant bear zebra giraffe - backpack umbrella - -
    handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove
    skateboard surfboard tennis_racket bottle - wine_glass cup fork knife spoon
    bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut
    cake chair couch potted_plant bed - dining_table - - toilet
    - tv laptop mouse remote keyboard cell_phone microwave oven toaster
    sink refrigerator - book clock vase scissors teddy_bear hair_drier toothbrush
"""
_COCO_IDS = {simplify_name(name): number for number, name in enumerate(_CATEGORIES.split(), 1) if name != "-"}
_MOST_DIGITS = 15  # of a whole number that every reader of JSON keeps exact


def number_categories(names: Sequence[str]) -> list[int]:
    """The classes count from 1. Where all of COCO's are among them, those have COCO's ids, and others come after."""
    keys = list(map(simplify_name, names))
    if not _COCO_IDS.keys() <= set(keys):
        return list(range(1, len(names) + 1))
    last = max(_COCO_IDS.values())
    return [_COCO_IDS.get(key, last + number) for number, key in enumerate(keys, 1)]


class ImageIds:
    """For pictures that have none: the file's stem, as a number if it is one. Where that is taken, the path."""

    def __init__(self) -> None:
        self._taken: set[int | str] = set()

    def assign(self, path: str) -> int | str:
        stem = Path(path).stem
        is_number = stem.isascii() and stem.isdecimal() and len(stem.lstrip("0")) <= _MOST_DIGITS
        usual = int(stem) if is_number else stem
        image_id = os.path.join(os.curdir, path) if usual in self._taken else usual  # no stem has a slash
        self._taken.add(usual)
        return image_id


class ResultList:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._separator = "\n"

    def add(self, image: tuple[object, str], category: tuple[object, str], box: Sequence[float], score: float) -> None:
        """The image and the category are each an id and a name, and the box is its corners."""
        image_id, file_name = image
        category_id, category_name = category
        x1, y1, x2, y2 = box
        entry = {
            "image_id": image_id,
            "category_id": category_id,
            "bbox": [round(value, 8) for value in (x1, y1, x2 - x1, y2 - y1)],
            "score": score,  # rounding would make ties, which change the ranking
            "file_name": file_name,
            "category_name": category_name,
        }
        self._file.write(self._separator + json.dumps(entry))
        self._separator = ",\n"


@contextmanager
def write_results(path: Path) -> Iterator[ResultList]:
    with atomic(path) as partial, partial.open("w", encoding="ascii") as file:
        file.write("[")
        yield ResultList(file)
        file.write("\n]\n")


@contextmanager
def of_predictions(job: Job) -> Iterator[Add]:
    category_ids = number_categories(job.labels)
    image_ids = ImageIds()

    def add(image: str, result: Result) -> None:
        image_id = image_ids.assign(image)
        for each in result.predictions:
            results.add((image_id, image), (category_ids[each.index], each.label), each.box or (), each.score)

    with write_results(job.path) as results:
        yield add
