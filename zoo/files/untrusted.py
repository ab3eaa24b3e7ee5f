"""Reading untrusted bytes: sizes are checked before anything is allocated, and every fault becomes one error."""

import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from zoo.base import limits
from zoo.base.errors import ZooError, reason

# The record that ends a zip archive, but for its comment.
_ZIP_END_MAGIC = b"PK\x05\x06"
_ZIP_END_BYTES = 22


@contextmanager
def reading(origin: object, kind: str) -> Iterator[None]:
    """Parsers, ours and the libraries', fail on bad bytes with nearly every kind of exception."""
    try:
        yield
    except limits.TooLarge as error:
        raise ZooError(f"{origin}: {error}") from None
    except ZooError:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else reason(error)
        raise ZooError(f"{origin} is damaged, or is not {kind}: {cause}. Save or fetch it again.") from error


def check_expansion(path: Path, unpacked: int) -> None:
    if unpacked > limits.expansion(path.stat().st_size):
        raise expansion_error(path)


def expansion_error(path: Path) -> ZooError:
    megabytes = limits.expansion(path.stat().st_size) // 2**20
    return ZooError(f"{path} unpacks to more than its limit of {megabytes} MB. If it is sound, save it uncompressed.")


class Bounded:
    """A file that refuses a read past its end before making room for it."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self.left = size

    def read(self, count: int) -> bytes:
        if not 0 <= count <= self.left:
            raise ValueError(f"it is cut short, with {self.left} bytes left where {count} are declared")
        self.left -= count
        data = self._file.read(count)
        if len(data) != count:
            raise ValueError("it is cut short")
        return data

    def readline(self) -> bytes:
        line = self._file.readline(self.left)
        self.left -= len(line)
        if not line.endswith(b"\n"):
            raise ValueError("it is cut short")
        return line

    def finish(self) -> None:
        if self.left:
            raise ValueError(f"{self.left} bytes are left over at its end")


def bounded(data: bytes) -> Bounded:
    return Bounded(io.BytesIO(data), len(data))


@contextmanager
def open_bounded(path: Path) -> Iterator[Bounded]:
    """The block must read the file to its end."""
    with path.open("rb") as file:
        stream = Bounded(file, os.fstat(file.fileno()).st_size)
        yield stream
        stream.finish()


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """An archive whose members are safe to read into memory."""
    size = path.stat().st_size
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        file.seek(size - _ZIP_END_BYTES - len(archive.comment))
        if file.read(len(_ZIP_END_MAGIC)) != _ZIP_END_MAGIC:
            raise ValueError("bytes are left over at its end")
        members = archive.infolist()
        check_expansion(path, sum(member.file_size for member in members))
        if len({member.filename for member in members}) < len(members):
            raise ValueError("two of its members have one name")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("it is compressed by a method other than deflate")
        yield archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """`ZipFile.read` would inflate a member that lies about its size before it noticed."""
    size = archive.getinfo(name).file_size
    with archive.open(name) as member:
        return Bounded(member, size).read(size)
