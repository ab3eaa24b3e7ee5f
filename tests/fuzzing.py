"""Seeded mutations of bytes and of parsed data, and the loop that tries them. ZOO_FUZZ_EXAMPLES sets their number."""

import copy
import math
import os
import random
import re

import zoo

EXAMPLES = int(os.environ.get("ZOO_FUZZ_EXAMPLES", 100))
# A lone slash is not among them: as the path of a split, it would have the whole disk listed.
WORDS = r'0 -1 1 2 0.5 1e999 nan inf null true [] {} [[]] "" * &a *a << ! !!int ~ é ../ a/ . , ; " : [ { < & # \ [1,2]'
WORDS += r' "\ud800" "\u0000" 2020-13-45 2020-01-01 {"a":1}'
ODD = [*WORDS.encode().split(), b"", b" ", b"\n", b"\0", b"\xff", b"\t", b"9" * 12, b"9" * 400, b"x" * 300]
ODD_NUMBERS = [0, 1, -1, 2, 3, -5, 7, 99, 4097, 2**31, 2**40, 2**63 - 1, -(2**63)]
ODD_VALUES = [*ODD_NUMBERS, 10**400, 0.5, math.nan, 1e300, None, True, "", "a", "x" * 300, [], [0], [[]], {}, {"a": 1}]


def mutated(content, rng):
    parts = re.findall(rb'"[^"\n]{0,40}"|[\w.-]{1,40}|.', content[:20_000], re.S)
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = [index for index, part in enumerate(parts) if part[:1].isalnum() or len(part) > 1]
        place = rng.choice(words if words and rng.random() < 0.8 else range(len(parts)))
        parts[place] = rng.choice([rng.choice(ODD), rng.choice(ODD), rng.choice(parts), parts[place] * 2])
    whole = b"".join(parts) + content[20_000:]
    return whole if rng.random() < 0.95 else whole[: rng.randrange(len(whole) + 1)]


def with_other_bytes(content, rng):
    """Of the same length, so that a binary file's offsets still hold."""
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        changed[rng.randrange(len(changed))] = rng.choice([0, 1, 255, rng.randrange(256)])
    return bytes(changed)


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


def assert_raises_only_zoo_error(read_mutant, origin="", count=EXAMPLES):
    """`read_mutant` takes a random generator. Each error must be short, and name `origin`."""
    for seed in range(count):
        try:
            read_mutant(random.Random(seed))
        except zoo.ZooError as error:
            assert len(str(error)) < 2000 and str(origin) in str(error), f"seed {seed}: {error}"
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error


def fuzz(file, read, count=EXAMPLES, mutate=mutated):
    """`read` must take the file as it is, and then meets each mutant of it. The last one stays, to be looked at."""
    content = file.read_bytes()
    assert read()

    def read_mutant(rng):
        file.write_bytes(mutate(content, rng))
        read()

    assert_raises_only_zoo_error(read_mutant, count=count)
