"""A page is a list of sections, each a template with its values. Templates escape all that they are given."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from attrs import frozen

from zoo.evaluation.result import Evaluation
from zoo.inference.scoring import Scored
from zoo.tasks.results import Scores, format_score

GENERATOR = "twinzoo report"

_SCORE_TITLES = {
    "top1": "Top-1 accuracy",
    "top5": "Top-5 accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
    "map": "mAP",
    "map50": "mAP at IoU 0.5",
    "mean_accuracy": "Mean accuracy",
    "miou": "mIoU",
    "pixel_accuracy": "Pixel accuracy",
    "mae": "Mean absolute error",
}


@frozen(eq=False)
class Section:
    title: str
    template: str  # a file in this package
    values: Mapping[str, Any]  # the template knows them as `section`


class Findings(Protocol):
    """A task's part of a report. It sees every example, so it keeps counts, and only the worst few of them."""

    def add(self, example: Scored) -> None: ...

    def sections(self, scores: Scores) -> list[Section]:
        """What follows the overall scores."""


def render(evaluation: Evaluation, sections: Sequence[Section]) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": "{:.1%}".format,
        "thousands": "{:,}".format,
        "counted": _count_noun,
        "brief": _abbreviate,
    }
    overall = {_SCORE_TITLES.get(name, name): format_score(name, value) for name, value in evaluation.overall.items()}
    page = templates.get_template("page.jinja")
    return page.render(generator=GENERATOR, evaluation=evaluation, overall=overall, sections=sections)


def _count_noun(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def _abbreviate(count: int) -> str:
    """For a cell of four characters."""
    if count < 10**4:
        return str(count)
    unit, letter = next(pair for pair in ((10**9, "G"), (10**6, "M"), (10**3, "k")) if count >= pair[0])
    return f"{count / unit:.{1 if count < 9.95 * unit else 0}f}{letter}"
