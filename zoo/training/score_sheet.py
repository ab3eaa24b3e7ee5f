"""The saved history of `zoo eval`: a table and a plot of the scores so far."""

import csv
from collections.abc import Sequence
from pathlib import Path

from zoo.files import atomic
from zoo.training import plots
from zoo.training.evaluation import Evaluation

TABLE, PLOT = "scores.csv", "scores.png"


def write(folder: Path, results: Sequence[Evaluation]) -> None:
    rows = [
        {"model": _inert(each.model), "data": _inert(each.data), "split": each.split, "count": each.count}
        | each.overall
        | {f"{kind}:{name}": value for kind, values in each.itemized.items() for name, value in values.items()}
        for each in results
    ]
    with atomic(folder / TABLE) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)
    metric, several = results[0].metric, len({each.data for each in results}) > 1
    lines: dict[str, list[tuple[str, float]]] = {}
    for each in (each for each in results if each.metric == metric):
        title = f"{each.split} of {Path(each.data).name}" if several else each.split
        lines.setdefault(title, []).append((each.model, each.overall[metric]))
    plots.comparison(folder / PLOT, metric, lines)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
