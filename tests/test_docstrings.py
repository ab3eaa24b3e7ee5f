"""Every public function, class and method explains its arguments, and the examples run."""

import doctest
import re
import shutil

import numpy as np
import pytest

import zoo
from scripts.reference import public

EXPORTS = public.find_exports()
METHODS = {title: member for title, member in public.find_all_members().items() if callable(member)}
PUBLIC = EXPORTS | METHODS
BUILDER_CONVENTIONS = {"x", "name", "values"}


def named_arguments(value):
    """Those that have an entry of their own, as under Args, or stand in backticks."""
    text = public.read_docstring(value).partition("Example:")[0]
    return set(re.findall(r"^ {4}\**(\w+):", text, re.M)) | set(re.findall(r"`\**(\w+)`", text))


def examples_by_title():
    """One that both backends share is listed once."""
    titles = {public.read_docstring(value): title for title, value in PUBLIC.items()}
    return {title: text for text, title in titles.items() if ">>>" in text}


@pytest.mark.parametrize("title", PUBLIC)
def test_a_docstring_names_each_argument(title):
    value = PUBLIC[title]
    assert public.read_docstring(value), f"{title} has no docstring"
    explained = named_arguments(value)
    if title.startswith("zoo.Builder."):
        explained |= BUILDER_CONVENTIONS | named_arguments(zoo.Builder)
    missing = [parameter.name for parameter in public.list_parameters(title, value) if parameter.name not in explained]
    assert not missing, f"{title} does not name {', '.join(missing)}"


@pytest.mark.parametrize("title", EXPORTS)
def test_a_function_or_class_has_an_example(title):
    assert ">>>" in public.read_docstring(EXPORTS[title]).partition("Example:")[2], f"{title} has no Example"


@pytest.mark.parametrize("title", examples_by_title())
def test_an_example_runs(title, colours, tmp_path, monkeypatch):
    shutil.copytree(colours, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        public.read_docstring(PUBLIC[title]), {"zoo": zoo, "np": np}, title, None, 0
    )
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not outcome.failed, "".join(report)
    assert outcome.attempted
