"""An export is made beside its target, and takes the target's place only when it is whole."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.errors import ZooError, reason
from zoo.files import atomic

NOTES = "twinzoo.json"


def notes_path(target: Path, folder: bool) -> Path:
    return target / NOTES if folder else target.with_name(f"{target.name}.json")


def check_free(target: Path, folder: bool) -> None:
    """A folder is replaced only if it is empty, or an earlier export and nothing else."""
    try:
        if not os.path.exists(target):
            return
        if target.is_dir() != folder:
            raise ZooError(f"{target} exists, and is not a {'folder' if folder else 'file'}. Choose another target.")
        if folder and {each.name for each in target.iterdir()} - _written(target):
            raise ZooError(f"{target} holds other files than an earlier export. Choose a new or empty folder.")
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place.") from error


def _written(folder: Path) -> set[str]:
    try:
        return {NOTES, *json.loads((folder / NOTES).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@contextmanager
def staged(target: Path, folder: bool, notes: dict[str, object]) -> Iterator[Path]:
    """Yield the path to write. `notes` are written beside the model when the block succeeds."""
    place = Path(os.path.realpath(target))
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=place.parent) as scratch:
            made = Path(scratch, f"model{'' if folder else target.suffix}")
            yield made
            files = sorted(each.name for each in made.iterdir()) if folder else [target.name]
            with atomic(notes_path(made if folder else target, folder)) as partial:
                partial.write_text(json.dumps(notes | {"files": files}, indent=1), encoding="utf-8")
            if folder and place.exists():
                shutil.move(place, Path(scratch, "old"))
            made.replace(place)
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place with enough room.") from error
