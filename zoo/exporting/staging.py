"""An export is made beside its target, and takes the target's place only when it is whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.files.paths import atomic, scratch

NOTES = "twinzoo.json"


def notes_path(target: Path, folder: bool) -> Path:
    return target / NOTES if folder else target.with_name(f"{target.name}.json")


def check_free(target: Path, folder: bool) -> None:
    """A folder is replaced only if it is empty, or an earlier export and nothing else."""
    notes = notes_path(target, folder)
    try:
        if os.path.exists(target) and target.is_dir() != folder:
            raise ZooError(f"{target} exists, and is not a {'folder' if folder else 'file'}. Choose another target.")
        if folder and set(_contents(target)) - _written(notes):
            raise ZooError(f"{target} holds other files than an earlier export. Choose a new or empty folder.")
        if os.path.exists(notes) and not _written(notes):
            raise ZooError(f"{notes} exists, and is not from an export. Move it, or choose another target.")
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place.") from error


def _contents(folder: Path) -> list[str]:
    return sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*"))


def _written(notes: Path) -> set[str]:
    try:
        return {NOTES, *json.loads(notes.read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@contextmanager
def staged(target: Path, folder: bool, notes: dict[str, object]) -> Iterator[Path]:
    """Yield the path to write. `notes` are written beside the model when the block succeeds."""
    place = Path(os.path.realpath(target))
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with scratch(place.parent) as room:
            made, old = room / f"model{'' if folder else target.suffix}", room / "old"
            yield made
            files = _contents(made) if folder else [target.name]
            with atomic(notes_path(made if folder else target, folder)) as partial:
                partial.write_text(json.dumps(notes | {"files": files}, indent=1), encoding="utf-8")
            try:
                if folder and place.exists():
                    place.rename(old)
                made.replace(place)
            finally:
                if old.exists() and not place.exists():
                    old.rename(place)
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place with enough room.") from error
