"""The public surface. `python -m tests.test_surface` writes today's snapshot.

A release copies the snapshot to tests/released/VERSION.txt, and that file is never rewritten.
"""

from pathlib import Path

import pytest

from tests import surface

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
RELEASES = sorted(Path(__file__).with_name("released").iterdir())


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


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface.facts()))
