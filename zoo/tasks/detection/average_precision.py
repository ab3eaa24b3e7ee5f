"""COCO's average precision, by pycocotools."""

import io
from contextlib import redirect_stdout
from typing import Any

from zoo.base.arrays import Array
from zoo.data import boxes

_OUT_OF_RANGE = 1e20  # pycocotools ignores a box with such an area, and what matches it: VOC's rule for `difficult`


def average_precision(true: list[Array], found: list[Array]) -> dict[int, Array]:
    """For each class that has a true box, AP at the overlaps 0.5, 0.55, ..., 0.95.

    Both hold an array for each picture, of corners, the class, and the kind or score. Fractions of the picture serve
    as corners, because scaling an axis leaves overlaps as they are.
    """
    from pycocotools.cocoeval import COCOeval

    labels = sorted({int(label) for rows in true for label in rows[:, boxes.CLASS]})
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(true, labels, False), _index(found, labels, True), "bbox")
        settings = evaluation.params
        settings.areaRng, settings.areaRngLbl = settings.areaRng[:1], settings.areaRngLbl[:1]
        settings.maxDets = [max(100, *map(len, found))]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # by overlap, recall and class
    return {label: precision[..., place].mean(1) for place, label in enumerate(labels) if precision[0, 0, place] >= 0}


def _index(pictures: list[Array], labels: list[int], scored: bool) -> Any:
    from pycocotools.coco import COCO

    annotations: list[dict[str, object]] = []
    for image, rows in enumerate(pictures):
        for x1, y1, x2, y2, label, last in rows.tolist():
            truth = {"iscrowd": last == boxes.CROWD, "area": _OUT_OF_RANGE if last == boxes.DIFFICULT else 1}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image, "category_id": int(label)}
                | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
                | ({"score": last, "area": 1} if scored else truth)
            )
    index = COCO()
    images, categories = ([{"id": each} for each in ids] for ids in (range(len(pictures)), labels))
    index.dataset = {"images": images, "categories": categories, "annotations": annotations}
    index.createIndex()
    return index
