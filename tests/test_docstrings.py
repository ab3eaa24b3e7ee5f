"""Every public function, class and method explains its arguments, and the examples run."""

import doctest
import inspect
import re
import shutil

import numpy as np
import pytest

import zoo
from tests import surface

EXPORTS = surface.exports()
METHODS = {title: member for title, member in surface.members().items() if callable(member)}
PUBLIC = EXPORTS | METHODS
BUILDER_CONVENTIONS = {"x", "name", "values"}


def docstring(value):
    """A class may inherit it from one of ours, but not from Python's or a framework's."""
    if inspect.isclass(value):
        texts = [base.__doc__ for base in value.__mro__ if surface.is_ours(base) and base.__doc__]
        return inspect.cleandoc(texts[0]) if texts else ""
    return inspect.getdoc(value) or ""


def named_arguments(value):
    """Those that have an entry of their own, as under Args, or stand in backticks."""
    text = docstring(value).partition("Example:")[0]
    return set(re.findall(r"^ {4}\**(\w+):", text, re.M)) | set(re.findall(r"`\**(\w+)`", text))


def examples_by_title():
    """One that both backends share is listed once."""
    titles = {docstring(value): title for title, value in PUBLIC.items()}
    return {title: text for text, title in titles.items() if ">>>" in text}


@pytest.mark.parametrize("title", PUBLIC)
def test_a_docstring_names_each_argument(title):
    value = PUBLIC[title]
    assert docstring(value), f"{title} has no docstring"
    explained = named_arguments(value)
    if title.startswith("zoo.Builder."):
        explained |= BUILDER_CONVENTIONS | named_arguments(zoo.Builder)
    missing = [parameter.name for parameter in surface.parameters(title, value) if parameter.name not in explained]
    assert not missing, f"{title} does not name {', '.join(missing)}"


@pytest.mark.parametrize("title", EXPORTS)
def test_a_function_or_class_has_an_example(title):
    assert ">>>" in docstring(EXPORTS[title]).partition("Example:")[2], f"{title} has no Example"


@pytest.mark.parametrize("title", examples_by_title())
def test_an_example_runs(title, colours, tmp_path, monkeypatch):
    shutil.copytree(colours, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring(PUBLIC[title]), {"zoo": zoo, "np": np}, title, None, 0)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not outcome.failed, "".join(report)
    assert outcome.attempted
