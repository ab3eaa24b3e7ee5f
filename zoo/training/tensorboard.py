"""A run's curves as TensorBoard's event files. They need neither framework."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

EVENT_FILES = "events.out.tfevents.*"


class Curves(Protocol):
    def __call__(self, group: str, values: Mapping[str, float], step: int) -> None: ...


@contextmanager
def open_curves(folder: Path | None, steps_taken: int) -> Iterator[Curves]:
    """Without a folder, nothing is written. Points past `steps_taken`, which a killed run left, are dropped."""
    if folder is None:
        yield lambda group, values, step: None
        return
    from tensorboardX import SummaryWriter

    # The name has the time in seconds, and a run may resume within one.
    suffix = f".{steps_taken:09}"
    with closing(
        SummaryWriter(str(folder), purge_step=steps_taken + 1, flush_secs=10, filename_suffix=suffix)
    ) as writer:

        def add(group: str, values: Mapping[str, float], step: int) -> None:
            for name, value in values.items():
                writer.add_scalar(f"{group}/{name}", value, step)

        yield add
