"""An export is made beside its target, and takes the target's place only when it is whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.files.paths import atomic, scratch
from zoo.loading.export_notes import IN_FOLDER, notes_path, read_listed_files


def check_free(target: Path, is_folder: bool) -> None:
    """A folder is replaced only if it is empty, or an earlier export and nothing else."""
    notes = notes_path(target, is_folder)
    kind = "folder" if is_folder else "file"
    try:
        if os.path.exists(target) and target.is_dir() != is_folder:
            raise ZooError(f"{target} exists, and is not a {kind}. Choose another target.")
        exported = read_listed_files(notes)
        if is_folder and not {IN_FOLDER, *exported}.issuperset(_list_contents(target)):
            raise ZooError(f"{target} holds other files than an earlier export. Choose a new or empty folder.")
        if os.path.exists(notes) and not exported:
            raise ZooError(f"{notes} exists, and is not from an export. Move it, or choose another target.")
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place.") from error


def _list_contents(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@contextmanager
def staged(target: Path, is_folder: bool, notes: dict[str, object]) -> Iterator[Path]:
    """Yield the path to write. `notes` are written beside the model when the block succeeds."""
    place = Path(os.path.realpath(target))
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with scratch(place.parent) as room:
            made = room / ("model" if is_folder else f"model{target.suffix}")
            yield made
            if is_folder:
                _write_notes(notes_path(made, is_folder), notes, _list_contents(made))
                _replace_folder(place, made, backup=room / "old")
            else:
                _write_notes(notes_path(target, is_folder), notes, [target.name])
                made.replace(place)
    except OSError as error:
        raise ZooError(f"cannot write {target}: {reason(error)}. Choose a writable place with enough room.") from error


def _write_notes(path: Path, notes: dict[str, object], files: list[str]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(notes | {"files": files}, indent=1), encoding="utf-8")


def _replace_folder(place: Path, made: Path, backup: Path) -> None:
    """A rename cannot replace a folder that holds files. So the old one moves aside, and back if the new one fails."""
    try:
        if place.exists():
            place.rename(backup)
        made.replace(place)
    finally:
        if backup.exists() and not place.exists():
            backup.rename(place)
