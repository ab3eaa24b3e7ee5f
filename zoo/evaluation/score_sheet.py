"""The saved history of `zoo eval`: a table and a plot of the scores so far."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from zoo.base.errors import ZooError
from zoo.evaluation.evaluate import Evaluation
from zoo.files import plots
from zoo.files.paths import atomic

TABLE, PLOT = "scores.csv", "scores.png"


def check_free(folder: Path) -> None:
    if existing := [folder / name for name in (TABLE, PLOT) if os.path.exists(folder / name)]:
        raise ZooError(f"{existing[0]} exists. Choose another --out, or remove it.")


def write(folder: Path, results: Sequence[Evaluation]) -> None:
    rows = [
        {"model": _inert(each.model), "data": _inert(each.data), "split": each.split, "count": each.count}
        | {"precision": each.precision, "engine": each.engine}
        | each.overall
        | each.costs
        | {f"{kind}:{name}": value for kind, values in each.itemized.items() for name, value in values.items()}
        for each in results
    ]
    with atomic(folder / TABLE) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)
    metric = results[0].metric
    lines: dict[str, list[tuple[str, float]]] = {}
    for each, title in zip(results, titles(results, by_model=False), strict=True):
        if each.metric == metric:
            lines.setdefault(title or each.split, []).append((each.model, each.overall[metric]))
    plots.comparison(folder / PLOT, metric, lines)


def titles(results: Sequence[Evaluation], by_model: bool) -> list[str]:
    """For each result, what sets it apart from the others."""
    keys = [key for key in ("data", "split", "precision") if len({getattr(each, key) for each in results}) > 1]
    return [" ".join(getattr(each, key) for key in ["model"] * by_model + keys) for each in results]


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
