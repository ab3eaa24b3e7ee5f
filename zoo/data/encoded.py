"""Pictures that come as bytes or as open files, as a web server has them."""

import inspect
import io
import logging
import os
from contextlib import suppress
from typing import Any, Protocol, TypeGuard

from attrs import field, frozen

from zoo.base import limits
from zoo.base.errors import reason

log = logging.getLogger(__name__)

MOST_BYTES = 8 * limits.IMAGE_PIXELS  # the largest picture, uncompressed, in four channels of 16 bits
_CHUNK_BYTES = 2**20
_IN_TEXT_MODE = 'it is open in text mode. Open it with "rb".'

Buffer = bytes | bytearray | memoryview


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


@frozen(eq=False)
class Encoded:
    """A picture's bytes, which stay as they are whatever becomes of their source.

    `name` stands for them in messages. A `fault` says why they could not be had, and `remedy` what to do if they are
    no picture.
    """

    name: str
    content: bytes = field(default=b"", repr=False)
    fault: str | None = None
    remedy: str | None = None


class _FileFault(Exception):
    """The cause and the remedy."""


def is_encoded(picture: object) -> TypeGuard[Buffer | BinaryFile]:
    """Some kinds of path have a `read` too."""
    return isinstance(picture, Buffer) or (hasattr(picture, "read") and not isinstance(picture, os.PathLike))


def take_bytes(source: Buffer | BinaryFile) -> Encoded:
    """A copy of a buffer, or of a file from where it stands. The file stays open, and where it stood if it can seek."""
    if isinstance(source, Buffer):
        content = bytes(source)
        fault = None if content else "there are none. Give the whole content of a picture file."
        return Encoded(f"the {len(content):,} bytes given" if content else "the bytes given", content, fault)
    name = _name_file(source)
    try:
        return _read_file(source, name)
    except _FileFault as fault:
        return Encoded(name, fault=str(fault))
    except UnicodeDecodeError:
        return Encoded(name, fault=_IN_TEXT_MODE)
    except Exception as error:  # the user's own stream may raise anything
        return Encoded(name, fault=f"{reason(error)}. Give a file that is open for reading, or its bytes.")


def _name_file(file: object) -> str:
    attributes = ["name"] if isinstance(file, io.IOBase) else ["filename", "name"]  # an upload's name is its field's
    for attribute in attributes:
        name = getattr(file, attribute, None)
        if name and isinstance(name, str | os.PathLike):
            return f"the open file {os.fspath(name)!r:.200}"
    return f"the {type(file).__name__} given"


def _read_file(file: Any, name: str) -> Encoded:
    if inspect.iscoroutinefunction(file.read):
        raise _FileFault("it is asynchronous. Give the bytes of `await file.read()`.")
    if isinstance(file, io.TextIOBase):
        raise _FileFault(_IN_TEXT_MODE)
    position = _find_position(file)
    if position is None:
        if content := _read_rest(file):
            return Encoded(name, content)
        raise _FileFault("it is empty, or was read to its end already. Give the bytes that were read from it.")
    try:
        if content := _read_rest(file):
            remedy = f"It was read from byte {position:,}, where it stood: call seek(0) first." if position else None
            return Encoded(name, content, remedy=remedy)
        file.seek(0)
        content = _read_rest(file)
    finally:
        with suppress(OSError):  # gzip over a pipe seeks only forwards
            file.seek(position)
    if not content:
        raise _FileFault("it is empty. Give the whole content of a picture file.")
    log.warning("%s stands at its end, so it is read from its start. Call seek(0) first.", name)
    return Encoded(name, content)


def _find_position(file: Any) -> int | None:
    """None for a stream that cannot seek. Some of those can tell, and some that can seek lack `seekable`."""
    try:
        position: int = file.tell()
        file.seek(position)
    except (AttributeError, OSError, ValueError, NotImplementedError):
        return None
    return position


def _read_rest(file: Any) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        if isinstance(chunk, str):
            raise _FileFault(_IN_TEXT_MODE)
        content.write(chunk)
        if content.tell() > MOST_BYTES:
            raise _FileFault(f"it has more than the limit of {MOST_BYTES:,} bytes. Give one picture at a time.")
    return content.getvalue()
