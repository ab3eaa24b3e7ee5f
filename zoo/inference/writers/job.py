"""What each writer is given."""

from collections.abc import Callable
from pathlib import Path

from attrs import frozen

from zoo.graph.spec import ModelSpec
from zoo.inference.result import Result

Add = Callable[[str, Result], None]  # takes a readable picture's path, and its result


@frozen
class Job:
    path: Path  # to write
    spec: ModelSpec
    originals: tuple[Path, ...]  # the pictures and folders that the user named

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(self.spec.label, range(self.spec.num_classes)))
