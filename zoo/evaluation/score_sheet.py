"""The saved history of `zoo eval`: a table and a plot of the scores so far."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from zoo.base.errors import ZooError
from zoo.evaluation.result import Evaluation
from zoo.files import plots
from zoo.files.paths import atomic
from zoo.files.tables import escape_formula

TABLE = "scores.csv"
PLOT = "scores.png"


def check_free(folder: Path) -> None:
    for path in (folder / TABLE, folder / PLOT):
        if os.path.exists(path):
            raise ZooError(f"{path} exists. Choose another --out, or remove it.")


def write(folder: Path, results: Sequence[Evaluation]) -> None:
    _write_table(folder / TABLE, results)
    _write_plot(folder / PLOT, results)


def make_titles(results: Sequence[Evaluation], by_model: bool) -> list[str]:
    """For each result, what sets it apart from the others."""
    facts = ["model"] if by_model else []
    for fact in ("data", "split", "precision"):
        values = {getattr(result, fact) for result in results}
        if len(values) > 1:
            facts.append(fact)
    return [" ".join(getattr(result, fact) for fact in facts) for result in results]


def _write_table(path: Path, results: Sequence[Evaluation]) -> None:
    rows = [_make_row(result) for result in results]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows(rows)


def _make_row(result: Evaluation) -> dict[str, object]:
    row: dict[str, object] = {
        "model": escape_formula(result.model),
        "data": escape_formula(result.data),
        "split": result.split,
        "count": result.count,
        "precision": result.precision,
        "engine": result.engine,
        **result.overall,
        **result.costs,
    }
    for breakdown, scores in result.itemized.items():
        for item, score in scores.items():
            row[f"{breakdown}:{item}"] = score
    return row


def _write_plot(path: Path, results: Sequence[Evaluation]) -> None:
    """The first result's metric, over the models. Results of a task with another metric are left out."""
    metric = results[0].metric
    lines: dict[str, list[tuple[str, float]]] = {}
    for result, title in zip(results, make_titles(results, by_model=False), strict=True):
        if result.metric == metric:
            points = lines.setdefault(title or result.split, [])
            points.append((result.model, result.overall[metric]))
    plots.comparison(path, metric, lines)
