"""The public surface. `python -m tests.test_surface` writes today's snapshot.

A release copies the snapshot to tests/released/VERSION.txt, and that file is never rewritten.
"""

import re
from pathlib import Path

import pytest

from tests import surface
from tests.support import ROOT
from zoo.training.recipe import recipe_keys

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
RELEASES = sorted(Path(__file__).with_name("released").iterdir())
CODE_BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.M | re.S)


def test_the_surface_is_the_snapshots():
    assert surface.facts() == SNAPSHOT.read_text().splitlines(), "run `python -m tests.test_surface`"


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_what_was_released_still_holds(release):
    assert surface.breaks(release.read_text().splitlines(), surface.facts()) == []


@pytest.mark.parametrize(
    ("today", "is_break"),
    [
        pytest.param(lambda a, /, b, c=1, d=0, *, e=2: None, False, id="a new optional argument at the end"),
        pytest.param(lambda a, /, b, c=1, *, d=0, e=2: None, False, id="a new optional keyword"),
        pytest.param(lambda a, b=0, c=1, e=2: None, False, id="fewer rules"),
        pytest.param(lambda a, /, b, d=0, c=1, *, e=2: None, True, id="a new argument in the middle"),
        pytest.param(lambda a, /, b, c=1, *, d, e=2: None, True, id="a new required keyword"),
        pytest.param(lambda b, /, a, c=1, *, e=2: None, True, id="reordered"),
        pytest.param(lambda a, /, b, c=1: None, True, id="removed"),
        pytest.param(lambda a, /, b, c=3, *, e=2: None, True, id="another default"),
        pytest.param(lambda a, /, b, c, *, e=2: None, True, id="no default"),
        pytest.param(lambda a, /, b, *, c=1, e=2: None, True, id="no longer by position"),
        pytest.param(lambda a, b, /, c=1, *, e=2: None, True, id="no longer by keyword"),
    ],
)
def test_only_a_change_that_stops_a_caller_is_a_break(today, is_break):
    released = list(surface.python_facts("zoo.f", lambda a, /, b, c=1, *, e=2: None))
    assert bool(surface.breaks(released, list(surface.python_facts("zoo.f", today)))) == is_break


def code_of(page):
    """The code blocks and the spans in backticks."""
    text = page.read_text(encoding="utf-8")
    return CODE_BLOCK.findall(text) + re.findall(r"`([^`]+)`", CODE_BLOCK.sub("", text))


def shows(code, pattern):
    return any(re.search(pattern, piece) for piece in code)


def shows_export(code, title):
    """In full, or at the start of a span. There a name of zoo's needs its arguments, since `train` is a command too."""
    module, _, name = title.rpartition(".")
    if module == "zoo":
        return shows(code, rf"\bzoo\.{name}\b|^{name}\(")
    return shows(code, rf"\bzoo\.(tf|paddle)\.{name}\b|^{name}($|[(.])")


def shows_member(code, title):
    """After a dot or at the start of a span, on a page that shows its class too."""
    *_, cls, name = title.split(".")
    return shows(code, rf"\b{cls}\b") and shows(code, rf"\.{name}\b|^{name}($|\()")


def shows_recipe_key(code, key):
    return shows(code, rf"^{key}($|[:=])")


def test_the_docs_show_all_that_is_public_as_code():
    pages = {page.name: code_of(page) for page in (ROOT / "docs").glob("*.md")}
    missing = [title for title in surface.exports() if not any(shows_export(code, title) for code in pages.values())]
    missing += [title for title in surface.members() if not any(shows_member(code, title) for code in pages.values())]
    recipe_pages = [pages["training.md"], pages["augmentation.md"]]
    missing += [key for key in recipe_keys() if not any(shows_recipe_key(code, key) for code in recipe_pages)]
    assert not missing, ", ".join(missing)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface.facts()))
