"""The errors that a user's input can cause, and the phrases that they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ZooError(Exception):
    """The base of every error that a user's input can cause.

    The message names the file or argument at fault, the cause, and what to do. A command prints it, without a
    traceback, and exits with 2, or with 1 where a check of two computations against each other failed.

    Example:
        >>> try:
        ...     zoo.describe("resnet18", input_size="large")
        ... except zoo.ZooError as error:
        ...     "input_size" in str(error)
        True
    """


class CheckFailed(ZooError):
    """Two computations that should agree do not. Commands exit with 1 for it, and with 2 for other errors."""


class Misfit(ZooError):
    """Weights are for other layers than the model's, so another value of one of its fields may fit."""


class NoLoss(ZooError):
    """A model runs, but we cannot train it."""


@contextmanager
def prefixed(subject: object, kind: type[ZooError] = ZooError) -> Iterator[None]:
    """Put a model's or file's name before the errors of code that does not know it. They keep their class."""
    try:
        yield
    except kind as error:
        raise type(error)(f"{subject}: {error}") from None


def nearest(name: object, known: Iterable[str], least_likeness: float = 0.6) -> list[str]:
    by_lower = {choice.lower(): choice for choice in known}
    matches = difflib.get_close_matches(str(name).lower()[:200], by_lower, n=3, cutoff=least_likeness)
    return [by_lower[match] for match in matches]


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence with the nearest known names, or with all of them when they are few."""
    choices = list(known)
    if near := nearest(name, choices):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from {abridge(choices, 20)}." if choices else "There are none to choose from."


def unknown(kind: str, name: object, known: Iterable[str]) -> ZooError:
    return ZooError(f"unknown {kind} {name!r:.200}. {suggest(name, known)}")


def abridge(items: Iterable[object], most: int = 6) -> str:
    """The first few items, and a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def reason(error: BaseException) -> str:
    """Another library's exception as one short clause."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0][:300].rstrip(".")
