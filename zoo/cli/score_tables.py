"""The tables that `zoo eval` prints. A task names its scores, so the columns come from the results."""

from collections.abc import Mapping
from statistics import fmean

from zoo.base.errors import abridge
from zoo.cli.output import print_table, say
from zoo.evaluation import score_sheet
from zoo.evaluation.result import Evaluation
from zoo.tasks.results import format_score

_MOST_ITEMS = 20
_CLASS_COLUMNS = {"per_class_precision": "precision", "per_class_recall": "recall", "per_class_f1": "f1"}


def print_scores(results: list[Evaluation], several_datasets: bool) -> None:
    """A row of overall scores for each result, and then a table for each breakdown, such as `per_class`."""
    _print_overall(results, several_datasets)
    compares_precisions = bool(results[0].costs)
    several_models = len({result.model for result in results}) > 1
    titles = score_sheet.make_titles(results, by_model=several_models or not compares_precisions)
    breakdowns = dict.fromkeys(name for result in results for name in result.itemized)
    for breakdown in breakdowns:
        if breakdown not in _CLASS_COLUMNS:
            say()
            _print_breakdown(breakdown, results, titles)
    for result, title in zip(results, titles, strict=True):
        _print_absent_classes(result, title)


def _print_overall(results: list[Evaluation], several_datasets: bool) -> None:
    metrics = list(dict.fromkeys(name for result in results for name in result.overall))
    costs = list(results[0].costs)
    facts = ["model", "data", "split"] if several_datasets else ["model", "split"]
    if costs:
        facts += ["precision", "engine"]
    facts.append("count")
    rows = []
    for result in results:
        row = [getattr(result, name) for name in facts]
        row += [_format_score(result.overall, name) for name in metrics]
        row += [_format_cost(result.costs, name) for name in costs]
        rows.append(row)
    print_table([*facts, *metrics, *costs], rows, right=["count", *metrics, *costs])


def _print_breakdown(breakdown: str, results: list[Evaluation], titles: list[str]) -> None:
    """A row for each item, such as a class, and a column for each result. The first that has it picks the rows.

    A lone result has room for each class's precision, recall and F1 too.
    """
    first = next(result for result in results if breakdown in result.itemized)
    first_scores = first.itemized[breakdown]
    items = list(first_scores)
    if len(items) > _MOST_ITEMS:
        items = sorted(items, key=lambda item: first_scores[item])[:_MOST_ITEMS]
        say(f"the {_MOST_ITEMS} weakest; --json gives all")
    columns = [result.itemized.get(breakdown, {}) for result in results]
    if len(results) == 1 and breakdown == "per_class":
        beside = [name for name in _CLASS_COLUMNS if name in first.itemized]
        own_title = _name_class_score(first)
        if own_title == "top1":  # which for one class is its recall
            own_title, beside = "recall", [name for name in beside if name != "per_class_recall"]
        columns += [first.itemized[name] for name in beside]
        titles = [own_title, *(_CLASS_COLUMNS[name] for name in beside)]
    rows = [[item, *(_format_item(breakdown, column, item) for column in columns)] for item in items]
    print_table([_make_heading(breakdown, first), *titles], rows, right=titles)


def _print_absent_classes(result: Evaluation, title: str) -> None:
    """A model of 1,000 classes that is scored on five has macro scores near 0, however good it is."""
    f1, with_pictures = result.per_class_f1 or {}, result.per_class or {}
    absent = [name for name in f1 if name not in with_pictures]
    if absent and with_pictures:
        own_f1 = format_score("macro_f1", fmean(f1[name] for name in with_pictures))
        own_map = "" if result.map is None else f", and map {format_score('map', fmean(with_pictures.values()))}"
        say(
            f"{title}: the macro scores count 0 for {len(absent)} of {len(f1)} classes, which have no picture here: "
            f"{abridge(absent, 3)}. Without those, macro_f1 is {own_f1}{own_map}."
        )


def _name_class_score(result: Evaluation) -> str:
    return next(iter(result.overall)).replace("miou", "iou")


def _make_heading(breakdown: str, result: Evaluation) -> str:
    """`per_class` and `per_output` break down the task's first score. Any other table goes by its name."""
    first_metric = _name_class_score(result)
    headings = {
        "per_class": f"{first_metric} by class",
        "per_class_50": "map50 by class",
        "per_output": f"{first_metric} by output",
    }
    return headings.get(breakdown, breakdown)


def _format_score(scores: Mapping[str, float], name: str) -> str:
    return format_score(name, scores[name]) if name in scores else ""


def _format_item(breakdown: str, scores: Mapping[str, float], item: str) -> str:
    return format_score(breakdown, scores[item]) if item in scores else ""


def _format_cost(costs: Mapping[str, float], name: str) -> str:
    if name not in costs:
        return ""
    return f"{costs[name]:.2%}" if name == "agreement" else f"{costs[name]:.1f}"
