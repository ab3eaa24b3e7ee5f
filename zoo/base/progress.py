"""Progress bars, on standard error and only where that is a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def bar(title: str, total: int | None, hidden: bool = False, **options: Any) -> Any:
    from tqdm import tqdm

    disable = True if hidden else None  # with None, tqdm looks for a terminal
    return tqdm(desc=title, total=total, disable=disable, leave=False, dynamic_ncols=True, **options)


def progress(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    with bar(title, total, unit="image") as progress_bar:
        for item in items:
            yield item
            progress_bar.update()
