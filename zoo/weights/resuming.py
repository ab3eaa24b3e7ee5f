"""Copying a URL into a file, over a connection that may stall or break."""

import http.client
import logging
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import BinaryIO

from zoo.base.errors import ZooError, reason
from zoo.base.progress import bar

log = logging.getLogger(__name__)

STALL_SECONDS = 20.0  # without a byte
PAUSE_SECONDS = 0.5  # before the next try, for each one that brought nothing
_FRUITLESS_TRIES = 3  # in a row
_BLOCK_BYTES = 2**18
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_REMEDY = "Check your network, or download the file elsewhere and give its path."


class _Interrupted(Exception):
    """The transfer stopped, for a cause that may pass."""


def copy_url(url: str, file: BinaryIO) -> str:
    """Fill the empty file, and return the content type. It goes on for as long as each few tries get further."""
    transfer = _Transfer(url, file)
    furthest = 0
    fruitless = 0
    while True:
        try:
            return transfer.copy_rest()
        except _Interrupted as error:
            fruitless = 0 if file.tell() > furthest else fruitless + 1
            furthest = max(furthest, file.tell())
            if fruitless == _FRUITLESS_TRIES:
                raise ZooError(f"cannot fetch {url}: {error}, {fruitless} times in a row. {_REMEDY}") from error
            log.warning("%s: %s. Going on from byte %d.", url, error, file.tell())
            time.sleep(PAUSE_SECONDS * fruitless)


class _Transfer:
    def __init__(self, url: str, file: BinaryIO) -> None:
        self._url = url
        self._file = file
        self._size: int | None = None  # of the whole file, where the server tells
        self._version: str | None = None  # of the file that the bytes so far are from

    def copy_rest(self) -> str:
        with self._network():
            request = urllib.request.Request(self._url, headers=self._headers())
            response = urllib.request.urlopen(request, timeout=STALL_SECONDS)
        with response:
            self._take_position(response)
            name = self._url.rpartition("/")[2]
            with bar(name, self._size, initial=self._file.tell(), unit="B", unit_scale=True) as shown:
                while block := self._read_block(response):
                    self._file.write(block)
                    shown.update(len(block))
        if self._size is not None and self._file.tell() < self._size:
            raise _Interrupted("it was cut short")
        return str(response.headers.get("Content-Type", "")).partition(";")[0].lower()

    def _headers(self) -> dict[str, str]:
        headers = {"User-Agent": "twinzoo"}
        if self._file.tell():
            headers["Range"] = f"bytes={self._file.tell()}-"
            if self._version:
                headers["If-Range"] = self._version  # if the file has changed, all of it comes
        return headers

    def _take_position(self, response: http.client.HTTPResponse) -> None:
        """Move to where the response's bytes belong. A server may ignore the range, and send the whole file."""
        start = 0
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
            if not part or int(part[1]) > self._file.tell():
                raise ZooError(f"cannot fetch {self._url}: the server sent another part than was asked for. {_REMEDY}")
            start = int(part[1])
            if part[2] != "*":
                self._size = int(part[2])
        else:
            self._size = response.length
            tag = response.headers.get("ETag", "")
            is_strong = tag.startswith('"')  # If-Range takes no weak tag
            self._version = tag if is_strong else response.headers.get("Last-Modified")
        self._file.seek(start)
        self._file.truncate()

    def _read_block(self, response: http.client.HTTPResponse) -> bytes:
        with self._network():
            return response.read1(_BLOCK_BYTES)  # `read` would lose what came before a stall

    @contextmanager
    def _network(self) -> Iterator[None]:
        """Tell the network's errors, which are OSErrors like the disk's, into those that may pass and the rest."""
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError):
                cause = f"the server answers {error.code}, {error.reason:.60}"
                may_pass = error.code in _PASSING_STATUSES
            elif isinstance(getattr(error, "reason", error), TimeoutError):
                cause = f"nothing came for {STALL_SECONDS:g} seconds"
                may_pass = True
            elif isinstance(error, http.client.IncompleteRead | ConnectionResetError):
                cause = "it was cut short"
                may_pass = True
            else:
                cause = reason(error)
                may_pass = self._file.tell() > 0  # the server was there before
            if may_pass:
                raise _Interrupted(cause) from error
            raise ZooError(f"cannot fetch {self._url}: {cause}. {_REMEDY}") from error
