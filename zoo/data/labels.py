"""The names of a data set's classes, and finding them among a model's."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from zoo.base.arrays import Array
from zoo.base.errors import ZooError
from zoo.data.dataset import Dataset, ListedExamples
from zoo.graph.spec import ModelSpec

# Darknet's list of the COCO classes keeps Pascal VOC's words for these.
_COCO_WORDS = {
    "aeroplane": "airplane", "diningtable": "dining table", "motorbike": "motorcycle", "pottedplant": "potted plant",
    "sofa": "couch", "tvmonitor": "tv",
}  # fmt: skip


def tidy_name(name: str) -> str:
    """A class's name, less the differences that nobody can see."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def simplify_name(name: str) -> str:
    """A name regardless of case, of what parts its words, and of Darknet's words for COCO."""
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"[\s_-]+", " ", name).strip().casefold()
    return _COCO_WORDS.get(name, name)


def numbered(count: int) -> tuple[str, ...]:
    """The names of classes or columns that have none."""
    return tuple(map(str, range(count)))


def find_indices(classes: tuple[str, ...], spec: ModelSpec) -> list[int | None]:
    """Each class's index in the model: by id or label, then regardless of case and underscores, then by a synonym.

    None where there is no such label, or more than one.
    """
    exact, simplified, first_synonyms, all_synonyms = (defaultdict[str, set[int]](set) for _ in range(4))
    for index, label in [*enumerate(spec.label_ids), *enumerate(spec.labels)]:
        synonyms = [simplify_name(part) for part in label.split(",")]
        exact[label].add(index)
        simplified[simplify_name(label)].add(index)
        first_synonyms[synonyms[0]].add(index)
        for synonym in synonyms:
            all_synonyms[synonym].add(index)

    def find_index(name: str) -> int | None:
        key = simplify_name(name)
        indices = exact[name] or simplified[key] or first_synonyms[key] or all_synonyms[key]
        return min(indices) if len(indices) == 1 else None

    return [find_index(name) for name in classes]


def of_names(origin: str, paths: list[str], names: list[str]) -> Dataset:
    """A data set of these pictures, from the name of each one's class."""
    tidy_names = {name: tidy_name(name) for name in set(names)}
    classes = sorted_classes(origin, tidy_names.values())
    class_index = {name: index for index, name in enumerate(classes)}
    targets = np.array([class_index[tidy_names[name]] for name in names], np.int64)  # [pictures]
    return Dataset(origin, ListedExamples(paths, targets), classes)


def of_name_sets(origin: str, images: Mapping[str, Collection[str]], order: Sequence[str] | None = None) -> Dataset:
    """A data set of label sets, from the names of each picture's labels. `order` has all names, if the data has one."""
    names = order or {name for name_set in images.values() for name in name_set}
    in_sorted_order = sorted_classes(origin, map(tidy_name, names))
    classes = tuple(dict.fromkeys(map(tidy_name, order))) if order else in_sorted_order
    class_index = {name: index for index, name in enumerate(classes)}
    targets = [np.array([class_index[tidy_name(name)] for name in each], np.int64) for each in images.values()]
    return as_label_sets(Dataset(origin, ListedExamples(list(images), targets), classes))


def as_label_sets(dataset: Dataset) -> Dataset:
    """From one whose targets are an index or several. The vectors are made on demand, since they can be long."""
    return dataset.with_targets(partial(_mark_classes, len(dataset.classes)), dataset.classes)


def _mark_classes(count: int, indices: Array) -> Array:
    marks = np.zeros(count, np.float32)
    marks[indices] = 1
    return marks


def sorted_classes(origin: str, names: Iterable[str]) -> tuple[str, ...]:
    """In plain sorted order, as in Keras and torchvision."""
    classes = tuple(sorted(set(names)))
    spellings: dict[str, str] = {}
    for name in classes:
        key = unicodedata.normalize("NFKC", name).casefold().strip(". ")
        other = spellings.setdefault(key, name)
        if other != name and len(name) > 1:  # single letters can be classes in both cases
            raise ZooError(f"{origin} has both {other!r} and {name!r}. Spell one class one way, and two more apart.")
    return classes
