"""Seeded mutations that still parse, so that the fault reaches what lies behind the parser."""

import copy
import random

import zoo
from tests.test_fuzz import EXAMPLES

ODD_NUMBERS = [0, 1, -1, 2, 3, -5, 7, 99, 4097, 2**31, 2**40, 2**63 - 1, -(2**63)]
ODD_VALUES = [
    *ODD_NUMBERS,
    10**400,
    0.5,
    float("nan"),
    1e300,
    None,
    True,
    "",
    "a",
    "x" * 300,
    [],
    [0],
    [[]],
    {},
    {"a": 1},
]


def _places(value):
    """Each list or dict inside it, with each of its keys."""
    if isinstance(value, list | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def with_other_value(document, rng):
    """A copy of plain data, in which one entry is missing, odd, or that of another place."""
    document = copy.deepcopy(document)
    places = list(_places(document))
    (parent, key), (other_parent, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.1:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(other_parent[other_key] if rng.random() < 0.2 else rng.choice(ODD_VALUES))
    return document


def assert_raises_only_zoo_error(read_mutant, origin, count=EXAMPLES):
    """`read_mutant` takes a random generator. Each error must be short, and name `origin`."""
    for seed in range(count):
        try:
            read_mutant(random.Random(seed))
        except zoo.ZooError as error:
            assert len(str(error)) < 2000 and str(origin) in str(error), f"seed {seed}: {error}"
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
