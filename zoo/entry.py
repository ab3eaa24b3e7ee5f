"""A registered model: its family, its cfg row, and what follows from the two."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from attrs import evolve, field, fields_dict, frozen

from zoo import models
from zoo.backends import lookup as backend
from zoo.base.errors import ZooError
from zoo.graph.graph import Graph
from zoo.graph.spec import ModelSpec

Row = Mapping[str, Any]
Family = Callable[[str, Row], ModelSpec]


def family_module(name: str) -> Any:
    return importlib.import_module(f"{models.__name__}.{name}")


@frozen
class Entry:
    name: str
    row: Row
    family: Family | None  # None for a hand-written model
    builders: Mapping[str, Callable[..., backend.Model]]  # for a model with a family, each lowers its ModelSpec
    module: str | None = None  # of a family of ours
    aliases: tuple[str, ...] = ()
    stated: Row = field(factory=dict)  # the part of the row that the user gave, which no weights override
    base: str | None = None  # the model that a YAML file varies

    @property
    def catalog_name(self) -> str:
        return self.base or self.name

    def fields(self) -> dict[str, Any]:
        """The attrs fields of its cfg; none unless the family is ours."""
        return fields_dict(family_module(self.module).Cfg) if self.module else {}

    def own_fields(self, cfg: Row) -> dict[str, Any]:
        return {key: value for key, value in cfg.items() if key in self.fields()}

    def choices(self, options: Row) -> dict[str, tuple[str, ...]]:
        """The fields that nobody has set and that take one of a few values."""
        unset = {key: each.type for key, each in self.fields().items() if key not in {**self.row, **options}}
        return {key: get_args(kind) for key, kind in unset.items() if get_origin(kind) is Literal}

    def alternatives(self, options: Row, only_asked: bool = False) -> Iterator[tuple[str, dict[str, Graph]]]:
        """Each of `choices` that shapes the model, with the graph of each value."""
        for key, values in self.choices(options).items():
            if only_asked and not self.fields()[key].metadata.get("ask"):
                continue
            graphs = {}
            for value in values:
                with suppress(ZooError):
                    graphs[value] = self.describe(**options, **{key: value}).graph
            if len(set(graphs.values())) > 1:
                yield key, graphs

    def undecided(self, options: Row) -> tuple[str, list[str]] | None:
        """A field that weights cannot show, that matters here and that nobody has set; with its choices."""
        for key, graphs in self.alternatives(options, only_asked=True):
            params = self.describe(**options).graph.params
            alike = [value for value, graph in graphs.items() if graph.params == params]
            if len(alike) > 1:
                return key, alike
        return None

    @property
    def backbone_field(self) -> str | None:
        return next((key for key, each in self.fields().items() if each.type is ModelSpec), None)

    def describe(self, **fields: Any) -> ModelSpec:
        """The model with these fields in place of its row's."""
        if self.family is None:
            raise ZooError(
                f"{self.name} is hand-written, so it has no Graph: it can only be listed and built. "
                "For anything else, register a function that returns a ModelSpec."
            )
        try:
            return evolve(self.family(self.name, {**self.row, **fields}), name=self.name)
        except ZooError as error:  # an op or a limit does not know the model's name
            raise ZooError(f"{self.name}: " * (not str(error).startswith(self.name)) + str(error)) from None
