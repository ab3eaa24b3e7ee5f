"""`zoo list`: the registered models, or their weights, with what it takes to choose among them."""

import logging
import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import click
from attrs import frozen

from zoo import registry
from zoo.base.errors import ZooError, suggest
from zoo.base.natural_order import natural_key
from zoo.cli import options
from zoo.cli.output import format_shape, print_json, print_table
from zoo.graph.spec import ModelSpec
from zoo.weights import catalog

log = logging.getLogger(__name__)


@frozen(slots=False)
class _Row:
    """A model with one of its tags. `cfg` holds the fields that it is described with."""

    model: str
    tag: str | None
    cfg: dict[str, Any]

    @cached_property
    def spec(self) -> ModelSpec | None:
        """None for a hand-written model. It is made on first use, since a list of names needs none."""
        entry = registry.find(self.model)
        return entry.describe(**self.cfg) if entry.family else None

    @property
    def release(self) -> catalog.Release | None:
        return catalog.releases(self.model)[self.tag] if self.tag else None


def _rank_top1(row: _Row) -> tuple[int, float] | None:
    """The best comes first, within each data set."""
    if row.release is None or row.release.top1 is None:
        return None
    return list(catalog.DATA_SETS).index(row.release.labels), -row.release.top1


# Each gives None where the row lacks a value.
_SORT_KEYS: dict[str, Callable[[_Row], Any]] = {
    "model": lambda row: natural_key(row.model),
    "tag": lambda row: row.tag,
    "input": lambda row: row.spec and math.prod(row.spec.input_size),
    "parameters": lambda row: row.spec and row.spec.num_params,
    "GMACs": lambda row: row.spec and row.spec.macs,
    "top-1": _rank_top1,
    "dataset": lambda row: row.release and row.release.data_set.name,
    "licence": lambda row: row.release and row.release.license,
    "checked": lambda row: row.release and row.release.checked,
}
# Other titles of the columns, and their keys in JSON.
_SYNONYMS = {
    "name": "model",
    "weights": "tag",
    "input_size": "input",
    "params": "parameters",
    "num_params": "parameters",
    "macs": "GMACs",
    "license": "licence",
}
_NUMERIC = ("parameters", "GMACs", "top-1")


@click.command("list")
@click.argument("pattern", default="*")
@click.option("--pretrained", is_flag=True, help="Only models that have weights.")
@click.option("--details", is_flag=True, help="A row for each weight tag, with its licence.")
@click.option("--sort", metavar="COLUMN", help=f"One of {', '.join(_SORT_KEYS)}. The best top-1 comes first.")
@options.as_json
def command(pattern: str, pretrained: bool, details: bool, sort: str | None, as_json: bool) -> None:
    """List the models whose names match PATTERN, such as 'resnet*', with the published top-1 of their weights."""
    column = "model" if sort is None else _find_column(sort)
    names = _find_names(pattern, pretrained or details)
    rows = _sorted(_list_tags(names) if details else _list_models(names), column)
    if as_json:
        print_json([_tag_to_json(row) if details else row.model for row in rows])
    elif rows and details:
        header = ["model", "tag", "input", "parameters", "GMACs", "top-1", "dataset", "licence", "checked"]
        print_table(header, map(_format_tag, rows), right=_NUMERIC)
        _note_terms(rows)
    elif rows:
        header = ["model", "input", "parameters", "GMACs", "top-1", "dataset", "weights"]
        print_table(header, map(_format_model, rows), right=_NUMERIC)


def _find_column(title: str) -> str:
    def simplify(text: str) -> str:
        return re.sub(r"[\s_-]", "", text.lower())

    for spelling in (*_SORT_KEYS, *_SYNONYMS):
        if simplify(spelling) == simplify(title):
            return _SYNONYMS.get(spelling, spelling)
    raise ZooError(f"--sort {title!r:.60} is not a column. Choose from {', '.join(_SORT_KEYS)}.")


def _find_names(pattern: str, needs_weights: bool) -> list[str]:
    names = registry.list_models(pattern, needs_weights)
    if not names:
        advice = suggest(pattern, registry.list_models(pretrained=needs_weights))
        log.warning("no model %smatches %r. %s", "with weights " if needs_weights else "", pattern, advice)
    return names


def _list_models(names: list[str]) -> list[_Row]:
    """Each as its name builds it, with its default tag."""
    return [_Row(name, next(iter(catalog.releases(name)), None), {}) for name in names]


def _list_tags(names: list[str]) -> list[_Row]:
    return [_Row(name, tag, release.cfg) for name in names for tag, release in catalog.releases(name).items()]


def _sorted(rows: list[_Row], column: str) -> list[_Row]:
    key = _SORT_KEYS[column]
    ranked = sorted((row for row in rows if key(row) is not None), key=key)
    return ranked + [row for row in rows if key(row) is None]


def _format_cost(spec: ModelSpec) -> list[str]:
    return [format_shape(spec.input_size), f"{spec.num_params:,}", f"{spec.macs / 1e9:.2f}"]


def _format_score(release: catalog.Release | None, spec: ModelSpec) -> list[str]:
    """Weights may take another input size than the row's, and their top-1 is for that one."""
    if release is None:
        return ["", ""]
    top1 = "" if release.top1 is None else f"{release.top1:.3f}"
    size = tuple(release.cfg.get("input_size", spec.input_size))
    at_size = "" if size == spec.input_size else f" at {format_shape(size)}"
    return [top1, release.data_set.name + at_size]


def _format_model(row: _Row) -> list[str]:
    if row.spec is None:
        return [row.model, "", "", "", "", "", "hand-written"]
    tags = " ".join(catalog.releases(row.model))
    return [row.model, *_format_cost(row.spec), *_format_score(row.release, row.spec), tags]


def _format_tag(row: _Row) -> list[str]:
    spec, release = row.spec, row.release
    assert spec and release and row.tag
    return [row.model, row.tag, *_format_cost(spec), *_format_score(release, spec), release.license, release.checked]


def _tag_to_json(row: _Row) -> dict[str, Any]:
    spec, release = row.spec, row.release
    assert spec and release
    return {
        "model": row.model,
        "tag": row.tag,
        "input_size": spec.input_size,
        "num_params": spec.num_params,
        "macs": spec.macs,
        "top1": release.top1,
        "top1_source": release.top1_source,
        "dataset": release.data_set.name,
        "dataset_terms": release.data_set.terms,
        "license": release.license,
        "checked": release.checked,
        "source": release.source,
    }


def _note_terms(rows: list[_Row]) -> None:
    for data_set in dict.fromkeys(row.release.data_set for row in rows if row.release):
        if data_set.terms:
            log.info(
                "note: the terms of %s allow %s. They may bind weights trained on it, whatever their licence.",
                data_set.name,
                data_set.terms,
            )
