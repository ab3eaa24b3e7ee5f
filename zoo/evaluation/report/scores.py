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
    """`columns` give titles to itemized scores, and the first sorts the rows. `counts` are by title and item.

    The first count is of an item's examples. An item without any comes last, since its score says little.
    """
    tables = {name: scores.itemized[name] for name in columns if name in scores.itemized}
    first = next(iter(tables.values()))
    examples = next(iter(counts.values()), dict.fromkeys(first, 1))
    absent = {name for name in first if not examples.get(name)}
    rows = []
    for name in sorted(first, key=lambda name: (name in absent, first[name], -examples.get(name, 0))):
        cells = [format_score(score, table[name]) if name in table else "" for score, table in tables.items()]
        cells += [f"{table.get(name, 0):,}" for table in counts.values()]
        rows.append(_Row(name, cells, min(max(first[name], 0), 1)))
    titles = [*map(columns.__getitem__, tables), *counts]
    values = {"item": item, "titles": titles, "rows": rows, "note": note, "num_absent": len(absent)}
    return Section(f"Scores by {item}", "scores.jinja", values)


class ScoresAlone:
    """The Findings of a task that has none of its own."""

    def __init__(self, scoring: Pass) -> None:
        """It needs nothing but the scores."""

    def add(self, example: Scored) -> None:
        """Likewise."""

    def sections(self, scores: Scores) -> list[Section]:
        return [score_table(scores, {name: name for name in scores.itemized}, {})] if scores.itemized else []
