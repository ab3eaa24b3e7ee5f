"""Progress bars, on standard error and only where that is a terminal."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def bar(title: str, total: int | None, hidden: bool = False, **options: Any) -> Any:
    from tqdm import tqdm

    disable = True if hidden else None  # with None, tqdm looks for a terminal
    return tqdm(desc=title, total=total, disable=disable, leave=False, dynamic_ncols=True, **options)


def progress(items: Iterable[T], title: str, total: int | None) -> Iterator[T]:
    with bar(title, total, unit="image") as progress_bar:
        for item in items:
            yield item
            progress_bar.update()


class Timer:
    """Counts on from `seconds`."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._start = time.monotonic() - seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def restart(self) -> None:
        self._start = time.monotonic()
