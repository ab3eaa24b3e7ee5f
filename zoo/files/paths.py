"""Opening the user's files with clear errors, and writing them whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zoo.base.errors import ZooError, reason
from zoo.files.workspace import workspace

PathLike = str | os.PathLike[str]

_FULL_DISK_BYTES = 2**16  # a disk with less room than this counts as full
_WRITE_ELSEWHERE = "Choose a writable place with enough room."


def as_path(path: object, argument: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise ZooError(f"{argument} must be a path, not {path!r:.60}.")
    return Path(os.path.expanduser(path))


def names_folder(path: PathLike) -> bool:
    """Whether it is a folder, or is written as one. Ask before making it a Path, which drops the last separator."""
    return os.path.isdir(as_path(path)) or os.fspath(path).endswith(("/", os.sep))


def existing_file(path: PathLike) -> Path:
    """The path, once it is known to be a file that can be read."""
    file = as_path(path)
    try:
        file.open("rb").close()
    except OSError as error:
        raise ZooError(f"cannot read {file}: {reason(error)}. Check the path.") from error
    return file


@contextmanager
def writing(path: PathLike, remedy: str = _WRITE_ELSEWHERE) -> Iterator[None]:
    """Explain what the system refuses inside the block."""
    try:
        yield
    except OSError as error:
        raise ZooError(f"cannot write {path}: {reason(error)}. {remedy}") from error


@contextmanager
def atomic(path: PathLike, remedy: str = _WRITE_ELSEWHERE) -> Iterator[Path]:
    """Yield a temporary path with the same extension, which takes the target's place if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))
    with writing(path, remedy):
        target.parent.mkdir(parents=True, exist_ok=True)
        with workspace(target.parent) as folder:
            partial = folder / f"partial{target.suffix}"
            partial.touch()
            # Some writers replace the file with a private one of their own.
            mode = (target if target.is_file() else partial).stat().st_mode
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.chmod(mode)
            partial.replace(target)


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder for a framework's writers, which report a full disk as any kind of error, or not at all."""
    remedy = "choose another target" if parent else "set TMPDIR"
    with ExitStack() as stack:
        try:
            place = parent or Path(tempfile.gettempdir())
            folder = stack.enter_context(workspace(place))
        except OSError as error:
            where = f" in {parent}" if parent else ""
            raise ZooError(f"cannot write temporary files{where}: {reason(error)}. Mend that, or {remedy}.") from error
        try:
            yield folder
        except Exception as error:
            if "No space left" in str(error) or shutil.disk_usage(place).free < _FULL_DISK_BYTES:
                raise ZooError(f"there is no space left in {place}. Free some, or {remedy}.") from error
            raise
