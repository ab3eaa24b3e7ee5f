"""Notes on the user's files. They are logged as warnings, unless someone collects them to show them together."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_MOST_OF_A_TOPIC = 5


class Notes:
    """Each note once, in the order that they came."""

    def __init__(self) -> None:
        self._topics: dict[str, str | None] = {}  # by text

    def add(self, text: str, topic: str | None = None) -> None:
        self._topics.setdefault(text, topic)

    def lines(self) -> list[str]:
        lines = []
        counts = Counter[str]()
        for text, topic in self._topics.items():
            if topic is not None:
                counts[topic] += 1
            if topic is None or counts[topic] <= _MOST_OF_A_TOPIC:
                lines.append(text)
        for topic, count in counts.items():
            if count > _MOST_OF_A_TOPIC:
                lines.append(f"{count - _MOST_OF_A_TOPIC} more {topic}.")
        return lines

    @contextmanager
    def collecting(self) -> Iterator[None]:
        token = _collector.set(self)
        try:
            yield
        finally:
            _collector.reset(token)


_collector: ContextVar[Notes | None] = ContextVar("collector", default=None)


def note(text: str, topic: str | None = None) -> None:
    """A note that thousands of files may get has a `topic`, which follows "9 more" when they are counted."""
    notes = _collector.get()
    if notes is None:
        log.warning("%s", text)
    else:
        notes.add(text, topic)
