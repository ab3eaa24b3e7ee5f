"""The public surface. `python -m tests.test_surface` writes its snapshot."""

import inspect
import re
from pathlib import Path

import attrs

import zoo
from tests.support import ROOT
from zoo import registry
from zoo.cli.main import cli
from zoo.conversion.convert import Conversion
from zoo.evaluation.evaluate import Evaluation
from zoo.exporting.export import Export
from zoo.graph.builder import Value
from zoo.inference.predictor import Result
from zoo.inference.verify import Comparison, Verification
from zoo.tasks.results import Prediction
from zoo.training.bench import Timing
from zoo.training.recipe import Recipe
from zoo.training.run import Run
from zoo.weights import catalog
from zoo.weights.mapping import Row

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
RECORDS = Comparison, Conversion, Evaluation, Export, Prediction, Recipe, Result, Row, Run, Timing, Value, Verification
PRIVATE = {"apply", "include", "node", "graph", "task", "label", "returns_list", "fits", "for_channels", "xp", "curve"}


def call(name, function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def members(cls):
    """Those that we define, less the ones that implement a framework's base class."""
    ours, theirs = (
        [base for base in cls.__mro__ if base.__module__.startswith("zoo.") is own] for own in (True, False)
    )
    names = {name for base in ours for name in vars(base)} - {name for base in theirs for name in vars(base)}
    return sorted(name for name in names - PRIVATE if not name.startswith("_") and name != "get_config")


def surface():
    for module in (zoo, zoo.tf, zoo.paddle):
        for name in module.__all__:
            title, value = f"{module.__name__}.{name}", getattr(module, name)
            yield title if name in ("ZooError", "Schedule") else call(title, value)
            for member in members(value) if inspect.isclass(value) else ():
                found = getattr(value, member)
                yield call(f"{title}.{member}", found) if callable(found) else f"{title}.{member}"
    yield from (f"{record.__name__}: {' '.join(attrs.fields_dict(record))}" for record in RECORDS)
    for name, command in cli.commands.items():
        yield f"zoo {name} {' '.join(flag for each in command.params for flag in each.opts)}"
    families = {entry.module: entry.cfg_fields() for entry in map(registry.find, registry.names())}
    yield from (f"family {name}: {' '.join(fields)}" for name, fields in families.items())
    for name in registry.names():
        yield " ".join(["model", name, *registry.find(name).aliases, *(f".{tag}" for tag in catalog.releases(name))])


def test_the_surface_is_the_snapshots():
    assert list(surface()) == SNAPSHOT.read_text().splitlines()


def test_the_docs_name_all_that_is_public():
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))))
    names = {line.partition("(")[0].rpartition(".")[2] for line in surface() if line.startswith("zoo.")}
    assert not {*names, *attrs.fields_dict(Recipe)} - words


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface()))
