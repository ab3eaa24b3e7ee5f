"""The table of scores for each class or output."""

from collections.abc import Mapping

from attrs import frozen

from zoo.evaluation.recorders import Pass
from zoo.evaluation.report.page import Section
from zoo.inference.scoring import Scored
from zoo.tasks.results import Scores, format_score

PRECISION_AND_RECALL = {"per_class_f1": "F1", "per_class_precision": "Precision", "per_class_recall": "Recall"}


@frozen
class _Row:
    name: str
    cells: list[str]
    share: float  # its first score, for the length of a bar


def score_table(
    scores: Scores,
    columns: Mapping[str, str],
    counts: Mapping[str, Mapping[str, int]],
    note: str = "",
    item: str = "class",
) -> Section:
    """`columns` give titles to itemized scores, of which the first sorts the rows. `counts` are by title and item."""
    tables = {name: scores.itemized[name] for name in columns if name in scores.itemized}
    first = next(iter(tables.values()))
    rows = []
    for name in sorted(first, key=first.__getitem__):
        cells = [format_score(score, table[name]) if name in table else "" for score, table in tables.items()]
        cells += [f"{table.get(name, 0):,}" for table in counts.values()]
        rows.append(_Row(name, cells, min(max(first[name], 0), 1)))
    titles = [*map(columns.__getitem__, tables), *counts]
    return Section(f"Scores by {item}", "scores.jinja", {"item": item, "titles": titles, "rows": rows, "note": note})


class ScoresAlone:
    """The Findings of a task that has none of its own."""

    def __init__(self, scoring: Pass) -> None:
        """It needs nothing but the scores."""

    def add(self, example: Scored) -> None:
        """Likewise."""

    def sections(self, scores: Scores) -> list[Section]:
        return [score_table(scores, {name: name for name in scores.itemized}, {})] if scores.itemized else []
