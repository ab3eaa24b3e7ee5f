"""Finding a data set's classes among a model's."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.graph.spec import ModelSpec

# Darknet's list of the COCO classes keeps Pascal VOC's words for these.
_COCO_WORDS = {
    "aeroplane": "airplane", "diningtable": "dining table", "motorbike": "motorcycle", "pottedplant": "potted plant",
    "sofa": "couch", "tvmonitor": "tv",
}  # fmt: skip


def _plain(name: str) -> str:
    plain = re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
    return _COCO_WORDS.get(plain, plain)


def tidied(name: str) -> str:
    """A class's name, less the differences that nobody can see."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def numbered(count: int) -> tuple[str, ...]:
    """The names of classes or columns that have none."""
    return tuple(map(str, range(count)))


def by_name(classes: tuple[str, ...], spec: ModelSpec) -> list[int | None]:
    """Each class's index in the model: by id or label, then regardless of case and underscores, then by a synonym.

    None where there is no such label, or more than one.
    """
    tables: list[dict[str, set[int]]] = [{}, {}, {}, {}]
    for index, name in [*enumerate(spec.label_ids), *enumerate(spec.labels)]:
        synonyms = [_plain(part) for part in name.split(",")]
        for table, keys in zip(tables, ([name], [_plain(name)], synonyms[:1], synonyms), strict=True):
            for key in keys:
                table.setdefault(key, set()).add(index)
    found = [
        tables[0].get(name) or next(filter(None, (table.get(_plain(name)) for table in tables[1:])), set())
        for name in classes
    ]
    return [min(indices) if len(indices) == 1 else None for indices in found]


def of_names(origin: str, paths: list[str], names: list[str]) -> Dataset:
    classes = sorted_classes(origin, names)
    index = {name: place for place, name in enumerate(classes)}
    return Dataset(origin, ListedExamples(paths, np.array([index[name] for name in names], np.int64)), classes)


def sorted_classes(origin: str, names: Iterable[str]) -> tuple[str, ...]:
    """In plain sorted order, as in Keras and torchvision."""
    classes = tuple(sorted(set(names)))
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
        if other != name and len(name) > 1:  # single letters can be classes in both cases
            raise ZooError(f"{origin} has both {other!r} and {name!r}. Spell one class one way, and two more apart.")
    return classes
