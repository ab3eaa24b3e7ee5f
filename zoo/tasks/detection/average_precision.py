"""COCO's average precision, by pycocotools."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from zoo.base.arrays import Array
from zoo.data import boxes

_OUT_OF_RANGE = 1e20  # pycocotools ignores a box with such an area, and what matches it: VOC's rule for `difficult`


def average_precision(true: list[Array], predicted: list[Array]) -> dict[int, Array]:
    """For each class that has a true box, AP at the overlaps 0.5, 0.55, ..., 0.95.

    Both hold an array (boxes, 6) for each picture: the corners, the class, and the kind or the score. Fractions of the
    picture serve as corners, because scaling an axis leaves overlaps as they are.
    """
    from pycocotools.cocoeval import COCOeval

    labels = sorted({int(label) for rows in true for label in rows[:, boxes.CLASS]})
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_as_coco(true, labels, _of_kind), _as_coco(predicted, labels, _of_score), "bbox")
        settings = evaluation.params
        settings.areaRng = settings.areaRng[:1]  # all sizes together
        settings.areaRngLbl = settings.areaRngLbl[:1]
        settings.maxDets = [max(100, *map(len, predicted))]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # (overlaps, recalls, classes); -1 for a class without boxes
    return {label: precision[..., place].mean(1) for place, label in enumerate(labels) if precision[0, 0, place] >= 0}


def _of_kind(kind: float) -> dict[str, object]:
    return {"iscrowd": kind == boxes.CROWD, "area": _OUT_OF_RANGE if kind == boxes.DIFFICULT else 1}


def _of_score(score: float) -> dict[str, object]:
    return {"score": score, "area": 1}


def _as_coco(pictures: list[Array], labels: list[int], of_last_column: Callable[[float], dict[str, object]]) -> Any:
    from pycocotools.coco import COCO

    annotations: list[dict[str, object]] = []
    for image, rows in enumerate(pictures):
        for x1, y1, x2, y2, label, last in rows.tolist():
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image,
                "category_id": int(label),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            annotations.append(annotation | of_last_column(last))
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": label} for label in labels],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
